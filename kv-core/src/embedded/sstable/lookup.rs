//! Point reads of an SSTable.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::RwLockReadGuard;

use super::block::Block;
use super::table::{CachePolicy, SsTable};
use crate::embedded::format::coding::HashedKey;
use crate::embedded::layer::LookupResult;
use crate::error::Result;

/// How many keys [`SsTable::get_many`] takes at once: about as many loads as a processor overlaps.
pub const LOOKUP_BATCH_SIZE: usize = 32;

/// The size of the tags and offsets of a block of short entries, such as those of a secondary
/// index.
const LONG_HEADER_BYTES: usize = 320;

#[inline]
fn find<V: From<Bytes>>(
    block: &Block,
    key: HashedKey<'_>,
    copy: impl FnOnce(&[u8]) -> V,
) -> LookupResult<V> {
    let value = block.entries().get(key)?;
    Some(value.map(|value| block.share(value).map_or_else(|| copy(value), V::from)))
}

impl SsTable {
    /// Prefetches the part of the filter that [`SsTable::get`] will need.
    #[inline]
    pub fn prefetch(&self, key: HashedKey<'_>) {
        if let Some(partition) = self.find_partition(key.key)
            && let Some(index) = &*self.partitions[partition].index.read()
        {
            index.filter.prefetch(key.hash);
        }
    }

    #[inline]
    pub fn get<V: From<Bytes>>(
        self: &Arc<Self>,
        key: HashedKey<'_>,
        copy: impl FnOnce(&[u8]) -> V,
    ) -> Result<LookupResult<V>> {
        let mut found = None;
        if let Some(partition) = self.find_partition(key.key) {
            let index = self.load_index(partition, CachePolicy::Keep)?;
            if index.filter.may_contain(key.hash) {
                let number = index.find_block(index.find_candidates(key.key), key.key);
                found = if let Some(block) = index.get_cached_block(number) {
                    block.prefetch(0..LONG_HEADER_BYTES);
                    self.record_cache_hits(1);
                    find(block, key, copy)
                } else {
                    let miss = self.record_miss(&index, (partition, number), CachePolicy::Keep);
                    drop(index);
                    find(&self.read_block(miss)?, key, copy)
                };
            }
        }
        Ok(found.or_else(|| self.is_range_cleared(key.key).then_some(None)))
    }

    /// Like [`SsTable::get`], for each key whose result is still `None`, in the SSTable that
    /// `find_sstable` returns for it.
    ///
    /// Each phase runs for all keys before the next, so that their cache misses overlap.
    pub fn get_many<'a, V: From<Bytes>>(
        find_sstable: impl Fn(&[u8]) -> Option<&'a Arc<Self>>,
        keys: &[HashedKey<'_>],
        results: &mut [LookupResult<V>],
        mut copy: impl FnMut(&[u8]) -> V,
    ) -> Result<()> {
        let (mut indexes, mut uncached) = (Vec::with_capacity(keys.len()), Vec::new());
        let (mut cleared, mut last_sstable) = (Vec::new(), None);
        for (position, key) in
            keys.iter().enumerate().filter(|&(position, _)| results[position].is_none())
        {
            let Some(sstable) = find_sstable(key.key) else { continue };
            last_sstable = Some(sstable);
            cleared.extend(sstable.is_range_cleared(key.key).then_some(position));
            let Some(partition) = sstable.find_partition(key.key) else { continue };
            // Holding several of these locks is safe only because none is waited for.
            let guard = sstable.partitions[partition].index.try_read();
            match guard.and_then(|guard| RwLockReadGuard::try_map(guard, Option::as_ref).ok()) {
                Some(index) => {
                    index.used.set();
                    index.filter.prefetch(key.hash);
                    indexes.push((position, index));
                }
                None => uncached.push(position),
            }
        }
        let mut candidates = Vec::with_capacity(indexes.len());
        for (position, index) in &indexes {
            let key = keys[*position];
            if index.filter.may_contain(key.hash) {
                candidates.push((*position, index, index.find_candidates(key.key)));
            }
        }
        let mut blocks = Vec::with_capacity(candidates.len());
        for (position, index, candidates) in candidates {
            match index.get_cached_block(index.find_block(candidates, keys[position].key)) {
                Some(block) => {
                    block.prefetch_header();
                    blocks.push((position, block));
                }
                None => uncached.push(position),
            }
        }
        blocks.iter().for_each(|&(position, block)| block.entries().prefetch_entry(keys[position]));
        last_sstable.inspect(|sstable| sstable.record_cache_hits(blocks.len()));
        for (position, block) in blocks {
            results[position] = find(block, keys[position], &mut copy);
        }
        drop(indexes);

        for position in uncached {
            if let Some(sstable) = find_sstable(keys[position].key) {
                results[position] = sstable.get(keys[position], &mut copy)?;
            }
        }
        for position in cleared {
            results[position].get_or_insert(None);
        }
        Ok(())
    }

    #[inline]
    fn find_partition(&self, key: &[u8]) -> Option<usize> {
        self.separators.rank(key).checked_sub(1)
    }
}
