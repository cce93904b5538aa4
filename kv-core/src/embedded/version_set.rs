//! The set of SSTables on disk, which flushes and compactions edit through the manifest.

use std::sync::Arc;

use parking_lot::Mutex;

use super::cache::Cache;
use super::file_system::directory::{Directory, FileName};
use super::format::manifest::{FileMetadata, Manifest};
use super::free_space::check_free_space;
use super::options::Sizes;
use super::read::snapshot_manager::SnapshotManager;
use super::sstable::builder::SsTableBuilder;
use super::sstable::table::SsTable;
use crate::error::Result;

pub struct VersionSet {
    directory: Directory,
    pub sizes: Sizes,
    pub cache: Arc<Cache>,
    /// Locked while the manifest and the super version change, so that they agree.
    manifest: Mutex<Manifest>,
    /// The IDs of unused SSTables, to remove once a manifest without them is durable.
    unused_sstable_ids: Mutex<Vec<u64>>,
}

/// The inputs that a new SSTable replaces.
pub struct VersionEdit<'a> {
    /// The last version of the immutable memtable, if that is an input.
    pub flushed_version: Option<u64>,
    /// Consecutive SSTables.
    pub sstables: &'a [Arc<SsTable>],
}

impl VersionSet {
    pub fn new(directory: Directory, manifest: Manifest, sizes: Sizes, cache: Arc<Cache>) -> Self {
        Self {
            directory,
            sizes,
            cache,
            manifest: Mutex::new(manifest),
            unused_sstable_ids: Mutex::default(),
        }
    }

    pub fn check_free_space(&self, needed_bytes: u64, reserve_count: u64) -> Result<()> {
        check_free_space(&self.directory, self.sizes, needed_bytes, reserve_count)
    }

    /// Whether the free space is less than twice the reserve for deletes.
    pub fn is_disk_nearly_full(&self) -> bool {
        self.check_free_space(0, 2).is_err()
    }

    /// Removes SSTables that no manifest lists. Returns the IDs of those that could not be removed.
    fn remove_sstables(&self, mut ids: Vec<u64>) -> Vec<u64> {
        ids.retain(|&id| self.directory.remove(FileName::SsTable(id)).is_err());
        ids
    }

    pub fn create_sstable_builder(&self) -> Result<SsTableBuilder> {
        let mut manifest = self.manifest.lock();
        manifest.next_sstable_id += 1;
        SsTableBuilder::create(
            &self.directory,
            manifest.salt,
            manifest.next_sstable_id - 1,
            self.sizes,
        )
    }

    /// Records that the WAL is durable up to `version`.
    pub fn record_synced_wal_version(&self, version: u64) -> Result<()> {
        let mut manifest = self.manifest.lock();
        if version <= manifest.synced_wal_version.max(manifest.version) {
            return Ok(());
        }
        Manifest { synced_wal_version: version, ..manifest.clone() }.write(&self.directory)?;
        manifest.synced_wal_version = version;
        Ok(())
    }

    /// Replaces the inputs of `edit` with `sstable`, if any: first on disk, then for readers.
    pub fn install(
        &self,
        sstable: Option<FileMetadata>,
        edit: VersionEdit<'_>,
        snapshots: &SnapshotManager,
    ) -> Result<()> {
        let mut current = self.manifest.lock();
        let mut manifest = current.clone();
        if let Some(version) = edit.flushed_version {
            (manifest.version, manifest.generation) = (version, manifest.generation + 1);
        }
        let first = edit.sstables.first().map_or(0, |newest| {
            let position =
                manifest.sstables.iter().position(|metadata| *metadata == newest.metadata);
            position.expect("an SSTable is the input of one job at a time")
        });
        let replaced = first..first + edit.sstables.len();
        let obsolete: Vec<_> = manifest.sstables.splice(replaced.clone(), sstable).collect();
        let open = |metadata| SsTable::open(&self.directory, manifest.salt, metadata, &self.cache);
        let new_ids = || sstable.iter().map(|metadata| metadata.id).collect::<Vec<_>>();
        let opened = manifest.stage(&self.directory).and_then(|()| sstable.map(open).transpose());
        let opened = opened.inspect_err(|_| drop(self.remove_sstables(new_ids())))?;
        // After this failure the manifest on disk may list the new SSTable, so its file must stay.
        Manifest::publish_staged(&self.directory)
            .inspect_err(|_| self.unused_sstable_ids.lock().extend(new_ids()))?;
        *current = manifest;
        snapshots.install_super_version(|super_version| {
            super_version.immutable.take_if(|_| edit.flushed_version.is_some());
            super_version.sstables.splice(replaced, opened);
        })?;
        let mut unused_ids = std::mem::take(&mut *self.unused_sstable_ids.lock());
        drop(current);
        unused_ids.extend(obsolete.iter().map(|metadata| metadata.id));
        let remaining_ids = self.remove_sstables(unused_ids);
        self.unused_sstable_ids.lock().extend(remaining_ids);
        Ok(())
    }
}
