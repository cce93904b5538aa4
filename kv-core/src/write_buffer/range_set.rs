//! A set of keys, as disjoint ranges.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use super::scan_range::ScanRange;
use crate::keys::successor;

/// Ranges that neither overlap nor touch. Every method takes a non-empty range.
#[derive(Default)]
pub(crate) struct RangeSet {
    ends_by_begin: BTreeMap<Vec<u8>, Vec<u8>>,
    bytes: usize,
}

impl RangeSet {
    pub fn len(&self) -> usize {
        self.ends_by_begin.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends_by_begin.is_empty()
    }

    /// The bytes in all bounds together.
    pub fn byte_len(&self) -> usize {
        self.bytes
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.ends_by_begin.iter().map(as_slices)
    }

    #[inline]
    pub fn contains(&self, key: &[u8]) -> bool {
        !self.is_empty() && self.find_floor(key).is_some_and(|(_, end)| key < end)
    }

    pub fn insert(&mut self, begin: &[u8], end: &[u8]) {
        let touching = |key| self.find_floor(key).filter(|&(_, end)| key <= end);
        let begin = touching(begin).map_or(begin, |range| range.0).to_vec();
        let end = touching(end).map_or(end, |range| range.1).to_vec();
        self.remove(&begin, &end);
        self.add(begin, end);
    }

    pub fn remove(&mut self, begin: &[u8], end: &[u8]) {
        let hit: Vec<_> = self.overlapping(begin, end).map(|range| range.0.to_vec()).collect();
        for old_begin in hit {
            let old_end = self.ends_by_begin.remove(&old_begin).expect("the range was just found");
            self.bytes -= old_begin.len() + old_end.len();
            if *old_begin < *begin {
                self.add(old_begin, begin.to_vec());
            }
            if *end < *old_end {
                self.add(end.to_vec(), old_end);
            }
        }
    }

    #[inline]
    pub fn remove_key(&mut self, key: &[u8]) {
        if self.contains(key) {
            self.remove(key, &successor(key));
        }
    }

    /// The parts of a range that are not in the set, ascending.
    pub fn find_gaps<'a>(&'a self, begin: &'a [u8], end: &'a [u8]) -> Vec<(&'a [u8], &'a [u8])> {
        let mut gaps = Vec::new();
        let mut from = begin;
        for (covered_begin, covered_end) in self.overlapping(begin, end).chain([(end, end)]) {
            if from < covered_begin {
                gaps.push((from, covered_begin));
            }
            from = covered_end;
        }
        gaps
    }

    /// The first range that a scan of `range` meets, as the bounds where it enters and leaves.
    pub fn find_first_overlap(&self, range: &ScanRange<'_>) -> Option<(&[u8], &[u8])> {
        if self.is_empty() || range.is_empty() {
            return None;
        }
        let mut ranges = self.overlapping(range.begin(), range.end());
        if range.reverse {
            ranges.next_back().map(|(begin, end)| (end, begin))
        } else {
            ranges.next()
        }
    }

    /// Where a scan of `range` leaves the range that it starts in, if it starts in one.
    pub fn find_exit(&self, range: &ScanRange<'_>) -> Option<&[u8]> {
        let (entry, exit) = self.find_first_overlap(range)?;
        (!range.precedes(range.start(), entry)).then_some(exit)
    }

    fn overlapping<'a>(
        &'a self,
        begin: &[u8],
        end: &[u8],
    ) -> impl DoubleEndedIterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let first = self.find_floor(begin).filter(|range| begin < range.1);
        let bounds = (Included(first.map_or(begin, |range| range.0)), Excluded(end));
        self.ends_by_begin.range::<[u8], _>(bounds).map(as_slices)
    }

    /// The last range that begins at or before `key`.
    fn find_floor(&self, key: &[u8]) -> Option<(&[u8], &[u8])> {
        self.ends_by_begin.range::<[u8], _>((Unbounded, Included(key))).next_back().map(as_slices)
    }

    fn add(&mut self, begin: Vec<u8>, end: Vec<u8>) {
        self.bytes += begin.len() + end.len();
        self.ends_by_begin.insert(begin, end);
    }
}

fn as_slices<'a>((begin, end): (&'a Vec<u8>, &'a Vec<u8>)) -> (&'a [u8], &'a [u8]) {
    (begin, end)
}
