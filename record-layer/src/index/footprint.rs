//! The footprint of a record: the transaction bytes needed to insert or delete it with all its
//! index entries.
//!
//! An update writes only what changes, so the transaction limit alone would let a record grow until
//! no transaction could delete, reindex or migrate it.

use kv_core::Pairs;
use kv_core::limits::{VALUE_BYTES, get_key_conflict_bytes, get_write_bytes};

use super::update::RecordChange;
use crate::catalog::definition::IndexState;
use crate::error::{Result, error};
use crate::limits;
use crate::metadata::index::{Index, IndexedRecord};
use crate::metadata::table::Table;

/// A key element is at most this many times the size of its field, plus [`MAX_ELEMENT_OVERHEAD`].
const MAX_ELEMENT_EXPANSION: usize = 8;
const MAX_ELEMENT_OVERHEAD: usize = 64;

/// Rejects `change` if it makes a footprint grow past [`limits::RECORD_BYTES`].
#[inline]
pub(crate) fn check_footprint(table: &Table, change: &RecordChange<'_>) -> Result<()> {
    let Some(fields) = &change.new else { return Ok(()) };
    let is_small = fields.len() <= VALUE_BYTES
        && table.indexes.iter().all(|index| index.get_fan_out_column().is_none());
    if is_small { Ok(()) } else { check_large_footprint(table, change, fields) }
}

fn check_large_footprint(table: &Table, change: &RecordChange<'_>, fields: &[u8]) -> Result<()> {
    let (key, new) = (change.key, IndexedRecord::new(table, change.key, fields)?);
    if measure_row(key, fields) + estimate_max_index_bytes(table, &new) <= limits::RECORD_BYTES {
        return Ok(());
    }
    let old = match change.old.as_deref() {
        Some(old_fields) => Some((old_fields, IndexedRecord::new(table, key, old_fields)?)),
        None => None,
    };
    if let Some((old_fields, old)) = &old
        && fields.len() <= old_fields.len()
        && table
            .indexes
            .iter()
            .flat_map(|index| &index.inputs)
            .all(|&field| old.fields.spans[field] == new.fields.spans[field])
    {
        return Ok(());
    }
    let measure_record = |fields: &[u8], indexed_record: &IndexedRecord<'_>| {
        let mut sizes = measure_indexes(table, indexed_record)?;
        // `verify` and `repair` remove their copies again.
        sizes.retain(|(index, _)| index.definition.copy_of.is_none());
        let index_bytes: usize = sizes.iter().map(|(_, bytes)| bytes).sum();
        let largest_index = sizes.into_iter().max_by_key(|(_, bytes)| *bytes);
        Result::<_>::Ok((measure_row(key, fields) + index_bytes, largest_index))
    };
    let (total_bytes, largest_index) = measure_record(fields, &new)?;
    if total_bytes <= limits::RECORD_BYTES {
        return Ok(());
    }
    // A record that is already past the limit must be able to shrink.
    if let Some((old_fields, old)) = &old
        && total_bytes <= measure_record(old_fields, old)?.0
    {
        return Ok(());
    }
    let cause = largest_index.map(|(index, bytes)| format!(", {bytes} of them for index {index}"));
    let error = error!(
        TooLarge,
        "inserting or deleting the record would take {total_bytes} bytes{}; the limit is {} of a \
         transaction's {}",
        cause.unwrap_or_default(),
        limits::RECORD_BYTES,
        limits::TRANSACTION_BYTES
    );
    Err(table.add_record_context(key, error))
}

/// The writes of a row's segments, and the conflicts from reading them.
fn measure_row(key: &[u8], fields: &[u8]) -> usize {
    let segment_count = 1 + fields.len().div_ceil(VALUE_BYTES);
    fields.len()
        + segment_count * (get_write_bytes(key.len(), 0) + get_key_conflict_bytes(key.len()))
}

fn list_maintained_indexes(table: &Table) -> impl Iterator<Item = &Index> {
    table.indexes.iter().filter(|index| !matches!(index.definition.state, IndexState::Failed(_)))
}

/// The footprint of `record` in each index that writes maintain.
pub(crate) fn measure_indexes<'t>(
    table: &'t Table,
    record: &IndexedRecord<'_>,
) -> Result<Vec<(&'t Index, usize)>> {
    let mut entries = Pairs::default();
    let measure_index = |index: &'t Index| {
        entries.clear();
        index.append_entries(record, &mut entries)?;
        let sizes = entries.iter().map(|(key, value)| measure_entry(index, key.len(), value.len()));
        Ok((index, sizes.sum()))
    };
    list_maintained_indexes(table).map(measure_index).collect()
}

/// An upper bound of the sum of [`measure_indexes`] that computes no entries.
pub(crate) fn estimate_max_index_bytes(table: &Table, record: &IndexedRecord<'_>) -> usize {
    let estimate_index = |index: &Index| {
        // The inputs start with the columns, and each element or word takes at least one byte.
        let get_length = |input: usize| record.fields.spans[index.inputs[input]].len();
        let fan_out_bytes = index.get_fan_out_column().map_or(0, get_length);
        let shared_bytes = (0..index.inputs.len()).map(get_length).sum::<usize>() - fan_out_bytes;
        let entry_length = index.prefix.len()
            + record.primary_key.len()
            + MAX_ELEMENT_EXPANSION * (shared_bytes + 1)
            + MAX_ELEMENT_OVERHEAD * (index.inputs.len() + 1);
        measure_entry(index, entry_length, 0).saturating_mul(fan_out_bytes.max(1))
    };
    list_maintained_indexes(table).map(estimate_index).fold(0, usize::saturating_add)
}

fn measure_entry(index: &Index, key_length: usize, value_length: usize) -> usize {
    index.get_maintainer().measure_entry(key_length, value_length)
}
