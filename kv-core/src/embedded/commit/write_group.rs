//! The write group builder: checks commits for conflicts, and collects them into the next group.
//!
//! An accepted commit is applied to the memtable at once, above the version that readers see.

use std::mem;
use std::sync::Arc;

use parking_lot::Mutex;

use super::resolver::Resolver;
use crate::embedded::cache::Cache;
use crate::embedded::format::wal_record::WalRecord;
use crate::embedded::format::write_batch;
use crate::embedded::format::write_batch::Write;
use crate::embedded::memtable::table::MemTable;
use crate::embedded::read::snapshot::ReadVersion;
use crate::embedded::read::snapshot_manager::{CommitVersion, SnapshotManager};
use crate::embedded::responder::Responder;
use crate::engine::{Commit, METADATA_VERSION_KEY};
use crate::error::{Error, ErrorKind, Result};
use crate::mutation::Versionstamp;

/// The resolver's memory for one range, excluding its bounds.
const RANGE_BYTES: usize = 24;

/// Commits that share a record of the WAL.
pub struct WriteGroup {
    pub record: WalRecord,
    /// The callers, each with the result that it receives once the record is durable.
    pub results: Vec<(Responder<Versionstamp>, Result<Versionstamp>)>,
}

impl WriteGroup {
    pub fn new() -> Self {
        Self { record: WalRecord::new(), results: Vec::new() }
    }
}

pub struct WriteGroupBuilder {
    snapshots: Arc<SnapshotManager>,
    resolver: Arc<Mutex<Resolver>>,
    group: WriteGroup,
    memtable: Arc<MemTable>,
    /// The WAL's and the resolver's bytes for this memtable, which its own size excludes.
    overhead_bytes: usize,
    /// The size to which the group's record can grow without another check of the disk's space.
    pub wal_capacity: u64,
    /// The state after every accepted commit, durable or not.
    pub accepted: CommitVersion,
}

impl WriteGroupBuilder {
    pub fn new(
        snapshots: Arc<SnapshotManager>,
        resolver: Arc<Mutex<Resolver>>,
        memtable: Arc<MemTable>,
        accepted: CommitVersion,
    ) -> Self {
        Self {
            snapshots,
            resolver,
            group: WriteGroup::new(),
            memtable,
            overhead_bytes: 0,
            wal_capacity: 0,
            accepted,
        }
    }

    /// Whether the memtable has commits, and a size of at least `bytes`.
    pub fn has_min_size(&self, bytes: usize) -> bool {
        self.accepted.version > self.memtable.base()
            && self.memtable.bytes().max(self.overhead_bytes) >= bytes
    }

    pub fn is_memtable_full(&self) -> bool {
        self.has_min_size(self.snapshots.context.memtable_bytes)
    }

    pub fn has_group(&self) -> bool {
        !self.group.results.is_empty()
    }

    /// Adds `commit` to the group, which also delivers its error if it is rejected.
    pub fn add_commit(
        &mut self,
        commit: &Commit,
        read_version: Option<ReadVersion>,
        responder: Responder<Versionstamp>,
        reserve: impl FnOnce(u64) -> Result<u64>,
    ) {
        let result = self.accept(commit, read_version, reserve);
        self.group.results.push((responder, result));
    }

    /// Adds `commit` to the group, or returns its error directly.
    ///
    /// Returns `None` if the committer must first allocate space in the WAL.
    pub fn try_add_commit(
        &mut self,
        commit: &Commit,
        read_version: Option<ReadVersion>,
        responder: Responder<Versionstamp>,
    ) -> Option<Result<()>> {
        let mut needs_space = false;
        let result = self.accept(commit, read_version, |_| {
            needs_space = true;
            Err(Error::new(ErrorKind::Io, "the WAL has no allocated space"))
        });
        (!needs_space).then(|| result.map(|stamp| self.group.results.push((responder, Ok(stamp)))))
    }

    /// Exchanges the pending group for `empty`.
    pub fn swap_group(&mut self, empty: &mut WriteGroup) {
        mem::swap(&mut self.group, empty);
        self.wal_capacity = self.wal_capacity.saturating_sub(empty.record.0.len() as u64);
        self.overhead_bytes += empty.record.0.len() - empty.record.payload().len();
    }

    pub fn reject_group(&mut self, error: &Error) {
        self.group.results.drain(..).for_each(|(responder, _)| responder.send(Err(error.clone())));
    }

    /// Discards every accepted commit after `durable`, and rejects the pending group with `error`.
    ///
    /// Existing snapshots keep the old memtable. So does the resolver, where the discarded writes
    /// can only add conflicts, and only for snapshots before `durable`.
    pub fn roll_back(
        &mut self,
        durable: CommitVersion,
        cache: &Cache,
        error: &Error,
    ) -> Result<()> {
        self.reject_group(error);
        self.group.record.clear();
        self.memtable.freeze();
        self.memtable = self.memtable.copy_up_to(durable.version, cache);
        self.accepted = CommitVersion { epoch: self.accepted.epoch + 1, ..durable };
        self.wal_capacity = 0;
        self.resolver.lock().rotate(durable.version, &self.memtable);
        self.snapshots.roll_back(self.accepted, self.memtable.clone())
    }

    /// Freezes and returns the memtable, and applies later commits to `next`.
    pub fn replace_memtable(&mut self, next: Arc<MemTable>) -> Arc<MemTable> {
        self.memtable.freeze();
        (self.overhead_bytes, self.wal_capacity) = (0, 0);
        self.resolver.lock().rotate(next.base(), &next);
        mem::replace(&mut self.memtable, next)
    }

    /// Adds a commit to the record and the memtable, or changes neither.
    ///
    /// `reserve` allocates WAL space for a record of the given size, and returns `wal_capacity`.
    /// That comes first because removing a commit from the memtable takes a rollback.
    fn accept(
        &mut self,
        commit: &Commit,
        read_version: Option<ReadVersion>,
        reserve: impl FnOnce(u64) -> Result<u64>,
    ) -> Result<Versionstamp> {
        let (mut resolver, previous_version) = (self.resolver.lock(), self.accepted.version);
        if let Some(ReadVersion { version, speculation_epoch }) = read_version {
            if speculation_epoch.is_some_and(|epoch| epoch != self.accepted.epoch) {
                let message = format!(
                    "the transaction read version {version}, which a WAL failure may have undone"
                );
                return Err(Error::new(ErrorKind::Io, message));
            }
            if version < previous_version && !commit.read_conflicts.is_empty() {
                resolver.check(&commit.read_conflicts, version)?;
            }
        }

        let record = &mut self.group.record.0;
        let start = record.len();
        let read = |key: &[u8]| {
            self.snapshots.read_latest(|super_version| super_version.get(key, previous_version))
        };
        let stamp = write_batch::resolve(&commit.mutations, previous_version, read, record)
            .inspect_err(|_| record.truncate(start))?;
        if record.len() as u64 > self.wal_capacity {
            self.wal_capacity =
                reserve(record.len() as u64).inspect_err(|_| record.truncate(start))?;
        }

        let mut ranges: Vec<_> =
            commit.write_conflicts.iter().filter(|(begin, end)| begin < end).collect();
        let writes = write_batch::decode(&record[start..]).inspect(|&write| {
            if write.touches(METADATA_VERSION_KEY) {
                self.accepted.metadata_version = match write {
                    Write::Put(_, Some(value)) => value.try_into().ok(),
                    _ => None,
                };
            }
            if let Write::ClearRange(begin, end) = write {
                ranges.push((begin, end));
            }
        });
        self.accepted.version = self.memtable.apply(previous_version, writes);
        self.overhead_bytes += record.len() - start;
        for (begin, end) in ranges {
            resolver.add_range(begin, end, self.accepted.version);
            self.overhead_bytes += begin.len() + end.len() + RANGE_BYTES;
        }
        self.snapshots.set_accepted(self.accepted);
        Ok(stamp)
    }
}
