//! Semi-join reduction: replaces a test of related records with the keys that pass it.
//!
//! "Articles whose author is called Ada" then reads Ada's articles from the reference's index,
//! instead of looking up the author of every article.

use std::sync::Arc;

use futures_util::future::{BoxFuture, try_join_all};

use super::bound_query::{BoundQuery, BoundRelation};
use super::execute::driver::{Execution, ScanLimits, ScanRow};
use super::planner::{Output, PlanChoice, PlanRequest};
use crate::codec::key_bounds::Boundary;
use crate::error::Result;
use crate::expression::bound_predicate::{BoundPredicate, BoundTest};
use crate::expression::interval_set::IntervalSet;
use crate::expression::predicate::RelationDirection;
use crate::storage::key_range::KeyRange;

/// With more matching records than this, the test stays a semi-join.
const MAX_REDUCED_ROWS: usize = 1000;
const MAX_SCANNED_ENTRIES: usize = 4 * MAX_REDUCED_ROWS;

/// The predicate of `query`, with each required relation that few records satisfy reduced.
pub(super) fn reduce_relations<'r>(
    tx: &'r kv_core::ReadTx,
    query: &'r Arc<BoundQuery<'_>>,
) -> BoxFuture<'r, Result<BoundPredicate>> {
    Box::pin(async move {
        let request = PlanRequest::new(Output::Keys, usize::MAX);
        // A few records that are known by key cost less to test than a subquery does to run.
        if query.relations.is_empty()
            || PlanChoice::new(query.clone(), query.predicate.clone(), None, request)?
                .has_lookup_candidate()
        {
            return Ok(query.predicate.clone());
        }
        let mut reductions = Vec::new();
        for conjunct in query.predicate.get_conjuncts() {
            reductions.push(reduce_conjunct(tx, query, conjunct));
        }
        Ok(BoundPredicate::combine(try_join_all(reductions).await?, true))
    })
}

async fn reduce_conjunct(
    tx: &kv_core::ReadTx,
    query: &BoundQuery<'_>,
    conjunct: &BoundPredicate,
) -> Result<BoundPredicate> {
    if let BoundPredicate::Test { test: BoundTest::Relation(relation), is_negated: false } =
        conjunct
        && let relation = &query.relations[*relation]
        && let Some(slot) = relation.joined_slot
        && let Some(keys) = find_joined_keys(tx, relation).await?
    {
        return Ok(query.require_values(slot, keys));
    }
    Ok(conjunct.clone())
}

/// The primary keys of the targets in all the pairs that satisfy the relation, if those are few.
async fn find_joined_keys(
    tx: &kv_core::ReadTx,
    relation: &BoundRelation<'_>,
) -> Result<Option<IntervalSet>> {
    let is_to_target = relation.direction == RelationDirection::ToTarget;
    let request =
        PlanRequest::new(if is_to_target { Output::Keys } else { Output::Values }, usize::MAX);
    let choice = PlanChoice::new(
        relation.query.clone(),
        reduce_relations(tx, &relation.query).await?,
        None,
        request,
    )?;
    if !choice.has_selective_candidate() {
        return Ok(None);
    }
    let plan = choice.choose_by_rank()?;
    let limits = ScanLimits {
        entry_count: MAX_SCANNED_ENTRIES,
        ..ScanLimits::for_rows(MAX_REDUCED_ROWS + 1)
    };
    let (mut execution, mut keys) =
        (Execution::new(tx, &plan, &KeyRange::default(), limits), Vec::<Boundary>::new());
    let mut collect_keys = |row: ScanRow<'_>| {
        match is_to_target {
            true => keys.push(plan.table.get_primary_key(row.key).into()),
            false => relation
                .reference
                .for_each_target(row.key, row.value, |key| keys.push(key.into()))?,
        }
        Ok(true)
    };
    while let Some(batch) = execution.next_batch().await? {
        execution.visit_rows(batch, &mut collect_keys)?;
    }
    Ok(execution.into_boundary().is_none().then(|| IntervalSet::from_points(keys)))
}
