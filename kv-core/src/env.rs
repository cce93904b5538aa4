//! Time and randomness, injected so that a seed replays exactly.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::runtime;

/// A source of time.
pub trait Clock: Send + Sync + 'static {
    /// Time since an arbitrary origin. It never goes back.
    fn now(&self) -> Duration;
    /// Like [`now`](Self::now), from an origin of its own. It may lag by some milliseconds, if that
    /// makes it quicker to read.
    fn coarse_now(&self) -> Duration {
        self.now()
    }
    /// Time since the Unix epoch, for what other processes read. It may jump.
    fn unix_time(&self) -> Duration;
    /// Completes once `duration` has passed.
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;
}

struct SystemClock(Instant);

impl Clock for SystemClock {
    fn now(&self) -> Duration {
        self.0.elapsed()
    }

    // On other systems, such as iOS and OpenBSD, coarsetime reads the wall clock.
    #[cfg(any(
        target_os = "linux",
        target_os = "android",
        target_os = "macos",
        target_os = "freebsd",
        windows
    ))]
    fn coarse_now(&self) -> Duration {
        coarsetime::Duration::from_ticks(coarsetime::Instant::now_without_cache_update().as_ticks())
            .into()
    }

    fn unix_time(&self) -> Duration {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(runtime::sleep(duration))
    }
}

/// The clock and the random numbers that a database, and every layer above it, uses.
#[derive(Clone)]
pub struct Env {
    clock: Arc<dyn Clock>,
    random: Arc<Mutex<fastrand::Rng>>,
    uses_system_clock: bool,
}

impl Env {
    /// An environment whose random numbers follow from `seed`.
    pub fn new(clock: Arc<dyn Clock>, seed: u64) -> Self {
        Self {
            clock,
            random: Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))),
            uses_system_clock: false,
        }
    }

    #[inline]
    pub(crate) fn uses_system_clock(&self) -> bool {
        self.uses_system_clock
    }

    /// The clock.
    pub fn clock(&self) -> &dyn Clock {
        &*self.clock
    }

    /// The next random number.
    pub fn random(&self) -> u64 {
        self.random.lock().u64(..)
    }
}

impl Default for Env {
    fn default() -> Self {
        // `RandomState` is seeded by the operating system, so processes started together differ.
        let seed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        Self { uses_system_clock: true, ..Self::new(Arc::new(SystemClock(Instant::now())), seed) }
    }
}
