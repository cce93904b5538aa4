//! One ordered scan over memtables and SSTables, in which newer layers hide older ones.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::embedded::direction::Direction;
use crate::embedded::layer::TombstoneSpan;
use crate::embedded::memtable::iterator::MemTableIterator;
use crate::embedded::memtable::table::MemTable;
use crate::embedded::sstable::iterator::SsTableIterator;
use crate::embedded::sstable::table::{CachePolicy, SsTable};
use crate::error::Result;

/// A key with its value, or with `None` for a tombstone.
pub type Entry<'a> = (&'a [u8], Option<&'a [u8]>);

/// After this many consecutive keys from one iterator, `scan_block` is worth its binary searches.
const MIN_CONSECUTIVE_COUNT: usize = 4;

enum LayerIterator {
    MemTable(MemTableIterator),
    SsTable(SsTableIterator),
}

impl LayerIterator {
    #[inline]
    fn is_done(&self) -> bool {
        match self {
            Self::MemTable(iterator) => iterator.is_done(),
            Self::SsTable(iterator) => iterator.is_done(),
        }
    }

    #[inline]
    fn entry(&self) -> Entry<'_> {
        match self {
            Self::MemTable(iterator) => iterator.entry(),
            Self::SsTable(iterator) => (iterator.key(), iterator.value()),
        }
    }

    #[inline]
    fn key(&self) -> &[u8] {
        match self {
            Self::MemTable(iterator) => iterator.entry().0,
            Self::SsTable(iterator) => iterator.key(),
        }
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        match self {
            Self::MemTable(iterator) => iterator.advance(),
            Self::SsTable(iterator) => iterator.advance()?,
        }
        Ok(())
    }

    fn skip_to(&mut self, bound: &[u8]) -> Result<()> {
        match self {
            Self::MemTable(iterator) => iterator.skip_to(bound),
            Self::SsTable(iterator) => iterator.skip_to(bound)?,
        }
        Ok(())
    }

    fn find_tombstone_span(&self, key: &[u8]) -> TombstoneSpan {
        match self {
            Self::MemTable(iterator) => iterator.find_tombstone_span(key),
            Self::SsTable(iterator) => iterator.find_tombstone_span(key),
        }
    }
}

/// The part of the keys to scan, from one bound towards another.
#[derive(Clone, Copy)]
pub struct ScanBounds<'a> {
    pub direction: Direction,
    pub start: &'a [u8],
    pub stop: Option<&'a [u8]>,
}

impl ScanBounds<'_> {
    pub const UNBOUNDED: Self = Self { direction: Direction::Forward, start: &[], stop: None };
}

/// Yields each key's newest entry, tombstones included, unless a newer layer's range tombstone
/// covers it. It may continue past [`ScanBounds::stop`], with entries missing.
pub struct MergingIterator {
    direction: Direction,
    /// Newest first.
    iterators: Vec<LayerIterator>,
    /// The iterators that are not done, by their keys, the newer first where those are equal.
    order: SmallVec<usize, 8>,
    /// Whether the first two iterators in `order` may be at the same key.
    may_be_tied: bool,
    /// The iterators whose layers have range tombstones, each with its last span.
    tombstone_spans: Vec<(usize, Option<TombstoneSpan>)>,
    /// Whether the first iterator's entry has been yielded.
    has_yielded: bool,
    /// For how many keys in a row that iterator has stayed first.
    consecutive_count: usize,
}

impl MergingIterator {
    /// Both `memtables` and `sstables` come newest first.
    pub fn new<'a>(
        memtables: impl IntoIterator<Item = &'a Arc<MemTable>>,
        version: u64,
        sstables: &[Arc<SsTable>],
        bounds: ScanBounds<'_>,
        cache_policy: CachePolicy,
    ) -> Result<Self> {
        let ScanBounds { direction, start, stop } = bounds;
        let mut merged = Self {
            direction,
            iterators: Vec::with_capacity(sstables.len() + 2),
            order: SmallVec::new(),
            may_be_tied: true,
            tombstone_spans: Vec::new(),
            has_yielded: false,
            consecutive_count: 0,
        };
        for memtable in memtables.into_iter().filter(|memtable| memtable.bytes() > 0) {
            let iterator = MemTableIterator::new(memtable, version, direction, start, stop);
            let has_range_tombstones = iterator.has_range_tombstones();
            merged.add(LayerIterator::MemTable(iterator), has_range_tombstones);
        }
        for sstable in sstables {
            let iterator = SsTableIterator::new(sstable, direction, start, stop, cache_policy)?;
            merged.add(LayerIterator::SsTable(iterator), sstable.has_range_tombstones());
        }
        Ok(merged)
    }

    fn add(&mut self, iterator: LayerIterator, has_range_tombstones: bool) {
        let index = self.iterators.len();
        self.iterators.push(iterator);
        self.tombstone_spans.extend(has_range_tombstones.then_some((index, None)));
        self.order.insert(0, index);
        self.reorder(0);
        self.may_be_tied = true;
    }

    /// Restores the order after the iterator at `order[position]` has advanced.
    #[inline]
    fn reorder(&mut self, mut position: usize) {
        let moved = self.order[position];
        self.may_be_tied = true;
        if self.iterators[moved].is_done() {
            self.order.remove(position);
            return;
        }
        while let Some(&next) = self.order.get(position + 1) {
            let order =
                self.direction.compare(self.iterators[moved].key(), self.iterators[next].key());
            if order.then(moved.cmp(&next)).is_lt() {
                self.may_be_tied = position > 0 || order.is_eq();
                return;
            }
            self.order.swap(position, position + 1);
            position += 1;
        }
    }

    /// Moves to the next key and returns it.
    #[inline]
    pub fn next(&mut self) -> Result<Option<Entry<'_>>> {
        self.seek_next()?;
        Ok(self.entry())
    }

    /// The current entry.
    #[inline]
    pub fn entry(&self) -> Option<Entry<'_>> {
        self.order.first().map(|&first| self.iterators[first].entry())
    }

    /// Moves to the next key, and returns how many range tombstones it skipped.
    #[inline]
    pub fn seek_next(&mut self) -> Result<usize> {
        if self.has_yielded {
            let first = self.order[0];
            while self.may_be_tied
                && let Some(&second) = self.order.get(1)
                && self.iterators[second].key() == self.iterators[first].key()
            {
                self.iterators[second].advance()?;
                self.reorder(1);
            }
            self.iterators[first].advance()?;
            self.reorder(0);
            self.consecutive_count =
                if self.order.first() == Some(&first) { self.consecutive_count + 1 } else { 0 };
        }
        let mut skip_count = 0;
        while !self.tombstone_spans.is_empty() && self.skip_if_cleared()? {
            skip_count += 1;
        }
        self.has_yielded = !self.order.is_empty();
        Ok(skip_count)
    }

    /// Passes the following rows to `consume_row`, each key as a prefix and a suffix, while it
    /// returns true and they need no merging. The last consumed row becomes the current entry.
    ///
    /// That saves most of the work of [`MergingIterator::seek_next`] where only one SSTable has
    /// keys.
    #[inline]
    pub fn scan_block(
        &mut self,
        stop: &[u8],
        consume_row: impl FnMut([&[u8]; 2], &[u8]) -> bool,
    ) -> Result<()> {
        if self.consecutive_count < MIN_CONSECUTIVE_COUNT
            || (self.may_be_tied && self.order.len() > 1)
        {
            return Ok(());
        }
        let first = self.order[0];
        let (first_iterator, next_smallest_key) = match self.order.get(1) {
            None => (&mut self.iterators[first], None),
            Some(&second) => {
                let both = self.iterators.get_disjoint_mut([first, second]);
                let [first_iterator, second_iterator] =
                    both.expect("no iterator is in `order` twice");
                (first_iterator, Some(second_iterator.key()))
            }
        };
        let LayerIterator::SsTable(first_iterator) = first_iterator else { return Ok(()) };
        let newer = self.tombstone_spans.iter().take_while(|(layer, _)| *layer < first);
        let edges = newer.filter_map(|(_, span)| span.as_ref()?.edge.as_deref());
        self.consecutive_count = if next_smallest_key.is_some() {
            MIN_CONSECUTIVE_COUNT / 2
        } else {
            MIN_CONSECUTIVE_COUNT
        };
        first_iterator.scan_block(next_smallest_key, edges.chain([stop]), consume_row)
    }

    /// If a newer layer's range tombstone covers the first iterator's key, moves that iterator past
    /// it.
    fn skip_if_cleared(&mut self) -> Result<bool> {
        let Some(&first) = self.order.first() else { return Ok(false) };
        for (layer, span) in self.tombstone_spans.iter_mut().take_while(|(layer, _)| *layer < first)
        {
            let key = self.iterators[first].key();
            span.take_if(|span| !self.direction.precedes(key, span.edge.as_deref()));
            let span = span.get_or_insert_with(|| self.iterators[*layer].find_tombstone_span(key));
            if let TombstoneSpan { is_cleared: true, edge: Some(edge) } = span {
                self.iterators[first].skip_to(edge)?;
                self.reorder(0);
                return Ok(true);
            }
        }
        Ok(false)
    }
}
