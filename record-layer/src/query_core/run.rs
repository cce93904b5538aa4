//! Plans a logical query and executes it from a continuation.

use std::sync::Arc;

use kv_core::Pairs;

use super::aggregate::{AggregateTerm, aggregate};
use super::bound_query::BoundQuery;
use super::continuation::{Continuation, reject_cursor};
use super::execute::driver::{Execution, RowVisitor, ScanLimits};
use super::execute::point_lookup::PointLookup;
use super::logical::{LogicalQuery, QuerySource};
use super::plan::Plan;
use super::planner::named::plan_named;
use super::planner::order::ResultOrder;
use super::planner::trivial::TrivialScan;
use super::planner::{Output, PlanChoice, PlanRequest};
use super::reduction::reduce_relations;
use crate::context::ReadContext;
use crate::error::Result;
use crate::index::maintainer::AggregateFunction;
use crate::metadata::table::Table;
use crate::storage::key_range::KeyRange;

/// How many bytes of results a batch of a long scan holds if each batch costs a sort of all matches.
const SORTED_BATCH_BYTES: usize = 32 << 20;

pub(crate) struct QueryRun<'p> {
    tx: &'p kv_core::ReadTx,
    from: &'p Continuation,
    /// The caller's, within what remains of the query's own limit and offset.
    limits: ScanLimits,
    remaining_count: usize,
    pub(super) plan: Plan<'p>,
}

impl<'p> QueryRun<'p> {
    #[inline]
    pub async fn prepare(
        context: &'p ReadContext,
        query: &'p LogicalQuery<'p>,
        from: &'p Continuation,
        limits: ScanLimits,
        output: Output,
    ) -> Result<Self> {
        let (limits, remaining_count) = clamp_limits(query, from, limits);
        let resume = from.order.map(|order| (order, &from.range));
        let request = PlanRequest {
            resume,
            ..PlanRequest::new(output, limits.row_count.saturating_add(limits.skip_count))
        };
        let plan = plan_query(context, query, request).await?;
        Ok(Self { tx: context.raw(), from, limits, remaining_count, plan })
    }

    /// A run of all of `query`, for which `plan` was made.
    pub(super) fn from_plan(
        context: &'p ReadContext,
        query: &LogicalQuery<'_>,
        plan: Plan<'p>,
    ) -> Self {
        let (limits, remaining_count) =
            clamp_limits(query, &START, ScanLimits::for_rows(usize::MAX));
        Self { tx: context.raw(), from: &START, limits, remaining_count, plan }
    }

    pub(super) fn start(&self) -> Execution<'_> {
        Execution::new(self.tx, &self.plan, &self.from.range, self.limits)
    }

    /// Offers the rows to `visit` until the limits are reached, and says where to resume.
    pub async fn visit_rows(&self, visit: &mut RowVisitor<'_>) -> Result<Option<Continuation>> {
        let mut execution = self.start();
        while let Some(batch) = execution.next_batch().await? {
            execution.visit_rows(batch, visit)?;
        }
        Ok(self.finish(execution))
    }

    /// The key and value of each row within the limits, and where to resume.
    pub async fn read_rows(&self) -> Result<(Pairs, Option<Continuation>)> {
        self.read_batches(false).await
    }

    /// Like [`Self::read_rows`], for a long scan, to which the limits are only a hint.
    pub(super) async fn read_some_rows(mut self) -> Result<(Pairs, Option<Continuation>)> {
        if self.plan.has_full_sort() {
            self.limits = ScanLimits {
                byte_count: SORTED_BATCH_BYTES,
                skip_count: self.limits.skip_count,
                ..ScanLimits::for_rows(self.remaining_count)
            };
        }
        self.read_batches(!self.plan.has_full_sort()).await
    }

    async fn read_batches(&self, may_stop_early: bool) -> Result<(Pairs, Option<Continuation>)> {
        let (mut execution, mut rows) = (self.start(), Pairs::default());
        while let Some(batch) = execution.next_batch().await? {
            // Such a batch is handed on as it was read, and joining another to it would copy it.
            let is_plain = batch.is_plain() && !batch.selection.is_empty();
            execution.append_rows(batch, &mut rows)?;
            if is_plain && may_stop_early {
                execution.stop();
            }
        }
        Ok((rows, self.finish(execution)))
    }

    fn finish(&self, execution: Execution<'_>) -> Option<Continuation> {
        let yielded_count = execution.consumed_count.saturating_sub(self.limits.skip_count);
        let consumed_count = self.from.consumed_count.saturating_add(execution.consumed_count);
        let boundary =
            execution.into_boundary().filter(|_| yielded_count < self.remaining_count)?;
        Some(self.continue_from(boundary, consumed_count))
    }

    pub fn continue_from(&self, boundary: Vec<u8>, consumed_count: usize) -> Continuation {
        let order = self.plan.planned.as_ref().map(|planned| planned.order);
        Continuation {
            order,
            range: self.from.range.clone().resume_from(boundary, self.plan.is_reversed),
            consumed_count,
        }
    }
}

pub(crate) static START: Continuation = Continuation {
    order: None,
    range: KeyRange { begin: Vec::new(), end: None },
    consumed_count: 0,
};

/// `limits` within what remains of the query's limit and offset, and how many results may follow.
#[inline]
fn clamp_limits(
    query: &LogicalQuery<'_>,
    from: &Continuation,
    limits: ScanLimits,
) -> (ScanLimits, usize) {
    let offset = query.get_offset();
    let remaining_count = query.limit.map_or(usize::MAX, |limit| {
        limit.saturating_sub(from.consumed_count.saturating_sub(offset))
    });
    let (row_count, skip_count) =
        (limits.row_count.min(remaining_count), offset.saturating_sub(from.consumed_count));
    (ScanLimits { row_count, skip_count, ..limits }, remaining_count)
}

#[inline]
async fn plan_query<'p>(
    context: &'p ReadContext,
    query: &'p LogicalQuery<'p>,
    request: PlanRequest<'_>,
) -> Result<Plan<'p>> {
    match &query.source {
        QuerySource::Indexes { node, is_reversed } => plan_named(
            context.schema.resolve_table(query.table)?,
            query,
            (node, *is_reversed),
            request.output,
        ),
        _ => {
            Box::pin(plan_bound(context, BoundQuery::new(&context.schema, query, &[])?, request))
                .await
        }
    }
}

pub(super) async fn plan_bound<'p>(
    context: &'p ReadContext,
    mut query: BoundQuery<'p>,
    request: PlanRequest<'_>,
) -> Result<Plan<'p>> {
    let table = query.table;
    let required = request
        .resume
        .map(|(id, _)| ResultOrder::from_id(&mut query, id)?.ok_or_else(|| reject_cursor(table)))
        .transpose()?;
    let query = Arc::new(query);
    let predicate = match query.relations.is_empty() {
        true => query.predicate.clone(),
        false => reduce_relations(context.raw(), &query).await?,
    };
    PlanChoice::new(query, predicate, required, request)?.choose_by_cost(context, request).await
}

/// Offers all the results of `query` to `visit`, which says whether each counts toward the limit.
#[inline]
pub(crate) async fn visit_all(
    context: &ReadContext,
    table: &Table,
    query: &LogicalQuery<'_>,
    visit: &mut RowVisitor<'_>,
) -> Result<()> {
    let yields_records = query.yields_records() && query.limit != Some(0);
    let trivial = yields_records.then(|| TrivialScan::find(table, query)).flatten();
    let lookup = match (&query.source, &trivial) {
        (_, Some(scan)) => PointLookup::from_trivial_scan(table, scan)?,
        (QuerySource::Indexes { node, .. }, _)
            if yields_records && query.row_filters.is_empty() =>
        {
            PointLookup::from_index_query(table, node)?
        }
        _ => None,
    };
    if let Some(lookup) = lookup {
        return lookup.run(context.raw(), table, visit).await;
    }
    let run = async {
        let plan = match trivial {
            Some(scan) => scan.build_plan(table)?,
            None => {
                plan_query(context, query, PlanRequest::for_query(query, Output::Values)).await?
            }
        };
        QueryRun::from_plan(context, query, plan).visit_rows(visit).await.map(drop)
    };
    Box::pin(run).await
}

/// How many results `query` has. It reads no record that a filter does not need.
pub(crate) async fn count_results(context: &ReadContext, query: &LogicalQuery<'_>) -> Result<u64> {
    if !matches!(query.source, QuerySource::Indexes { .. }) {
        let count = AggregateTerm { function: AggregateFunction::Count, path: None };
        let groups = Box::pin(aggregate(context, query, &[], &[count])).await?;
        let count = groups.first().and_then(|group| group.values[0].as_ref()?.to_integer());
        return Ok(count.unwrap_or(0) as u64);
    }
    let plan = plan_query(context, query, PlanRequest::for_query(query, Output::Keys)).await?;
    Ok(QueryRun::from_plan(context, query, plan).start().count_rows().await? as u64)
}

/// The plan that `query` would have on the data as it is now.
pub(crate) async fn explain_query(
    context: &ReadContext,
    query: &LogicalQuery<'_>,
) -> Result<String> {
    let request = PlanRequest::for_query(query, Output::Values);
    Ok(plan_query(context, query, PlanRequest { refreshes_statistics: true, ..request })
        .await?
        .to_string())
}
