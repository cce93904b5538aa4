//! A snapshot: a version, and a super version that is released when the snapshot expires.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::RwLock;

use super::row_sink::{RowCounter, RowSink};
use super::super_version::SuperVersion;
use crate::embedded::file_system::non_blocking::try_without_blocking;
use crate::engine::reply::Reply;
use crate::engine::{Batch, RangeCount, RangeRequest, Snapshot};
use crate::env::Env;
use crate::error::{Error, Result, code};
use crate::limits;
use crate::mutation::Versionstamp;
use crate::pairs::Pairs;
use crate::runtime::spawn_blocking;

/// What all snapshots of one engine have in common, and those of no other.
pub struct SnapshotContext {
    pub env: Env,
    /// The size at which a memtable is full.
    pub memtable_bytes: usize,
}

/// The super version that all snapshots share until the next memtable switch, flush or compaction.
pub struct SharedSuperVersion {
    pub context: Arc<SnapshotContext>,
    /// No snapshot of this super version has a lower version.
    pub min_version: u64,
    /// After `release`, the error for readers.
    super_version: RwLock<Result<SuperVersion>>,
}

impl SharedSuperVersion {
    pub fn new(
        context: &Arc<SnapshotContext>,
        min_version: u64,
        super_version: SuperVersion,
    ) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            min_version,
            super_version: RwLock::new(Ok(super_version)),
        })
    }

    #[inline]
    pub fn read<T>(&self, read: impl FnOnce(&SuperVersion) -> Result<T>) -> Result<T> {
        read(self.super_version.read().as_ref().map_err(Error::clone)?)
    }

    /// Frees the memtables and SSTables, even if a reader never drops its snapshot.
    pub fn release(&self, error: Error) {
        let super_version = std::mem::replace(&mut *self.super_version.write(), Err(error));
        drop(super_version);
    }
}

#[derive(Clone)]
pub struct EmbeddedSnapshot {
    pub shared: Arc<SharedSuperVersion>,
    pub version: u64,
    pub metadata_version: Option<Versionstamp>,
    /// When the snapshot was taken, or `None` if it never expires.
    pub created_at: Option<Duration>,
    /// Set if the snapshot includes commits that were not yet durable.
    pub speculation_epoch: Option<u64>,
}

/// What validating a commit needs from its snapshot.
#[derive(Clone, Copy)]
pub struct ReadVersion {
    pub version: u64,
    pub speculation_epoch: Option<u64>,
}

pub fn too_old_error() -> Error {
    Error::coded(code::TRANSACTION_TOO_OLD, "the transaction is more than five seconds old")
}

impl EmbeddedSnapshot {
    #[inline]
    pub fn check_age(&self) -> Result<()> {
        let expired =
            |created_at| self.shared.context.env.clock().coarse_now() > created_at + limits::WINDOW;
        if self.created_at.is_some_and(expired) { Err(too_old_error()) } else { Ok(()) }
    }

    #[inline]
    pub fn read<T>(&self, read: impl FnOnce(&SuperVersion) -> Result<T>) -> Result<T> {
        self.check_age()?;
        self.shared.read(read)
    }

    #[inline]
    fn scan_range<S: RowSink>(&self, range: RangeRequest<'_>) -> Result<(S, bool)> {
        let max_memtable_bytes = self.shared.context.memtable_bytes;
        self.read(|super_version| super_version.scan_range(range, self.version, max_memtable_bytes))
    }

    #[inline]
    fn get_value(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.read(|super_version| super_version.get(key, self.version))
    }

    fn get_values(&self, keys: &[&[u8]]) -> Result<Vec<Option<Bytes>>> {
        self.read(|super_version| super_version.get_many(keys, self.version))
    }

    #[inline]
    fn read_range<S: RowSink + 'static, T: Send + 'static>(
        &self,
        range: RangeRequest<'_>,
        convert: fn((S, bool)) -> T,
    ) -> Reply<T> {
        if let Some(result) = try_without_blocking(|| self.scan_range(range)) {
            return result.map(convert).into();
        }
        let RangeRequest { begin, end, reverse, limit, target_bytes } = range;
        self.spawn_read((begin.to_vec(), end.to_vec()), move |snapshot, (begin, end)| {
            let range = RangeRequest { begin: &begin, end: &end, reverse, limit, target_bytes };
            snapshot.scan_range(range).map(convert)
        })
    }

    /// Repeats a read that needs the disk on a thread that may block, which no worker of the
    /// caller's runtime is.
    #[cold]
    fn spawn_read<R: Send + 'static, T: Send + 'static>(
        &self,
        request: R,
        read: impl FnOnce(&Self, R) -> Result<T> + Send + 'static,
    ) -> Reply<T> {
        let snapshot = self.clone();
        Reply::later(spawn_blocking(move || read(&snapshot, request)))
    }

    /// Returns a snapshot of the same version that never expires.
    pub fn to_pinned(&self) -> Result<Self> {
        let super_version = self.shared.read(|super_version| Ok(super_version.clone()))?;
        Ok(Self {
            shared: SharedSuperVersion::new(&self.shared.context, self.version, super_version),
            created_at: None,
            ..*self
        })
    }
}

impl Snapshot for EmbeddedSnapshot {
    fn version(&self) -> u64 {
        self.version
    }

    fn metadata_version(&self) -> Option<Versionstamp> {
        self.metadata_version
    }

    fn get(&self, key: &[u8]) -> Reply<Option<Bytes>> {
        try_without_blocking(|| self.get_value(key)).map_or_else(
            || self.spawn_read(key.to_vec(), |snapshot, key| snapshot.get_value(&key)),
            Reply::from,
        )
    }

    fn get_many(&self, keys: &[&[u8]]) -> Reply<Vec<Option<Bytes>>> {
        let read_from_disk = |snapshot: &Self, keys: Pairs| {
            let keys = Vec::from_iter(keys.iter().map(|(key, _)| key));
            // This starts the disk reads of all the keys, so that they overlap.
            keys.iter().for_each(|key| drop(try_without_blocking(|| snapshot.get_value(key))));
            snapshot.get_values(&keys)
        };
        try_without_blocking(|| self.get_values(keys)).map_or_else(
            || self.spawn_read(keys.iter().map(|key| (key, b"")).collect(), read_from_disk),
            Reply::from,
        )
    }

    fn range(&self, range: RangeRequest<'_>) -> Reply<Batch> {
        self.read_range(range, |(rows, more)| Batch { rows, more })
    }

    fn count_range(&self, range: RangeRequest<'_>) -> Reply<RangeCount> {
        self.read_range(range, |(RowCounter { row_count, last_key, .. }, more)| RangeCount {
            row_count,
            last_key: more.then_some(last_key),
        })
    }
}
