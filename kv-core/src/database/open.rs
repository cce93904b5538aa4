//! The ways to get a [`Database`] on this crate's engines.

use std::path::Path;
use std::sync::Arc;

use super::Database;
use crate::embedded::handle::Embedded;
use crate::embedded::options::EmbeddedOptions;
use crate::engine::Engine;
use crate::error::Result;
use crate::runtime;

impl Database {
    /// Opens the embedded database at `path`, or creates it. Until it is closed or dropped, another
    /// `open` from any process fails with [`Locked`](crate::ErrorKind::Locked).
    pub async fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, EmbeddedOptions::default()).await
    }

    /// [`open`](Self::open) with options.
    pub async fn open_with(path: impl AsRef<Path>, options: EmbeddedOptions) -> Result<Self> {
        let path = path.as_ref().to_owned();
        Self::open_on_blocking_thread(move || Embedded::open(&path, options)).await
    }

    /// Opens the embedded database at `path` for reading, even while another process owns it.
    pub async fn open_read_only(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_read_only_with(path, EmbeddedOptions::default()).await
    }

    /// [`open_read_only`](Self::open_read_only) with options.
    pub async fn open_read_only_with(
        path: impl AsRef<Path>,
        options: EmbeddedOptions,
    ) -> Result<Self> {
        let path = path.as_ref().to_owned();
        Self::open_on_blocking_thread(move || Embedded::open_read_only(&path, options)).await
    }

    /// An empty database that is never written to disk.
    pub fn memory() -> Self {
        Self::from_engine(Arc::new(Embedded::memory(EmbeddedOptions::default())))
    }

    /// Connects to the FoundationDB cluster that `cluster_file` names, and fails with
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if it does not answer within ten seconds.
    ///
    /// The first call starts the client library's network thread, which stops when the process
    /// exits. The program must not also call `foundationdb::boot`.
    #[cfg(feature = "fdb")]
    pub async fn connect(cluster_file: impl AsRef<Path>) -> Result<Self> {
        use crate::error::{Error, ErrorKind};

        const CONNECT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);
        let cluster_file = cluster_file.as_ref();
        let connect = async {
            let path = cluster_file.to_owned();
            let db =
                Self::open_on_blocking_thread(move || crate::fdb::Cluster::open(&path)).await?;
            let probe =
                db.with_options(crate::options::Options::default().timeout(CONNECT_TIMEOUT));
            probe.read(async |tx| tx.read_version().await).await?;
            crate::fdb::network::register_exit_handler();
            Ok(db)
        };
        connect.await.map_err(|error: Error| {
            let cause = match error.kind() {
                ErrorKind::TimedOut => {
                    format!("no FoundationDB 7.3 cluster responded within {CONNECT_TIMEOUT:?}")
                }
                _ => error.to_string(),
            };
            let message = format!("cannot connect through {}: {cause}", cluster_file.display());
            Error::new(error.kind(), message)
        })
    }

    async fn open_on_blocking_thread<E: Engine>(
        open: impl FnOnce() -> Result<E> + Send + 'static,
    ) -> Result<Self> {
        Ok(Self::from_engine(Arc::new(runtime::spawn_blocking(open).await?)))
    }
}
