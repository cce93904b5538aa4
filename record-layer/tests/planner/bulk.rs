//! Planned queries in operations that span transactions, or that write.

use fastrand::Rng;
use record_layer::prelude::*;

use crate::dataset::{Dataset, create_random_store};
use crate::oracle::{QueryCase, list_keys};
use crate::schema::Post;

#[tokio::test]
async fn scans_and_claims_yield_the_results() {
    for seed in crate::get_seeds(5) {
        let rng = &mut Rng::with_seed(seed);
        let (store, dataset) = create_random_store(rng).await;
        for _ in 0..30 {
            let case = QueryCase::generate(rng).with_random_window(rng);
            let posts: Vec<_> = store.scan(case.query.clone()).try_collect().await.unwrap();
            case.assert_results(&dataset, &posts, &format!("seed {seed}"));

            let case = QueryCase::generate(rng).with_total_order();
            let claimed = store.write(async |tx| tx.claim(case.query.clone()).await).await.unwrap();
            let expected = case.compute_results(&dataset);
            assert_eq!(list_keys(&claimed), list_keys(expected.into_iter().take(1)), "seed {seed}");
        }
    }
}

#[tokio::test]
async fn delete_all_deletes_exactly_the_results() {
    for seed in crate::get_seeds(8) {
        let rng = &mut Rng::with_seed(seed);
        let (store, mut dataset) = create_random_store(rng).await;
        for _ in 0..6 {
            let case = QueryCase::generate(rng).with_total_order().with_random_window(rng);
            let deleted_keys = list_keys(case.compute_results(&dataset));
            let count = store.delete_all(case.query.clone()).await.unwrap();
            assert_eq!(count, deleted_keys.len() as u64, "seed {seed}");
            let mut expected = list_keys(&dataset.posts);
            expected.retain(|key| !deleted_keys.contains(key));
            dataset = store.read(Dataset::read).await.unwrap();
            assert_eq!(list_keys(&dataset.posts), expected, "seed {seed}");
        }
    }
}

#[tokio::test]
async fn a_job_handles_each_result_once_although_its_handler_moves_them() {
    for seed in crate::get_seeds(6) {
        let rng = &mut Rng::with_seed(seed);
        let (store, mut dataset) = create_random_store(rng).await;
        for round in 0..5 {
            let case = QueryCase::generate(rng);
            let matching_keys = list_keys(case.compute_results(&dataset));
            // No relation tests these fields, so a handler changes no other record's match.
            let change = |post: Post| Post {
                title: format!("{}z", post.title),
                rating: Some(post.rating.unwrap_or(0.0) - 1.0),
                author: (post.author + 3) % 8,
                ..post
            };
            let job = store.job(format!("round {round}"));
            let handler = async |tx: &WriteTx, post| tx.put(&change(post)).await;
            let report = job.for_each(case.query.clone(), handler).await.unwrap();
            assert_eq!(report.processed, matching_keys.len() as u64, "seed {seed}");
            for post in &mut dataset.posts {
                if matching_keys.contains(&(post.site, post.number)) {
                    *post = change(post.clone());
                }
            }
            assert!(store.read(Dataset::read).await.unwrap().posts == dataset.posts, "seed {seed}");
        }
    }
}

#[tokio::test]
async fn a_job_rejects_an_offset() {
    let (store, _) = create_random_store(&mut Rng::with_seed(0)).await;
    let job = store.job("skip").for_each(Post::find().offset(1), async |_, _| Ok(()));
    assert_eq!(job.await.unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn a_stream_yields_each_result_once_although_its_transaction_moves_them() {
    #[record]
    #[derive(Clone)]
    struct Item {
        #[key]
        id: u32,
        #[index]
        indexed: u32,
        plain: u32,
    }
    let store = Database::memory().store("s").with::<Item>().open().await.unwrap();
    store.load((0..300).map(|id| Item { id, indexed: id, plain: id })).await.unwrap();
    let i = Item::fields();
    for (query, count) in [
        (Item::find().order_by(i.indexed().asc()), 300),
        (Item::find().order_by(i.plain().asc()), 300),
        (Item::find().filter(i.indexed().range(0..400)), 300),
        (Item::find().order_by(i.indexed().asc()).limit(200), 200),
    ] {
        let (tx, mut ids) = (store.begin().await.unwrap(), Vec::new());
        let mut items = tx.stream(query);
        while let Some(Item { id, indexed, plain }) = items.try_next().await.unwrap() {
            ids.push(id);
            assert!(ids.len() <= count);
            tx.put(&Item { id, indexed: indexed + 50, plain: plain + 50 }).await.unwrap();
        }
        assert_eq!(ids, Vec::from_iter(0..count as u32));
    }
}
