//! Reads the entries of one index, range after range.

use std::ops::Range;

use futures_util::future::BoxFuture;
use kv_core::{Pairs, RangeCount, RangeRequest};

use super::batch::RowBatch;
use super::{BATCH_BYTES, MAX_BATCH_ROWS, Operator, OperatorContext};
use crate::codec::key_bounds::VALUES_END;
use crate::error::Result;
use crate::query_core::index_ranges::{IndexRanges, RangeBound, join_bound};
use crate::storage::key_range::KeyRange;

/// The most ranges that are read at once.
const MAX_CONCURRENT_RANGES: usize = 64;

pub(super) struct RangeScan<'p> {
    tx: &'p kv_core::ReadTx,
    ranges: &'p IndexRanges<'p>,
    is_reversed: bool,
    /// The ranges that are not yet read to their end.
    remaining: Range<usize>,
    /// Where reading has got to, or the continuation lets it, as whole keys. Empty means no limit.
    begin: RangeBound,
    end: RangeBound,
    /// How many ranges to read at once. It follows how many turn out to be short.
    concurrency: usize,
}

impl<'p> RangeScan<'p> {
    pub fn new(
        context: OperatorContext<'p>,
        ranges: &'p IndexRanges<'p>,
        positions: &KeyRange,
    ) -> Self {
        let OperatorContext { tx, is_reversed, .. } = context;
        let (remaining, begin, end) =
            (0..ranges.get_range_count(), RangeBound::new(), RangeBound::new());
        let mut scan = Self { tx, ranges, is_reversed, remaining, begin, end, concurrency: 16 };
        if let Some(first) = ranges.prefixes.first().filter(|_| !positions.is_unbounded()) {
            let prefix = &first[..ranges.position_offset];
            (scan.begin, scan.end) =
                (join_bound(prefix, &positions.begin), join_bound(prefix, positions.end()));
            // A point is within the positions only if its own key is.
            let last_suffix: &[u8] = if ranges.are_points { &[0] } else { VALUES_END };
            let first = ranges
                .prefixes
                .partition_point(|prefix| join_bound(prefix, last_suffix) <= scan.begin);
            let last = ranges.prefixes.partition_point(|prefix| *prefix < scan.end).max(first);
            scan.remaining = first * ranges.suffixes.len()..last * ranges.suffixes.len();
        }
        scan
    }

    pub async fn read_batch(&mut self, row_count: usize) -> Result<RowBatch<'p>> {
        let (row_count, range_count) = (row_count.min(MAX_BATCH_ROWS), self.remaining.len());
        let entries = match self.iter_remaining().next() {
            None => Pairs::default(),
            Some(_) if self.ranges.are_points => self.read_points(row_count).await?,
            Some(only) if self.concurrency.min(range_count) == 1 => {
                let bounds = self.get_bounds(only);
                let batch =
                    self.tx.batch(self.create_request(&bounds, row_count, BATCH_BYTES)).await?;
                self.advance(batch.get_continuation());
                batch.rows
            }
            Some(_) => Box::pin(self.read_ranges(row_count)).await?,
        };
        let batch = RowBatch::new(
            entries,
            self.ranges.index,
            self.ranges.position_offset,
            !self.remaining.is_empty(),
        );
        Ok(RowBatch {
            scanned_count: batch.scanned_count + range_count - self.remaining.len(),
            ..batch
        })
    }

    async fn skip_rows(&mut self, range: usize, limit: usize) -> Result<RowBatch<'p>> {
        let bounds = self.get_bounds(range);
        let request = self.create_request(&bounds, limit, BATCH_BYTES);
        let RangeCount { row_count, last_key } = self.tx.count_batch(request).await?;
        self.advance(last_key.as_deref());
        let has_more = !self.remaining.is_empty();
        Ok(RowBatch {
            scanned_count: row_count,
            skipped_count: row_count,
            has_more,
            ..RowBatch::default()
        })
    }

    async fn read_points(&mut self, row_count: usize) -> Result<Pairs> {
        let keys: Vec<&[u8]> = self
            .iter_remaining()
            .take(row_count)
            .map(|prefix| &self.ranges.prefixes[prefix][..])
            .collect();
        let values = self.tx.get_many(&keys).await?;
        keys.iter().for_each(|_| self.finish_range());
        Ok(keys.iter().zip(values).filter_map(|(key, value)| Some((key, value?))).collect())
    }

    async fn read_ranges(&mut self, row_count: usize) -> Result<Pairs> {
        let concurrency = self.concurrency.min(self.remaining.len());
        let bounds = Vec::from_iter(
            self.iter_remaining().take(concurrency).map(|range| self.get_bounds(range)),
        );
        let requests = Vec::from_iter(
            bounds
                .iter()
                .map(|bounds| self.create_request(bounds, row_count, BATCH_BYTES / concurrency)),
        );
        let mut entries = Pairs::default();
        for batch in self.tx.batch_many(&requests).await? {
            batch.rows.iter().for_each(|(key, value)| entries.push(key, value));
            self.advance(batch.get_continuation());
            if batch.more || entries.len() >= row_count {
                break;
            }
        }
        Ok(entries)
    }

    fn create_request<'b>(
        &self,
        (begin, end): &'b (RangeBound, RangeBound),
        limit: usize,
        target_bytes: usize,
    ) -> RangeRequest<'b> {
        RangeRequest { begin, end, reverse: self.is_reversed, limit, target_bytes }
    }

    /// Moves past `last_key` in the next range, or without one past the whole range.
    fn advance(&mut self, last_key: Option<&[u8]>) {
        match last_key {
            Some(last) if self.is_reversed => (self.end, self.concurrency) = (last.into(), 1),
            Some(last) => (self.begin, self.concurrency) = (join_bound(last, &[0]), 1),
            None => {
                self.finish_range();
                self.concurrency = (self.concurrency + 1).min(MAX_CONCURRENT_RANGES);
            }
        }
    }

    fn finish_range(&mut self) {
        if self.is_reversed { self.remaining.end -= 1 } else { self.remaining.start += 1 }
    }

    /// The remaining ranges, in the order of the scan.
    fn iter_remaining(&self) -> impl Iterator<Item = usize> + use<> {
        let (remaining, is_reversed) = (self.remaining.clone(), self.is_reversed);
        (0..remaining.len()).map(move |step| {
            if is_reversed { remaining.end - 1 - step } else { remaining.start + step }
        })
    }

    /// What is left of a range. It may be inverted, and then holds nothing.
    fn get_bounds(&self, range: usize) -> (RangeBound, RangeBound) {
        let (mut begin, mut end) = self.ranges.get_range(range);
        if self.begin > begin {
            begin.clone_from(&self.begin);
        }
        if !self.end.is_empty() && self.end < end {
            end.clone_from(&self.end);
        }
        (begin, end)
    }
}

impl<'p> Operator<'p> for RangeScan<'p> {
    fn next_batch(&mut self, row_count: usize) -> BoxFuture<'_, Result<RowBatch<'p>>> {
        Box::pin(self.read_batch(row_count))
    }

    fn skip_batch(&mut self, row_count: usize) -> BoxFuture<'_, Result<RowBatch<'p>>> {
        // Short ranges are better read several at a time.
        match self.iter_remaining().next() {
            Some(range)
                if !self.ranges.are_points && self.concurrency.min(self.remaining.len()) == 1 =>
            {
                Box::pin(self.skip_rows(range, row_count))
            }
            _ => self.next_batch(row_count),
        }
    }

    fn get_boundary(&self) -> Vec<u8> {
        let (begin, end) =
            self.get_bounds(self.iter_remaining().next().expect("the last batch had more"));
        (if self.is_reversed { end } else { begin })[self.ranges.position_offset..].to_vec()
    }
}
