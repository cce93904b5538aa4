//! Clients that panic, hang, nest or contend: no deadlock, no unbounded memory, no poisoned database.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{join, join_all};
use kv_core::Clock;
use kv_core::embedded::SimulatedDisk;
use record_layer::prelude::*;
use record_layer::{Options, limits};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::support::executor::SimulatedClock;
use crate::support::ledger::{
    self, ACCOUNT_COUNT, Account, check_ledger, commit_transfer, post_transfer,
};
use crate::support::simulated_node::SimulatedNode;

const MEMORY_BUDGET: usize = 256 << 10;

async fn assert_panics(future: impl Future) {
    assert!(AssertUnwindSafe(future).catch_unwind().await.is_err());
}

/// For tests that need time to pass.
fn create_simulated_ledger() -> (SimulatedNode, Store) {
    let node =
        SimulatedNode::start(&SimulatedDisk::new(0), &SimulatedClock::default(), MEMORY_BUDGET, 0)
            .unwrap();
    let store = node.block_on(ledger::create_store(&node.db));
    (node, store)
}

#[tokio::test]
async fn a_panic_in_a_closure_writes_nothing_and_holds_nothing() {
    let db = Database::memory();
    let store = ledger::create_store(&db).await;
    for panic_site in 0..4 {
        assert_panics(store.write(async |tx| {
            post_transfer(tx, 1).await?;
            tx.claim(Account::all()).await?;
            match panic_site {
                0 => panic!("in the closure"),
                1 => tx.update::<Account>(0, |_| panic!("in an update")).await.map(drop),
                2 => tx.claim(Account::all().filter(|_| panic!("in a filter"))).await.map(drop),
                _ => tx.fetch(Account::all().sort_by(|_, _| panic!("in a sort"))).await.map(drop),
            }
        }))
        .await;
    }
    commit_transfer(&store, 2).await.unwrap();
    let claimed = store.write(async |tx| tx.claim(Account::all()).await).await.unwrap();
    assert_eq!((claimed.unwrap().id, check_ledger(&db).await), (0, vec![2]));
}

#[tokio::test]
async fn jobs_and_migrations_resume_after_a_panic() {
    #[record(name = "Account")]
    struct Closed {
        #[key]
        id: u64,
        balance: String,
    }

    let db = Database::memory();
    let store = ledger::create_store(&db).await;
    assert_panics(store.job("0").chunk_records(3).for_each(Account::all(), async |tx, account| {
        assert!(account.id < 10, "in a handler");
        ledger::visit_account(tx, account).await
    }))
    .await;
    assert_eq!(store.job("0").status().await.unwrap().unwrap().processed, 9);
    let job = store.job("0").chunk_records(3).on_progress(|_| panic!("in a callback"));
    assert_panics(job.for_each(Account::all(), async |tx, it| ledger::visit_account(tx, it).await))
        .await;
    ledger::run_visit_job(&store, 0).await.unwrap();
    assert_eq!(check_ledger(&db).await, [0; 0]);

    let migrate = |end_id| {
        let convert = move |Account { id, visits, .. }| {
            assert!(id < end_id, "in a conversion");
            Closed { id, balance: visits.to_string() }
        };
        db.store("ledger").migrate(convert).chunk_records(3).open()
    };
    assert_eq!(migrate(10).await.unwrap_err().kind(), ErrorKind::Custom);
    let closed = migrate(ACCOUNT_COUNT).await.unwrap().scan(Closed::all()).map_ok(|it| it.balance);
    assert_eq!(closed.try_collect::<Vec<_>>().await.unwrap(), ["1"; ACCOUNT_COUNT as usize]);
}

#[test]
fn a_runtime_that_shuts_down_amid_commits_leaves_the_database_usable() {
    let directory = tempfile::tempdir().unwrap();
    let main_runtime = Builder::new_current_thread().enable_time().build().unwrap();
    let db = main_runtime.block_on(ledger::open_small_database(directory.path()));
    let store = main_runtime.block_on(ledger::create_store(&db));
    let (sender, acknowledged) = std::sync::mpsc::channel();
    let mut known = Vec::new();
    for round in 0..5 {
        let temporary_runtime = Runtime::new().unwrap();
        for writer in 0..8 {
            let (store, sender) = (store.clone(), sender.clone());
            temporary_runtime.spawn(async move {
                for number in (round << 32 | writer..).step_by(8) {
                    commit_transfer(&store, number).await.unwrap();
                    sender.send(number).unwrap();
                }
            });
        }
        known.extend(acknowledged.iter().take(20));
        drop(temporary_runtime);
        known.extend(acknowledged.try_iter());
    }
    main_runtime.block_on(commit_transfer(&store, u64::MAX)).unwrap();
    drop((db, store));
    let stored = main_runtime.block_on(async {
        check_ledger(&ledger::open_small_database(directory.path()).await).await
    });
    assert!(stored.last() == Some(&u64::MAX) && known.iter().all(|number| stored.contains(number)));
}

#[tokio::test(flavor = "current_thread")]
async fn one_thread_is_enough_for_writers_jobs_and_compaction() {
    let root = tempfile::tempdir().unwrap();
    let db = ledger::open_small_database(&root.path().join("live")).await;
    let store = ledger::create_store(&db).await;
    let transfers = futures_util::future::try_join_all((0..50).map(|n| commit_transfer(&store, n)));
    let (job, backup) = (ledger::run_visit_job(&store, 0), db.backup(root.path().join("backup")));
    tokio::try_join!(transfers, job, backup, db.compact()).unwrap();
    assert_eq!(check_ledger(&db).await.len(), 50);
}

#[test]
fn a_transaction_inside_a_closure_is_a_transaction_of_its_own() {
    let (node, store) = create_simulated_ledger();
    let get = async |tx: &ReadTx| Ok(tx.get::<Account>(0).await?.unwrap().visits);
    let visit = async |tx: &WriteTx, id| tx.update::<Account>(id, |it| it.visits += 1).await;
    let nested = store.write(async |tx| {
        visit(tx, 0).await?;
        store.write(async |inner| visit(inner, 1).await).await?;
        Ok((get(tx).await?, store.read(get).await?))
    });
    assert_eq!(node.block_on(nested).unwrap(), (1, 0));

    // The inner transaction aborts the outer one on every attempt.
    let short_timeout_store =
        store.with_options(Options::default().timeout(Duration::from_secs(3)));
    let always_conflicting = short_timeout_store.write(async |tx| {
        visit(tx, 2).await?;
        visit(tx, 0).await?;
        store.write(async |inner| visit(inner, 2).await).await
    });
    let error = node.block_on(always_conflicting).unwrap_err();
    assert!([ErrorKind::TimedOut, ErrorKind::OutcomeUnknown].contains(&error.kind()), "{error}");
    assert_eq!(node.block_on(store.read(get)).unwrap(), 1);
}

#[test]
fn readers_that_never_finish_block_nothing_and_use_bounded_memory() {
    #[record]
    struct Blob {
        #[key]
        id: u8,
        bytes: Vec<u8>,
    }

    let (node, store) = create_simulated_ledger();
    let blobs = node.block_on(node.db.store("blobs").with::<Blob>().open()).unwrap();
    let (abandoned_tx, pinned) = node.block_on(join(store.begin(), store.snapshot()));
    let (abandoned_tx, pinned) = (abandoned_tx.unwrap(), pinned.unwrap());
    let overwrite_blobs = async {
        for id in (0..4).cycle().take(2000) {
            blobs.load([Blob { id, bytes: vec![id; 10_000] }]).await.unwrap();
            node.clock.sleep(Duration::from_millis(200)).await;
        }
    };
    let blocked_read = store.read(async |tx| {
        tx.stream(Account::all()).try_next().await?;
        std::future::pending().await
    });
    // 20 MB are written, and the simulated disk counts as memory too.
    let memory = allocation_counter::measure(|| {
        let (blocked_read, ()): (Result<(), _>, _) =
            node.block_on(join(blocked_read, overwrite_blobs));
        assert_eq!(blocked_read.unwrap_err().kind(), ErrorKind::TimedOut);
    });
    assert!(memory.bytes_max < 3 << 20, "{memory:?}");

    assert_eq!(
        node.block_on(abandoned_tx.get::<Account>(0)).unwrap_err().kind(),
        ErrorKind::TooOld
    );
    assert_eq!(node.block_on(pinned.count(Account::all())).unwrap(), ACCOUNT_COUNT);
    node.block_on(node.db.close()).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_thousand_tasks_at_once_all_commit() {
    const TASK_COUNT: u64 = 10_000;
    let directory = tempfile::tempdir().unwrap();
    let db = Database::open(directory.path()).await.unwrap();
    let store = ledger::create_store(&db).await.with_options(Options::default().no_timeout());
    let (start, mut tasks) = (Arc::new(Semaphore::new(0)), JoinSet::new());
    for id in ACCOUNT_COUNT..ACCOUNT_COUNT + TASK_COUNT {
        let (store, start) = (store.clone(), start.clone());
        tasks.spawn(async move {
            _ = start.acquire().await;
            let insert = store.write(async |tx| {
                if id % 50 == 0 {
                    tx.update::<Account>(0, |hot| hot.visits += 1).await?;
                }
                tx.insert(&Account { id, balance: 1, visits: 0 }).await
            });
            insert.await.unwrap();
        });
    }
    start.close();
    tasks.join_all().await;
    let totals = store.read(async |tx| {
        Ok((tx.total(Account::sum_balance()).await?, tx.get::<Account>(0).await?.unwrap().visits))
    });
    assert_eq!(totals.await.unwrap(), (TASK_COUNT as i64, TASK_COUNT / 50));
}

#[test]
fn a_hot_record_starves_neither_a_slow_writer_nor_a_job() {
    let (node, store) = create_simulated_ledger();
    let sleep_for = |milliseconds| node.clock.sleep(Duration::from_millis(milliseconds));
    let visit = async |tx: &WriteTx, milliseconds| {
        tx.update::<Account>(0, |hot| hot.visits += 1).await?;
        sleep_for(milliseconds).await;
        Ok(())
    };
    let done = CancellationToken::new();
    let fast_writers = (0..8).map(async |_| {
        let mut commits = 0;
        while !done.is_cancelled() {
            store.write(async |tx| visit(tx, 5).await).await.unwrap();
            commits += 1;
        }
        commits
    });
    let slow = async {
        store.write(async |tx| visit(tx, 300).await).await.unwrap();
        let job = store.job("slow");
        job.for_each(Account::all().limit(2), async |tx, _| visit(tx, 100).await).await.unwrap();
        done.cancel();
    };
    let (commits, ()) = node.block_on(join(join_all(fast_writers), slow));
    assert!(commits.iter().all(|&commits| commits > 3), "{commits:?}");
    let hot = node.block_on(store.read(async |tx| tx.get::<Account>(0).await));
    assert_eq!(hot.unwrap().unwrap().visits, commits.iter().sum::<u64>() + 3);
}

#[tokio::test]
async fn any_depth_that_can_be_written_can_be_read() {
    #[record]
    #[derive(PartialEq)]
    struct Chain {
        #[key]
        id: u32,
        next: Option<Box<Chain>>,
    }

    let store = Database::memory().store("s").with::<Chain>().open().await.unwrap();
    let mut chain = Chain { id: 0, next: None };
    let error = loop {
        if let Err(error) = store.write(async |tx| tx.put(&chain).await).await {
            break error;
        }
        let read = store.read(async |tx| tx.get::<Chain>(chain.id).await).await.unwrap();
        assert!(read.as_ref() == Some(&chain));
        chain = Chain { id: chain.id + 1, next: read.map(Box::new) };
    };
    // Each link is a struct and an option.
    assert_eq!((error.kind(), chain.id), (ErrorKind::TooLarge, limits::NESTING / 2));
    assert_eq!(store.verify().await.unwrap().problems, []);
}
