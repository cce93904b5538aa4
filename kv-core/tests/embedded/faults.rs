//! Failing operations and power losses: nothing acknowledged is lost, and nothing rejected appears.

use fastrand::Rng;
use kv_core::embedded::{Faults, SimulatedDisk, Step};
use kv_core::engine::Engine;
use kv_core::{Atomic, ErrorKind, Op};

use crate::harness::{
    Map, TINY_BUDGET_BYTES, TestEngine, create_commit, expect_ready, read_all_rows, take_snapshot,
};
use crate::workload;

/// What the database may hold: the acknowledged state, or that after a group of unknown outcome.
#[derive(Default)]
struct Expected {
    certain: Map,
    possible: Option<Map>,
}

impl Expected {
    /// Commits in groups, with background work between, until `rounds` are done or an outcome is
    /// unknown. It also stops after half of the other failures.
    fn work(&mut self, engine: &TestEngine, random: &mut Rng, rounds: usize) {
        for _ in 0..rounds {
            let group: Vec<_> = (0..random.usize(1..4)).map(|_| workload::commit(random)).collect();
            let replies: Vec<_> =
                group.iter().map(|commit| engine.commit(commit.clone())).collect();
            let (mut version, mut failed) = (take_snapshot(engine).version(), false);
            for (commit, reply) in group.iter().zip(replies) {
                let (stamp, map) = match engine.wait(reply).map_err(|error| error.kind()) {
                    Ok(stamp) => (stamp, &mut self.certain),
                    Err(ErrorKind::OutcomeUnknown) => {
                        let mut stamp = [0; 10];
                        let next = version + commit.mutations.len().max(1) as u64;
                        stamp[..8].copy_from_slice(&next.to_be_bytes());
                        failed = true;
                        (stamp, self.possible.get_or_insert_with(|| self.certain.clone()))
                    }
                    Err(kind) => {
                        assert_eq!(kind, ErrorKind::Io);
                        failed = true;
                        continue;
                    }
                };
                version = crate::harness::get_version(stamp);
                workload::apply(map, commit, stamp);
            }
            if failed && (self.possible.is_some() || random.bool()) {
                return;
            }
            match random.u8(..12) {
                0 => _ = engine.wait(engine.compact()),
                1 => _ = engine.step(Step::Rest),
                2..6 => engine.run_until_idle(),
                _ => {}
            }
        }
    }

    /// Opens the database on a healthy disk, and checks that it holds a permitted state.
    fn check(&mut self, disk: &SimulatedDisk, context: &str) -> TestEngine {
        disk.set_faults(Faults::default());
        let engine = TestEngine::open(disk, TINY_BUDGET_BYTES)
            .unwrap_or_else(|error| panic!("{context}: {error}"));
        let found = read_all_rows(&engine).unwrap_or_else(|error| panic!("{context}: {error}"));
        assert!(
            self.possible.take().as_ref() == Some(&found) || found == self.certain,
            "{context}"
        );
        self.certain = found;
        engine
    }
}

/// Runs one workload again and again, with `faults` placed at each of its operations in turn.
fn fail_each_operation(faults: impl Fn(u64) -> Faults, cut_power: bool) {
    for operation in 0.. {
        let (mut disk, mut expected) = (SimulatedDisk::new(operation), Expected::default());
        disk.set_faults(faults(operation));
        for process_index in 0..2 {
            if expected.possible.is_none()
                && let Ok(engine) = TestEngine::open(&disk, TINY_BUDGET_BYTES)
            {
                expected.work(&engine, &mut Rng::with_seed(process_index), 9);
            }
        }
        if disk.operations() <= operation {
            return assert!(operation > 200, "the workload should reach every stage");
        }
        if cut_power {
            disk = disk.power_cut();
        }
        // What a reopen has shown must stay, whatever the failure left unsynced.
        let context = format!("operation {operation}");
        let engine = expected.check(&disk, &context);
        expected.work(&engine, &mut Rng::with_seed(operation), operation as usize % 2);
        expected.check(&disk.power_cut(), &context);
    }
}

#[test]
fn each_operation_fails_once() {
    fail_each_operation(|at| Faults { fail_at: Some(at), ..Faults::default() }, false);
}

#[test]
fn the_process_dies_at_each_operation() {
    fail_each_operation(|at| Faults { fail_from: Some(at), ..Faults::default() }, false);
}

#[test]
fn the_power_fails_at_each_operation() {
    fail_each_operation(|at| Faults { fail_from: Some(at), ..Faults::default() }, true);
}

#[test]
fn random_faults_and_power_losses_even_during_recovery() {
    for seed in crate::seeds(25) {
        let random = &mut Rng::with_seed(seed);
        let (mut disk, mut expected) = (SimulatedDisk::new(seed), Expected::default());
        for process_index in 0..8 {
            let engine = expected.check(&disk, &format!("seed {seed}, life {process_index}"));
            let used: usize = disk.files().values().map(Vec::len).sum();
            disk.set_faults(match random.u8(..4) {
                0 => Faults { write_failure: 0.02, read_failure: 0.005, ..Faults::default() },
                1 => Faults { sync_failure: 0.3 * random.f64(), ..Faults::default() },
                2 => {
                    Faults { capacity: Some(used as u64 + random.u64(..6000)), ..Faults::default() }
                }
                _ => Faults {
                    fail_from: Some(disk.operations() + random.u64(..200)),
                    ..Faults::default()
                },
            });
            expected.work(&engine, random, 15);
            if random.bool() {
                disk = disk.power_cut();
            }
            drop(engine);
            for _ in 0..random.u8(..3) {
                let fail_from = Some(disk.operations() + random.u64(..40));
                disk.set_faults(Faults { fail_from, ..Faults::default() });
                drop(TestEngine::open(&disk, TINY_BUDGET_BYTES));
                disk = disk.power_cut();
            }
        }
    }
}

#[test]
fn a_commit_of_unknown_outcome_stays_as_the_next_open_finds_it() {
    let mut committed_count = 0;
    for seed in 0..600 {
        let engine = TestEngine::open(&SimulatedDisk::new(seed), TINY_BUDGET_BYTES).unwrap();
        // Half of the time, the commit is the first in its file.
        engine.set("before", vec![0; seed as usize % 2 * 2100]).unwrap();
        let sync = engine.disk.operations() + 1;
        engine.disk.set_faults(if seed % 3 == 0 {
            Faults { fail_from: Some(sync), ..Faults::default() }
        } else {
            Faults { sync_failure: 1.0, ..Faults::default() }
        });
        assert_eq!(engine.set("key", "").unwrap_err().kind(), ErrorKind::OutcomeUnknown);
        let disk = engine.disk.clone();
        drop(engine);
        disk.set_faults(Faults::default());
        let reopened = TestEngine::open(&disk, TINY_BUDGET_BYTES).unwrap();
        let found = read_all_rows(&reopened).unwrap();
        assert!(
            read_all_rows(&TestEngine::open(&disk.power_cut(), TINY_BUDGET_BYTES).unwrap())
                .unwrap()
                == found,
            "seed {seed}"
        );
        committed_count += found.len() - 1;
    }
    assert!((1..600).contains(&committed_count));
}

#[test]
fn an_atomic_add_is_applied_once_however_often_it_is_replayed() {
    let mut engine = TestEngine::new(TINY_BUDGET_BYTES);
    for count in 1..=100 {
        engine.write(create_commit(Op::Atomic(Atomic::Add), "count", [1])).unwrap();
        engine = TestEngine::open(&engine.disk.power_cut(), TINY_BUDGET_BYTES).unwrap();
        assert_eq!(read_all_rows(&engine).unwrap()[&b"count"[..]], [count]);
    }
}

#[test]
fn a_full_disk_leaves_no_outcome_unknown_and_the_database_opens_on_it() {
    for seed in crate::seeds(40) {
        let (random, disk) = (&mut Rng::with_seed(seed), SimulatedDisk::new(seed));
        let (mut engine, mut stored) = (TestEngine::open(&disk, 8 << 20).unwrap(), Map::new());
        let small = Faults { capacity: Some(random.u64(140_000..400_000)), ..Faults::default() };
        disk.set_faults(small);
        for key in 0_u32.. {
            let (key, value) = (key.to_be_bytes(), vec![1; random.choice([900, 40_000]).unwrap()]);
            let outcome = engine.set(key, &value).map_err(|error| error.kind());
            if outcome.is_err() || random.u8(..4) == 0 {
                // The process dies, which leaves the WAL untrimmed.
                disk.set_faults(Faults { fail_from: Some(0), ..small });
                drop(engine);
                disk.set_faults(small);
                engine = TestEngine::open(&disk, 8 << 20).unwrap();
            }
            if let Err(kind) = outcome {
                assert_eq!(kind, ErrorKind::Io, "seed {seed}");
                break;
            }
            stored.insert(key.to_vec(), value);
        }
        assert!(read_all_rows(&engine).unwrap() == stored, "seed {seed}");
    }
}

#[test]
fn a_commit_that_fails_while_the_database_closes_leaves_nothing_behind() {
    for later in 0..20 {
        let engine = TestEngine::new(TINY_BUDGET_BYTES);
        engine.set("old", "1").unwrap();
        engine.wait(engine.compact()).unwrap();
        engine.set("recent", [0; 1000]).unwrap();
        let mut expected = read_all_rows(&engine).unwrap();
        let reply = engine.accept(&create_commit(Op::ClearRange, "a", "p")).unwrap().unwrap();
        let fail_at = Some(engine.disk.operations() + later);
        engine.disk.set_faults(Faults { fail_at, ..Faults::default() });
        drop(engine.close());
        if expect_ready(reply).is_ok() {
            expected.remove(&b"old"[..]);
        }
        assert_eq!(
            read_all_rows(&TestEngine::open(&engine.disk.power_cut(), TINY_BUDGET_BYTES).unwrap())
                .unwrap(),
            expected
        );
    }
}
