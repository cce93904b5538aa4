//! Databases for tests: empty ones, and wrappers that inject faults or count round trips.

mod fault_injection;
mod round_trips;
#[cfg(feature = "fdb")]
mod server;

pub use self::fault_injection::{Fault, Faulty};
pub use self::round_trips::{RoundTrips, Trips};
#[cfg(feature = "fdb")]
pub use self::server::{Server, cluster_file};
use crate::database::Database;

/// An empty database. It is in memory, unless the `fdb` feature is on and `FDB_CLUSTER_FILE` is
/// set: then it is on that cluster, under a fresh prefix that nothing clears afterwards.
///
/// # Panics
/// If that cluster cannot be reached.
pub async fn database() -> Database {
    #[cfg(feature = "fdb")]
    if let Some(cluster_file) = std::env::var_os("FDB_CLUSTER_FILE") {
        let db = Database::connect(cluster_file).await.expect("FDB_CLUSTER_FILE names a cluster");
        return db.prefixed(&[&b"test"[..], &db.env().random().to_be_bytes()].concat());
    }
    Database::memory()
}
