//! Decides which records `delete_all` may delete: the matches of its query, and their cascades.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use futures_util::future::try_join_all;
use kv_core::{Bytes, Pairs};
use xxhash_rust::xxh3::xxh3_128;

use super::selection::{BoundSelection, Selection};
use crate::context::ReadContext;
use crate::error::Result;
use crate::metadata::index::IndexedRecord;
use crate::metadata::schema::Schema;
use crate::write::delete_graph::StoredRecord;
use crate::write::referrers::{Reference, find_table};

/// How many records are tested concurrently, to share round trips.
const CONCURRENT_READS: usize = 32;

/// Identifies a record and its value across transactions.
#[derive(Clone)]
pub(super) struct RecordSnapshot {
    pub key: Bytes,
    value_hash: u128,
}

impl RecordSnapshot {
    pub fn new(record: &StoredRecord<'_>) -> Self {
        // A copy, so that the batch which the key was read with can be freed.
        Self { key: Bytes::copy_from_slice(&record.key), value_hash: xxh3_128(&record.value) }
    }

    /// The record as it is in `tx`.
    pub async fn load<'t>(&self, tx: &'t ReadContext) -> Result<Option<StoredRecord<'t>>> {
        load_record(tx, &self.key).await
    }
}

pub(super) async fn load_record<'t>(
    tx: &'t ReadContext,
    key: &Bytes,
) -> Result<Option<StoredRecord<'t>>> {
    let table = find_table(&tx.schema, key)?;
    let value = table.load(tx.raw(), key).await?;
    Ok(value.map(|value| StoredRecord { table, key: key.clone(), value }))
}

/// The result of searching for the reason to delete a record.
pub(super) enum OwnerSearch {
    /// The nearest match among the record and those that it cascades from.
    Found(RecordSnapshot),
    /// The record cascades from one that the caller has already reached.
    Reached,
    NotFound,
    LimitExceeded,
}

type KeyPredicate<'a> = dyn Fn(&[u8]) -> bool + Sync + 'a;

pub(super) struct Matcher<'a> {
    selection: &'a Selection<'a>,
    /// The value hash of each partly deleted record, and whether it was a match before that.
    pinned: HashMap<Bytes, (u128, bool)>,
}

impl<'a> Matcher<'a> {
    pub fn new(selection: &'a Selection<'a>) -> Self {
        Self { selection, pinned: HashMap::default() }
    }

    pub fn bind<'t>(&'t self, tx: &'t ReadContext) -> Result<BoundMatcher<'t>> {
        Ok(BoundMatcher { matcher: self, selection: self.selection.bind(&tx.schema)?, tx })
    }

    /// Keeps `record` deletable while its value is unchanged, whatever the query then yields.
    pub fn pin_record(&mut self, record: &RecordSnapshot, is_match: bool) {
        self.pinned.insert(record.key.clone(), (record.value_hash, is_match));
    }

    pub fn clear_pins(&mut self) {
        self.pinned.clear();
    }

    /// Whether `record` was a match when it was pinned, if it is pinned and unchanged.
    fn get_pin(&self, record: &StoredRecord<'_>) -> Option<bool> {
        let &(value_hash, is_match) = self.pinned.get(&record.key)?;
        (value_hash == xxh3_128(&record.value)).then_some(is_match)
    }
}

/// A [`Matcher`] within one transaction.
pub(super) struct BoundMatcher<'t> {
    matcher: &'t Matcher<'t>,
    selection: BoundSelection<'t>,
    tx: &'t ReadContext,
}

impl BoundMatcher<'_> {
    pub async fn is_match(&self, record: &StoredRecord<'_>) -> Result<bool> {
        match self.matcher.get_pin(record) {
            Some(is_match) => Ok(is_match),
            None => self.selection.contains(self.tx, record).await,
        }
    }

    pub async fn count_matches(&self, records: &[&StoredRecord<'_>]) -> Result<u64> {
        let mut match_count = 0;
        for batch in records.chunks(CONCURRENT_READS) {
            let tests = Vec::from_iter(batch.iter().map(|record| self.is_match(record)));
            match_count += try_join_all(tests).await?.into_iter().map(u64::from).sum::<u64>();
        }
        Ok(match_count)
    }

    /// The matches that must be deleted so that none of `references` restricts its target. Fails
    /// with `ReferenceViolation` if a restricting referrer has no owner.
    pub async fn find_owners(
        &self,
        references: &[Reference],
        is_reached: &KeyPredicate<'_>,
    ) -> Result<Vec<RecordSnapshot>> {
        let restricting = Vec::from_iter(references.iter().filter(|entry| !entry.is_cascade));
        let mut owners = Vec::new();
        for batch in restricting.chunks(CONCURRENT_READS) {
            let mut searches = Vec::new();
            for reference in batch {
                searches.push(self.find_owner(&reference.referrer_key, is_reached, usize::MAX));
            }
            for (reference, search) in batch.iter().zip(try_join_all(searches).await?) {
                match search {
                    OwnerSearch::Found(owner) => owners.push(owner),
                    OwnerSearch::Reached => {}
                    OwnerSearch::NotFound | OwnerSearch::LimitExceeded => {
                        return Err(reference.to_violation(&self.tx.schema));
                    }
                }
            }
        }
        Ok(owners)
    }

    /// Searches breadth first from `key` along cascading references, through up to `max_records`.
    pub async fn find_owner(
        &self,
        key: &Bytes,
        is_reached: &KeyPredicate<'_>,
        max_records: usize,
    ) -> Result<OwnerSearch> {
        let (mut queue, mut visited) = (VecDeque::from([key.clone()]), HashSet::default());
        while let Some(key) = queue.pop_front() {
            if is_reached(&key) {
                return Ok(OwnerSearch::Reached);
            }
            if !visited.insert(key.clone()) {
                continue;
            }
            if visited.len() > max_records {
                return Ok(OwnerSearch::LimitExceeded);
            }
            let Some(record) = load_record(self.tx, &key).await? else { continue };
            if self.matcher.get_pin(&record).is_some() || self.is_match(&record).await? {
                return Ok(OwnerSearch::Found(RecordSnapshot::new(&record)));
            }
            queue.extend(list_cascade_targets(&self.tx.schema, &record)?);
        }
        Ok(OwnerSearch::NotFound)
    }
}

/// The keys of the records whose deletion cascades directly to `record`.
fn list_cascade_targets(schema: &Schema, record: &StoredRecord<'_>) -> Result<Vec<Bytes>> {
    let fields = record.table.latest_fields(&record.key, &record.value)?;
    let indexed_record = IndexedRecord::new(record.table, &record.key, &fields)?;
    let (mut keys, mut entries) = (Vec::new(), Pairs::default());
    for target in &schema.tables {
        for (table, index, is_cascade) in schema.references_to(&target.definition.name) {
            if is_cascade && table.definition.id == record.table.definition.id {
                entries.clear();
                index.append_entries(&indexed_record, &mut entries)?;
                let get_target = |(key, value)| {
                    index.get_maintainer().get_prefetch_key(schema, index, key, value)
                };
                keys.extend(entries.iter().filter_map(get_target).map(Bytes::from));
            }
        }
    }
    Ok(keys)
}
