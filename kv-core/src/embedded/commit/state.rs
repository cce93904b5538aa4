//! The part of the commit path that callers and other threads share with the committer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::queue::{Request, RequestQueue};
use super::spin_wait::AdaptiveSpin;
use super::watches::Watches;
use super::write_group::WriteGroupBuilder;
use crate::embedded::read::snapshot::ReadVersion;
use crate::embedded::responder::{Responder, closed_error};
use crate::embedded::task::{Step, ThreadWaker};
use crate::engine::Commit;
use crate::error::{Error, ErrorKind, Result};
use crate::mutation::Versionstamp;

pub struct CommitState {
    pub queue: RequestQueue,
    pub spin: Arc<AdaptiveSpin>,
    pub watches: Watches,
    pub waker: ThreadWaker,
    /// The size of the WAL's files.
    pub wal_bytes: AtomicU64,
    /// The error of the last flush, until the committer has sent it to the stalled requests.
    pub flush_error: Mutex<Option<Error>>,
    /// `None` once closed. The committer locks it except while it waits for the WAL.
    builder: Mutex<Option<WriteGroupBuilder>>,
    /// Set once the engine accepts no more writes.
    background_error: OnceLock<Error>,
}

/// A stage that panicked may have left its state inconsistent, so this error is fatal.
pub fn panic_error() -> Error {
    Error::new(ErrorKind::Io, "the storage engine panicked")
}

impl CommitState {
    pub fn new(builder: WriteGroupBuilder) -> Self {
        Self {
            queue: RequestQueue::default(),
            spin: Arc::default(),
            watches: Watches::default(),
            waker: ThreadWaker::default(),
            wal_bytes: AtomicU64::new(0),
            flush_error: Mutex::default(),
            builder: Mutex::new(Some(builder)),
            background_error: OnceLock::new(),
        }
    }

    pub fn submit(&self, request: Request) {
        self.queue.push(request);
        self.waker.wake(Step::Commit);
    }

    pub fn lock_builder(&self) -> Result<MappedMutexGuard<'_, WriteGroupBuilder>> {
        MutexGuard::try_map(self.builder.lock(), Option::as_mut).map_err(|_| closed_error())
    }

    /// Accepts or rejects `commit` on this thread. Returns `None` if the builder is locked or the
    /// committer has other work to do first.
    pub fn try_direct_commit(
        &self,
        commit: &Commit,
        read_version: Option<ReadVersion>,
        responder: Responder<Versionstamp>,
    ) -> Option<Result<()>> {
        let mut slot = self.builder.try_lock()?;
        let builder = slot.as_mut().filter(|builder| !builder.is_memtable_full())?;
        if self.background_error().is_some() || !self.queue.allows_direct_commit() {
            return None;
        }
        let add = AssertUnwindSafe(|| builder.try_add_commit(commit, read_version, responder));
        catch_unwind(add).unwrap_or_else(|_| {
            // The builder's WAL record may hold a part of the commit.
            let error = self.poison(&panic_error());
            slot.take().iter_mut().for_each(|builder| builder.reject_group(error));
            Some(Err(error.clone()))
        })
    }

    pub fn background_error(&self) -> Option<&Error> {
        self.background_error.get()
    }

    /// Stops all writes until the next open. Returns the error that later commits receive.
    pub fn poison(&self, cause: &Error) -> &Error {
        let kind =
            if cause.kind() == ErrorKind::Corrupt { ErrorKind::Corrupt } else { ErrorKind::Io };
        let message = format!("the database accepts no writes until it is opened again: {cause}");
        if self.background_error.set(Error::new(kind, message)).is_ok() {
            self.watches.fail_all(self.background_error.wait());
            self.waker.wake(Step::Commit);
            self.waker.wake(Step::Merge);
        }
        self.background_error.wait()
    }

    /// Sends `error` to the pending write group and the queue. Returns false if the queue was
    /// empty.
    pub fn reject_all(&self, error: &Error) -> bool {
        self.builder.lock().iter_mut().for_each(|builder| builder.reject_group(error));
        let requests = std::iter::from_fn(|| self.queue.pop_if(|_| true));
        requests.map(|request| request.reject(error.clone())).count() > 0
    }

    pub fn close(&self) {
        let error = self.background_error.get_or_init(closed_error);
        self.builder.lock().take().iter_mut().for_each(|builder| builder.reject_group(error));
        self.watches.fail_all(&closed_error());
    }
}
