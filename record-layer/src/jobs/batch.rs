//! The loop that commits one batch of a multi-transaction operation.

use std::time::Duration;

use tracing::Instrument;

use super::JobContext;
use crate::context::WriteContext;
use crate::error::{Error, ErrorKind, Result};
use crate::query_core::execute::driver::ScanLimits;
use crate::storage::batch_size::{
    AdaptiveBatchSize, BATCH_BYTE_LIMIT, BATCH_TIME_LIMIT, TYPICAL_BATCH_SIZE,
};

/// The limits of one attempt at a batch.
#[derive(Clone, Copy)]
pub(super) struct BatchLimits<'a> {
    pub record_count: usize,
    job: &'a JobContext<'a>,
    deadline: Duration,
}

impl BatchLimits<'_> {
    /// Whether the batch has reached [`BATCH_BYTE_LIMIT`] or [`BATCH_TIME_LIMIT`].
    pub fn is_exceeded(&self, tx: &WriteContext) -> bool {
        tx.raw().approximate_size() >= BATCH_BYTE_LIMIT || self.job.now() >= self.deadline
    }

    /// The limits for reading the records of the batch, and at most `max_row_count`.
    pub fn get_scan_limits(&self, max_row_count: usize) -> ScanLimits {
        ScanLimits {
            entry_count: self.record_count * 16,
            byte_count: BATCH_BYTE_LIMIT,
            ..ScanLimits::for_rows(self.record_count.min(max_row_count))
        }
    }
}

/// Commits the batches of one worker.
pub(super) struct BatchCommitter<'a> {
    job: &'a JobContext<'a>,
    batch_size: AdaptiveBatchSize,
    /// The number of consecutive batches that a retry made smaller.
    pub consecutive_retries: u32,
}

impl<'a> BatchCommitter<'a> {
    pub fn new(job: &'a JobContext<'a>) -> Self {
        Self::with_initial_size(job, TYPICAL_BATCH_SIZE)
    }

    pub fn with_initial_size(job: &'a JobContext<'a>, record_count: usize) -> Self {
        let batch_size = AdaptiveBatchSize::new(record_count, job.get_max_batch_size());
        Self { job, batch_size, consecutive_retries: 0 }
    }

    /// Commits one batch. It shrinks on each retry, and on each error that fewer records might
    /// avoid, so a data error is returned only for a record that fails alone.
    pub async fn commit<T, F>(
        &mut self,
        mut write: impl FnMut(WriteContext, BatchLimits<'a>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let Self { job, ref mut batch_size, .. } = *self;
        loop {
            let initial_size = batch_size.get();
            let span = tracing::debug_span!("chunk", task = job.task, records = initial_size);
            batch_size.start_batch(job.now());
            let attempts = job.store.retry_write(|tx| {
                let record_count = batch_size.start_attempt(tx.raw());
                write(tx, BatchLimits { record_count, job, deadline: job.now() + BATCH_TIME_LIMIT })
            });
            match attempts.instrument(span).await {
                Ok(output) => {
                    let has_shrunk = batch_size.get() < initial_size;
                    self.consecutive_retries =
                        if has_shrunk { self.consecutive_retries + 1 } else { 0 };
                    batch_size.finish_batch(job.now());
                    return Ok(output);
                }
                Err(error) if batch_size.get() > 1 && is_data_error(&error) => {
                    batch_size.shrink(error.kind());
                }
                Err(error) => return Err(error),
            }
        }
    }
}

/// Whether `error` is deterministic for its batch. `TooOld` can be transient, so it is no reason to
/// roll back an index build or a migration. Nor is a record that a newer client can process.
pub(super) fn is_permanent_error(error: &Error) -> bool {
    is_data_error(error) && !matches!(error.kind(), ErrorKind::TooOld | ErrorKind::NewerFormat)
}

/// Whether an error comes from the records of a batch, and not from the database or the caller.
pub(super) fn is_data_error(error: &Error) -> bool {
    error.raw().is_none()
        || matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::TooOld | ErrorKind::InvalidInput)
}
