//! Finding all the rows of a load that violate a constraint, without writing.
//!
//! Stored records are read in batches. What a row needs of the other rows is recorded as a
//! [`KeyUsage`], and at the end those are sorted so that the usages of one key are adjacent.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kv_core::Pairs;
use xxhash_rust::xxh3::xxh3_128;

use super::constraints::{READ_BATCH_SIZE, check_row_footprint, is_validated, read_values};
use super::estimate_row_bytes;
use super::graph::{DependencyGraph, RowConstraints};
use super::key_table::KeyHash;
use super::key_usage::{KEY_USAGE_BYTES, KeyRole, KeyUsage};
use super::report::{Checked, Objection};
use crate::error::{ErrorKind, Result};
use crate::expression::predicate::TableRef;
use crate::index::update::check_entry_size;
use crate::metadata::index::{Index, IndexedRecord};
use crate::metadata::row::Row;
use crate::metadata::schema::Schema;
use crate::storage::external_sort::ExternalSorter;
use crate::storage::spill::{SpillVec, convert_spill_error};
use crate::store::StoreContext;
use crate::{keyspace, limits};

/// The row for which a stored key is read.
struct ProbeSource {
    number: u64,
    role: KeyRole,
    row_bytes: usize,
}

pub(crate) struct ImportValidator {
    store: StoreContext,
    schema: Arc<Schema>,
    table: TableRef,
    allows_replace: bool,
    /// Whether the table has no records, so that keys and unique values need not be read.
    is_table_empty: bool,
    usages: ExternalSorter<KEY_USAGE_BYTES>,
    /// The stored keys to read, each with the key of its row.
    probes: Pairs,
    probe_sources: Vec<ProbeSource>,
    /// The rows that take a unique value from a stored record.
    exchanges: DependencyGraph,
    /// For each row of `exchanges`, its number and the position of such an index.
    exchange_sources: SpillVec<[u64; 2]>,
    entry_buffer: Pairs,
    report: Checked,
}

impl ImportValidator {
    pub async fn new(
        store: StoreContext,
        schema: Arc<Schema>,
        table: TableRef,
        allows_replace: bool,
        memory_bytes: usize,
    ) -> Result<Self> {
        let is_table_empty = store.read(async |tx| {
            let prefix = &tx.schema.resolve_table(table)?.prefix;
            let range = tx.raw().range(prefix, &keyspace::get_range_end(prefix));
            Ok(range.limit(1).fetch().await?.is_empty())
        });
        Ok(Self {
            is_table_empty: is_table_empty.await?,
            store,
            schema,
            table,
            allows_replace,
            usages: ExternalSorter::new(memory_bytes / 2),
            probes: Pairs::default(),
            probe_sources: Vec::new(),
            exchanges: DependencyGraph::new(memory_bytes / 16 * 7),
            exchange_sources: SpillVec::new(memory_bytes / 16),
            entry_buffer: Pairs::default(),
            report: Checked::default(),
        })
    }

    pub async fn add_row(&mut self, number: u64, row: &Row) -> Result<()> {
        self.collect_keys(number, row)?;
        self.check_row_size(number, row).await?;
        if self.probes.len() >= READ_BATCH_SIZE { self.check_probes().await } else { Ok(()) }
    }

    async fn check_row_size(&mut self, number: u64, row: &Row) -> Result<()> {
        let table = self.schema.resolve_table(self.table)?;
        let mut result = check_row_footprint(table, row, None);
        if result.is_err() && self.allows_replace {
            // A stored record that is past the limit may shrink.
            let old = self.store.read(async |tx| table.load(tx.raw(), &row.key).await).await?;
            result = check_row_footprint(table, row, old.as_deref());
        }
        let reason = match result {
            Err(error) if error.kind() == ErrorKind::TooLarge => error.to_string(),
            result => return result,
        };
        let get_fan_out_name =
            |index: &Index| Some(index.columns[index.get_fan_out_column()?].name.clone());
        let columns = BTreeSet::from_iter(table.indexes.iter().filter_map(get_fan_out_name));
        let columns = columns.into_iter().collect();
        let objection = Objection { number, columns, reason, other: None, is_stored: false };
        self.report.push_objection(objection);
        Ok(())
    }

    fn collect_keys(&mut self, number: u64, row: &Row) -> Result<()> {
        let schema = self.schema.clone();
        let table = schema.resolve_table(self.table)?;
        let fields = table.latest_fields(&row.key, &row.value)?;
        let record = IndexedRecord::new(table, &row.key, &fields)?;
        self.add_usage(&row.key, KeyRole::Primary, number)?;
        if !self.allows_replace && !self.is_table_empty {
            self.add_probe(&row.key, row, KeyRole::Primary, number);
        }
        let mut entries = std::mem::take(&mut self.entry_buffer);
        for (position, index) in
            (0..=u8::MAX).zip(&table.indexes).filter(|(_, index)| is_validated(index))
        {
            entries.clear();
            index.append_entries(&record, &mut entries)?;
            let (maintainer, role) = (index.get_maintainer(), KeyRole::Unique(position));
            for (key, value) in entries.iter() {
                if check_entry_size(index, key, value).is_err() {
                    let reason = format!("the value is too large for the index {index}");
                    self.report.add_objection(table, number, role, reason, None);
                }
                let Some(probe) = maintainer.get_prefetch_key(&schema, index, key, value) else {
                    continue;
                };
                if !maintainer.is_unique() {
                    self.add_probe(&probe, row, KeyRole::Target(position), number);
                    continue;
                }
                self.add_usage(key, role, number)?;
                if !self.is_table_empty {
                    self.add_probe(key, row, role, number);
                }
            }
        }
        self.entry_buffer = entries;
        Ok(())
    }

    fn add_usage(&mut self, key: &[u8], role: KeyRole, number: u64) -> Result<()> {
        let hash = *xxh3_128(key).to_le_bytes().first_chunk().expect("the hash has 16 bytes");
        self.usages.push(KeyUsage { hash, role, number }.to_bytes()).map_err(convert_spill_error)
    }

    fn add_probe(&mut self, key: &[u8], row: &Row, role: KeyRole, number: u64) {
        // A longer key already has an objection, and cannot be stored.
        if key.len() <= limits::KEY_BYTES {
            self.probes.push(key, &row.key);
            self.probe_sources.push(ProbeSource {
                number,
                role,
                row_bytes: estimate_row_bytes(row),
            });
        }
    }

    async fn check_probes(&mut self) -> Result<()> {
        let probes = std::mem::take(&mut self.probes);
        let sources = std::mem::take(&mut self.probe_sources);
        let keys: Vec<&[u8]> = probes.iter().map(|(key, _)| key).collect();
        let (values, schema) = (read_values(&self.store, &keys).await?, self.schema.clone());
        let (table, mut exchanges) = (schema.resolve_table(self.table)?, BTreeMap::new());
        for (((key, row_key), source), value) in probes.iter().zip(sources).zip(values) {
            let ProbeSource { number, role, row_bytes } = source;
            let primary_key = table.get_primary_key(row_key);
            let reason = match (role, value) {
                (KeyRole::Primary, Some(_)) => {
                    format!("{} already exists", table.describe(primary_key))
                }
                (KeyRole::Unique(position), Some(value)) => {
                    let holder =
                        table.indexes[usize::from(position)].parse_entry(key, &value)?.primary_key;
                    if holder == primary_key {
                        continue;
                    } else if self.allows_replace {
                        let holder_key = [&table.prefix, holder].concat();
                        self.add_usage(&holder_key, KeyRole::Holder(position), number)?;
                        let (row, _) = exchanges.entry(number).or_insert_with(|| {
                            (RowConstraints::new(KeyHash::new(row_key), row_bytes), position)
                        });
                        row.add_holder(&holder_key, key);
                        continue;
                    }
                    format!("the value must be unique, and {} has it", table.describe(holder))
                }
                (KeyRole::Target(_), None) if key.starts_with(&table.prefix) => {
                    self.add_usage(key, role, number)?;
                    continue;
                }
                (KeyRole::Target(_), None) => {
                    let target = schema.visible().find(|other| key.starts_with(&other.prefix));
                    let target = target.expect("the key has the prefix of a table");
                    let target = target.describe(target.get_primary_key(key));
                    format!("the value refers to {target}, which does not exist")
                }
                _ => continue,
            };
            self.report.add_objection(table, number, role, reason, None);
        }
        for (number, (row, position)) in exchanges {
            self.exchanges.add_row(&row).await?;
            self.exchange_sources.push(&[number, position.into()])?;
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Checked> {
        self.check_probes().await?;
        let (table, mut report) = (self.schema.resolve_table(self.table)?, self.report);
        while let Some(cycle) = self.exchanges.find_next_component().await? {
            if cycle.is_oversized() {
                let row_index = self.exchanges.get_member(cycle.members.end - 1)?;
                let [number, position] = self.exchange_sources.get(row_index)?;
                let reason = format!(
                    "{} records exchange unique values in a cycle, which exceeds one transaction",
                    cycle.get_row_count()
                );
                report.add_objection(table, number, KeyRole::Holder(position as u8), reason, None);
            }
        }
        // The first usage of each key is that of the first row that has it, if any row does.
        let mut last_owner: Option<KeyUsage> = None;
        let result = self.usages.for_each_sorted(|bytes| {
            let usage = KeyUsage::from_bytes(bytes);
            match (last_owner.filter(|owner| owner.hash == usage.hash), usage.role) {
                (None, KeyRole::Primary | KeyRole::Unique(_)) => last_owner = Some(usage),
                (owner, _) => report.check_key_usage(table, usage, owner.map(|owner| owner.number)),
            }
        });
        result.map_err(convert_spill_error)?;
        report.truncate_objections();
        report.refer_ahead.sort_unstable();
        report.refer_ahead.dedup();
        Ok(report)
    }
}
