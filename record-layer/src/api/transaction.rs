//! Transactions that the caller commits and retries.

use std::ops::Deref;

use super::store::Store;
use super::write_tx::WriteTx;
use crate::context::TransactionState;
use crate::error::{Error, Result};

/// A transaction under the caller's control, usable as a [`WriteTx`]. Dropping it cancels it.
///
/// ```
/// # use record_layer::prelude::*;
/// # #[record] struct Counter { #[key] id: u32, hits: u64 }
/// # #[tokio::main] async fn main() -> record_layer::Result<()> {
/// # let store = Database::memory().store("s").with::<Counter>().open().await?;
/// let mut tx = store.begin().await?;
/// loop {
///     let outcome = match tx.put(&Counter { id: 1, hits: 0 }).await {
///         Ok(()) => tx.commit().await,
///         Err(error) => Err(error),
///     };
///     match outcome {
///         Ok(()) => break,
///         Err(error) => tx.on_error(error).await?,
///     }
/// }
/// # Ok(()) }
/// ```
pub struct Transaction {
    raw: kv_core::Transaction,
    attempt: WriteTx,
}

impl Transaction {
    pub(crate) async fn begin(store: &Store) -> Result<Self> {
        let mut raw = store.database().raw().begin();
        Ok(Self { attempt: start_attempt(store, &mut raw).await?, raw })
    }

    /// Commits. After that, only [`on_error`](Self::on_error) and [`reset`](Self::reset) are of use.
    pub async fn commit(&mut self) -> Result<()> {
        let outcome = self.raw.commit().await;
        self.attempt.context.state.effects.lock().held_locks.clear();
        outcome.map(drop).map_err(|error| self.attempt.store.context().add_conflict_context(error))
    }

    /// Waits and starts afresh if `error` is worth another attempt, and returns it if not.
    pub async fn on_error(&mut self, error: Error) -> Result<()> {
        let Some(raw) = error.raw().filter(|raw| raw.is_retryable()) else { return Err(error) };
        self.raw.on_error(raw.clone()).await?;
        self.restart().await
    }

    /// Discards all reads and writes, and starts afresh.
    pub async fn reset(&mut self) -> Result<()> {
        self.raw.reset();
        self.restart().await
    }

    async fn restart(&mut self) -> Result<()> {
        self.attempt.context.state.effects.lock().held_locks.clear();
        self.attempt = start_attempt(&self.attempt.store, &mut self.raw).await?;
        Ok(())
    }
}

/// Starts an attempt. Nothing of the caller's has run yet, so a failure to start is retried here.
async fn start_attempt(store: &Store, raw: &mut kv_core::Transaction) -> Result<WriteTx> {
    loop {
        let state = TransactionState::new(&store.context().database.dequeue_locks);
        match store.context().start_write(kv_core::WriteTx::clone(raw), state).await {
            Err(error) => raw.on_error(error.raw().cloned().ok_or(error)?).await?,
            Ok(context) => return Ok(WriteTx::new(store, context)),
        }
    }
}

impl Deref for Transaction {
    type Target = WriteTx;

    fn deref(&self) -> &WriteTx {
        &self.attempt
    }
}

debug_as_name!(Transaction);
