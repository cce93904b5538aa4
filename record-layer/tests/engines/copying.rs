//! Copying a database to the engine under test and back.

use std::sync::atomic::{AtomicU32, Ordering};

use record_layer::kv::testing::{self, Fault, Faulty};
use record_layer::prelude::*;

use crate::{Account, Entry, create_account, create_bank_store, create_entry};

async fn append_entry(store: &Store, amount: i64) {
    store.write(async |tx| tx.append(&create_entry(0, amount)).await).await.unwrap();
}

async fn fetch_all<T: Record>(store: &Store) -> Vec<T> {
    store.scan(T::all()).try_collect().await.unwrap()
}

#[tokio::test]
async fn logs_and_cursors_stay_right_there_and_back() {
    let (home, away, back) =
        (Database::memory(), Database::from_raw(testing::database().await), Database::memory());
    let store = create_bank_store(&home, 50).await;
    store.write(async |tx| Ok(tx.raw().set(b"raw", b"kept")?)).await.unwrap();
    let page = store.read(async |tx| tx.page(Account::by_number(), 20, None).await).await.unwrap();

    let mut amounts = 0..0;
    for (from, to) in [(&home, &away), (&away, &back)] {
        // More commits than the next engine has had, so its versions are lower.
        let source = create_bank_store(from, 0).await;
        for amount in amounts.end..amounts.end + 30 {
            append_entry(&source, amount).await;
        }
        from.copy_to(to).run().await.unwrap();
        let copy = create_bank_store(to, 0).await;
        append_entry(&copy, amounts.end + 30).await;
        amounts.end += 31;

        assert!(
            fetch_all::<Entry>(&copy).await.iter().map(|entry| entry.amount).eq(amounts.clone())
        );
        let rest =
            copy.read(async |tx| tx.page(Account::by_number(), 50, page.next.as_ref()).await).await;
        assert_eq!(rest.unwrap().items, (20..50).map(create_account).collect::<Vec<_>>());
        assert_eq!(
            copy.read(async |tx| Ok(tx.raw().get(b"raw").await?)).await.unwrap().unwrap(),
            "kept"
        );
        assert_eq!(copy.verify().await.unwrap().problems, []);
    }
}

#[tokio::test]
async fn an_interrupted_copy_resumes_though_the_source_has_changed() {
    let (raw, faults) = Faulty::wrap(&testing::database().await, 1);
    faults.set_rate(Fault::LostReply, 0.2);
    let (from, to) = (Database::memory(), Database::from_raw(raw));
    let source = create_bank_store(&from, 6000).await;

    let stop = CancellationToken::new();
    let copy = from.copy_to(&to).cancel_on(stop.clone()).on_progress(|progress| {
        if progress.processed > 0 {
            stop.cancel();
        }
    });
    assert_eq!(copy.run().await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(to.store("bank").open().await.unwrap_err().kind(), ErrorKind::Locked);
    assert_eq!(to.copy_to(&Database::memory()).run().await.unwrap_err().kind(), ErrorKind::Locked);

    source.delete_all(Account::all().range(..100)).await.unwrap();
    from.copy_to(&to).run().await.unwrap();
    let copy = create_bank_store(&to, 0).await;
    assert_eq!(fetch_all::<Account>(&copy).await, fetch_all::<Account>(&source).await);
    assert_eq!(copy.read(async |tx| tx.count(Account::by_email()).await).await.unwrap(), 5900);
    assert_eq!(from.copy_to(&to).run().await.unwrap_err().kind(), ErrorKind::AlreadyExists);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_under_writes_is_a_consistent_snapshot_or_is_rejected() {
    let (from, to) = (Database::from_raw(testing::database().await), Database::memory());
    let (source, next) = (create_bank_store(&from, 10).await, AtomicU32::new(10));
    let write_one = |_: record_layer::Progress| {
        let account = create_account(next.fetch_add(1, Ordering::Relaxed));
        let write = source.write(async |tx| tx.insert(&account).await);
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(write)).unwrap();
    };
    let outcome = from.copy_to(&to).on_progress(write_one).run().await;
    if source.snapshot().await.is_ok() {
        outcome.unwrap();
        assert_eq!(
            fetch_all::<Account>(&create_bank_store(&to, 0).await).await,
            (0..10).map(create_account).collect::<Vec<_>>()
        );
    } else {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Conflict);
    }
}
