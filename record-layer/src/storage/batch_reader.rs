//! Reading more than one transaction can.

use kv_core::{Database, ReadTx};

use super::batch_size::AdaptiveBatchSize;
use crate::error::Result;

/// Reads batches at a pinned snapshot, or else each in a transaction of its own.
pub(crate) struct BatchReader {
    database: Database,
    pinned: Option<ReadTx>,
}

impl BatchReader {
    pub async fn pin_if_supported(database: &Database) -> Result<Self> {
        let pinned = match database.pin().await {
            Err(error) if error.kind() == kv_core::ErrorKind::Unsupported => None,
            pinned => Some(pinned?),
        };
        Ok(Self { database: database.clone(), pinned })
    }

    /// A reader that uses a transaction for each batch, on every engine.
    pub fn without_snapshot(database: &Database) -> Self {
        Self { database: database.clone(), pinned: None }
    }

    pub fn get_snapshot(&self) -> Option<&ReadTx> {
        self.pinned.as_ref()
    }

    /// Calls `read` with a transaction and a maximum row count, and adapts `batch_size`.
    pub async fn read_batch<T, F: Future<Output = Result<T>>>(
        &self,
        batch_size: &mut AdaptiveBatchSize,
        read: impl Fn(ReadTx, usize) -> F,
    ) -> Result<T> {
        let clock = self.database.env().clock();
        batch_size.start_batch(clock.now());
        let output = match &self.pinned {
            Some(tx) => read(tx.clone(), batch_size.get()).await?,
            None => {
                let attempts = self.database.retry_read(|tx| {
                    let max_row_count = batch_size.start_attempt(&tx);
                    read(tx, max_row_count)
                });
                attempts.await?
            }
        };
        batch_size.finish_batch(clock.now());
        Ok(output)
    }
}
