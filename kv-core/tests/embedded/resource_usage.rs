//! Memory, disk space and the work of reads stay bounded, and estimates are accurate.

use futures_util::FutureExt;
use kv_core::embedded::Step;
use kv_core::engine::{Commit, Engine};
use kv_core::{Op, RangeRequest};

use crate::harness::{
    END, TINY_BUDGET_BYTES, TestEngine, create_commit, create_forward_request, expect_ready,
    read_all_rows, scan, successor, take_snapshot,
};

const BUDGET: usize = 256 << 10;

fn key(number: u32) -> [u8; 4] {
    number.to_be_bytes()
}

/// Writes 100 bytes under each key, 50 keys a commit.
fn fill(engine: &TestEngine, numbers: std::ops::Range<u32>) {
    for numbers in numbers.collect::<Vec<_>>().chunks(50) {
        let mut commit = Commit::default();
        numbers.iter().for_each(|&number| commit.mutations.push(Op::Set, &key(number), &[1; 96]));
        engine.write(commit).unwrap();
        engine.run_until_idle();
    }
}

fn disk_bytes(engine: &TestEngine) -> usize {
    let bytes = engine.disk.files().values().map(Vec::len).sum();
    assert!(
        engine.stats().disk_bytes.abs_diff(bytes as u64) < 200,
        "all but the manifest is counted"
    );
    bytes
}

#[test]
fn files_stop_growing_under_churn() {
    let engine = TestEngine::new(BUDGET);
    for round in 0..12 {
        fill(&engine, 0..1000);
        fill(&engine, 1000 * (round + 2)..1000 * (round + 3));
        engine.write(create_commit(Op::ClearRange, key(1000), key(1000 * (round + 2)))).unwrap();
        assert!(disk_bytes(&engine) < 3 * 200_000, "round {round}");
    }
}

#[test]
fn compacting_reclaims_space() {
    let engine = TestEngine::new(BUDGET);
    fill(&engine, 0..5000);
    engine.write(create_commit(Op::ClearRange, key(100), END)).unwrap();
    assert!(disk_bytes(&engine) > 500_000);
    engine.wait(engine.compact()).unwrap();
    assert!(disk_bytes(&engine) < 12_000 + 4 * BUDGET / 8);
    assert_eq!(
        (read_all_rows(&engine).unwrap().len(), engine.stats().checkpoint_lag_bytes),
        (100, 0)
    );
}

#[test]
fn writers_stall_for_flushes_and_compactions() {
    let engine = TestEngine::new(TINY_BUDGET_BYTES);
    let mut replies: Vec<_> =
        (0..100).map(|n| engine.commit(create_commit(Op::Set, key(n), [0; 3000]))).collect();
    let mut count_completed_after = |steps: &[Step]| {
        while steps.iter().any(|&step| engine.step(step)) {}
        replies.retain_mut(|reply| reply.now_or_never().map(Result::unwrap).is_none());
        100 - replies.len()
    };
    assert_eq!(count_completed_after(&[Step::Commit]), 2);
    assert_eq!(count_completed_after(&[Step::Commit, Step::Checkpoint]), 26);
    assert_eq!(count_completed_after(&[Step::Commit, Step::Checkpoint, Step::Merge]), 100);
}

#[test]
fn the_cache_stays_within_the_budget() {
    let engine = TestEngine::new(BUDGET);
    fill(&engine, 0..8000);
    assert_eq!(read_all_rows(&engine).unwrap().len(), 8000);
    assert!((BUDGET / 2..BUDGET + 4096).contains(&(engine.stats().cache_bytes as usize)));
}

#[test]
fn an_expired_snapshot_releases_old_sstables() {
    let engine = TestEngine::new(BUDGET);
    fill(&engine, 0..1000);
    read_all_rows(&engine).unwrap();
    let _leaked_snapshot = take_snapshot(&engine);
    engine.write(create_commit(Op::ClearRange, "", END)).unwrap();
    engine.wait(engine.compact()).unwrap();
    assert!(engine.stats().cache_bytes > 50_000);
    engine.clock.advance(5001);
    engine.step(Step::Checkpoint);
    assert_eq!(engine.stats().cache_bytes, 0);
}

#[test]
fn a_queue_does_not_rescan_its_deleted_head() {
    for (op, reverse) in [(Op::Clear, false), (Op::Clear, true), (Op::ClearRange, false)] {
        let engine = TestEngine::new(BUDGET);
        fill(&engine, 0..3000);
        engine.wait(engine.compact()).unwrap();
        let blocks_read = || engine.stats().cache_hits + engine.stats().cache_misses;
        let before = blocks_read();
        for number in 0..2000 {
            let first = RangeRequest { reverse, ..create_forward_request(b"", END, 1) };
            let head = key(if reverse { 2999 - number } else { number });
            assert_eq!(
                expect_ready(take_snapshot(&engine).range(first)).unwrap().rows.at(0).0,
                head
            );
            let end = if op == Op::Clear { Vec::new() } else { successor(&head) };
            engine.write(create_commit(op, head, end)).unwrap();
        }
        // Rescanning would read over a hundred blocks for each item.
        assert!(blocks_read() - before < 2000 * 12, "{}", blocks_read() - before);
        engine.set(key(1500), "back").unwrap();
        assert_eq!(read_all_rows(&engine).unwrap().len(), 1001);
    }
}

#[test]
fn a_synthetic_tombstone_added_during_a_scan_resurrects_no_key() {
    let engine = TestEngine::new(16 << 20);
    fill(&engine, 0..1001);
    engine.wait(engine.compact()).unwrap();
    let mut commit = Commit::default();
    (0..1000).for_each(|number| commit.mutations.push(Op::Clear, &key(number), &[]));
    engine.write(commit).unwrap();

    // The inner scan inserts a synthetic tombstone ahead of the outer one, which waits for its
    // first block.
    let (snapshot, (sender, inner)) = (take_snapshot(&engine), std::sync::mpsc::channel());
    let scan_from =
        move |first| scan(&*snapshot, create_forward_request(&key(first), END, 9)).unwrap().len();
    let again = scan_from.clone();
    engine.disk.before_next_read(move || sender.send(again(700)).unwrap());
    assert_eq!((scan_from(0), inner.try_recv()), (1, Ok(1)));
}

#[test]
fn estimates_and_split_points_follow_the_data() {
    let engine = TestEngine::new(BUDGET);
    fill(&engine, 0..6000);
    let (begin, end) = (key(1000), key(5900));
    let size = |begin: &[u8], end: &[u8]| expect_ready(engine.estimated_size(begin, end)).unwrap();
    assert!(size(&begin, &end).abs_diff(490_000) < 49_000);
    assert_eq!((size(&key(7000), END), size(&end, &begin)), (0, 0));

    let points = expect_ready(engine.split_points(&begin, &end, 50_000)).unwrap();
    let bounds: Vec<_> =
        [&begin[..]].into_iter().chain(points.iter().map(|point| &point[..])).collect();
    assert!((8..12).contains(&points.len()) && points.iter().all(|point| **point < end[..]));
    for &[from, to] in bounds.array_windows() {
        assert!((400..600).contains(
            &scan(&*take_snapshot(&engine), create_forward_request(from, to, 999)).unwrap().len()
        ));
    }

    engine.write(create_commit(Op::ClearRange, begin, key(3450))).unwrap();
    assert!(size(&begin, &end).abs_diff(245_000) < 25_000);
}
