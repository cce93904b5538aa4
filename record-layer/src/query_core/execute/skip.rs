//! Drops the rows of an offset. Below a fetch, it reads none of their records.

use futures_util::future::BoxFuture;

use super::batch::RowBatch;
use super::{BoxedOperator, Operator};
use crate::error::Result;

/// Fewer rows than this are read together with the results, which saves a cluster a round trip.
const MIN_SKIPPED_APART: usize = 512;

pub(super) struct Skip<'p> {
    input: BoxedOperator<'p>,
    remaining_count: usize,
}

impl<'p> Skip<'p> {
    pub fn new(input: BoxedOperator<'p>, skip_count: usize) -> Self {
        Self { input, remaining_count: skip_count }
    }
}

impl<'p> Operator<'p> for Skip<'p> {
    fn next_batch(&mut self, row_count: usize) -> BoxFuture<'_, Result<RowBatch<'p>>> {
        Box::pin(async move {
            let mut batch = match self.remaining_count {
                ..MIN_SKIPPED_APART => {
                    self.input.next_batch(row_count.saturating_add(self.remaining_count)).await?
                }
                _ => self.input.skip_batch(self.remaining_count).await?,
            };
            let dropped_count =
                batch.selection.len().min(self.remaining_count - batch.skipped_count);
            batch.selection.drain(..dropped_count);
            batch.skipped_count += dropped_count;
            self.remaining_count -= batch.skipped_count;
            Ok(batch)
        })
    }

    fn get_boundary(&self) -> Vec<u8> {
        self.input.get_boundary()
    }
}
