//! How transactions wait, retry and stop.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::engine::Priority;

/// The settings of a [`Database`](crate::Database) handle, for every transaction started from it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) timeout: Option<Duration>,
    pub(crate) retry_limit: Option<u32>,
    pub(crate) max_retry_delay: Duration,
    pub(crate) priority: Priority,
    pub(crate) uses_idempotency_ids: bool,
    cancellation: Option<CancellationToken>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            timeout: Some(Duration::from_secs(60)),
            retry_limit: None,
            max_retry_delay: Duration::from_secs(1),
            priority: Priority::Normal,
            uses_idempotency_ids: true,
            cancellation: None,
        }
    }
}

impl Options {
    /// Gives a transaction this long for all its attempts together. The default is 60 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Lets a transaction wait and retry forever.
    pub fn no_timeout(self) -> Self {
        Self { timeout: None, ..self }
    }

    /// Returns the last error after `retries + 1` attempts. By default only the timeout limits
    /// them.
    pub fn retry_limit(self, retries: u32) -> Self {
        Self { retry_limit: Some(retries), ..self }
    }

    /// Caps the delay between attempts. The default is one second.
    pub fn max_retry_delay(self, delay: Duration) -> Self {
        Self { max_retry_delay: delay, ..self }
    }

    /// Sets how transactions compete with others.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// Stops transactions with [`Cancelled`](crate::ErrorKind::Cancelled) once `token` is
    /// cancelled. A commit in progress finishes first, so that error means that nothing was
    /// written.
    pub fn cancel_on(self, token: CancellationToken) -> Self {
        Self { cancellation: Some(token), ..self }
    }

    /// Writes no idempotency IDs on a cluster, which leaves the keys under `\xfc` to the caller. A
    /// lost reply is then [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown).
    pub fn no_commit_markers(self) -> Self {
        Self { uses_idempotency_ids: false, ..self }
    }

    /// The token given to [`cancel_on`](Self::cancel_on).
    #[inline]
    pub fn cancellation(&self) -> Option<&CancellationToken> {
        self.cancellation.as_ref()
    }
}
