//! Reads the references to a set of records, in pages and depth first.
//!
//! The state holds only keys and ids, so a traversal can continue in another transaction.

use futures_util::future::try_join_all;
use kv_core::Bytes;

use crate::catalog::definition::TableState;
use crate::error::{Error, Result, error};
use crate::keyspace::{self, Id};
use crate::metadata::index::Index;
use crate::metadata::schema::Schema;
use crate::metadata::table::Table;

/// The maximum number of references in one page.
pub(crate) const MAX_PAGE_SIZE: usize = 512;

/// The minimum number of references that one scan may add to a page.
const MIN_SCAN_SIZE: usize = 4;

/// One entry of a foreign key index.
#[derive(Clone)]
pub(crate) struct Reference {
    pub referrer_key: Bytes,
    pub target_key: Bytes,
    pub index_id: Id,
    pub is_cascade: bool,
}

impl Reference {
    /// The error for deleting the target but not the referrer.
    pub fn to_violation(&self, schema: &Schema) -> Error {
        let (table, index) = schema.index(self.index_id).expect("the entry was read from it");
        let referrer = table.describe(table.get_primary_key(&self.referrer_key));
        let undeclared =
            if table.is_undeclared(index) { " (which this client does not declare)" } else { "" };
        let referrer = format!("{referrer}, through {index}{undeclared},");
        index.attach_names(create_violation(schema, &self.target_key, &referrer))
    }
}

/// The unread references to one record in one index.
#[derive(Clone)]
pub(crate) struct ReferrerScan {
    target_key: Bytes,
    index_id: Id,
    is_cascade: bool,
    /// The inclusive lower bound of the referrers' primary keys.
    begin: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct ReferencePage {
    pub references: Vec<Reference>,
    pub unfinished_scans: Vec<ReferrerScan>,
}

/// The scans that a traversal has yet to run.
#[derive(Default)]
pub(crate) struct PendingScans {
    cascading: Vec<ReferrerScan>,
    restricting: Vec<ReferrerScan>,
}

impl PendingScans {
    /// Adds a scan of each foreign key that references the record at `key`.
    pub fn push_record(&mut self, schema: &Schema, target: &Table, key: &Bytes) -> Result<()> {
        for (table, index, is_cascade) in schema.references_to(&target.definition.name) {
            check_index_readable(target, table, index)?;
            let (target_key, index_id) = (key.clone(), index.definition.id);
            self.push_scan(ReferrerScan { target_key, index_id, is_cascade, begin: Vec::new() });
        }
        Ok(())
    }

    pub fn push_scan(&mut self, scan: ReferrerScan) {
        if scan.is_cascade { &mut self.cascading } else { &mut self.restricting }.push(scan);
    }

    pub fn is_empty(&self) -> bool {
        self.cascading.is_empty() && self.restricting.is_empty()
    }

    pub fn list_targets(&self) -> impl Iterator<Item = &Bytes> {
        self.cascading.iter().chain(&self.restricting).map(|scan| &scan.target_key)
    }

    /// Removes the most recent scans for one page. Up to `max_deferred` restricting scans wait for
    /// the cascading ones, which often reach the same referrers.
    pub fn pop_scans(&mut self, page_size: usize, max_deferred: usize) -> Vec<ReferrerScan> {
        let (stack, retained_count) = match self.restricting.len() {
            _ if self.cascading.is_empty() => (&mut self.restricting, 0),
            count if count > max_deferred => (&mut self.restricting, max_deferred),
            _ => (&mut self.cascading, 0),
        };
        let start = stack.len().saturating_sub(page_size.div_ceil(MIN_SCAN_SIZE));
        stack.split_off(start.max(retained_count))
    }
}

/// Reads up to about `page_size` references from `scans`, in one round trip.
pub(crate) async fn read_references(
    tx: &kv_core::ReadTx,
    schema: &Schema,
    scans: &[ReferrerScan],
    page_size: usize,
) -> Result<ReferencePage> {
    let limit = page_size.div_ceil(scans.len().max(1));
    let (mut reads, mut sources) = (Vec::new(), Vec::new());
    for scan in scans {
        // Either can have been dropped since the transaction that created the scan.
        let (Some((table, index)), Ok(target)) =
            (schema.index(scan.index_id), find_table(schema, &scan.target_key))
        else {
            continue;
        };
        let prefix = [&index.prefix, target.get_primary_key(&scan.target_key)].concat();
        let begin = [&prefix[..], &scan.begin].concat();
        reads.push(tx.range(&begin, &keyspace::get_range_end(&prefix)).limit(limit + 1).fetch());
        sources.push((scan, table, prefix.len()));
    }
    let mut page = ReferencePage::default();
    for ((scan, table, prefix_length), entries) in
        sources.into_iter().zip(try_join_all(reads).await?)
    {
        let mut primary_keys = entries.iter().map(|(key, _)| &key[prefix_length..]);
        page.references.extend(primary_keys.by_ref().take(limit).map(|primary_key| Reference {
            referrer_key: [&table.prefix, primary_key].concat().into(),
            target_key: scan.target_key.clone(),
            index_id: scan.index_id,
            is_cascade: scan.is_cascade,
        }));
        let create_scan = |begin: &[u8]| ReferrerScan { begin: begin.to_vec(), ..scan.clone() };
        page.unfinished_scans.extend(primary_keys.next().map(create_scan));
    }
    Ok(page)
}

/// The table of the record at `key`.
pub(crate) fn find_table<'s>(schema: &'s Schema, key: &[u8]) -> Result<&'s Table> {
    schema.tables.iter().find(|table| key.starts_with(&table.prefix)).ok_or_else(|| {
        error!(SchemaMismatch, "a record type was migrated or dropped during the delete")
    })
}

pub(crate) fn is_referenced(schema: &Schema, table: &Table) -> bool {
    schema.references_to(&table.definition.name).next().is_some()
}

/// An incomplete `index` cannot list the referrers of a record of `target`.
pub(crate) fn check_index_readable(target: &Table, table: &Table, index: &Index) -> Result<()> {
    let result = match table.definition.role {
        TableState::Shadow => Err(error!(IndexNotReady for table, "{table} is being migrated")),
        TableState::Active | TableState::ReadOnly => index.check_ready(),
    };
    result.map_err(|error| {
        error.context(format_args!("records of type {target} cannot be deleted yet"))
    })
}

pub(crate) fn create_violation(schema: &Schema, target_key: &[u8], referrer: &str) -> Error {
    let create_error = |table: &Table| {
        let target = table.describe(table.get_primary_key(target_key));
        error!(ReferenceViolation for table, "{target} cannot be deleted: {referrer} refers to it")
    };
    find_table(schema, target_key).map_or_else(|error| error, create_error)
}
