//! Merges ranges of one index by their positions, as for `any_of` with `order_by`.
//!
//! Each range first reads a little more than its share of the rows. A second round reads on in just
//! the ranges that may still have some of the first rows, so a batch takes two round trips.

use futures_util::future::BoxFuture;
use kv_core::keys::load_prefix_u128;
use kv_core::{Batch, Pairs, RangeRequest};

use super::batch::RowBatch;
use super::{BATCH_BYTES, MAX_BATCH_ROWS, Operator, OperatorContext};
use crate::codec::key::split_elements;
use crate::error::Result;
use crate::keyspace;
use crate::metadata::table::Table;
use crate::query_core::index_ranges::{IndexRanges, RangeBound, join_bound};
use crate::storage::key_range::KeyRange;

const MIN_ROWS_PER_RANGE: usize = 2;

pub(super) struct OrderedMerge<'p> {
    context: OperatorContext<'p>,
    ranges: &'p IndexRanges<'p>,
    /// Whether an entry's key ends with the primary key, and so with its whole position.
    has_key_suffix: bool,
    inputs: Vec<MergeInput>,
    /// The entries that have been read, with their positions.
    entries: Pairs,
    positions: Pairs,
    /// Those of them that the last batch left, in order.
    unyielded_rows: Vec<SortKey>,
    /// The positions that are not yet yielded.
    range: KeyRange,
}

/// What remains of a range that is not read to its end.
struct MergeInput {
    begin: RangeBound,
    end: RangeBound,
    position_offset: usize,
    /// Where the last entry that it read is in the merge's order.
    last_row: Option<SortKey>,
}

/// Where a position is in the order of the scan. Most comparisons need only its first bytes.
#[derive(Clone, Copy)]
struct SortKey {
    head: u128,
    row: u32,
}

impl<'p> OrderedMerge<'p> {
    /// Each prefix of `ranges` has the given number of bytes before its positions.
    pub fn new(
        context: OperatorContext<'p>,
        (ranges, position_offsets): (&'p IndexRanges<'p>, &[usize]),
        range: &KeyRange,
    ) -> Self {
        let has_key_suffix = ranges.index.is_some_and(|index| !index.get_maintainer().is_unique());
        let open_input = |index: usize| {
            let (mut begin, mut end) = ranges.get_range(index);
            let position_offset = position_offsets[index / ranges.suffixes.len()];
            if !range.is_unbounded() {
                let leading = RangeBound::from(&begin[..position_offset]);
                let mut first = join_bound(&leading, &range.begin);
                if !has_key_suffix {
                    first.truncate(get_key_length(context.plan.table, ranges, &first));
                }
                (begin, end) = (begin.max(first), end.min(join_bound(&leading, range.end())));
            }
            MergeInput { begin, end, position_offset, last_row: None }
        };
        let inputs = (0..ranges.get_range_count()).map(open_input).collect();
        let (entries, positions, unyielded_rows) = Default::default();
        Self {
            context,
            ranges,
            has_key_suffix,
            inputs,
            entries,
            positions,
            unyielded_rows,
            range: range.clone(),
        }
    }

    #[inline]
    fn get_sort_key(&self, row: usize) -> SortKey {
        let head = load_prefix_u128(self.positions.at(row).0);
        SortKey { head: if self.context.is_reversed { !head } else { head }, row: row as u32 }
    }

    #[inline(always)]
    fn compare(&self, a: &SortKey, b: &SortKey) -> std::cmp::Ordering {
        a.head.cmp(&b.head).then_with(|| {
            let order =
                self.positions.at(a.row as usize).0.cmp(self.positions.at(b.row as usize).0);
            if self.context.is_reversed { order.reverse() } else { order }
        })
    }

    /// Whether `input` may have an unread entry that comes before `target`.
    fn is_behind(&self, input: &MergeInput, target: Option<&SortKey>) -> bool {
        input.last_row.zip(target).is_none_or(|(last, target)| self.compare(&last, target).is_lt())
    }

    /// Reads on in the inputs at `indexes`, and drops those that end.
    async fn read_inputs(&mut self, indexes: &[usize], limit: usize) -> Result<()> {
        let (reverse, target_bytes) =
            (self.context.is_reversed, BATCH_BYTES / indexes.len().min(16));
        let requests = indexes.iter().map(|&index| {
            let MergeInput { begin, end, .. } = &self.inputs[index];
            RangeRequest { begin, end, reverse, limit, target_bytes }
        });
        let batches = self.context.tx.batch_many(&Vec::from_iter(requests)).await?;
        if self.entries.is_empty() {
            let row_count = batches.iter().map(|batch| batch.rows.len()).sum::<usize>();
            let byte_count = batches.iter().map(|batch| batch.rows.byte_len()).sum::<usize>();
            self.entries = Pairs::with_capacity(2 * row_count, 2 * byte_count);
            self.positions = Pairs::with_capacity(2 * row_count, 32 * row_count);
        }
        for (&index, batch) in indexes.iter().zip(&batches).rev() {
            self.add_entries(batch, self.inputs[index].position_offset)?;
            let Some(last_key) = batch.get_continuation() else {
                self.inputs.swap_remove(index);
                continue;
            };
            let last_row = self.get_sort_key(self.positions.len() - 1);
            let input = &mut self.inputs[index];
            input.last_row = Some(last_row);
            match reverse {
                true => input.end = last_key.into(),
                false => input.begin = join_bound(last_key, &[0]),
            }
        }
        Ok(())
    }

    fn add_entries(&mut self, batch: &Batch, position_offset: usize) -> Result<()> {
        for (key, value) in batch.rows.iter() {
            let primary_key = match self.ranges.index {
                _ if self.has_key_suffix => &[],
                None => self.context.plan.table.get_primary_key(key),
                Some(index) => Some(index.parse_entry(key, value)?)
                    .filter(|entry| entry.is_exclusive)
                    .map_or(&[][..], |entry| entry.primary_key),
            };
            self.positions.push_joined(&[&key[position_offset..], primary_key], &[]);
            self.entries.push(key, value);
        }
        Ok(())
    }

    /// Adds the entries from `first_row` on to `rows`, which stay in order and without repeats.
    fn sort_entries(&self, first_row: usize, rows: &mut Vec<SortKey>) {
        let (is_unbounded, sorted_count) = (self.range.is_unbounded(), rows.len());
        rows.reserve(self.entries.len() - first_row);
        let is_within =
            |&row: &usize| is_unbounded || self.range.contains(self.positions.at(row).0);
        rows.extend(
            (first_row..self.entries.len()).filter(is_within).map(|row| self.get_sort_key(row)),
        );
        // The first sort is the quick one, and leaves the second little to do.
        rows[sorted_count..].sort_unstable_by_key(|row| row.head);
        rows.sort_by(|a, b| self.compare(a, b));
        rows.dedup_by(|a, b| self.compare(a, b).is_eq());
    }

    async fn merge(&mut self, row_count: usize) -> Result<RowBatch<'p>> {
        let (mut rows, mut share_factor) = (self.discard_yielded(), 2);
        let (row_count, kept_count) = (row_count.min(MAX_BATCH_ROWS), self.entries.len());
        loop {
            let (target, first_row) = (rows.get(row_count - 1), self.entries.len());
            let is_behind = |&index: &usize| self.is_behind(&self.inputs[index], target);
            let behind = Vec::from_iter((0..self.inputs.len()).filter(is_behind));
            if behind.is_empty() {
                break;
            }
            // With too few rows to tell which ranges matter, all read on, so they read only a share.
            let share = share_factor * row_count / behind.len() + MIN_ROWS_PER_RANGE;
            let limit = if target.is_some() { row_count } else { share.min(row_count) };
            self.read_inputs(&behind, limit).await?;
            self.sort_entries(first_row, &mut rows);
            share_factor = 16;
        }
        let scanned_count = self.entries.len() - kept_count;
        let (yielded, kept) = rows.split_at(row_count.min(rows.len()));
        let [entries, positions] = self.copy_rows(yielded);
        if let Some((last, _)) = positions.last() {
            let is_reversed = self.context.is_reversed;
            let boundary = if is_reversed { last.to_vec() } else { keyspace::get_range_end(last) };
            self.range = std::mem::take(&mut self.range).resume_from(boundary, is_reversed);
        }
        let has_more = !(self.inputs.is_empty() && kept.is_empty());
        self.unyielded_rows = kept.to_vec();
        Ok(RowBatch {
            positions: Some(positions),
            scanned_count,
            ..RowBatch::new(entries, self.ranges.index, 0, has_more)
        })
    }

    fn copy_rows(&self, rows: &[SortKey]) -> [Pairs; 2] {
        [&self.entries, &self.positions].map(|pairs| {
            let mut copy = Pairs::with_capacity(rows.len(), 32 * rows.len());
            for (key, value) in rows.iter().map(|row| pairs.at(row.row as usize)) {
                copy.push(key, value);
            }
            copy
        })
    }

    /// Frees the entries that earlier batches yielded, and returns the others in order.
    fn discard_yielded(&mut self) -> Vec<SortKey> {
        let mut rows = std::mem::take(&mut self.unyielded_rows);
        // An input's last entry stays too, for comparisons, although it may have been yielded.
        let unyielded_count = rows.len();
        rows.extend(self.inputs.iter().filter_map(|input| input.last_row));
        [self.entries, self.positions] = self.copy_rows(&rows);
        rows.truncate(unyielded_count);
        let last_rows = self.inputs.iter_mut().filter_map(|input| input.last_row.as_mut());
        rows.iter_mut().chain(last_rows).zip(0..).for_each(|(key, row)| key.row = row);
        rows
    }
}

/// How much of `bound` can be the key of a record or of a unique entry. Such a key ends before the
/// primary key of its position, so a lower bound is cut back to that length.
fn get_key_length(table: &Table, ranges: &IndexRanges<'_>, bound: &[u8]) -> usize {
    let (prefix, columns) =
        ranges.index.map_or((&table.prefix, &table.key), |index| (&index.prefix, &index.columns));
    bound.len()
        - split_elements(&bound[prefix.len()..], columns.len()).map_or(0, |(_, rest)| rest.len())
}

impl<'p> Operator<'p> for OrderedMerge<'p> {
    fn next_batch(&mut self, row_count: usize) -> BoxFuture<'_, Result<RowBatch<'p>>> {
        Box::pin(self.merge(row_count))
    }

    fn get_boundary(&self) -> Vec<u8> {
        self.range.get_start(self.context.is_reversed).to_vec()
    }
}
