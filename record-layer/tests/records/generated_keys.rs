//! Generated keys and stamps account for records that were stored with explicit keys.

use record_layer::Stamp;
use record_layer::prelude::*;

use crate::support::{create_store_with, fetch_all, get, put};

#[record]
#[derive(Debug, PartialEq)]
struct Ticket {
    #[key]
    id: u32,
}

#[record]
struct Event {
    #[key]
    stamp: Stamp,
    sequence: u32,
}

#[tokio::test]
async fn next_key_skips_keys_loaded_into_its_reserved_block() {
    let store = create_store_with::<Ticket>([]).await;
    for expected in [1, 2] {
        assert_eq!(store.next_key::<Ticket>().await.unwrap(), expected);
    }
    store.load((3..=10).map(|id| Ticket { id })).await.unwrap();
    let key = store.next_key::<Ticket>().await.unwrap();
    assert_eq!(get::<Ticket>(&store, key).await, None);
}

#[tokio::test]
async fn next_key_skips_keys_written_by_its_transaction() {
    let store = create_store_with::<Ticket>([]).await;
    let outcome = store.write(async |tx| {
        for id in 1..=10 {
            tx.put(&Ticket { id }).await?;
        }
        tx.insert(&Ticket { id: tx.next_key::<Ticket>().await? }).await
    });
    outcome.await.unwrap();
    assert_eq!(fetch_all::<Ticket>(&store).await.len(), 11);
}

/// An event whose stamp has `epoch` and a version that this database has not reached.
fn create_foreign_event(epoch: u8, sequence: u32) -> Event {
    let mut bytes = Stamp::default().to_bytes();
    bytes[..3].copy_from_slice(&[0, epoch, 0x70]);
    Event { stamp: Stamp::from_bytes(bytes), sequence }
}

#[tokio::test]
async fn appends_sort_after_stamps_from_another_database() {
    let create_event = |sequence| Event { stamp: Stamp::default(), sequence };
    let store = create_store_with([create_foreign_event(0, 0)]).await;
    store.write(async |tx| tx.append(&create_event(1)).await).await.unwrap();
    put(&store, create_foreign_event(5, 2)).await.unwrap();
    store.write(async |tx| tx.append(&create_event(3)).await).await.unwrap();
    let same_transaction = store.write(async |tx| {
        tx.put(&create_foreign_event(9, 4)).await?;
        tx.put(&create_foreign_event(12, 5)).await?;
        tx.append(&create_event(6)).await
    });
    same_transaction.await.unwrap();
    store.write(async |tx| tx.append(&create_event(7)).await).await.unwrap();
    let sequences =
        Vec::from_iter(fetch_all::<Event>(&store).await.iter().map(|event| event.sequence));
    assert_eq!(sequences, Vec::from_iter(0..8));
}
