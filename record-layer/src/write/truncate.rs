//! Shrinks a record that has more index entries than one transaction can remove.
//!
//! Writes no longer create such a record, but stored data can hold one. Truncating its indexed lists
//! and texts in steps keeps the record and its indexes consistent until it can be deleted.

use kv_core::Mutations;

use super::delete_graph::StoredRecord;
use crate::context::WriteContext;
use crate::error::{ErrorKind, Result};
use crate::index::footprint;
use crate::index::update::RecordChange;
use crate::limits;
use crate::metadata::index::{Index, IndexedRecord};
use crate::storage::split;

/// The approximate transaction size of one step.
const STEP_BYTES: usize = 2 << 20;

impl WriteContext {
    /// Removes some index entries of `record` if it has too many to be deleted, and returns its new
    /// stored value. No other operation may be writing.
    pub(crate) async fn truncate_oversized_record(
        &self,
        record: &StoredRecord<'_>,
    ) -> Result<Option<Vec<u8>>> {
        let fields = record.table.latest_fields(&record.key, &record.value)?;
        let indexed_record = IndexedRecord::new(record.table, &record.key, &fields)?;
        if footprint::estimate_max_index_bytes(record.table, &indexed_record)
            <= limits::RECORD_BYTES
        {
            return Ok(None);
        }
        let mut sizes = footprint::measure_indexes(record.table, &indexed_record)?;
        let total_bytes: usize = sizes.iter().map(|(_, bytes)| bytes).sum();
        sizes.retain(|(index, _)| {
            index
                .get_fan_out_column()
                .is_some_and(|at| index.columns[at].is_resizable(indexed_record.fields.shape))
        });
        let largest = sizes.into_iter().max_by_key(|(_, bytes)| *bytes);
        let Some((index, _)) =
            largest.filter(|&(_, bytes)| bytes > 0 && total_bytes > limits::RECORD_BYTES)
        else {
            return Ok(None);
        };
        let mut divisor = total_bytes / STEP_BYTES;
        loop {
            match self.truncate_record(record, &indexed_record, index, divisor).await {
                // The last elements are larger than the average.
                Err(error) if error.kind() == ErrorKind::TooLarge && divisor < fields.len() => {
                    divisor *= 2
                }
                result => return result.map(Some),
            }
        }
    }

    /// Removes the last `1 / divisor` of the fan-out column of `index`.
    async fn truncate_record(
        &self,
        StoredRecord { table, key, value }: &StoredRecord<'_>,
        indexed_record: &IndexedRecord<'_>,
        index: &Index,
        divisor: usize,
    ) -> Result<Vec<u8>> {
        let column = &index.columns[index.get_fan_out_column().expect("the index fans out")];
        let is_text = index.definition.spec.kind.is_text();
        let truncated = column.truncate_field(&indexed_record.fields, divisor, is_text)?;
        let mut spans = indexed_record.fields.spans.to_vec();
        let old_fields = spans.concat();
        spans[column.field] = &truncated;
        let new_fields = spans.concat();
        let new_value = table.encode_latest_row(&new_fields);

        let mut mutations = Mutations::default();
        let segment_location = (&table.segments_prefix[..], table.get_primary_key(key));
        split::set(key, segment_location, Some(value), &new_value, &mut mutations);
        let change =
            RecordChange { key, old: Some(old_fields.into()), new: Some(new_fields.into()) };
        self.plan_effects(table, &[change], &mut mutations).await?;
        self.apply(&mutations).map(|()| new_value)
    }
}
