//! Reads at one version.

use std::sync::Arc;

use bytes::Bytes;
use foundationdb::future::FdbSlice;
use foundationdb::options::StreamingMode;
use foundationdb::{FdbResult, RangeOption, Transaction};
use tokio_util::sync::CancellationToken;

use super::{check_open, convert_error};
use crate::engine::reply::Reply;
use crate::engine::{Batch, METADATA_VERSION_KEY, RangeRequest, Snapshot};
use crate::error::{Error, ErrorKind, Result};
use crate::mutation::Versionstamp;

/// Every read is a snapshot read to the client library: the commit brings the conflict ranges.
const SNAPSHOT_READ: bool = true;

pub(super) struct ClusterSnapshot {
    transaction: Transaction,
    version: u64,
    metadata_version: Option<Versionstamp>,
    closed: CancellationToken,
}

impl ClusterSnapshot {
    pub fn take(transaction: Transaction, closed: CancellationToken) -> Reply<Arc<dyn Snapshot>> {
        // Asked for before the read version is known, the metadata version comes with it.
        let metadata = transaction.get(METADATA_VERSION_KEY, SNAPSHOT_READ);
        let version = transaction.get_read_version();
        Reply::later(async move {
            let metadata = metadata.await.map_err(convert_error)?;
            let metadata_version = metadata.and_then(|value| value.first_chunk().copied());
            let version = version.await.map_err(convert_error)?.cast_unsigned();
            Ok(Arc::new(Self { transaction, version, metadata_version, closed }) as _)
        })
    }

    fn reply<T>(&self, read: impl Future<Output = Result<T>> + Send + 'static) -> Reply<T> {
        check_open(&self.closed).map_or_else(|closed| Err(closed).into(), |()| Reply::later(read))
    }
}

impl Snapshot for ClusterSnapshot {
    fn version(&self) -> u64 {
        self.version
    }

    fn metadata_version(&self) -> Option<Versionstamp> {
        self.metadata_version
    }

    fn get(&self, key: &[u8]) -> Reply<Option<Bytes>> {
        let read = self.transaction.get(key, SNAPSHOT_READ);
        self.reply(async { to_owned_value(read.await) })
    }

    fn get_many(&self, keys: &[&[u8]]) -> Reply<Vec<Option<Bytes>>> {
        // Each read is in progress from here on, so awaiting them in turn costs one round trip.
        let reads = Vec::from_iter(keys.iter().map(|key| self.transaction.get(key, SNAPSHOT_READ)));
        self.reply(async {
            let mut values = Vec::with_capacity(reads.len());
            for read in reads {
                values.push(to_owned_value(read.await)?);
            }
            Ok(values)
        })
    }

    fn range(&self, range: RangeRequest<'_>) -> Reply<Batch> {
        let options = RangeOption {
            limit: Some(range.limit),
            target_bytes: range.target_bytes.max(1),
            mode: StreamingMode::Exact,
            reverse: range.reverse,
            ..(range.begin, range.end).into()
        };
        let read = self.transaction.get_range(&options, 1, SNAPSHOT_READ);
        self.reply(async {
            let rows = read.await.map_err(convert_error)?;
            if rows.more() && rows.is_empty() {
                return Err(Error::new(ErrorKind::Unavailable, "a range read made no progress"));
            }
            let more = rows.more();
            Ok(Batch { rows: rows.iter().map(|row| (row.key(), row.value())).collect(), more })
        })
    }
}

fn to_owned_value(value: FdbResult<Option<FdbSlice>>) -> Result<Option<Bytes>> {
    Ok(value.map_err(convert_error)?.as_deref().map(Bytes::copy_from_slice))
}
