//! A super version: the memtables and SSTables that make up the database at one time.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::merging_iterator::{MergingIterator, ScanBounds};
use super::row_sink::RowSink;
use crate::embedded::direction::Direction;
use crate::embedded::format::coding::HashedKey;
use crate::embedded::memtable::table::MemTable;
use crate::embedded::sstable::lookup::LOOKUP_BATCH_SIZE;
use crate::embedded::sstable::table::{CachePolicy, SsTable};
use crate::engine::RangeRequest;
use crate::error::Result;

/// A scan that skips this many consecutive deleted keys inserts a synthetic range tombstone.
const LONG_GAP_KEY_COUNT: usize = 32;

/// The maximum bytes that a batch of lookups reserves for each value.
const TYPICAL_VALUE_BYTES: usize = 1 << 10;

/// A value that a batch of lookups has found.
#[derive(Clone, derive_more::From)]
enum ValueSlot {
    /// Its range in the batch's shared buffer.
    Copied(Range<usize>),
    Owned(Bytes),
}

#[derive(Clone)]
pub struct SuperVersion {
    /// The memtable that commits go into.
    pub active: Arc<MemTable>,
    /// The memtable before it, until it has been flushed.
    pub immutable: Option<Arc<MemTable>>,
    /// Newest first.
    pub sstables: Vec<Arc<SsTable>>,
}

impl SuperVersion {
    /// Newest first.
    #[inline]
    pub fn memtables(&self) -> impl Iterator<Item = &Arc<MemTable>> {
        [&self.active].into_iter().chain(&self.immutable)
    }

    #[inline]
    pub fn get(&self, key: &[u8], version: u64) -> Result<Option<Bytes>> {
        let key = HashedKey::new(key);
        if self.sstables.len() > 1 {
            self.sstables.iter().for_each(|sstable| sstable.prefetch(key));
        }
        if let Some(state) = self.memtables().find_map(|memtable| memtable.get(key, version)) {
            return Ok(state);
        }
        for sstable in &self.sstables {
            if let Some(state) = sstable.get(key, Bytes::copy_from_slice)? {
                return Ok(state);
            }
        }
        Ok(None)
    }

    /// Small values that are looked up together share one allocation.
    pub fn get_many(&self, keys: &[&[u8]], version: u64) -> Result<Vec<Option<Bytes>>> {
        let mut values = Vec::with_capacity(keys.len());
        let (mut hashed, mut results) = (Vec::new(), Vec::new());
        for keys in keys.chunks(LOOKUP_BATCH_SIZE) {
            hashed.clear();
            hashed.extend(keys.iter().map(|key| HashedKey::new(key)));
            results.resize(keys.len(), None);
            let mut copies = Vec::new();
            let mut copy = |value: &[u8]| {
                if value.len() > 4 * TYPICAL_VALUE_BYTES {
                    return ValueSlot::Owned(Bytes::copy_from_slice(value));
                }
                let start = copies.len();
                if start == 0 {
                    copies.reserve(
                        keys.len() * (value.len() + value.len() / 8).min(TYPICAL_VALUE_BYTES),
                    );
                }
                copies.extend_from_slice(value);
                ValueSlot::Copied(start..copies.len())
            };
            for memtable in self.memtables() {
                memtable.get_many(&hashed, version, &mut results, &mut copy);
            }
            for sstable in &self.sstables {
                SsTable::get_many(|_| Some(sstable), &hashed, &mut results, &mut copy)?;
            }
            let copies = Bytes::from(copies);
            values.extend(results.drain(..).map(|slot| match slot?? {
                ValueSlot::Copied(range) => Some(copies.slice(range)),
                ValueSlot::Owned(value) => Some(value),
            }));
        }
        Ok(values)
    }

    /// Reads one batch of a range, and returns whether rows may follow. Long gaps become synthetic
    /// range tombstones while the active memtable is below `max_memtable_bytes`.
    pub fn scan_range<S: RowSink>(
        &self,
        request: RangeRequest<'_>,
        version: u64,
        max_memtable_bytes: usize,
    ) -> Result<(S, bool)> {
        let direction = if request.reverse { Direction::Reverse } else { Direction::Forward };
        let (start, stop) = direction.order_bounds(request.begin, request.end);
        let bounds = ScanBounds { direction, start, stop: Some(stop) };
        let mut iterator = MergingIterator::new(
            self.memtables(),
            version,
            &self.sstables,
            bounds,
            CachePolicy::Keep,
        )?;
        let record_gap = |after: Option<&[u8]>, until: &[u8]| {
            let from = after.map_or_else(|| start.to_vec(), |key| direction.bound_after(key));
            let (begin, end) = direction.order_bounds(&*from, until);
            if self.active.bytes() < max_memtable_bytes {
                self.active.insert_synthetic_tombstone(begin, end, version);
            }
        };

        let is_below_limits = |rows: &S| {
            rows.get_row_count() < request.limit && rows.get_byte_count() <= request.target_bytes
        };

        let (mut rows, mut skipped_count) = (S::default(), 0);
        loop {
            skipped_count += iterator.seek_next()?;

            match iterator.entry().filter(|(key, _)| direction.precedes(key, Some(stop))) {
                Some((_, None)) => skipped_count += 1,
                Some((key, Some(value))) => {
                    if std::mem::take(&mut skipped_count) >= LONG_GAP_KEY_COUNT {
                        record_gap(rows.get_last_key(), &direction.bound_before(key));
                    }
                    if rows.get_row_count() == 0 {
                        rows.reserve(request, key.len() + value.len());
                    }
                    rows.push([key, &[]], value);
                    if is_below_limits(&rows) {
                        iterator.scan_block(stop, |key, value| {
                            rows.push(key, value);
                            is_below_limits(&rows)
                        })?;
                    }
                    rows.set_last_key(|| iterator.entry().expect("a row was just consumed").0);
                    if !is_below_limits(&rows) {
                        return Ok((rows, true));
                    }
                }
                None => {
                    if skipped_count >= LONG_GAP_KEY_COUNT {
                        record_gap(rows.get_last_key(), stop);
                    }
                    return Ok((rows, false));
                }
            }
        }
    }

    /// Samples the keys of `range` in order, each with the size of the adjacent data in one layer.
    ///
    /// A sample represents at most `granularity_bytes`, or else one block.
    pub fn sample(
        &self,
        range: Range<&[u8]>,
        granularity_bytes: u64,
        version: u64,
    ) -> Result<Vec<(Bytes, u64)>> {
        let mut samples = Vec::new();
        let bounds =
            ScanBounds { direction: Direction::Forward, start: range.start, stop: Some(range.end) };
        let mut iterator =
            MergingIterator::new(self.memtables(), version, &[], bounds, CachePolicy::Keep)?;
        let mut sample_bytes = u64::MAX;
        while let Some((key, value)) = iterator.next()? {
            let Some(value) = value else { continue };
            if sample_bytes >= granularity_bytes {
                samples.push((Bytes::copy_from_slice(key), 0));
                sample_bytes = 0;
            }
            sample_bytes += (key.len() + value.len()) as u64;
            samples.last_mut().expect("pushed for the first key").1 = sample_bytes;
        }
        for (age, sstable) in self.sstables.iter().enumerate() {
            sstable.sample(range.clone(), granularity_bytes, |key, bytes| {
                let cleared =
                    self.memtables().any(|memtable| memtable.is_range_cleared(key, version))
                        || self.sstables[..age].iter().any(|newer| newer.is_range_cleared(key));
                samples.extend((!cleared).then(|| (Bytes::copy_from_slice(key), bytes)));
            })?;
        }
        samples.sort();
        Ok(samples)
    }
}
