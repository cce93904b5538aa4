//! Transactions whose caller runs the retry loop.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::attempt::AttemptGuard;
use super::retry::RetryState;
use super::write::WriteTx;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::mutation::Versionstamp;

/// A transaction that the caller commits and retries, from
/// [`Database::begin`](crate::Database::begin). Dropping it cancels it.
///
/// ```
/// # async fn example(db: kv_core::Database) -> kv_core::Result<()> {
/// let mut tx = db.begin();
/// loop {
///     tx.set(b"greeting", b"hello")?;
///     match tx.commit().await {
///         Ok(_) => return Ok(()),
///         Err(error) => tx.on_error(error).await?,
///     }
/// }
/// # }
/// ```
pub struct Transaction {
    tx: WriteTx,
    guard: AttemptGuard,
    retries: RetryState,
}

impl Deref for Transaction {
    type Target = WriteTx;

    fn deref(&self) -> &WriteTx {
        &self.tx
    }
}

impl Transaction {
    pub(crate) fn new(client: &Client) -> Self {
        let retries = RetryState::manual(client);
        let (tx, guard) = Self::start(client, &retries);
        Self { tx, guard, retries }
    }

    fn start(client: &Client, retries: &RetryState) -> (WriteTx, AttemptGuard) {
        let attempt = Arc::new(retries.attempt(client, true).with_deadline(retries.deadline));
        (WriteTx::new(attempt.clone()), AttemptGuard(attempt))
    }

    /// Commits, and returns the stamp unless nothing was written. Whatever the result, the
    /// transaction is usable again only after [`on_error`](Self::on_error) or
    /// [`reset`](Self::reset).
    pub async fn commit(&mut self) -> Result<Option<Versionstamp>> {
        self.retries.commit(&self.guard.0).await
    }

    /// Backs off and starts the next attempt. Returns `error` if it is not retryable or the
    /// [options](crate::Options) allow no more attempts.
    pub async fn on_error(&mut self, error: Error) -> Result<()> {
        let client = self.guard.0.client.clone();
        self.retries.save_failure_context(&self.guard.0);
        let result = self.retries.wait_before_retry(&client, error).await;
        match result {
            Ok(()) => (self.tx, self.guard) = Self::start(&client, &self.retries),
            Err(_) => self.guard.end(),
        }
        result
    }

    /// Discards everything and starts anew, with a fresh deadline.
    pub fn reset(&mut self) {
        *self = Self::new(&self.guard.0.client);
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Transaction").field(&self.tx).finish()
    }
}
