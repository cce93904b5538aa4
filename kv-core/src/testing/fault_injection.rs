//! The failures of a cluster, injected from a seed.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::future::{join, join_all};
use parking_lot::Mutex;

use crate::database::Database;
use crate::engine::intercept::Interceptor;
use crate::engine::reply::Reply;
use crate::engine::{Batch, Commit, Engine, RangeRequest, Snapshot};
use crate::error::{Error, code};
use crate::mutation::Versionstamp;

/// Something that can go wrong with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    /// A commit never arrives, and reports an unknown outcome.
    LostRequest,
    /// A commit is applied, and reports an unknown outcome.
    LostReply,
    /// A commit reports an unknown outcome, and arrives just before some later commit.
    LateLanding,
    /// A commit reports a conflict.
    Conflict,
    /// A read reports that its version is too old.
    TooOld,
    /// A range read returns at most three rows.
    ShortBatch,
    /// A read's reply comes late, so other futures run first.
    SlowRead,
}

impl Fault {
    /// Every kind of fault.
    pub const ALL: [Self; 7] = [
        Self::LostRequest,
        Self::LostReply,
        Self::LateLanding,
        Self::Conflict,
        Self::TooOld,
        Self::ShortBatch,
        Self::SlowRead,
    ];
}

/// Injects faults into a database. It starts with none.
///
/// ```
/// # use kv_core::{Atomic, testing::{self, Fault, Faulty}};
/// # #[tokio::main] async fn main() -> kv_core::Result<()> {
/// let (db, faults) = Faulty::wrap(&testing::database().await, 7);
/// faults.inject(Fault::LostReply);
/// db.write(async |tx| tx.atomic(Atomic::Add, b"balance", &[10])).await?;
/// assert_eq!(db.read(async |tx| tx.get(b"balance").await).await?.unwrap(), [10][..]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Faulty(Arc<Mutex<State>>);

struct State {
    random: fastrand::Rng,
    rates: [f64; Fault::ALL.len()],
    injected: [u64; Fault::ALL.len()],
    scripted: VecDeque<Fault>,
    delayed_commits: Vec<Commit>,
}

impl State {
    /// Chooses which of `possible`, if any, affects this request.
    fn choose_fault(&mut self, possible: &[Fault]) -> Option<Fault> {
        let scripted = self.scripted.pop_front_if(|fault| possible.contains(fault));
        let fault = scripted.or_else(|| {
            possible.iter().copied().find(|&fault| self.random.f64() < self.rates[fault as usize])
        })?;
        self.injected[fault as usize] += 1;
        Some(fault)
    }
}

impl Faulty {
    /// A handle to the data of `db`, and the control of its faults.
    pub fn wrap(db: &Database, seed: u64) -> (Database, Self) {
        let (rates, injected, scripted, delayed_commits) = Default::default();
        let state = State {
            random: fastrand::Rng::with_seed(seed),
            rates,
            injected,
            scripted,
            delayed_commits,
        };
        let faulty = Self(Arc::new(Mutex::new(state)));
        (db.intercept(faulty.clone()), faulty)
    }

    /// Injects `fault` into the fraction `rate`, from 0 to 1, of the requests that it applies to.
    pub fn set_rate(&self, fault: Fault, rate: f64) {
        self.0.lock().rates[fault as usize] = rate;
    }

    /// Sets the rate of every fault. Zero disables random faults.
    pub fn set_all_rates(&self, rate: f64) {
        self.0.lock().rates.fill(rate);
    }

    /// Injects `fault` into the next request that it applies to, after those injected before it.
    pub fn inject(&self, fault: Fault) {
        self.0.lock().scripted.push_back(fault);
    }

    /// How often `fault` has happened.
    pub fn count(&self, fault: Fault) -> u64 {
        self.0.lock().injected[fault as usize]
    }
}

impl Interceptor for Faulty {
    const ALLOWS_SPECULATION: bool = false;
    const LOSES_REPLIES: bool = true;

    fn map_read_reply<T: Send + 'static>(&self, reply: Reply<T>) -> Reply<T> {
        match self.0.lock().choose_fault(&[Fault::TooOld, Fault::SlowRead]) {
            Some(Fault::SlowRead) => Reply::later(async {
                crate::runtime::yield_now().await;
                reply.await
            }),
            Some(_) => Err(Error::coded(code::TRANSACTION_TOO_OLD, "injected: too old")).into(),
            None => reply,
        }
    }

    fn read_range(&self, inner: &dyn Snapshot, mut request: RangeRequest<'_>) -> Reply<Batch> {
        let mut state = self.0.lock();
        if state.choose_fault(&[Fault::ShortBatch]).is_some() {
            request.limit = request.limit.min(state.random.usize(1..=3));
        }
        drop(state);
        inner.range(request)
    }

    fn send_commit(&self, inner: &dyn Engine, commit: Commit) -> Reply<Versionstamp> {
        use Fault::{Conflict, LateLanding, LostReply, LostRequest};
        let lost = || Err(Error::coded(code::COMMIT_UNKNOWN_RESULT, "injected: no reply"));
        let state = &mut *self.0.lock();
        let arrivals = state.delayed_commits.extract_if(.., |_| state.random.bool());
        let arrivals = join_all(arrivals.map(|delayed_commits| inner.commit(delayed_commits)));
        let reply = match state.choose_fault(&[LostRequest, LostReply, LateLanding, Conflict]) {
            None => inner.commit(commit),
            Some(LostReply) => inner.commit(commit).map(move |_| lost()),
            Some(LateLanding) => {
                state.delayed_commits.push(commit);
                lost().into()
            }
            Some(Conflict) => Err(Error::conflict(None)).into(),
            Some(_) => lost().into(),
        };
        Reply::later(async { join(arrivals, reply).await.1 })
    }
}
