//! Turns a logical query into a plan.
//!
//! A query that names its indexes has one plan (`named`), and one that an index answers exactly has
//! an obvious one (`trivial`). For any other, `access_path` lists the ways to find its matches, `order` says which of them need a sort, `candidate` completes each with
//! filters and fetches, and `cost` picks one, with `statistics` if it has to. Every candidate tests
//! all that its ranges do not prove, so the choice changes speed and never results.

mod access_path;
mod candidate;
mod cost;
pub(crate) mod named;
pub(crate) mod order;
mod statistics;
pub(crate) mod trivial;

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::access_path::{Conjuncts, list_access_paths};
use self::candidate::Candidate;
use self::cost::{choose_by_cost, choose_by_rank, prune_candidates};
use self::order::{ResultOrder, SortNeed};
use super::bound_query::BoundQuery;
use super::logical::LogicalQuery;
use super::plan::{OrderId, Plan, PlannedQuery};
use crate::context::ReadContext;
use crate::error::{Result, error};
use crate::expression::bound_predicate::BoundPredicate;
use crate::storage::key_range::KeyRange;

/// What the caller reads from each result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Output {
    /// Its key, and the columns that the query aggregates.
    Keys,
    /// Also the value of the query's projection.
    Values,
}

/// What a plan is for.
#[derive(Clone, Copy)]
pub(crate) struct PlanRequest<'r> {
    pub output: Output,
    /// How many matches will be read, those of the offset included.
    pub row_goal: usize,
    /// The order that results must have, and the positions that remain.
    pub resume: Option<(OrderId, &'r KeyRange)>,
    /// Whether to choose by the data as it is now, and not as a cached choice found it.
    pub refreshes_statistics: bool,
}

impl PlanRequest<'_> {
    #[inline]
    pub fn new(output: Output, row_goal: usize) -> Self {
        Self { output, row_goal, resume: None, refreshes_statistics: false }
    }

    /// A request for all the results of `query`.
    #[inline]
    pub fn for_query(query: &LogicalQuery<'_>, output: Output) -> Self {
        Self::new(output, query.get_limit().saturating_add(query.get_offset()))
    }
}

/// The candidates for one query, of which one becomes its plan.
pub(crate) struct PlanChoice<'p> {
    query: Arc<BoundQuery<'p>>,
    conjuncts: Conjuncts,
    candidates: Vec<Candidate<'p>>,
    /// The order of a sort, and whether no other will do.
    order: (ResultOrder, bool),
    output: Output,
    has_limit: bool,
}

impl<'p> PlanChoice<'p> {
    /// The candidates for the records that satisfy `predicate`, which is over the query's columns.
    pub fn new(
        query: Arc<BoundQuery<'p>>,
        predicate: BoundPredicate,
        required: Option<ResultOrder>,
        request: PlanRequest<'_>,
    ) -> Result<Self> {
        let resume_predicate = required
            .as_ref()
            .zip(request.resume)
            .and_then(|(order, (_, range))| order.get_resume_predicate(range));
        let mut conjuncts = Conjuncts::new(match resume_predicate {
            Some(resume_predicate) => BoundPredicate::combine([predicate, resume_predicate], true),
            None => predicate,
        });
        let order = required
            .map_or_else(|| (ResultOrder::from_query(&query), false), |order| (order, true));
        // A continuation may have the order of any index.
        let needs_records = request.output == Output::Values
            && query.logical.yields_records()
            && !matches!(order.0.id, OrderId::Index { .. });
        let paths = list_access_paths(&query, &mut conjuncts, needs_records)?.into_iter();
        let mut candidates = Vec::from_iter(paths.map(|path| {
            Candidate::new(&query, &conjuncts, path, (&order.0, order.1), request.output)
        }));
        // The index that gave a continuation its order goes on, if it still can.
        if matches!(order.0.id, OrderId::Index { .. })
            && candidates.iter().any(|candidate| candidate.fit.sort == SortNeed::None)
        {
            candidates.retain(|candidate| candidate.fit.sort == SortNeed::None);
        }
        Ok(Self {
            query,
            conjuncts,
            candidates,
            order,
            output: request.output,
            has_limit: request.row_goal < usize::MAX,
        })
    }

    /// Whether some candidate reads only a few of the records, by equality or a bounded range.
    pub fn has_selective_candidate(&self) -> bool {
        self.candidates.iter().any(|candidate| candidate.path.is_selective)
    }

    /// Whether some candidate only looks up whole keys.
    pub fn has_lookup_candidate(&self) -> bool {
        self.candidates.iter().any(|candidate| candidate.path.get_point_count().is_some())
    }

    /// Keeps the candidates that narrow by each of the columns in `slots`, if there are any.
    pub fn prefer_slots(&mut self, slots: &[usize]) {
        let narrows = |candidate: &Candidate<'_>, slot: usize| {
            candidate.path.used.iter().any(|&conjunct| {
                !self.conjuncts.all[conjunct].check_leaves(&mut |own| own != slot, &mut |_| true)
            })
        };
        let narrows_all =
            |candidate: &Candidate<'_>| slots.iter().all(|&slot| narrows(candidate, slot));
        if self.candidates.iter().any(narrows_all) {
            self.candidates.retain(narrows_all);
        }
    }

    /// The plan of the candidate that looks best without statistics.
    pub fn choose_by_rank(mut self) -> Result<Plan<'p>> {
        prune_candidates(&mut self.candidates, self.has_limit);
        let chosen = choose_by_rank(&self.candidates, self.has_limit);
        self.build(chosen, None)
    }

    /// The plan of the cheapest candidate.
    pub async fn choose_by_cost(
        mut self,
        context: &ReadContext,
        request: PlanRequest<'_>,
    ) -> Result<Plan<'p>> {
        let (query, table) = (&self.query, self.query.table);
        if query.requires_index {
            self.candidates.retain(|candidate| candidate.uses_index(query));
        }
        if self.candidates.is_empty() {
            let (predicate, order) = (
                query.describe_predicate(&query.predicate),
                query.describe_order(&query.order, false),
            );
            return Err(error!(
                InvalidInput for table,
                "the query calls `require_index`, but no ready index of {table} serves the predicate {predicate} or the order ({order}); add an index on one of those fields"
            ));
        }
        prune_candidates(&mut self.candidates, self.has_limit);
        if self.candidates.len() == 1 {
            return self.build(0, None);
        }
        let goal = [
            request.row_goal.saturating_add(1).ilog2().to_le_bytes()[0],
            request.output as u8,
            self.order.1.into(),
        ];
        let key = xxh3_64_with_seed(&goal, query.fingerprint);
        let cached = table.plan_cache.get_choice(key).filter(|_| !request.refreshes_statistics);
        let chosen = match cached.and_then(|identity| {
            self.candidates.iter().position(|candidate| candidate.get_identity() == identity)
        }) {
            Some(chosen) => chosen,
            None => {
                let chosen =
                    Box::pin(choose_by_cost(context, table, &self.candidates, request.row_goal))
                        .await?;
                table.plan_cache.set_choice(key, self.candidates[chosen].get_identity());
                chosen
            }
        };
        self.build(chosen, Some(key))
    }

    fn build(mut self, chosen: usize, choice_key: Option<u64>) -> Result<Plan<'p>> {
        let (root, order, is_reversed) =
            self.candidates.swap_remove(chosen).build(&self.query, self.order, self.output)?;
        let (table, conjuncts) = (self.query.table, self.conjuncts.all);
        Ok(Plan {
            table,
            root,
            is_reversed,
            planned: Some(PlannedQuery { query: self.query, conjuncts, order, choice_key }),
        })
    }
}
