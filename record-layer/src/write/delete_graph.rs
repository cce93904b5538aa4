//! The records that a delete reaches in one transaction, and the references between them.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use kv_core::Bytes;
use kv_core::limits::{get_key_conflict_bytes, get_write_bytes};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::referrers::{PendingScans, Reference, find_table, read_references};
use crate::error::Result;
use crate::limits;
use crate::metadata::schema::Schema;
use crate::metadata::table::Table;

/// The number of rows in one read, which bounds how far a graph can exceed its byte limit.
const LOAD_BATCH_SIZE: usize = 64;

#[derive(Clone)]
pub(crate) struct StoredRecord<'t> {
    pub table: &'t Table,
    pub key: Bytes,
    pub value: Bytes,
}

impl StoredRecord<'_> {
    pub fn describe(&self) -> String {
        self.table.describe(self.table.get_primary_key(&self.key))
    }
}

/// A depth-first traversal from some records to their referrers, which the caller advances.
pub(crate) struct DeleteGraph<'t> {
    tx: &'t kv_core::ReadTx,
    schema: &'t Schema,
    /// In the order of discovery.
    records: IndexMap<Bytes, StoredRecord<'t>, RandomState>,
    /// The indexes in `records` of the target and the referrer of each reference.
    edges: Vec<(u32, u32)>,
    scans: PendingScans,
    /// The targets of references that were read but not added.
    skipped_targets: Vec<Bytes>,
    record_bytes: usize,
    /// A lower bound of the size of a transaction that deletes all of `records`.
    min_transaction_bytes: usize,
}

impl<'t> DeleteGraph<'t> {
    pub fn new(tx: &'t kv_core::ReadTx, schema: &'t Schema) -> Self {
        Self {
            tx,
            schema,
            records: IndexMap::default(),
            edges: Vec::new(),
            scans: PendingScans::default(),
            skipped_targets: Vec::new(),
            record_bytes: 0,
            min_transaction_bytes: 0,
        }
    }

    pub fn list_records(&self) -> impl ExactSizeIterator<Item = &StoredRecord<'t>> {
        self.records.values()
    }

    pub fn contains_key(&self, key: &[u8]) -> bool {
        self.records.contains_key(key)
    }

    pub fn count_references(&self) -> usize {
        self.edges.len()
    }

    pub fn get_record_bytes(&self) -> usize {
        self.record_bytes
    }

    /// Whether the graph holds every referrer of every record in it.
    pub fn is_complete(&self) -> bool {
        self.scans.is_empty() && self.skipped_targets.is_empty()
    }

    /// Whether one operation cannot delete all the records.
    pub fn is_too_large(&self) -> bool {
        self.min_transaction_bytes > limits::TRANSACTION_BYTES
            || self.record_bytes >= limits::CASCADE_BYTES
    }

    /// Adds `record` unless it is present, and returns its index.
    pub fn add_record(&mut self, record: StoredRecord<'t>) -> Result<usize> {
        if let Some(index) = self.records.get_index_of(&record.key) {
            return Ok(index);
        }
        let key_length = record.key.len();
        self.scans.push_record(self.schema, record.table, &record.key)?;
        self.record_bytes += key_length + record.value.len();
        self.min_transaction_bytes +=
            get_write_bytes(key_length, 0) + get_key_conflict_bytes(key_length);
        Ok(self.records.insert_full(record.key.clone(), record).0)
    }

    /// Reads the next references, which the caller must pass to [`Self::add_references`].
    /// See [`PendingScans::pop_scans`] for `max_deferred`.
    pub async fn read_page(
        &mut self,
        page_size: usize,
        max_deferred: usize,
    ) -> Result<Vec<Reference>> {
        let scans = self.scans.pop_scans(page_size, max_deferred);
        let page = read_references(self.tx, self.schema, &scans, page_size).await?;
        page.unfinished_scans.into_iter().for_each(|scan| self.scans.push_scan(scan));
        Ok(page.references)
    }

    /// Adds `references` and their referrers, until the records add up to `max_bytes`.
    pub async fn add_references(
        &mut self,
        references: &[Reference],
        max_bytes: usize,
    ) -> Result<()> {
        for batch in references.chunks(LOAD_BATCH_SIZE) {
            let mut keys = Vec::from_iter(batch.iter().map(|entry| &entry.referrer_key[..]));
            keys.retain(|key| self.record_bytes < max_bytes && !self.contains_key(key));
            let mut rows =
                HashMap::from_iter(keys.iter().copied().zip(self.tx.get_many(&keys).await?));
            for Reference { referrer_key: key, target_key, .. } in batch {
                let referrer = match self.records.get_index_of(key) {
                    Some(index) => index,
                    None if self.record_bytes >= max_bytes => {
                        self.skipped_targets.push(target_key.clone());
                        continue;
                    }
                    None => {
                        // An entry without a record is corruption that `verify` reports.
                        let Some(stored) = rows.remove(&key[..]).flatten() else { continue };
                        let table = find_table(self.schema, key)?;
                        let value = table.join(self.tx, key, stored).await?;
                        self.add_record(StoredRecord { table, key: key.clone(), value })?
                    }
                };
                let target = self.records.get_index_of(target_key).expect("a scan has a record");
                let entry_length =
                    target_key.len() + self.records[referrer].table.get_primary_key(key).len();
                self.min_transaction_bytes += get_write_bytes(entry_length, 0);
                self.edges.push((target as u32, referrer as u32));
            }
        }
        Ok(())
    }

    /// The indexes of the records that may have referrers outside the graph.
    fn list_incomplete(&self) -> impl Iterator<Item = usize> {
        let keys = self.scans.list_targets().chain(&self.skipped_targets);
        keys.filter_map(|key| self.records.get_index_of(key))
    }

    /// The most recently added record that may have referrers outside the graph.
    pub fn find_deepest_incomplete(&self) -> Option<&StoredRecord<'t>> {
        self.list_incomplete().max().map(|index| &self.records[index])
    }

    /// The strongly connected components whose transitive referrers are all in the graph. Referrers
    /// come before their targets, so deleting any prefix leaves no dangling reference.
    pub fn list_deletable_components(&self) -> Vec<Vec<&StoredRecord<'t>>> {
        let mut graph = DiGraph::<(), ()>::with_capacity(self.records.len(), self.edges.len());
        self.records.iter().for_each(|_| _ = graph.add_node(()));
        graph.extend_with_edges(&self.edges);
        let mut is_blocked = vec![false; self.records.len()];
        self.list_incomplete().for_each(|index| is_blocked[index] = true);
        let mut components = Vec::new();
        for nodes in kosaraju_scc(&graph) {
            let referrers = nodes.iter().flat_map(|&node| graph.neighbors(node));
            if nodes.iter().copied().chain(referrers).any(|node| is_blocked[node.index()]) {
                nodes.iter().for_each(|node| is_blocked[node.index()] = true);
            } else {
                let get_record = |node: NodeIndex| &self.records[node.index()];
                components.push(nodes.into_iter().map(get_record).collect());
            }
        }
        components
    }
}
