//! Failed background writes and a full disk, after which the same handle resumes.

use kv_core::embedded::{Faults, Step};
use kv_core::engine::Engine;
use kv_core::{Atomic, ErrorKind, Op};

use crate::harness::{TINY_BUDGET_BYTES, TestEngine, create_commit, read_all_rows};

fn assert_durable(engine: &TestEngine, expected_count: usize) {
    let rows = read_all_rows(engine).unwrap();
    assert_eq!(rows.len(), expected_count);
    assert!(
        read_all_rows(&TestEngine::open(&engine.disk.power_cut(), TINY_BUDGET_BYTES).unwrap())
            .unwrap()
            == rows
    );
}

#[test]
fn commits_continue_after_any_background_operation_fails() {
    for failing_index in 0..150 {
        let (engine, mut remaining) = (TestEngine::new(TINY_BUDGET_BYTES), Some(failing_index));
        for key in 0..6_u8 {
            engine.set([key], [key; 2100]).unwrap();
            let first = engine.disk.operations();
            let fail_at = remaining.map(|count| first + count);
            engine.disk.set_faults(Faults { fail_at, ..Faults::default() });
            engine.run_until_idle();
            engine.step(Step::Rest);
            remaining = remaining.and_then(|n| n.checked_sub(engine.disk.operations() - first));
            engine.disk.set_faults(Faults::default());
        }
        if failing_index % 2 == 0 {
            engine.wait(engine.compact()).unwrap();
            assert_eq!(engine.disk.files().len(), 4, "a manifest, two WAL files and one SSTable");
        }
        assert_durable(&engine, 6);
    }
}

#[test]
fn a_full_disk_refuses_inserts_accepts_deletes_and_resumes() {
    for capacity in [150_000, 200_000, 300_000] {
        let engine = TestEngine::new(64 << 10);
        engine.disk.set_faults(Faults { capacity: Some(capacity), ..Faults::default() });
        let insert = |key: u32| {
            engine.set(key.to_be_bytes(), [1; 2000]).inspect(|_| engine.run_until_idle())
        };
        let row_count = (0..).find(|&key| insert(key).is_err()).unwrap();
        assert!(u64::from(row_count) * 2000 > capacity * 2 / 3, "only {row_count} rows fit");
        assert_eq!(insert(row_count).unwrap_err().kind(), ErrorKind::Io);

        for key in 1..row_count {
            let mut delete = create_commit(Op::Clear, key.to_be_bytes(), "");
            delete.mutations.push(Op::Atomic(Atomic::Add), b"count", &(-1_i64).to_le_bytes());
            engine.write(delete).unwrap();
        }
        engine.wait(engine.compact()).unwrap();
        (1..20).for_each(|key| _ = insert(key).unwrap());
        assert_durable(&engine, 21);
    }
}

#[test]
fn deletes_free_space_when_failed_compactions_have_left_many_sstables() {
    let engine = TestEngine::new(TINY_BUDGET_BYTES);
    engine.disk.set_faults(Faults { capacity: Some(500_000), ..Faults::default() });
    let insert =
        |key: u32| engine.set(key.to_be_bytes(), [1; 2100]).inspect(|_| engine.run_until_idle());
    let row_count = (0..).find(|&key| insert(key).is_err()).unwrap();
    (1..row_count)
        .for_each(|key| _ = engine.write(create_commit(Op::Clear, key.to_be_bytes(), "")).unwrap());
    for _ in 0..5 {
        engine.step(Step::Rest);
        engine.run_until_idle();
    }
    assert!(engine.stats().disk_bytes < 100_000, "{:?}", engine.stats());
    insert(1).unwrap();
    assert_durable(&engine, 2);
}

#[test]
fn deletes_work_when_another_program_has_filled_the_disk() {
    let engine = TestEngine::new(1 << 20);
    engine.set("old", "").unwrap();
    engine.disk.set_faults(Faults { capacity: Some(0), ..Faults::default() });
    let insert = |key: u32| engine.set(key.to_be_bytes(), [1; 2000]);
    let row_count = (0..).find(|&key| insert(key).is_err()).unwrap();
    engine.step(Step::Rest);
    engine.write(create_commit(Op::Clear, "old", "")).unwrap();
    engine.disk.set_faults(Faults::default());
    insert(row_count).unwrap();
    assert_durable(&engine, row_count as usize + 1);
}
