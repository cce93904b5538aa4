//! Orders rows in bounded memory.
//!
//! One pass reads the input and keeps only the first rows that the caller can use. If more are asked
//! for after all, another pass finds those that follow.

use std::ops::Range;

use futures_util::future::BoxFuture;
use kv_core::Pairs;
use kv_core::keys::load_prefix_u128;

use super::batch::RowBatch;
use super::{MAX_BATCH_ROWS, Operator, OperatorContext, open_operator};
use crate::codec::key::split_elements;
use crate::error::Result;
use crate::query_core::bound_query::OrderColumn;
use crate::query_core::plan::PlanNode;
use crate::query_core::row_reader::{RowContent, RowReader};
use crate::storage::key_range::KeyRange;

/// Discarding rows costs a sort, so at least this many are buffered first.
const MIN_BUFFERED_ROWS: usize = 64;

pub(super) struct Sort<'p> {
    context: OperatorContext<'p>,
    input: &'p PlanNode<'p>,
    is_input_reversed: bool,
    columns: &'p [OrderColumn],
    is_presorted: bool,
    /// The positions that are not yet yielded.
    range: KeyRange,
    /// How many rows the next pass keeps.
    capacity: usize,
    /// The result of the last pass, and how many of its rows are yielded.
    buffer: SortBuffer,
    yielded_count: usize,
    is_last_pass: bool,
}

#[derive(Default)]
struct SortBuffer {
    rows: Pairs,
    positions: Pairs,
    /// The indexes of the rows to keep, in order, as of the last sort.
    order: Vec<u32>,
    /// The last position that is kept, once rows have been discarded.
    threshold: Option<Vec<u8>>,
}

impl SortBuffer {
    /// Sorts the rows, and keeps the first `capacity` distinct ones.
    fn sort(&mut self, capacity: usize, is_reversed: bool) {
        // Most comparisons are settled by the first bytes, which are compared as one number.
        let to_sort_key = |row: usize| {
            let position = self.positions.at(row).0;
            (load_prefix_u128(position), position, row as u32)
        };
        let mut keys = Vec::from_iter((0..self.rows.len()).map(to_sort_key));
        keys.sort_unstable_by(|a, b| if is_reversed { b.cmp(a) } else { a.cmp(b) });
        keys.dedup_by(|a, b| a.0 == b.0 && a.1 == b.1);
        if keys.len() > capacity {
            keys.truncate(capacity);
            self.threshold = keys.last().map(|(_, position, _)| position.to_vec());
        }
        self.order = keys.into_iter().map(|(.., row)| row).collect();
    }

    /// Copies the rows at the given places in the order.
    fn copy_rows(&self, range: Range<usize>) -> [Pairs; 2] {
        [&self.rows, &self.positions].map(|pairs| {
            self.order[range.clone()].iter().map(|&row| pairs.at(row as usize)).collect()
        })
    }

    fn discard_beyond(&mut self, capacity: usize, is_reversed: bool) {
        self.sort(capacity, is_reversed);
        [self.rows, self.positions] = self.copy_rows(0..self.order.len());
    }
}

impl<'p> Sort<'p> {
    pub fn new(
        context: OperatorContext<'p>,
        (input, is_input_reversed): (&'p PlanNode<'p>, bool),
        columns: &'p [OrderColumn],
        is_presorted: bool,
        range: &KeyRange,
    ) -> Self {
        let capacity = context.limits.row_count.saturating_add(context.limits.skip_count).max(1);
        let (range, buffer) = (range.clone(), SortBuffer::default());
        Self {
            context,
            input,
            is_input_reversed,
            columns,
            is_presorted,
            range,
            capacity,
            buffer,
            yielded_count: 0,
            is_last_pass: false,
        }
    }

    /// Fills the buffer with the first rows within the range, and returns how many were scanned.
    async fn run_pass(&mut self) -> Result<usize> {
        let OperatorContext { plan, limits, is_reversed, .. } = self.context;
        let content = self.input.get_content();
        let reader = RowReader::for_query(&plan.get_planned().query, content);
        let input_context = OperatorContext { is_reversed: self.is_input_reversed, ..self.context };
        let mut input = open_operator(input_context, self.input, &KeyRange::default());
        let is_beyond = |a: &[u8], b: &[u8]| if is_reversed { a < b } else { a > b };
        // Most rows are rejected by their first column, which as an integer needs no encoding.
        let mut integer_threshold = None;
        let is_descending =
            self.columns.first().is_some_and(|first| first.is_descending) != is_reversed;
        let is_beyond_integer = |a: Option<i128>, b| if is_descending { a < b } else { a > b };
        let (mut buffer, mut position, mut scanned_count) =
            (SortBuffer::default(), Vec::new(), 0_usize);
        loop {
            let row_count = if self.is_presorted {
                self.capacity.saturating_add(scanned_count + 1)
            } else {
                usize::MAX
            };
            let batch = input.next_batch(row_count).await?;
            scanned_count += batch.scanned_count;
            for row in batch.iter_rows() {
                let (key, value) = batch.get_row(row, content);
                let view = reader.open((key, value))?;
                if let Some((slot, threshold)) = integer_threshold
                    && is_beyond_integer(view.read_integer(slot)?, threshold)
                {
                    continue;
                }
                position.clear();
                view.append_position(self.columns, &mut position)?;
                if buffer
                    .threshold
                    .as_ref()
                    .is_some_and(|threshold| is_beyond(&position, threshold))
                    || !self.range.contains(&position)
                {
                    continue;
                }
                buffer.rows.push(key, value);
                buffer.positions.push(&position, &[]);
                if buffer.rows.byte_len() / 2 > limits.byte_count {
                    self.capacity = self.capacity.min(buffer.rows.len().div_ceil(2));
                    buffer.discard_beyond(self.capacity, is_reversed);
                } else if buffer.rows.len()
                    >= self.capacity.saturating_mul(2).max(MIN_BUFFERED_ROWS)
                {
                    buffer.discard_beyond(self.capacity, is_reversed);
                    if let [first, ..] = self.columns
                        && view.has_integer(first.slot)
                        && !self.is_presorted
                        && buffer.threshold.is_some()
                    {
                        let last =
                            reader.open(buffer.rows.last().expect("a threshold is a kept row"))?;
                        integer_threshold = Some((first.slot, last.read_integer(first.slot)?));
                    }
                }
            }
            if self.is_presorted && buffer.rows.len() > self.capacity {
                buffer.discard_beyond(self.capacity, is_reversed);
            }
            // Past the last kept value of its first column, a presorted input has nothing to add.
            let is_past = |threshold: &Vec<u8>| {
                Result::<_>::Ok(is_beyond(
                    split_elements(&position, 1)?.0,
                    split_elements(threshold, 1)?.0,
                ))
            };
            if !batch.has_more
                || buffer
                    .threshold
                    .as_ref()
                    .filter(|_| self.is_presorted)
                    .map_or(Ok(false), is_past)?
            {
                break;
            }
        }
        buffer.sort(self.capacity, is_reversed);
        (self.is_last_pass, self.yielded_count) = (buffer.threshold.is_none(), 0);
        (self.buffer, self.capacity) = (buffer, self.capacity.saturating_mul(4));
        Ok(scanned_count)
    }
}

impl<'p> Operator<'p> for Sort<'p> {
    fn next_batch(&mut self, row_count: usize) -> BoxFuture<'_, Result<RowBatch<'p>>> {
        Box::pin(async move {
            let needs_pass = self.yielded_count == self.buffer.order.len() && !self.is_last_pass;
            let scanned_count = if needs_pass { self.run_pass().await? } else { 0 };
            let start = self.yielded_count;
            self.yielded_count = self.buffer.order.len().min(start + row_count.min(MAX_BATCH_ROWS));
            let [entries, positions] = self.buffer.copy_rows(start..self.yielded_count);
            if let Some((last, _)) = positions.last() {
                self.range = std::mem::take(&mut self.range).resume_from(
                    self.context.plan.get_boundary_past(last),
                    self.context.is_reversed,
                );
            }
            let has_more = self.yielded_count < self.buffer.order.len() || !self.is_last_pass;
            let index = if let RowContent::IndexEntry(index) = self.input.get_content() {
                Some(index)
            } else {
                None
            };
            Ok(RowBatch {
                positions: Some(positions),
                scanned_count,
                ..RowBatch::new(entries, index, 0, has_more)
            })
        })
    }

    fn get_boundary(&self) -> Vec<u8> {
        self.range.get_start(self.context.is_reversed).to_vec()
    }
}
