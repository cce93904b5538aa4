//! What a full block cache keeps.

use kv_core::Op;
use kv_core::engine::{Commit, Engine};

use crate::harness::{TestEngine, expect_ready, read_all_rows, take_snapshot};

const BUDGET: usize = 1 << 20;
const ROW_COUNT: u32 = 10_000;

/// Holds five times the budget.
fn create_engine() -> TestEngine {
    let engine = TestEngine::new(BUDGET);
    let mut commit = Commit::default();
    (0..ROW_COUNT).for_each(|n| commit.mutations.push(Op::Set, &n.to_be_bytes(), &[1; 500]));
    engine.write(commit).unwrap();
    engine.wait(engine.compact()).unwrap();
    engine
}

/// Gets 100 keys of separate blocks, and returns how many missed the cache.
fn count_misses(engine: &TestEngine, first_key: u32) -> u64 {
    let (snapshot, miss_count) = (take_snapshot(engine), engine.stats().cache_misses);
    for number in (first_key..).step_by(20).take(100) {
        assert!(expect_ready(snapshot.get(&number.to_be_bytes())).unwrap().is_some());
    }
    engine.stats().cache_misses - miss_count
}

#[test]
fn a_scan_does_not_evict_the_working_set() {
    let engine = create_engine();
    assert_eq!([count_misses(&engine, 5000), count_misses(&engine, 5000)], [100, 0]);
    assert_eq!(read_all_rows(&engine).unwrap().len(), ROW_COUNT as usize);
    assert_eq!(count_misses(&engine, 5000), 0);
}

#[test]
fn a_full_cache_admits_a_new_working_set() {
    let engine = create_engine();
    read_all_rows(&engine).unwrap();
    let miss_counts = [(); 6].map(|()| count_misses(&engine, 7000));
    assert!(miss_counts[0] > 90 && miss_counts[5] == 0, "{miss_counts:?}");
}
