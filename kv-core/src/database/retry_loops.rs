//! The loops that run a closure until its transaction succeeds.

use std::pin::pin;
use std::sync::Arc;

use tracing::{Instrument, debug_span};

use super::Database;
use crate::client::deadline::check_cancelled;
use crate::error::{Error, ErrorKind, Result};
use crate::transaction::attempt::AttemptGuard;
use crate::transaction::read::ReadTx;
use crate::transaction::retry::RetryState;
use crate::transaction::write::WriteTx;

impl Database {
    /// Runs `body` in a read-only transaction, again if that fails in a retryable way.
    pub async fn read<T, F>(&self, body: F) -> Result<T>
    where
        F: AsyncFnOnce(&ReadTx) -> Result<T> + Clone,
    {
        self.retry_read(move |tx| {
            let body = body.clone();
            async move { body(&tx).await.map_err(|error| mark_for_retry(&tx, error)) }
        })
        .await
    }

    /// Runs `body` in a transaction and commits it, again if that fails in a retryable way. So
    /// `body` may run several times, and must have no effects outside the transaction.
    ///
    /// After `Ok`, the writes of its last run have been applied exactly once. After an error none
    /// have, unless its kind is [`OutcomeUnknown`](ErrorKind::OutcomeUnknown). If this future is
    /// dropped, the commit may still be applied.
    pub async fn write<T, F>(&self, body: F) -> Result<T>
    where
        F: AsyncFnOnce(&WriteTx) -> Result<T> + Clone,
    {
        self.retry_write(move |tx| {
            let body = body.clone();
            async move { body(&tx).await.map_err(|error| mark_for_retry(&tx, error)) }
        })
        .await
    }

    /// [`read`](Self::read) with the application's error type. A read that failed in a retryable
    /// way is retried whatever `body` makes of its error.
    pub async fn try_read<T, E, F>(&self, body: F) -> Result<T, E>
    where
        F: AsyncFnOnce(&ReadTx) -> Result<T, E> + Clone,
        E: From<Error>,
    {
        self.retry_read(move |tx| {
            let body = body.clone();
            async move { body(&tx).await }
        })
        .await
    }

    /// [`write`](Self::write) with the application's error type. A read that failed in a retryable
    /// way is retried whatever `body` makes of its error.
    pub async fn try_write<T, E, F>(&self, body: F) -> Result<T, E>
    where
        F: AsyncFnOnce(&WriteTx) -> Result<T, E> + Clone,
        E: From<Error>,
    {
        self.retry_write(move |tx| {
            let body = body.clone();
            async move { body(&tx).await }
        })
        .await
    }

    /// The loop beneath [`try_read`](Self::try_read), for layers that wrap the handle.
    pub async fn retry_read<T, E, F, Fut>(&self, mut body: F) -> Result<T, E>
    where
        F: FnMut(ReadTx) -> Fut,
        Fut: Future<Output = Result<T, E>>,
        E: From<Error>,
    {
        let span = debug_span!("read");
        let mut retries = RetryState::default();
        loop {
            check_cancelled(&self.0)?;
            let guard = AttemptGuard(Arc::new(retries.attempt(&self.0, false)));
            let result =
                retries.run(&self.0, &span, pin!(body(ReadTx::new(guard.0.clone())))).await;
            let result = result.map_err(|error| retries.add_retry_context(&guard.0, error))?;
            let Some(error) = guard.0.failure().filter(is_safe_to_retry) else {
                return result;
            };
            retries.save_failure_context(&guard.0);
            drop((result, guard));
            retries.wait_before_retry(&self.0, error).instrument(span.clone()).await?;
        }
    }

    /// The loop beneath [`try_write`](Self::try_write), for layers that wrap the handle.
    pub async fn retry_write<T, E, F, Fut>(&self, mut body: F) -> Result<T, E>
    where
        F: FnMut(WriteTx) -> Fut,
        Fut: Future<Output = Result<T, E>>,
        E: From<Error>,
    {
        let span = debug_span!("write");
        let mut retries = RetryState::default();
        retries.deadline.check(&self.0)?;
        loop {
            let attempt =
                retries.attempt(&self.0, true).with_speculative_reads(retries.holds_range_lock());
            let guard = AttemptGuard(Arc::new(attempt));
            let result =
                retries.run(&self.0, &span, pin!(body(WriteTx::new(guard.0.clone())))).await;
            let error = match result.map_err(|error| retries.add_retry_context(&guard.0, error))? {
                Ok(value) => match retries.commit(&guard.0).instrument(span.clone()).await {
                    Ok(_) => return Ok(value),
                    Err(error) if is_safe_to_retry(&error) => error,
                    Err(error) => return Err(error.into()),
                },
                Err(_) if let Some(error) = guard.0.failure().filter(is_safe_to_retry) => error,
                Err(error) => {
                    return retries
                        .confirm_reads(&guard.0)
                        .await
                        .map_or_else(|error| Err(error.into()), |()| Err(error));
                }
            };
            retries.save_failure_context(&guard.0);
            drop(guard);
            retries.wait_before_retry(&self.0, error).instrument(span.clone()).await?;
        }
    }
}

/// Whether another attempt could succeed and cannot apply anything twice.
fn is_safe_to_retry(error: &Error) -> bool {
    error.is_retryable() && error.kind() != ErrorKind::OutcomeUnknown
}

fn mark_for_retry(tx: &ReadTx, error: Error) -> Error {
    if is_safe_to_retry(&error) { tx.fail(error) } else { error }
}
