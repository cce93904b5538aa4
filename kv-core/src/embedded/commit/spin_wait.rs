//! Adaptive spinning, which cuts the commit latency of a single writer.
//!
//! Waking a sleeping core can take a third as long as a fast sync, and a commit does it twice: for
//! the committer, then for the caller. So while write groups hold one commit, syncs are fast and
//! cores are free, each side spins briefly before it sleeps.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use futures_util::FutureExt;

use crate::engine::reply::Reply;

/// For a commit slower than this, the cost of a wake-up is negligible.
const MAX_RESULT_SPIN: Duration = Duration::from_micros(400);
/// The typical time from the end of a busy writer's commit to the start of its next.
const MAX_COMMIT_SPIN: Duration = Duration::from_micros(60);
/// A yield that takes this long was descheduled for a time slice, which a sleeping thread avoids.
const SLOW_YIELD_THRESHOLD: Duration = Duration::from_micros(500);
/// The number of commits for which both sides do not spin after a slow yield.
const BACKOFF_COMMIT_COUNT: u32 = 300;

#[derive(Default)]
pub struct AdaptiveSpin {
    /// Whether the last group was one fast commit, and no caller has arrived since.
    should_spin: AtomicBool,
    caller_count: AtomicU64,
    backoff_count: AtomicU32,
}

impl AdaptiveSpin {
    /// Records a write group whose results are about to be sent.
    pub fn record_group(&self, is_single: bool, started: Instant) {
        let backoff_count =
            self.backoff_count.try_update(Relaxed, Relaxed, |remaining| remaining.checked_sub(1));
        let should_spin =
            is_single && backoff_count.is_err() && started.elapsed() < MAX_RESULT_SPIN;
        self.should_spin.store(should_spin, Relaxed);
    }

    /// The committer's side: spins briefly for the writer's next commit.
    pub fn spin_for_commit(&self) {
        let started = Instant::now();
        while self.should_spin.load(Relaxed) && started.elapsed() < MAX_COMMIT_SPIN {
            self.yield_thread();
        }
    }

    /// The caller's side: yields to other tasks, and then spins until `reply` is ready.
    ///
    /// It yields to the runtime only once, since an otherwise idle tokio worker then sleeps for 50
    /// µs. That one yield lets other writers submit commits, which ends the spin.
    pub fn spin_for_result<T: Send + 'static>(self: &Arc<Self>, mut reply: Reply<T>) -> Reply<T> {
        let caller = self.caller_count.fetch_add(1, Relaxed) + 1;
        if !self.should_spin.swap(false, Relaxed) {
            return reply;
        }
        let (spin, started) = (self.clone(), Instant::now());
        Reply::later(async move {
            crate::runtime::yield_now().await;
            while started.elapsed() < MAX_RESULT_SPIN && spin.caller_count.load(Relaxed) == caller {
                let polled = (&mut reply).now_or_never();
                if let Some(result) = polled {
                    return result;
                }
                spin.yield_thread();
            }
            reply.await
        })
    }

    fn yield_thread(&self) {
        let started = Instant::now();
        thread::yield_now();
        if started.elapsed() > SLOW_YIELD_THRESHOLD {
            self.backoff_count.store(BACKOFF_COMMIT_COUNT, Relaxed);
        }
    }
}
