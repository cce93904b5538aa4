//! Comparing the unique values and references of a load's rows with the stored records.

use kv_core::{Bytes, Pairs};

use super::estimate_row_bytes;
use super::graph::{RowConstraints, Violation};
use super::key_table::KeyHash;
use crate::catalog::definition::IndexState;
use crate::error::{Error, Result, error};
use crate::index::footprint::check_footprint;
use crate::index::foreign_key::report_missing_target;
use crate::index::unique::report_duplicate_value;
use crate::index::update::{RecordChange, check_entry_size};
use crate::metadata::index::{Index, IndexedRecord};
use crate::metadata::row::Row;
use crate::metadata::schema::Schema;
use crate::metadata::table::Table;
use crate::store::StoreContext;

/// The maximum number of keys that one transaction reads.
pub(super) const READ_BATCH_SIZE: usize = 2000;

/// One unique value or reference of a row.
pub(super) struct Constraint<'a> {
    index: &'a Index,
    /// The key of the unique index entry, or of the referenced record.
    key: Vec<u8>,
    /// The key of the record that has to be written no later than the row.
    dependency: Option<Vec<u8>>,
}

impl Constraint<'_> {
    fn is_unique(&self) -> bool {
        self.index.get_maintainer().is_unique()
    }
}

pub(super) struct ConstraintReader<'a> {
    pub store: &'a StoreContext,
    pub schema: &'a Schema,
    pub table: &'a Table,
}

impl<'a> ConstraintReader<'a> {
    /// For each of `rows`, its constraints, or the error that no later row can resolve.
    pub async fn read_constraints(&self, rows: &[Row]) -> Result<Vec<Result<Vec<Constraint<'a>>>>> {
        let mut results = Vec::with_capacity(rows.len());
        for rows in rows.chunks(READ_BATCH_SIZE) {
            let old_values = self.read_old_values(rows).await?;
            let rows = rows.iter().zip(old_values);
            results.extend(rows.map(|(row, old)| self.list_constraints(row, old.as_deref())));
        }
        let keys: Vec<&[u8]> =
            results.iter().flatten().flatten().map(|constraint| &constraint.key[..]).collect();
        let mut values = read_values(self.store, &keys).await?.into_iter();
        for (row, result) in rows.iter().zip(&mut results) {
            let Ok(constraints) = result else { continue };
            let mut error = None;
            for (constraint, value) in constraints.iter_mut().zip(&mut values) {
                error = error.or(self.set_dependency(row, constraint, value).err());
            }
            if let Some(error) = error {
                *result = Err(error);
            }
        }
        Ok(results)
    }

    /// The stored values that `rows` replace, if they can have fields that this client preserves,
    /// or if a row is so large that it is valid only in place of a larger one.
    async fn read_old_values(&self, rows: &[Row]) -> Result<Vec<Option<Bytes>>> {
        let is_small = |row| check_row_footprint(self.table, row, None).is_ok();
        if self.table.version == self.table.latest() && rows.iter().all(is_small) {
            return Ok(vec![None; rows.len()]);
        }
        let keys: Vec<&[u8]> = rows.iter().map(|row| &row.key[..]).collect();
        self.store.read(async |tx| self.table.load_many(tx.raw(), &keys).await).await
    }

    fn list_constraints(&self, row: &Row, old: Option<&[u8]>) -> Result<Vec<Constraint<'a>>> {
        let Self { schema, table, .. } = *self;
        table.check_stamp(row)?;
        let old = old.map(|old| table.latest_fields(&row.key, old)).transpose()?;
        let replacement = table.prepare_update(row, old.as_deref());
        let (_, fields) = replacement.map_err(|error| table.add_record_context(&row.key, error))?;
        check_footprint(table, &RecordChange { key: &row.key, old, new: Some(fields[..].into()) })?;
        let record = IndexedRecord::new(table, &row.key, &fields)?;
        let (mut constraints, mut entries) = (Vec::new(), Pairs::default());
        for index in table.indexes.iter().filter(|index| is_validated(index)) {
            entries.clear();
            index.append_entries(&record, &mut entries)?;
            for (key, value) in entries.iter() {
                check_entry_size(index, key, value)
                    .map_err(|error| table.add_record_context(&row.key, error))?;
                let key = index.get_maintainer().get_prefetch_key(schema, index, key, value);
                constraints.extend(key.map(|key| Constraint { index, key, dependency: None }));
            }
        }
        Ok(constraints)
    }

    /// Sets the dependency of `constraint` from `value`, which is stored at its key.
    fn set_dependency(
        &self,
        row: &Row,
        constraint: &mut Constraint<'_>,
        value: Option<Bytes>,
    ) -> Result<()> {
        let (prefix, key) = (&self.table.prefix, &constraint.key);
        let dependency = match (constraint.is_unique(), value) {
            (true, Some(value)) => {
                [prefix, constraint.index.parse_entry(key, &value)?.primary_key].concat()
            }
            (false, None) if key.starts_with(prefix) => key.clone(),
            (false, None) => return Err(self.create_violation_error(row, constraint, key)),
            _ => return Ok(()),
        };
        constraint.dependency = (dependency != row.key).then_some(dependency);
        Ok(())
    }

    /// The error for the first constraint of `row`, in index order, that is among `violations`.
    pub async fn describe_violation(
        &self,
        row: &Row,
        violations: &[Violation],
        mut get_row: impl FnMut(u64) -> Result<Row>,
    ) -> Result<Error> {
        for constraint in self.read_constraints(std::slice::from_ref(row)).await?.remove(0)? {
            for &Violation { link, other_row_index } in violations {
                let other_key = match other_row_index {
                    Some(index) if link == KeyHash::new(&constraint.key) => {
                        Some(get_row(index)?.key)
                    }
                    _ => constraint.dependency.clone().filter(|key| link == KeyHash::new(key)),
                };
                if let Some(other_key) = other_key {
                    return Ok(self.create_violation_error(row, &constraint, &other_key));
                }
            }
        }
        let record = self.table.describe(self.table.get_primary_key(&row.key));
        Ok(error!(
            Conflict,
            "{record} violated a constraint that another writer has since resolved"
        ))
    }

    /// `other_key` is the missing record, or the other record with the unique value.
    fn create_violation_error(
        &self,
        row: &Row,
        constraint: &Constraint<'_>,
        other_key: &[u8],
    ) -> Error {
        let (table, index) = (self.table, constraint.index);
        let other_table = self.schema.tables.iter().find(|t| other_key.starts_with(&t.prefix));
        let other_table = other_table.expect("other_key has the prefix of a table");
        let (primary_key, other_primary_key) =
            (table.get_primary_key(&row.key), other_table.get_primary_key(other_key));
        if constraint.is_unique() {
            let columns = &constraint.key[index.prefix.len()..];
            report_duplicate_value(table, index, columns, primary_key, Some(other_primary_key))
        } else {
            report_missing_target(table, index, primary_key, other_table, other_primary_key)
        }
    }
}

/// Rejects `row` if a write that replaces the stored value `old` would exceed the record size limit.
pub(super) fn check_row_footprint(table: &Table, row: &Row, old: Option<&[u8]>) -> Result<()> {
    let key = &row.key[..];
    let old = old.map(|old| table.latest_fields(key, old)).transpose()?;
    let new = Some(table.latest_fields(key, &row.value)?);
    check_footprint(table, &RecordChange { key, old, new })
}

/// Whether writes maintain `index`, and no other index has the same entries.
pub(super) fn is_validated(index: &Index) -> bool {
    index.definition.copy_of.is_none() && !matches!(index.definition.state, IndexState::Failed(_))
}

/// The stored values at any number of `keys`, read in as many transactions as needed.
pub(super) async fn read_values(
    store: &StoreContext,
    keys: &[&[u8]],
) -> Result<Vec<Option<Bytes>>> {
    let mut values = Vec::with_capacity(keys.len());
    for keys in keys.chunks(READ_BATCH_SIZE) {
        values.extend(store.read(async |tx| Ok(tx.raw().get_many(keys).await?)).await?);
    }
    Ok(values)
}

/// The graph node for `row`.
pub(super) fn hash_constraints(row: &Row, constraints: &[Constraint<'_>]) -> RowConstraints {
    let mut hashed = RowConstraints::new(KeyHash::new(&row.key), estimate_row_bytes(row));
    for constraint in constraints {
        if constraint.is_unique() {
            hashed.unique_values.push(KeyHash::new(&constraint.key));
        }
        match &constraint.dependency {
            Some(holder) if constraint.is_unique() => hashed.add_holder(holder, &constraint.key),
            Some(target) => hashed.add_missing_target(target),
            None => {}
        }
    }
    hashed
}
