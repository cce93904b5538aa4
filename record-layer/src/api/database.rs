//! Opening a database, and its directory of stores.

use std::path::Path;
use std::sync::Arc;

use kv_core::embedded::{self, EmbeddedOptions};
use kv_core::{Options, Stats, runtime};
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::store_builder::StoreBuilder;
use crate::catalog::directory;
use crate::error::Result;
use crate::jobs::copy::DatabaseCopy;
use crate::store::DatabaseContext;

/// A database: embedded in this process, or a FoundationDB cluster. It holds any number of stores.
///
/// Clones share one connection. [`close`](Self::close) releases an embedded database's files, and
/// so does dropping the last handle to it or its stores.
#[derive(Clone)]
pub struct Database {
    pub(super) context: DatabaseContext,
    background: Arc<Background>,
}

/// The tasks that end with the application's last handle.
struct Background {
    tasks: Mutex<Vec<AbortHandle>>,
    /// The database, if this crate opened it and so may close it.
    owned: Option<kv_core::Database>,
}

impl Database {
    /// Opens the embedded database at `path`, a directory, and creates it if there is none.
    ///
    /// Until it is closed, a second `open` from any process fails with `Locked`.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, EmbeddedOptions::default()).await
    }

    /// Like [`open`](Self::open), with a memory budget or other options.
    pub async fn open_with(path: impl AsRef<Path>, options: EmbeddedOptions) -> Result<Self> {
        Ok(Self::new(kv_core::Database::open_with(path, options).await?, true))
    }

    /// Opens an embedded database for reading, even while another process owns it. It shows every
    /// commit that was acknowledged before this call.
    pub async fn open_read_only(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::from_raw(kv_core::Database::open_read_only(path).await?))
    }

    /// An empty embedded database with no files.
    pub fn memory() -> Self {
        Self::from_raw(kv_core::Database::memory())
    }

    /// Connects to the FoundationDB cluster that `cluster_file` describes.
    #[cfg(feature = "fdb")]
    pub async fn connect(cluster_file: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::from_raw(kv_core::Database::connect(cluster_file).await?))
    }

    /// Records on top of a key-value database, such as a prefixed one or a test double.
    pub fn from_raw(raw: kv_core::Database) -> Self {
        Self::new(raw, false)
    }

    fn new(raw: kv_core::Database, is_owned: bool) -> Self {
        let background =
            Background { tasks: Mutex::default(), owned: is_owned.then(|| raw.clone()) };
        Self {
            context: DatabaseContext { raw, dequeue_locks: Arc::default() },
            background: Arc::new(background),
        }
    }

    /// The key-value database underneath.
    #[inline]
    pub fn raw(&self) -> &kv_core::Database {
        &self.context.raw
    }

    /// The same database with another deadline, retry limit or cancellation token, which the
    /// stores opened from it inherit.
    pub fn with_options(&self, options: Options) -> Self {
        Self { context: self.context.with_options(options), background: self.background.clone() }
    }

    /// Starts to open the store `name`: one tenant's records. Any string can be a name.
    pub fn store<'a>(&self, name: impl Into<String>) -> StoreBuilder<'a> {
        StoreBuilder::new(self.clone(), name.into())
    }

    /// The names of all stores, in order.
    pub async fn stores(&self) -> Result<Vec<String>> {
        Ok(directory::list(&self.context.raw, usize::MAX)
            .await?
            .into_iter()
            .map(|(name, _)| name)
            .collect())
    }

    /// Deletes a store with all that is in it, and returns whether it was there. Its open handles
    /// then fail with `NotFound`.
    pub async fn drop_store(&self, name: &str) -> Result<bool> {
        directory::remove(&self.context.raw, name).await
    }

    /// Writes an embedded database as it is now to a new one at `path`, while writers continue.
    pub async fn backup(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(embedded::backup(&**self.context.raw.engine(), path.as_ref()).await?)
    }

    /// Checks the backup at `backup` and makes a new database of it at `path`.
    pub async fn restore(backup: impl AsRef<Path>, path: impl AsRef<Path>) -> Result<()> {
        Ok(embedded::restore(backup.as_ref(), path.as_ref()).await?)
    }

    /// Copies every store and raw key to `destination`, which must be empty or hold an unfinished
    /// copy. Its stores cannot be opened until the copy has finished.
    ///
    /// An embedded source is copied from one snapshot. A cluster must have no writers meanwhile, or
    /// the copy fails. Cursors stay valid, and records appended afterwards come after all others.
    pub fn copy_to<'a>(&self, destination: &Database) -> DatabaseCopy<'a> {
        DatabaseCopy::new(self.raw(), destination.raw())
    }

    /// Releases the space of deleted and replaced records to the file system.
    pub async fn compact(&self) -> Result<()> {
        Ok(self.context.raw.compact().await?)
    }

    /// Commits, conflicts and retries since opening, and the state of the cache and the memtables.
    pub fn stats(&self) -> Stats {
        self.context.raw.stats()
    }

    /// Finishes the commits under way and releases the database. Every handle then fails with `Closed`.
    pub async fn close(&self) -> Result<()> {
        Ok(self.context.raw.close().await?)
    }

    /// Runs `task` until it ends or the application drops its last handle.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let mut tasks = self.background.tasks.lock();
        tasks.retain(|task| !task.is_finished());
        tasks.push(runtime::spawn(task).abort_handle());
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let running = self
            .tasks
            .get_mut()
            .iter()
            .filter(|task| !task.is_finished())
            .inspect(|task| task.abort());
        // An aborted task releases the database only later, too late for an immediate reopen.
        if running.count() > 0
            && let Some(raw) = &self.owned
        {
            _ = runtime::block_on(raw.engine().close());
        }
    }
}

debug_as_name!(Database);
