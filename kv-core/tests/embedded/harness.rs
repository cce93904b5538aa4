//! A manually stepped engine on a simulated disk, and helpers for any engine.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use kv_core::embedded::{Embedded, EmbeddedOptions, SimulatedDisk, Step};
use kv_core::engine::{Commit, Engine, Reply, Snapshot};
use kv_core::runtime::block_on;
use kv_core::{Clock, Env, Op, Priority, RangeRequest, Result, Versionstamp};

/// With this budget a memtable holds a few dozen keys.
pub const TINY_BUDGET_BYTES: usize = 16 << 10;
pub const END: &[u8] = b"\xff\xff";

pub type Map = BTreeMap<Vec<u8>, Vec<u8>>;
pub type Rows = Vec<(Vec<u8>, Vec<u8>)>;

#[derive(Default)]
pub struct ManualClock(AtomicU64);

impl ManualClock {
    pub fn advance(&self, milliseconds: u64) {
        self.0.fetch_add(milliseconds, Relaxed);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Duration {
        Duration::from_millis(self.0.load(Relaxed))
    }

    fn unix_time(&self) -> Duration {
        self.now()
    }

    fn sleep(&self, _: Duration) -> BoxFuture<'static, ()> {
        unreachable!("the engine never sleeps on its clock")
    }
}

#[derive(derive_more::Deref)]
pub struct TestEngine {
    #[deref]
    pub engine: Embedded,
    pub disk: SimulatedDisk,
    pub clock: Arc<ManualClock>,
}

pub fn create_options(disk: &SimulatedDisk, budget: usize) -> EmbeddedOptions {
    EmbeddedOptions::default().memory_budget(budget).disk(disk.clone()).stepped()
}

impl TestEngine {
    pub fn new(budget: usize) -> Self {
        Self::open(&SimulatedDisk::new(0), budget).unwrap()
    }

    pub fn open(disk: &SimulatedDisk, budget: usize) -> Result<Self> {
        let clock = Arc::new(ManualClock::default());
        let engine =
            Embedded::open("db", create_options(disk, budget).env(Env::new(clock.clone(), 7)))?;
        Ok(Self { engine, disk: disk.clone(), clock })
    }

    /// Takes no more steps than the reply needs, so background work stays behind.
    pub fn wait<T>(&self, mut reply: Reply<T>) -> Result<T> {
        loop {
            let polled = (&mut reply).now_or_never();
            if let Some(result) = polled {
                return result;
            }
            if ![Step::Commit, Step::Checkpoint, Step::Merge].into_iter().any(|s| self.step(s)) {
                return expect_ready(reply);
            }
        }
    }

    /// Does all the background work that is due.
    pub fn run_until_idle(&self) {
        while [Step::Commit, Step::Checkpoint, Step::Merge].into_iter().any(|s| self.step(s)) {}
    }

    pub fn write(&self, commit: Commit) -> Result<Versionstamp> {
        self.wait(self.commit(commit))
    }

    pub fn set(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<Versionstamp> {
        self.write(create_commit(Op::Set, key, value))
    }
}

pub fn expect_ready<T>(reply: Reply<T>) -> Result<T> {
    reply.now_or_never().expect("the reply is ready")
}

pub fn take_snapshot(engine: &Embedded) -> Arc<dyn Snapshot> {
    expect_ready(engine.snapshot(Priority::Normal)).unwrap()
}

pub fn create_commit(op: Op, key: impl AsRef<[u8]>, param: impl AsRef<[u8]>) -> Commit {
    let mut commit = Commit::default();
    commit.mutations.push(op, key.as_ref(), param.as_ref());
    commit
}

pub fn successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

pub fn get_version(stamp: Versionstamp) -> u64 {
    u64::from_be_bytes(*stamp.first_chunk().unwrap())
}

pub fn create_forward_request<'a>(
    begin: &'a [u8],
    end: &'a [u8],
    limit: usize,
) -> RangeRequest<'a> {
    RangeRequest { begin, end, reverse: false, limit, target_bytes: usize::MAX }
}

/// The whole of a range, in batches of the request's size.
pub fn scan(snapshot: &dyn Snapshot, request: RangeRequest<'_>) -> Result<Rows> {
    let (mut begin, mut end, mut rows) =
        (request.begin.to_vec(), request.end.to_vec(), Rows::new());
    while begin < end {
        let batch = block_on(snapshot.range(RangeRequest { begin: &begin, end: &end, ..request }))?;
        assert!(batch.rows.len() <= request.limit);
        rows.extend(batch.rows.iter().map(|(key, value)| (key.to_vec(), value.to_vec())));
        if !batch.more {
            break;
        }
        let (last, _) = batch.rows.last().expect("a batch with more has a row");
        if request.reverse { end = last.to_vec() } else { begin = successor(last) }
    }
    Ok(rows)
}

pub fn read_all_rows(engine: &Embedded) -> Result<Map> {
    Ok(scan(&*take_snapshot(engine), create_forward_request(b"", END, 500))?.into_iter().collect())
}
