//! The matches of the query of a `delete_all`, which its own deletions must not change.

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_128;

use crate::context::ReadContext;
use crate::error::Result;
use crate::jobs::JobContext;
use crate::metadata::schema::Schema;
use crate::query_core::continuation::Continuation;
use crate::query_core::execute::driver::{ScanLimits, ScanRow};
use crate::query_core::logical::LogicalQuery;
use crate::query_core::membership::MembershipTest;
use crate::query_core::outline::QueryOutline;
use crate::query_core::planner::Output;
use crate::query_core::run::QueryRun;
use crate::storage::key_range::KeyRange;
use crate::write::delete_graph::StoredRecord;
use crate::write::referrers::is_referenced;

/// The number of matches that one transaction skips or collects.
const SCAN_BATCH_SIZE: usize = 50_000;

pub(super) struct Selection<'q> {
    query: LogicalQuery<'q>,
    /// Where to read the first batch, unless there are no matches. If the range is bounded, it
    /// replaces the query's offset and limit, which deleting matches out of order would move.
    pub start: Option<Continuation>,
    /// The key hashes of the initial matches of a query with relations. Deleting one match could
    /// otherwise make another record match, such as the parent of a deleted leaf.
    initial_matches: Option<HashSet<u128>>,
}

impl<'q> Selection<'q> {
    pub async fn new(job: &JobContext<'_>, query: &LogicalQuery<'q>) -> Result<Self> {
        let start = Some(Continuation::default());
        let mut selection = Self { query: query.clone(), start, initial_matches: None };
        let schema = job.store.read_schema().await?;
        if !is_referenced(&schema, schema.resolve_table(query.table)?) {
            return Ok(selection);
        }
        if query.limit.is_some() || query.get_offset() > 0 {
            selection.query.limit = None;
            selection.query.update_criteria(|criteria| criteria.offset = 0);
            selection.start = selection.resolve_range(job, &schema, query).await?;
        }
        if MembershipTest::new(&schema, query)?.has_relations() {
            let mut hashes = HashSet::default();
            selection
                .scan_matches(job, selection.start.clone(), usize::MAX, Some(&mut hashes))
                .await?;
            selection.initial_matches = Some(hashes);
        }
        Ok(selection)
    }

    /// The continuation that reads the matches within the offset and limit of `query`.
    async fn resolve_range(
        &self,
        job: &JobContext<'_>,
        schema: &Schema,
        query: &LogicalQuery<'_>,
    ) -> Result<Option<Continuation>> {
        let outline = QueryOutline::new(schema, query)?;
        let first = (query.limit != Some(0)).then(|| outline.continue_within(KeyRange::default()));
        let start = self.scan_matches(job, first, query.get_offset(), None).await?;
        let Some(limit) = query.limit else { return Ok(start) };
        Ok(match (self.scan_matches(job, start.clone(), limit, None).await?, start) {
            (Some(rest), Some(start)) => {
                let end = rest.range.get_start(outline.is_reversed).to_vec();
                Some(outline.continue_within(start.range.resume_from(end, !outline.is_reversed)))
            }
            (_, start) => start,
        })
    }

    /// Reads `count` matches from `next`, adds their key hashes to `hashes`, and returns the
    /// continuation after them.
    async fn scan_matches(
        &self,
        job: &JobContext<'_>,
        mut next: Option<Continuation>,
        mut count: usize,
        mut hashes: Option<&mut HashSet<u128>>,
    ) -> Result<Option<Continuation>> {
        while let Some(from) = next.as_ref().filter(|_| count > 0) {
            let limits = ScanLimits::for_rows(count.min(SCAN_BATCH_SIZE)).bound_to_transaction();
            let read = job.store.retry_read(|tx| async move {
                let mut batch = Vec::new();
                let mut visit = |row: ScanRow<'_>| {
                    batch.push(xxh3_128(row.key));
                    Ok(true)
                };
                let scan = QueryRun::prepare(&tx, &self.query, from, limits, Output::Keys).await?;
                let continuation = scan.visit_rows(&mut visit).await?;
                Result::<_>::Ok((batch, continuation))
            });
            let (batch, continuation) = read.await?;
            (count, next) = (count - batch.len(), continuation);
            hashes.iter_mut().for_each(|hashes| hashes.extend(&batch));
        }
        Ok(next)
    }

    fn was_initial_match(&self, key: &[u8]) -> bool {
        self.initial_matches.as_ref().is_none_or(|hashes| hashes.contains(&xxh3_128(key)))
    }

    /// One batch of matches, and the continuation after it.
    pub async fn read_matches<'t>(
        &self,
        tx: &'t ReadContext,
        from: &Continuation,
        limits: ScanLimits,
    ) -> Result<(Vec<StoredRecord<'t>>, Option<Continuation>)> {
        let table = tx.schema.resolve_table(self.query.table)?;
        let scan = QueryRun::prepare(tx, &self.query, from, limits, Output::Values).await?;
        let (rows, continuation) = scan.read_rows().await?;
        let rows = rows.into_shared().filter(|(key, _)| self.was_initial_match(key));
        Ok((rows.map(|(key, value)| StoredRecord { table, key, value }).collect(), continuation))
    }

    pub fn bind<'t>(&'t self, schema: &'t Schema) -> Result<BoundSelection<'t>> {
        Ok(BoundSelection {
            selection: self,
            test: MembershipTest::new(schema, &self.query)?,
            outline: QueryOutline::new(schema, &self.query)?,
        })
    }
}

/// A [`Selection`] compiled against the schema of one transaction.
pub(super) struct BoundSelection<'t> {
    selection: &'t Selection<'t>,
    test: MembershipTest<'t>,
    outline: QueryOutline<'t>,
}

impl BoundSelection<'_> {
    pub async fn contains(&self, tx: &ReadContext, record: &StoredRecord<'_>) -> Result<bool> {
        let StoredRecord { table, key, value } = record;
        let Some(Continuation { range, .. }) = &self.selection.start else { return Ok(false) };
        Ok(table.definition.id == self.test.table.definition.id
            && self.selection.was_initial_match(key)
            && (range.is_unbounded()
                || self.outline.find_position(key, value)?.is_some_and(|at| range.contains(&at)))
            && self.test.is_match(tx.raw(), key, value).await?)
    }
}
