//! Aggregates and groups, stored or computed, agree with folding a `Vec`.

use std::collections::BTreeMap;

use fastrand::Rng;
use record_layer::prelude::*;
use rust_decimal::Decimal;

use crate::dataset::create_random_store;
use crate::oracle::QueryCase;
use crate::schema::{Post, Status};

fn sum_scores(posts: &[&Post]) -> i64 {
    posts.iter().map(|post| i64::from(post.score)).sum()
}

fn sum_prices(posts: &[&Post]) -> Decimal {
    let mut sum: Decimal = posts.iter().map(|post| post.price).sum();
    sum.rescale(posts.iter().map(|post| post.price.scale()).max().unwrap_or(0));
    sum
}

fn find_max_rating(posts: &[&Post]) -> Option<f64> {
    posts.iter().filter_map(|post| post.rating).reduce(f64::max)
}

fn average_ratings(posts: &[&Post]) -> Option<f64> {
    let ratings = Vec::from_iter(posts.iter().filter_map(|post| post.rating));
    (!ratings.is_empty()).then(|| ratings.iter().sum::<f64>() / ratings.len() as f64)
}

fn group_posts<'p, K: Ord>(
    posts: &[&'p Post],
    get_key: fn(&Post) -> K,
) -> BTreeMap<K, Vec<&'p Post>> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    posts.iter().for_each(|&post| groups.entry(get_key(post)).or_default().push(post));
    groups
}

async fn check_aggregates(store: &Store, query: &Select<Post>, posts: &[&Post], seed: u64) {
    let p = Post::fields();
    // `Debug` also shows the scale of a decimal, which equality ignores.
    macro_rules! check {
        ($query:expr, $aggregates:expr, $expected:expr) => {{
            let read = async |tx: &ReadTx| {
                let plan = tx.explain_aggregate($query, $aggregates).await?;
                Ok((plan, tx.aggregate($query, $aggregates).await?))
            };
            let (plan, actual) = store.read(read).await.unwrap();
            assert_eq!(format!("{actual:?}"), format!("{:?}", $expected), "seed {seed}\n{plan}");
        }};
    }
    macro_rules! check_all_groupings {
        ($aggregates:expr, $compute:expr) => {{
            let compute: fn(&[&Post]) -> _ = $compute;
            check!(query.clone(), $aggregates, compute(posts));
            let groups = group_posts(posts, |post| post.status).into_iter();
            let expected = Vec::from_iter(groups.map(|(key, posts)| (key, compute(&posts))));
            check!(query.clone().group_by(p.status()), $aggregates, expected);
        }};
    }
    check_all_groupings!((Aggregate::count(), p.score().sum()), |posts| {
        (posts.len(), sum_scores(posts))
    });
    check_all_groupings!(p.price().sum(), sum_prices);
    check_all_groupings!(p.score().min(), |posts| posts.iter().map(|post| post.score).min());
    check_all_groupings!(p.rating().max(), find_max_rating);
    check_all_groupings!((p.rating().avg(), p.slug().min()), |posts| {
        (average_ratings(posts), posts.iter().filter_map(|post| post.slug.clone()).min())
    });
    let groups = group_posts(posts, |post| (post.editor, post.title.clone())).into_iter();
    let expected = Vec::from_iter(groups.map(|(key, posts)| (key, posts.len())));
    check!(query.clone().group_by((p.editor(), p.title())), Aggregate::count(), expected);
    let groups = group_posts(posts, |post| post.author).into_iter();
    let expected = Vec::from_iter(groups.map(|(key, posts)| (key, posts.len())));
    check!(query.clone().group_by(p.author()), Aggregate::count(), expected);
}

#[tokio::test]
async fn aggregates_of_random_queries_agree_with_folding_a_vec() {
    for seed in crate::get_seeds(8) {
        let rng = &mut Rng::with_seed(seed);
        let (store, dataset) = create_random_store(rng).await;
        for _ in 0..20 {
            let mut case = QueryCase::generate(rng);
            if rng.u8(..4) == 0 {
                case = case.with_total_order().with_random_window(rng);
            }
            check_aggregates(&store, &case.query, &case.compute_results(&dataset), seed).await;
        }
    }
}

#[tokio::test]
async fn stored_aggregates_agree_after_groups_have_been_emptied() {
    let p = Post::fields();
    type PostTest = fn(&Post) -> bool;
    let filters: [(_, PostTest); 5] = [
        (Predicate::all([]), |_| true),
        (p.site().eq(1), |post| post.site == 1),
        (p.status().eq(Status::Draft), |post| post.status == Status::Draft),
        (p.status().eq(Status::Archived), |post| post.status == Status::Archived),
        (p.is_pinned().eq(true), |post| post.is_pinned),
    ];
    for seed in crate::get_seeds(8) {
        let (store, mut dataset) = create_random_store(&mut Rng::with_seed(seed)).await;
        let deleted = p.status().eq(Status::Archived).or(p.author().eq(0));
        store.delete_all(Post::find().filter(deleted)).await.unwrap();
        dataset.posts.retain(|post| post.status != Status::Archived && post.author != 0);
        for (predicate, test) in &filters {
            let posts = Vec::from_iter(dataset.posts.iter().filter(|post| test(post)));
            check_aggregates(&store, &Post::find().filter(predicate.clone()), &posts, seed).await;
        }
    }
}

#[record]
struct Sample {
    #[key]
    id: u32,
    integer: i64,
    float: f64,
}

#[tokio::test]
async fn sums_are_exact_whatever_the_order_and_overflow_is_an_error() {
    let store = crate::create_database().await.store("sums").with::<Sample>().open().await.unwrap();
    let values = [(i64::MAX, 1e100), (i64::MAX, 1.0), (i64::MIN, -1e100), (i64::MIN, 0.5)];
    let samples = (0..).zip(values).map(|(id, (integer, float))| Sample { id, integer, float });
    store.load(samples).await.unwrap();
    let (s, tx) = (Sample::fields(), store.begin().await.unwrap());
    let sums = tx.aggregate(Sample::find(), (s.integer().sum(), s.float().sum())).await;
    assert_eq!(sums.unwrap(), (-2, 1.5));
    let error = tx.aggregate(Sample::find().filter(s.id().lt(2)), s.integer().sum()).await;
    assert_eq!(error.unwrap_err().kind(), ErrorKind::Overflow);
}

#[tokio::test]
async fn float_sums_survive_negative_totals_huge_values_and_infinities() {
    let store = crate::create_database().await.store("sums").with::<Sample>().open().await.unwrap();
    let cases: [(&[f64], f64); _] = [
        (&[-1.5, -0.5], -2.0),
        (&[0.1; 10], 1.0),
        (&[f64::MAX, f64::MAX, 3.0, f64::MIN, f64::MIN], 3.0),
        (&[f64::MAX, f64::MAX], f64::INFINITY),
        (&[1.0, f64::NEG_INFINITY, f64::MAX, f64::MAX], f64::NEG_INFINITY),
        (&[f64::INFINITY, f64::NEG_INFINITY], f64::NAN),
    ];
    for (floats, expected) in cases {
        let tx = store.begin().await.unwrap();
        for (id, &float) in (0..).zip(floats) {
            tx.put(&Sample { id, integer: 0, float }).await.unwrap();
        }
        let sum = tx.aggregate(Sample::find(), Sample::fields().float().sum()).await.unwrap();
        assert_eq!(sum.to_string(), expected.to_string(), "{floats:?}");
    }
}
