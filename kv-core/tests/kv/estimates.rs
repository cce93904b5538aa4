//! Size estimates inside a transaction.

use kv_core::code::INVERTED_RANGE;

use crate::support::{code, create_simulated_database, set};

#[tokio::test]
async fn a_size_estimate_matches_the_database_and_adds_no_conflict() {
    let db = create_simulated_database(0);
    db.write(async |tx| (0..100).try_for_each(|index| tx.set(&[b'k', index], &[0; 1000])))
        .await
        .unwrap();
    let expected_bytes = db.estimated_size(b"k", b"l").await.unwrap();
    assert!((50_000..200_000).contains(&expected_bytes), "{expected_bytes}");

    let mut tx = db.begin();
    tx.get(b"other").await.unwrap();
    assert_eq!(tx.estimate_size(b"k", b"l").await.unwrap(), expected_bytes);
    assert_eq!(tx.estimate_size(b"k", b"k").await.unwrap(), 0);
    assert_eq!(code(tx.estimate_size(b"l", b"k").await), INVERTED_RANGE);
    set(&db, b"k1", b"concurrent write").await;
    tx.set(b"other", b"").unwrap();
    tx.commit().await.unwrap();
}
