//! Deleting records, with those that cascade from them, in one operation.

use std::collections::{BTreeMap, BTreeSet};

use kv_core::{Bytes, Mutations, Op};

use super::delete_graph::{DeleteGraph, StoredRecord};
use super::referrers::{MAX_PAGE_SIZE, create_violation, is_referenced};
use crate::context::WriteContext;
use crate::error::{Error, ErrorKind, Result, error};
use crate::index::foreign_key;
use crate::index::update::RecordChange;
use crate::keyspace::Id;
use crate::limits;
use crate::metadata::table::Table;
use crate::storage::split;

impl WriteContext {
    /// Deletes the record at `key` and its cascade, and returns whether the record existed.
    pub(crate) async fn delete_key(&self, table: &Table, key: &[u8]) -> Result<bool> {
        let _write_lock = self.acquire_write_lock(table, &[key], &[]).await;
        let Some(value) = self.load_old(table, &[key]).await?.remove(0) else { return Ok(false) };
        let record = StoredRecord { table, key: Bytes::copy_from_slice(key), value };
        self.delete_with_cascades(&[&record]).await.map(|()| true)
    }

    /// Deletes `roots`, which are of one table, and their cascades in one operation. The caller has
    /// read them with conflicts. No other operation may be writing.
    pub(super) async fn delete_with_cascades(&self, roots: &[&StoredRecord<'_>]) -> Result<()> {
        let [first, ..] = roots else { return Ok(()) };
        let mut cascade_indexes = BTreeSet::new();
        let result = match is_referenced(&self.schema, first.table) {
            true => Box::pin(self.delete_cascade(roots, &mut cascade_indexes)).await,
            false => self.delete_records(roots).await,
        };
        result.map_err(|error| match error.kind() {
            ErrorKind::TooLarge => self.add_remedy(error, roots, &cascade_indexes),
            _ => error,
        })
    }

    /// Adds the ids of the indexes through which the delete cascades to `cascade_indexes`.
    async fn delete_cascade(
        &self,
        roots: &[&StoredRecord<'_>],
        cascade_indexes: &mut BTreeSet<Id>,
    ) -> Result<()> {
        let mut graph = DeleteGraph::new(self.raw(), &self.schema);
        roots.iter().try_for_each(|&root| graph.add_record(root.clone()).map(drop))?;
        while !graph.is_complete() {
            // Restricting references are read last, when the graph holds the whole cascade.
            let references = graph.read_page(MAX_PAGE_SIZE, usize::MAX).await?;
            for reference in &references {
                if reference.is_cascade {
                    cascade_indexes.insert(reference.index_id);
                } else if !graph.contains_key(&reference.referrer_key) {
                    return Err(reference.to_violation(&self.schema));
                }
            }
            graph.add_references(&references, limits::CASCADE_BYTES).await?;
            if graph.is_too_large() {
                return Err(error!(
                    TooLarge,
                    "the first {} records already exceed the {} bytes of a transaction or the {} \
                     bytes of records in a cascade",
                    graph.list_records().len(),
                    limits::TRANSACTION_BYTES,
                    limits::CASCADE_BYTES
                ));
            }
        }
        self.delete_records(&Vec::from_iter(graph.list_records())).await
    }

    #[cold]
    fn add_remedy(
        &self,
        error: Error,
        roots: &[&StoredRecord<'_>],
        index_ids: &BTreeSet<Id>,
    ) -> Error {
        let table = roots[0].table;
        let records = match roots {
            [root] => root.describe(),
            _ => format!("{} records of type {table}", roots.len()),
        };
        let indexes =
            Vec::from_iter(index_ids.iter().filter_map(|&id| Some(self.schema.index(id)?.1)));
        let (error, cascade) = match indexes.first() {
            Some(first) => {
                let names = Vec::from_iter(indexes.iter().map(ToString::to_string)).join(", ");
                (first.attach_names(error), format!(" and the cascade through {names}"))
            }
            None => (table.attach_names(error), String::new()),
        };
        error.context(format_args!(
            "cannot delete {records}{cascade} in this transaction (`Store::delete_all` uses as \
             many as it needs)"
        ))
    }

    /// Deletes `records` in one operation. The caller has read them and all their referrers with
    /// conflicts, and `records` includes those referrers. No other operation may be writing.
    pub(crate) async fn delete_records(&self, records: &[&StoredRecord<'_>]) -> Result<()> {
        let mut mutations = Mutations::default();
        let mut tables = BTreeMap::<Id, (&Table, Vec<RecordChange<'_>>)>::new();
        for StoredRecord { table, key, value } in records {
            mutations.push(Op::Clear, key, &[]);
            if split::is_oversized(value) {
                split::clear(&table.segments_prefix, table.get_primary_key(key), &mut mutations);
            }
            let change =
                RecordChange { key, old: Some(table.latest_fields(key, value)?), new: None };
            tables.entry(table.definition.id).or_insert((table, Vec::new())).1.push(change);
        }
        for (table, changes) in tables.values() {
            self.plan_effects(table, changes, &mut mutations).await?;
        }
        for (table, changes) in
            tables.values().filter(|(table, _)| is_referenced(&self.schema, table))
        {
            for RecordChange { key, .. } in changes {
                if self.is_needed_by_append(key) {
                    let referrer = "a record appended in this transaction";
                    return Err(create_violation(&self.schema, key, referrer));
                }
                let [begin, end] = foreign_key::get_conflict_range(&self.schema, table, key);
                self.raw().add_write_conflict(&begin, &end)?;
            }
        }
        self.apply(&mutations)?;
        tables
            .values()
            .for_each(|(table, changes)| self.record_written_keys(table, changes, false));
        Ok(())
    }
}
