//! Cooperative yielding, for loops whose reads are all answered without waiting.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;

use crate::env::Env;
use crate::runtime;

/// How long a thread runs reads before it yields.
const TIME_SLICE: Duration = Duration::from_millis(1);
/// A point read costs only a few clock reads, so this many share one.
const POINT_READS_PER_CHECK: u32 = 16;

// Per thread rather than per transaction, so that a loop of short transactions yields too.
thread_local! {
    static SLICE_START: Cell<Option<Instant>> = const { Cell::new(None) };
    static POINT_READ_COUNT: Cell<u32> = const { Cell::new(0) };
}

/// Yields if this thread's time slice has expired.
#[inline]
pub(crate) async fn yield_if_expired(env: &Env) {
    if let Some(yielding) = check_time_slice(env) {
        yielding.await;
    }
}

/// [`yield_if_expired`] for an operation that is too short to read the clock each time.
#[inline]
pub(crate) async fn yield_after_point_read(env: &Env) {
    let read_count = POINT_READ_COUNT.get().wrapping_add(1);
    POINT_READ_COUNT.set(read_count);
    if read_count.is_multiple_of(POINT_READS_PER_CHECK) || !env.uses_system_clock() {
        yield_if_expired(env).await;
    }
}

/// Returns the yield to await, if any. Boxed, so that the futures of reads stay small.
fn check_time_slice(env: &Env) -> Option<BoxFuture<'static, ()>> {
    if !env.uses_system_clock() {
        // Real time must not affect a simulation's schedule, so count operations instead.
        return Some(Box::pin(tokio::task::coop::consume_budget()));
    }
    let now = Instant::now();
    let start = SLICE_START.take().unwrap_or(now);
    if now - start < TIME_SLICE {
        SLICE_START.set(Some(start));
        return None;
    }
    Some(Box::pin(async {
        runtime::yield_now().await;
        SLICE_START.set(Some(Instant::now()));
    }))
}
