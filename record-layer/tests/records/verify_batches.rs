//! On a cluster, `verify` shrinks a batch whose records take too long for one transaction.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use record_layer::kv::engine::{Commit, Engine, Priority, Reply, Snapshot};
use record_layer::kv::{self, Batch, Bytes, Env, RangeRequest, Versionstamp, code};
use record_layer::prelude::*;

use crate::support::open;

/// The bytes of point reads after which a snapshot expires.
const SNAPSHOT_BYTES: usize = 1_000_000;

/// An engine without pinned snapshots, on which reading `SNAPSHOT_BYTES` takes five seconds.
struct SlowEngine {
    inner: Arc<dyn Engine>,
    is_slow: Arc<AtomicBool>,
}

struct SlowSnapshot {
    inner: Arc<dyn Snapshot>,
    read_bytes: Arc<AtomicUsize>,
}

impl Engine for SlowEngine {
    fn env(&self) -> &Env {
        self.inner.env()
    }

    fn snapshot(&self, priority: Priority) -> Reply<Arc<dyn Snapshot>> {
        let reply = self.inner.snapshot(priority);
        if !self.is_slow.load(Relaxed) {
            return reply;
        }
        reply.map(|inner| {
            Ok(Arc::new(SlowSnapshot { inner: inner?, read_bytes: Arc::default() }) as _)
        })
    }

    fn commit(&self, commit: Commit) -> Reply<Versionstamp> {
        self.inner.commit(commit)
    }

    fn loses_replies(&self) -> bool {
        self.inner.loses_replies()
    }

    fn watch(&self, key: &[u8], baseline: Option<Bytes>) -> Reply<()> {
        self.inner.watch(key, baseline)
    }

    fn split_points(&self, begin: &[u8], end: &[u8], chunk_bytes: u64) -> Reply<Vec<Bytes>> {
        self.inner.split_points(begin, end, chunk_bytes)
    }

    fn estimated_size(&self, begin: &[u8], end: &[u8]) -> Reply<u64> {
        self.inner.estimated_size(begin, end)
    }

    fn close(&self) -> Reply<()> {
        self.inner.close()
    }
}

impl Snapshot for SlowSnapshot {
    fn version(&self) -> u64 {
        self.inner.version()
    }

    fn metadata_version(&self) -> Option<Versionstamp> {
        self.inner.metadata_version()
    }

    fn get(&self, key: &[u8]) -> Reply<Option<Bytes>> {
        self.inner.get(key)
    }

    fn get_many(&self, keys: &[&[u8]]) -> Reply<Vec<Option<Bytes>>> {
        let read_bytes = self.read_bytes.clone();
        self.inner.get_many(keys).map(move |values| {
            let values = values?;
            let byte_count: usize = values.iter().flatten().map(Bytes::len).sum();
            if read_bytes.fetch_add(byte_count, Relaxed) + byte_count > SNAPSHOT_BYTES {
                return Err(kv::Error::coded(code::TRANSACTION_TOO_OLD, "the snapshot expired"));
            }
            Ok(values)
        })
    }

    fn range(&self, range: RangeRequest<'_>) -> Reply<Batch> {
        self.inner.range(range)
    }
}

#[tokio::test]
async fn verify_shrinks_a_batch_of_large_records() {
    #[record]
    struct Blob {
        #[key]
        id: u32,
        #[index]
        group: u32,
        bytes: Vec<u8>,
    }
    let (inner, is_slow) = (crate::database().await.raw().engine().clone(), Arc::default());
    let engine = SlowEngine { inner, is_slow: Arc::clone(&is_slow) };
    // Two retries are all that a transaction gets if each attempt takes five seconds.
    let options = record_layer::Options::default()
        .retry_limit(2)
        .max_retry_delay(std::time::Duration::from_millis(1));
    let db = Database::from_raw(kv::Database::from_engine(Arc::new(engine))).with_options(options);
    let store = open::<Blob>(&db).await;
    store.load((0..12).map(|id| Blob { id, group: id, bytes: vec![0; 600_000] })).await.unwrap();
    is_slow.store(true, Relaxed);
    let report = store.verify().await.unwrap();
    assert_eq!((report.is_clean(), report.records, report.entries), (true, 12, 12));
}
