//! Reads the records that are related to a batch of rows, in round trips that the rows share.

use std::sync::Arc;

use foldhash::HashSet;
use futures_util::future::try_join_all;
use kv_core::Pairs;

use super::MAX_BATCH_ROWS;
use super::batch::RowBatch;
use super::driver::{Execution, ScanLimits};
use crate::codec::key::split_elements;
use crate::error::Result;
use crate::expression::bound_predicate::BoundPredicate;
use crate::expression::interval_set::IntervalSet;
use crate::query_core::bound_query::{BoundQuery, BoundReference, BoundRelation};
use crate::query_core::index_ranges::IndexRanges;
use crate::query_core::plan::{OrderId, Plan, PlanNode, PlannedQuery};
use crate::query_core::planner::{Output, PlanChoice, PlanRequest};
use crate::storage::key_range::KeyRange;

impl<'p> BoundRelation<'p> {
    /// The keys and values of the query's results among those that reference the target with the
    /// primary key `target`, up to `limit`.
    pub(super) async fn read_sources(
        &self,
        tx: &kv_core::ReadTx,
        target: &[u8],
        output: Output,
        limit: usize,
    ) -> Result<Pairs> {
        let (query, mut rest) = (&self.query, target);
        let mut conjuncts = vec![query.predicate.clone()];
        for &slot in &self.reference_slots {
            let element;
            (element, rest) = split_elements(rest, 1)?;
            conjuncts.push(query.require_values(slot, IntervalSet::from_point(element)));
        }
        let limits = ScanLimits {
            skip_count: query.logical.get_offset(),
            first_lookup_count: MAX_BATCH_ROWS,
            ..ScanLimits::for_rows(limit.min(query.logical.get_limit()))
        };
        let request = PlanRequest::new(output, limits.row_count.saturating_add(limits.skip_count));
        let mut choice = PlanChoice::new(
            query.clone(),
            BoundPredicate::combine(conjuncts, true),
            None,
            request,
        )?;
        choice.prefer_slots(&self.reference_slots);
        read_all(tx, &choice.choose_by_rank()?, limits).await
    }
}

/// Those of the records at `keys` that exist and satisfy the predicate of `query`.
pub(crate) async fn filter_keys(
    tx: &kv_core::ReadTx,
    query: &Arc<BoundQuery<'_>>,
    keys: &Pairs,
) -> Result<HashSet<Vec<u8>>> {
    let mut ranges = IndexRanges::new(query.table, None);
    ranges.prefixes = keys.iter().map(|(key, _)| key.into()).collect();
    ranges.prefixes.sort_unstable();
    ranges.prefixes.dedup();
    ranges.are_points = true;
    let conjuncts = query.predicate.get_conjuncts().to_vec();
    let root = PlanNode::SemiJoin {
        input: Box::new(PlanNode::Fetch(Box::new(PlanNode::Scan(ranges)))),
        conjuncts: (0..conjuncts.len()).collect(),
    };
    let planned = PlannedQuery {
        query: query.clone(),
        conjuncts,
        order: OrderId::Requested,
        choice_key: None,
    };
    let plan = Plan { table: query.table, root, is_reversed: false, planned: Some(planned) };
    Ok(read_all(tx, &plan, ScanLimits::for_rows(usize::MAX))
        .await?
        .iter()
        .map(|(key, _)| key.to_vec())
        .collect())
}

impl BoundQuery<'_> {
    /// The predicate that the column in `slot`, or one of its elements, is among `values`.
    pub fn require_values(&self, slot: usize, values: IntervalSet) -> BoundPredicate {
        match self.columns[slot].is_each() {
            true => BoundPredicate::from_elements(slot, values),
            false => BoundPredicate::from_values(slot, values),
        }
    }
}

impl BoundReference<'_> {
    /// The keys of the targets of all the selected records of `batch`, and how many each has.
    pub(super) fn list_targets(&self, batch: &RowBatch<'_>) -> Result<(Pairs, Vec<usize>)> {
        let (mut keys, mut counts) = (Pairs::default(), Vec::with_capacity(batch.selection.len()));
        for row in batch.iter_rows() {
            let ((key, value), start) = (batch.get_record(row), keys.len());
            self.for_each_target(key, value, |target| {
                keys.push_joined(&[&self.target.prefix, target], &[])
            })?;
            counts.push(keys.len() - start);
        }
        Ok((keys, counts))
    }
}

/// [`BoundRelation::read_sources`] for each selected record of `batch`, all at once.
pub(super) async fn read_sources_of_batch(
    tx: &kv_core::ReadTx,
    relation: &BoundRelation<'_>,
    batch: &RowBatch<'_>,
    (output, limit): (Output, usize),
) -> Result<Vec<Pairs>> {
    let mut reads = Vec::with_capacity(batch.selection.len());
    for row in batch.iter_rows() {
        reads.push(Box::pin(relation.read_sources(
            tx,
            relation.reference.target.get_primary_key(batch.get_record(row).0),
            output,
            limit,
        )));
    }
    try_join_all(reads).await
}

/// The keys and values of all the results of `plan`.
pub(crate) async fn read_all(
    tx: &kv_core::ReadTx,
    plan: &Plan<'_>,
    limits: ScanLimits,
) -> Result<Pairs> {
    let (mut execution, mut rows) =
        (Execution::new(tx, plan, &KeyRange::default(), limits), Pairs::default());
    while let Some(batch) = execution.next_batch().await? {
        execution.append_rows(batch, &mut rows)?;
    }
    Ok(rows)
}
