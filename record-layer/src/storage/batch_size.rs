//! The policy that sizes the batches of every multi-transaction operation and every stream.

use std::time::Duration;

use kv_core::ReadTx;

use crate::error::ErrorKind;

pub(crate) const BATCH_BYTE_LIMIT: usize = 1 << 20;
pub(crate) const BATCH_TIME_LIMIT: Duration = Duration::from_secs(1);

/// The number of rows at which a batch amortizes its round trips.
pub(crate) const TYPICAL_BATCH_SIZE: usize = 256;

/// A retry loop fails after its third slow attempt, so two reductions must reach a few rows.
const TOO_OLD_DIVISOR: usize = 32;

/// A row count that shrinks after each failed attempt, and grows after a fast first attempt.
pub(crate) struct AdaptiveBatchSize {
    size: usize,
    max_size: usize,
    has_shrunk: bool,
    /// When the current batch started, unless it has been retried.
    start_time: Option<Duration>,
}

impl AdaptiveBatchSize {
    pub fn new(initial_size: usize, max_size: usize) -> Self {
        Self {
            size: initial_size.clamp(1, max_size),
            max_size,
            has_shrunk: false,
            start_time: None,
        }
    }

    pub fn get(&self) -> usize {
        self.size
    }

    pub fn start_batch(&mut self, now: Duration) {
        self.start_time = Some(now);
    }

    /// The size for the attempt `tx` of a retry loop that runs only the current batch.
    pub fn start_attempt(&mut self, tx: &ReadTx) -> usize {
        if let Some(error) = tx.last_error() {
            self.shrink(error.kind().into());
        }
        self.size
    }

    pub fn shrink(&mut self, cause: ErrorKind) {
        let divisor = if cause == ErrorKind::TooOld { TOO_OLD_DIVISOR } else { 2 };
        (self.size, self.has_shrunk, self.start_time) = ((self.size / divisor).max(1), true, None);
    }

    pub fn finish_batch(&mut self, now: Duration) {
        if self.start_time.take().is_some_and(|start| now - start < BATCH_TIME_LIMIT / 2) {
            // A stream starts small in case its consumer stops early, and then ramps up quickly.
            let factor = if self.size < TYPICAL_BATCH_SIZE && !self.has_shrunk { 4 } else { 2 };
            self.size = self.size.saturating_mul(factor).min(self.max_size);
        }
    }

    /// Caps the next batch only.
    pub fn cap_next_batch(&mut self, max_size: usize) {
        self.size = self.size.min(max_size);
    }
}
