//! Foreign keys: a value index whose columns are the key of another record.
//!
//! A writer that adds a reference reads its target without a conflict, so that updates of the
//! target do not abort it. It conflicts instead on the target's conflict key, which only a delete
//! writes. A delete reads the index for referencing records, and so conflicts with a reference
//! added meanwhile.

use foldhash::HashSet;
use kv_core::limits::{get_key_conflict_bytes, get_write_bytes};
use kv_core::{Mutations, Pairs};

use super::maintainer::{IndexMaintainer, PendingRead};
use super::update::IndexDelta;
use crate::error::{Error, Result, error};
use crate::metadata::index::{Index, IndexEntry};
use crate::metadata::schema::Schema;
use crate::metadata::table::Table;

pub(super) struct ForeignKeyMaintainer;

impl IndexMaintainer for ForeignKeyMaintainer {
    fn check_definition(&self, index: &Index) -> Result<(), &'static str> {
        // Each type numbers its own variants, so the two sides would not agree on an enum.
        let mut codecs = index.columns.iter().map(|column| &column.codec);
        let plain = codecs
            .all(|codec| codec.scalar().is_some() && !codec.desc && codec.transform.is_none());
        plain
            .then_some(())
            .ok_or("a reference cannot be an enum, `desc`, `lowercase` or `casefold`")
    }

    fn measure_entry(&self, key_length: usize, value_length: usize) -> usize {
        get_write_bytes(key_length, value_length) + get_key_conflict_bytes(key_length)
    }

    fn get_prefetch_key(
        &self,
        schema: &Schema,
        index: &Index,
        key: &[u8],
        value: &[u8],
    ) -> Option<Vec<u8>> {
        get_target_key(get_target(schema, index).ok()?, index, &index.parse_entry(key, value).ok()?)
    }

    fn prepare<'a>(&self, update: &'a IndexDelta<'a>, _: &'a mut Mutations) -> PendingRead<'a> {
        (!update.added.is_empty()).then(|| Box::pin(check_targets(update)) as _)
    }

    fn scrub<'a>(
        &self,
        tx: &'a kv_core::ReadTx,
        schema: &'a Schema,
        index: &'a Index,
        entries: &'a Pairs,
    ) -> PendingRead<'a, Vec<String>> {
        Some(Box::pin(async move {
            let target = get_target(schema, index)?;
            let keys = list_target_keys(target, index, entries)?;
            let missing = find_missing_keys(tx, &keys).await?;
            Ok(missing
                .map(|key| {
                    format!(
                        "{} is referred to, and missing",
                        target.describe(target.get_primary_key(key))
                    )
                })
                .collect())
        }))
    }
}

/// The range that a delete of the record at `key` writes a conflict on.
pub(crate) fn get_conflict_range(schema: &Schema, table: &Table, key: &[u8]) -> [Vec<u8>; 2] {
    schema.store.subspace.get_record_conflict_range(table.definition.id, table.get_primary_key(key))
}

fn get_target<'a>(schema: &'a Schema, index: &Index) -> Result<&'a Table> {
    schema.named(index.definition.spec.kind.get_referenced_type().expect("index is a foreign key"))
}

/// The key that an entry refers to. One with a `None` among its columns refers to nothing.
fn get_target_key(target: &Table, index: &Index, entry: &IndexEntry<'_>) -> Option<Vec<u8>> {
    let mut columns = entry.columns;
    for column in index
        .columns
        .iter()
        .take_while(|_| index.columns.iter().any(|column| column.codec.optional))
    {
        column.codec.unpack(&mut columns).ok()??;
    }
    Some([&target.prefix, entry.columns].concat())
}

fn list_target_keys(target: &Table, index: &Index, entries: &Pairs) -> Result<Vec<Vec<u8>>> {
    let mut keys = Vec::new();
    for (key, value) in entries.iter() {
        keys.extend(get_target_key(target, index, &index.parse_entry(key, value)?));
    }
    keys.sort_unstable();
    keys.dedup();
    Ok(keys)
}

async fn find_missing_keys<'k>(
    tx: &kv_core::ReadTx,
    keys: &'k [Vec<u8>],
) -> Result<impl Iterator<Item = &'k [u8]> + use<'k>> {
    let keys: Vec<&[u8]> = keys.iter().map(Vec::as_slice).collect();
    let found = tx.get_many(&keys).await?;
    Ok(keys.into_iter().zip(found).filter_map(|(key, found)| found.is_none().then_some(key)))
}

async fn check_targets(update: &IndexDelta<'_>) -> Result<()> {
    let IndexDelta { tx, table, index, added, changes, .. } = *update;
    let target = get_target(&tx.schema, index)?;
    let mut keys = list_target_keys(target, index, added)?;
    if target.definition.id == table.definition.id {
        let written: HashSet<_> =
            changes.iter().filter(|change| change.new.is_some()).map(|change| change.key).collect();
        // A build's records count too: it reads them with a conflict.
        keys.retain(|key| !written.contains(&key[..]));
    }
    if let Some(key) = find_missing_keys(&tx.raw().snapshot(), &keys).await?.next() {
        tx.add_key_read_conflict(key)?;
        let mut entries =
            added.iter().filter_map(|(key, value)| index.parse_entry(key, value).ok());
        let referrer = entries
            .find(|entry| entry.columns == target.get_primary_key(key))
            .expect("an entry gave the key");
        let target_key = target.get_primary_key(key);
        return Err(report_missing_target(table, index, referrer.primary_key, target, target_key));
    }
    keys.iter().try_for_each(|key| {
        let [begin, end] = get_conflict_range(&tx.schema, target, key);
        Ok(tx.raw().add_read_conflict(&begin, &end)?)
    })
}

#[cold]
pub(crate) fn report_missing_target(
    table: &Table,
    index: &Index,
    primary_key: &[u8],
    target: &Table,
    target_primary_key: &[u8],
) -> Error {
    let (record, target) = (table.describe(primary_key), target.describe(target_primary_key));
    error!(ReferenceViolation for index, "{record} refers through {index} to {target}, which does not exist")
}
