//! Reads aggregates from the indexes that store them.

use std::fmt;

use futures_util::future::try_join_all;
use kv_core::{Bytes, Pairs, RangeRequest};
use smallvec::SmallVec;

use super::{AggregateGroup, AggregateQuery, BoundTerm, encode_group};
use crate::codec::key::split_elements;
use crate::codec::key_bounds::{Boundary, VALUES_BEGIN, VALUES_END};
use crate::context::ReadContext;
use crate::error::{Result, error, report_corruption};
use crate::expression::bound_predicate::BoundPredicate;
use crate::expression::key::Column;
use crate::index::maintainer::AggregateFunction;
use crate::keyspace;
use crate::metadata::index::Index;
use crate::query_core::execute::BATCH_BYTES;
use crate::query_core::index_ranges::IndexRanges;
use crate::query_core::logical::LogicalQuery;
use crate::query_core::planner::named::build_single_scan;
use crate::types::value::Value;

/// A group's unfixed columns, encoded as this client's fields, and its aggregate.
pub(crate) type StoredGroup = (Vec<u8>, Option<Value<'static>>);

/// For each term of a query, the groups of an index that are exactly the query's.
pub(super) struct StoredAggregates<'p>(Vec<IndexRanges<'p>>);

impl<'p> StoredAggregates<'p> {
    pub fn find(aggregated: &AggregateQuery<'p>) -> Result<Option<Self>> {
        let mut scans = Vec::with_capacity(aggregated.terms.len());
        for &term in &aggregated.terms {
            let mut matches = aggregated
                .query
                .table
                .indexes
                .iter()
                .filter_map(|index| match_index(aggregated, term, index).transpose());
            let Some(ranges) = matches.next().transpose()? else { return Ok(None) };
            scans.push(ranges);
        }
        Ok((!scans.is_empty()).then_some(Self(scans)))
    }

    pub async fn read(&self, tx: &kv_core::ReadTx) -> Result<Vec<AggregateGroup>> {
        let (mut reads, mut groups) = (Vec::with_capacity(self.0.len()), Vec::new());
        for ranges in &self.0 {
            reads.push(read_groups(tx, ranges, usize::MAX));
        }
        for stored in try_join_all(reads).await? {
            for (index, (key, value)) in stored.into_iter().enumerate() {
                if index == groups.len() {
                    groups.push(AggregateGroup { key, values: SmallVec::new() });
                }
                groups[index].values.push(value);
            }
        }
        if groups.iter().any(|group| group.values.len() < self.0.len()) {
            return Err(error!(
                Corrupt,
                "the indexes of `{self}` disagree on their groups; run `repair`"
            ));
        }
        Ok(groups)
    }
}

impl fmt::Display for StoredAggregates<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indexes =
            Vec::from_iter(self.0.iter().filter_map(|ranges| Some(ranges.index?.to_string())));
        write!(f, "Read stored aggregates {}", indexes.join(", "))
    }
}

/// The part of `index` that has `term` for exactly the groups and records of the query.
fn match_index<'p>(
    aggregated: &AggregateQuery<'p>,
    (function, slot): BoundTerm,
    index: &'p Index,
) -> Result<Option<IndexRanges<'p>>> {
    let (query, group_slots) = (&aggregated.query, &aggregated.group_slots);
    let Some(totals) = index
        .get_maintainer()
        .as_aggregate_index()
        .filter(|totals| totals.get_function() == function)
    else {
        return Ok(None);
    };
    let (get_group_column_count, measured) =
        index.columns.split_at(totals.get_group_column_count(index));
    let is_measured = match (slot.map(|slot| &query.columns[slot]), measured) {
        (None, []) => true,
        // The index has no group in which every value is `None`, and no scale of a decimal.
        (Some(column), [measured]) => {
            column.has_same_values(measured)
                && (group_slots.is_empty() || !column.codec.optional)
                && column.codec.is_lossless()
        }
        _ => false,
    };
    let is_plain =
        |column: &Column| !column.is_each() && !column.codec.desc && !column.spec.is_transformed();
    let Some((fixed, open)) = get_group_column_count
        .len()
        .checked_sub(group_slots.len())
        .map(|count| get_group_column_count.split_at(count))
    else {
        return Ok(None);
    };
    if !(is_measured
        && index.is_readable()
        && get_group_column_count.iter().all(is_plain)
        && open
            .iter()
            .zip(group_slots)
            .all(|(column, &slot)| column.has_same_values(&query.columns[slot]))
        && query.predicate.implies(&query.columns, &index.condition, &index.condition_columns))
    {
        return Ok(None);
    }
    let (mut ranges, mut unused) = (
        IndexRanges::new(query.table, Some(index)),
        Vec::from_iter(query.predicate.get_conjuncts()),
    );
    for column in fixed {
        let get_point = |conjunct: &BoundPredicate| match conjunct {
            BoundPredicate::In { slot, values } if query.columns[*slot].has_same_values(column) => {
                values.get_single_point().map(Boundary::from)
            }
            _ => None,
        };
        let Some((conjunct, point)) = unused
            .iter()
            .enumerate()
            .find_map(|(index, conjunct)| Some((index, get_point(conjunct)?)))
        else {
            return Ok(None);
        };
        unused.remove(conjunct);
        ranges.fix_column([point].into());
    }
    let holds_for_all = |conjunct: &&BoundPredicate| match conjunct {
        // Aggregates leave out `None` in any case.
        BoundPredicate::In { slot: own, values }
            if Some(*own) == slot
                && group_slots.is_empty()
                && values.contains_interval(VALUES_BEGIN, VALUES_END) =>
        {
            true
        }
        _ => index.condition.implies(&index.condition_columns, conjunct, &query.columns),
    };
    Ok(unused.iter().all(holds_for_all).then_some(ranges))
}

/// The groups of a query that names an index of aggregates, and that index.
pub(crate) async fn read_named_groups<'p>(
    context: &'p ReadContext,
    query: &LogicalQuery<'_>,
) -> Result<(&'p Index, Vec<StoredGroup>)> {
    let table = context.schema.resolve_table(query.table)?;
    match build_single_scan(table, query)? {
        (ranges @ IndexRanges { index: Some(index), .. }, false)
            if index.get_maintainer().as_aggregate_index().is_some() =>
        {
            Ok((index, read_groups(context.raw(), &ranges, query.get_limit()).await?))
        }
        (ranges, _) => {
            let index = ranges.describe_index(table);
            Err(error!(
                InvalidInput for table,
                "{index} cannot give totals: they come from a count, sum, min or max index, and not in reverse"
            ))
        }
    }
}

/// Up to `limit` of the groups within `ranges`. With every column fixed there is always one.
async fn read_groups(
    tx: &kv_core::ReadTx,
    ranges: &IndexRanges<'_>,
    limit: usize,
) -> Result<Vec<StoredGroup>> {
    let index = ranges.index.expect("aggregates are stored in an index");
    let totals = index.get_maintainer().as_aggregate_index().expect("the caller checked the kind");
    let (function, open) = (
        totals.get_function(),
        &index.args[ranges.fixed_column_count..totals.get_group_column_count(index)],
    );
    let (prefix, (mut begin, end)) = (&ranges.prefixes[0], ranges.get_range(0));
    let (is_additive, is_max) =
        (index.get_maintainer().is_additive(), function == AggregateFunction::Max);
    let read = |begin: &[u8], end: &[u8], reverse: bool, limit: usize| {
        let (begin, end) = (begin.to_vec(), end.to_vec());
        async move {
            tx.batch(RangeRequest {
                begin: &begin,
                end: &end,
                reverse,
                limit,
                target_bytes: BATCH_BYTES,
            })
            .await
        }
    };
    if open.is_empty() {
        let entry = match is_additive {
            true => tx.get(prefix).await?.map(|value| (Bytes::copy_from_slice(prefix), value)),
            false => read(&begin, &end, is_max, 1).await?.rows.into_shared().next(),
        };
        let total =
            entry.map(|(key, value)| totals.decode_aggregate(index, &key[prefix.len()..], &value));
        return Ok(vec![(
            Vec::new(),
            total.transpose()?.unwrap_or_else(|| totals.get_empty_aggregate(index)),
        )]);
    }
    let mut groups = Vec::new();
    while begin < end && groups.len() < limit {
        // A minimum or maximum has an entry for each record, so listing jumps from group to group.
        let batch =
            read(&begin, &end, false, if is_additive { limit - groups.len() } else { 1 }).await?;
        for row in 0..batch.rows.len() {
            let (key, value) = batch.rows.at(row);
            let (elements, rest) = split_elements(&key[prefix.len()..], open.len())?;
            let group = &key[..key.len() - rest.len()];
            begin = keyspace::get_range_end(group).into();
            if *key >= *begin {
                return Err(report_corruption(format_args!("a key of {index} is not a tuple")));
            }
            let last =
                if is_max { read(group, &begin, true, 1).await?.rows } else { Pairs::default() };
            let (key, value) = last.last().unwrap_or((key, value));
            groups.push((
                encode_group(open, elements)?,
                totals.decode_aggregate(index, &key[group.len()..], value)?,
            ));
        }
        if !batch.more {
            break;
        }
    }
    Ok(groups)
}
