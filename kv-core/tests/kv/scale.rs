//! Large transactions, at sizes where quadratic work would never end. The clock is paused.

use kv_core::testing::RoundTrips;
use kv_core::{Atomic, Database};

use crate::support::{create_simulated_database, get_stored_number, number, rows};

const ROWS: u32 = 20_000;

fn key(index: u32) -> [u8; 4] {
    index.to_be_bytes()
}

async fn filled() -> Database {
    let db = create_simulated_database(0);
    db.write(async |tx| (0..ROWS).try_for_each(|index| tx.set(&key(index), b""))).await.unwrap();
    db
}

#[tokio::test(start_paused = true)]
async fn writes_with_reads_between() {
    let db = create_simulated_database(0);
    let mut tx = db.begin();
    let mut order = Vec::from_iter(0..ROWS);
    fastrand::Rng::with_seed(0).shuffle(&mut order);
    let mut lowest = u32::MAX;
    for (count, index) in (1..).zip(order) {
        tx.set(&key(index), b"").unwrap();
        tx.atomic(Atomic::Add, b"count", &1i64.to_le_bytes()).unwrap();
        lowest = lowest.min(index);
        assert_eq!(tx.range(b"", b"a").limit(1).fetch().await.unwrap().at(0).0, key(lowest));
        assert_eq!(number(&tx, b"count").await.unwrap(), count);
    }
    tx.commit().await.unwrap();
    assert_eq!(rows(&db, b"", b"a").await.len(), ROWS as usize);
    assert_eq!(get_stored_number(&db, b"count").await, ROWS.into());
}

#[tokio::test(start_paused = true)]
async fn a_queue_drained_from_both_ends_reads_each_row_about_twice() {
    let (db, trips) = RoundTrips::wrap(&filled().await);
    let mut tx = db.begin();
    for index in 0..ROWS / 2 {
        let all = tx.range(b"", b"a").limit(1);
        assert_eq!(all.clone().fetch().await.unwrap().at(0).0, key(index));
        assert_eq!(all.reverse().fetch().await.unwrap().at(0).0, key(ROWS - 1 - index));
        tx.clear(&key(index)).unwrap();
        tx.clear_range(&key(ROWS - 1 - index), &key(ROWS - index)).unwrap();
    }
    assert!(trips.take().reads <= 2 * u64::from(ROWS));
    tx.commit().await.unwrap();
    assert!(rows(&db, b"", b"a").await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn many_separate_range_clears() {
    let db = filled().await;
    let mut tx = db.begin();
    for index in (0..ROWS).step_by(2) {
        tx.clear_range(&key(index), &key(index + 1)).unwrap();
        tx.set(&key(index + 1), b"kept").unwrap();
        assert_eq!(tx.get(&key(index)).await.unwrap(), None);
    }
    let seen = tx.range(b"", b"a").fetch().await.unwrap();
    assert_eq!(seen, (1..ROWS).step_by(2).map(|index| (key(index), "kept")).collect());
    tx.commit().await.unwrap();
    assert_eq!(rows(&db, b"", b"a").await, seen);
}
