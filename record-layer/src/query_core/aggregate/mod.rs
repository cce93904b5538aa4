//! Counts, sums, minimums, maximums and averages: from stored aggregates, or else from the rows.

mod accumulator;
mod float_sum;
mod grouping;
pub(crate) mod stored;

use smallvec::SmallVec;

use self::grouping::accumulate;
use self::stored::StoredAggregates;
use super::bound_query::BoundQuery;
use super::logical::{LogicalQuery, OrderTerm};
use super::plan::Plan;
use super::planner::{Output, PlanRequest};
use super::run::{QueryRun, plan_bound};
use crate::codec::row::Encoder;
use crate::context::ReadContext;
use crate::error::Result;
use crate::expression::key::Column;
use crate::expression::predicate::{FieldPath, FieldTest, LogicalPredicate};
use crate::index::maintainer::AggregateFunction;
use crate::types::value::Value;

/// One aggregate. A count without a path counts records, and with one the values that are not `None`.
#[derive(Clone, Debug)]
pub(crate) struct AggregateTerm {
    pub function: AggregateFunction,
    pub path: Option<FieldPath>,
}

pub(crate) struct AggregateGroup {
    /// The group's columns, encoded as this client's fields.
    pub key: Vec<u8>,
    /// One for each term. `None` is the minimum, maximum or average of no values.
    pub values: SmallVec<Option<Value<'static>>, 2>,
}

/// A term's function, and the slot of its column.
type BoundTerm = (AggregateFunction, Option<usize>);

struct AggregateQuery<'p> {
    query: BoundQuery<'p>,
    group_slots: Vec<usize>,
    terms: Vec<BoundTerm>,
}

enum AggregatePlan<'p> {
    Stored(StoredAggregates<'p>),
    Rows(Box<Plan<'p>>, Vec<usize>, Vec<BoundTerm>),
}

/// The groups of the results of `query` by the fields at `group_paths`, in their order. Without
/// such fields there is exactly one.
pub(crate) async fn aggregate(
    context: &ReadContext,
    query: &LogicalQuery<'_>,
    group_paths: &[FieldPath],
    terms: &[AggregateTerm],
) -> Result<Vec<AggregateGroup>> {
    let first_value = find_first_value(query, group_paths, terms);
    let query = first_value.as_ref().unwrap_or(query);
    match plan_aggregate(context, query, group_paths, terms, first_value.is_some()).await? {
        AggregatePlan::Stored(stored) => stored.read(context.raw()).await,
        AggregatePlan::Rows(plan, group_slots, terms) => {
            accumulate(&QueryRun::from_plan(context, query, *plan), &group_slots, &terms).await
        }
    }
}

/// The plan that [`aggregate`] would have.
pub(crate) async fn explain_aggregate(
    context: &ReadContext,
    query: &LogicalQuery<'_>,
    group_paths: &[FieldPath],
    terms: &[AggregateTerm],
) -> Result<String> {
    let first_value = find_first_value(query, group_paths, terms);
    Ok(
        match plan_aggregate(
            context,
            first_value.as_ref().unwrap_or(query),
            group_paths,
            terms,
            first_value.is_some(),
        )
        .await?
        {
            AggregatePlan::Stored(stored) => stored.to_string(),
            AggregatePlan::Rows(plan, ..) => {
                format!("Aggregate\n  {}", plan.to_string().replace('\n', "\n  "))
            }
        },
    )
}

/// For a lone minimum or maximum, the query for the one record that has it, which an index can find.
fn find_first_value<'q>(
    query: &LogicalQuery<'q>,
    group_paths: &[FieldPath],
    terms: &[AggregateTerm],
) -> Option<LogicalQuery<'q>> {
    let (
        [],
        [
            AggregateTerm {
                function: function @ (AggregateFunction::Min | AggregateFunction::Max),
                path: Some(path),
            },
        ],
    ) = (group_paths, terms)
    else {
        return None;
    };
    let mut first_value =
        query.limit.is_none().then(|| query.clone()).filter(|query| query.get_offset() == 0)?;
    first_value
        .add_predicate(LogicalPredicate::from_test(path.clone(), Ok(FieldTest::IsNone)).negate());
    let term = OrderTerm { path: path.clone(), is_descending: *function == AggregateFunction::Max };
    first_value.update_criteria(|criteria| criteria.order = vec![term]);
    first_value.set_limit(1);
    Some(first_value)
}

async fn plan_aggregate<'p>(
    context: &'p ReadContext,
    query: &'p LogicalQuery<'p>,
    group_paths: &[FieldPath],
    terms: &[AggregateTerm],
    is_first_value: bool,
) -> Result<AggregatePlan<'p>> {
    let paths = Vec::from_iter(
        group_paths
            .iter()
            .chain(terms.iter().filter_map(|term| term.path.as_ref()))
            .map(|path| &path[..]),
    );
    let mut bound = BoundQuery::new(&context.schema, query, &paths)?;
    let (group_slots, mut slots) = (
        bound.aggregated_slots[..group_paths.len()].to_vec(),
        bound.aggregated_slots[group_paths.len()..].iter(),
    );
    let terms = Vec::from_iter(
        terms
            .iter()
            .map(|term| (term.function, term.path.as_ref().and_then(|_| slots.next().copied()))),
    );
    let is_whole = query.limit.is_none() && query.get_offset() == 0;
    // Which records are read matters only if some are left out, and not for their number.
    if is_whole || paths.is_empty() {
        bound.order.clear();
    }
    let aggregated = AggregateQuery { query: bound, group_slots, terms };
    if (is_whole || is_first_value)
        && query.row_filters.is_empty()
        && let Some(stored) = StoredAggregates::find(&aggregated)?
    {
        return Ok(AggregatePlan::Stored(stored));
    }
    let AggregateQuery { query: bound, group_slots, terms } = aggregated;
    let request = PlanRequest::for_query(query, Output::Keys);
    let plan = plan_bound(context, bound, request).await?;
    Ok(AggregatePlan::Rows(Box::new(plan), group_slots, terms))
}

/// The `elements` of a group as this client's fields.
fn encode_group(columns: &[Column], mut elements: &[u8]) -> Result<Vec<u8>> {
    Encoder::collect(|out| {
        columns.iter().try_for_each(|column| {
            column.codec.write(column.codec.unpack(&mut elements)?.as_ref(), out)
        })
    })
}
