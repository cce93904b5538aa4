//! When commits become visible, what they cost, and what waits for them.

use std::sync::Arc;

use futures_util::FutureExt;
use kv_core::embedded::{Embedded, EmbeddedOptions, Step};
use kv_core::engine::{Commit, Engine, METADATA_VERSION_KEY, Snapshot};
use kv_core::{Atomic, Bytes, ErrorKind, Op, code, limits};

use crate::harness::{
    END, TINY_BUDGET_BYTES, TestEngine, create_commit, create_forward_request, expect_ready,
    get_version, read_all_rows, successor, take_snapshot,
};

/// Sets `key`, having read it from `snapshot`.
fn create_update(snapshot: &Arc<dyn Snapshot>, key: &str, value: impl AsRef<[u8]>) -> Commit {
    let mut commit = create_commit(Op::Set, key, value);
    commit.snapshot = Some(snapshot.clone());
    commit.read_conflicts.push(key.as_bytes(), &successor(key.as_bytes()));
    commit
}

#[test]
fn a_group_of_commits_costs_two_writes_and_one_sync() {
    let engine = TestEngine::new(1 << 20);
    let before = engine.disk.operations();
    let replies: Vec<_> =
        (0..64).map(|key| engine.commit(create_commit(Op::Set, [key], "value"))).collect();
    assert!(read_all_rows(&engine).unwrap().is_empty());
    engine.step(Step::Commit);
    assert_eq!(engine.disk.operations() - before, 3);
    let stamps: Vec<_> = replies.into_iter().map(|reply| expect_ready(reply).unwrap()).collect();
    assert!(stamps.is_sorted_by(|a, b| get_version(*a) < get_version(*b)));
    assert_eq!(read_all_rows(&engine).unwrap().len(), 64);
}

#[test]
fn an_accepted_commit_is_only_in_speculative_snapshots_until_it_is_durable() {
    let engine = TestEngine::new(TINY_BUDGET_BYTES);
    let before = take_snapshot(&engine);
    assert!(engine.snapshot_ahead().is_none());
    let mut first = engine.accept(&create_update(&before, "key", "1")).unwrap().unwrap();
    let error = engine.accept(&create_update(&before, "key", "lost")).unwrap().err();
    assert_eq!(error.unwrap().kind(), ErrorKind::Conflict);

    let ahead = engine.snapshot_ahead().unwrap();
    assert_eq!(expect_ready(ahead.get(b"key")).unwrap().unwrap(), "1");
    let second = engine.accept(&create_update(&ahead, "key", "2")).unwrap().unwrap();
    assert!(read_all_rows(&engine).unwrap().is_empty() && (&mut first).now_or_never().is_none());
    engine.step(Step::Commit);
    assert!(expect_ready(first).unwrap() < expect_ready(second).unwrap());
    assert_eq!(read_all_rows(&engine).unwrap()[&b"key"[..]], b"2");
}

#[test]
fn accepted_commits_do_not_starve_a_compaction() {
    let engine = TestEngine::new(1 << 20);
    let mut compacted = engine.compact();
    let is_done = (0..10).any(|round| {
        let commit = create_commit(Op::Set, "hot", [round]);
        drop(engine.accept(&commit).unwrap_or_else(|| Ok(engine.commit(commit))));
        _ = [Step::Commit, Step::Checkpoint, Step::Merge].map(|step| engine.step(step));
        (&mut compacted).now_or_never().is_some()
    });
    assert!(is_done);
}

#[test]
fn a_rejected_commit_changes_nothing_and_affects_no_other() {
    let engine = TestEngine::new(TINY_BUDGET_BYTES);
    let invalid_writes = [
        (Op::Set, vec![0; limits::KEY_BYTES + 1], vec![], code::KEY_TOO_LARGE),
        (Op::Set, vec![], vec![0; limits::VALUE_BYTES + 1], code::VALUE_TOO_LARGE),
        (Op::SetStampedValue, vec![], vec![0; 13], code::CLIENT_INVALID_OPERATION),
    ];
    for (op, key, param, code) in invalid_writes {
        let mut commit = create_commit(Op::Set, "early", "");
        commit.mutations.push(op, &key, &param);
        let (rejected, other) =
            (engine.commit(commit), engine.commit(create_commit(Op::Set, "other", "")));
        assert_eq!(engine.wait(rejected).unwrap_err().code(), Some(code));
        engine.wait(other).unwrap();
    }
    let foreign = create_update(&take_snapshot(&TestEngine::new(TINY_BUDGET_BYTES)), "key", "");
    assert_eq!(engine.write(foreign).unwrap_err().kind(), ErrorKind::InvalidInput);
    let reopened = TestEngine::open(&engine.disk.power_cut(), TINY_BUDGET_BYTES).unwrap();
    assert_eq!(read_all_rows(&reopened).unwrap().into_keys().collect::<Vec<_>>(), [b"other"]);
}

#[test]
fn the_largest_keys_and_values_survive_a_compaction() {
    let engine = TestEngine::new(1 << 20);
    let keys = [0, 1, 2].map(|last| [vec![9; limits::KEY_BYTES - 1], vec![last]].concat());
    keys.iter().for_each(|key| _ = engine.set(key, vec![1; limits::VALUE_BYTES]).unwrap());
    engine.wait(engine.compact()).unwrap();
    assert!(
        read_all_rows(&engine).unwrap()
            == keys.map(|key| (key, vec![1; limits::VALUE_BYTES])).into()
    );
}

#[test]
fn snapshots_expire_and_pins_do_not() {
    let engine = TestEngine::new(TINY_BUDGET_BYTES);
    engine.set("key", "old").unwrap();
    let (snapshot, pin) = (take_snapshot(&engine), expect_ready(engine.pin()).unwrap());
    engine.clock.advance(5000);
    assert_eq!(expect_ready(snapshot.get(b"key")).unwrap().unwrap(), "old");
    engine.write(create_update(&snapshot, "key", "new")).unwrap();

    engine.clock.advance(1);
    let errors = [
        expect_ready(snapshot.get(b"key")).err(),
        expect_ready(snapshot.get_many(&[b"key"])).err(),
        expect_ready(snapshot.range(create_forward_request(b"", END, 1))).err(),
        engine.write(create_update(&snapshot, "other", "")).err(),
    ];
    assert_eq!(errors.map(|error| error?.code()), [Some(code::TRANSACTION_TOO_OLD); 4]);
    engine.wait(engine.compact()).unwrap();
    engine.clock.advance(60_000);
    engine.run_until_idle();
    assert_eq!(expect_ready(pin.get(b"key")).unwrap().unwrap(), "old");
    assert_eq!(expect_ready(take_snapshot(&engine).get(b"key")).unwrap().unwrap(), "new");
    assert_eq!(engine.write(create_update(&pin, "key", "")).unwrap_err().kind(), ErrorKind::TooOld);
}

#[test]
fn a_slow_transaction_outlasts_heavy_writing_to_other_tables() {
    let engine = TestEngine::new(TINY_BUDGET_BYTES);
    let snapshot = take_snapshot(&engine);
    for number in 0..300 {
        let mut commit = create_commit(Op::Set, format!("apples/{number}"), [0; 50]);
        commit.mutations.push(Op::Set, format!("pears/{number}").as_bytes(), &[0; 50]);
        engine.write(commit).unwrap();
    }
    engine.run_until_idle();
    engine.write(create_update(&snapshot, "lemons/1", "")).unwrap();
    assert_eq!(
        engine.write(create_update(&snapshot, "apples/1", "")).unwrap_err().kind(),
        ErrorKind::Conflict
    );
}

#[test]
fn the_metadata_version_travels_with_snapshots_and_survives() {
    let engine = TestEngine::new(TINY_BUDGET_BYTES);
    let before = take_snapshot(&engine);
    let stamp =
        engine.write(create_commit(Op::SetStampedValue, METADATA_VERSION_KEY, [0; 14])).unwrap();
    engine.set("key", "").unwrap();
    assert_eq!(
        (before.metadata_version(), take_snapshot(&engine).metadata_version()),
        (None, Some(stamp))
    );
    engine.wait(engine.compact()).unwrap();
    assert_eq!(
        take_snapshot(&TestEngine::open(&engine.disk.power_cut(), TINY_BUDGET_BYTES).unwrap())
            .metadata_version(),
        Some(stamp)
    );
}

#[test]
fn a_watch_fires_when_the_value_differs() {
    let engine = TestEngine::new(TINY_BUDGET_BYTES);
    let changes =
        [(Op::Set, "2"), (Op::Clear, ""), (Op::ClearRange, "l"), (Op::Atomic(Atomic::Add), "1")];
    for (op, param) in changes {
        engine.set("key", "1").unwrap();
        expect_ready(engine.watch(b"key", None)).unwrap();
        let mut watches = [(); 2].map(|()| engine.watch(b"key", Some(Bytes::from("1"))));
        engine.set("key", "1").unwrap();
        engine.set("key\0", "2").unwrap();
        assert!(watches.iter_mut().all(|watch| watch.now_or_never().is_none()));
        engine.write(create_commit(op, "key", param)).unwrap();
        watches.into_iter().try_for_each(expect_ready).unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_increments_lose_nothing() {
    let root = tempfile::tempdir().unwrap();
    let create_options = || EmbeddedOptions::default().memory_budget(TINY_BUDGET_BYTES);
    for engine in
        [Embedded::memory(create_options()), Embedded::open(root.path(), create_options()).unwrap()]
    {
        let engine = Arc::new(engine);
        let increments = (0..200).map(|task| {
            let (engine, key) = (engine.clone(), format!("counter {}", task % 20));
            tokio::spawn(async move {
                loop {
                    let snapshot = take_snapshot(&engine);
                    let count =
                        snapshot.get(key.as_bytes()).await.unwrap().map_or(0, |value| value[0]);
                    match engine.commit(create_update(&snapshot, &key, [count + 1; 100])).await {
                        Ok(_) => return,
                        Err(error) => assert_eq!(error.kind(), ErrorKind::Conflict),
                    }
                }
            })
        });
        for task in increments.collect::<Vec<_>>() {
            task.await.unwrap();
        }
        assert_eq!(
            read_all_rows(&engine).unwrap().into_values().collect::<Vec<_>>(),
            [[10; 100]; 20]
        );
    }
}
