//! Running a transaction until it succeeds: deadlines, backoff, fairness and exactly-once commits.

use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tracing::Span;

use super::attempt::Attempt;
use crate::client::Client;
use crate::client::backoff::Backoff;
use crate::client::deadline::Deadline;
use crate::client::range_lock::RangeLockGuard;
use crate::client::reservation::Reservation;
use crate::engine::Priority;
use crate::error::{Error, ErrorKind, Result, code};
use crate::limits;
use crate::pairs::Pairs;

/// The loop fails after this many consecutive attempts have exceeded the five-second limit.
const MAX_SLOW_ATTEMPTS: u32 = 3;
/// A transaction reserves its read set once it has been conflicting for this long.
const STARVATION_THRESHOLD: Duration = Duration::from_secs(1);
/// After this many conflicts with a reservation, the read set evidently changes between attempts.
const MAX_RESERVED_CONFLICTS: u32 = 2;

tokio::task_local! {
    /// Set while a closure holds a range lock or a reservation, which a nested transaction must not
    /// wait for.
    static HOLDS_LOCK: ();
}

pub(super) fn is_inside_lock_holder() -> bool {
    HOLDS_LOCK.try_get().is_ok()
}

/// What a transaction carries from one attempt to the next.
#[derive(Default)]
pub(crate) struct RetryState {
    pub deadline: Deadline,
    /// A manual transaction takes no locks, since its caller may also be driving the conflicting
    /// ones.
    pub(super) is_manual: bool,
    failure_count: u32,
    pub(super) conflict_count: u32,
    slow_attempt_count: u32,
    /// Unknown for the first attempt, which does not read the clock.
    pub(super) attempt_started: Option<Duration>,
    last_error: Option<Error>,
    /// The last text that any attempt passed to `set_failure_context`.
    failure_context: Option<Box<str>>,
    backoff: Backoff,
    /// The read range on which the last commit conflicted.
    pub(super) conflicting_range: Option<(Vec<u8>, Vec<u8>)>,
    pub(super) range_locks: Vec<RangeLockGuard>,
    /// Whether a range lock was acquired after the last attempt's reads.
    pub(super) has_new_range_lock: bool,
    first_conflict_time: Option<Duration>,
    /// The read conflict ranges of the last commit, recorded only after a first conflict.
    pub(super) read_ranges: Pairs,
    pub(super) reservation: Option<Reservation>,
    reserved_conflict_count: u32,
}

impl RetryState {
    pub fn manual(client: &Client) -> Self {
        Self { deadline: Deadline::starting_now(client), is_manual: true, ..Self::default() }
    }

    #[inline]
    pub fn attempt(&self, client: &Client, writable: bool) -> Attempt {
        Attempt::new(client, writable, self.failure_count, self.last_error.clone())
    }

    pub fn holds_range_lock(&self) -> bool {
        !self.range_locks.is_empty()
    }

    /// Runs an attempt's closure within the deadline.
    #[inline]
    pub fn run<F: Future>(
        &mut self,
        client: &Client,
        span: &Span,
        mut work: Pin<&mut F>,
    ) -> impl Future<Output = Result<F::Output>> {
        let holds_lock = !self.range_locks.is_empty() || self.reservation.is_some();
        self.deadline.poll_with_timeout(client, client.options().cancellation(), move |context| {
            let _entered = span.enter();
            let mut poll = || work.as_mut().poll(context);
            if holds_lock { HOLDS_LOCK.sync_scope((), poll) } else { poll() }
        })
    }

    /// Waits until the next attempt should start, or fails if there should be none.
    pub fn wait_before_retry<'a>(
        &'a mut self,
        client: &'a Client,
        error: Error,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let limit = client.options().retry_limit;
            if !error.is_retryable() || limit.is_some_and(|limit| self.failure_count >= limit) {
                return Err(self.add_failure_context(error));
            }
            self.count_slow_attempt(client, &error)
                .map_err(|error| self.add_failure_context(error))?;
            tracing::debug!(attempt = self.failure_count, code = error.code(), %error, "retrying");
            self.failure_count = self.failure_count.saturating_add(1);
            self.last_error = Some(error.clone());
            self.wait(client, &error).await.map_err(|error| self.describe_timeout(error))?;
            self.attempt_started = Some(client.env().clock().now());
            client.core().counters.retries.fetch_add(1, Relaxed);
            Ok(())
        })
    }

    async fn wait(&mut self, client: &Client, error: &Error) -> Result<()> {
        if let Some(reservation) = &mut self.reservation {
            reservation.unlock();
        }
        let mut retries_immediately = false;
        if error.kind() == ErrorKind::Conflict {
            self.conflict_count = self.conflict_count.saturating_add(1);
            // On the embedded engine the next attempt sees the conflicting commit.
            retries_immediately = self.conflict_count == 1 && !client.engine().loses_replies();
            self.handle_contention(client).await?;
        }
        if !(std::mem::take(&mut self.has_new_range_lock) || retries_immediately) {
            self.deadline.run_with_timeout(client, self.backoff.sleep(client, error)).await?;
        }
        if let Some(reservation) = &mut self.reservation {
            self.deadline
                .run_with_timeout(client, reservation.lock_exclusive(client.env().clock()))
                .await?;
        }
        self.deadline.check(client)
    }

    /// Protects the next attempt of a transaction that keeps conflicting from this process's
    /// writers.
    async fn handle_contention(&mut self, client: &Client) -> Result<()> {
        let tolerated_conflicts = match client.options().priority {
            Priority::Normal => 1,
            Priority::Batch => 5,
        };
        let now = client.env().clock().now();
        let is_starving =
            now - *self.first_conflict_time.get_or_insert(now) >= STARVATION_THRESHOLD;
        if self.is_manual || self.conflict_count <= tolerated_conflicts || is_inside_lock_holder() {
            return Ok(());
        }
        if is_starving {
            self.reserve_read_set(client);
            return Ok(());
        }
        self.acquire_range_lock(client).await
    }

    fn reserve_read_set(&mut self, client: &Client) {
        self.range_locks.clear();
        self.has_new_range_lock = false;
        self.reserved_conflict_count += u32::from(self.reservation.is_some());
        // On a cluster the conflicts may come from other processes, which no reservation blocks.
        let reserves_all_keys = self.reserved_conflict_count >= MAX_RESERVED_CONFLICTS
            && !client.engine().loses_replies();
        let ranges = match reserves_all_keys {
            true => Pairs::from_iter([(&b""[..], b"\xff\xff")]),
            false => std::mem::take(&mut self.read_ranges),
        };
        let table = &client.core().reservations;
        self.reservation.get_or_insert_with(|| table.create_reservation()).set_ranges(ranges);
    }

    /// Waits for the lock on the range where the transaction keeps conflicting.
    async fn acquire_range_lock(&mut self, client: &Client) -> Result<()> {
        let Some((begin, end)) = self.conflicting_range.take() else { return Ok(()) };
        let lock_ref = client.core().range_locks.create_ref(&begin, &end);
        if self.range_locks.iter().any(|guard| guard.is_for(&lock_ref)) {
            return Ok(());
        }
        let guard = match lock_ref.try_lock() {
            Ok(guard) => Some(guard),
            Err(lock_ref) => {
                self.range_locks.clear();
                self.deadline.run_with_timeout(client, lock_ref.lock(client.env().clock())).await?
            }
        };
        self.has_new_range_lock = guard.is_some();
        self.range_locks.extend(guard);
        Ok(())
    }

    fn count_slow_attempt(&mut self, client: &Client, error: &Error) -> Result<()> {
        // A recovery can expire a snapshot early, which does not make the attempt slow. A shared
        // snapshot can also be slightly older than the attempt.
        let slow = error.kind() == ErrorKind::TooOld
            && self
                .attempt_started
                .is_none_or(|at| client.env().clock().now() - at >= limits::WINDOW * 9 / 10);
        self.slow_attempt_count = if slow { self.slow_attempt_count + 1 } else { 0 };
        if self.slow_attempt_count < MAX_SLOW_ATTEMPTS {
            return Ok(());
        }
        let message = format!(
            "the transaction took longer than five seconds {MAX_SLOW_ATTEMPTS} times in a row; \
             split its work into shorter ones, with `scan` or a job"
        );
        Err(Error::coded(code::TRANSACTION_TOO_OLD, message))
    }

    /// Keeps the failure context of `attempt`, which has failed, for the final error.
    pub fn save_failure_context(&mut self, attempt: &Attempt) {
        if let Some(context) = attempt.failure_context.lock().take() {
            self.failure_context = Some(context);
        }
    }

    /// Adds to `error`, if it is a timeout of `attempt`, the previous error and the failure
    /// context.
    #[cold]
    pub fn add_retry_context(&mut self, attempt: &Attempt, error: Error) -> Error {
        self.save_failure_context(attempt);
        self.describe_timeout(error)
    }

    fn describe_timeout(&self, error: Error) -> Error {
        if error.kind() != ErrorKind::TimedOut {
            return error;
        }
        self.add_failure_context(match &self.last_error {
            Some(last) => {
                error.with_context(&format!("attempt {} failed: {last}", self.failure_count))
            }
            None => error,
        })
    }

    fn add_failure_context(&self, error: Error) -> Error {
        match (&self.failure_context, error.kind()) {
            (Some(context), ErrorKind::TooOld | ErrorKind::TimedOut) => error.with_context(context),
            _ => error,
        }
    }
}
