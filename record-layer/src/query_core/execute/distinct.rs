//! Yields a record once where it has several entries within a scan's ranges.

use foldhash::HashSet;
use futures_util::future::BoxFuture;

use super::batch::RowBatch;
use super::fetch::Fetch;
use super::merge_key::MergeKey;
use super::scan::RangeScan;
use super::{Operator, OperatorContext};
use crate::error::Result;
use crate::query_core::index_ranges::IndexRanges;
use crate::storage::key_range::KeyRange;

/// The most keys that are remembered, to bound the memory of a long scan.
const MAX_SEEN_KEYS: usize = 100_000;

pub(super) struct Distinct<'p> {
    context: OperatorContext<'p>,
    ranges: &'p IndexRanges<'p>,
    input: Fetch<'p, UnseenEntries<'p>>,
    needs_records: bool,
    /// Whether the seen keys are all that the query has met. If not, only a record's own values
    /// tell whether an entry is its first.
    has_seen_all: bool,
}

/// A scan without the entries of records that it has met before.
struct UnseenEntries<'p> {
    scan: RangeScan<'p>,
    seen_keys: HashSet<MergeKey>,
}

impl<'p> Distinct<'p> {
    pub fn new(
        context: OperatorContext<'p>,
        ranges: &'p IndexRanges<'p>,
        range: &KeyRange,
        needs_records: bool,
    ) -> Self {
        let entries = UnseenEntries {
            scan: RangeScan::new(context, ranges, range),
            seen_keys: HashSet::default(),
        };
        Self {
            context,
            ranges,
            input: Fetch::new(context, entries, ranges.get_content()),
            needs_records,
            has_seen_all: range.is_unbounded(),
        }
    }
}

impl<'p> Operator<'p> for Distinct<'p> {
    fn next_batch(&mut self, row_count: usize) -> BoxFuture<'_, Result<RowBatch<'p>>> {
        Box::pin(async move {
            if self.input.input.seen_keys.len() > MAX_SEEN_KEYS {
                self.input.input.seen_keys.clear();
                self.has_seen_all = false;
            }
            if self.has_seen_all && !self.needs_records {
                return self.input.input.next_batch(row_count).await;
            }
            let mut batch = self.input.fetch(row_count).await?;
            if !self.has_seen_all {
                batch.retain_rows(|batch, row| {
                    let (key, value) = batch.get_record(row);
                    let first = self.ranges.find_position(
                        self.context.plan.table,
                        self.context.is_reversed,
                        key,
                        value,
                    )?;
                    Ok(first.is_some_and(|first| first == batch.get_position(row)))
                })?;
            }
            Ok(batch)
        })
    }

    fn get_boundary(&self) -> Vec<u8> {
        self.input.get_boundary()
    }
}

impl<'p> Operator<'p> for UnseenEntries<'p> {
    fn next_batch(&mut self, row_count: usize) -> BoxFuture<'_, Result<RowBatch<'p>>> {
        Box::pin(async move {
            let mut batch = self.scan.read_batch(row_count).await?;
            let index = batch.index.expect("only an index has several entries for a record");
            self.seen_keys.reserve(batch.entries.len());
            batch.retain_rows(|batch, row| {
                let (key, value) = batch.entries.at(row);
                Ok(self
                    .seen_keys
                    .insert(MergeKey::new(index.parse_entry(key, value)?.primary_key, false)))
            })?;
            Ok(batch)
        })
    }

    fn get_boundary(&self) -> Vec<u8> {
        self.scan.get_boundary()
    }
}
