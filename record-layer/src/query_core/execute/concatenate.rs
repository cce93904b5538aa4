//! Reads the keys in several indexes, one after another. A sort above it drops the repeats.

use futures_util::future::{BoxFuture, try_join_all};
use kv_core::Pairs;

use super::batch::RowBatch;
use super::scan::RangeScan;
use super::{MAX_BATCH_ROWS, Operator, OperatorContext};
use crate::error::Result;
use crate::metadata::table::Table;
use crate::query_core::index_ranges::IndexRanges;
use crate::storage::key_range::KeyRange;

pub(super) struct Concatenate<'p> {
    table: &'p Table,
    scans: Vec<RangeScan<'p>>,
}

impl<'p> Concatenate<'p> {
    pub fn new(context: OperatorContext<'p>, parts: &'p [IndexRanges<'p>]) -> Self {
        let scans =
            parts.iter().map(|ranges| RangeScan::new(context, ranges, &KeyRange::default()));
        Self { table: context.plan.table, scans: scans.collect() }
    }
}

impl<'p> Operator<'p> for Concatenate<'p> {
    fn next_batch(&mut self, row_count: usize) -> BoxFuture<'_, Result<RowBatch<'p>>> {
        Box::pin(async move {
            // The scans share each round trip.
            let share = row_count.min(MAX_BATCH_ROWS).div_ceil(self.scans.len().max(1));
            let mut reads = Vec::with_capacity(self.scans.len());
            for scan in &mut self.scans {
                reads.push(scan.read_batch(share));
            }
            let mut batches = try_join_all(reads).await?;
            let mut keys = Pairs::default();
            for batch in &mut batches {
                batch.resolve_keys(self.table)?;
                batch.iter_rows().for_each(|row| keys.push(batch.get_record(row).0, &[]));
            }
            let mut has_more = batches.iter().map(|batch| batch.has_more);
            self.scans.retain(|_| has_more.next() == Some(true));
            Ok(RowBatch::new(keys, None, self.table.prefix.len(), !self.scans.is_empty()))
        })
    }

    fn get_boundary(&self) -> Vec<u8> {
        unreachable!("a sort reads all of its input, and has its own boundary")
    }
}
