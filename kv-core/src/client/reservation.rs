//! Guaranteed progress for a transaction that keeps conflicting, within one process.
//!
//! The queue for one contended range does not help a transaction that is slow or reads many
//! contended ranges. Such a transaction reserves its whole read set. A commit that writes into a
//! reservation holds its lock shared, and the owner holds it exclusively during an attempt. The
//! lock is first in, first out, so the blocked commits run between two attempts.
//!
//! An owner ignores younger reservations, so the oldest always makes progress, and shared locks are
//! acquired from youngest to oldest, so waits form no cycle. Every wait ends with the owner's
//! lease.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{Either, select};
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use crate::engine::Commit;
use crate::env::Clock;
use crate::limits;
use crate::mutation::Op;
use crate::pairs::Pairs;

/// The reservations of one database.
#[derive(Default)]
pub(crate) struct ReservationTable {
    /// Oldest first.
    entries: Mutex<Vec<Arc<Entry>>>,
    has_entries: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Entry {
    /// Disjoint and ascending.
    ranges: Mutex<Pairs>,
    lease_expiry: Mutex<Duration>,
    lock: Arc<RwLock<()>>,
}

/// A transaction's entry in the table, removed on drop.
pub(crate) struct Reservation {
    table: Arc<ReservationTable>,
    entry: Arc<Entry>,
    exclusive_guard: Option<OwnedRwLockWriteGuard<()>>,
}

impl ReservationTable {
    pub(crate) fn create_reservation(self: &Arc<Self>) -> Reservation {
        let (mut entries, entry) = (self.entries.lock(), Arc::<Entry>::default());
        entries.push(entry.clone());
        self.has_entries.store(true, Relaxed);
        Reservation { table: self.clone(), entry, exclusive_guard: None }
    }

    /// The entries older than `own` that `commit` writes into, youngest first.
    pub(crate) fn find_overlapping(
        &self,
        commit: &Commit,
        own: Option<&Reservation>,
    ) -> Vec<Arc<Entry>> {
        if !self.has_entries.load(Relaxed) {
            return Vec::new();
        }
        let mut entries = self.entries.lock().clone();
        let is_own = |entry: &Arc<Entry>| own.is_some_and(|own| Arc::ptr_eq(&own.entry, entry));
        entries.truncate(entries.iter().position(is_own).unwrap_or(usize::MAX));
        entries.into_iter().rev().filter(|entry| entry.overlaps(commit)).collect()
    }
}

impl Entry {
    fn overlaps(&self, commit: &Commit) -> bool {
        let ranges = self.ranges.lock();
        let ranges: Vec<_> = ranges.iter().collect();
        let find_next_begin = |key: &[u8]| {
            ranges.get(ranges.partition_point(|&(_, end)| end <= key)).map(|&(begin, _)| begin)
        };
        let overlaps_range =
            |begin, end: &[u8]| find_next_begin(begin).is_some_and(|next| next < end);
        commit.write_conflicts.iter().any(|(begin, end)| overlaps_range(begin, end))
            || commit.mutations.iter().any(|mutation| match mutation.op {
                Op::ClearRange => overlaps_range(mutation.key, mutation.param),
                _ => find_next_begin(mutation.key).is_some_and(|next| next <= mutation.key),
            })
    }

    /// Waits for the owner's attempt to end. Returns `None` if its lease expires first.
    pub async fn lock_shared(&self, clock: &dyn Clock) -> Option<OwnedRwLockReadGuard<()>> {
        let lock = self.lock.clone();
        match lock.clone().try_read_owned() {
            Ok(guard) => Some(guard),
            Err(_) => self.run_within_lease(clock, lock.read_owned()).await,
        }
    }

    async fn run_within_lease<F: Future>(&self, clock: &dyn Clock, work: F) -> Option<F::Output> {
        let remaining_time = self.lease_expiry.lock().saturating_sub(clock.now());
        match select(pin!(work), clock.sleep(remaining_time)).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        }
    }
}

impl Reservation {
    /// Sets the reserved ranges, which must be disjoint and ascending.
    pub fn set_ranges(&self, ranges: Pairs) {
        *self.entry.ranges.lock() = ranges;
    }

    /// Waits for the commits that hold the lock shared, and blocks later ones for one attempt.
    pub async fn lock_exclusive(&mut self, clock: &dyn Clock) {
        let entry = &self.entry;
        *entry.lease_expiry.lock() = clock.now() + limits::WINDOW;
        self.exclusive_guard =
            entry.run_within_lease(clock, entry.lock.clone().write_owned()).await;
    }

    pub fn unlock(&mut self) {
        self.exclusive_guard = None;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut entries = self.table.entries.lock();
        entries.retain(|entry| !Arc::ptr_eq(entry, &self.entry));
        self.table.has_entries.store(!entries.is_empty(), Relaxed);
    }
}
