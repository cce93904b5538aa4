//! A slow transaction commits although other writers keep changing what it reads.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{join, join_all};
use kv_core::{Database, Result, WriteTx};
use tokio::time::sleep;

use crate::support::{add, create_simulated_database, get_stored_number};

const KEYS: [&[u8]; 6] = [b"k0", b"k1", b"k2", b"k3", b"k4", b"k5"];

/// Runs `work` while two writers for each of `KEYS` increment it, and checks their totals.
async fn run_with_writers<T>(db: &Database, work: impl Future<Output = T>) -> T {
    let is_done = AtomicBool::new(false);
    let increment_until_done = async |key| {
        let mut commit_count = 0;
        while !is_done.load(Relaxed) {
            let increment = db.write(async |tx| {
                add(tx, key, 1).await?;
                sleep(Duration::from_millis(20)).await;
                Ok(())
            });
            increment.await.unwrap();
            commit_count += 1;
        }
        commit_count
    };
    let writers = join_all(KEYS.map(|key| async move {
        let (first, second) = join(increment_until_done(key), increment_until_done(key)).await;
        assert_eq!(get_stored_number(db, key).await, first + second);
    }));
    let work = async {
        let output = work.await;
        is_done.store(true, Relaxed);
        output
    };
    join(work, writers).await.0
}

async fn finish_slowly(tx: &WriteTx, key: &[u8], milliseconds: u64) -> Result<u32> {
    sleep(Duration::from_millis(milliseconds)).await;
    add(tx, key, 1).await.map(|_| tx.attempt())
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_of_a_busy_range_commits() {
    for milliseconds in [300, 1500, 4000] {
        let db = create_simulated_database(milliseconds);
        let slow = db.write(async |tx| {
            tx.range(b"k", b"l").fetch().await?;
            finish_slowly(tx, b"total", milliseconds).await
        });
        let attempt = run_with_writers(&db, slow).await.unwrap();
        assert!(attempt <= 6, "attempt {attempt} at {milliseconds} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn slow_transactions_that_read_and_write_the_same_busy_keys_all_commit() {
    let db = create_simulated_database(0);
    let slow = join_all((0..3).map(|_| {
        db.write(async |tx| {
            tx.get_many(&KEYS).await?;
            finish_slowly(tx, b"total", 1500).await
        })
    }));
    for result in run_with_writers(&db, slow).await {
        result.unwrap();
    }
    assert_eq!(get_stored_number(&db, b"total").await, 3);
}

#[tokio::test(start_paused = true)]
async fn a_slow_transaction_that_reads_another_busy_key_in_each_attempt_commits() {
    let db = create_simulated_database(0);
    let slow = db.write(async |tx| {
        tx.get(KEYS[tx.attempt() as usize % KEYS.len()]).await?;
        finish_slowly(tx, b"total", 1500).await
    });
    assert!(run_with_writers(&db, slow).await.unwrap() <= 6);
}
