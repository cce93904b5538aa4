//! An open SSTable: its top-level index, and the loading of its partition indexes and blocks.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::block::Block;
use super::block_index::SeparatorKeys;
use super::partition::{Partition, PartitionIndex};
use crate::embedded::cache::{Cache, Evictable, MemoryCharge};
use crate::embedded::direction::Direction;
use crate::embedded::file_system::directory::{Directory, File, FileName};
use crate::embedded::format::coding::{Reader, derive_seed, verify_checksum};
use crate::embedded::format::manifest::FileMetadata;
use crate::embedded::layer::TombstoneSpan;
use crate::error::{Error, Result};

/// Whether what is read from the file stays in the cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CachePolicy {
    Keep,
    Bypass,
}

/// A block that the cache lacks.
pub(super) struct BlockMiss {
    partition: usize,
    number: usize,
    /// Where the block lies in the file.
    pub extent: Range<u64>,
    is_admitted: bool,
}

pub struct SsTable {
    pub metadata: FileMetadata,
    pub(super) file: File,
    seed: u64,
    /// The separator key of each partition's first block.
    pub(super) separators: SeparatorKeys,
    pub(super) partitions: Box<[Partition]>,
    pub(super) last_key: Box<[u8]>,
    /// The alternating starts and ends of the range tombstones.
    pub(super) range_tombstones: SeparatorKeys,
    cache: Arc<Cache>,
    _charge: MemoryCharge,
}

fn invalid_part_error(file: &File, part: &str, offset: u64) -> Error {
    file.corruption_error(format_args!(
        "the {part} at byte {offset} has an invalid checksum or layout"
    ))
}

impl SsTable {
    pub fn open(
        directory: &Directory,
        salt: u64,
        metadata: FileMetadata,
        cache: &Arc<Cache>,
    ) -> Result<Arc<Self>> {
        let file = directory.open(FileName::SsTable(metadata.id), false)?;
        let size = file.size()?;
        if size < metadata.size {
            return Err(file.truncation_error(size));
        }
        let seed = derive_seed(salt, metadata.id);
        let bytes = file.read(metadata.index_offset..metadata.size)?;
        let top_level_index =
            verify_checksum(&bytes, seed ^ metadata.index_offset).and_then(|bytes| {
                let mut input = Reader(bytes);
                let separators = SeparatorKeys::decode(&mut input)?;
                let mut end = 0u64;
                let partitions = input.read_list(|input| {
                    let blocks = end..end.checked_add(input.read_varint()?)?;
                    end = blocks.end.checked_add(input.read_varint()?)?;
                    Some(Partition { blocks, end, index: RwLock::new(None) })
                })?;
                let (last_key, range_tombstones) =
                    (input.read_length_prefixed()?, SeparatorKeys::decode(&mut input)?);
                let is_complete =
                    end == metadata.index_offset && partitions.len() == separators.len();
                (is_complete && range_tombstones.len() % 2 == 0).then_some((
                    separators,
                    partitions,
                    last_key,
                    range_tombstones,
                ))
            });
        let Some((separators, partitions, last_key, range_tombstones)) = top_level_index else {
            return Err(invalid_part_error(&file, "top-level index", metadata.index_offset));
        };
        let memory_bytes =
            separators.memory_bytes() + range_tombstones.memory_bytes() + size_of_val(&*partitions);
        Ok(Arc::new(Self {
            metadata,
            file,
            seed,
            separators,
            partitions: partitions.into(),
            last_key: last_key.into(),
            range_tombstones,
            cache: cache.clone(),
            _charge: MemoryCharge::pinned(cache, memory_bytes),
        }))
    }

    #[inline]
    pub fn has_range_tombstones(&self) -> bool {
        self.range_tombstones.len() > 0
    }

    #[inline]
    pub fn is_range_cleared(&self, key: &[u8]) -> bool {
        self.has_range_tombstones() && self.range_tombstones.rank(key) % 2 == 1
    }

    /// The span of the range tombstones that a scan in `direction` is in at `key`.
    pub fn find_tombstone_span(&self, key: &[u8], direction: Direction) -> TombstoneSpan {
        let rank = self.range_tombstones.rank(key);
        let edge = direction.order_bounds(rank.checked_sub(1), Some(rank)).1;
        TombstoneSpan::new(rank % 2 == 1, edge.and_then(|edge| self.range_tombstones.get(edge)))
    }

    pub fn list_cleared_ranges(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        (0..).map_while(|i| {
            self.range_tombstones.get(2 * i).zip(self.range_tombstones.get(2 * i + 1))
        })
    }

    /// The bytes of the partitions that start within a range. This needs no I/O.
    pub fn estimate_range_bytes(&self, begin: &[u8], end: &[u8]) -> u64 {
        let offset = |key| {
            let partition = self.partitions.get(self.separators.rank(key));
            partition.map_or(self.metadata.index_offset, |partition| partition.blocks.start)
        };
        offset(end).saturating_sub(offset(begin))
    }

    /// Reports where a range's bytes are: by partitions of up to `granularity_bytes` bytes,
    /// otherwise by blocks.
    pub fn sample(
        self: &Arc<Self>,
        range: Range<&[u8]>,
        granularity_bytes: u64,
        mut report: impl FnMut(&[u8], u64),
    ) -> Result<()> {
        let inside = |key: &&[u8]| range.contains(key);
        for number in
            self.separators.rank(range.start).saturating_sub(1)..self.separators.rank(range.end)
        {
            let Range { start, end } = self.partitions[number].blocks;
            let next = self.separators.get(number + 1).unwrap_or(&self.last_key);
            match self.separators.get(number).filter(inside) {
                Some(separator) if inside(&next) && end - start <= granularity_bytes => {
                    report(separator, end - start)
                }
                _ => {
                    let index = self.load_index(number, CachePolicy::Keep)?;
                    for block in 0..index.len() {
                        if let Some(separator) = index.separators.get(block).filter(inside) {
                            let extent = index.extent(block);
                            report(separator, extent.end - extent.start);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn record_cache_hits(&self, count: usize) {
        self.cache.hits.fetch_add(count as u64, Relaxed);
    }

    /// A partition's index, from the cache or the file.
    #[inline]
    pub(super) fn load_index(
        self: &Arc<Self>,
        partition: usize,
        cache_policy: CachePolicy,
    ) -> Result<MappedRwLockReadGuard<'_, PartitionIndex>> {
        let cached =
            RwLockReadGuard::try_map(self.partitions[partition].index.read(), Option::as_ref);
        let index = cached.or_else(|absent| {
            drop(absent);
            self.read_index(partition)
        })?;
        if cache_policy == CachePolicy::Keep {
            index.used.set();
        }
        Ok(index)
    }

    #[cold]
    fn read_index(
        self: &Arc<Self>,
        number: usize,
    ) -> Result<MappedRwLockReadGuard<'_, PartitionIndex>> {
        self.cache.evict_to_capacity();
        let partition = &self.partitions[number];
        let offset = partition.blocks.end;
        let index = verify_checksum(&self.file.read(offset..partition.end)?, self.seed ^ offset)
            .and_then(|bytes| PartitionIndex::decode(bytes, &partition.blocks, &self.cache))
            .ok_or_else(|| invalid_part_error(&self.file, "partition index", offset))?;
        let mut slot = partition.index.write();
        if slot.is_none() {
            *slot = Some(index);
            self.cache.track(Arc::<Self>::downgrade(self), number);
        }
        let slot = RwLockWriteGuard::downgrade(slot);
        Ok(RwLockReadGuard::map(slot, |slot| slot.as_ref().expect("just filled")))
    }

    /// Counts a miss of block `number`, and decides whether the block will be cached.
    ///
    /// A full cache admits a block only at its second miss between two sweeps. So a scan evicts
    /// little, and most reads of data far larger than the cache pay for no eviction.
    pub(super) fn record_miss(
        &self,
        index: &PartitionIndex,
        (partition, number): (usize, usize),
        cache_policy: CachePolicy,
    ) -> BlockMiss {
        let is_admitted = cache_policy == CachePolicy::Keep && {
            self.cache.misses.fetch_add(1, Relaxed);
            self.cache.has_free_space() || index.record_miss(number)
        };
        BlockMiss { partition, number, extent: index.extent(number), is_admitted }
    }

    /// Reads one block from the file, directly into the memory that it keeps.
    #[inline(never)]
    pub(super) fn read_block(&self, miss: BlockMiss) -> Result<Block> {
        let Range { start, end } = miss.extent;
        let mut bytes = Arc::from_iter(std::iter::repeat_n(0, (end - start) as usize));
        self.file.read_into(start, Arc::get_mut(&mut bytes).expect("not yet shared"))?;
        self.decode_block(miss, bytes)
    }

    /// Checks the stored `bytes` of a block, and caches it if it was admitted.
    pub(super) fn decode_block(&self, miss: BlockMiss, bytes: Arc<[u8]>) -> Result<Block> {
        let block = Block::decode(bytes, self.seed ^ miss.extent.start)
            .ok_or_else(|| invalid_part_error(&self.file, "block", miss.extent.start))?;
        if miss.is_admitted {
            self.cache.evict_to_capacity();
            if let Some(index) = &mut *self.partitions[miss.partition].index.write() {
                index.cache_block(miss.number, &block);
            }
        }
        Ok(block)
    }
}

impl Evictable for SsTable {
    fn sweep_partition(&self, partition: usize) -> bool {
        self.partitions[partition].sweep()
    }
}
