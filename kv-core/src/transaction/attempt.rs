//! One run of a transaction, from its first read to its commit or its end.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use hashbrown::HashMap;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::outcome::Waiters;
use crate::client::Client;
use crate::client::deadline::Deadline;
use crate::engine::reply::Reply;
use crate::engine::{Commit, Snapshot};
use crate::error::{Error, ErrorKind, Result, code};
use crate::mutation::Versionstamp;
use crate::time_slice::yield_if_expired;
use crate::write_buffer::WriteBuffer;
use crate::write_buffer::read_set::ReadSet;

/// The cache of values is cleared at this size.
const CACHE_BYTES: usize = 32 << 20;

const OPEN: u8 = 0;
const COMMITTED: u8 = 1;
const ENDED: u8 = 2;

/// What all handles to one attempt share.
pub(crate) struct Attempt {
    pub client: Client,
    pub number: u32,
    pub last_error: Option<Error>,
    pub writable: bool,
    /// Whether it reads what is not yet durable, if the engine offers that.
    allows_speculative_reads: bool,
    has_speculative_reads: AtomicBool,
    /// For an attempt whose waits no retry loop bounds.
    deadline: Option<Deadline>,
    snapshot: OnceLock<Arc<dyn Snapshot>>,
    phase: AtomicU8,
    /// Whether `state` exists. A reader whose replies are all ready never needs it, nor its lock.
    has_state: AtomicBool,
    state: Mutex<Option<Box<State>>>,
    /// Outside `state`, so that setting it does not make later reads take that lock.
    pub(super) failure_context: Mutex<Option<Box<str>>>,
}

#[derive(Default)]
pub(super) struct State {
    pub buffer: WriteBuffer,
    pub waiters: Waiters,
    /// What the commit has to wait for.
    pub commit_dependencies: Vec<BoxFuture<'static, Result<()>>>,
    /// Stored values that took a round trip.
    cached_values: HashMap<Box<[u8]>, Option<Bytes>>,
    cached_bytes: usize,
    snapshot_request: Option<Shared<Reply<Arc<dyn Snapshot>>>>,
    /// The first read that failed.
    failure: Option<Error>,
}

impl State {
    #[inline]
    pub fn get_cached_value(&self, key: &[u8]) -> Option<Option<Bytes>> {
        self.cached_values.get(key).cloned()
    }

    pub fn cache_value(&mut self, key: &[u8], value: &Option<Bytes>) {
        if self.cached_bytes > CACHE_BYTES {
            self.cached_values.clear();
            self.cached_bytes = 0;
        }
        self.cached_bytes += size_of::<(Box<[u8]>, Bytes)>() + key.len();
        self.cached_bytes += value.as_ref().map_or(0, Bytes::len);
        self.cached_values.insert(key.into(), value.clone());
    }
}

impl Attempt {
    #[inline]
    pub fn new(client: &Client, writable: bool, number: u32, last_error: Option<Error>) -> Self {
        Self {
            client: client.clone(),
            number,
            last_error,
            writable,
            allows_speculative_reads: false,
            has_speculative_reads: AtomicBool::new(false),
            deadline: None,
            snapshot: OnceLock::new(),
            phase: AtomicU8::new(OPEN),
            has_state: AtomicBool::new(false),
            state: Mutex::new(None),
            failure_context: Mutex::new(None),
        }
    }

    pub fn with_deadline(self, deadline: Deadline) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// Lets the attempt see commits that are not yet durable. Its outcome must then wait for them.
    pub fn with_speculative_reads(self, allows_speculative_reads: bool) -> Self {
        Self { allows_speculative_reads, ..self }
    }

    pub fn has_speculative_reads(&self) -> bool {
        self.has_speculative_reads.load(Relaxed)
    }

    pub fn with_snapshot(self, snapshot: Arc<dyn Snapshot>) -> Self {
        Self { snapshot: snapshot.into(), ..self }
    }

    #[inline]
    pub(super) fn state(&self) -> MappedMutexGuard<'_, State> {
        MutexGuard::map(self.state.lock(), |state| {
            &mut **state.get_or_insert_with(|| {
                self.has_state.store(true, Release);
                Box::default()
            })
        })
    }

    /// The state, if it has been created.
    #[inline]
    pub(super) fn existing_state(&self) -> Option<MappedMutexGuard<'_, State>> {
        self.has_state().then(|| self.state())
    }

    #[inline]
    pub(super) fn has_state(&self) -> bool {
        self.has_state.load(Acquire)
    }

    /// The state, unless the attempt is over.
    #[inline]
    pub(super) fn open_state(&self) -> Result<MappedMutexGuard<'_, State>> {
        let state = self.state();
        self.check_open().map(|()| state)
    }

    #[inline]
    pub(super) fn check_open(&self) -> Result<()> {
        match self.phase.load(Relaxed) {
            OPEN => Ok(()),
            COMMITTED => {
                let message = "the transaction was used after its commit began";
                Err(Error::coded(code::USED_DURING_COMMIT, message))
            }
            _ => Err(ended_error()),
        }
    }

    #[inline]
    pub fn existing_snapshot(&self) -> Option<&Arc<dyn Snapshot>> {
        self.snapshot.get()
    }

    /// The attempt's snapshot, taken on first use.
    #[inline]
    pub async fn get_snapshot(&self) -> Result<&Arc<dyn Snapshot>> {
        if let Some(snapshot) = self.snapshot.get() {
            return Ok(snapshot);
        }
        let snapshot = match self.request_snapshot() {
            Reply::Ready(Some(Ok(snapshot))) => snapshot,
            other => self.wait(other).await?,
        };
        Ok(self.snapshot.get_or_init(|| snapshot))
    }

    /// Asks for the snapshot, once for all the reads that are waiting for it.
    #[inline]
    fn request_snapshot(&self) -> Reply<Arc<dyn Snapshot>> {
        if let Some(request) =
            self.existing_state().and_then(|state| state.snapshot_request.clone())
        {
            return Reply::later(request);
        }
        if self.allows_speculative_reads
            && let Some(snapshot) = self.client.engine().snapshot_ahead()
        {
            self.has_speculative_reads.store(true, Relaxed);
            return Ok(snapshot).into();
        }
        match self.client.engine().snapshot(self.client.options().priority) {
            request @ Reply::Pending(_) => {
                Reply::later(self.state().snapshot_request.get_or_insert(request.shared()).clone())
            }
            ready => ready,
        }
    }

    /// Awaits the engine's reply to a read. Ready replies count toward yielding to the runtime.
    #[inline]
    pub(super) async fn await_reply<T: Send + 'static>(&self, reply: Reply<T>) -> Result<T> {
        match reply {
            Reply::Ready(Some(Ok(value))) => {
                yield_if_expired(self.client.env()).await;
                Ok(value)
            }
            other => self.wait(other).await,
        }
    }

    /// Boxed, so that the futures of ready reads stay small.
    #[cold]
    pub(super) fn wait<T: Send + 'static>(&self, reply: Reply<T>) -> BoxFuture<'_, Result<T>> {
        Box::pin(async move {
            let result = match self.deadline {
                Some(mut deadline) => {
                    deadline.run_with_timeout(&self.client, reply).await.flatten()
                }
                None => reply.await,
            };
            result.map_err(|error| self.fail(error))
        })
    }

    /// Records a failed read, so that the attempt fails whatever the closure makes of it.
    #[cold]
    pub fn fail(&self, error: Error) -> Error {
        self.state().failure.get_or_insert_with(|| error.clone());
        error
    }

    #[inline]
    pub fn failure(&self) -> Option<Error> {
        self.existing_state()?.failure.clone()
    }

    /// Stops further reads and writes, and returns what to commit, if anything.
    pub fn prepare_commit(&self) -> Result<Option<(Commit, ReadSet)>> {
        let mut state = self.open_state()?;
        self.phase.store(COMMITTED, Relaxed);
        match &state.failure {
            Some(failure) => Err(failure.clone()),
            None => std::mem::take(&mut state.buffer).into_commit(),
        }
    }

    pub fn take_commit_dependencies(&self) -> Vec<BoxFuture<'static, Result<()>>> {
        std::mem::take(&mut self.state().commit_dependencies)
    }

    /// Sends the attempt's outcome to its versionstamps and watches. Only the first outcome counts.
    pub fn finish(&self, outcome: &Result<Option<Versionstamp>>) {
        let waiters = self.existing_state().map(|mut state| state.waiters.take());
        if let Some(waiters) = waiters {
            waiters.notify(self.client.engine().as_ref(), outcome);
        }
    }
}

/// The owner of an attempt. Dropping it ends the attempt for every handle.
pub(crate) struct AttemptGuard(pub Arc<Attempt>);

impl Drop for AttemptGuard {
    #[inline]
    fn drop(&mut self) {
        self.end();
    }
}

impl AttemptGuard {
    #[inline]
    pub fn end(&self) {
        let attempt = &*self.0;
        let committed = attempt.phase.load(Relaxed) == COMMITTED;
        if !committed {
            attempt.phase.store(ENDED, Relaxed);
        }
        if attempt.has_state() {
            self.abandon_waiters(committed);
        }
    }

    fn abandon_waiters(&self, committed: bool) {
        let attempt = &*self.0;
        if !attempt.state().waiters.is_empty() {
            let message = "the commit was dropped while in progress, and may have been applied";
            let abandoned = || Error::new(ErrorKind::OutcomeUnknown, message);
            attempt.finish(&Err(if committed { abandoned() } else { ended_error() }));
        }
    }
}

pub(super) fn ended_error() -> Error {
    Error::coded(code::TRANSACTION_CANCELLED, "the transaction ended without a commit")
}
