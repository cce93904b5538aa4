//! Reading a key range of any size, in batches.

use std::ops::Range;

use kv_core::{Pairs, RangeRequest, ReadTx};

use super::batch_reader::BatchReader;
use super::batch_size::{AdaptiveBatchSize, BATCH_BYTE_LIMIT};
use crate::error::Result;
use crate::keyspace;

/// The batch size of a caller that reads nothing more for each row.
const MAX_BATCH_SIZE: usize = 10_000;

pub(crate) struct RangeScan<'r> {
    reader: &'r BatchReader,
    remaining: Range<Vec<u8>>,
    batch_size: AdaptiveBatchSize,
}

/// All the rows within `keys`. The ranges of a scan's batches cover its range without gaps.
pub(crate) struct RangeBatch {
    pub keys: Range<Vec<u8>>,
    pub rows: Pairs,
}

impl<'r> RangeScan<'r> {
    pub fn new(reader: &'r BatchReader, keys: Range<Vec<u8>>) -> Self {
        let batch_size = AdaptiveBatchSize::new(MAX_BATCH_SIZE, MAX_BATCH_SIZE);
        Self { reader, remaining: keys, batch_size }
    }

    /// A scan of the tuple `prefix` and all that extend it.
    pub fn over_prefix(reader: &'r BatchReader, prefix: &[u8]) -> Self {
        Self::new(reader, prefix.to_vec()..keyspace::get_range_end(prefix))
    }

    pub fn with_max_batch_size(self, max_size: usize) -> Self {
        let max_size = max_size.min(MAX_BATCH_SIZE);
        Self { batch_size: AdaptiveBatchSize::new(max_size, max_size), ..self }
    }

    pub async fn read_next(&mut self) -> Result<Option<RangeBatch>> {
        self.process_next(|_, batch| std::future::ready(Ok(batch))).await
    }

    /// Calls `process` with the next batch and the transaction that read it, once for each attempt.
    pub async fn process_next<T, F: Future<Output = Result<T>>>(
        &mut self,
        process: impl Fn(ReadTx, RangeBatch) -> F,
    ) -> Result<Option<T>> {
        if self.remaining.is_empty() {
            return Ok(None);
        }
        let (Range { start: begin, end }, process) = (&self.remaining, &process);
        let read = self.reader.read_batch(&mut self.batch_size, |tx, limit| async move {
            let target_bytes = BATCH_BYTE_LIMIT / 2;
            let request = RangeRequest { begin, end, reverse: false, limit, target_bytes };
            let batch = tx.batch(request).await?;
            let batch_end = match batch.rows.last().filter(|_| batch.more) {
                Some((last_key, _)) => keyspace::get_key_after(last_key),
                None => end.clone(),
            };
            let batch = RangeBatch { keys: begin.clone()..batch_end.clone(), rows: batch.rows };
            Ok((process(tx, batch).await?, batch_end))
        });
        let (output, batch_end) = read.await?;
        self.remaining.start = batch_end;
        Ok(Some(output))
    }
}
