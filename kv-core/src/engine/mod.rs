//! The narrow interface between transactions and whatever stores the data.
//!
//! An engine reads at a version and commits lists of mutations. Buffered writes, read-your-writes,
//! limits and retries are written once, above it.

pub(crate) mod intercept;
pub(crate) mod prefixed;
pub(crate) mod reply;

use std::any::Any;
use std::sync::Arc;

use bytes::Bytes;

pub use self::reply::Reply;
use crate::env::Env;
use crate::error::{Error, ErrorKind, Result};
use crate::mutation::{Mutations, Versionstamp};
use crate::pairs::Pairs;

/// The key whose value travels with every read version, so that caches can be checked for free.
pub const METADATA_VERSION_KEY: &[u8] = b"\xff/metadataVersion";

/// Ordered, versioned storage with optimistic commits.
pub trait Engine: Send + Sync + 'static {
    /// The clock and random numbers that this engine and everything above it use.
    fn env(&self) -> &Env;

    /// A snapshot of every commit acknowledged so far, readable for five seconds.
    fn snapshot(&self, priority: Priority) -> Reply<Arc<dyn Snapshot>>;

    /// Like [`Engine::snapshot`], but readable until it is dropped.
    fn pin(&self) -> Reply<Arc<dyn Snapshot>> {
        let message = "only the embedded engine can read for longer than five seconds";
        Err(Error::new(ErrorKind::Unsupported, message)).into()
    }

    /// Checks for conflicts and applies the mutations, durably and all or none.
    ///
    /// The commit is in progress once this returns: dropping the reply may not stop it.
    fn commit(&self, commit: Commit) -> Reply<Versionstamp>;

    /// A speculative snapshot, which also holds the commits that are [accepted](Engine::accept) and
    /// not yet durable, if there are any.
    ///
    /// Those are lost if the storage fails, so nothing read from it may be acted on until a commit
    /// that carries it as its [`snapshot`](Commit::snapshot) has succeeded.
    fn snapshot_ahead(&self) -> Option<Arc<dyn Snapshot>> {
        None
    }

    /// Starts a [commit](Engine::commit) if the engine can check it for conflicts immediately. The
    /// outer result is that of the check, and the reply completes when the commit is durable.
    ///
    /// With [`Engine::snapshot_ahead`], it lets the writers of one key share a sync.
    fn accept(&self, _commit: &Commit) -> Option<Result<Reply<Versionstamp>>> {
        None
    }

    /// Whether a commit's reply can be lost, so that retry loops need idempotency IDs.
    fn loses_replies(&self) -> bool;

    /// Completes once the stored value of `key` differs from `baseline`.
    fn watch(&self, key: &[u8], baseline: Option<Bytes>) -> Reply<()>;

    /// Ascending keys strictly between `begin` and `end`, about `chunk_bytes` apart.
    fn split_points(&self, begin: &[u8], end: &[u8], chunk_bytes: u64) -> Reply<Vec<Bytes>>;

    /// Roughly how many bytes are stored from `begin` up to `end`.
    fn estimated_size(&self, begin: &[u8], end: &[u8]) -> Reply<u64>;

    /// Reclaims the disk space of cleared and overwritten data.
    fn compact(&self) -> Reply<()> {
        Ok(()).into()
    }

    /// What the engine's storage is doing now.
    fn stats(&self) -> StorageStats {
        StorageStats::default()
    }

    /// Finishes the commits in progress and releases the storage. Later calls fail with `Closed`.
    fn close(&self) -> Reply<()>;
}

/// The database as of one version.
pub trait Snapshot: Any + Send + Sync {
    /// The read version. The first eight bytes of every later commit's stamp are greater.
    fn version(&self) -> u64;

    /// The value of [`METADATA_VERSION_KEY`] at this version.
    fn metadata_version(&self) -> Option<Versionstamp>;

    /// The value of one key.
    fn get(&self, key: &[u8]) -> Reply<Option<Bytes>>;

    /// The values of several keys, in one round trip.
    fn get_many(&self, keys: &[&[u8]]) -> Reply<Vec<Option<Bytes>>>;

    /// The first rows of a range.
    fn range(&self, range: RangeRequest<'_>) -> Reply<Batch>;

    /// Like [`Snapshot::range`], without the rows themselves.
    fn count_range(&self, range: RangeRequest<'_>) -> Reply<RangeCount> {
        self.range(range).map(|batch| Ok(batch?.to_count()))
    }
}

/// A request for one batch of the non-empty range from `begin` up to `end`.
#[derive(Clone, Copy, Debug)]
pub struct RangeRequest<'a> {
    /// The lowest key, inclusive.
    pub begin: &'a [u8],
    /// The highest key, exclusive.
    pub end: &'a [u8],
    /// Whether to start from the highest key.
    pub reverse: bool,
    /// The maximum number of rows; at least 1.
    pub limit: usize,
    /// The batch ends with the row that takes it past this many bytes.
    pub target_bytes: usize,
}

/// Consecutive rows from one end of a range.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// Keys and values, in the order of the scan. There may be fewer than were asked for.
    pub rows: Pairs,
    /// Whether rows may follow the last one. A batch with `more` is never empty.
    pub more: bool,
}

impl Batch {
    /// The key of the last row, if rows may follow it.
    #[inline]
    pub fn get_continuation(&self) -> Option<&[u8]> {
        self.rows.last().filter(|_| self.more).map(|(key, _)| key)
    }

    pub(crate) fn to_count(&self) -> RangeCount {
        RangeCount { row_count: self.rows.len(), last_key: self.get_continuation().map(Vec::from) }
    }
}

/// The size of a [`Batch`], and where the next one starts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RangeCount {
    /// The number of rows.
    pub row_count: usize,
    /// The key of the last row, if rows may follow it.
    pub last_key: Option<Vec<u8>>,
}

/// What a transaction asks an engine to commit.
#[derive(Clone, Default)]
pub struct Commit {
    /// This engine's snapshot that the transaction read from, if it took one.
    pub snapshot: Option<Arc<dyn Snapshot>>,
    /// How the commit competes with others.
    pub priority: Priority,
    /// The writes, in the order to apply them; each also conflicts with readers of its keys.
    ///
    /// A transaction sends its range clears first, then its other writes in ascending key order,
    /// then stamped keys and deferred writes.
    pub mutations: Mutations,
    /// Disjoint ascending ranges that no commit after the snapshot may have written.
    pub read_conflicts: Pairs,
    /// Further ranges whose readers conflict with this commit.
    pub write_conflicts: Pairs,
}

impl Commit {
    /// The snapshot, as the type that the engine made it.
    ///
    /// # Panics
    /// If it is of another type.
    pub fn own_snapshot<S: Snapshot>(&self) -> Option<&S> {
        let snapshot: &dyn Any = self.snapshot.as_deref()?;
        Some(snapshot.downcast_ref().expect("a commit carries its own engine's snapshot"))
    }
}

/// How a transaction competes with others when the engine is busy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Priority {
    /// Latency-sensitive work.
    #[default]
    Normal,
    /// Background work, which is throttled first.
    Batch,
}

/// Counters of the embedded engine's storage. On a cluster they are all zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StorageStats {
    /// Block reads that the cache served.
    pub cache_hits: u64,
    /// Reads of stored blocks that went to the file system.
    pub cache_misses: u64,
    /// Memory that the cache holds.
    pub cache_bytes: u64,
    /// The size of the memtables: committed data that is not yet flushed, which a reopen would
    /// replay.
    pub checkpoint_lag_bytes: u64,
    /// The size of the database's files.
    pub disk_bytes: u64,
}
