//! An iterator over one memtable. It copies entries in batches, so that it holds the lock briefly.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use super::arena::SequenceNumber;
use super::table::MemTable;
use crate::embedded::direction::Direction;
use crate::embedded::layer::TombstoneSpan;
use crate::pairs::Pairs;

const MIN_BATCH_SIZE: usize = 8;
const MAX_BATCH_SIZE: usize = 256;
const MAX_BATCH_BYTES: usize = 32 << 10;

pub struct MemTableIterator {
    memtable: Arc<MemTable>,
    sequence: SequenceNumber,
    /// The number of range tombstones at the start. One that
    /// [`MemTable::insert_synthetic_tombstone`] adds later would hide tombstones from this iterator
    /// while the scan still relies on them.
    visible_tombstone_count: usize,
    direction: Direction,
    /// Where the next batch starts, or `None` after the last.
    resume: Option<Vec<u8>>,
    stop: Option<Vec<u8>>,
    rows: Pairs,
    /// For each row, whether it has a value.
    has_value: Vec<bool>,
    index: usize,
    /// How many keys the next batch examines.
    batch_size: usize,
}

impl MemTableIterator {
    pub fn new(
        memtable: &Arc<MemTable>,
        version: u64,
        direction: Direction,
        start: &[u8],
        stop: Option<&[u8]>,
    ) -> Self {
        let mut iterator = Self {
            memtable: memtable.clone(),
            sequence: memtable.to_sequence(version),
            visible_tombstone_count: memtable.contents.read().range_tombstones.len(),
            direction,
            resume: Some(start.to_vec()),
            stop: stop.map(<[u8]>::to_vec),
            rows: Pairs::default(),
            has_value: Vec::new(),
            index: 0,
            batch_size: MIN_BATCH_SIZE,
        };
        iterator.load_batch();
        iterator
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.index == self.rows.len()
    }

    #[inline]
    pub fn entry(&self) -> (&[u8], Option<&[u8]>) {
        let (key, value) = self.rows.at(self.index);
        (key, self.has_value[self.index].then_some(value))
    }

    #[inline]
    pub fn advance(&mut self) {
        self.index += 1;
        if self.is_done() {
            self.load_batch();
        }
    }

    /// Skips every key before `bound`.
    pub fn skip_to(&mut self, bound: &[u8]) {
        while !self.is_done() && self.direction.precedes(self.entry().0, Some(bound)) {
            self.index += 1;
        }
        if self.is_done()
            && let Some(resume) = &mut self.resume
        {
            if self.direction.compare(resume, bound).is_lt() {
                bound.clone_into(resume);
            }
            self.batch_size = MIN_BATCH_SIZE;
            self.load_batch();
        }
    }

    pub fn has_range_tombstones(&self) -> bool {
        self.visible_tombstone_count > 0
    }

    pub fn find_tombstone_span(&self, key: &[u8]) -> TombstoneSpan {
        let contents = self.memtable.contents.read();
        let span =
            contents.range_tombstones.find_span(key, self.sequence, self.visible_tombstone_count);
        TombstoneSpan::new(
            span.cleared.is_some(),
            self.direction.order_bounds(span.low, span.high).1,
        )
    }

    fn load_batch(&mut self) {
        self.rows.clear();
        self.has_value.clear();
        self.index = 0;
        while self.rows.is_empty()
            && let Some(start) = self.resume.take()
        {
            self.resume = self.load_span(&start);
            self.batch_size = (self.batch_size * 4).min(MAX_BATCH_SIZE);
        }
    }

    /// Copies entries from `start` on, within one tombstone span, and returns where to continue.
    fn load_span(&mut self, start: &[u8]) -> Option<Vec<u8>> {
        let Self { direction, sequence, rows, has_value, .. } = self;
        let (direction, stop) = (*direction, self.stop.as_deref());
        let contents = self.memtable.contents.read();
        let (arena, tree) = (&contents.arena, &contents.ordered_index.read().tree);

        let (mut cleared, mut edge) = (0, None);
        if self.visible_tombstone_count > 0 {
            let first = tree.walk(arena, start, direction, 0, Break)?;
            if !direction.precedes(first.key, stop) {
                return None;
            }
            let span = contents.range_tombstones.find_span(
                first.key,
                *sequence,
                self.visible_tombstone_count,
            );
            (cleared, edge) =
                (span.cleared.unwrap_or(0), direction.order_bounds(span.low, span.high).1);
            if first.sequence <= cleared {
                // One tombstone represents all that the traversal skips, so that the scan counts
                // the work.
                rows.push(first.key, &[]);
                has_value.push(false);
            }
        }

        let edge =
            edge.filter(|edge| stop.is_none_or(|stop| direction.compare(edge, stop).is_lt()));
        let mut batch_size = self.batch_size;
        let paused = tree.walk(arena, start, direction, cleared, |newest| {
            if !direction.precedes(newest.key, edge.or(stop)) {
                return Break(None);
            }
            if let Some(entry) =
                arena.find_visible(newest, *sequence).filter(|entry| entry.sequence > cleared)
            {
                rows.push(entry.key, entry.value.unwrap_or_default());
                has_value.push(entry.value.is_some());
            }
            batch_size -= 1;
            let full = batch_size == 0 || rows.byte_len() >= MAX_BATCH_BYTES;
            if full { Break(Some(direction.bound_after(newest.key))) } else { Continue(()) }
        });
        paused.flatten().or_else(|| edge.map(<[u8]>::to_vec))
    }
}
