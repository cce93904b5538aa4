//! The latest published snapshot, and the replaced super versions that readers may still hold.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use super::snapshot::{EmbeddedSnapshot, SharedSuperVersion, SnapshotContext, too_old_error};
use super::super_version::SuperVersion;
use crate::embedded::memtable::table::MemTable;
use crate::error::{Error, Result};
use crate::limits;
use crate::mutation::Versionstamp;

/// Readers that start within this time of each other share a snapshot, and so its deadline.
const SNAPSHOT_SHARING_INTERVAL: Duration = Duration::from_millis(1);

/// The version of the database after some commit.
#[derive(Clone, Copy)]
pub struct CommitVersion {
    pub version: u64,
    pub metadata_version: Option<Versionstamp>,
    /// The number of rollbacks so far. Versions that were rolled back are reused in the next epoch.
    pub epoch: u64,
}

pub struct SnapshotManager {
    pub context: Arc<SnapshotContext>,
    /// After closing, the error for readers.
    latest: RwLock<Result<Arc<EmbeddedSnapshot>>>,
    /// The state that the accepted commits lead to, once they are durable.
    accepted: Mutex<CommitVersion>,
    /// Replaced super versions, oldest first, with the time of replacement. Holding them here means
    /// that no reader pays for freeing a memtable or a file.
    retired: Mutex<Vec<(Arc<SharedSuperVersion>, Duration)>>,
}

impl SnapshotManager {
    pub fn new(
        context: SnapshotContext,
        super_version: SuperVersion,
        initial: CommitVersion,
    ) -> Self {
        let CommitVersion { version, metadata_version, .. } = initial;
        let context = Arc::new(context);
        let (shared, created_at) = (
            SharedSuperVersion::new(&context, version, super_version),
            Some(context.env.clock().coarse_now()),
        );
        let latest = Arc::new(EmbeddedSnapshot {
            shared,
            version,
            metadata_version,
            created_at,
            speculation_epoch: None,
        });
        Self {
            context,
            latest: RwLock::new(Ok(latest)),
            accepted: Mutex::new(initial),
            retired: Mutex::default(),
        }
    }

    #[inline]
    fn now(&self) -> Duration {
        self.context.env.clock().coarse_now()
    }

    #[inline]
    pub fn take_snapshot(&self) -> Result<Arc<EmbeddedSnapshot>> {
        let now = self.now();
        let latest = self.latest.read().clone()?;
        if latest.created_at.is_some_and(|created_at| now < created_at + SNAPSHOT_SHARING_INTERVAL)
        {
            Ok(latest)
        } else {
            self.update(|_| ())
        }
    }

    /// A snapshot that also holds the commits that are accepted and not yet durable, if there are
    /// any.
    pub fn take_speculative_snapshot(&self) -> Option<EmbeddedSnapshot> {
        // While this lock excludes a rollback, an unpublished version is in the active memtable,
        // which becomes immutable only once all of it is published.
        let accepted = self.accepted.lock();
        let CommitVersion { version, metadata_version, epoch } = *accepted;
        let latest = self.take_snapshot().ok().filter(|latest| latest.version < version)?;
        Some(EmbeddedSnapshot {
            version,
            metadata_version,
            speculation_epoch: Some(epoch),
            ..Arc::unwrap_or_clone(latest)
        })
    }

    pub fn set_accepted(&self, accepted: CommitVersion) {
        *self.accepted.lock() = accepted;
    }

    /// Discards the accepted commits after `durable`, by replacing the active memtable with
    /// `memtable`.
    pub fn roll_back(&self, durable: CommitVersion, memtable: Arc<MemTable>) -> Result<()> {
        let mut accepted = self.accepted.lock();
        *accepted = durable;
        self.install_super_version(|super_version| super_version.active = memtable)
    }

    /// Reads from the latest super version, which cannot expire meanwhile.
    pub fn read_latest<T>(&self, read: impl FnOnce(&SuperVersion) -> Result<T>) -> Result<T> {
        self.latest.read().as_ref().map_err(Error::clone)?.shared.read(read)
    }

    pub fn clone_super_version(&self) -> Result<SuperVersion> {
        self.read_latest(|super_version| Ok(super_version.clone()))
    }

    /// Whether an immutable memtable awaits its flush.
    pub fn has_immutable_memtable(&self) -> Result<bool> {
        self.read_latest(|super_version| Ok(super_version.immutable.is_some()))
    }

    fn update(&self, change: impl FnOnce(&mut EmbeddedSnapshot)) -> Result<Arc<EmbeddedSnapshot>> {
        let mut latest = self.latest.write();
        let latest = latest.as_mut().map_err(|error| error.clone())?;
        let next = Arc::make_mut(latest);
        next.created_at = Some(self.now());
        change(next);
        Ok(latest.clone())
    }

    /// Makes the writes up to `version` visible.
    pub fn publish(&self, version: CommitVersion) -> Result<Arc<EmbeddedSnapshot>> {
        let CommitVersion { version, metadata_version, .. } = version;
        self.update(|next| (next.version, next.metadata_version) = (version, metadata_version))
    }

    /// Gives new readers a changed super version, which must hold the same published data.
    pub fn install_super_version(&self, change: impl FnOnce(&mut SuperVersion)) -> Result<()> {
        let mut result = Ok(());
        self.update(|next| {
            result = next.shared.read(|super_version| Ok(super_version.clone())).map(
                |mut super_version| {
                    change(&mut super_version);
                    let shared =
                        SharedSuperVersion::new(&self.context, next.version, super_version);
                    self.retired
                        .lock()
                        .push((std::mem::replace(&mut next.shared, shared), self.now()));
                },
            );
        })?;
        result
    }

    /// Frees the replaced super versions that are unreferenced or expired.
    ///
    /// Returns a version at or below that of every usable snapshot, except pinned ones.
    pub fn release_expired(&self) -> Result<u64> {
        let (newest, now) = (self.latest.read().clone()?.shared.min_version, self.now());
        let mut retired = self.retired.lock();
        let is_expired = |(shared, retired_at): &mut (Arc<SharedSuperVersion>, _)| {
            Arc::strong_count(shared) == 1 || now > *retired_at + limits::WINDOW
        };
        let expired: Vec<_> = retired.extract_if(.., is_expired).collect();
        let oldest = retired.first().map_or(newest, |(shared, _)| shared.min_version.min(newest));
        drop(retired);
        expired.iter().for_each(|(shared, _)| shared.release(too_old_error()));
        Ok(oldest)
    }

    pub fn has_retired(&self) -> bool {
        !self.retired.lock().is_empty()
    }

    /// Fails every later read, except those of pinned snapshots.
    pub fn close(&self, error: &Error) {
        let latest = std::mem::replace(&mut *self.latest.write(), Err(error.clone()));
        let retired = std::mem::take(&mut *self.retired.lock());
        let views = retired
            .iter()
            .map(|(shared, _)| shared)
            .chain(latest.iter().map(|latest| &latest.shared));
        views.for_each(|shared| shared.release(error.clone()));
    }
}
