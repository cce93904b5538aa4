//! Reads of several ranges at once, and counts of a range.

use fastrand::Rng;
use kv_core::{RangeRequest, ReadTx};

use crate::support::create_simulated_database;

/// The stored keys are the single bytes that are multiples of 3.
async fn check_random_ranges(tx: &ReadTx, rng: &mut Rng) {
    let bounds = Vec::from_iter((0..50).map(|_| {
        let begin = rng.u8(..100);
        ([begin], [begin + rng.u8(..40)])
    }));
    let requests = Vec::from_iter(bounds.iter().map(|(begin, end)| RangeRequest {
        begin,
        end,
        reverse: rng.bool(),
        limit: rng.usize(1..12),
        target_bytes: usize::MAX,
    }));
    for (request, batch) in requests.iter().zip(tx.batch_many(&requests).await.unwrap()) {
        let mut expected =
            Vec::from_iter((request.begin[0]..request.end[0]).filter(|key| key % 3 == 0));
        if request.reverse {
            expected.reverse();
        }
        let has_more = expected.len() > request.limit;
        expected.truncate(request.limit);
        assert_eq!(Vec::from_iter(batch.rows.iter().map(|(key, _)| key[0])), expected);

        let count = tx.count_batch(*request).await.unwrap();
        assert_eq!(count.row_count, expected.len());
        if has_more {
            assert_eq!(count.last_key, expected.last().map(|&key| vec![key]));
        }
    }
}

#[tokio::test]
async fn batches_and_counts_match_the_stored_keys() {
    let (db, rng) = (create_simulated_database(0), &mut Rng::with_seed(0));
    let mut tx = db.begin();
    (0..150).step_by(3).for_each(|key| tx.set(&[key], b"value").unwrap());
    check_random_ranges(&tx, rng).await;
    tx.commit().await.unwrap();
    let check = async |tx: &ReadTx| {
        check_random_ranges(tx, &mut Rng::with_seed(1)).await;
        Ok::<_, kv_core::Error>(())
    };
    db.read(check).await.unwrap();
}
