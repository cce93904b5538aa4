//! Checks a cascade that takes several transactions before any of it is deleted, so that a match
//! which cannot be deleted keeps all its descendants.

use foldhash::HashSet;
use kv_core::Bytes;
use xxhash_rust::xxh3::xxh3_128;

use super::matcher::{Matcher, RecordSnapshot};
use crate::error::Result;
use crate::jobs::JobContext;
use crate::metadata::schema::Schema;
use crate::metadata::table::Table;
use crate::write::referrers::{
    MAX_PAGE_SIZE, PendingScans, check_index_readable, find_table, is_referenced, read_references,
};

/// One in this many records is marked as visited even if it has only one reference. That ends a
/// traversal of a cycle which a concurrent writer has created.
const SAMPLING_INTERVAL: usize = 1024;

/// Returns `root` and the other matches whose cascades hold its restricting referrers. Fails if
/// any record prevents deleting them.
pub(super) async fn list_required_matches(
    job: &JobContext<'_>,
    matcher: &Matcher<'_>,
    root: RecordSnapshot,
) -> Result<Vec<RecordSnapshot>> {
    let (store, schema) = (&job.store, job.store.read_schema().await?);
    if !can_be_rejected(&schema, find_table(&schema, &root.key)?) {
        return Ok(vec![root]);
    }
    let mut traversal = Traversal::default();
    traversal.visit_root(&schema, root)?;
    while !traversal.scans.is_empty() {
        let scans = &traversal.scans.pop_scans(MAX_PAGE_SIZE, MAX_PAGE_SIZE);
        let is_reached = &|key: &[u8]| traversal.is_visited(key);
        let read = store.retry_read(|tx| async move {
            let page = read_references(tx.raw(), &tx.schema, scans, MAX_PAGE_SIZE).await?;
            let owners = matcher.bind(&tx)?.find_owners(&page.references, is_reached).await?;
            Result::<_>::Ok((tx.schema.clone(), page, owners))
        });
        let (schema, page, owners) = read.await?;
        page.unfinished_scans.into_iter().for_each(|scan| traversal.scans.push_scan(scan));
        let referrers = HashSet::from_iter(page.references.iter().map(|entry| &entry.referrer_key));
        for owner in owners.into_iter().filter(|owner| !referrers.contains(&owner.key)) {
            traversal.visit_root(&schema, owner)?;
        }
        for reference in &page.references {
            traversal.visit_record(&schema, &reference.referrer_key, false)?;
        }
    }
    Ok(traversal.roots)
}

/// Whether the schema allows a cascade from `root` to fail.
fn can_be_rejected(schema: &Schema, root: &Table) -> bool {
    let (mut pending, mut visited) = (vec![root], HashSet::from_iter([root.definition.id]));
    while let Some(target) = pending.pop() {
        if target.check_writable().is_err() {
            return true;
        }
        for (table, index, is_cascade) in schema.references_to(&target.definition.name) {
            if !is_cascade || check_index_readable(target, table, index).is_err() {
                return true;
            }
            pending.extend(visited.insert(table.definition.id).then_some(table));
        }
    }
    false
}

#[derive(Default)]
struct Traversal {
    roots: Vec<RecordSnapshot>,
    scans: PendingScans,
    /// The key hashes of the visited records that could be reached and expanded a second time.
    visited: HashSet<u128>,
    visit_count: usize,
}

impl Traversal {
    fn is_visited(&self, key: &[u8]) -> bool {
        self.visited.contains(&xxh3_128(key))
    }

    fn visit_root(&mut self, schema: &Schema, root: RecordSnapshot) -> Result<()> {
        if !self.is_visited(&root.key) {
            self.visit_record(schema, &root.key, true)?;
            self.roots.push(root);
        }
        Ok(())
    }

    fn visit_record(&mut self, schema: &Schema, key: &Bytes, is_root: bool) -> Result<()> {
        let table = find_table(schema, key)?;
        table.check_writable()?;
        if !is_referenced(schema, table) || self.is_visited(key) {
            return Ok(());
        }
        self.visit_count += 1;
        if is_root
            || has_several_references(table)
            || self.visit_count.is_multiple_of(SAMPLING_INTERVAL)
        {
            self.visited.insert(xxh3_128(key));
        }
        self.scans.push_record(schema, table, key)
    }
}

/// Whether one record of `table` can reference more than one record.
fn has_several_references(table: &Table) -> bool {
    let indexes = table.indexes.iter();
    let mut foreign_keys = indexes.filter(|index| index.definition.spec.kind.is_foreign_key());
    foreign_keys.next().is_some_and(|index| index.get_fan_out_column().is_some())
        || foreign_keys.next().is_some()
}
