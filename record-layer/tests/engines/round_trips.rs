//! The waits that each operation costs on a cluster, beyond the read version.

use futures_util::future::try_join_all;
use record_layer::Result;
use record_layer::kv::testing::{self, RoundTrips};
use record_layer::prelude::*;

use crate::{Account, create_account, create_bank_store, create_entry};

/// Asserts the reads of one transaction on a store whose schema is cached, and its commits.
async fn assert_trips<T>(
    reads: u64,
    commits: u64,
    body: impl AsyncFnOnce(&WriteTx) -> Result<T> + Clone,
) {
    let (raw, trips) = RoundTrips::wrap(&testing::database().await);
    let store = create_bank_store(&Database::from_raw(raw), 300).await;
    // Any store's schema change costs the others one read, and a cluster is shared between tests.
    let version =
        async || store.read(async |tx| Ok(tx.raw().metadata_version().await?)).await.unwrap();
    loop {
        let (before, mut tx) = (version().await, {
            trips.take();
            store.begin().await.unwrap()
        });
        if tx.raw().metadata_version().await.unwrap() == before {
            body(&tx).await.unwrap();
            tx.commit().await.unwrap();
            let trips = trips.take();
            return assert_eq!(
                (trips.read_versions, trips.reads, trips.commits),
                (1, reads, commits)
            );
        }
    }
}

#[tokio::test]
async fn a_get_or_a_total_is_one() {
    assert_trips(1, 0, async |tx| tx.get::<Account>(7).await).await;
    assert_trips(1, 0, async |tx| tx.get_many::<Account>(0..200).await).await;
    assert_trips(1, 0, async |tx| tx.total(Account::sum_balance()).await).await;
}

#[tokio::test]
async fn an_indexed_query_is_two_for_each_batch() {
    assert_trips(2, 0, async |tx| tx.first(Account::by_email().eq("7@example.com")).await).await;
    assert_trips(2, 0, async |tx| tx.fetch(Account::by_number().any_of([7, 70, 700])).await).await;
    assert_trips(2, 0, async |tx| tx.fetch(Account::by_balance().eq(100).limit(100)).await).await;
    assert_trips(2, 0, async |tx| {
        tx.page(Account::by_balance().any_of([1, 100, 200]), 50, None).await
    })
    .await;
    assert_trips(4, 0, async |tx| tx.fetch(Account::by_balance().eq(100)).await).await;
    assert_trips(2, 0, async |tx| {
        tx.fetch(Account::by_balance().eq(100).and(Account::by_number().eq(7))).await
    })
    .await;
}

#[tokio::test]
async fn a_query_that_needs_no_second_lookup_is_one() {
    assert_trips(1, 0, async |tx| tx.fetch(Account::all().limit(100)).await).await;
    assert_trips(1, 0, async |tx| tx.fetch(Account::covered_by_balance().limit(100)).await).await;
}

#[tokio::test]
async fn a_put_with_unique_indexes_is_one_and_the_commit() {
    assert_trips(1, 1, async |tx| tx.insert(&create_account(1000)).await).await;
    assert_trips(1, 1, async |tx| tx.put(&Account { id: 7, ..create_account(1000) }).await).await;
    assert_trips(1, 1, async |tx| tx.update::<Account>(7, |account| account.balance += 1).await)
        .await;
    assert_trips(1, 1, async |tx| tx.append(&create_entry(7, 1)).await).await;
}

#[tokio::test]
async fn a_batch_of_writes_is_one_and_the_commit() {
    assert_trips(1, 1, async |tx| tx.put_many((200..400).map(create_account)).await).await;
    assert_trips(1, 1, async |tx| tx.insert_many((1000..1200).map(create_account)).await).await;
    // The second finds the entries that reference them.
    assert_trips(2, 1, async |tx| tx.delete_all(Account::all().range(..100)).await).await;
}

#[tokio::test]
async fn joined_puts_share_theirs() {
    let accounts: Vec<_> = (1000..1020).map(create_account).collect();
    assert_trips(1, 1, async |tx| {
        try_join_all(accounts.iter().map(|account| tx.put(account))).await
    })
    .await;
}

#[tokio::test]
async fn a_job_does_not_read_again_the_records_that_it_replaces() {
    let (raw, trips) = RoundTrips::wrap(&testing::database().await);
    let store = create_bank_store(&Database::from_raw(raw), 300).await;
    trips.take();
    let job = store.job("interest").for_each(Account::all(), async |tx, account| {
        tx.put(&Account { balance: account.balance + 1, ..account }).await
    });
    assert_eq!(job.await.unwrap().processed, 300);
    let reads = trips.take().reads;
    assert!(reads < 50, "{reads} reads");
}
