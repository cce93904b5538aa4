//! The [`Engine`] implementation.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::commit::queue::Request;
use super::options::EmbeddedOptions;
use super::read::snapshot::{EmbeddedSnapshot, ReadVersion};
use super::recovery::RecoveredState;
use super::responder::{Responder, create_response_channel};
use super::scheduler::Scheduler;
use super::state::EngineState;
use super::task::Step;
use crate::engine::reply::Reply;
use crate::engine::{Commit, Engine, Priority, Snapshot, StorageStats};
use crate::env::Env;
use crate::error::{Error, ErrorKind, Result};
use crate::mutation::Versionstamp;

/// An [`Engine`] that keeps its data in a directory, or in memory.
///
/// Dropping it closes it, and blocks until the commits in progress are done.
pub struct Embedded {
    state: Arc<EngineState>,
    mode: Mode,
    scheduler: Scheduler,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    Durable,
    Memory,
    ReadOnly,
}

impl Embedded {
    /// Opens the database in the directory `path`, and takes its exclusive lock. This blocks.
    ///
    /// Unless the options say otherwise, a database is created in place of nothing, an empty
    /// directory or an empty file. Anything else is left untouched, with `NotADatabase` or
    /// `NewerFormat`. While another handle or process owns the database, the error is `Locked`.
    pub fn open(path: impl AsRef<Path>, options: EmbeddedOptions) -> Result<Self> {
        let recovered = RecoveredState::open_read_write(path.as_ref(), &options)?;
        Self::start(recovered, Mode::Durable, &options)
    }

    /// Opens a database for reading, whether or not it is locked. This blocks.
    ///
    /// The handle sees every commit acknowledged before the call, and none made after it.
    pub fn open_read_only(path: impl AsRef<Path>, options: EmbeddedOptions) -> Result<Self> {
        let recovered = RecoveredState::open_read_only(path.as_ref(), &options)?;
        Self::start(recovered, Mode::ReadOnly, &options)
    }

    /// A new database that lives in memory. The budget does not bound the data itself.
    ///
    /// # Panics
    /// If the operating system cannot start a thread.
    pub fn memory(options: EmbeddedOptions) -> Self {
        Self::start(RecoveredState::create_in_memory(&options), Mode::Memory, &options)
            .expect("a thread starts")
    }

    fn start(recovered: RecoveredState, mode: Mode, options: &EmbeddedOptions) -> Result<Self> {
        let state = Arc::new(EngineState::new(recovered, options));
        let mut engine = Self { state, mode, scheduler: Scheduler::default() };
        if options.uses_threads && mode != Mode::ReadOnly {
            let to_spawn_error =
                |error| Error::new(ErrorKind::Io, format!("cannot start a thread: {error}"));
            engine.scheduler.start(&engine.state).map_err(to_spawn_error)?;
        }
        Ok(engine)
    }

    /// Does one piece of background work, and returns whether there may be more of that kind.
    ///
    /// With [`EmbeddedOptions::stepped`], replies wait for these calls.
    #[cfg(feature = "simulation")]
    pub fn step(&self, step: Step) -> bool {
        self.mode != Mode::ReadOnly && self.state.step(step)
    }

    fn send_request<T: Send + 'static>(
        &self,
        request: impl FnOnce(Responder<T>) -> Request,
    ) -> Reply<T> {
        let (responder, reply) = create_response_channel();
        match self.mode {
            Mode::ReadOnly => {
                let error = Error::new(ErrorKind::ReadOnly, "the database was opened read-only");
                return self.state.snapshots.take_snapshot().and(Err(error)).into();
            }
            // With no sync to wait for, handing over to a thread would cost more than the commit.
            Mode::Memory if self.scheduler.is_running() => {
                let was_idle = self.state.is_idle();
                self.state.commits.queue.push(request(responder));
                // The first step may only freeze a full memtable.
                let is_done = (0..2)
                    .any(|_| self.state.step(Step::Commit) && self.state.commits.queue.len() == 0);
                if was_idle || !is_done {
                    self.state.wake(Step::Commit);
                }
            }
            Mode::Durable if self.scheduler.is_running() => {
                self.state.commits.submit(request(responder));
                return self.state.commits.spin.spin_for_result(reply);
            }
            _ => self.state.commits.submit(request(responder)),
        }
        reply
    }

    fn validate_snapshot(&self, commit: &Commit) -> Result<Option<ReadVersion>> {
        let Some(snapshot) = commit.snapshot.as_deref() else { return Ok(None) };
        let snapshot = (snapshot as &dyn Any).downcast_ref::<EmbeddedSnapshot>();
        let context = &self.state.snapshots.context;
        let Some(snapshot) =
            snapshot.filter(|snapshot| Arc::ptr_eq(&snapshot.shared.context, context))
        else {
            let message = "the commit's snapshot belongs to another database";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        };
        // An empty commit only confirms that what the snapshot showed is durable, at any age.
        if commit.mutations.len() + commit.read_conflicts.len() + commit.write_conflicts.len() > 0 {
            snapshot.check_age()?;
        }
        let EmbeddedSnapshot { version, speculation_epoch, .. } = *snapshot;
        Ok(Some(ReadVersion { version, speculation_epoch }))
    }

    fn sample(
        &self,
        begin: &[u8],
        end: &[u8],
        granularity_bytes: u64,
    ) -> Result<Vec<(Bytes, u64)>> {
        let snapshot = self.state.snapshots.take_snapshot()?;
        snapshot.read(|super_version| {
            super_version.sample(begin..end, granularity_bytes, snapshot.version)
        })
    }
}

impl Engine for Embedded {
    fn env(&self) -> &Env {
        &self.state.snapshots.context.env
    }

    fn snapshot(&self, _priority: Priority) -> Reply<Arc<dyn Snapshot>> {
        self.state.snapshots.take_snapshot().map(|snapshot| snapshot as _).into()
    }

    fn pin(&self) -> Reply<Arc<dyn Snapshot>> {
        let pinned = self.state.snapshots.take_snapshot().and_then(|snapshot| snapshot.to_pinned());
        pinned.map(|snapshot| Arc::new(snapshot) as _).into()
    }

    fn commit(&self, commit: Commit) -> Reply<Versionstamp> {
        match self.validate_snapshot(&commit) {
            Ok(read_version) => {
                self.send_request(|responder| Request::Commit(commit, read_version, responder))
            }
            Err(error) => Err(error).into(),
        }
    }

    fn snapshot_ahead(&self) -> Option<Arc<dyn Snapshot>> {
        let snapshots = (self.mode == Mode::Durable).then_some(&self.state.snapshots)?;
        Some(Arc::new(snapshots.take_speculative_snapshot()?))
    }

    fn accept(&self, commit: &Commit) -> Option<Result<Reply<Versionstamp>>> {
        let read_version =
            self.validate_snapshot(commit).ok().filter(|_| self.mode == Mode::Durable)?;
        let (responder, reply) = create_response_channel();
        let result = self.state.commits.try_direct_commit(commit, read_version, responder)?;
        Some(result.inspect(|()| self.state.wake(Step::Commit)).map(|()| reply))
    }

    fn loses_replies(&self) -> bool {
        false
    }

    fn watch(&self, key: &[u8], baseline: Option<Bytes>) -> Reply<()> {
        self.state.commits.watches.add(&self.state.snapshots, key, baseline)
    }

    fn split_points(&self, begin: &[u8], end: &[u8], chunk_bytes: u64) -> Reply<Vec<Bytes>> {
        let points = self.sample(begin, end, chunk_bytes / 16).map(|samples| {
            let (mut points, mut accumulated_bytes) = (Vec::<Bytes>::new(), 0);
            for (key, bytes) in samples {
                if accumulated_bytes >= chunk_bytes.max(1)
                    && *key > *points.last().map_or(begin, |last| last)
                {
                    points.push(key);
                    accumulated_bytes = 0;
                }
                accumulated_bytes += bytes;
            }
            points
        });
        points.into()
    }

    fn estimated_size(&self, begin: &[u8], end: &[u8]) -> Reply<u64> {
        let samples = self.sample(begin, end, u64::MAX);
        samples.map(|samples| samples.iter().map(|(_, bytes)| bytes).sum()).into()
    }

    fn compact(&self) -> Reply<()> {
        self.send_request(Request::Compact)
    }

    fn stats(&self) -> StorageStats {
        let EngineState { commits, snapshots, versions, .. } = &*self.state;
        let cache = &versions.cache;
        let sizes = snapshots.read_latest(|super_version| {
            let memtables = super_version.memtables().map(|memtable| memtable.bytes() as u64).sum();
            let sstables =
                super_version.sstables.iter().map(|sstable| sstable.metadata.size).sum::<u64>();
            Ok((memtables, sstables))
        });
        let (memtable_bytes, sstable_bytes) = sizes.unwrap_or_default();
        StorageStats {
            cache_hits: cache.hits.load(Relaxed),
            cache_misses: cache.misses.load(Relaxed),
            cache_bytes: cache.bytes() as u64,
            checkpoint_lag_bytes: memtable_bytes,
            disk_bytes: sstable_bytes + commits.wal_bytes.load(Relaxed),
        }
    }

    fn close(&self) -> Reply<()> {
        let closed = self.state.commits.queue.begin_closing();
        if self.scheduler.is_running() {
            self.state.wake(Step::Commit);
        } else {
            while !self.state.commits.queue.is_drained() {
                for step in [Step::Commit, Step::Checkpoint, Step::Merge] {
                    self.state.step(step);
                }
            }
            self.state.shut_down();
        }
        closed
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        drop(self.close());
        self.scheduler.join();
    }
}

impl std::fmt::Debug for Embedded {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Embedded").field("mode", &self.mode).finish_non_exhaustive()
    }
}
