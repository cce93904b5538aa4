//! Which records the transactions of this process are claiming, so that others skip them.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;

/// The maximum number of records at the head of a queue among which a claim chooses.
const MAX_CANDIDATE_COUNT: usize = 1024;

/// The locks of one process on one database.
#[derive(Default)]
pub(crate) struct DequeueLocks {
    /// Counts releases.
    sequence: AtomicU64,
    locks: Mutex<HashMap<Vec<u8>, LockState>>,
    candidate_count: AtomicUsize,
    /// For each watched type, by the key of its change counter: wakes the watches of this process.
    notifiers: Mutex<HashMap<Vec<u8>, Weak<Notify>>>,
}

struct LockState {
    /// When the key was released, or [`HELD`]. A transaction that began earlier may not see what
    /// the holder did, and so skips the key.
    released_at: u64,
    /// The notifier of the watches to wake on release, if a `claim` returned `None` because of this
    /// lock.
    waiters: Option<Arc<Notify>>,
}

const HELD: u64 = u64::MAX;

/// A key that an attempt holds until it ends.
pub(crate) struct DequeueLock {
    dequeue_locks: Arc<DequeueLocks>,
    pub key: Vec<u8>,
}

impl DequeueLocks {
    pub fn get_sequence(&self) -> u64 {
        self.sequence.load(Ordering::SeqCst)
    }

    pub fn try_lock(self: &Arc<Self>, key: &[u8], start_sequence: u64) -> Option<DequeueLock> {
        let mut locks = self.locks.lock();
        if locks.get(key).is_some_and(|lock| lock.released_at > start_sequence) {
            return None;
        }
        locks.insert(key.to_vec(), LockState { released_at: HELD, waiters: None });
        Some(DequeueLock { dequeue_locks: self.clone(), key: key.to_vec() })
    }

    pub fn is_unlocked(&self, key: &[u8], start_sequence: u64) -> bool {
        self.locks.lock().get(key).is_none_or(|lock| lock.released_at <= start_sequence)
    }

    /// Completes when a record that `claim` skipped is released, in the type with `counter_key`.
    /// A holder that commits no write changes no counter, so the watch on it would not fire.
    pub fn subscribe(&self, counter_key: &[u8]) -> OwnedNotified {
        self.get_notifier(counter_key).notified_owned()
    }

    fn get_notifier(&self, counter_key: &[u8]) -> Arc<Notify> {
        let mut notifiers = self.notifiers.lock();
        notifiers.get(counter_key).and_then(Weak::upgrade).unwrap_or_else(|| {
            if notifiers.len() == notifiers.capacity() {
                notifiers.retain(|_, notifier| notifier.strong_count() > 0);
            }
            let notifier = Arc::default();
            notifiers.insert(counter_key.to_vec(), Arc::downgrade(&notifier));
            notifier
        })
    }

    /// Wakes the subscribers of `counter_key` when each of `keys` is released, or now if one was.
    pub fn notify_on_release(&self, keys: &[Vec<u8>], counter_key: &[u8]) {
        let notifier = self.get_notifier(counter_key);
        for key in keys {
            if let Some(lock) = self.locks.lock().get_mut(key)
                && lock.released_at == HELD
            {
                lock.waiters = Some(notifier.clone());
            } else {
                return notifier.notify_waiters();
            }
        }
    }

    /// The number of unlocked records to choose among. It doubles on a conflict, and decreases by
    /// about a hundredth on each attempt without one.
    pub fn update_candidate_count(&self, has_conflicted: bool, random: u64) -> usize {
        let adjust = |candidate_count: usize| match has_conflicted {
            true => (candidate_count * 2 + 2).min(MAX_CANDIDATE_COUNT),
            false => candidate_count - (candidate_count + random as usize % 128) / 128,
        };
        adjust(self.candidate_count.update(Ordering::Relaxed, Ordering::Relaxed, adjust)) + 1
    }
}

impl Drop for DequeueLock {
    fn drop(&mut self) {
        const RETAINED_RELEASE_COUNT: u64 = 4096;
        let mut locks = self.dequeue_locks.locks.lock();
        let now = self.dequeue_locks.sequence.fetch_add(1, Ordering::SeqCst) + 1;
        let released = LockState { released_at: now, waiters: None };
        let held = locks.insert(std::mem::take(&mut self.key), released);
        if now.is_multiple_of(RETAINED_RELEASE_COUNT) {
            locks.retain(|_, lock| lock.released_at > now - RETAINED_RELEASE_COUNT);
        }
        drop(locks);
        if let Some(waiters) = held.and_then(|lock| lock.waiters) {
            waiters.notify_waiters();
        }
    }
}
