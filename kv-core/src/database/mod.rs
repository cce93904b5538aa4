//! The handle to a database.

mod open;
mod retry_loops;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use crate::client::deadline::Deadline;
use crate::client::{Client, Counters};
use crate::engine::intercept::{Intercepted, Interceptor};
use crate::engine::prefixed::KeyPrefix;
use crate::engine::reply::Reply;
use crate::engine::{Engine, StorageStats};
use crate::env::Env;
use crate::error::Result;
use crate::options::Options;
use crate::transaction::attempt::Attempt;
use crate::transaction::estimate::{estimate_size, find_split_points};
use crate::transaction::manual::Transaction;
use crate::transaction::read::ReadTx;

/// A handle to a database, cheap to clone. The last one to be dropped releases the storage.
#[derive(Clone)]
pub struct Database(Client);

/// What a database has done since this process opened it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Transactions that wrote something and committed.
    pub commits: u64,
    /// Commits that were aborted by a conflict.
    pub conflicts: u64,
    /// Attempts after a transaction's first, for any reason.
    pub retries: u64,
    /// The embedded engine's cache, WAL and files.
    pub storage: StorageStats,
}

impl Database {
    /// A database on any engine.
    pub fn from_engine(engine: Arc<dyn Engine>) -> Self {
        Self(Client::new(engine))
    }

    /// The engine beneath this handle.
    #[inline]
    pub fn engine(&self) -> &Arc<dyn Engine> {
        self.0.engine()
    }

    /// The engine's clock and random numbers.
    #[inline]
    pub fn env(&self) -> &Env {
        self.0.env()
    }

    /// A handle to the same database with other options.
    #[must_use]
    pub fn with_options(&self, options: Options) -> Database {
        Self(self.0.with_options(options))
    }

    /// This handle's options.
    #[inline]
    pub fn options(&self) -> &Options {
        self.0.options()
    }

    /// A database whose keys all live under `prefix` in this one, with [`Stats`] of its own. The
    /// prefix counts toward the size limits. The metadata version and closing are shared.
    ///
    /// # Panics
    /// If `prefix` starts with `\xff`.
    #[must_use]
    pub fn prefixed(&self, prefix: &[u8]) -> Database {
        assert!(!prefix.starts_with(b"\xff"), "the keys from \\xff on are reserved");
        self.intercept(KeyPrefix(prefix.into()))
    }

    /// A handle to the same data, whose requests pass through `interceptor`.
    pub(crate) fn intercept(&self, interceptor: impl Interceptor) -> Database {
        let engine = Intercepted::new(self.engine().clone(), interceptor);
        Self::from_engine(Arc::new(engine)).with_options(self.options().clone())
    }

    /// Starts a transaction that the caller commits and retries.
    pub fn begin(&self) -> Transaction {
        Transaction::new(&self.0)
    }

    /// A read-only snapshot of the latest version, with no five-second limit and no timeout. A
    /// cluster returns [`Unsupported`](crate::ErrorKind::Unsupported).
    pub async fn pin(&self) -> Result<ReadTx> {
        let snapshot = self.within_deadline(self.engine().pin()).await?;
        Ok(ReadTx::new(Arc::new(Attempt::new(&self.0, false, 0, None).with_snapshot(snapshot))))
    }

    /// Ascending keys strictly between `begin` and `end` that cut the range into parts of about
    /// `chunk_bytes`.
    pub async fn split_points(
        &self,
        begin: &[u8],
        end: &[u8],
        chunk_bytes: u64,
    ) -> Result<Vec<Bytes>> {
        self.within_deadline(find_split_points(self.engine().as_ref(), begin, end, chunk_bytes))
            .await
    }

    /// Roughly how many bytes are stored from `begin` up to `end`. A small range may report zero.
    pub async fn estimated_size(&self, begin: &[u8], end: &[u8]) -> Result<u64> {
        self.within_deadline(estimate_size(self.engine().as_ref(), begin, end)).await
    }

    /// Reclaims the disk space of cleared and overwritten data.
    pub async fn compact(&self) -> Result<()> {
        self.engine().compact().await
    }

    /// Finishes the commits in progress and releases the storage, for every handle.
    pub async fn close(&self) -> Result<()> {
        self.engine().close().await
    }

    /// What the database has done so far.
    pub fn stats(&self) -> Stats {
        let Counters { commits, conflicts, retries } = &self.0.core().counters;
        Stats {
            commits: commits.load(Relaxed),
            conflicts: conflicts.load(Relaxed),
            retries: retries.load(Relaxed),
            storage: self.engine().stats(),
        }
    }

    async fn within_deadline<T>(&self, reply: Reply<T>) -> Result<T> {
        Deadline::default().run_with_timeout(&self.0, reply).await?
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database").field("options", self.options()).finish_non_exhaustive()
    }
}
