//! Failed writes and syncs of a WAL record. If the outcome is known, the same handle resumes.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use fastrand::Rng;
use futures_util::FutureExt;
use kv_core::embedded::{Embedded, Faults, SimulatedDisk, Step};
use kv_core::engine::{Commit, Engine, METADATA_VERSION_KEY};
use kv_core::{Database, ErrorKind, Op};

use crate::harness::{
    END, Map, TINY_BUDGET_BYTES, TestEngine, create_commit, create_forward_request, create_options,
    expect_ready, read_all_rows, scan, successor, take_snapshot,
};
use crate::workload;

/// The operations of a WAL append, counted from its first.
const WRITE: u64 = 0;
const SYNC: u64 = 1;

fn fail_operation(engine: &TestEngine, offset: u64) {
    let fail_at = Some(engine.disk.operations() + offset);
    engine.disk.set_faults(Faults { fail_at, ..Faults::default() });
}

#[test]
fn a_failed_write_or_sync_fails_only_its_write_group() {
    for offset in [WRITE, SYNC] {
        let engine = TestEngine::new(TINY_BUDGET_BYTES);
        engine.set("before", "1").unwrap();
        let (expected, mut watch) = (read_all_rows(&engine).unwrap(), engine.watch(b"a", None));
        fail_operation(&engine, offset);
        let group = [
            create_commit(Op::Set, "a", "1"),
            create_commit(Op::ClearRange, "b", "c"),
            create_commit(Op::SetStampedValue, METADATA_VERSION_KEY, [0; 14]),
        ];
        for reply in group.map(|commit| engine.commit(commit)) {
            assert_eq!(engine.wait(reply).unwrap_err().kind(), ErrorKind::Io);
        }
        assert_eq!(read_all_rows(&engine).unwrap(), expected);

        // These commits reuse the versions of the failed ones.
        (0..4).for_each(|_| _ = engine.set("before", "1").unwrap());
        assert_eq!(
            (read_all_rows(&engine).unwrap(), take_snapshot(&engine).metadata_version()),
            (expected, None)
        );
        assert!((&mut watch).now_or_never().is_none());
        engine.set("a", "2").unwrap();
        expect_ready(watch).unwrap();
        engine.wait(engine.compact()).unwrap();
        let keys =
            read_all_rows(&TestEngine::open(&engine.disk.power_cut(), TINY_BUDGET_BYTES).unwrap())
                .unwrap()
                .into_keys();
        assert_eq!(keys.collect::<Vec<_>>(), [&b"a"[..], b"before"]);
    }
}

#[test]
fn an_unknown_outcome_stops_commits_until_the_next_open() {
    let engine = TestEngine::new(TINY_BUDGET_BYTES);
    let watch = engine.watch(b"a", None);
    engine.disk.set_faults(Faults { sync_failure: 1.0, ..Faults::default() });
    assert_eq!(engine.set("a", "1").unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    engine.disk.set_faults(Faults::default());
    assert_eq!(engine.set("b", "1").unwrap_err().kind(), ErrorKind::Io);
    assert_eq!(engine.wait(engine.compact()).unwrap_err().kind(), ErrorKind::Io);
    assert_eq!(expect_ready(watch).unwrap_err().kind(), ErrorKind::Io);
    assert!(read_all_rows(&engine).unwrap().is_empty());
}

#[test]
fn a_snapshot_of_failed_commits_cannot_commit_and_an_older_one_still_conflicts() {
    let engine = TestEngine::new(TINY_BUDGET_BYTES);
    let oldest = take_snapshot(&engine);
    engine.set("durable", "1").unwrap();
    let latest = take_snapshot(&engine);
    let failed = engine.accept(&create_commit(Op::Set, "failed", "1")).unwrap().unwrap();
    let speculative = engine.snapshot_ahead().unwrap();
    let read_then_write = |snapshot, read_key: &str| {
        let mut commit =
            Commit { snapshot: Some(Arc::clone(snapshot)), ..create_commit(Op::Set, "x", "") };
        commit.read_conflicts.push(read_key.as_bytes(), &successor(read_key.as_bytes()));
        commit
    };
    fail_operation(&engine, SYNC);
    assert_eq!(engine.wait(failed).unwrap_err().kind(), ErrorKind::Io);
    engine.set("later", "1").unwrap();

    let empty = Commit { snapshot: Some(speculative.clone()), ..Commit::default() };
    for commit in [read_then_write(&speculative, "failed"), empty] {
        assert_eq!(engine.write(commit).unwrap_err().kind(), ErrorKind::Io);
    }
    for commit in [read_then_write(&oldest, "durable"), read_then_write(&latest, "later")] {
        assert_eq!(engine.write(commit).unwrap_err().kind(), ErrorKind::Conflict);
    }
    engine.write(read_then_write(&latest, "failed")).unwrap();
}

#[test]
fn random_failures_leave_exactly_the_acknowledged_commits() {
    let mut failure_count = 0;
    for seed in crate::seeds(40) {
        let random = &mut Rng::with_seed(seed);
        let budget = random.choice([TINY_BUDGET_BYTES, 32 * TINY_BUDGET_BYTES]).unwrap();
        let (engine, mut expected) =
            (TestEngine::open(&SimulatedDisk::new(seed), budget).unwrap(), Map::new());
        for _ in 0..random.usize(..80) {
            let (commit, snapshot, previous) =
                (workload::commit(random), take_snapshot(&engine), expected.clone());
            let is_faulty = random.u8(..3) == 0;
            if is_faulty {
                fail_operation(&engine, random.u64(..4));
            }
            match engine.write(commit.clone()) {
                Ok(stamp) => _ = workload::apply(&mut expected, &commit, stamp),
                Err(error) => {
                    assert!(is_faulty && error.kind() == ErrorKind::Io, "seed {seed}: {error}");
                    failure_count += 1;
                }
            }
            engine.disk.set_faults(Faults::default());
            engine.step(random.choice([Step::Checkpoint, Step::Merge, Step::Rest]).unwrap());
            assert!(read_all_rows(&engine).unwrap() == expected, "seed {seed}");
            let rows = scan(&*snapshot, create_forward_request(b"", END, 500)).unwrap();
            assert!(Map::from_iter(rows) == previous, "seed {seed}");
        }
        let reopened = TestEngine::open(&engine.disk.power_cut(), budget).unwrap();
        assert!(read_all_rows(&reopened).unwrap() == expected, "seed {seed}");
    }
    assert!(failure_count > 100, "{failure_count}");
}

#[tokio::test]
async fn a_closure_that_only_read_a_failed_commit_returns_the_failure() {
    let disk = SimulatedDisk::new(0);
    let engine = Arc::new(Embedded::open("db", create_options(&disk, 1 << 20)).unwrap());
    let db = Database::from_engine(engine.clone());
    let mut write = pin!(db.write(async |tx| {
        // After two conflicts the transaction holds a range lock, and reads speculatively.
        if tx.attempt() < 2 {
            tx.get(b"key").await?;
            drop(engine.commit(create_commit(Op::Set, "key", "durable")));
            return tx.set(b"key", b"");
        }
        drop(engine.accept(&create_commit(Op::Set, "key", "failed")).unwrap());
        assert_eq!(tx.get(b"key").await?.unwrap(), "failed");
        disk.set_faults(Faults { fail_at: Some(disk.operations() + SYNC), ..Faults::default() });
        engine.step(Step::Commit);
        Ok(())
    }));
    let result = poll_fn(|context| {
        engine.step(Step::Commit);
        context.waker().wake_by_ref();
        write.as_mut().poll(context)
    });
    assert_eq!(result.await.unwrap_err().kind(), ErrorKind::Io);
}
