//! Fairness among the writers of a contended key, within one process.
//!
//! Optimistic writers of one key all retry after each commit, and the fastest always commits first.
//! So a transaction that keeps conflicting queues for a lock on the conflicting range. While that
//! lock exists, commits that write into the range join the same queue.
//!
//! The locks are advisory: the engine still decides every conflict. A holder never waits for
//! another lock, and a queue that makes no progress is ignored, so they cannot deadlock.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use futures_util::future::{Either, select};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::engine::Commit;
use crate::env::Clock;
use crate::mutation::Op;

/// How long one holder can block a lock's queue.
const LOCK_WAIT_TIMEOUT: Duration = Duration::from_secs(1);

/// The range locks of one database.
#[derive(Default)]
pub(crate) struct RangeLockTable {
    /// Keyed by the first key of the range.
    range_locks: Mutex<BTreeMap<Vec<u8>, LockAndRefCount>>,
    has_locks: AtomicBool,
}

type LockAndRefCount = (Arc<RangeLock>, usize);

struct RangeLock {
    begin: Vec<u8>,
    end: Vec<u8>,
    queue: Arc<tokio::sync::Mutex<()>>,
    acquisition_count: AtomicU64,
}

/// A counted reference to a lock, which stays in the table until the last one is dropped.
pub(crate) struct RangeLockRef {
    table: Arc<RangeLockTable>,
    range_lock: Arc<RangeLock>,
}

/// An acquired range lock.
pub(crate) struct RangeLockGuard {
    _mutex_guard: OwnedMutexGuard<()>,
    lock_ref: RangeLockRef,
}

impl RangeLockTable {
    pub(crate) fn create_ref(self: &Arc<Self>, begin: &[u8], end: &[u8]) -> RangeLockRef {
        let mut range_locks = self.range_locks.lock();
        let (range_lock, ref_count) = range_locks.entry(begin.to_vec()).or_insert_with(|| {
            let (begin, end) = (begin.to_vec(), end.to_vec());
            let (queue, acquisition_count) = Default::default();
            (Arc::new(RangeLock { begin, end, queue, acquisition_count }), 0)
        });
        *ref_count += 1;
        self.has_locks.store(true, Relaxed);
        RangeLockRef { table: self.clone(), range_lock: range_lock.clone() }
    }

    /// Returns a lock on a range that `commit` writes into.
    pub(crate) fn find_overlapping(self: &Arc<Self>, commit: &Commit) -> Option<RangeLockRef> {
        if !self.has_locks.load(Relaxed) {
            return None;
        }
        let mut range_locks = self.range_locks.lock();
        commit.mutations.iter().find_map(|write| {
            let last = match write.op {
                Op::ClearRange => Excluded(write.param),
                _ => Included(write.key),
            };
            let (_, (range_lock, ref_count)) =
                range_locks.range_mut::<[u8], _>((Unbounded, last)).next_back()?;
            (*write.key < *range_lock.end).then(|| {
                *ref_count += 1;
                RangeLockRef { table: self.clone(), range_lock: range_lock.clone() }
            })
        })
    }
}

impl RangeLockRef {
    /// Whether `commit` read all of the locked range, and so conflicts with the lock's holders.
    pub fn is_read_by(&self, commit: &Commit) -> bool {
        let RangeLock { begin, end, .. } = &*self.range_lock;
        commit.read_conflicts.iter().any(|read| read.0 <= &begin[..] && &end[..] <= read.1)
    }

    /// Acquires the lock if it is free.
    pub fn try_lock(self) -> Result<RangeLockGuard, Self> {
        match self.range_lock.queue.clone().try_lock_owned() {
            Ok(mutex_guard) => Ok(self.into_guard(mutex_guard)),
            Err(_) => Err(self),
        }
    }

    /// Waits for the lock. Returns `None` if the queue makes no progress for `LOCK_WAIT_TIMEOUT`.
    pub async fn lock(self, clock: &dyn Clock) -> Option<RangeLockGuard> {
        let mut acquire = pin!(self.range_lock.queue.clone().lock_owned());
        loop {
            let previous_count = self.range_lock.acquisition_count.load(Relaxed);
            if let Either::Left((mutex_guard, _)) =
                select(acquire.as_mut(), clock.sleep(LOCK_WAIT_TIMEOUT)).await
            {
                return Some(self.into_guard(mutex_guard));
            }
            if self.range_lock.acquisition_count.load(Relaxed) == previous_count {
                return None;
            }
        }
    }

    fn into_guard(self, mutex_guard: OwnedMutexGuard<()>) -> RangeLockGuard {
        self.range_lock.acquisition_count.fetch_add(1, Relaxed);
        RangeLockGuard { _mutex_guard: mutex_guard, lock_ref: self }
    }
}

impl RangeLockGuard {
    /// Releases the lock, and keeps it in the table.
    pub fn release(self) -> RangeLockRef {
        self.lock_ref
    }

    pub fn is_for(&self, lock_ref: &RangeLockRef) -> bool {
        Arc::ptr_eq(&self.lock_ref.range_lock, &lock_ref.range_lock)
    }
}

impl Drop for RangeLockRef {
    fn drop(&mut self) {
        let mut range_locks = self.table.range_locks.lock();
        let (_, ref_count) = range_locks
            .get_mut(&self.range_lock.begin)
            .expect("this reference keeps the lock in the table");
        *ref_count -= 1;
        if *ref_count == 0 {
            range_locks.remove(&self.range_lock.begin);
            self.table.has_locks.store(!range_locks.is_empty(), Relaxed);
        }
    }
}
