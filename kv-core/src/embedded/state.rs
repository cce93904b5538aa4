//! Connects the stages of an open database, and runs one step of a stage at a time.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use super::commit::committer::Committer;
use super::commit::queue::Request;
use super::commit::resolver::Resolver;
use super::commit::state::{CommitState, panic_error};
use super::commit::write_group::WriteGroupBuilder;
use super::compaction::compactor::{CompactionProgress, Compactor};
use super::compaction::flush::flush_memtable;
use super::compaction::policy::{CompactionPolicy, MAX_SSTABLE_COUNT};
use super::compaction::requests::CompactionRequests;
use super::options::EmbeddedOptions;
use super::read::snapshot::SnapshotContext;
use super::read::snapshot_manager::SnapshotManager;
use super::recovery::RecoveredState;
use super::responder::closed_error;
use super::task::Step;
use super::version_set::VersionSet;
use crate::error::{Error, ErrorKind, Result};

pub struct EngineState {
    pub commits: Arc<CommitState>,
    pub snapshots: Arc<SnapshotManager>,
    pub versions: Arc<VersionSet>,
    pub compaction_requests: Arc<CompactionRequests>,
    resolver: Arc<Mutex<Resolver>>,
    /// `None` once closed.
    committer: Mutex<Option<Committer>>,
    flush_lock: Mutex<()>,
    compactor: Mutex<Compactor>,
    /// The number of committer steps that did work.
    activity_count: AtomicU64,
    /// The value of `activity_count` when idle maintenance last finished.
    maintained_count: AtomicU64,
    /// Whether the last attempt at each `Step` failed.
    retry_flags: [AtomicBool; 4],
    directory_lock: Mutex<Option<Box<dyn Send + Sync>>>,
}

impl EngineState {
    pub fn new(recovered: RecoveredState, options: &EmbeddedOptions) -> Self {
        let RecoveredState { directory, manifest, super_version, durable, cache, wal, lock } =
            recovered;
        let (sizes, memtable) = (options.sizes, super_version.active.clone());
        let context =
            SnapshotContext { env: options.env.clone(), memtable_bytes: sizes.memtable_bytes() };
        let snapshots = Arc::new(SnapshotManager::new(context, super_version, durable));
        let versions = Arc::new(VersionSet::new(directory, manifest, sizes, cache));
        let resolver = Arc::new(Mutex::new(Resolver::new(durable.version, &memtable)));
        let compaction_requests = Arc::<CompactionRequests>::default();

        let mut builder =
            WriteGroupBuilder::new(snapshots.clone(), resolver.clone(), memtable, durable);
        if let Some(wal) = &wal {
            builder.wal_capacity =
                wal.count_allocated_bytes().saturating_sub(sizes.wal_reserve_bytes());
        }
        let commits = Arc::new(CommitState::new(builder));
        let committer = Committer::new(
            commits.clone(),
            snapshots.clone(),
            versions.clone(),
            compaction_requests.clone(),
            wal,
            durable,
        );
        let compactor =
            Compactor::new(versions.clone(), snapshots.clone(), compaction_requests.clone());
        Self {
            commits,
            snapshots,
            versions,
            compaction_requests,
            resolver,
            committer: Mutex::new(Some(committer)),
            flush_lock: Mutex::default(),
            compactor: Mutex::new(compactor),
            activity_count: AtomicU64::new(1),
            maintained_count: AtomicU64::new(0),
            retry_flags: Default::default(),
            directory_lock: Mutex::new(lock),
        }
    }

    pub fn wake(&self, step: Step) {
        self.commits.waker.wake(step);
    }

    /// Runs `step` once. Returns true if running it again may do more work.
    pub fn step(&self, step: Step) -> bool {
        let run_step = || match step {
            Step::Commit | Step::Rest => self.step_committer(step),
            Step::Checkpoint => self.step_flush(),
            Step::Merge => self.step_compactor(),
        };
        let error = match catch_unwind(AssertUnwindSafe(run_step)) {
            Ok(Ok(has_more)) => {
                self.retry_flags[step as usize].store(false, Relaxed);
                return has_more;
            }
            Ok(Err(error)) if error.kind() == ErrorKind::Io && step != Step::Commit => {
                return self.schedule_retry(step, error);
            }
            Ok(Err(error)) => error,
            Err(_) => panic_error(),
        };
        let is_first_error = self.commits.background_error().is_none();
        self.commits.poison(&error);
        is_first_error
    }

    pub fn needs_retry(&self, step: Step) -> bool {
        self.retry_flags[step as usize].load(Relaxed)
    }

    pub fn activity_count(&self) -> u64 {
        self.activity_count.load(Relaxed)
    }

    /// Whether the committer has no work, not even idle maintenance.
    pub fn is_idle(&self) -> bool {
        self.maintained_count.load(Relaxed) == self.activity_count()
            || self.commits.background_error().is_some()
    }

    /// Flushes and releases the files. The queue must be drained.
    pub fn shut_down(&self) {
        let (_flush_guard, mut compactor) = (self.flush_lock.lock(), self.compactor.lock());
        compactor.abort(&closed_error());
        let mut result = Ok(());
        if let Some(mut committer) = self.committer.lock().take()
            && committer.has_wal()
            && self.commits.background_error().is_none()
        {
            result = self.flush_on_close(&mut committer);
        }
        self.commits.close();
        self.compaction_requests.take_all();
        self.snapshots.close(&closed_error());
        self.resolver.lock().close();
        self.directory_lock.lock().take();
        self.commits.queue.finish_closing(&result);
    }

    fn step_committer(&self, step: Step) -> Result<bool> {
        let mut committer = self.committer.lock();
        if let Some(error) = self.commits.background_error() {
            return Ok(self.commits.reject_all(error));
        }
        let committer = committer.as_mut().ok_or_else(closed_error)?;
        if step == Step::Commit {
            let did_work = committer.step()?;
            self.activity_count.fetch_add(did_work.into(), Relaxed);
            return Ok(did_work);
        }
        let is_done = committer.run_idle_maintenance()?;
        if is_done {
            self.maintained_count.store(self.activity_count(), Relaxed);
            self.wake(Step::Merge);
        }
        Ok(!is_done)
    }

    fn step_flush(&self) -> Result<bool> {
        let _flush_guard = self.flush_lock.lock();
        let can_add_sstable = self.can_add_sstable()?;
        self.release_memory()?;
        if !can_add_sstable || self.commits.background_error().is_some() {
            return Ok(false);
        }
        // Running jobs own their inputs, and must continue to reduce the number of SSTables.
        let compactor = (!self.compaction_requests.is_empty()).then(|| self.compactor.lock());
        let compactor = compactor.filter(|compactor| !compactor.has_jobs());
        let has_flushed = flush_memtable(&self.versions, &self.snapshots, compactor.is_some())?;
        if has_flushed {
            self.wake(Step::Commit);
            self.wake(Step::Merge);
        }
        Ok(has_flushed)
    }

    fn step_compactor(&self) -> Result<bool> {
        let mut compactor = self.compactor.lock();
        if let Some(error) = self.commits.background_error() {
            compactor.abort(error);
            self.reject_compaction_requests(error);
            return Ok(false);
        }
        let policy = if self.is_idle() { CompactionPolicy::IDLE } else { CompactionPolicy::BUSY };
        match compactor.step(policy)? {
            CompactionProgress::Idle => return Ok(false),
            CompactionProgress::Advanced => {}
            CompactionProgress::Finished(responders) => {
                self.wake(Step::Checkpoint);
                if !responders.is_empty() {
                    self.release_memory()?;
                }
                responders
                    .into_iter()
                    .for_each(|responder| self.commits.submit(Request::Trim(responder)));
            }
        }
        Ok(true)
    }

    /// Records a background failure, which changed no data. Returns the result of `step`.
    fn schedule_retry(&self, step: Step, error: Error) -> bool {
        if !self.retry_flags[step as usize].swap(true, Relaxed) {
            tracing::warn!(?step, %error, "a background write failed and will be retried");
        }
        let blocks_flush = match step {
            Step::Checkpoint => true,
            Step::Merge => self.can_add_sstable().is_ok_and(|can_add| !can_add),
            Step::Commit | Step::Rest => return true,
        };
        if !blocks_flush {
            self.wake(Step::Checkpoint);
            return self.commits.queue.len() > 0 || !self.compaction_requests.is_empty();
        }
        self.reject_compaction_requests(&error);
        let has_waiters = self.commits.queue.len() > 0;
        if has_waiters {
            *self.commits.flush_error.lock() = Some(error);
            self.wake(Step::Commit);
        }
        has_waiters
    }

    fn reject_compaction_requests(&self, error: &Error) {
        for responder in self.compaction_requests.take_all() {
            responder.send(Err(error.clone()));
        }
    }

    fn can_add_sstable(&self) -> Result<bool> {
        let count = self.snapshots.read_latest(|super_version| Ok(super_version.sstables.len()))?;
        // A compaction that lacks space may succeed only after later deletes have been flushed.
        let is_compaction_blocked =
            || self.needs_retry(Step::Merge) || self.versions.is_disk_nearly_full();
        Ok(count < MAX_SSTABLE_COUNT || count < 8 * MAX_SSTABLE_COUNT && is_compaction_blocked())
    }

    /// Frees the memtables and SSTables that only dropped or expired snapshots needed.
    fn release_memory(&self) -> Result<()> {
        let oldest_version = self.snapshots.release_expired()?;
        let memtables = self.resolver.lock().remove_before(oldest_version);
        drop(memtables);
        self.versions.cache.remove_dropped_sstables();
        Ok(())
    }

    /// Leaves a short WAL whose last version is in the manifest, so that the next open is fast.
    fn flush_on_close(&self, committer: &mut Committer) -> Result<()> {
        while !committer.run_idle_maintenance()? {
            // After a fatal error the memtable holds writes that must never reach an SSTable.
            if let Some(error) = self.commits.background_error() {
                return Err(error.clone());
            }
            flush_memtable(&self.versions, &self.snapshots, false)?;
        }
        Ok(())
    }
}
