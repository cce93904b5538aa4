//! Single operations: alone, joined, failed, dropped and in conflict.

use std::pin::pin;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::future::{join, join_all, poll_immediate, try_join_all};
use record_layer::kv::testing::Fault;
use record_layer::prelude::*;
use record_layer::{Error, Result, limits};

use crate::support::{
    assert_fails, assert_verifies, create_store_with, delete, dump_rows, fetch, fetch_all, get,
    open, put, wrap_with_faults, wrap_with_latency,
};

#[record(sum(balance))]
#[derive(Clone, Debug, Default, PartialEq)]
struct Account {
    #[key]
    id: u32,
    #[index(rank)]
    balance: i64,
    #[unique(lowercase)]
    email: Option<String>,
    #[references(Self)]
    parent: Option<u32>,
    photo: Vec<u8>,
}

fn create_account(id: u32, balance: i64) -> Account {
    Account { id, balance, ..Account::default() }
}

fn with_email(id: u32, email: &str) -> Account {
    Account { email: Some(email.into()), ..create_account(id, 0) }
}

/// A store of these accounts in which every read waits.
async fn create_store_with_latency(
    accounts: impl IntoIterator<Item = Account, IntoIter: Send>,
) -> Store {
    open::<Account>(&wrap_with_latency(create_store_with(accounts).await.database())).await
}

#[tokio::test]
async fn a_replaced_value_finds_nothing_and_is_free_again() {
    let store = create_store_with([with_email(1, "old")]).await;
    put(&store, with_email(1, "new")).await.unwrap();
    assert_eq!(fetch(&store, Account::by_email().eq("old")).await, []);
    put(&store, with_email(2, "OLD")).await.unwrap();
    assert_eq!(fetch(&store, Account::by_email().eq("Old")).await, [with_email(2, "OLD")]);
}

#[tokio::test]
async fn joined_operations_act_as_if_in_some_order() {
    let store = create_store_with_latency([create_account(0, 0)]).await;
    let joined = store.write(async |tx| {
        let versions = Vec::from_iter((0..5).map(|n| with_email(1, &format!("v{n}"))));
        try_join_all(versions.iter().map(|version| tx.put(version))).await?;
        try_join_all((0..20).map(|_| tx.update::<Account>(0, |account| account.balance += 1)))
            .await?;
        let rivals = [
            with_email(2, "same"),
            with_email(3, "same"),
            create_account(4, 0),
            create_account(4, 0),
        ];
        let inserts = join_all(rivals.iter().map(|rival| tx.insert(rival))).await;
        let deletes = try_join_all([tx.delete::<Account>(4), tx.delete::<Account>(4)]).await?;
        Ok((inserts.iter().flatten().count(), deletes.into_iter().filter(|&was| was).count()))
    });
    assert_eq!(joined.await.unwrap(), (2, 1));
    assert_eq!(get::<Account>(&store, 0).await, Some(create_account(0, 20)));
    assert_eq!(fetch(&store, Account::by_email().starts_with("v")).await.len(), 1);
    assert_verifies(&store).await;
}

#[tokio::test]
async fn a_query_joined_with_writes_sees_each_whole_or_not_at_all() {
    let store = create_store_with_latency((0..6).map(|id| create_account(id, 1))).await;
    let tx = store.begin().await.unwrap();
    let writes = async {
        for id in 0..3 {
            tx.update::<Account>(id, |account| account.balance = 2).await.unwrap();
            tx.delete::<Account>(id + 3).await.unwrap();
        }
    };
    let reads = async {
        while let found @ [_, ..] = &tx.fetch(Account::by_balance().eq(1)).await.unwrap()[..] {
            assert!(found.iter().all(|account| account.balance == 1), "{found:?}");
        }
    };
    join(reads, writes).await;
}

#[tokio::test]
async fn a_failed_operation_says_why_and_changes_nothing() {
    use ErrorKind::*;
    let child = Account { parent: Some(1), ..create_account(2, 5) };
    let store = create_store_with([with_email(1, "ada@example.com"), child]).await;
    let before = dump_rows(store.database()).await;
    let mut tx = store.begin().await.unwrap();
    assert_fails(tx.insert(&create_account(1, 9)).await, AlreadyExists, &["Account 1"]);
    let words = ["Account 3", "Account 1", "Account::by_email", "\"ada@example.com\""];
    assert_fails(tx.put(&with_email(3, "Ada@example.com")).await, UniqueViolation, &words);
    let orphan = Account { parent: Some(8), ..with_email(3, "new") };
    assert_fails(
        tx.put(&orphan).await,
        ReferenceViolation,
        &["Account 3", "by_parent", "Account 8"],
    );
    assert_fails(tx.delete::<Account>(1).await, ReferenceViolation, &["Account 1", "Account 2"]);
    let moved = tx.update::<Account>(2, |account| account.id = 7).await;
    assert_fails(moved, InvalidInput, &["Account 2", "Account 7"]);
    let long = with_email(3, &"x".repeat(limits::KEY_BYTES));
    assert_fails(tx.put(&long).await, TooLarge, &["Account 3", "Account::by_email", "10000"]);
    for size in [limits::TRANSACTION_BYTES - 100, limits::TRANSACTION_BYTES] {
        let large = Account { photo: vec![1; size], ..create_account(2, 9) };
        assert_fails(tx.put(&large).await, TooLarge, &["Account 2", "10000000"]);
    }
    assert_fails(tx.get::<Label>("").await, InvalidInput, &[".with::<", "Label"]);
    tx.commit().await.unwrap();
    assert_eq!(dump_rows(store.database()).await, before);
}

#[record]
#[derive(Debug, PartialEq)]
struct Label {
    #[key]
    text: String,
    #[index(covering(notes))]
    colour: u8,
    notes: Vec<u8>,
}

#[tokio::test]
async fn an_oversized_key_or_entry_is_rejected_and_never_found() {
    let store = create_store_with::<Label>([]).await;
    let text = "x".repeat(limits::KEY_BYTES);
    let refused = put(&store, Label { text: text.clone(), colour: 0, notes: vec![] }).await;
    assert_fails(refused, ErrorKind::TooLarge, &["Label", "key", "10000"]);
    assert_eq!(get::<Label>(&store, &text).await, None);
    assert!(!delete::<Label>(&store, &text).await.unwrap());
    let refused = put(&store, Label { text: "a".into(), colour: 0, notes: vec![0; 100_001] }).await;
    assert_fails(refused, ErrorKind::TooLarge, &["Label \"a\"", "by_colour", "100000"]);
}

#[tokio::test]
async fn a_dropped_operation_changes_nothing() {
    let store = create_store_with_latency([create_account(1, 1), create_account(2, 2)]).await;
    let changed = Account { parent: Some(1), ..with_email(2, "new") };
    for is_delete in [false, true] {
        let before = dump_rows(store.database()).await;
        for polls in 1.. {
            let mut tx = store.begin().await.unwrap();
            let is_finished = {
                let mut operation = pin!(async {
                    if is_delete {
                        tx.delete::<Account>(2).await.map(drop)
                    } else {
                        tx.put(&changed).await
                    }
                });
                let mut outcome = None;
                for _ in 0..polls {
                    outcome = poll_immediate(&mut operation).await;
                    if outcome.is_some() {
                        break;
                    }
                    tokio::time::sleep(std::time::Duration::from_millis(1)).await;
                }
                outcome.transpose().unwrap().is_some()
            };
            assert!(!tx.delete::<Account>(9).await.unwrap());
            tx.commit().await.unwrap();
            assert_eq!(dump_rows(store.database()).await != before, is_finished);
            if is_finished {
                assert!(polls > 2);
                break;
            }
        }
        assert_verifies(&store).await;
    }
}

#[tokio::test]
async fn large_records_grow_shrink_and_leave_no_segments() {
    let store = create_store_with::<Account>([]).await;
    let catalog = dump_rows(store.database()).await;
    let (empty, catalog_bytes) = (catalog.len(), catalog.values().map(Vec::len).sum::<usize>());
    let sized = |size| Account {
        photo: (0..251).collect::<Vec<u8>>().repeat(size / 251),
        ..create_account(1, 1)
    };
    for size in [9_500_000, 99_900, 100_200, 350_000, 200_000, 0, 150_000] {
        let account = sized(size);
        let seen = store.write(async |tx| {
            tx.put(&account).await?;
            tx.get_many::<Account>([2, 1]).await
        });
        assert!(seen.await.unwrap() == [None, Some(account.clone())]);
        assert!(fetch(&store, Account::by_balance()).await == [account]);
        let stored: usize = dump_rows(store.database()).await.values().map(Vec::len).sum();
        assert!(stored < catalog_bytes + size + 1000, "{stored} bytes for {size}");
    }
    assert_verifies(&store).await;
    delete::<Account>(&store, 1).await.unwrap();
    // The rank keeps a count of zero on each of its five levels.
    assert_eq!(dump_rows(store.database()).await.len(), empty + 5);
}

#[tokio::test]
async fn a_change_to_a_large_record_writes_only_the_segments_that_differ() {
    let mut account = Account { photo: vec![7; 950_000], ..create_account(1, 1) };
    let store = create_store_with([account.clone()]).await;
    for place in [0, 99_990, 500_000, 949_999] {
        account.photo[place] += 1;
        let written = store.write(async |tx| {
            tx.put(&account).await?;
            Ok(tx.raw().approximate_size())
        });
        assert!(written.await.unwrap() < 110_000);
        assert!(get(&store, 1).await.as_ref() == Some(&account));
    }
}

/// Runs two transactions at once, and says whether the second can commit after the first.
async fn can_both_commit(
    first: impl AsyncFnOnce(&WriteTx) -> Result<()>,
    second: impl AsyncFnOnce(&WriteTx) -> Result<()>,
) -> bool {
    let store = create_store_with([create_account(1, 1), create_account(2, 2)]).await;
    let (mut winner, mut loser) = (store.begin().await.unwrap(), store.begin().await.unwrap());
    first(&winner).await.unwrap();
    second(&loser).await.unwrap();
    for tx in [&winner, &loser] {
        tx.raw().set(b"a write of its own", &[]).unwrap();
    }
    winner.commit().await.unwrap();
    let outcome = loser.commit().await;
    assert_verifies(&store).await;
    outcome.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Conflict)).is_ok()
}

#[tokio::test]
async fn transactions_conflict_when_they_must_and_only_then() {
    let take = |id| async move |tx: &WriteTx| tx.insert(&with_email(id, "same")).await;
    assert!(!can_both_commit(take(3), take(4)).await);

    let refer =
        async |tx: &WriteTx| tx.put(&Account { parent: Some(1), ..create_account(3, 3) }).await;
    let remove = async |tx: &WriteTx| tx.delete::<Account>(1).await.map(drop);
    let change = async |tx: &WriteTx| tx.put(&with_email(1, "new")).await;
    assert!(!can_both_commit(refer, remove).await);
    assert!(!can_both_commit(remove, refer).await);
    assert!(can_both_commit(change, refer).await);

    let count = async |tx: &WriteTx| tx.count(Account::by_balance().range(3..)).await.map(drop);
    assert!(!can_both_commit(refer, count).await);
    assert!(can_both_commit(change, count).await);
    let peek = async |tx: &WriteTx| tx.snapshot().fetch(Account::all()).await.map(drop);
    assert!(can_both_commit(change, peek).await);

    let as_if_read = async |tx: &WriteTx| tx.add_read_conflict::<Account>(1);
    assert!(!can_both_commit(change, as_if_read).await);
    assert!(!can_both_commit(async |tx| tx.add_write_conflict::<Account>(1), as_if_read).await);
    let as_if_counted = async |tx: &WriteTx| tx.add_query_conflict(Account::by_balance().eq(3));
    assert!(!can_both_commit(refer, as_if_counted).await);
    assert!(can_both_commit(change, as_if_counted).await);
}

#[tokio::test]
async fn a_closure_applies_once_under_any_commit_fault() {
    let (db, faults) =
        wrap_with_faults(create_store_with([create_account(1, 0)]).await.database(), 1);
    let store = open::<Account>(&db).await;
    for fault in Fault::ALL {
        faults.set_rate(fault, 0.1);
    }
    for _ in 0..40 {
        store.write(async |tx| tx.update::<Account>(1, |a| a.balance += 10).await).await.unwrap();
    }
    faults.set_all_rates(0.0);
    assert!(faults.count(Fault::LostReply) > 0);
    assert_eq!(fetch_all::<Account>(&store).await, [create_account(1, 400)]);
    assert_verifies(&store).await;
}

#[tokio::test]
async fn a_retryable_error_is_retried_inside_the_applications_own() {
    #[derive(Debug, PartialEq)]
    struct Opaque;
    impl From<Error> for Opaque {
        fn from(_: Error) -> Self {
            Self
        }
    }
    let (db, faults) = wrap_with_faults(&crate::database().await, 1);
    let (store, runs) = (open::<Account>(&db).await, AtomicU32::new(0));
    let written = store.try_write(async |tx| {
        if runs.fetch_add(1, Ordering::Relaxed) == 0 {
            faults.inject(Fault::TooOld);
        }
        tx.put(&create_account(1, 1)).await.map_err(Opaque::from)
    });
    assert_eq!((written.await, runs.into_inner()), (Ok(()), 2));
    let abandoned = store.try_write(async |tx| {
        tx.put(&create_account(2, 2)).await?;
        Err::<(), _>(Opaque)
    });
    assert_eq!(abandoned.await, Err(Opaque));
    assert_eq!(fetch_all::<Account>(&store).await, [create_account(1, 1)]);
}

#[tokio::test]
async fn several_stores_and_raw_keys_commit_together_or_not_at_all() {
    let store = create_store_with([create_account(1, 10)]).await;
    let other = store.database().store("other").with::<Account>().open().await.unwrap();
    for succeeds in [false, true] {
        let moved = store.write(async |tx| {
            tx.delete::<Account>(1).await?;
            tx.on(&other).await?.insert(&create_account(1, 10)).await?;
            tx.raw().set(b"moved", b"1")?;
            if succeeds { Ok(()) } else { Err(Error::custom("no")) }
        });
        assert_eq!(moved.await.is_ok(), succeeds);
        let seen = store.read(async |tx| {
            let there = tx.on(&other).await?.total(Account::sum_balance()).await?;
            Ok((
                tx.total(Account::sum_balance()).await?,
                there,
                tx.raw().get(b"moved").await?.is_some(),
            ))
        });
        assert_eq!(seen.await.unwrap(), if succeeds { (0, 10, true) } else { (10, 0, false) });
    }
    let elsewhere = create_store_with::<Account>([]).await;
    let refused = store.read(async |tx| tx.on(&elsewhere).await.map(drop)).await;
    assert_fails(refused, ErrorKind::InvalidInput, &["another database"]);
}

#[tokio::test]
async fn a_pinned_snapshot_sees_no_later_write() {
    let store = open::<Account>(&Database::memory()).await;
    put(&store, create_account(1, 1)).await.unwrap();
    let snapshot = store.snapshot().await.unwrap();
    put(&store, create_account(1, 2)).await.unwrap();
    store.drop_index("Account", "by_balance").await.unwrap();
    assert_eq!(snapshot.fetch(Account::by_balance()).await.unwrap(), [create_account(1, 1)]);
}
