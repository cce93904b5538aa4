//! Counting the waits that a cluster would cost.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use parking_lot::Mutex;

use crate::database::Database;
use crate::engine::intercept::Interceptor;
use crate::engine::reply::Reply;
use crate::engine::{Commit, Engine, Snapshot};
use crate::mutation::Versionstamp;

/// Counts a database's round trips, and makes each reply wait as it would on a cluster.
///
/// ```
/// # use kv_core::testing::{self, RoundTrips, Trips};
/// # #[tokio::main] async fn main() -> kv_core::Result<()> {
/// let (db, trips) = RoundTrips::wrap(&testing::database().await);
/// db.read(async |tx| tokio::try_join!(tx.get(b"a"), tx.get(b"b"))).await?;
/// assert_eq!(trips.take(), Trips { read_versions: 1, reads: 1, commits: 0 });
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct RoundTrips(Arc<Mutex<Counter>>);

/// Round trips by their purpose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trips {
    /// Requests for a read version.
    pub read_versions: u64,
    /// The longest chain of reads in which each began after the one before was answered.
    /// Concurrent reads therefore count once.
    pub reads: u64,
    /// Commits.
    pub commits: u64,
}

#[derive(Debug, Default)]
struct Counter {
    trips: Trips,
    /// The longest chain of reads that has been answered.
    completed_depth: u64,
}

impl RoundTrips {
    /// A handle to the data of `db`, and its counter.
    pub fn wrap(db: &Database) -> (Database, Self) {
        let counter = Self::default();
        (db.intercept(counter.clone()), counter)
    }

    /// The trips since the last call.
    pub fn take(&self) -> Trips {
        std::mem::take(&mut *self.0.lock()).trips
    }
}

impl Interceptor for RoundTrips {
    const ALLOWS_SPECULATION: bool = false;

    fn map_snapshot_reply(&self, reply: Reply<Arc<dyn Snapshot>>) -> Reply<Arc<dyn Snapshot>> {
        self.0.lock().trips.read_versions += 1;
        delay_reply(reply)
    }

    fn map_read_reply<T: Send + 'static>(&self, reply: Reply<T>) -> Reply<T> {
        let mut counter = self.0.lock();
        let depth = counter.completed_depth + 1;
        counter.trips.reads = counter.trips.reads.max(depth);
        let shared = self.0.clone();
        delay_reply(reply).map(move |result| {
            let mut counter = shared.lock();
            counter.completed_depth = counter.completed_depth.max(depth);
            result
        })
    }

    fn send_commit(&self, inner: &dyn Engine, commit: Commit) -> Reply<Versionstamp> {
        self.0.lock().trips.commits += 1;
        delay_reply(inner.commit(commit))
    }
}

/// Pending for a few polls, with no need for a runtime. One would not do: reads that wait for the
/// same read version start a poll apart, and the first must not be answered before the last starts.
fn delay_reply<T: Send + 'static>(reply: Reply<T>) -> Reply<T> {
    let mut pending_polls = 0..3;
    let pause = poll_fn(move |context| {
        if pending_polls.next().is_none() {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    });
    Reply::later(async {
        pause.await;
        reply.await
    })
}
