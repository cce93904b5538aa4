//! Unique indexes. The columns alone are the key and the record's key is the value, so a check is
//! one point read, and two transactions that take one value conflict on it.

use foldhash::{HashMap, HashSet};
use kv_core::limits::{get_key_conflict_bytes, get_write_bytes};
use kv_core::{Mutations, Pairs};

use super::maintainer::{IndexMaintainer, PendingRead};
use super::update::IndexDelta;
use crate::error::{Error, Result, error};
use crate::metadata::index::{Index, IndexEntry, IndexedRecord};
use crate::metadata::schema::Schema;
use crate::metadata::table::Table;

pub(super) struct UniqueMaintainer;

impl IndexMaintainer for UniqueMaintainer {
    fn is_unique(&self) -> bool {
        true
    }

    fn append_entries(
        &self,
        index: &Index,
        record: &IndexedRecord<'_>,
        out: &mut Pairs,
    ) -> Result<()> {
        let covered = index.encode_covered_fields(record);
        index.for_each_key(index.columns.len(), record, &mut |key, has_none| {
            // Any number of records may be `None`, so those are stored as in a value index.
            if has_none {
                out.push_joined(&[key, record.primary_key], &[&covered]);
            } else {
                out.push_joined(&[key], &[record.primary_key, &covered]);
            }
            Ok(())
        })
    }

    fn measure_entry(&self, key_length: usize, value_length: usize) -> usize {
        get_write_bytes(key_length, value_length) + get_key_conflict_bytes(key_length)
    }

    fn get_prefetch_key(
        &self,
        _: &Schema,
        index: &Index,
        key: &[u8],
        value: &[u8],
    ) -> Option<Vec<u8>> {
        index.parse_entry(key, value).ok()?.is_exclusive.then(|| key.to_vec())
    }

    fn prepare<'a>(&self, update: &'a IndexDelta<'a>, _: &'a mut Mutations) -> PendingRead<'a> {
        (!update.added.is_empty()).then(|| Box::pin(check_uniqueness(update)) as _)
    }
}

async fn check_uniqueness(update: &IndexDelta<'_>) -> Result<()> {
    let IndexDelta { tx, table, index, added, removed, .. } = *update;
    let report_violation = |entry: &IndexEntry<'_>, owner: Option<&[u8]>| {
        report_duplicate_value(table, index, entry.columns, entry.primary_key, owner)
    };
    let (mut keys, mut entries) =
        (Vec::with_capacity(added.len()), Vec::with_capacity(added.len()));
    let mut owners = HashMap::with_capacity_and_hasher(added.len(), Default::default());
    let has_appends = tx.has_appends();
    for (key, value) in added.iter() {
        let entry = index.parse_entry(key, value)?;
        if !entry.is_exclusive {
            continue;
        }
        if let Some(owner) = owners.insert(key, entry.primary_key) {
            return Err(report_violation(&entry, Some(owner)));
        }
        if has_appends && tx.is_needed_by_append(key) {
            return Err(report_violation(&entry, None));
        }
        keys.push(key);
        entries.push(entry);
    }
    let released: HashSet<_> = removed.iter().map(|(key, _)| key).collect();
    let stored = tx.raw().get_many(&keys).await?;
    for ((key, entry), stored) in keys.into_iter().zip(&entries).zip(stored) {
        if let Some(stored) = stored.filter(|_| !released.contains(key)) {
            let owner = index.parse_entry(key, &stored)?.primary_key;
            if owner != entry.primary_key {
                return Err(report_violation(entry, Some(owner)));
            }
        }
    }
    Ok(())
}

/// The error for two records with the value `columns`. An appended record has no key yet.
#[cold]
pub(crate) fn report_duplicate_value(
    table: &Table,
    index: &Index,
    columns: &[u8],
    primary_key: &[u8],
    other_primary_key: Option<&[u8]>,
) -> Error {
    let other = other_primary_key
        .map_or("a record appended in this transaction".into(), |key| table.describe(key));
    let suffix =
        if table.is_undeclared(index) { ", which this client does not declare" } else { "" };
    error!(
        UniqueViolation for index,
        "{} and {other} both have {} in the unique index {index}{suffix}",
        table.describe(primary_key),
        index.describe(index.columns.len(), columns),
    )
}
