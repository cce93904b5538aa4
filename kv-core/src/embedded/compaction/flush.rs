//! The flush: writes the immutable memtable to an SSTable, which frees its memory and WAL segment.

use super::job::CompactionJob;
use crate::embedded::read::snapshot_manager::SnapshotManager;
use crate::embedded::version_set::VersionSet;
use crate::error::Result;

/// Flushes the immutable memtable. Returns false if there is none.
///
/// With `may_include_sstables`, which requires the compactor's lock, the output also replaces all
/// SSTables if they total at most one memtable. A manual compaction then writes the data only once.
pub fn flush_memtable(
    versions: &VersionSet,
    snapshots: &SnapshotManager,
    may_include_sstables: bool,
) -> Result<bool> {
    let super_version = snapshots.clone_super_version()?;
    let (Some(memtable), sstables) = (super_version.immutable, super_version.sstables) else {
        return Ok(false);
    };
    let sstable_bytes: u64 = sstables.iter().map(|sstable| sstable.metadata.size).sum();
    let includes_sstables =
        may_include_sstables && sstable_bytes <= versions.sizes.memtable_bytes() as u64;
    let input_range = 0..if includes_sstables { sstables.len() } else { 0 };

    let memtable = Some((memtable, super_version.active.base()));
    let mut job = CompactionJob::begin(versions, memtable, &sstables, input_range)?;
    while !job.advance(versions.sizes.partition_bytes())? {}
    job.finish(versions, snapshots)?;
    Ok(true)
}
