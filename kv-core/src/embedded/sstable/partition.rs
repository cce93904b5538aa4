//! A partition: about a megabyte of blocks, followed by their index and filter.

use std::mem;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;

use super::block::Block;
use super::block_index::{CandidateRange, SeparatorKeys};
use super::filter::BloomFilter;
use crate::embedded::cache::{Cache, MemoryCharge};
use crate::embedded::format::coding::Reader;
use crate::embedded::prefetch::prefetch;

pub struct Partition {
    /// Where the blocks lie in the file. The index follows them.
    pub blocks: Range<u64>,
    pub end: u64,
    /// The index, while it is cached.
    pub index: RwLock<Option<PartitionIndex>>,
}

/// Whether an item was used since the last sweep.
#[derive(Default)]
pub struct ReferenceBit(AtomicBool);

impl ReferenceBit {
    #[inline]
    pub fn set(&self) {
        // Readers on different cores can share the cache line for as long as nobody stores to it.
        if !self.0.load(Relaxed) {
            self.0.store(true, Relaxed);
        }
    }

    fn take(&mut self) -> bool {
        mem::take(self.0.get_mut())
    }
}

pub struct PartitionIndex {
    pub filter: BloomFilter,
    /// For each block, a key above all of the block before and at or below all of its own.
    pub separators: SeparatorKeys,
    slots: Box<[Slot]>,
    /// Where the first block starts in the file.
    start: u64,
    pub used: ReferenceBit,
    charge: MemoryCharge,
}

struct Slot {
    block: Option<Block>,
    /// Where the block ends, from the start of the partition.
    end: u32,
    used: ReferenceBit,
}

impl PartitionIndex {
    pub fn decode(bytes: &[u8], blocks: &Range<u64>, cache: &Cache) -> Option<Self> {
        let mut input = Reader(bytes);
        let separators = SeparatorKeys::decode(&mut input)?;
        let mut end = 0u32;
        let slots = input.read_list(|input| {
            end = end.checked_add(input.read_varint()?.try_into().ok()?)?;
            Some(Slot { block: None, end, used: ReferenceBit::default() })
        })?;
        let filter = BloomFilter::decode(&mut input)?;
        let fits = u64::from(end) == blocks.end - blocks.start;
        (fits && !slots.is_empty() && slots.len() == separators.len()).then(|| {
            let charge = MemoryCharge::cached(
                cache,
                filter.memory_bytes() + separators.memory_bytes() + size_of_val(&*slots),
            );
            let (start, used) = (blocks.start, ReferenceBit::default());
            Self { filter, separators, slots: slots.into(), start, used, charge }
        })
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Starts the search for the block in which `key` belongs.
    #[inline]
    pub fn find_candidates(&self, key: &[u8]) -> CandidateRange {
        let candidates = self.separators.find_candidates(key);
        prefetch(&self.slots[candidates.separators.clone()]);
        candidates
    }

    /// Finishes that search.
    #[inline]
    pub fn find_block(&self, candidates: CandidateRange, key: &[u8]) -> usize {
        self.separators.rank_in_candidates(candidates, key).saturating_sub(1)
    }

    /// Where a block lies in the file.
    pub fn extent(&self, block: usize) -> Range<u64> {
        let start = block.checked_sub(1).map_or(0, |before| self.slots[before].end);
        self.start + u64::from(start)..self.start + u64::from(self.slots[block].end)
    }

    #[inline]
    pub fn get_cached_block(&self, block: usize) -> Option<&Block> {
        let slot = &self.slots[block];
        slot.block.as_ref().inspect(|_| slot.used.set())
    }

    /// Marks an uncached block as used, and returns whether it already was since the last sweep.
    pub fn record_miss(&self, block: usize) -> bool {
        self.slots[block].used.0.swap(true, Relaxed)
    }

    pub fn cache_block(&mut self, number: usize, block: &Block) {
        self.slots[number].used.take();
        if self.slots[number].block.replace(block.clone()).is_none() {
            self.charge.set(self.charge.bytes() + block.memory_bytes());
        }
    }
}

impl Partition {
    /// Evicts an index that only a compaction has needed.
    pub fn evict_if_unused(&self) {
        let is_unused = |index: &mut PartitionIndex| {
            !index.used.0.load(Relaxed) && index.slots.iter().all(|slot| slot.block.is_none())
        };
        if let Some(mut index) = self.index.try_write() {
            index.take_if(is_unused);
        }
    }

    /// Evicts what was not used since the last sweep, and returns whether the index is still
    /// cached.
    pub fn sweep(&self) -> bool {
        let Some(mut guard) = self.index.try_write() else { return true };
        let Some(index) = &mut *guard else { return false };
        let (mut in_use, mut freed) = (index.used.take(), 0);
        for slot in &mut index.slots {
            in_use |= slot.block.is_some();
            if !slot.used.take() {
                freed += slot.block.take().map_or(0, |block| block.memory_bytes());
            }
        }
        index.charge.set(index.charge.bytes() - freed);
        if !in_use {
            *guard = None;
        }
        in_use
    }
}
