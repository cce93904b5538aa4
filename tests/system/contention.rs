//! Writers of one record build on each other's commits before those are durable.

use std::cell::RefCell;

use fastrand::Rng;
use kv_core::embedded::{Faults, SimulatedDisk};
use record_layer::prelude::*;

use crate::support::executor::{Executor, SimulatedClock};
use crate::support::ledger::{self, Account};
use crate::support::simulated_node::SimulatedNode;
use crate::support::{for_each_seed, get_seeds};

const WRITER_COUNT: u64 = 16;
const CALLS_PER_WRITER: u64 = 12;

/// Why a call failed.
enum CallError {
    /// The closure returned an error after it read this many visits.
    Rejected(u64),
    Database,
}

impl From<record_layer::Error> for CallError {
    fn from(_: record_layer::Error) -> Self {
        Self::Database
    }
}

/// Returns how many visits the call read, and whether the last one is its own.
async fn run_call(store: &Store, choice: u8) -> Option<(u64, bool)> {
    let outcome = store.try_write(async |tx| {
        let account = tx.get::<Account>(0).await?.expect("it was created");
        // Only a call that has conflicted holds a range lock, and so reads speculatively.
        match choice {
            0 if tx.raw().attempt() > 0 => Err(CallError::Rejected(account.visits)),
            1 if tx.raw().attempt() > 0 => Ok((account.visits, false)),
            _ => {
                let visits = account.visits + 1;
                ledger::visit_account(tx, account).await?;
                Ok((visits, true))
            }
        }
    });
    match outcome.await {
        Ok(results) => Some(results),
        Err(CallError::Rejected(visits)) => Some((visits, false)),
        Err(CallError::Database) => None,
    }
}

/// Returns the results of the calls, the disk operations that they took, and the visits that
/// remain after a power loss.
fn run_contended_writers(
    seed: u64,
    create_faults: impl Fn(u64) -> Faults,
) -> (Vec<(u64, bool)>, u64, u64) {
    let (disk, clock, random) =
        (SimulatedDisk::new(seed), SimulatedClock::default(), &mut Rng::with_seed(seed));
    let node = SimulatedNode::start(&disk, &clock, 4 << 20, seed).unwrap();
    let (store, first) = (node.block_on(ledger::create_store(&node.db)), disk.operations());
    disk.set_faults(create_faults(first));
    let (results, mut executor) = (RefCell::new(Vec::new()), Executor::default());
    for _ in 0..WRITER_COUNT {
        let (store, results, mut random) = (&store, &results, random.fork());
        executor.spawn(async move {
            for _ in 0..CALLS_PER_WRITER {
                let outcome = run_call(store, random.u8(..6)).await;
                if let Some((known_visits, _)) = outcome {
                    let account = store.read(async |tx| tx.get::<Account>(0).await).await;
                    assert!(known_visits <= account.unwrap().unwrap().visits, "not yet durable");
                }
                results.borrow_mut().extend(outcome);
            }
        });
    }
    node.run(&mut executor, random, None, 0.0);
    drop(executor);
    let operations = disk.operations() - first;

    let node = SimulatedNode::start(&disk.power_cut(), &clock, 4 << 20, seed).unwrap();
    let store = node.block_on(ledger::open_store(&node.db));
    let account = node.block_on(store.read(async |tx| tx.get::<Account>(0).await));
    (results.into_inner(), operations, account.unwrap().unwrap().visits)
}

#[test]
fn writers_of_one_record_share_syncs_and_lose_no_update() {
    let (mut commits, mut operations) = (0, 0);
    for seed in 0..10 {
        let (results, operation_count, visits) = run_contended_writers(seed, |_| Faults::default());
        assert_eq!(results.len() as u64, WRITER_COUNT * CALLS_PER_WRITER);
        let mut written_visits: Vec<_> =
            results.iter().filter(|results| results.1).map(|results| results.0).collect();
        written_visits.sort_unstable();
        assert_eq!(written_visits, Vec::from_iter(1..=visits));
        (commits, operations) = (commits + visits, operations + operation_count);
    }
    // On its own, each commit would take three.
    assert!(2 * operations < 3 * commits, "{operations} operations for {commits} commits");
}

#[test]
fn no_caller_observes_a_commit_that_a_power_loss_discards() {
    for_each_seed(get_seeds(60), |seed| {
        let (results, _, visits) = run_contended_writers(seed, |first| Faults {
            fail_from: Some(first + seed % 30),
            ..Faults::default()
        });
        assert!(
            results.iter().all(|&(known, _)| known <= visits),
            "{visits} remain of {results:?}"
        );
    });
}

#[test]
fn no_caller_builds_on_a_commit_that_was_rolled_back() {
    for_each_seed(get_seeds(60), |seed| {
        let (results, _, visits) = run_contended_writers(seed, |first| Faults {
            fail_at: Some(first + seed % 60),
            ..Faults::default()
        });
        assert!(
            results.len() as u64 >= WRITER_COUNT * (CALLS_PER_WRITER - 2),
            "the writers must resume"
        );
        let mut written_visits: Vec<_> =
            results.iter().filter(|results| results.1).map(|results| results.0).collect();
        written_visits.sort_unstable();
        assert_eq!(written_visits, Vec::from_iter(1..=visits));
    });
}
