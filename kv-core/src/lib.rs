//! FoundationDB's transaction contract over ordered bytes: serializable, optimistic transactions
//! that retry themselves, on an embedded engine or, with the `fdb` feature, a cluster.
//!
//! ```
//! # #[tokio::main] async fn main() -> kv_core::Result<()> {
//! let db = kv_core::Database::memory();
//! db.write(async |tx| tx.set(b"hello", b"world")).await?;
//! let value = db.read(async |tx| tx.get(b"hello").await).await?;
//! assert_eq!(value.unwrap(), "world");
//! # Ok(()) }
//! ```

mod client;
mod database;
pub mod embedded;
pub mod engine;
mod env;
mod error;
#[cfg(feature = "fdb")]
mod fdb;
#[doc(hidden)]
pub mod keys;
pub mod limits;
mod mutation;
mod options;
mod pairs;
pub mod runtime;
pub mod testing;
mod time_slice;
mod transaction;
mod write_buffer;

pub use bytes::Bytes;
pub use database::{Database, Stats};
pub use embedded::EmbeddedOptions;
pub use engine::{Batch, Priority, RangeCount, RangeRequest, StorageStats};
pub use env::{Clock, Env};
pub use error::{Error, ErrorKind, Result, code};
pub use foundationdb_tuple as tuple;
pub use mutation::{Atomic, Mutation, Mutations, Op, Versionstamp};
pub use options::Options;
pub use pairs::Pairs;
pub use tokio_util::sync::CancellationToken;
pub use transaction::manual::Transaction;
pub use transaction::outcome::{PendingStamp, Watch};
pub use transaction::range::RangeRead;
pub use transaction::read::ReadTx;
pub use transaction::write::WriteTx;
