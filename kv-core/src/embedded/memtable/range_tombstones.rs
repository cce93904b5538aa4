//! The range tombstones of a memtable, as of any sequence number.
//!
//! A map of bounds divides the keys into spans, each with the newest tombstone that covers it. A
//! new tombstone keeps the spans that it shadows, for readers at older sequence numbers.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use super::arena::SequenceNumber;
use crate::pairs::Pairs;

/// The map's own memory for one bound, roughly.
const BOUND_BYTES: usize = 64;

/// An index into `RangeTombstones::tombstones`, or `None` where nothing was cleared.
type TombstoneId = Option<u32>;

struct Tombstone {
    sequence: SequenceNumber,
    /// The spans that this tombstone replaced, by their lower bounds.
    shadowed_spans: Vec<(Box<[u8]>, TombstoneId)>,
}

/// Keys that were all last cleared at the same sequence number, or never.
pub struct Span<'a> {
    pub cleared: Option<SequenceNumber>,
    pub low: Option<&'a [u8]>,
    pub high: Option<&'a [u8]>,
}

#[derive(Default)]
pub struct RangeTombstones {
    bounds: BTreeMap<Box<[u8]>, TombstoneId>,
    tombstones: Vec<Tombstone>,
    /// The highest bound. A store's metadata sorts first, so this spares its records a search.
    end: Vec<u8>,
    bytes: usize,
}

impl RangeTombstones {
    /// Adds a tombstone that is at least as new as all that it overlaps.
    pub fn insert(&mut self, begin: &[u8], end: &[u8], sequence: SequenceNumber) {
        if *end > *self.end {
            end.clone_into(&mut self.end);
        }
        for bound in [end, begin] {
            let tombstone_id = self.find_floor(bound).1;
            self.bounds.insert(bound.into(), tombstone_id);
        }
        let shadowed_spans =
            self.bounds.extract_if(Box::from(begin)..Box::from(end), |_, _| true).collect();
        self.bounds.insert(begin.into(), Some(self.tombstones.len() as u32));
        self.tombstones.push(Tombstone { sequence, shadowed_spans });
        self.bytes += 2 * begin.len() + end.len() + 4 * BOUND_BYTES;
    }

    fn find_floor(&self, key: &[u8]) -> (Option<&[u8]>, TombstoneId) {
        let floor = self.bounds.range::<[u8], _>((Unbounded, Included(key))).next_back();
        floor.map_or((None, None), |(low, &tombstone_id)| (Some(low), tombstone_id))
    }

    /// The span around `key`, for a reader at `sequence` that sees the first `visible_count`
    /// tombstones.
    pub fn find_span(
        &self,
        key: &[u8],
        sequence: SequenceNumber,
        visible_count: usize,
    ) -> Span<'_> {
        let above = self.bounds.range::<[u8], _>((Excluded(key), Unbounded)).next();
        self.find_visible_span(above.map(|(high, _)| &**high), key, sequence, visible_count)
    }

    /// The sequence number of the newest tombstone that covers `key` as of `sequence`.
    #[inline]
    pub fn find_covering_sequence(
        &self,
        key: &[u8],
        sequence: SequenceNumber,
    ) -> Option<SequenceNumber> {
        if self.tombstones.is_empty() || *key >= *self.end {
            None
        } else {
            self.find_visible_span(None, key, sequence, self.len()).cleared
        }
    }

    fn find_visible_span<'a>(
        &'a self,
        mut high: Option<&'a [u8]>,
        key: &[u8],
        sequence: SequenceNumber,
        visible_count: usize,
    ) -> Span<'a> {
        let (mut low, mut tombstone_id) = self.find_floor(key);
        loop {
            let tombstone = tombstone_id.map(|index| &self.tombstones[index as usize]);
            let is_invisible = |tombstone: &&Tombstone| {
                tombstone.sequence > sequence || tombstone_id >= Some(visible_count as u32)
            };
            let Some(Tombstone { shadowed_spans, .. }) = tombstone.filter(is_invisible) else {
                return Span { cleared: tombstone.map(|tombstone| tombstone.sequence), low, high };
            };
            let next = shadowed_spans.partition_point(|(low, _)| **low <= *key);
            low = low.max(Some(&shadowed_spans[next - 1].0));
            high = high.into_iter().chain(shadowed_spans.get(next).map(|(high, _)| &**high)).min();
            tombstone_id = shadowed_spans[next - 1].1;
        }
    }

    /// Whether a tombstone after `sequence` overlaps the range.
    pub fn has_newer_overlap(&self, begin: &[u8], end: &[u8], sequence: SequenceNumber) -> bool {
        let inside = self.bounds.range::<[u8], _>((Included(begin), Excluded(end)));
        let tombstone_ids =
            inside.map(|(_, &tombstone_id)| tombstone_id).chain([self.find_floor(begin).1]);
        tombstone_ids.flatten().any(|index| self.tombstones[index as usize].sequence > sequence)
    }

    /// Every cleared range, in order.
    pub fn list_ranges(&self) -> Pairs {
        let spans = self.bounds.iter().zip(self.bounds.keys().skip(1));
        spans.filter_map(|((low, tombstone_id), high)| tombstone_id.map(|_| (low, high))).collect()
    }

    /// The ranges that are cleared as of `sequence`, in order.
    pub fn list_ranges_at(&self, sequence: SequenceNumber) -> Pairs {
        let find_span = |key| self.find_span(key, sequence, self.len());
        let spans = std::iter::successors(Some(find_span(&[])), |span| span.high.map(find_span));
        spans.filter_map(|span| span.cleared.and(span.low.zip(span.high))).collect()
    }

    pub fn len(&self) -> usize {
        self.tombstones.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
