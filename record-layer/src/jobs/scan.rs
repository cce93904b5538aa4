//! Reading all the results of a query, in as many transactions as that takes.

use super::JobContext;
use crate::error::Result;
use crate::query_core::batched_scan::{BatchedScan, ResultBatch};
use crate::query_core::logical::LogicalQuery;
use crate::storage::batch_size::{AdaptiveBatchSize, BATCH_BYTE_LIMIT};
use crate::store::reader::LongReader;

const MAX_BATCH_RECORDS: usize = 2048;

pub(crate) struct RecordScan<'a> {
    scan: BatchedScan<'a>,
    batch_size: AdaptiveBatchSize,
    pub reader: LongReader,
    job: JobContext<'a>,
}

impl<'a> RecordScan<'a> {
    /// A scan through `reader`, which is on the store of `job`.
    pub fn new(job: JobContext<'a>, reader: LongReader, query: LogicalQuery<'a>) -> Self {
        let max_row_count = MAX_BATCH_RECORDS.min(job.get_max_batch_size());
        let (scan, batch_size) = BatchedScan::new(query, max_row_count, BATCH_BYTE_LIMIT);
        Self { scan, batch_size, reader, job }
    }

    pub async fn next_batch(&mut self) -> Result<Option<ResultBatch>> {
        if self.scan.is_finished() {
            return Ok(None);
        }
        let (scan, reader) = (&self.scan, &self.reader);
        let read = reader.raw.read_batch(&mut self.batch_size, |tx, row_count| async move {
            scan.read_batch(&reader.create_context(tx).await?, row_count).await
        });
        let mut batch = read.await?;
        self.scan.advance(&mut batch, &mut self.batch_size);
        self.job.advance(batch.rows.len() as u64).await;
        Ok(Some(batch))
    }
}
