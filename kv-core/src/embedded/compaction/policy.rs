//! Size-tiered selection of the SSTables to compact.

use std::ops::Range;
use std::sync::Arc;

use crate::embedded::sstable::table::SsTable;

/// At this many SSTables, flushes stall until a compaction finishes, and so do writers.
pub const MAX_SSTABLE_COUNT: usize = 24;

#[derive(Clone, Copy)]
pub struct CompactionPolicy {
    /// The minimum number of inputs.
    min_merge_width: usize,
    /// An SSTable is compacted with newer ones if it is at most this many times their total size.
    size_ratio: f64,
    /// A full compaction starts once newer SSTables could make this fraction of the oldest
    /// obsolete.
    max_space_amplification: f64,
}

impl CompactionPolicy {
    pub const BUSY: Self =
        Self { min_merge_width: 4, size_ratio: 1.25, max_space_amplification: 0.75 };
    pub const IDLE: Self =
        Self { min_merge_width: 2, size_ratio: 8.0, max_space_amplification: 0.125 };

    /// Picks consecutive inputs among the first `available_count` of `sstables`, newest first.
    pub fn pick_inputs(
        self,
        sstables: &[Arc<SsTable>],
        available_count: usize,
    ) -> Option<Range<usize>> {
        if let [newer @ .., oldest] = sstables
            && available_count == sstables.len()
        {
            let obsolete_bytes: f64 =
                newer.iter().map(|sstable| estimate_obsolete_bytes(sstable, oldest)).sum();
            if obsolete_bytes > self.max_space_amplification * oldest.metadata.size as f64 {
                return Some(0..available_count);
            }
        }
        let similar = (0..available_count).find_map(|first| {
            let mut total_bytes = sstables[first].metadata.size;
            let has_similar_size = |sstable: &&Arc<SsTable>| {
                let max_bytes = self.size_ratio * total_bytes as f64;
                total_bytes += sstable.metadata.size;
                sstable.metadata.size as f64 <= max_bytes
            };
            let count = 1 + sstables[first + 1..available_count]
                .iter()
                .take_while(has_similar_size)
                .count();
            (count >= self.min_merge_width).then_some(first..first + count)
        });
        similar.or((available_count >= MAX_SSTABLE_COUNT / 2).then_some(0..available_count))
    }
}

/// Estimates how many bytes of `older` are obsolete, assuming that `newer` adds no new keys.
fn estimate_obsolete_bytes(newer: &SsTable, older: &SsTable) -> f64 {
    let entry_bytes = older.metadata.size as f64 / older.metadata.entry_count.max(1) as f64;
    let cleared_bytes: f64 = newer
        .list_cleared_ranges()
        .map(|(begin, end)| older.estimate_range_bytes(begin, end) as f64 + entry_bytes)
        .sum();
    newer.metadata.size as f64 + newer.metadata.tombstone_count as f64 * entry_bytes + cleared_bytes
}
