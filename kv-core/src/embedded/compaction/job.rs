//! Writes one SSTable that replaces the immutable memtable, consecutive SSTables, or both.

use std::ops::Range;
use std::sync::Arc;

use crate::embedded::memtable::table::MemTable;
use crate::embedded::read::merging_iterator::{MergingIterator, ScanBounds};
use crate::embedded::read::snapshot_manager::SnapshotManager;
use crate::embedded::sstable::builder::SsTableBuilder;
use crate::embedded::sstable::table::{CachePolicy, SsTable};
use crate::embedded::version_set::{VersionEdit, VersionSet};
use crate::error::Result;
use crate::pairs::Pairs;

pub struct CompactionJob {
    /// The immutable memtable, with its last version. Any inputs are then the newest SSTables.
    memtable: Option<(Arc<MemTable>, u64)>,
    pub inputs: Vec<Arc<SsTable>>,
    /// Whether older SSTables remain, so that the output must keep its tombstones.
    has_older_sstables: bool,
    iterator: MergingIterator,
    builder: SsTableBuilder,
}

impl CompactionJob {
    pub fn begin(
        versions: &VersionSet,
        memtable: Option<(Arc<MemTable>, u64)>,
        sstables: &[Arc<SsTable>],
        input_range: Range<usize>,
    ) -> Result<Self> {
        let (has_older_sstables, inputs) =
            (input_range.end < sstables.len(), sstables[input_range].to_vec());
        let (memtables, version) =
            memtable.as_ref().map_or((None, 0), |(memtable, version)| (Some(memtable), *version));
        let iterator = MergingIterator::new(
            memtables,
            version,
            &inputs,
            ScanBounds::UNBOUNDED,
            CachePolicy::Bypass,
        )?;
        Ok(Self {
            memtable,
            inputs,
            has_older_sstables,
            iterator,
            builder: versions.create_sstable_builder()?,
        })
    }

    /// Processes about `target_bytes` of input. Returns true once all input is processed.
    pub fn advance(&mut self, target_bytes: usize) -> Result<bool> {
        let mut bytes = 0;
        while bytes < target_bytes {
            let Some((key, value)) = self.iterator.next()? else { return Ok(true) };
            if value.is_some() || self.has_older_sstables {
                self.builder.push(key, value)?;
            }
            bytes += key.len() + value.map_or(0, <[u8]>::len);
        }
        Ok(false)
    }

    pub fn finish(mut self, versions: &VersionSet, snapshots: &SnapshotManager) -> Result<()> {
        let (memtable, flushed_version) = self.memtable.unzip();
        let memtable_ranges =
            memtable.map_or_else(Pairs::default, |memtable| memtable.list_cleared_ranges());
        let sstable_ranges = self.inputs.iter().flat_map(|sstable| sstable.list_cleared_ranges());
        let mut range_tombstones: Vec<_> = memtable_ranges
            .iter()
            .chain(sstable_ranges)
            .filter(|_| self.has_older_sstables)
            .collect();
        range_tombstones.sort();
        let sstable = self.builder.finish(&range_tombstones.into_iter().collect())?;
        let edit = VersionEdit { flushed_version, sstables: &self.inputs };
        versions.install(sstable, edit, snapshots)
    }
}
