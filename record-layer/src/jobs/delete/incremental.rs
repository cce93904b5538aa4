//! Deletes one match and its transitive referrers in several transactions, referrers first.
//!
//! Each transaction traverses a bounded part of the references from a *start record*, and deletes
//! the records whose referrers it has seen in full. If there are none, the deepest record becomes the
//! next start record. Only the stack of start records outlives a transaction, so a record is deleted
//! for the references that it has at that time.
//!
//! No part of a cycle can be deleted alone, so a start record on one is traversed up to the limits
//! of a transaction.

use std::time::Duration;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use kv_core::Bytes;

use super::matcher::{BoundMatcher, Matcher, OwnerSearch, RecordSnapshot, load_record};
use super::{MAX_REFERRER_BYTES, TRAVERSAL_TIME_LIMIT};
use crate::context::WriteContext;
use crate::error::{Error, ErrorKind, Result, error};
use crate::jobs::JobContext;
use crate::jobs::batch::BatchCommitter;
use crate::limits;
use crate::metadata::table::Table;
use crate::write::delete_graph::{DeleteGraph, StoredRecord};
use crate::write::referrers::{MAX_PAGE_SIZE, find_table};

/// The number of references that a transaction follows at the smallest batch size.
const MIN_REFERENCES: usize = 8;

/// How many ancestors of a start record each transaction reads, to confirm that a writer has not
/// moved it out of the cascade.
const MAX_CHECKED_ANCESTORS: usize = 64;

const CYCLE_TIME_LIMIT: Duration = Duration::from_secs(3);

enum StepOutcome {
    Deleted {
        match_count: u64,
        includes_root: bool,
    },
    /// The record had too many index entries to be deleted, and now has fewer.
    Truncated {
        record: RecordSnapshot,
        is_match: bool,
    },
    /// The root no longer exists or matches.
    Finished,
    /// The start record no longer exists, or has left the cascade.
    Ascend,
    /// The referrers of the record at `key` must be deleted first.
    Descend {
        key: Bytes,
    },
    /// The start record at this index of the stack is on a cycle.
    Cycle {
        stack_index: usize,
    },
}

/// The keys of the start records from the root down, and whether each is on a cycle.
type StartStack = IndexMap<Bytes, bool, RandomState>;

pub(super) async fn delete_with_referrers(
    job: &JobContext<'_>,
    matcher: &mut Matcher<'_>,
    root: RecordSnapshot,
) -> Result<()> {
    matcher.pin_record(&root, true);
    let (mut stack, mut committer) =
        (StartStack::from_iter([(root.key, false)]), BatchCommitter::new(job));
    // The start records whose cycle was traversed to the limit since the last deletion.
    let mut exhausted = HashSet::default();
    while let Some((start_key, &is_on_cycle)) = stack.last() {
        let (shared_matcher, shared_stack) = (&*matcher, &stack);
        let outcome = committer.commit(|tx, batch_limits| async move {
            let (matcher, stack) = (shared_matcher.bind(&tx)?, shared_stack);
            Step { job, matcher, stack, start_key, is_on_cycle }
                .run(&tx, batch_limits.record_count)
                .await
        });
        match outcome.await? {
            StepOutcome::Deleted { match_count, includes_root } => {
                exhausted.clear();
                job.advance(match_count).await;
                if includes_root {
                    break;
                }
            }
            StepOutcome::Truncated { record, is_match } => {
                // Truncation can remove the reference through which the record was reached.
                matcher.pin_record(&record, is_match);
                stack.entry(record.key).or_insert(false);
                job.advance(0).await;
            }
            StepOutcome::Finished => break,
            StepOutcome::Ascend => _ = stack.pop(),
            StepOutcome::Descend { key } => {
                exhausted.extend(is_on_cycle.then(|| start_key.clone()));
                stack.insert(key, false);
            }
            StepOutcome::Cycle { stack_index } => {
                exhausted.extend(is_on_cycle.then(|| start_key.clone()));
                stack.truncate(stack_index + 1);
                let (key, is_on_cycle) = stack.last_mut().expect("the index is in the stack");
                if exhausted.contains(key) {
                    let schema = job.store.read_schema().await?;
                    let table = find_table(&schema, key)?;
                    return Err(create_cycle_error(table, key));
                }
                *is_on_cycle = true;
            }
        }
    }
    matcher.clear_pins();
    Ok(())
}

fn create_cycle_error(table: &Table, key: &[u8]) -> Error {
    let record = table.describe(table.get_primary_key(key));
    error!(
        TooLarge for table,
        "{record} is on a cycle of references that is too large for one transaction, and no part \
         of a cycle can be deleted alone; remove one of its references first"
    )
}

/// One transaction.
struct Step<'a> {
    job: &'a JobContext<'a>,
    matcher: BoundMatcher<'a>,
    stack: &'a StartStack,
    start_key: &'a Bytes,
    is_on_cycle: bool,
}

impl Step<'_> {
    async fn run(&self, tx: &WriteContext, batch_size: usize) -> Result<StepOutcome> {
        let (root_key, _) = self.stack.first().expect("the stack holds the start record");
        match load_record(tx, root_key).await? {
            Some(root) if self.matcher.is_match(&root).await? => {}
            _ => return Ok(StepOutcome::Finished),
        }
        let owner = self.matcher.find_owner(self.start_key, &|_| false, MAX_CHECKED_ANCESTORS);
        if let OwnerSearch::NotFound = owner.await? {
            return Ok(StepOutcome::Ascend);
        }
        let Some(start) = load_record(tx, self.start_key).await? else {
            return Ok(StepOutcome::Ascend);
        };
        let mut graph = DeleteGraph::new(tx.raw(), &tx.schema);
        graph.add_record(start)?;
        let (max_bytes, time_limit) = match self.is_on_cycle {
            true => (limits::CASCADE_BYTES, CYCLE_TIME_LIMIT),
            false => (graph.get_record_bytes() + MAX_REFERRER_BYTES, TRAVERSAL_TIME_LIMIT),
        };
        let (mut max_references, deadline) =
            (batch_size.max(MIN_REFERENCES), self.job.now() + time_limit);
        loop {
            let has_capacity =
                self.traverse(&mut graph, max_references, max_bytes, deadline).await?;
            let components = graph.list_deletable_components();
            if !components.is_empty() {
                return self.delete_components(tx, components, batch_size).await;
            }
            if !self.is_on_cycle || !has_capacity {
                return Ok(self.choose_next_start(&graph));
            }
            max_references *= 2;
        }
    }

    /// Extends `graph` to `max_references`. Returns false if another limit stopped it.
    async fn traverse(
        &self,
        graph: &mut DeleteGraph<'_>,
        max_references: usize,
        max_bytes: usize,
        deadline: Duration,
    ) -> Result<bool> {
        // A page leaves room for following the references to the records in it.
        let page_size = (max_references / 4).min(MAX_PAGE_SIZE);
        while !graph.is_complete() && graph.count_references() < max_references {
            let references = graph.read_page(page_size, page_size / 4).await?;
            let is_reached = |key: &[u8]| graph.contains_key(key);
            self.matcher.find_owners(&references, &is_reached).await?;
            graph.add_references(&references, max_bytes).await?;
            let is_late = self.job.now() >= deadline && graph.list_records().len() > 1;
            if is_late || graph.get_record_bytes() >= max_bytes || graph.is_too_large() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Decides how to continue when `graph` has no deletable record.
    fn choose_next_start(&self, graph: &DeleteGraph<'_>) -> StepOutcome {
        let start_index = self.stack.len() - 1;
        let on_stack =
            graph.list_records().filter_map(|record| self.stack.get_index_of(&record.key));
        let stack_index = on_stack.min().unwrap_or(start_index);
        match graph.find_deepest_incomplete() {
            Some(record) if stack_index == start_index && record.key != self.start_key => {
                StepOutcome::Descend { key: record.key.clone() }
            }
            _ => StepOutcome::Cycle { stack_index },
        }
    }

    /// Deletes the first component, and further ones up to `batch_size` records.
    async fn delete_components(
        &self,
        tx: &WriteContext,
        components: Vec<Vec<&StoredRecord<'_>>>,
        batch_size: usize,
    ) -> Result<StepOutcome> {
        let mut components = components.into_iter();
        let mut records = components.next().expect("the caller found a component");
        let is_cycle = records.len() > 1;
        let mut match_count = 0;
        for &record in &records {
            let is_match = self.matcher.is_match(record).await?;
            if let Some(value) = tx.truncate_oversized_record(record).await? {
                let truncated = StoredRecord { value: value.into(), ..record.clone() };
                return Ok(StepOutcome::Truncated {
                    record: RecordSnapshot::new(&truncated),
                    is_match,
                });
            }
            match_count += u64::from(is_match);
        }
        let first_length = records.len();
        for component in components {
            if records.len() + component.len() > batch_size {
                break;
            }
            records.extend(component);
        }
        match_count += self.matcher.count_matches(&records[first_length..]).await?;
        let includes_root =
            records.iter().any(|record| self.stack.get_index_of(&record.key) == Some(0));
        match tx.delete_records(&records).await {
            Err(error) if is_cycle && error.kind() == ErrorKind::TooLarge => {
                Err(create_cycle_error(records[0].table, &records[0].key))
            }
            result => result.map(|()| StepOutcome::Deleted { match_count, includes_root }),
        }
    }
}
