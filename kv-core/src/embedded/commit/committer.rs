//! The committer: appends a write group to the WAL with one sync, and publishes it to readers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::queue::Request;
use super::state::CommitState;
use super::write_group::{WriteGroup, WriteGroupBuilder};
use crate::embedded::compaction::requests::CompactionRequests;
use crate::embedded::format::wal::{AppendError, Wal};
use crate::embedded::format::write_batch;
use crate::embedded::free_space::is_delete;
use crate::embedded::memtable::table::MemTable;
use crate::embedded::read::snapshot_manager::{CommitVersion, SnapshotManager};
use crate::embedded::task::Step;
use crate::embedded::version_set::VersionSet;
use crate::error::{Error, Result};
use crate::mutation::Mutations;

pub struct Committer {
    shared: Arc<CommitState>,
    snapshots: Arc<SnapshotManager>,
    versions: Arc<VersionSet>,
    compaction_requests: Arc<CompactionRequests>,
    /// `None` for an in-memory or read-only database.
    wal: Option<Wal>,
    /// The group that is being appended, while the builder collects the next.
    group: WriteGroup,
    durable: CommitVersion,
}

impl Committer {
    pub fn new(
        shared: Arc<CommitState>,
        snapshots: Arc<SnapshotManager>,
        versions: Arc<VersionSet>,
        compaction_requests: Arc<CompactionRequests>,
        wal: Option<Wal>,
        durable: CommitVersion,
    ) -> Self {
        let group = WriteGroup::new();
        let committer =
            Self { shared, snapshots, versions, compaction_requests, wal, group, durable };
        committer.report_wal_size();
        committer
    }

    pub fn has_wal(&self) -> bool {
        self.wal.is_some()
    }

    /// Handles the requests at the front of the queue. Returns false if there was no work.
    pub fn step(&mut self) -> Result<bool> {
        let shared = self.shared.clone();
        let (mut builder, started) = (shared.lock_builder()?, Instant::now());
        self.add_queued_commits(&mut builder);
        if !builder.has_group()
            && let Some(error) = self.take_flush_error()
        {
            self.reject_stalled_requests(&mut builder, &error);
            if !builder.has_group() {
                return Ok(true);
            }
        }
        if builder.has_group() {
            builder.swap_group(&mut self.group);
            let accepted = builder.accepted;
            drop(builder);
            self.commit_group(accepted, started);
            return Ok(true);
        }
        if builder.is_memtable_full() {
            return self.switch_memtable(&mut builder);
        }
        let can_switch = !builder.has_min_size(0) || !self.snapshots.has_immutable_memtable()?;
        let is_ready = |request: &mut Request| match request {
            Request::Commit(..) => false,
            Request::Compact(_) => can_switch,
            Request::Trim(_) => true,
        };
        match shared.queue.pop_if(is_ready) {
            Some(Request::Compact(responder)) => {
                self.compaction_requests.push(self.durable.version, responder);
                shared.waker.wake(Step::Merge);
                if builder.has_min_size(0) {
                    self.switch_memtable(&mut builder)?;
                }
            }
            Some(Request::Trim(responder)) => responder.send(self.trim_wal(&mut builder)),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Does the work that is deferred until commits pause. Returns true once none remains.
    pub fn run_idle_maintenance(&mut self) -> Result<bool> {
        let shared = self.shared.clone();
        let mut builder = shared.lock_builder()?;
        if builder.has_group() {
            drop(builder);
            return self.step().map(|_| false);
        }
        // Trimming may free the space that the manifest needs, so this error is returned last.
        let recorded = self.versions.record_synced_wal_version(self.durable.version);
        // A few bytes of deletes can free much space, but only after a flush.
        let is_disk_full = self.has_wal() && self.versions.is_disk_nearly_full();
        let min_bytes = if is_disk_full { 0 } else { self.versions.sizes.idle_memtable_bytes() };
        if builder.has_min_size(min_bytes) {
            self.switch_memtable(&mut builder)?;
        }
        self.trim_wal(&mut builder).and(recorded)?;
        Ok(!self.snapshots.has_immutable_memtable()?)
    }

    /// Moves commits from the front of the queue into the next group, until the memtable is full.
    fn add_queued_commits(&mut self, builder: &mut WriteGroupBuilder) {
        for _ in 0..self.shared.queue.len() {
            let is_full = builder.is_memtable_full();
            match self.shared.queue.pop_if(|next| !is_full && matches!(next, Request::Commit(..))) {
                Some(Request::Commit(commit, read_version, responder)) => {
                    let reserve = |bytes| self.reserve_wal_space(bytes, &commit.mutations);
                    builder.add_commit(&commit, read_version, responder, reserve);
                }
                _ => break,
            }
        }
    }

    /// Returns the error of a failed flush, if requests still wait for that flush.
    fn take_flush_error(&self) -> Option<Error> {
        let error = self.shared.flush_error.lock().take();
        error.filter(|_| self.snapshots.has_immutable_memtable().unwrap_or(false))
    }

    /// Sends `error` to the queued requests, which wait for a flush that failed. Deletes are still
    /// accepted, up to twice the size of a memtable.
    fn reject_stalled_requests(&mut self, builder: &mut WriteGroupBuilder, error: &Error) {
        let max_bytes = 2 * self.versions.sizes.memtable_bytes();
        for _ in 0..self.shared.queue.len() {
            match self.shared.queue.pop_if(|_| true) {
                Some(Request::Commit(commit, read_version, responder))
                    if !builder.is_memtable_full()
                        || is_delete(&commit.mutations) && !builder.has_min_size(max_bytes) =>
                {
                    let reserve = |bytes| self.reserve_wal_space(bytes, &commit.mutations);
                    builder.add_commit(&commit, read_version, responder, reserve);
                }
                Some(request) => request.reject(error.clone()),
                None => break,
            }
        }
    }

    /// Allocates space for a WAL record of `record_bytes`, and returns the size to which the record
    /// can grow before the next call. Only deletes may use the reserved space.
    fn reserve_wal_space(&mut self, record_bytes: u64, mutations: &Mutations) -> Result<u64> {
        let Some(wal) = &mut self.wal else { return Ok(u64::MAX) };
        let sizes = self.versions.sizes;
        let checked_bytes = record_bytes + sizes.wal_step_bytes();
        let checked = self.versions.check_free_space(record_bytes, 1);
        match checked.and_then(|()| wal.reserve(record_bytes, sizes.wal_reserve_bytes())) {
            Ok(capacity) => Ok((capacity - sizes.wal_reserve_bytes()).min(checked_bytes)),
            Err(_) if is_delete(mutations) => wal.reserve(record_bytes, 0).map(|_| 0),
            Err(error) => Err(error),
        }
    }

    fn commit_group(&mut self, accepted: CommitVersion, started: Instant) {
        // After a panic, dropping the responders completes their requests.
        let results = std::mem::take(&mut self.group.results);
        let has_writes = accepted.version > self.durable.version;
        let outcome = if has_writes { self.append_and_publish(accepted) } else { Ok(()) };
        self.group.record.clear();
        let is_single = results.len() == 1 && self.shared.queue.len() == 0;
        self.shared.spin.record_group(self.has_wal() && is_single, started);
        // Send conflict errors after publishing the group, so that a retry reads the conflicting
        // write.
        for (responder, result) in results {
            responder.send(result.and_then(|stamp| outcome.clone().map(|()| stamp)));
        }
        self.versions.cache.evict_to_capacity();
    }

    /// On failure, rolls back or poisons the engine first, so that no commit builds on the group.
    fn append_and_publish(&mut self, accepted: CommitVersion) -> Result<()> {
        let versions = self.durable.version..accepted.version;
        let appended =
            self.wal.as_mut().map_or(Ok(()), |wal| wal.append(&mut self.group.record, versions));
        let result = match appended {
            Ok(()) => self.publish(accepted),
            Err(AppendError::RolledBack(error)) => match self.roll_back(&error) {
                Ok(()) => return Err(error),
                failed => failed,
            },
            Err(AppendError::Fatal(error)) => Err(error),
        };
        result.inspect_err(|error| _ = self.shared.poison(error))
    }

    fn publish(&mut self, accepted: CommitVersion) -> Result<()> {
        self.durable = accepted;
        self.report_wal_size();
        let snapshot = self.snapshots.publish(accepted)?;
        self.shared.watches.fire(write_batch::decode(self.group.record.payload()), &snapshot);
        Ok(())
    }

    fn roll_back(&self, error: &Error) -> Result<()> {
        tracing::warn!(%error, "a write to the WAL failed, and its commits were rolled back");
        self.shared.lock_builder()?.roll_back(self.durable, &self.versions.cache, error)?;
        // The flush thread frees the replaced memtable.
        self.shared.waker.wake(Step::Checkpoint);
        Ok(())
    }

    /// Freezes the active memtable and starts another. Returns false if the previous one is not yet
    /// flushed. Every accepted commit must be durable.
    fn switch_memtable(&mut self, builder: &mut WriteGroupBuilder) -> Result<bool> {
        if self.snapshots.has_immutable_memtable()? {
            return Ok(false);
        }
        let active = MemTable::new(self.durable.version, &self.versions.cache);
        let immutable = builder.replace_memtable(active.clone());
        self.wal.as_mut().map(Wal::rotate);
        self.snapshots.install_super_version(|super_version| {
            (super_version.active, super_version.immutable) = (active, Some(immutable));
        })?;
        self.shared.waker.wake(Step::Checkpoint);
        Ok(true)
    }

    fn trim_wal(&mut self, builder: &mut WriteGroupBuilder) -> Result<()> {
        builder.wal_capacity = 0;
        if let Some(wal) = &mut self.wal
            && !self.snapshots.has_immutable_memtable()?
        {
            wal.trim()?;
        }
        self.report_wal_size();
        Ok(())
    }

    fn report_wal_size(&self) {
        self.shared.wal_bytes.store(self.wal.as_ref().map_or(0, Wal::disk_bytes), Relaxed);
    }
}
