//! Plans the index writes for changed records, in the transaction that changes them.

use std::borrow::Cow;

use kv_core::{Mutations, Pairs};

use super::footprint::check_footprint;
use crate::catalog::definition::IndexState;
use crate::context::WriteContext;
use crate::error::{Result, error};
use crate::limits;
use crate::metadata::index::{Index, IndexedRecord};
use crate::metadata::table::Table;
use crate::storage::progress::{JobId, JobState};

const TYPICAL_ENTRY_BYTES: usize = 64;

/// One record before and after, each as its fields in the latest version.
pub(crate) struct RecordChange<'a> {
    pub key: &'a [u8],
    pub old: Option<Cow<'a, [u8]>>,
    pub new: Option<Cow<'a, [u8]>>,
}

/// The entries that some changes remove from one index and add to it.
#[derive(Clone, Copy)]
pub(crate) struct IndexDelta<'a> {
    pub tx: &'a WriteContext,
    pub table: &'a Table,
    pub index: &'a Index,
    pub changes: &'a [RecordChange<'a>],
    pub removed: &'a Pairs,
    pub added: &'a Pairs,
}

/// Plans what `changes`, each to a different record, do to all the indexes of `table`.
pub(crate) async fn update_indexes(
    tx: &WriteContext,
    table: &Table,
    changes: &[RecordChange<'_>],
    out: &mut Mutations,
) -> Result<()> {
    changes.iter().try_for_each(|change| check_footprint(table, change))?;
    if table.indexes.is_empty() {
        return Ok(());
    }
    let mut updater = IndexUpdater::new(tx, table, changes)?;
    for index in &table.indexes {
        match index.definition.state {
            IndexState::Ready => updater.plan_index(index, |_| true, out).await?,
            IndexState::Building => {
                let is_indexed = Box::pin(find_indexed_records(tx, table, index, changes)).await?;
                updater.plan_index(index, |change| is_indexed[change], out).await?;
            }
            IndexState::Failed(_) => {}
        }
    }
    Ok(())
}

/// Plans the entries of records that the build of `index` has reached.
pub(crate) async fn backfill_index(
    tx: &WriteContext,
    table: &Table,
    index: &Index,
    records: &[RecordChange<'_>],
    out: &mut Mutations,
) -> Result<()> {
    if index.get_fan_out_column().is_some() && index.definition.copy_of.is_none() {
        records.iter().try_for_each(|record| check_footprint(table, record))?;
    }
    IndexUpdater::new(tx, table, records)?.plan_index(index, |_| true, out).await
}

/// For each change, whether the build of `index` has passed its record.
///
/// The others are left to the build, so that nothing is counted twice. If it reaches one of them
/// before this transaction commits, it has missed the change: its write conflict then aborts the
/// writer. A conflict on the build's position instead would abort every writer at every batch.
async fn find_indexed_records(
    tx: &WriteContext,
    table: &Table,
    index: &Index,
    changes: &[RecordChange<'_>],
) -> Result<Vec<bool>> {
    let job = JobState::load(
        &tx.raw().snapshot(),
        tx.schema.store.subspace,
        &JobId::Backfill(index.definition.id),
    )
    .await?;
    let (subspace, id) = (tx.schema.store.subspace, index.definition.id);
    let mut is_indexed = Vec::with_capacity(changes.len());
    for change in changes {
        let primary_key = table.get_primary_key(change.key);
        let passed = job.as_ref().is_some_and(|job| job.has_passed(primary_key));
        if !passed {
            let [begin, end] = subspace.get_record_conflict_range(id, primary_key);
            tx.raw().add_read_conflict(&begin, &end)?;
        }
        is_indexed.push(passed);
    }
    Ok(is_indexed)
}

/// The keys that the checks of a new record may read.
pub(crate) fn list_prefetch_keys(
    tx: &WriteContext,
    table: &Table,
    key: &[u8],
    fields: &[u8],
    out: &mut Vec<Vec<u8>>,
) -> Result<()> {
    let (record, mut entries) = (IndexedRecord::new(table, key, fields)?, Pairs::default());
    for index in &table.indexes {
        entries.clear();
        index.append_entries(&record, &mut entries)?;
        out.extend(entries.iter().filter_map(|(key, value)| {
            index.get_maintainer().get_prefetch_key(&tx.schema, index, key, value)
        }));
    }
    Ok(())
}

struct IndexUpdater<'a> {
    tx: &'a WriteContext,
    table: &'a Table,
    changes: &'a [RecordChange<'a>],
    indexed_records: Vec<[Option<IndexedRecord<'a>>; 2]>,
    removed: Pairs,
    added: Pairs,
}

impl<'a> IndexUpdater<'a> {
    fn new(
        tx: &'a WriteContext,
        table: &'a Table,
        changes: &'a [RecordChange<'a>],
    ) -> Result<Self> {
        let mut indexed_records = Vec::with_capacity(changes.len());
        for RecordChange { key, old, new } in changes {
            let create_record = |fields: &'a Option<Cow<[u8]>>| {
                fields.as_deref().map(|fields| IndexedRecord::new(table, key, fields)).transpose()
            };
            indexed_records.push([create_record(old)?, create_record(new)?]);
        }
        let [removed, added] = [0, 1].map(|side| {
            let records = indexed_records
                .iter()
                .filter(|indexed_records| indexed_records[side].is_some())
                .count();
            Pairs::with_capacity(records, records * TYPICAL_ENTRY_BYTES)
        });
        Ok(Self { tx, table, changes, indexed_records, removed, added })
    }

    async fn plan_index(
        &mut self,
        index: &Index,
        includes: impl Fn(usize) -> bool,
        out: &mut Mutations,
    ) -> Result<()> {
        self.collect_entries(index, includes, out.byte_len())?;
        let Self { tx, table, changes, ref removed, ref added, .. } = *self;
        if removed.is_empty() && added.is_empty() {
            return Ok(());
        }
        let update = IndexDelta { tx, table, index, changes, removed, added };
        if let Some(pending_read) = index.get_maintainer().prepare(&update, out) {
            pending_read.await?;
        }
        index.get_maintainer().write(&update, out);
        Ok(())
    }

    fn collect_entries(
        &mut self,
        index: &Index,
        includes: impl Fn(usize) -> bool,
        planned_bytes: usize,
    ) -> Result<()> {
        self.removed.clear();
        self.added.clear();
        for (change, indexed_records) in
            self.indexed_records.iter().enumerate().filter(|(change, _)| includes(*change))
        {
            let start = self.added.len();
            match indexed_records {
                [Some(old), Some(new)]
                    if index.inputs.iter().all(|&i| old.fields.spans[i] == new.fields.spans[i]) => {
                }
                [Some(old), Some(new)] => {
                    diff_entries(index, old, new, &mut self.removed, &mut self.added)?
                }
                [Some(old), None] => index.append_entries(old, &mut self.removed)?,
                [None, Some(new)] => index.append_entries(new, &mut self.added)?,
                [None, None] => {}
            }
            // The transaction would reject these too, but only after all of them are in memory.
            let entry_bytes = self.removed.byte_len() + self.added.byte_len();
            if planned_bytes + entry_bytes > limits::TRANSACTION_BYTES {
                return Err(error!(
                    TooLarge for index,
                    "the changes to index {index} exceed the {} bytes of a transaction",
                    limits::TRANSACTION_BYTES
                ));
            }
            for (key, value) in (start..self.added.len()).map(|entry| self.added.at(entry)) {
                check_entry_size(index, key, value).map_err(|error| {
                    self.table.add_record_context(self.changes[change].key, error)
                })?;
            }
        }
        Ok(())
    }
}

#[inline]
pub(crate) fn check_entry_size(index: &Index, key: &[u8], value: &[u8]) -> Result<()> {
    let sizes = [
        ("key", key.len(), limits::KEY_BYTES),
        ("covered fields", value.len(), kv_core::limits::VALUE_BYTES),
    ];
    match sizes.into_iter().find(|(_, size, limit)| size > limit) {
        Some((what, size, limit)) => Err(error!(
            TooLarge for index,
            "the {what} in index {index} would be {size} bytes, and the limit is {limit}"
        )),
        None => Ok(()),
    }
}

/// Appends the entries that only `old` has to `removed`, and those that only `new` has to `added`.
fn diff_entries(
    index: &Index,
    old: &IndexedRecord<'_>,
    new: &IndexedRecord<'_>,
    removed: &mut Pairs,
    added: &mut Pairs,
) -> Result<()> {
    let mut both = Pairs::with_capacity(2, 2 * TYPICAL_ENTRY_BYTES);
    index.append_entries(old, &mut both)?;
    let boundary = both.len();
    index.append_entries(new, &mut both)?;
    let mut new = both.iter().skip(boundary).peekable();
    for entry in both.iter().take(boundary) {
        while let Some((key, value)) = new.next_if(|new| *new < entry) {
            added.push(key, value);
        }
        if new.next_if_eq(&entry).is_none() {
            removed.push(entry.0, entry.1);
        }
    }
    new.for_each(|(key, value)| added.push(key, value));
    Ok(())
}
