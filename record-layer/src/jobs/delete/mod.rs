//! Deletes the matches of a query and their cascades, in any number of transactions.
//!
//! Matches are deleted in the query's order. A restricting reference blocks one only if the referrer
//! is neither a match nor in the cascade of one. A batch of matches is deleted atomically if it fits
//! with all its transitive referrers. A single match that does not fit is first checked by
//! [`preflight`] and then deleted by [`incremental`]. So no outcome depends on the batch size.

mod incremental;
mod matcher;
mod preflight;
mod selection;

use std::time::Duration;

use self::matcher::{Matcher, RecordSnapshot};
use self::selection::Selection;
use super::batch::{BatchCommitter, BatchLimits};
use super::{JobContext, JobOptions};
use crate::context::WriteContext;
use crate::error::{ErrorKind, Result, error};
use crate::query_core::continuation::Continuation;
use crate::query_core::logical::LogicalQuery;
use crate::store::StoreContext;
use crate::write::delete_graph::{DeleteGraph, StoredRecord};
use crate::write::referrers::{MAX_PAGE_SIZE, is_referenced};

/// The bytes of referrers that one transaction loads, unless they form a cycle.
const MAX_REFERRER_BYTES: usize = 8 << 20;

/// How long one transaction follows references, unless they form a cycle.
const TRAVERSAL_TIME_LIMIT: Duration = Duration::from_secs(1);

enum BatchOutcome {
    Deleted {
        match_count: u64,
        /// How many matches with as many referrers as these fit in a batch.
        max_batch_size: usize,
    },
    /// Nothing was deleted, because this match does not fit in one transaction.
    Oversized(RecordSnapshot),
}

/// Deletes the matches of `query`, whose type is called `name`, and returns their number.
pub(crate) async fn delete_all(
    store: &StoreContext,
    job_options: &JobOptions<'_>,
    name: &str,
    query: &LogicalQuery<'_>,
) -> Result<u64> {
    let job = JobContext::new(store, job_options, format!("delete {name}"));
    let result = Box::pin(delete_matches(&job, query)).await;
    result
        .map(|()| job.get_processed_count())
        .map_err(|error| error.after_committing(job.get_processed_count()))
}

async fn delete_matches(job: &JobContext<'_>, query: &LogicalQuery<'_>) -> Result<()> {
    let selection = &Selection::new(job, query).await?;
    let (mut matcher, mut committer) = (Matcher::new(selection), BatchCommitter::new(job));
    let (mut next, mut max_batch_size, mut is_oversized) =
        (selection.start.clone(), usize::MAX, false);
    while let Some(from) = &next {
        let remaining_count = query.get_limit().saturating_sub(job.get_processed_count() as usize);
        let max_matches = remaining_count.min(if is_oversized { 1 } else { max_batch_size });
        let batch = &Batch { job, selection, matcher: &matcher, from, max_matches, is_oversized };

        let result = committer
            .commit(|tx, batch_limits| async move { batch.delete(&tx, batch_limits).await })
            .await;
        let (outcome, continuation) = match result {
            // `BatchCommitter` has reduced the batch to one match.
            Err(error)
                if !is_oversized
                    && matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::TooOld) =>
            {
                is_oversized = true;
                continue;
            }
            result => result?,
        };
        match outcome {
            BatchOutcome::Deleted { match_count, max_batch_size: size } => {
                max_batch_size = size;
                job.advance(match_count).await;
            }
            BatchOutcome::Oversized(record) => {
                max_batch_size = 1;
                for root in preflight::list_required_matches(job, &matcher, record).await? {
                    incremental::delete_with_referrers(job, &mut matcher, root).await?;
                }
            }
        }
        is_oversized = false;
        next = continuation;
    }
    Ok(())
}

/// The next matches, to be deleted in one transaction.
struct Batch<'a> {
    job: &'a JobContext<'a>,
    matcher: &'a Matcher<'a>,
    selection: &'a Selection<'a>,
    from: &'a Continuation,
    max_matches: usize,
    /// Whether deleting the first match alone has already failed.
    is_oversized: bool,
}

impl Batch<'_> {
    /// Also returns the continuation of the query.
    async fn delete(
        &self,
        tx: &WriteContext,
        batch_limits: BatchLimits<'_>,
    ) -> Result<(BatchOutcome, Option<Continuation>)> {
        let scan_limits = batch_limits.get_scan_limits(self.max_matches);
        let (matches, continuation) =
            self.selection.read_matches(tx, self.from, scan_limits).await?;
        let outcome = match &matches[..] {
            [record] if self.is_oversized => BatchOutcome::Oversized(RecordSnapshot::new(record)),
            [first, ..] if is_referenced(&tx.schema, first.table) => {
                self.delete_with_referrers(tx, &matches).await?
            }
            _ => {
                tx.delete_records(&Vec::from_iter(&matches)).await?;
                BatchOutcome::Deleted {
                    match_count: matches.len() as u64,
                    max_batch_size: usize::MAX,
                }
            }
        };
        Ok((outcome, continuation))
    }

    async fn delete_with_referrers(
        &self,
        tx: &WriteContext,
        matches: &[StoredRecord<'_>],
    ) -> Result<BatchOutcome> {
        let (mut graph, matcher) = (DeleteGraph::new(tx.raw(), &tx.schema), self.matcher.bind(tx)?);
        matches.iter().try_for_each(|record| graph.add_record(record.clone()).map(drop))?;
        let (max_references, match_bytes) =
            (self.job.get_max_batch_size(), graph.get_record_bytes());
        let max_bytes = match_bytes + MAX_REFERRER_BYTES;
        let deadline = self.job.now() + TRAVERSAL_TIME_LIMIT;
        while !graph.is_complete() {
            if graph.count_references() > max_references
                || graph.get_record_bytes() >= max_bytes
                || self.job.now() >= deadline
            {
                return match matches {
                    [record] => Ok(BatchOutcome::Oversized(RecordSnapshot::new(record))),
                    // `BatchCommitter` retries with half as many.
                    _ => Err(error!(TooLarge, "{} records have too many referrers", matches.len())),
                };
            }
            let references = graph.read_page(MAX_PAGE_SIZE.min(max_references), usize::MAX).await?;
            let is_reached = |key: &[u8]| graph.contains_key(key);
            let owners = matcher.find_owners(&references, &is_reached).await?;
            for owner in owners {
                if graph.get_record_bytes() >= max_bytes {
                    return Err(error!(
                        TooLarge,
                        "the referrers exceed {MAX_REFERRER_BYTES} bytes"
                    ));
                }
                graph.add_record(owner.load(tx).await?.expect("this transaction has read it"))?;
            }
            graph.add_references(&references, max_bytes).await?;
        }
        let records = Vec::from_iter(graph.list_records());
        let referrer_count = matcher.count_matches(&records[matches.len()..]).await?;
        tx.delete_records(&records).await?;
        let scale_batch = |used: usize, limit: usize| {
            (matches.len().saturating_mul(limit) / 4 * 3).checked_div(used).unwrap_or(usize::MAX)
        };
        let max_batch_size = scale_batch(graph.count_references(), max_references)
            .min(scale_batch(graph.get_record_bytes() - match_bytes, MAX_REFERRER_BYTES));
        Ok(BatchOutcome::Deleted {
            match_count: matches.len() as u64 + referrer_count,
            max_batch_size: max_batch_size.max(1),
        })
    }
}
