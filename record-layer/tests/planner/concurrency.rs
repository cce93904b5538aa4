//! Queries beside writers: snapshots, a transaction's own writes, conflicts and cursors.

use fastrand::Rng;
use record_layer::Result;
use record_layer::prelude::*;

use crate::dataset::*;
use crate::oracle::{QueryCase, list_keys};
use crate::results::check_reads;
use crate::schema::{Author, Comment, Post};

/// Inserts, replaces or deletes one record of any type.
async fn write_random_record(tx: &WriteTx, seed: u64) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    let (site, number) = (rng.u8(..3), rng.u32(..17));
    let post = generate_post(rng, site, number);
    let (author_id, comment_id) = (rng.u32(..AUTHOR_COUNT), rng.u32(..50));
    match rng.u8(..8) {
        0 => tx.delete::<Post>((site, number)).await.map(drop),
        1 => tx.delete::<Comment>(comment_id).await.map(drop),
        2 => tx.put::<Author>(&generate_author(rng, author_id)).await,
        3 if tx.get::<Post>((site, number)).await?.is_some() => {
            tx.put(&generate_comment(rng, comment_id, &post)).await
        }
        _ => tx.put(&post).await,
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn queries_see_one_snapshot_beside_concurrent_writers() {
    for seed in crate::get_seeds(4) {
        let rng = &mut Rng::with_seed(seed);
        let (store, _) = create_random_store(rng).await;
        for _ in 0..25 {
            let writers = [rng.u64(..), rng.u64(..), rng.u64(..)].map(|write_seed| {
                let store = store.clone();
                tokio::spawn(async move {
                    store.write(async move |tx| write_random_record(tx, write_seed).await).await
                })
            });
            let case = QueryCase::generate(rng).with_random_window(rng);
            let check = async |tx: &ReadTx| {
                check_reads(tx, &Dataset::read(tx).await?, &case, (3, seed)).await
            };
            store.read(check).await.unwrap();
            for writer in writers {
                writer.await.unwrap().unwrap();
            }
        }
    }
}

#[tokio::test]
async fn queries_see_the_writes_of_their_own_transaction() {
    for seed in crate::get_seeds(4) {
        let rng = &mut Rng::with_seed(seed);
        let (store, _) = create_random_store(rng).await;
        for _ in 0..20 {
            let (case, first_seed) =
                (QueryCase::generate(rng).with_random_window(rng), rng.u32(..));
            let check = async |tx: &WriteTx| {
                for step in 0..5 {
                    write_random_record(tx, u64::from(first_seed) + step).await?;
                }
                check_reads(tx, &Dataset::read(&tx.snapshot()).await?, &case, (3, seed)).await
            };
            store.write(check).await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_write_that_changes_the_results_conflicts_with_the_query() {
    let mut changed_count = 0;
    for seed in crate::get_seeds(6) {
        let rng = &mut Rng::with_seed(seed);
        let (store, mut before) = create_random_store(rng).await;
        for _ in 0..50 {
            let case = QueryCase::generate(rng).with_total_order().with_random_window(rng);
            let (mut reader, is_count) = (store.begin().await.unwrap(), rng.u8(..4) == 0);
            match is_count {
                true => drop(reader.count(case.query.clone()).await.unwrap()),
                false => drop(reader.fetch(case.query.clone()).await.unwrap()),
            }
            reader.raw().set(b"unrelated", b"").unwrap();
            let write_seed = rng.u64(..);
            store.write(async |tx| write_random_record(tx, write_seed).await).await.unwrap();
            let outcome = reader.commit().await.map(drop).map_err(|error| error.kind());

            let after = store.read(Dataset::read).await.unwrap();
            let (old, new) = (case.compute_results(&before), case.compute_results(&after));
            if old.len() != new.len() || (!is_count && old != new) {
                assert_eq!(outcome, Err(ErrorKind::Conflict), "seed {seed}");
                changed_count += 1;
            }
            before = after;
        }
    }
    assert!(changed_count > 0);
}

#[tokio::test]
async fn a_write_outside_what_a_query_reads_does_not_conflict() {
    let (rng, p) = (&mut Rng::with_seed(0), Post::fields());
    let db = crate::create_database().await;
    crate::schema::open_indexed(&db).await;
    let (store, dataset) = (crate::schema::open_plain(&db).await, Dataset::generate(rng, 30));
    dataset.load(&store).await;
    let outsider = Post { author: 7, score: i32::MIN, ..generate_post(rng, 1, 1000) };
    for query in [
        Post::find().filter(p.author().eq(1).and(p.score().range(0..3))),
        Post::find().filter(p.author().eq(1).or(p.score().eq(2))),
        Post::find().filter(p.author().any_of([0, 1])).order_by(p.score().desc()).limit(3),
        Post::find().order_by(p.score().desc()).limit(3),
    ] {
        let mut reader = store.begin().await.unwrap();
        reader.fetch(query).await.unwrap();
        reader.raw().set(b"unrelated", b"").unwrap();
        store.write(async |tx| tx.insert(&outsider).await).await.unwrap();
        store.write(async |tx| tx.delete::<Post>((1, 1000)).await).await.unwrap();
        reader.commit().await.unwrap();
    }
}

#[tokio::test]
async fn pages_hold_each_unchanged_match_once_while_other_records_change() {
    let is_stable = |post: &Post| post.number.is_multiple_of(2);
    for seed in crate::get_seeds(6) {
        let rng = &mut Rng::with_seed(seed);
        let (store, dataset) = create_random_store(rng).await;
        // Comments and authors do not change, so neither does a stable post's match.
        for _ in 0..15 {
            let (case, mut posts, mut cursor) = (QueryCase::generate(rng), Vec::new(), None);
            let size = 1 + dataset.posts.len() / 8;
            loop {
                let read =
                    async |tx: &ReadTx| tx.page(case.query.clone(), size, cursor.as_ref()).await;
                let page = store.read(read).await.unwrap();
                posts.extend(page.items.into_iter().filter(is_stable));
                let Some(next) = page.next else { break };
                let (site, number) = (rng.u8(..3), rng.u32(..10) * 2 + 1);
                let post = generate_post(rng, site, number);
                store.write(async |tx| tx.put(&post).await).await.unwrap();
                cursor = Some(next);
            }
            let mut stable = dataset.clone();
            stable.posts.retain(is_stable);
            case.assert_results(&stable, &posts, &format!("seed {seed}: {:?}", list_keys(&posts)));
        }
    }
}
