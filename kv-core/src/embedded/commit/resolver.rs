//! Decides whether a commit read anything that was written after its snapshot.
//!
//! A memtable records when each of its keys was last written, so it serves as the resolver's index.
//! The resolver keeps it after its flush for as long as an older transaction may commit.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::embedded::memtable::table::MemTable;
use crate::error::{Error, Result, code};
use crate::keys::{common_prefix_len, successor};
use crate::pairs::Pairs;

/// How many inactive memtables are kept for exact checks. Older ones are coarsened to ranges.
const EXACT_MEMTABLE_COUNT: usize = 2;
/// The maximum number of keys that one coarse range covers.
const KEYS_PER_COARSE_RANGE: usize = 256;

/// The writes of one memtable.
struct ConflictSegment {
    /// The last version before the segment.
    base: u64,
    memtable: Option<Arc<MemTable>>,
    /// Range clears and explicit write conflicts, oldest first, with their versions.
    ranges: Pairs,
    versions: Vec<u64>,
}

pub struct Resolver {
    /// Oldest first, and never empty until closed.
    segments: VecDeque<ConflictSegment>,
}

impl ConflictSegment {
    fn new(base: u64, memtable: &Arc<MemTable>) -> Self {
        Self {
            base,
            memtable: Some(memtable.clone()),
            ranges: Pairs::default(),
            versions: Vec::new(),
        }
    }

    /// A key in one of `reads` that was written after `version`.
    fn find_conflict(&self, reads: &Pairs, version: u64) -> Option<Vec<u8>> {
        let first_range = self.versions.partition_point(|&written| written <= version);
        let by_range =
            (first_range..self.ranges.len()).find_map(|i| find_overlap(reads, self.ranges.at(i)));
        by_range.or_else(|| self.memtable.as_ref()?.find_key_written_after(reads, version))
    }

    /// Adds ranges that cover the memtable's keys, as if all were written at version `last`.
    ///
    /// That can only add conflicts. A range ends where adjacent keys share the shortest prefix, as
    /// they do at the end of a table.
    fn coarsen_to_ranges(&mut self, memtable: &MemTable, last: u64) {
        let mut keys = Pairs::default();
        let mut add = |keys: &Pairs| {
            let key = |index| keys.at(index).0;
            let prefix_lengths: Vec<_> =
                (1..keys.len()).map(|i| common_prefix_len(key(i - 1), key(i))).collect();
            let mut sorted = prefix_lengths.clone();
            sorted.sort_unstable();
            let typical_prefix_len = sorted.get(sorted.len() / 16).copied().unwrap_or(0);
            let mut first = 0;
            for index in (0..keys.len())
                .filter(|&i| prefix_lengths.get(i).is_none_or(|&n| n < typical_prefix_len))
            {
                self.ranges.push(key(first), &successor(key(index)));
                first = index + 1;
            }
        };
        memtable.for_each_key(|key| {
            keys.push(key, &[]);
            if keys.len() == KEYS_PER_COARSE_RANGE {
                add(&keys);
                keys.clear();
            }
        });
        add(&keys);
        self.versions.resize(self.ranges.len(), last);
    }
}

/// A key that is both in a range and in one of the disjoint ascending `reads`.
fn find_overlap(reads: &Pairs, (begin, end): (&[u8], &[u8])) -> Option<Vec<u8>> {
    let (mut low, mut high) = (0, reads.len());
    while low < high {
        let middle = low.midpoint(high);
        match reads.at(middle) {
            (_, read_end) if read_end <= begin => low = middle + 1,
            (read_begin, _) if read_begin >= end => high = middle,
            (read_begin, _) => return Some(read_begin.max(begin).to_vec()),
        }
    }
    None
}

impl Resolver {
    /// A resolver for snapshots from `version` on, whose later writes go into `memtable`.
    pub fn new(version: u64, memtable: &Arc<MemTable>) -> Self {
        Self { segments: [ConflictSegment::new(version, memtable)].into() }
    }

    pub fn check(&self, reads: &Pairs, version: u64) -> Result<()> {
        for segment in self.segments.iter().rev() {
            if let Some(key) = segment.find_conflict(reads, version) {
                return Err(Error::conflict(Some(&key)));
            }
            if segment.base <= version {
                return Ok(());
            }
        }
        Err(Error::coded(
            code::TRANSACTION_TOO_OLD,
            format!("read version {version} is too old to commit"),
        ))
    }

    fn newest_segment_mut(&mut self) -> &mut ConflictSegment {
        self.segments.back_mut().expect("the newest segment is never removed")
    }

    /// Records a write to a range, which the memtable does not index.
    pub fn add_range(&mut self, begin: &[u8], end: &[u8], version: u64) {
        let segment = self.newest_segment_mut();
        segment.ranges.push(begin, end);
        segment.versions.push(version);
    }

    /// Looks up the writes after `version` in `memtable`.
    pub fn rotate(&mut self, version: u64, memtable: &Arc<MemTable>) {
        self.segments.push_back(ConflictSegment::new(version, memtable));
    }

    /// Removes the segments that no snapshot from `oldest` on needs, and bounds the memory of the
    /// rest.
    ///
    /// Returns the removed memtables, so that the caller can free them after releasing the lock.
    pub fn remove_before(&mut self, oldest: u64) -> Vec<Arc<MemTable>> {
        let mut removed = Vec::new();
        while self.segments.get(1).is_some_and(|next| next.base <= oldest) {
            removed.extend(self.segments.pop_front().and_then(|segment| segment.memtable));
        }
        for index in 0..self.segments.len().saturating_sub(1 + EXACT_MEMTABLE_COUNT) {
            let last = self.segments[index + 1].base;
            let segment = &mut self.segments[index];
            if let Some(memtable) = segment.memtable.take() {
                segment.coarsen_to_ranges(&memtable, last);
                removed.push(memtable);
            }
        }
        removed
    }

    pub fn close(&mut self) {
        self.segments.clear();
    }
}
