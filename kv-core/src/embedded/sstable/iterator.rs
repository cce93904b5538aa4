//! An iterator over one SSTable.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::block::{Block, PREFETCH_BYTES};
use super::table::{BlockMiss, CachePolicy, SsTable};
use crate::embedded::direction::Direction;
use crate::embedded::direction::Direction::{Forward, Reverse};
use crate::embedded::layer::TombstoneSpan;
use crate::error::Result;

/// The maximum number of blocks that one read fetches.
const MAX_READ_AHEAD_BLOCKS: usize = 16;
/// A larger block is read alone, since its copy would cost more than the system call.
const MAX_READ_AHEAD_BLOCK_BYTES: u64 = 8 << 10;
/// Prefetching this much of a block is faster than the sequential loads of a binary search.
const SEARCHED_BYTES: usize = 4 << 10;

pub struct SsTableIterator {
    sstable: Arc<SsTable>,
    direction: Direction,
    cache_policy: CachePolicy,
    /// The partition, the block in it, and the entry in that.
    position: (usize, usize, usize),
    /// `None` once the scan is done.
    block: Option<Block>,
    blocks_in_partition: usize,
    key: Vec<u8>,
    value: Option<Range<usize>>,
    /// Blocks that were taken from the cache early, the next one last.
    prefetched_blocks: SmallVec<Block, 1>,
    /// Bytes of the file that were read early, and their offset. They are checked as they are used.
    read_ahead: (Vec<u8>, u64),
    /// How many blocks the iterator has entered since it last seeked.
    sequential_block_count: usize,
}

impl SsTableIterator {
    pub fn new(
        sstable: &Arc<SsTable>,
        direction: Direction,
        start: &[u8],
        stop: Option<&[u8]>,
        cache_policy: CachePolicy,
    ) -> Result<Self> {
        let mut iterator = Self {
            sstable: sstable.clone(),
            direction,
            cache_policy,
            position: (0, 0, 0),
            block: None,
            blocks_in_partition: 0,
            key: Vec::new(),
            value: None,
            prefetched_blocks: SmallVec::new(),
            read_ahead: Default::default(),
            sequential_block_count: 0,
        };
        if let Some(lowest) = sstable.separators.get(0) {
            let (first, last) = direction.order_bounds(lowest, &sstable.last_key);
            if direction.precedes(first, stop) && !direction.precedes(last, Some(start)) {
                iterator.seek(start)?;
            }
        }
        Ok(iterator)
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.block.is_none()
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        Some(&self.block.as_ref()?.bytes()[self.value.clone()?])
    }

    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        self.seek_to_entry(self.position.2 + usize::from(self.direction == Forward))
    }

    /// Skips every key before `bound`, which the current key must be one of.
    pub fn skip_to(&mut self, bound: &[u8]) -> Result<()> {
        let (from, to) = (self.position, self.seek(bound).map(|()| self.position)?);
        let (low, high) = self.direction.order_bounds(from, to);
        if self.is_done() || low < high {
            Ok(())
        } else {
            Err(self.sstable.file.corruption_error("keys are out of order"))
        }
    }

    /// Passes the following rows of this block to `consume_row` while it returns true. Stops before
    /// a tombstone, before `next_smallest_key`, and before crossing any of `bounds`.
    #[inline]
    pub fn scan_block<'a>(
        &mut self,
        next_smallest_key: Option<&[u8]>,
        bounds: impl Iterator<Item = &'a [u8]>,
        mut consume_row: impl FnMut([&[u8]; 2], &[u8]) -> bool,
    ) -> Result<()> {
        let Some(block) = &self.block else { return Ok(()) };
        let (entries, mut index) = (block.entries(), self.position.2);
        // In reverse, the entry at the rank of `next_smallest_key` may be that key itself.
        let next_key_rank =
            next_smallest_key.map(|key| entries.rank(key) + usize::from(self.direction == Reverse));
        let ends = bounds.map(|bound| entries.rank(bound)).chain(next_key_rank);
        let (steps, step) = match self.direction {
            Forward => (ends.fold(entries.len(), usize::min).saturating_sub(index + 1), 1),
            Reverse => (index.saturating_sub(ends.fold(0, usize::max)), -1),
        };
        if let Some(next) = self.prefetched_blocks.last() {
            next.prefetch(0..SEARCHED_BYTES);
        }
        for _ in 0..steps {
            let (suffix, Some(value)) = entries.locate(index.wrapping_add_signed(step)) else {
                break;
            };
            index = index.wrapping_add_signed(step);
            if !consume_row([entries.prefix, suffix], &block.bytes()[value]) {
                break;
            }
        }
        self.seek_to_entry(index + usize::from(self.direction == Reverse))
    }

    pub fn find_tombstone_span(&self, key: &[u8]) -> TombstoneSpan {
        self.sstable.find_tombstone_span(key, self.direction)
    }

    fn seek(&mut self, bound: &[u8]) -> Result<()> {
        let partition = self.sstable.separators.rank(bound).saturating_sub(1);
        let block = self
            .sstable
            .load_index(partition, self.cache_policy)
            .map(|index| index.find_block(index.find_candidates(bound), bound))?;
        if self.is_done() || (partition, block) != (self.position.0, self.position.1) {
            self.prefetched_blocks.clear();
            self.sequential_block_count = 0;
            self.enter_block(partition, block)?;
        }
        self.seek_to_entry(self.block.as_ref().map_or(0, |block| block.entries().rank(bound)))
    }

    /// Moves to the first entry, in scan order, from the bound below entry `gap`.
    #[inline]
    fn seek_to_entry(&mut self, gap: usize) -> Result<()> {
        let Some(block) = &self.block else { return Ok(()) };
        let entries = block.entries();
        let index = gap.wrapping_sub(usize::from(self.direction == Reverse));
        if index >= entries.len() {
            return self.next_block();
        }
        let (suffix, value) = entries.locate(index);
        if let Some(next) = self.prefetched_blocks.last() {
            // Prefetching one block ahead, entry by entry, hides the memory latency.
            let Range { start, end } = entries.extent(index);
            next.prefetch(start..end.min(start + PREFETCH_BYTES));
        }
        self.position.2 = index;
        self.key.truncate(entries.prefix.len());
        self.key.extend_from_slice(suffix);
        self.value = value;
        Ok(())
    }

    #[inline(never)]
    fn next_block(&mut self) -> Result<()> {
        let (partition, block, _) = self.position;
        match self.direction {
            Forward if block + 1 < self.blocks_in_partition => {
                self.enter_block(partition, block + 1)?
            }
            Forward if partition + 1 < self.sstable.partitions.len() => {
                self.enter_block(partition + 1, 0)?
            }
            Reverse if block > 0 => self.enter_block(partition, block - 1)?,
            Reverse if partition > 0 => {
                let last = self.sstable.load_index(partition - 1, self.cache_policy)?.len() - 1;
                self.enter_block(partition - 1, last)?;
            }
            _ => self.block = None,
        }
        let len = self.block.as_ref().map_or(0, |block| block.entries().len());
        self.seek_to_entry(self.direction.order_bounds(0, len).0)
    }

    fn enter_block(&mut self, partition: usize, number: usize) -> Result<()> {
        if self.cache_policy == CachePolicy::Bypass && partition != self.position.0 {
            self.sstable.partitions[self.position.0].evict_if_unused();
        }
        self.sequential_block_count += 1;
        if self.prefetched_blocks.is_empty() {
            self.fetch_blocks(partition, number)?;
        }
        let block = self.prefetched_blocks.pop().expect("at least one block was fetched");
        self.position = (partition, number, 0);
        self.key.clear();
        // Room for a typical suffix saves a reallocation.
        self.key.reserve(64);
        self.key.extend_from_slice(block.entries().prefix);
        self.block = Some(block);
        Ok(())
    }

    /// Fills `prefetched_blocks` from block `number` on. Read-ahead grows with the length of the
    /// scan.
    fn fetch_blocks(&mut self, partition: usize, number: usize) -> Result<()> {
        let index = self.sstable.load_index(partition, self.cache_policy)?;
        self.blocks_in_partition = index.len();
        let count = self.sequential_block_count.min(MAX_READ_AHEAD_BLOCKS);
        let numbers = match self.direction {
            Forward => number..(number + count).min(index.len()),
            Reverse => (number + 1).saturating_sub(count)..number + 1,
        };
        if let Some(first) = index.get_cached_block(number) {
            first.prefetch(0..SEARCHED_BYTES);
            let nth = |n| if self.direction == Forward { number + n } else { number - n };
            let cached = || (0..numbers.len()).map_while(|n| index.get_cached_block(nth(n)));
            cached().for_each(Block::prefetch_header);
            self.prefetched_blocks.extend(cached().cloned());
            self.prefetched_blocks.reverse();
            self.sstable.record_cache_hits(self.prefetched_blocks.len());
        } else {
            let miss = self.sstable.record_miss(&index, (partition, number), self.cache_policy);
            let extent = index.extent(numbers.start).start..index.extent(numbers.end - 1).end;
            drop(index);
            let block = self.read_block(miss, extent)?;
            self.prefetched_blocks.push(block);
        }
        Ok(())
    }

    /// Takes a block from the read-ahead buffer, which is first filled with `extent` if it lacks it.
    #[inline(never)]
    fn read_block(&mut self, miss: BlockMiss, extent: Range<u64>) -> Result<Block> {
        let ((buffer, offset), Range { start, end }) = (&mut self.read_ahead, miss.extent.clone());
        if start < *offset || end > *offset + buffer.len() as u64 {
            if extent == miss.extent || end - start > MAX_READ_AHEAD_BLOCK_BYTES {
                return self.sstable.read_block(miss);
            }
            // After a failure the buffer must not claim to hold `extent`.
            let mut bytes = std::mem::take(buffer);
            bytes.resize((extent.end - extent.start) as usize, 0);
            self.sstable.file.read_into(extent.start, &mut bytes)?;
            (*buffer, *offset) = (bytes, extent.start);
        }
        let bytes = &buffer[(start - *offset) as usize..(end - *offset) as usize];
        self.sstable.decode_block(miss, bytes.into())
    }
}
