//! The real code, from records down to the WAL, on a simulated disk and clock.
//!
//! A seed determines the operations of each `client`, how they interleave with the engine's stages,
//! and which faults the `simulator` injects. The `history` of their results is then checked against
//! a `model`. Each failure starts with the name of the check that found it.

mod application;
mod client;
mod history;
mod model;
mod operation;
mod pagination;
mod query;
mod simulator;

use std::cell::{Cell, RefCell};

use kv_core::embedded::{Faults, Step};

use self::model::Release;
use self::simulator::{ProcessRun, Simulator, Termination};
use crate::support::{for_each_seed, get_seeds, get_setting};

/// Clients of every release, with no faults other than the disk's.
const PLAIN_RUN: ProcessRun = ProcessRun {
    client_count: 3,
    calls_per_client: 6,
    newest_release: Release::Migrated,
    max_network_fault_rate: None,
    stall_rate: 0.0,
    max_ticks: None,
    termination: Termination::Close,
};

/// Returns a hash of the history and the files.
fn simulate_history(seed: u64) -> u64 {
    let history = RefCell::default();
    let mut simulator = Simulator::new(seed, &history);
    for _ in 0..simulator.random.u8(1..4) {
        simulator.run_with_faults();
    }
    simulator.check_history()
}

#[test]
fn random_histories() {
    for_each_seed(get_seeds(60), |seed| _ = simulate_history(seed));
}

#[test]
fn a_seed_replays_exactly() {
    for_each_seed(get_seeds(6), |seed| assert_eq!(simulate_history(seed), simulate_history(seed)));
    assert_ne!(simulate_history(0), simulate_history(1));
}

#[test]
fn the_same_handle_resumes_after_a_full_disk() {
    for_each_seed(get_seeds(12), |seed| {
        Simulator::new(seed, &RefCell::default()).check_full_disk(PLAIN_RUN)
    });
}

/// Returns how many writes failed with `Io` while `steps` were failing.
fn count_rejected_writes(steps: &'static [Step]) -> usize {
    let (failure_count, rejected_count) = (Cell::new(0), Cell::new(0));
    for_each_seed(get_seeds(3), |seed| {
        let history = RefCell::default();
        let count = Simulator::new(seed, &history).check_step_failures(PLAIN_RUN, steps);
        failure_count.set(failure_count.get() + count);
        rejected_count.set(rejected_count.get() + history.borrow().io_error_count);
    });
    assert!(failure_count.get() > 0, "none of {steps:?} failed");
    rejected_count.get()
}

#[test]
fn commits_continue_while_compactions_fail() {
    assert_eq!(count_rejected_writes(&[Step::Merge, Step::Rest]), 0);
}

/// A write that finds both memtables full gets the error of the flush, and must not have committed.
#[test]
fn the_same_handle_resumes_after_failed_flushes() {
    count_rejected_writes(&[Step::Checkpoint, Step::Merge, Step::Rest]);
}

/// The workload opens, writes, builds indexes, migrates, and closes.
#[test]
fn each_disk_operation_fails_once() {
    let run = ProcessRun { client_count: 2, calls_per_client: 4, ..PLAIN_RUN };
    // Returns how many operations the workload took.
    let run_workload = |seed, failing_index: Option<u64>| {
        let history = RefCell::default();
        let mut simulator = Simulator::new(seed, &history);
        let first = simulator.disk.operations();
        let fail_at = failing_index.map(|index| first + index);
        simulator.disk.set_faults(Faults { fail_at, ..Faults::default() });
        simulator.run_process(run);
        let operation_count = simulator.disk.operations() - first;
        simulator.disk = simulator.disk.power_cut();
        simulator.check_history();
        operation_count
    };
    // The time is quadratic in a workload's operations, so the default is a short one.
    let first_seed = get_setting("FIRST_SEED", 13);
    for seed in first_seed..first_seed + get_setting("SEEDS", 1) {
        let operation_count = run_workload(seed, None);
        assert!(operation_count > 50, "only {operation_count} operations");
        println!("workload {seed} has {operation_count} operations");
        for_each_seed(0..operation_count, |index| _ = run_workload(seed, Some(index)));
    }
}
