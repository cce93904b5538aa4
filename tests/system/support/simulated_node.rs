//! A database with no threads and no real time, whose every step a seed determines.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use kv_core::embedded::{Embedded, Faults, SimulatedDisk, Step};
use kv_core::{EmbeddedOptions, Env};
use record_layer::{Database, Result};

use super::executor::{Executor, SimulatedClock};

/// Far more ticks than any workload needs, so reaching it means a livelock.
const LIVELOCK_TICKS: u32 = 200_000;

pub struct SimulatedNode {
    pub db: Database,
    pub clock: SimulatedClock,
    /// The steps in which a disk operation often fails. They reset the disk's own faults.
    pub failing_steps: &'static [Step],
    pub step_failure_count: Cell<u64>,
    disk: SimulatedDisk,
    engine: Arc<Embedded>,
}

impl SimulatedNode {
    pub fn start(
        disk: &SimulatedDisk,
        clock: &SimulatedClock,
        memory_budget: usize,
        seed: u64,
    ) -> Result<Self> {
        let env = Env::new(Arc::new(clock.clone()), seed);
        let options = EmbeddedOptions::default().memory_budget(memory_budget).env(env);
        let engine = Arc::new(Embedded::open("db", options.disk(disk.clone()).stepped())?);
        Ok(Self {
            db: Database::from_raw(kv_core::Database::from_engine(engine.clone())),
            clock: clock.clone(),
            failing_steps: &[],
            step_failure_count: Cell::new(0),
            disk: disk.clone(),
            engine,
        })
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let (mut output, mut executor) = (None, Executor::default());
        executor.spawn(async { output = Some(future.await) });
        self.run(&mut executor, &mut Rng::with_seed(0), None, 0.0);
        drop(executor);
        output.expect("the task has completed")
    }

    /// Interleaves the tasks with the engine's stages, until they complete or `max_ticks` have
    /// passed. `stall_rate` is the probability, at each tick, of a pause that outlasts a transaction.
    pub fn run(
        &self,
        executor: &mut Executor<'_>,
        random: &mut Rng,
        max_ticks: Option<u32>,
        stall_rate: f64,
    ) {
        use Step::{Checkpoint, Commit, Merge, Rest};
        // A slow committer makes large write groups, and a slow flush stalls writers.
        let max_rates = [(Commit, 0.5), (Checkpoint, 0.1), (Merge, 0.1), (Rest, 0.02)];
        let rates = max_rates.map(|(step, max_rate)| (step, max_rate * random.f64()));
        for _ in 0..max_ticks.unwrap_or(LIVELOCK_TICKS) {
            if executor.is_empty() {
                return;
            }
            let micros = if random.f64() < stall_rate { 5_500_000 } else { random.u64(..500) };
            self.clock.advance(Duration::from_micros(micros));
            for (step, rate) in rates {
                if random.f64() < rate {
                    self.run_step(step, random);
                }
            }
            // A step can respond to a request and yet report that there is no more to do.
            if !executor.poll_one(random)
                && ![Commit, Checkpoint, Merge].into_iter().any(|step| self.run_step(step, random))
                && !executor.poll_one(random)
            {
                self.clock
                    .advance(self.clock.get_next_timer_delay().expect("progress: a deadlock"));
            }
        }
        assert!(max_ticks.is_some(), "progress: a livelock");
    }

    fn run_step(&self, step: Step, random: &mut Rng) -> bool {
        if !self.failing_steps.contains(&step) || random.bool() {
            return self.engine.step(step);
        }
        let failing_index = self.disk.operations() + random.u64(..12);
        self.disk.set_faults(Faults { fail_at: Some(failing_index), ..Faults::default() });
        let has_worked = self.engine.step(step);
        self.disk.set_faults(Faults::default());
        let has_failed = self.disk.operations() > failing_index;
        self.step_failure_count.update(|count| count + u64::from(has_failed));
        has_worked
    }
}
