//! `tx.on` with a store that was opened after the transaction's snapshot.

use record_layer::prelude::*;

use crate::support::{assert_fails, fetch_all, open};

#[record]
#[derive(Debug, PartialEq)]
struct Item {
    #[key]
    id: u32,
}

#[tokio::test]
async fn closure_is_retried_if_the_store_or_its_type_is_newer_than_the_snapshot() {
    let db = crate::database().await;
    let store = open::<Item>(&db).await;
    for name in ["lacks type in write", "lacks type in read"] {
        db.store(name).open().await.unwrap();
    }
    for name in ["new in write", "lacks type in write"] {
        let result = store.write(async |tx| {
            let newer_store = db.store(name).with::<Item>().open().await?;
            tx.on(&newer_store).await?.insert(&Item { id: 1 }).await.map(|()| newer_store)
        });
        assert_eq!(fetch_all::<Item>(&result.await.unwrap()).await, [Item { id: 1 }]);
    }
    for name in ["new in read", "lacks type in read"] {
        let result = store.read(async |tx| {
            let newer_store = db.store(name).with::<Item>().open().await?;
            tx.on(&newer_store).await?.count(Item::all()).await
        });
        assert_eq!(result.await.unwrap(), 0);
    }
}

#[tokio::test]
async fn manual_transaction_gets_a_retryable_error_unless_the_store_was_dropped() {
    let db = crate::database().await;
    let mut tx = open::<Item>(&db).await.begin().await.unwrap();
    let newer_store = db.store("newer").with::<Item>().open().await.unwrap();
    let error = assert_fails(tx.on(&newer_store).await, ErrorKind::Conflict, &["\"newer\""]);
    tx.on_error(error).await.unwrap();
    tx.on(&newer_store).await.unwrap();
    db.drop_store("newer").await.unwrap();
    tx.reset().await.unwrap();
    assert_fails(tx.on(&newer_store).await, ErrorKind::NotFound, &["was dropped"]);
}

#[tokio::test]
async fn pinned_snapshot_reports_a_newer_store_and_stays_readable() {
    let db = Database::memory();
    let snapshot = open::<Item>(&db).await.snapshot().await.unwrap();
    let newer_store = db.store("newer").with::<Item>().open().await.unwrap();
    assert_fails(snapshot.on(&newer_store).await, ErrorKind::NotFound, &["created after"]);
    assert_eq!(snapshot.count(Item::all()).await.unwrap(), 0);
}
