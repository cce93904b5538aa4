//! Whole ranges, read batch by batch.

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use super::read::ReadTx;
use crate::error::Result;
use crate::pairs::Pairs;
use crate::write_buffer::scan_range::ScanRange;

/// A stream starts with a small batch, since its reader may stop early and conflicts on all of it.
const FIRST_STREAM_BYTES: usize = 4096;
const MAX_BATCH_BYTES: usize = 256 << 10;

/// A read of a range, from [`ReadTx::range`].
#[derive(Clone, Debug)]
#[must_use = "nothing is read until `fetch` or `stream`"]
pub struct RangeRead {
    tx: ReadTx,
    begin: Vec<u8>,
    end: Vec<u8>,
    reverse: bool,
    limit: usize,
}

impl RangeRead {
    pub(super) fn new(tx: ReadTx, begin: &[u8], end: &[u8]) -> Self {
        Self { tx, begin: begin.to_vec(), end: end.to_vec(), reverse: false, limit: usize::MAX }
    }

    /// Reads at most `rows` rows. What lies beyond the last one adds no conflict.
    pub fn limit(self, rows: usize) -> Self {
        Self { limit: rows, ..self }
    }

    /// Reads from the highest key down.
    pub fn reverse(self) -> Self {
        Self { reverse: true, ..self }
    }

    /// All the rows.
    pub async fn fetch(self) -> Result<Pairs> {
        let mut batches = self.batches(MAX_BATCH_BYTES);
        let mut all = batches.next().await?.unwrap_or_default();
        while let Some(rows) = batches.next().await? {
            rows.iter().for_each(|(key, value)| all.push(key, value));
        }
        Ok(all)
    }

    /// The keys and values one by one, read in growing batches. A write of this transaction shows
    /// if it comes before the batch with its key is read.
    pub fn stream(self) -> BoxStream<'static, Result<(Bytes, Bytes)>> {
        let batches = stream::try_unfold(self.batches(FIRST_STREAM_BYTES), async |mut batches| {
            Result::<_>::Ok(batches.next().await?.map(|rows| (rows, batches)))
        });
        batches.map_ok(|rows| stream::iter(rows.into_shared().map(Ok))).try_flatten().boxed()
    }

    fn batches(self, target_bytes: usize) -> Batches {
        let remaining = ScanRange::new(self.begin, self.end, self.reverse);
        Batches { tx: self.tx, remaining, remaining_rows: self.limit, target_bytes }
    }
}

struct Batches {
    tx: ReadTx,
    remaining: ScanRange<'static>,
    remaining_rows: usize,
    target_bytes: usize,
}

impl Batches {
    async fn next(&mut self) -> Result<Option<Pairs>> {
        if self.remaining_rows == 0 {
            return Ok(None);
        }
        let batch =
            self.tx.batch(self.remaining.request(self.remaining_rows, self.target_bytes)).await?;
        self.target_bytes = MAX_BATCH_BYTES.min(self.target_bytes * 2);
        match batch.rows.last() {
            Some((last, _)) if batch.more => {
                self.remaining.start_after(last);
                self.remaining_rows -= batch.rows.len();
            }
            _ => self.remaining_rows = 0,
        }
        Ok(Some(batch.rows))
    }
}
