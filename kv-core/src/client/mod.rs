//! The state that the handles to a database share, and the mechanisms that retries are built from.

pub(crate) mod backoff;
pub(crate) mod deadline;
mod idempotency;
pub(crate) mod range_lock;
pub(crate) mod reservation;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tokio::sync::Semaphore;

use self::idempotency::IdempotencyKeyPool;
use self::range_lock::RangeLockTable;
use self::reservation::ReservationTable;
use crate::engine::Engine;
use crate::env::Env;
use crate::limits;
use crate::options::Options;

/// An engine with one handle's options, cheap to clone.
#[derive(Clone)]
pub(crate) struct Client(Arc<Handle>);

struct Handle {
    core: Arc<Core>,
    options: Options,
}

/// What the handles to one key space share, whatever their options.
pub(crate) struct Core {
    engine: Arc<dyn Engine>,
    /// A clone of the engine's, which saves each read a dynamic call.
    env: Env,
    pub range_locks: Arc<RangeLockTable>,
    pub reservations: Arc<ReservationTable>,
    pub idempotency_keys: IdempotencyKeyPool,
    pub counters: Counters,
    /// A permit for each further watch.
    pub watches: Arc<Semaphore>,
}

#[derive(Default)]
pub(crate) struct Counters {
    pub commits: AtomicU64,
    pub conflicts: AtomicU64,
    pub retries: AtomicU64,
}

impl Client {
    pub fn new(engine: Arc<dyn Engine>) -> Self {
        let (range_locks, reservations, idempotency_keys, counters) = Default::default();
        let env = engine.env().clone();
        let watches = Arc::new(Semaphore::new(limits::WATCHES));
        let core = Arc::new(Core {
            engine,
            env,
            range_locks,
            reservations,
            idempotency_keys,
            counters,
            watches,
        });
        Self(Arc::new(Handle { core, options: Options::default() }))
    }

    pub fn with_options(&self, options: Options) -> Self {
        Self(Arc::new(Handle { core: self.0.core.clone(), options }))
    }

    #[inline]
    pub fn core(&self) -> &Core {
        &self.0.core
    }

    #[inline]
    pub fn engine(&self) -> &Arc<dyn Engine> {
        &self.0.core.engine
    }

    #[inline]
    pub fn env(&self) -> &Env {
        &self.0.core.env
    }

    #[inline]
    pub fn options(&self) -> &Options {
        &self.0.options
    }
}
