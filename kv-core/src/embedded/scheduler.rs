//! The background threads. An idle thread parks without a timeout.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::state::EngineState;
use super::task::Step;

/// A pause in commits that counts as idle.
const IDLE_DELAY: Duration = Duration::from_millis(300);
/// How often to check replaced super versions while readers still hold them.
const RELEASE_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The bounds of the delay before a failed flush or compaction is retried.
const MIN_RETRY_DELAY: Duration = Duration::from_millis(50);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Scheduler(Vec<JoinHandle<()>>);

impl Scheduler {
    pub fn start(&mut self, state: &Arc<EngineState>) -> io::Result<()> {
        let stages: [(_, _, fn(&EngineState)); _] = [
            (Step::Commit, "kv-commit", run_commit_loop),
            (Step::Checkpoint, "kv-flush", run_flush_loop),
            (Step::Merge, "kv-compaction", run_compaction_loop),
        ];
        for (step, name, work) in stages {
            let state = state.clone();
            let thread = thread::Builder::new().name(name.into()).spawn(move || {
                // Register before the first check for work, so that no wake-up is lost.
                state.commits.waker.register_current_thread(step);
                work(&state);
            });
            self.0.push(thread?);
        }
        Ok(())
    }

    pub fn is_running(&self) -> bool {
        !self.0.is_empty()
    }

    /// Waits until the engine, which must be closing, has shut down.
    pub fn join(&mut self) {
        // Sending a response can drop the last handle on one of these threads.
        if self.0.iter().all(|thread| thread.thread().id() != thread::current().id()) {
            self.0.drain(..).for_each(|thread| drop(thread.join()));
        }
    }
}

fn run_commit_loop(state: &EngineState) {
    let (mut activity, mut quiet_since) = (0, Instant::now());
    while !state.commits.queue.is_drained() {
        if state.step(Step::Commit) {
            continue;
        }
        if activity != state.activity_count() {
            (activity, quiet_since) = (state.activity_count(), Instant::now());
            state.commits.spin.spin_for_commit();
        } else if state.is_idle() {
            thread::park();
        } else if let Some(wait) = IDLE_DELAY.checked_sub(quiet_since.elapsed()) {
            thread::park_timeout(wait);
        } else if state.step(Step::Rest) {
            thread::park_timeout(RELEASE_POLL_INTERVAL);
        }
    }
    state.shut_down();
    state.wake(Step::Checkpoint);
    state.wake(Step::Merge);
}

fn run_flush_loop(state: &EngineState) {
    while !state.commits.queue.is_drained() {
        run_until_idle(state, Step::Checkpoint, || state.snapshots.has_retired());
    }
}

fn run_compaction_loop(state: &EngineState) {
    while !state.commits.queue.is_drained() {
        run_until_idle(state, Step::Merge, || false);
    }
}

/// Repeats `step` while it has work, then waits for more, or for the time to retry a failure.
fn run_until_idle(state: &EngineState, step: Step, needs_polling: impl Fn() -> bool) {
    let started = Instant::now();
    while state.step(step) && !state.needs_retry(step) && !state.commits.queue.is_drained() {}
    if state.needs_retry(step) {
        // In proportion to the wasted work, so that retries take a small share of the disk's time.
        let deadline =
            Instant::now() + (4 * started.elapsed()).clamp(MIN_RETRY_DELAY, MAX_RETRY_DELAY);
        while let Some(delay) = deadline.checked_duration_since(Instant::now())
            && !state.commits.queue.is_drained()
        {
            thread::park_timeout(delay);
            if !state.compaction_requests.is_empty() {
                break;
            }
        }
    } else if needs_polling() {
        thread::park_timeout(RELEASE_POLL_INTERVAL);
    } else if !state.commits.queue.is_drained() {
        thread::park();
    }
}
