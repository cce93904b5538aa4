//! The checks of one batch of keys, within one transaction.

use std::collections::BTreeMap;

use kv_core::{Bytes, Pairs};

use super::report::Verification;
use crate::context::ReadContext;
use crate::error::Result;
use crate::keyspace::Id;
use crate::metadata::index::{Index, IndexedRecord};
use crate::metadata::table::Table;
use crate::storage::range_scan::RangeBatch;

/// What one pass over a range of keys checks.
#[derive(Clone, Copy)]
pub(super) enum Pass<'a> {
    /// That each record of a table has its entries.
    Records(Id),
    /// That each entry of an index has its record.
    Entries(Id),
    /// That each total equals the one computed from the records.
    Totals(Id, &'a Sums),
    /// Nothing: the entries of an index are only counted.
    Count(Id),
    /// That each entry of one index is in another.
    Copy { index: Id, from: Id, to: Id },
}

/// The values that the keys of counts and sums should have. An index that [`is_multikey`] has the
/// number of its entries under its prefix.
pub(super) type Sums = BTreeMap<Vec<u8>, Vec<u8>>;

/// The outcome of a pass over one batch.
#[derive(Default)]
pub(super) struct BatchCheck {
    pub report: Verification,
    /// For a pass over records, their contributions to aggregates.
    pub partial_sums: Pairs,
}

/// The expected entries of an index with another text analysis cannot all be computed.
pub(super) fn is_checked(index: &Index) -> bool {
    index.is_readable() && index.definition.has_current_analysis()
}

/// Whether a record may have so many entries that computing them again for each would be quadratic,
/// and their presence is all there is to check.
pub(super) fn is_multikey(index: &Index) -> bool {
    index.get_fan_out_column().is_some()
        && !index.definition.spec.kind.is_constraint()
        && index.get_maintainer().as_aggregate_index().is_none()
}

pub(super) async fn check_batch(
    tx: &ReadContext,
    pass: Pass<'_>,
    batch: &RangeBatch,
) -> Result<BatchCheck> {
    let mut checked = BatchCheck::default();
    let (rows, report) = (&batch.rows, &mut checked.report);
    // A table or index that was dropped meanwhile has no rows left.
    let (table, index) = match pass {
        Pass::Records(id) => {
            if let Some(table) = tx.schema.tables.iter().find(|table| table.definition.id == id) {
                check_records(tx, table, rows, report, &mut checked.partial_sums).await?;
            }
            return Ok(checked);
        }
        Pass::Entries(id)
        | Pass::Count(id)
        | Pass::Totals(id, _)
        | Pass::Copy { index: id, .. } => match tx.schema.index(id) {
            Some(owner) => owner,
            None => return Ok(checked),
        },
    };
    report.entries = rows.len() as u64;
    match pass {
        Pass::Totals(_, sums) => {
            for (key, _) in
                rows.iter().filter(|(key, value)| sums.get(*key).is_none_or(|sum| sum != value))
            {
                report.add_problem(
                    table,
                    Some(index),
                    describe_dangling_entry(index, &key[index.prefix.len()..]),
                );
            }
        }
        Pass::Copy { from, to, .. } if tx.schema.index(to).is_some() => {
            let (own, other) = (
                tx.schema.store.subspace.get_data_prefix(from),
                tx.schema.store.subspace.get_data_prefix(to),
            );
            let shadow_entries: Vec<_> =
                rows.iter().map(|(key, _)| [&other, &key[own.len()..]].concat()).collect();
            let shadow_entries = tx
                .raw()
                .get_many(&shadow_entries.iter().map(Vec::as_slice).collect::<Vec<_>>())
                .await?;
            for ((key, value), shadow_entry) in rows.iter().zip(shadow_entries) {
                // A total that differs is reported from the index's side alone.
                if shadow_entry
                    .is_none_or(|shadow_entry| shadow_entry != value && from == index.definition.id)
                {
                    report.add_problem(
                        table,
                        Some(index),
                        describe_dangling_entry(index, &key[own.len()..]),
                    );
                }
            }
        }
        Pass::Entries(_) if !rows.is_empty() || batch.keys.start == index.prefix => {
            check_entries(tx, table, index, rows, report).await?
        }
        _ => {}
    }
    Ok(checked)
}

pub(super) fn describe_dangling_entry(index: &Index, group: &[u8]) -> String {
    match index
        .get_maintainer()
        .as_aggregate_index()
        .map(|totals| totals.get_group_column_count(index))
    {
        Some(columns) => format!(
            "the total of group {} differs from its records",
            index.describe(columns, group)
        ),
        None => format!(
            "an entry for {} has no record with that value",
            index.describe(index.columns.len(), group)
        ),
    }
}

/// The entries that the record at `key` has in `index`.
fn compute_entries(table: &Table, index: &Index, key: &[u8], value: &[u8]) -> Result<Pairs> {
    let mut entries = Pairs::default();
    index.append_entries(
        &IndexedRecord::new(table, key, &table.latest_fields(key, value)?)?,
        &mut entries,
    )?;
    Ok(entries)
}

/// The complete value of a record, or else a description of its corruption.
pub(super) async fn load_valid_record(
    tx: &ReadContext,
    table: &Table,
    key: &[u8],
    stored: &[u8],
) -> Result<Result<Bytes, String>> {
    let value = match table.join(tx.raw(), key, Bytes::copy_from_slice(stored)).await {
        Err(error) if error.raw().is_some() => return Err(error),
        value => value,
    };
    let readable =
        |value: &Bytes| IndexedRecord::new(table, key, &table.latest_fields(key, value)?).map(drop);
    Ok(value.and_then(|value| readable(&value).map(|()| value)).map_err(|error| error.to_string()))
}

async fn check_records(
    tx: &ReadContext,
    table: &Table,
    rows: &Pairs,
    report: &mut Verification,
    partial_sums: &mut Pairs,
) -> Result<()> {
    let (mut expected, mut owners) = (Pairs::default(), Vec::new());
    for number in 0..rows.len() {
        let (key, stored) = rows.at(number);
        report.records += 1;
        let value = match load_valid_record(tx, table, key, stored).await? {
            Ok(value) => value,
            Err(corruption) => {
                report.add_problem(table, None, corruption);
                report.unreadable.push((table.definition.id, key.to_vec()));
                continue;
            }
        };
        for index in table.indexes.iter().filter(|index| is_checked(index)) {
            let entries = compute_entries(table, index, key, &value)?;
            if is_multikey(index) {
                partial_sums.push(&index.prefix, &(entries.len() as u64).to_le_bytes());
            }
            for (entry, value) in entries.iter() {
                if index.get_maintainer().is_additive() {
                    partial_sums.push(entry, value);
                } else {
                    expected.push(entry, value);
                    owners.push((index, key));
                }
            }
        }
    }
    let stored =
        tx.raw().get_many(&expected.iter().map(|(key, _)| key).collect::<Vec<_>>()).await?;
    for (((entry, value), stored), (index, key)) in expected.iter().zip(stored).zip(owners) {
        // Covered fields may be stored in an earlier version. Only the latest can hold them all.
        let decode_entry = |value| {
            index
                .parse_entry(entry, value)
                .and_then(|entry| {
                    Ok((
                        entry.primary_key,
                        index.convert_covered_fields(table.latest(), table, &entry)?,
                    ))
                })
                .ok()
        };
        if stored
            .as_deref()
            .is_none_or(|stored| stored != value && decode_entry(stored) != decode_entry(value))
        {
            let problem = if stored.is_some() { "a wrong entry" } else { "no entry" };
            let columns = index.describe(index.columns.len(), &entry[index.prefix.len()..]);
            report.add_problem(
                table,
                Some(index),
                format!(
                    "{} has {problem} for {columns}",
                    table.describe(table.get_primary_key(key))
                ),
            );
        }
    }
    Ok(())
}

async fn check_entries(
    tx: &ReadContext,
    table: &Table,
    index: &Index,
    entries: &Pairs,
    report: &mut Verification,
) -> Result<()> {
    // An entry that cannot be parsed points to the table's prefix, where no record is.
    let primary_key =
        |(key, value)| index.parse_entry(key, value).map_or(&[][..], |entry| entry.primary_key);
    let keys: Vec<_> =
        entries.iter().map(|entry| [&table.prefix, primary_key(entry)].concat()).collect();
    let stored = tx.raw().get_many(&keys.iter().map(Vec::as_slice).collect::<Vec<_>>()).await?;
    for (number, stored) in stored.into_iter().enumerate() {
        let (entry, key) = (entries.at(number).0, &keys[number]);
        let problem = match stored {
            None => "is missing",
            Some(stored) => match load_valid_record(tx, table, key, &stored).await? {
                Ok(value)
                    if !compute_entries(table, index, key, &value)?
                        .iter()
                        .any(|(own, _)| own == entry) =>
                {
                    "does not have that value"
                }
                // The pass over the records has reported those that are corrupt.
                _ => continue,
            },
        };
        let (columns, record) = (
            index.describe(index.columns.len(), &entry[index.prefix.len()..]),
            table.describe(table.get_primary_key(key)),
        );
        report.add_problem(
            table,
            Some(index),
            format!("the entry for {columns} points to {record}, which {problem}"),
        );
    }
    if report.is_clean()
        && let Some(scrub) = index.get_maintainer().scrub(tx.raw(), &tx.schema, index, entries)
    {
        match scrub.await {
            Err(error) if error.raw().is_none() => {
                report.add_problem(table, Some(index), error.to_string())
            }
            problems => problems?
                .into_iter()
                .for_each(|problem| report.add_problem(table, Some(index), problem)),
        }
    }
    Ok(())
}
