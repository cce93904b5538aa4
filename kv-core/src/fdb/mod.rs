//! The engine for a FoundationDB 7.3 cluster: a thin adapter on the `foundationdb` crate.
//!
//! The client library's own write buffer is switched off, since transactions bring theirs.

mod commit;
pub(crate) mod network;
mod snapshot;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use foundationdb::options::TransactionOption;
use foundationdb::{FdbError, FdbResult, Transaction};
use futures_util::future::{Either, select};
use tokio_util::sync::CancellationToken;

use self::network::register_exit_handler;
use self::snapshot::ClusterSnapshot;
use crate::engine::reply::Reply;
use crate::engine::{Commit, Engine, Priority, Snapshot};
use crate::env::Env;
use crate::error::{Error, ErrorKind, Result};
use crate::mutation::Versionstamp;

/// How long a request at batch priority waits before it is repeated at normal priority. A busy
/// cluster, or one that has just recovered, can throttle it for longer than any deadline, and it
/// should slow down, not fail.
const BATCH_PRIORITY_TIMEOUT: Duration = Duration::from_secs(2);
const BATCH_THROTTLED: u16 = 1051;

pub(crate) struct Cluster {
    database: foundationdb::Database,
    env: Env,
    closed: CancellationToken,
}

impl Cluster {
    /// Blocks, but not on the cluster: the client library connects in the background.
    pub fn open(cluster_file: &Path) -> Result<Self> {
        std::fs::read(cluster_file).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => {
                Error::new(ErrorKind::NotFound, "there is no such file")
            }
            _ => Error::new(ErrorKind::Io, error.to_string()),
        })?;
        let invalid_path_error =
            || Error::new(ErrorKind::InvalidInput, "the cluster file's path is not UTF-8");
        let path = cluster_file.to_str().ok_or_else(invalid_path_error)?;
        let database = network::open(path).map_err(convert_error)?;
        Ok(Self { database, env: Env::default(), closed: CancellationToken::new() })
    }

    /// Makes a request on a new transaction.
    fn request<T>(
        &self,
        options: &[TransactionOption],
        send: impl FnOnce(Transaction) -> Result<Reply<T>>,
    ) -> Reply<T> {
        let reply = check_open(&self.closed).and_then(|()| {
            let transaction = self.database.create_trx().map_err(convert_error)?;
            for option in options {
                transaction.set_option(option.clone()).map_err(convert_error)?;
            }
            send(transaction)
        });
        reply.unwrap_or_else(|error| Err(error).into())
    }
}

impl Engine for Cluster {
    fn env(&self) -> &Env {
        &self.env
    }

    fn snapshot(&self, priority: Priority) -> Reply<Arc<dyn Snapshot>> {
        let closed = self.closed.clone();
        let reply = self.request(options(priority), |transaction| {
            Ok(ClusterSnapshot::take(transaction, closed.clone()))
        });
        if priority == Priority::Normal {
            return reply;
        }
        let env = self.env.clone();
        self.request(options(Priority::Normal), |fallback| {
            Ok(Reply::later(async move {
                let timeout = env.clock().sleep(BATCH_PRIORITY_TIMEOUT);
                match select(reply, timeout).await {
                    Either::Left((Err(error), timeout))
                        if error.code() == Some(BATCH_THROTTLED) =>
                    {
                        timeout.await
                    }
                    Either::Left((result, _)) => return result,
                    Either::Right(_) => {}
                }
                ClusterSnapshot::take(fallback, closed).await
            }))
        })
    }

    fn commit(&self, commit: Commit) -> Reply<Versionstamp> {
        self.request(options(commit.priority), |transaction| commit::send(transaction, &commit))
    }

    fn loses_replies(&self) -> bool {
        true
    }

    fn watch(&self, key: &[u8], baseline: Option<Bytes>) -> Reply<()> {
        let (key, closed) = (key.to_vec(), self.closed.clone());
        self.request(&[], |transaction| {
            Ok(Reply::later(async move {
                let changed = closed.run_until_cancelled(watch(transaction, &key, baseline)).await;
                changed.ok_or_else(closed_error)?.map_err(convert_error)
            }))
        })
    }

    fn split_points(&self, begin: &[u8], end: &[u8], chunk_bytes: u64) -> Reply<Vec<Bytes>> {
        self.request(&[], |transaction| {
            let chunk_bytes = i64::try_from(chunk_bytes).unwrap_or(i64::MAX);
            let points = transaction.get_range_split_points(begin, end, chunk_bytes);
            let range = begin.to_vec()..end.to_vec();
            Ok(Reply::later(async move {
                let _alive = transaction;
                let points = points.await.map_err(convert_error)?;
                let keys = points.iter().map(|point| point.key());
                let inner = keys.filter(|&key| *range.start < *key && *key < *range.end);
                let mut points: Vec<_> = inner.map(Bytes::copy_from_slice).collect();
                points.dedup();
                Ok(points)
            }))
        })
    }

    fn estimated_size(&self, begin: &[u8], end: &[u8]) -> Reply<u64> {
        self.request(&[], |transaction| {
            let size = transaction.get_estimated_range_size_bytes(begin, end);
            Ok(Reply::later(async move {
                let _alive = transaction;
                Ok(size.await.map_err(convert_error)?.max(0).cast_unsigned())
            }))
        })
    }

    fn close(&self) -> Reply<()> {
        self.closed.cancel();
        Ok(()).into()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.closed.cancel();
        register_exit_handler();
    }
}

fn options(priority: Priority) -> &'static [TransactionOption] {
    use TransactionOption::{PriorityBatch, ReadYourWritesDisable};
    match priority {
        Priority::Normal => &[ReadYourWritesDisable],
        Priority::Batch => &[ReadYourWritesDisable, PriorityBatch],
    }
}

/// The client library's watch takes its own baseline, so the two are compared first.
async fn watch(mut transaction: Transaction, key: &[u8], baseline: Option<Bytes>) -> FdbResult<()> {
    loop {
        let error = match transaction.get(key, true).await {
            Ok(value) if value.as_deref() != baseline.as_deref() => return Ok(()),
            Ok(_) => {
                let changed = transaction.watch(key);
                let outcome = match transaction.commit().await {
                    Ok(committed) => (committed.reset(), changed.await),
                    Err(failure) => {
                        let error = *failure;
                        (failure.reset(), Err(error))
                    }
                };
                transaction = outcome.0;
                let Err(error) = outcome.1 else { return Ok(()) };
                error
            }
            Err(error) => error,
        };
        transaction = transaction.on_error(error).await?;
    }
}

fn check_open(closed: &CancellationToken) -> Result<()> {
    if closed.is_cancelled() { Err(closed_error()) } else { Ok(()) }
}

fn closed_error() -> Error {
    Error::new(ErrorKind::Closed, "the database was closed")
}

#[cold]
fn convert_error(error: FdbError) -> Error {
    const CONNECTION_STRING_INVALID: i32 = 2104;
    match error.code() {
        CONNECTION_STRING_INVALID => {
            let message = "a cluster file holds one line like `description:id@host:port`";
            Error::new(ErrorKind::NotADatabase, message)
        }
        code => {
            let message = format!("{} (FoundationDB error {code})", error.message());
            Error::coded(u16::try_from(code).unwrap_or(u16::MAX), message)
        }
    }
}
