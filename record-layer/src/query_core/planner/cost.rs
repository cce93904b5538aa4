//! Choosing among candidates.
//!
//! Most queries have one candidate that is at least as good as each other on any data. The rest are
//! costed from samples of the very ranges that they would read, which no skew can mislead. Samples
//! deepen only until the cheapest candidate is known.

use futures_util::future::{try_join, try_join_all};

use super::access_path::{AccessPath, AccessSource};
use super::candidate::Candidate;
use super::order::SortNeed;
use super::statistics::{RowCount, SampleDepth, count_rows, estimate_table};
use crate::context::ReadContext;
use crate::error::Result;
use crate::metadata::table::Table;
use crate::query_core::plan::KeySet;

// Costs, in units of reading one index entry in sequence.
const RECORD_SCAN_COST: f64 = 2.0;
const RECORD_LOOKUP_COST: f64 = 12.0;
const SEEK_COST: f64 = 24.0;
const SORT_COST: f64 = 1.0;

/// This few lookups by whole keys cost less than sampling would.
const MAX_UNCOSTED_POINTS: usize = 16;

/// With more ranges than this, an index may cost more than scanning a small table does.
const MAX_UNCOSTED_RANGES: usize = 256;

/// The share of entries that a filter is taken to pass at least.
const MIN_FILTER_SELECTIVITY: f64 = 0.1;

impl Candidate<'_> {
    /// The relative cost of a row, whatever their number.
    fn get_row_cost(&self) -> f64 {
        match self.scans_records() {
            true => RECORD_SCAN_COST,
            false if self.fetches_early => 2.0 + RECORD_LOOKUP_COST,
            false if self.output_needs_records => 1.0 + RECORD_LOOKUP_COST,
            false => 1.0,
        }
    }

    /// Whether this candidate is good enough, on any data, that `other` need not be costed.
    fn dominates(&self, other: &Self, has_limit: bool) -> bool {
        let is_narrower = self.path.used.len() > other.path.used.len();
        if !self.path.uses_all_of(&other.path)
            || self.path.count_ranges() > MAX_UNCOSTED_RANGES.max(other.path.count_ranges())
            || (self.fit.sort > other.fit.sort && (has_limit || !is_narrower))
        {
            return false;
        }
        // Narrowing a full scan is worth the lookups if it is by equality, or if reading ends early.
        let ends_early = has_limit && self.fit.sort != SortNeed::Full;
        self.get_row_cost() <= other.get_row_cost()
            || (is_narrower
                && (self.path.is_selective || ends_early)
                && (other.path.used.is_empty() || other.looks_up_records()))
            || (ends_early && other.fit.sort == SortNeed::Full && other.path.used.is_empty())
    }

    /// The cost of `row_goal` results, if it has `row_count` rows of which `match_count` match.
    fn estimate_cost(&self, row_count: f64, match_count: f64, row_goal: f64) -> f64 {
        let is_sorted = self.fit.sort == SortNeed::Full;
        let read_count = if is_sorted {
            row_count
        } else {
            row_count * (row_goal / match_count.max(1.0)).min(1.0)
        };
        let selectivity = match self.entry_conjuncts.is_empty() {
            true => 1.0,
            false => (match_count / row_count.max(1.0)).clamp(MIN_FILTER_SELECTIVITY, 1.0),
        };
        let lookup_count = match self.looks_up_records() {
            true if self.fetches_early => read_count * selectivity,
            true => row_goal.min(read_count * selectivity),
            false => 0.0,
        };

        let entry_cost = match &self.path.source {
            AccessSource::KeyMerge(KeySet::Intersection(operands)) => 2.0 * operands.len() as f64,
            _ if self.scans_records() => RECORD_SCAN_COST,
            _ => 1.0,
        };

        read_count * (entry_cost + if is_sorted { SORT_COST * selectivity } else { 0.0 })
            + lookup_count * RECORD_LOOKUP_COST
            + self.path.count_ranges() as f64 * SEEK_COST
    }
}

/// Removes the candidates that need no costing, and leaves at least one.
pub(super) fn prune_candidates(candidates: &mut Vec<Candidate<'_>>, has_limit: bool) {
    let lookups = candidates
        .iter()
        .enumerate()
        .filter_map(|(index, candidate)| Some((candidate.path.get_point_count()?, index)));
    if let Some((_, index)) =
        lookups.min().filter(|&(point_count, _)| point_count <= MAX_UNCOSTED_POINTS)
    {
        candidates.swap(0, index);
        return candidates.truncate(1);
    }
    // Of two that dominate each other the earlier stays, which is the one declared first.
    for index in (0..candidates.len()).rev() {
        let is_better = |(other_index, other): (usize, &Candidate<'_>)| {
            other_index != index && other.dominates(&candidates[index], has_limit)
        };
        if candidates.iter().enumerate().any(is_better) {
            candidates.remove(index);
        }
    }
}

/// The index of the likely best candidate, where reading statistics is not worth it.
pub(super) fn choose_by_rank(candidates: &[Candidate<'_>], has_limit: bool) -> usize {
    let get_rank = |&index: &usize| {
        let Candidate { path, fit, .. } = &candidates[index];
        (path.is_selective, has_limit && fit.sort != SortNeed::Full, path.get_rank())
    };
    (0..candidates.len()).rev().max_by_key(get_rank).expect("there is a candidate")
}

/// The index of the candidate that is cheapest for `row_goal` results.
pub(super) async fn choose_by_cost(
    context: &ReadContext,
    table: &Table,
    candidates: &[Candidate<'_>],
    row_goal: usize,
) -> Result<usize> {
    let (tx, mut depth) = (context.raw().snapshot(), SampleDepth::Shallow);
    let mut counts = vec![RowCount::default(); candidates.len()];
    let mut table_count = None;
    loop {
        let mut samples = Vec::with_capacity(candidates.len());
        for (candidate, &count) in candidates.iter().zip(&counts) {
            samples.push(sample_path(&tx, &candidate.path, count, depth));
        }
        let table_sample = async {
            if let Some(count) = table_count { Ok(count) } else { estimate_table(&tx, table).await }
        };
        let row_count;
        (counts, row_count) = try_join(try_join_all(samples), table_sample).await?;
        table_count = Some(row_count);

        // An unfinished count is a lower bound, which favours a narrowing path and penalises an
        // ordered one. So the cheapest is certain if it is counted, or narrows nothing.
        let narrowing = || {
            candidates.iter().zip(&counts).filter(|(candidate, _)| !candidate.path.used.is_empty())
        };
        let row_count = narrowing().map(|(_, count)| count.rows).fold(row_count, f64::max);
        let match_count = narrowing().map(|(_, count)| count.rows).fold(row_count, f64::min);
        let is_settled =
            |index: usize| counts[index].is_final || candidates[index].path.used.is_empty();
        let get_cost = |index: usize| {
            let rows =
                if candidates[index].path.used.is_empty() { row_count } else { counts[index].rows };
            candidates[index].estimate_cost(rows, match_count, row_goal as f64)
        };
        let best = (0..candidates.len())
            .min_by(|&a, &b| get_cost(a).total_cmp(&get_cost(b)))
            .expect("there is a candidate");
        match depth.deepen() {
            Some(deeper) if !is_settled(best) => depth = deeper,
            _ => return Ok(best),
        }
    }
}

/// A better count of the rows of `path` than `known`.
async fn sample_path(
    tx: &kv_core::ReadTx,
    path: &AccessPath<'_>,
    known: RowCount,
    depth: SampleDepth,
) -> Result<RowCount> {
    if known.is_final || path.used.is_empty() {
        return Ok(known);
    }
    let mut samples = Vec::new();
    for ranges in path.list_scans() {
        samples.push(count_rows(tx, ranges, depth));
    }
    let mut counts = try_join_all(samples).await?.into_iter();
    Ok(match &path.source {
        AccessSource::KeyMerge(keys) => combine_counts(keys, &mut counts),
        _ => counts.sum(),
    })
}

/// The rows of `keys`, from those of its scans in order.
fn combine_counts(keys: &KeySet<'_>, counts: &mut dyn Iterator<Item = RowCount>) -> RowCount {
    match keys {
        KeySet::Scan { .. } => counts.next().expect("each scan was counted"),
        KeySet::Union(operands) => {
            operands.iter().map(|operand| combine_counts(operand, counts)).sum()
        }
        KeySet::Intersection(operands) => {
            let operands = operands.iter().map(|operand| combine_counts(operand, counts));
            operands.min_by(|a, b| a.rows.total_cmp(&b.rows)).unwrap_or_default()
        }
    }
}
