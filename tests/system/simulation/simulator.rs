//! One simulated node: it starts, runs clients, fails, and restarts.

use std::cell::RefCell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::{OptionFuture, join};
use kv_core::embedded::{Faults, SimulatedDisk, Step};
use kv_core::testing::{Fault, Faulty};
use kv_core::{Clock, Options};
use record_layer::Database;

use super::client::{Client, ignore_expected_error};
use super::history::History;
use super::model::Release;
use crate::support::executor::{Executor, SimulatedClock};
use crate::support::simulated_node::SimulatedNode;

const MIN_MEMORY_BUDGET: usize = 16 << 10;

pub struct Simulator<'a> {
    pub disk: SimulatedDisk,
    pub random: Rng,
    history: &'a RefCell<History>,
    clock: SimulatedClock,
    memory_budget: usize,
    /// The newest release that has been started.
    release: Release,
}

/// What happens between one start of the process and the next, apart from the disk's faults.
#[derive(Clone, Copy)]
pub struct ProcessRun {
    pub client_count: usize,
    pub calls_per_client: usize,
    pub newest_release: Release,
    /// The greatest rate of each of a cluster's faults. With none, clients share the engine itself.
    pub max_network_fault_rate: Option<f64>,
    /// The probability, at each tick, that the node stalls for longer than a transaction may run_process.
    pub stall_rate: f64,
    pub max_ticks: Option<u32>,
    pub termination: Termination,
}

#[derive(Clone, Copy)]
pub enum Termination {
    Close,
    /// The process dies, and the operating system keeps what it wrote.
    Kill,
    PowerLoss,
}

impl<'a> Simulator<'a> {
    /// A node whose store has some accounts, written by the first release.
    pub fn new(seed: u64, history: &'a RefCell<History>) -> Self {
        let mut random = Rng::with_seed(seed);
        // The least of these causes a flush after every few commits.
        let memory_budget =
            random.choice([MIN_MEMORY_BUDGET, 64 << 10, 128 << 10, 1 << 20]).unwrap();
        let (disk, clock) = (SimulatedDisk::new(seed), SimulatedClock::default());
        let mut simulator =
            Self { disk, random, history, clock, memory_budget, release: Release::First };
        simulator.run_without_faults(async |client| client.populate_store().await);
        simulator
    }

    /// Runs the process for a random time with random faults, and perhaps crashes its recovery too.
    pub fn run_with_faults(&mut self) {
        let (random, healthy) = (&mut self.random, Faults::default());
        let used_bytes = get_used_bytes(&self.disk);
        let crash_index = Some(self.disk.operations() + random.u64(..300).min(random.u64(..300)));
        self.disk.set_faults(match random.u8(..10) {
            0 => Faults { write_failure: 0.02 * random.f64(), ..healthy },
            1 => Faults { read_failure: 0.05 * random.f64(), ..healthy },
            2 => Faults { sync_failure: 0.1 * random.f64(), ..healthy },
            3 => Faults { capacity: Some(used_bytes + random.u64(..10_000)), ..healthy },
            4..6 => Faults { fail_from: crash_index, ..healthy },
            _ => healthy,
        });
        let releases = [Release::First, Release::First, Release::Extended, Release::Migrated];
        let run = ProcessRun {
            client_count: random.usize(2..5),
            calls_per_client: random.usize(2..8),
            newest_release: random.choice(releases).unwrap().max(self.release),
            max_network_fault_rate: random.bool().then(|| 0.15 * random.f64()),
            stall_rate: if random.u8(..3) == 0 { 0.02 * random.f64() } else { 0.0 },
            max_ticks: random.bool().then(|| random.u32(..300)),
            termination: random
                .choice([Termination::Close, Termination::Kill, Termination::PowerLoss])
                .unwrap(),
        };
        self.run_process(run);
        while self.random.u8(..3) == 0 {
            let crash_index = Some(self.disk.operations() + self.random.u64(..40));
            self.disk.set_faults(Faults { fail_from: crash_index, ..healthy });
            self.run_process(ProcessRun {
                client_count: 0,
                termination: Termination::PowerLoss,
                ..run
            });
        }
    }

    pub fn run_process(&mut self, run: ProcessRun) {
        let node = ignore_expected_error(self.start_node());
        let executor = node.as_ref().map(|node| self.run_clients(node, run));
        match run.termination {
            Termination::Close => {}
            Termination::Kill => {
                self.disk.set_faults(Faults { fail_from: Some(0), ..Faults::default() })
            }
            Termination::PowerLoss => self.disk = self.disk.power_cut(),
        }
        drop((executor, node));
    }

    /// Runs `run` on a disk that fills up, then frees space and checks the history without reopening.
    pub fn check_full_disk(mut self, run: ProcessRun) {
        let node = self.recover_node();
        let used_bytes = get_used_bytes(&self.disk);
        let capacity = Some(self.random.u64(used_bytes / 2..used_bytes * 2));
        self.disk.set_faults(Faults { capacity, ..Faults::default() });
        drop(self.run_clients(&node, run));
        self.disk.set_faults(Faults::default());
        self.run_client(&node, async |client| client.check_history().await);
    }

    /// Runs `run` while the file and manifest writes of `steps` fail at random. Checks the history
    /// on the same handle and after a power loss, and returns the number of failures.
    pub fn check_step_failures(mut self, run: ProcessRun, steps: &'static [Step]) -> u64 {
        self.memory_budget = MIN_MEMORY_BUDGET;
        let mut node = self.recover_node();
        node.failing_steps = steps;
        drop(self.run_clients(&node, run));
        node.failing_steps = &[];
        self.run_client(&node, async |client| client.check_history().await);
        let failure_count = node.step_failure_count.get();
        self.disk = self.disk.power_cut();
        drop(node);
        self.check_history();
        failure_count
    }

    fn run_clients(&mut self, node: &SimulatedNode, run: ProcessRun) -> Executor<'a> {
        let mut executor = Executor::default();
        for _ in 0..run.client_count {
            let candidates = [Release::First, Release::Extended, run.newest_release];
            let release = self.random.choice(candidates).unwrap().min(run.newest_release);
            let releases = [release, run.newest_release];
            let db = self.connect_client(&node.db, run.max_network_fault_rate);
            executor.spawn(run_upgrading_client(
                self.history,
                db,
                releases,
                run,
                self.random.fork(),
            ));
            self.release = run.newest_release;
        }
        node.run(&mut executor, &mut self.random, run.max_ticks, run.stall_rate);
        executor
    }

    /// Checks that work resumes and that the history is consistent, and returns a hash of it and the files.
    pub fn check_history(mut self) -> u64 {
        self.run_without_faults(async |client| client.check_history().await);
        let final_state = (&*self.history.borrow(), self.disk.files(), self.clock.now());
        BuildHasherDefault::<DefaultHasher>::new().hash_one(final_state)
    }

    /// Runs one client with no faults, so that any error fails the test.
    fn run_without_faults(
        &mut self,
        work: impl AsyncFnOnce(&mut Client<'_>) -> record_layer::Result<()>,
    ) {
        self.disk.set_faults(Faults::default());
        let node = self.recover_node();
        self.run_client(&node, work);
    }

    fn run_client(
        &mut self,
        node: &SimulatedNode,
        work: impl AsyncFnOnce(&mut Client<'_>) -> record_layer::Result<()>,
    ) {
        let (history, release, random) = (self.history, self.release, self.random.fork());
        node.block_on(async {
            let result =
                async { work(&mut Client::open(history, &node.db, release, random).await?).await };
            result.await.unwrap_or_else(|error| panic!("progress: {error}"));
        });
    }

    fn recover_node(&mut self) -> SimulatedNode {
        self.start_node().unwrap_or_else(|error| panic!("recovery: {error}"))
    }

    fn start_node(&mut self) -> record_layer::Result<SimulatedNode> {
        SimulatedNode::start(&self.disk, &self.clock, self.memory_budget, self.random.u64(..))
    }

    /// A client's handle: a clone, or what a process of its own would have on a cluster.
    fn connect_client(
        &mut self,
        shared: &Database,
        max_network_fault_rate: Option<f64>,
    ) -> Database {
        let timeout = Duration::from_millis(if self.random.u8(..8) == 0 { 20 } else { 60_000 });
        let db = max_network_fault_rate.map_or(shared.clone(), |max_rate| {
            let (raw, injector) = Faulty::wrap(shared.raw(), self.random.u64(..));
            for fault in Fault::ALL {
                let scale = match fault {
                    Fault::TooOld => 0.1,
                    Fault::ShortBatch | Fault::SlowRead => 5.0,
                    _ => 1.0,
                };
                injector.set_rate(fault, max_rate * scale * self.random.f64());
            }
            Database::from_raw(raw)
        });
        db.with_options(Options::default().timeout(timeout))
    }
}

fn get_used_bytes(disk: &SimulatedDisk) -> u64 {
    disk.files().values().map(|bytes| bytes.len() as u64).sum()
}

/// Runs a client that is upgraded after some calls, or as crash_index as it cannot open the store.
async fn run_upgrading_client(
    history: &RefCell<History>,
    db: Database,
    releases: [Release; 2],
    run: ProcessRun,
    mut random: Rng,
) {
    let calls_before_upgrade = random.usize(..=run.calls_per_client);
    let calls = [calls_before_upgrade, run.calls_per_client - calls_before_upgrade];
    let mut current: Option<Client<'_>> = None;
    for (release, calls) in releases.into_iter().zip(calls) {
        // The previous release keeps reading while the next one builds and migrates.
        let older_client = current.as_mut().filter(|_| releases[0] < release);
        let probe = OptionFuture::from(older_client.map(Client::probe_indexes));
        let (opened, _) = join(Client::open(history, &db, release, random.fork()), probe).await;
        current = ignore_expected_error(opened);
        let Some(client) = &mut current else { continue };
        for _ in 0..calls {
            client.run_random_call().await;
        }
    }
}
