//! The ranges whose stored contents a transaction depends on.

use super::size;
use super::sort::sort_indexes_by_key;
use crate::pairs::Pairs;

/// The least growth of the log that is worth merging before the commit.
const MERGE_AFTER_BYTES: usize = 1 << 20;

/// A log of ranges, merged now and then so that repeated reads take no more memory.
#[derive(Default)]
pub(crate) struct ReadSet {
    log: Pairs,
    merged_size: usize,
}

impl ReadSet {
    #[inline]
    pub(super) fn add_key(&mut self, key: &[u8]) {
        self.add_joined(&[key], &[key, &[0]]);
    }

    #[inline]
    pub(super) fn add_joined(&mut self, begin: &[&[u8]], end: &[&[u8]]) {
        if self.log.is_empty() {
            self.log = Pairs::with_capacity(8, 256);
        }
        self.log.push_joined(begin, end);
        if self.size() > 2 * self.merged_size + MERGE_AFTER_BYTES {
            self.log = self.merged();
            self.merged_size = self.size();
        }
    }

    /// What these ranges count toward the transaction's size, at most.
    pub(super) fn size(&self) -> usize {
        size::conflicts(self.log.len(), self.log.byte_len())
    }

    /// The size when repeats were last removed.
    pub(super) fn merged_size(&self) -> usize {
        self.merged_size
    }

    pub(super) fn merged(&self) -> Pairs {
        merge_ranges(&self.log)
    }

    /// A range that holds `key`.
    pub fn find_range_containing(&self, key: &[u8]) -> Option<(&[u8], &[u8])> {
        self.log.iter().find(|&(begin, end)| begin <= key && key < end)
    }
}

/// The same keys as disjoint ascending ranges.
pub(crate) fn merge_ranges(ranges: &Pairs) -> Pairs {
    if ranges.len() < 2 {
        return ranges.clone();
    }
    let mut merged = Pairs::with_capacity(ranges.len(), ranges.byte_len());
    let order = sort_indexes_by_key(ranges.len(), |index| ranges.at(index).0);
    let mut sorted = order.map(|index| ranges.at(index)).peekable();
    while let Some((begin, mut end)) = sorted.next() {
        while let Some(next) = sorted.next_if(|next| next.0 <= end) {
            end = end.max(next.1);
        }
        merged.push(begin, end);
    }
    merged
}
