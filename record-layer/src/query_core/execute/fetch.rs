//! Reads the whole record of each row: by its key, and from its segments if it is split.

use futures_util::future::BoxFuture;
use kv_core::Bytes;

use super::batch::RowBatch;
use super::{BATCH_BYTES, MAX_BATCH_ROWS, Operator, OperatorContext};
use crate::error::Result;
use crate::keyspace;
use crate::query_core::row_reader::RowContent;
use crate::storage::split;

/// Records may be large, so lookups start with this many and grow while they turn out small.
pub(super) const FIRST_LOOKUP_COUNT: usize = 128;

pub(super) struct Fetch<'p, I> {
    context: OperatorContext<'p>,
    pub input: I,
    /// The most records to look up at once, unless the input yields the records themselves.
    lookup_limit: Option<usize>,
    /// The rest of a batch whose split records were too large to hold together.
    pending: Option<RowBatch<'p>>,
}

impl<'p, I: Operator<'p>> Fetch<'p, I> {
    pub fn new(context: OperatorContext<'p>, input: I, content: RowContent<'p>) -> Self {
        let lookup_limit =
            (!matches!(content, RowContent::Record)).then_some(context.limits.first_lookup_count);
        Self { context, input, lookup_limit, pending: None }
    }

    pub async fn fetch(&mut self, row_count: usize) -> Result<RowBatch<'p>> {
        let mut batch = match (self.pending.take(), self.lookup_limit) {
            (Some(pending), _) => pending,
            (None, None) => self.input.next_batch(row_count).await?,
            (None, Some(limit)) => {
                let mut batch = self.input.next_batch(row_count.min(limit)).await?;
                let row_bytes = self.look_up(&mut batch).await? / batch.selection.len().max(1) + 1;
                self.lookup_limit =
                    Some((limit * 4).min(MAX_BATCH_ROWS).min(4 * BATCH_BYTES / row_bytes + 1));
                batch
            }
        };
        if batch.has_split_record() {
            Box::pin(self.load_split_records(&mut batch)).await?;
        }
        Ok(batch)
    }

    /// Reads the stored value of each selected row, and returns their bytes.
    async fn look_up(&mut self, batch: &mut RowBatch<'p>) -> Result<usize> {
        let (table, mut byte_count) = (self.context.plan.table, 0);
        batch.resolve_keys(table)?;
        let keys = Vec::from_iter(batch.iter_rows().map(|row| batch.get_record(row).0));
        let values = self.context.tx.get_many(&keys).await?;
        for (key, value) in keys.iter().zip(&values) {
            byte_count += value.as_ref().ok_or_else(|| table.report_dangling_entry(key))?.len();
        }
        if values.len() == batch.entries.len() {
            batch.values = values;
        } else {
            batch.values = vec![None; batch.entries.len()];
            batch
                .selection
                .iter()
                .zip(values)
                .for_each(|(&row, value)| batch.values[row as usize] = value);
        }
        Ok(byte_count)
    }

    /// Joins split records until the batch is full, and keeps the other rows for the next one.
    async fn load_split_records(&mut self, batch: &mut RowBatch<'p>) -> Result<()> {
        let (table, mut byte_count) = (self.context.plan.table, 0);
        batch.values.resize(batch.entries.len(), None);
        for index in 0..batch.selection.len() {
            if byte_count >= BATCH_BYTES {
                let selection = batch.selection.split_off(index);
                let mut pending =
                    RowBatch { selection, scanned_count: 0, skipped_count: 0, ..batch.clone() };
                batch.iter_rows().for_each(|row| pending.values[row] = None);
                (self.pending, batch.has_more) = (Some(pending), true);
                break;
            }
            let row = batch.selection[index] as usize;
            if let (key, header) = batch.get_record(row)
                && split::is_split_header(header)
            {
                let record =
                    table.join(self.context.tx, key, Bytes::copy_from_slice(header)).await?;
                byte_count += record.len();
                batch.values[row] = Some(record);
            }
        }
        Ok(())
    }
}

impl<'p, I: Operator<'p>> Operator<'p> for Fetch<'p, I> {
    fn next_batch(&mut self, row_count: usize) -> BoxFuture<'_, Result<RowBatch<'p>>> {
        Box::pin(self.fetch(row_count))
    }

    fn get_boundary(&self) -> Vec<u8> {
        let Some(pending) = &self.pending else { return self.input.get_boundary() };
        let position = pending.get_position(pending.selection[0] as usize);
        if self.context.is_reversed { keyspace::get_key_after(position) } else { position.to_vec() }
    }
}
