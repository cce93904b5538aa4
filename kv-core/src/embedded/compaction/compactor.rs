//! The compactor: runs compaction jobs, one partition at a time.
//!
//! If new SSTables accumulate during a long job, a short job for them preempts it.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use super::job::CompactionJob;
use super::policy::CompactionPolicy;
use super::requests::CompactionRequests;
use crate::embedded::read::snapshot_manager::SnapshotManager;
use crate::embedded::responder::Responder;
use crate::embedded::sstable::table::SsTable;
use crate::embedded::version_set::VersionSet;
use crate::error::{Error, ErrorKind, Result};

/// The result of [`Compactor::step`].
pub enum CompactionProgress {
    Idle,
    Advanced,
    /// A job finished, or a manual compaction needed none. Holds the callers that it completed.
    Finished(Vec<Responder<()>>),
}

pub struct Compactor {
    versions: Arc<VersionSet>,
    snapshots: Arc<SnapshotManager>,
    requests: Arc<CompactionRequests>,
    /// The running jobs. Each has newer inputs than the one before, and only the last advances.
    jobs: Vec<CompactionJob>,
    /// The callers of `compact` that wait for the first job.
    responders: Vec<Responder<()>>,
    /// The ID of the oldest input of the last failed job, and the error. Newer SSTables are
    /// compacted before the retry, since a smaller output may fit on the disk.
    failure: Option<(u64, Error)>,
    /// The ID of the oldest input of the job that advanced last.
    oldest_input_id: u64,
    /// The ID of the newest SSTable when inputs were last picked.
    newest_sstable_id: u64,
    /// Whether the running jobs must abort before they use the space that commits need.
    yields_space: bool,
}

impl Compactor {
    pub fn new(
        versions: Arc<VersionSet>,
        snapshots: Arc<SnapshotManager>,
        requests: Arc<CompactionRequests>,
    ) -> Self {
        Self {
            versions,
            snapshots,
            requests,
            jobs: Vec::new(),
            responders: Vec::new(),
            failure: None,
            oldest_input_id: 0,
            newest_sstable_id: 0,
            yields_space: false,
        }
    }

    pub fn has_jobs(&self) -> bool {
        !self.jobs.is_empty()
    }

    /// Starts a job if `policy` or a manual compaction calls for one, and advances the newest job.
    pub fn step(&mut self, policy: CompactionPolicy) -> Result<CompactionProgress> {
        match self.start_job(policy).and_then(|()| self.advance_job()) {
            Ok(CompactionProgress::Idle) if let Some((_, error)) = self.failure.take() => {
                Err(error)
            }
            Err(error) if error.kind() == ErrorKind::Io => {
                self.abort(&error);
                self.failure = Some((self.oldest_input_id, error.clone()));
                Err(error)
            }
            result => result,
        }
    }

    /// Drops the running jobs, and sends `error` to the callers that wait for them.
    pub fn abort(&mut self, error: &Error) {
        self.jobs.clear();
        self.responders.drain(..).for_each(|responder| responder.send(Err(error.clone())));
    }

    fn advance_job(&mut self) -> Result<CompactionProgress> {
        if let Some(job) = self.jobs.last_mut() {
            let partition_bytes = self.versions.sizes.partition_bytes();
            self.oldest_input_id = job.inputs.last().map_or(0, |sstable| sstable.metadata.id);
            if !job.advance(partition_bytes)? {
                self.versions
                    .check_free_space(2 * partition_bytes as u64, self.yields_space.into())?;
                return Ok(CompactionProgress::Advanced);
            }
            self.jobs
                .pop()
                .expect("the last job exists")
                .finish(&self.versions, &self.snapshots)?;
        } else if self.responders.is_empty() {
            return Ok(CompactionProgress::Idle);
        }
        let responders = if self.has_jobs() { Vec::new() } else { mem::take(&mut self.responders) };
        Ok(CompactionProgress::Finished(responders))
    }

    fn start_job(&mut self, policy: CompactionPolicy) -> Result<()> {
        let super_version = self.snapshots.clone_super_version()?;
        let sstables = &super_version.sstables;
        let input_range = if let Some(job) = self.jobs.last() {
            let newer = sstables.iter().take_while(|sstable| !Arc::ptr_eq(sstable, &job.inputs[0]));
            CompactionPolicy::BUSY.pick_inputs(sstables, newer.count())
        } else {
            let oldest_memtable = super_version.immutable.as_ref().unwrap_or(&super_version.active);
            self.responders = self.requests.take_ready(oldest_memtable.base());
            // On a disk that is already nearly full, only a compaction can free space.
            self.yields_space = self.responders.is_empty() && !self.versions.is_disk_nearly_full();
            if self.responders.is_empty() {
                self.pick_automatic_inputs(sstables, policy)
            } else {
                self.failure = None;
                let has_tombstones = |sstable: &Arc<SsTable>| {
                    sstable.metadata.tombstone_count > 0 || sstable.has_range_tombstones()
                };
                (sstables.len() > 1 || sstables.iter().any(has_tombstones))
                    .then_some(0..sstables.len())
            }
        };
        if let Some(input_range) = input_range {
            self.jobs.push(CompactionJob::begin(&self.versions, None, sstables, input_range)?);
        }
        Ok(())
    }

    fn pick_automatic_inputs(
        &mut self,
        sstables: &[Arc<SsTable>],
        policy: CompactionPolicy,
    ) -> Option<Range<usize>> {
        // New deletes shrink the output of the job that failed, so that it may fit now.
        if let Some(newest) = sstables.first()
            && let metadata = newest.metadata
            && mem::replace(&mut self.newest_sstable_id, metadata.id) != metadata.id
            && (newest.has_range_tombstones()
                || 2 * metadata.tombstone_count > metadata.entry_count)
        {
            self.failure = None;
        }
        let failed_id = self.failure.as_ref().map(|(id, _)| *id);
        let newer = sstables.iter().take_while(|sstable| Some(sstable.metadata.id) != failed_id);
        policy.pick_inputs(sstables, newer.count())
    }
}
