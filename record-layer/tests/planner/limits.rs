//! Queries that are too large or too slow.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use record_layer::kv::embedded::Embedded;
use record_layer::kv::{self, Env};
use record_layer::prelude::*;
use record_layer::{EmbeddedOptions, Result, limits};

use crate::dataset::Dataset;
use crate::schema::{Post, open_indexed, open_plain};

async fn create_store(db: &Database, posts_per_site: u32) -> (Store, Dataset) {
    let (store, dataset) =
        (open_plain(db).await, Dataset::generate(&mut Rng::with_seed(0), posts_per_site));
    dataset.load(&store).await;
    (store, dataset)
}

async fn count_matches(store: &Store, predicate: Predicate<Post>) -> Result<u64> {
    store.read(async |tx| tx.count(Post::find().filter(predicate.clone())).await).await
}

#[tokio::test]
async fn a_predicate_runs_up_to_each_limit_and_is_too_large_past_it() {
    let (p, db) = (Post::fields(), crate::create_database().await);
    open_indexed(&db).await;
    let (store, dataset) = create_store(&db, 3).await;
    let with_values = |count: usize| p.number().any_of(0..count as u32);
    // A disjunction of conjunctions, which no rewriting may expand.
    let with_tests = |count: usize| {
        let branch = |index: usize| p.number().eq(index as u32).and(p.author().lt(100));
        Predicate::any((0..count / 2).map(branch))
    };
    let with_levels = |count: usize| {
        (0..count).fold(p.site().lt(9), |inner, level| match level % 2 {
            0 => inner.or(p.score().eq(level as i32)),
            _ => inner.and(p.serial().ne(1_000_000 + level as u64)),
        })
    };
    let cases: [(&dyn Fn(usize) -> _, _); 3] = [
        (&with_values, limits::COMBINATIONS),
        (&with_tests, limits::PREDICATE_TESTS),
        (&with_levels, limits::QUERY_NESTING),
    ];
    for (build, limit) in cases {
        assert_eq!(count_matches(&store, build(limit)).await.unwrap(), dataset.posts.len() as u64);
        let error = count_matches(&store, build(limit + 2)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooLarge);
        assert!(error.to_string().contains(&limit.to_string()), "{error}");
    }
    for endless in [p.number().any_of(0..), Predicate::any((0..).map(|id| p.number().eq(id)))] {
        assert_eq!(count_matches(&store, endless).await.unwrap_err().kind(), ErrorKind::TooLarge);
    }
}

#[tokio::test]
async fn require_index_rejects_a_full_scan_until_an_index_serves_the_query() {
    let (p, db) = (Post::fields(), crate::create_database().await);
    let (store, _) = create_store(&db, 3).await;
    let queries = [Post::find().filter(p.score().eq(1)), Post::find().order_by(p.score().desc())];
    let run = async |query: &Select<Post>| {
        store.read(async |tx| tx.fetch(query.clone().require_index()).await).await
    };
    for query in &queries {
        let error = run(query).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains("score"), "{error}");
    }
    open_indexed(&db).await;
    for query in &queries {
        run(query).await.unwrap();
    }
}

/// A clock that the test advances.
#[derive(Default)]
struct ManualClock(std::sync::Mutex<Duration>);

impl kv::Clock for ManualClock {
    fn now(&self) -> Duration {
        *self.0.lock().unwrap()
    }

    fn unix_time(&self) -> Duration {
        self.now()
    }

    fn sleep(&self, duration: Duration) -> futures_util::future::BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(duration))
    }
}

#[tokio::test(start_paused = true)]
async fn a_query_that_outlasts_its_transaction_reports_its_plan_and_the_remedy() {
    let clock = Arc::new(ManualClock::default());
    let engine = Embedded::memory(EmbeddedOptions::default().env(Env::new(clock.clone(), 1)));
    let db = Database::from_raw(kv::Database::from_engine(Arc::new(engine)));
    let (store, _) = create_store(&db, 100).await;
    let query = Post::find().filter(Post::fields().score().ne(77)).filter_fn(move |_| {
        *clock.0.lock().unwrap() += Duration::from_millis(40);
        false
    });
    let error = store.read(async |tx| tx.fetch(query.clone().limit(1)).await).await.unwrap_err();
    for expected in ["five seconds", "Scan Post", "score", "Add an index", "page"] {
        assert!(error.to_string().contains(expected), "{expected:?} is not in: {error}");
    }
    // The remedy works.
    let posts: Vec<_> = store.scan(query).try_collect().await.unwrap();
    assert_eq!(posts, []);
}
