//! The waits that planned queries cost on a cluster, beyond the read version.

use fastrand::Rng;
use record_layer::kv::testing::{self, RoundTrips};
use record_layer::prelude::*;

use crate::dataset::Dataset;
use crate::schema::{Author, Comment, Post, Status, open_indexed, open_plain};

struct CountedStore {
    store: Store,
    trips: RoundTrips,
}

impl CountedStore {
    async fn new() -> Self {
        let (raw, trips) = RoundTrips::wrap(&testing::database().await);
        let (db, mut dataset) =
            (Database::from_raw(raw), Dataset::generate(&mut Rng::with_seed(0), 100));
        open_indexed(&db).await;
        let store = open_plain(&db).await;
        // A split record takes a round trip of its own.
        dataset.posts.iter_mut().for_each(|post| post.body.clear());
        dataset.load(&store).await;
        Self { store, trips }
    }

    /// The round trips of a query that has run before.
    async fn count_reads<R, I: Field + Send>(&self, query: Select<R, I>) -> u64 {
        let tx = self.store.begin().await.unwrap();
        assert!(!tx.fetch(query.clone()).await.unwrap().is_empty());
        let tx = self.store.begin().await.unwrap();
        self.trips.take();
        tx.fetch(query).await.unwrap();
        self.trips.take().reads
    }
}

#[tokio::test]
async fn a_repeated_query_costs_what_it_would_with_its_index_named() {
    let (p, store) = (Post::fields(), CountedStore::new().await);
    let find = |predicate| Post::find().filter(predicate);
    assert_eq!(store.count_reads(find(p.site().eq(1).and(p.number().eq(7)))).await, 1);
    assert_eq!(store.count_reads(find(p.serial().eq(0))).await, 2);
    assert_eq!(store.count_reads(find(p.score().eq(1)).select(p.number())).await, 1);
    assert_eq!(
        store.count_reads(Post::find().order_by(p.score().desc()).offset(200).limit(20)).await,
        2
    );
    // These two have several candidates, between which only statistics decide.
    assert_eq!(store.count_reads(find(p.score().range(1..3).and(p.author().range(6..8)))).await, 2);
    assert_eq!(
        store.count_reads(find(p.status().ne(Status::Draft).and(p.score().ge(255)))).await,
        2
    );
}

#[tokio::test]
async fn a_feed_takes_a_fixed_number_whatever_the_number_of_authors() {
    let (p, store) = (Post::fields(), CountedStore::new().await);
    for author_count in [2, 8, 500] {
        let feed = Post::find().filter(p.author().any_of(0..author_count));
        let read_count = store.count_reads(feed.order_by(p.score().desc()).limit(20)).await;
        assert!(read_count <= 3, "{read_count} for {author_count} authors");
    }
}

#[tokio::test]
async fn relations_take_a_fixed_number_whatever_the_number_of_rows() {
    let (a, p, c) = (Author::fields(), Post::fields(), Comment::fields());
    let store = CountedStore::new().await;
    for limit in [10, 100, 300] {
        let posts = || Post::find().limit(limit);
        assert_eq!(store.count_reads(posts()).await, 1);
        assert_eq!(store.count_reads(posts().include(p.author()).include(p.editor())).await, 2);
        let with_comments = posts().include_many(c.by_site_post());
        assert_eq!(store.count_reads(with_comments).await, 3);
        let top_comment = Comment::find().order_by(c.votes().desc()).limit(1);
        assert_eq!(
            store.count_reads(posts().include_many_with(c.by_site_post(), top_comment)).await,
            3
        );

        let first_posts = || Post::find().filter(p.site().eq(0).and(p.number().lt(limit as u32)));
        let by_author = p.author().matches(!a.name().ends_with("z"));
        assert_eq!(store.count_reads(first_posts().filter(by_author)).await, 2);
        let is_commented = Predicate::exists(c.by_site_post(), Predicate::all([]));
        assert_eq!(store.count_reads(first_posts().filter(is_commented)).await, 2);
    }
}
