//! Reading the results of a query of any size, a batch at a time.

use std::sync::Arc;

use foldhash::HashSet;
use kv_core::Pairs;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_128;

use super::continuation::Continuation;
use super::execute::driver::ScanLimits;
use super::logical::LogicalQuery;
use super::planner::Output;
use super::run::QueryRun;
use crate::context::{ReadContext, retry_on_concurrent_write};
use crate::error::Result;
use crate::metadata::schema::Schema;
use crate::metadata::table::Table;
use crate::storage::batch_size::AdaptiveBatchSize;

const FIRST_ROW_COUNT: usize = 16;

pub(crate) struct BatchedScan<'q> {
    query: LogicalQuery<'q>,
    continuation: Option<Continuation>,
    max_byte_count: usize,
    /// Present once a batch has been read in a transaction that can write.
    yielded: Option<YieldedKeys>,
}

/// A write can move a record ahead of the scan, which must not yield it again.
struct YieldedKeys {
    hashes: Arc<Mutex<HashSet<u128>>>,
    /// The transaction's write sequence at the first batch, until the query excludes `hashes`.
    write_sequence: Option<u64>,
}

/// Some results that are not yet decoded.
pub(crate) struct ResultBatch {
    schema: Arc<Schema>,
    /// The table's index in the schema.
    table: usize,
    /// The key and value of each.
    pub rows: Pairs,
    next: Option<Continuation>,
}

impl ResultBatch {
    #[inline]
    pub fn get_table(&self) -> &Table {
        &self.schema.tables[self.table]
    }
}

impl<'q> BatchedScan<'q> {
    /// The scan, and the size of its batches.
    pub fn new(
        query: LogicalQuery<'q>,
        max_row_count: usize,
        max_byte_count: usize,
    ) -> (Self, AdaptiveBatchSize) {
        let continuation = Some(Continuation::default());
        let scan = Self { query, continuation, max_byte_count, yielded: None };
        (scan, AdaptiveBatchSize::new(FIRST_ROW_COUNT, max_row_count))
    }

    pub fn is_finished(&self) -> bool {
        self.continuation.is_none()
    }

    /// Reads the next batch within a transaction that outlives the scan.
    pub async fn read_next(
        &mut self,
        context: &ReadContext,
        batch_size: &mut AdaptiveBatchSize,
    ) -> Result<Option<ResultBatch>> {
        if self.is_finished() {
            return Ok(None);
        }
        let (clock, row_count) = (context.raw().env().clock(), batch_size.get());
        batch_size.start_batch(clock.now());
        let mut batch = retry_on_concurrent_write!(context, {
            self.exclude_yielded_after_write(context);
            self.read_batch(context, row_count)
        })?;
        batch_size.finish_batch(clock.now());
        self.advance(&mut batch, batch_size);
        if context.can_write() && !self.is_finished() {
            let yielded = self.yielded.get_or_insert_with(|| YieldedKeys {
                hashes: Arc::default(),
                write_sequence: Some(context.get_write_sequence()),
            });
            yielded.hashes.lock().extend(batch.rows.iter().map(|(key, _)| xxh3_128(key)));
        }
        Ok(Some(batch))
    }

    fn exclude_yielded_after_write(&mut self, context: &ReadContext) {
        if let Some(YieldedKeys { hashes, write_sequence }) = &mut self.yielded
            && write_sequence.take_if(|first| *first != context.get_write_sequence()).is_some()
        {
            let hashes = hashes.clone();
            let filter = Arc::new(move |_: &Table, key: &[u8], _: &[u8]| {
                Ok(!hashes.lock().contains(&xxh3_128(key)))
            });
            self.query.row_filters.push(filter);
        }
    }

    /// Reads up to `row_count` results, which [`Self::advance`] then moves past.
    pub async fn read_batch(&self, context: &ReadContext, row_count: usize) -> Result<ResultBatch> {
        let from = self.continuation.as_ref().expect("the scan is not finished");
        let limits = ScanLimits {
            byte_count: self.max_byte_count,
            ..ScanLimits::for_rows(row_count).bound_to_transaction()
        };
        let run = QueryRun::prepare(context, &self.query, from, limits, Output::Values).await?;
        let table = context
            .schema
            .tables
            .element_offset(run.plan.table)
            .expect("the table is of this schema");
        let (rows, next) = run.read_some_rows().await?;
        Ok(ResultBatch { schema: context.schema.clone(), table, rows, next })
    }

    pub fn advance(&mut self, batch: &mut ResultBatch, batch_size: &mut AdaptiveBatchSize) {
        let fitting_count = (self.max_byte_count * batch.rows.len())
            .checked_div(batch.rows.byte_len())
            .map_or(usize::MAX, |count| count + 1);
        batch_size.cap_next_batch(fitting_count);
        self.continuation = batch.next.take();
    }
}
