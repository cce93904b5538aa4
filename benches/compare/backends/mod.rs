//! The databases, each behind the same traits.

mod fjall;
mod lmdb;
mod manual_indexes;
mod native;
mod record_layer;
mod redb;
pub mod sqlite;
pub mod user_table;

use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;

pub use self::fjall::Fjall;
pub use self::lmdb::Lmdb;
pub use self::manual_indexes::ManualIndexes;
pub use self::native::Native;
pub use self::record_layer::{RecordLayer, open_database};
pub use self::redb::Redb;
pub use self::sqlite::Sqlite;
use crate::dataset::Person;

/// record-layer's default memory budget.
pub const DEFAULT_BUDGET_BYTES: usize = 256 << 20;

/// The rows in one transaction of a load or a job.
pub const BATCH_ROWS: usize = 1000;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum BackendName {
    RecordLayer,
    Sqlite,
    NativeDb,
    Redb,
    Lmdb,
    Fjall,
}

impl BackendName {
    pub const ALL: [Self; 6] =
        [Self::RecordLayer, Self::Sqlite, Self::NativeDb, Self::Redb, Self::Lmdb, Self::Fjall];
    /// The backends that maintain their own indexes. The targets are ratios among these.
    pub const INDEXED: [Self; 3] = [Self::RecordLayer, Self::Sqlite, Self::NativeDb];
    /// The key-value stores, whose indexes the benchmark maintains.
    pub const MANUAL: [Self; 3] = [Self::Redb, Self::Lmdb, Self::Fjall];

    pub const fn get_title(self) -> &'static str {
        match self {
            Self::RecordLayer => "record-layer",
            Self::Sqlite => "SQLite",
            Self::NativeDb => "native_db",
            Self::Redb => "redb",
            Self::Lmdb => "LMDB",
            Self::Fjall => "fjall",
        }
    }
}

/// Evaluates `$body` with `$type` as an alias of the backend that `$name` selects.
macro_rules! with_backend {
    ($name:expr, |$type:ident| $body:expr) => {{
        use $crate::backends::*;
        with_backend!(@match $name, $type, $body,
            RecordLayer: RecordLayer, Sqlite: Sqlite, NativeDb: Native, Redb: ManualIndexes<Redb>,
            Lmdb: ManualIndexes<Lmdb>, Fjall: ManualIndexes<Fjall>)
    }};
    (@match $name:expr, $type:ident, $body:expr, $($variant:ident: $backend:ty),*) => {
        match $name {
            $(BackendName::$variant => {
                type $type = $backend;
                $body
            })*
        }
    };
}
pub(crate) use with_backend;

#[derive(Clone, Copy)]
pub struct Settings {
    /// record-layer's memory budget, and the size of each peer's cache.
    pub budget_bytes: usize,
    /// The typical size of a row.
    pub row_bytes: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { budget_bytes: DEFAULT_BUDGET_BYTES, row_bytes: 0 }
    }
}

impl Settings {
    /// The rows in one transaction of a batched write: [`BATCH_ROWS`], or at most a megabyte.
    pub fn get_batch_rows(self) -> usize {
        ((1 << 20) / self.row_bytes.max(1)).clamp(1, BATCH_ROWS)
    }
}

/// A client of an open database. Each operation is one transaction unless it says otherwise, and
/// every commit is synced. A clone is another client, and the last drop closes the database.
pub trait Backend: Clone + Send + 'static {
    /// Whether operations block, so that concurrent clients need threads instead of tasks.
    const IS_BLOCKING: bool = true;
    /// Whether the engine is an LSM tree. Otherwise it is a B-tree, which has no background work
    /// and whose layout does not depend on its cache or on the size of transactions.
    const IS_LSM: bool = false;

    /// Opens the database in `directory`, or creates it.
    async fn open(directory: &Path, settings: Settings) -> Result<Self>;

    /// Rewrites the files to hold only live data. Returns false if the backend does not.
    async fn compact(&mut self) -> Result<bool> {
        Ok(false)
    }
}

pub trait PersonTable: Backend {
    /// Inserts `people`, `batch_rows` to a transaction.
    async fn load(&mut self, people: &[Person], batch_rows: usize) -> Result<()>;

    async fn get(&mut self, id: u64) -> Result<Option<Person>>;

    async fn find_by_email(&mut self, email: &str) -> Result<Option<Person>>;

    /// Returns the first `limit` people of `city` from `age` up.
    async fn list_by_age(&mut self, city: &str, age: u32, limit: usize) -> Result<Vec<Person>>;

    /// Returns the last `limit` people in a range of `seen`, in descending order.
    async fn list_newest(&mut self, seen: RangeInclusive<u64>, limit: usize)
    -> Result<Vec<Person>>;

    /// Counts the people of `city` whose text, which has no index, is at least `min_text`.
    async fn count_filtered(&mut self, city: &str, min_text: &str) -> Result<u64>;

    /// Decodes every row, in key order.
    async fn scan(&mut self, visit: impl FnMut(Person)) -> Result<()>;

    /// Adds [`SEEN_INCREMENT`](crate::dataset::SEEN_INCREMENT) to one person's `seen`.
    fn update(&mut self, id: u64) -> impl Future<Output = Result<()>> + Send;

    /// Replaces existing rows with `people`, which differ from them in `seen` and `text`.
    async fn overwrite(&mut self, people: &[Person]) -> Result<()>;

    /// Reads and updates every row, [`BATCH_ROWS`] to a transaction that also stores the position.
    async fn update_all(&mut self) -> Result<()>;
}
