//! The memory budget, and the CLOCK eviction that keeps the block cache within it.
//!
//! A partition's index points directly to its cached blocks, so a hit needs no lookup here.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// An SSTable, as the cache sees it.
pub trait Evictable: Send + Sync {
    /// Evicts what `partition` has not used since the last sweep. Returns false if nothing remains.
    fn sweep_partition(&self, partition: usize) -> bool;
}

#[derive(Default)]
pub struct Cache {
    budget: usize,
    /// Memory that cannot be evicted: memtables and the top-level indexes of SSTables.
    pinned: Arc<AtomicUsize>,
    cached: Arc<AtomicUsize>,
    /// The partitions in memory, the next to be swept first.
    clock: Mutex<VecDeque<(Weak<dyn Evictable>, usize)>>,
    pub hits: AtomicU64,
    pub misses: AtomicU64,
}

impl Cache {
    pub fn new(budget: usize) -> Arc<Self> {
        Arc::new(Self { budget, ..Self::default() })
    }

    pub fn bytes(&self) -> usize {
        self.cached.load(Relaxed)
    }

    pub fn track(&self, sstable: Weak<dyn Evictable>, partition: usize) {
        self.clock.lock().push_back((sstable, partition));
    }

    /// The cache keeps at least half of the budget. It never takes the last eighth, since the
    /// allocator retains the memory of a freed memtable.
    fn get_capacity(&self) -> usize {
        self.budget - self.pinned.load(Relaxed).clamp(self.budget / 8, self.budget / 2)
    }

    /// Whether more is free than the little that an eviction leaves.
    pub fn has_free_space(&self) -> bool {
        self.bytes() < self.get_capacity() / 16 * 15
    }

    /// Evicts until memory use is within the budget.
    pub fn evict_to_capacity(&self) {
        let capacity = self.get_capacity();
        if self.bytes() <= capacity {
            return;
        }
        // Three passes evict all that is unused: they clear reference bits, then blocks, then
        // indexes.
        let sweep_count = 3 * self.clock.lock().len();
        for _ in 0..sweep_count {
            let Some((sstable, partition)) = self.clock.lock().pop_front() else { return };
            if sstable.upgrade().is_some_and(|sstable| sstable.sweep_partition(partition)) {
                self.clock.lock().push_back((sstable, partition));
            }
            if self.bytes() <= capacity {
                return;
            }
        }
    }

    /// Removes the partitions of dropped SSTables, which eviction would reach only when memory is
    /// short.
    pub fn remove_dropped_sstables(&self) {
        self.clock.lock().retain(|(sstable, _)| sstable.strong_count() > 0);
    }
}

/// A share of the budget, released on drop.
pub struct MemoryCharge {
    counter: Arc<AtomicUsize>,
    bytes: usize,
}

impl MemoryCharge {
    pub fn pinned(cache: &Cache, bytes: usize) -> Self {
        Self::new(&cache.pinned, bytes)
    }

    pub fn cached(cache: &Cache, bytes: usize) -> Self {
        Self::new(&cache.cached, bytes)
    }

    fn new(counter: &Arc<AtomicUsize>, bytes: usize) -> Self {
        counter.fetch_add(bytes, Relaxed);
        Self { counter: counter.clone(), bytes }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn set(&mut self, bytes: usize) {
        self.counter.fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
        self.bytes = bytes;
    }
}

impl Drop for MemoryCharge {
    fn drop(&mut self) {
        self.set(0);
    }
}
