//! Which orders an access path yields without a sort.

use std::ops::RangeInclusive;

use xxhash_rust::xxh3::xxh3_64;

use super::access_path::{AccessPath, AccessSource};
use crate::codec::key::split_elements;
use crate::codec::key_bounds::{NONE_ELEMENT, VALUES_END, get_boundary_after};
use crate::codec::row::Encoder;
use crate::error::Result;
use crate::expression::bound_predicate::BoundPredicate;
use crate::expression::interval_set::IntervalSet;
use crate::expression::key::Column;
use crate::metadata::index::Index;
use crate::metadata::table::Table;
use crate::query_core::bound_query::{BoundQuery, OrderColumn, write_column_identity};
use crate::query_core::index_ranges::{IndexRanges, RangeBound};
use crate::query_core::plan::{OrderId, PlanNode};
use crate::storage::key_range::KeyRange;

/// An order of results, and with it the format of their positions.
#[derive(Clone)]
pub(crate) struct ResultOrder {
    pub id: OrderId,
    /// The columns before the primary key, with the direction in which each is encoded.
    pub columns: Vec<OrderColumn>,
    pub is_reversed: bool,
}

/// How an access path is read, and what that leaves to a sort.
#[derive(Clone, Copy)]
pub(super) struct OrderFit {
    /// The columns before this one are left out of positions, so their values are merged.
    pub first_column: usize,
    pub is_reversed: bool,
    pub sort: SortNeed,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SortNeed {
    None,
    /// The first column is in order.
    Ties,
    Full,
}

impl ResultOrder {
    /// The order that the query asks for, with ties by key. Its first column is encoded ascending.
    pub fn from_query(query: &BoundQuery<'_>) -> Self {
        let is_reversed = query.order.first().is_some_and(|first| first.is_descending);
        let encode = |term: &OrderColumn| OrderColumn {
            is_descending: term.is_descending != is_reversed,
            ..*term
        };
        let mut columns = Vec::from_iter(query.order.iter().map(encode));
        // The key follows in any case, so terms that repeat it are left out.
        let is_key = |&start: &usize| {
            let key = query.table.key.iter().filter(|column| !query.is_constant(column));
            columns[start..].iter().zip(key).all(|(term, column)| {
                !term.is_descending && query.columns[term.slot].has_same_values(column)
            })
        };
        columns.truncate((0..columns.len()).find(is_key).unwrap_or(columns.len()));
        Self { id: OrderId::Requested, columns, is_reversed }
    }

    /// The order of a continuation, unless the query could not have had it.
    pub fn from_id(query: &mut BoundQuery<'_>, id: OrderId) -> Result<Option<Self>> {
        let table = query.table;
        let (index_columns, is_reversed) = match id {
            OrderId::Requested => return Ok(Some(Self::from_query(query))),
            OrderId::PrimaryKey { is_reversed } => (Some(&[][..]), is_reversed),
            OrderId::Index { definition_hash, first_column, is_reversed } => {
                let mut indexes = table
                    .indexes
                    .iter()
                    .filter(|index| index.get_maintainer().has_entry_per_value())
                    .map(Some)
                    .chain([None]);
                let index = indexes.find(|index| hash_definition(*index) == definition_hash);
                (index.and_then(|index| get_columns(table, index).get(first_column..)), is_reversed)
            }
        };
        let Some(index_columns) =
            index_columns.filter(|columns| !columns.iter().any(Column::is_each))
        else {
            return Ok(None);
        };
        let (sort, direction) = compare_with_terms(query, index_columns);
        if sort != SortNeed::None || direction.is_some_and(|direction| direction != is_reversed) {
            return Ok(None);
        }
        let to_order_column = |column: &Column| {
            Ok(OrderColumn { slot: query.add_slot(column)?, is_descending: column.codec.desc })
        };
        Ok(Some(Self {
            id,
            columns: index_columns.iter().map(to_order_column).collect::<Result<_>>()?,
            is_reversed,
        }))
    }

    /// What the first column of every position within `range` satisfies.
    pub fn get_resume_predicate(&self, range: &KeyRange) -> Option<BoundPredicate> {
        let first = self.columns.first().filter(|_| self.id == OrderId::Requested)?;
        let boundary = if self.is_reversed { range.end.as_deref()? } else { &range.begin };
        let element = split_elements(boundary, 1).ok()?.0;
        let values = match self.is_reversed {
            true => IntervalSet::from_interval(NONE_ELEMENT, &get_boundary_after(element)),
            false => IntervalSet::from_interval(element, VALUES_END),
        };
        Some(BoundPredicate::from_values(first.slot, values))
    }
}

fn get_columns<'p>(table: &'p Table, index: Option<&'p Index>) -> &'p [Column] {
    index.map_or(&table.key, |index| &index.columns)
}

fn hash_definition(index: Option<&Index>) -> u64 {
    let mut identity = Encoder::with_capacity(64);
    if let Some(index) = index {
        identity.put(index.get_maintainer().is_unique());
        index.condition.write_identity(&mut identity);
        index
            .columns
            .iter()
            .chain(&index.condition_columns)
            .for_each(|column| write_column_identity(&column.spec, &mut identity));
    }
    xxh3_64(&identity.bytes)
}

/// What is left to sort if rows come by `columns` and then by key, and in which direction they
/// have to come for that.
fn compare_with_terms(query: &BoundQuery<'_>, columns: &[Column]) -> (SortNeed, Option<bool>) {
    let varying =
        columns.iter().chain(&query.table.key).filter(|column| !query.is_constant(column));
    let mut direction = None;
    for (term, column) in query.order.iter().zip(varying) {
        let is_reversed = term.is_descending != column.codec.desc;
        if !query.columns[term.slot].has_same_values(column)
            || direction.is_some_and(|first| first != is_reversed)
        {
            return (if direction.is_some() { SortNeed::Ties } else { SortNeed::Full }, direction);
        }
        direction = Some(is_reversed);
    }
    (SortNeed::None, direction)
}

impl<'p> AccessPath<'p> {
    /// The cheapest way to read this path for the order that the query asks for or, on resuming,
    /// for exactly the `required` one.
    pub(super) fn fit_order(
        &self,
        query: &BoundQuery<'p>,
        required: Option<&ResultOrder>,
    ) -> OrderFit {
        // Data is often in key order by the sort's column too, so this direction displaces fewest rows.
        let preferred_direction = required
            .map_or(query.order.first().is_some_and(|term| term.is_descending), |order| {
                order.is_reversed
            });
        let fit_from = |first_column: usize| {
            let columns = self.get_order_columns(query.table, first_column);
            let (sort, direction) = match required {
                Some(order) if self.has_order(query, first_column, order) => (SortNeed::None, None),
                Some(order) if order.id != OrderId::Requested || order.columns.is_empty() => {
                    (SortNeed::Full, None)
                }
                // The order may be right, but ties or positions differ.
                Some(_) => match compare_with_terms(query, columns) {
                    (SortNeed::None, direction) => (SortNeed::Ties, direction),
                    partial => partial,
                },
                None => compare_with_terms(query, columns),
            };
            OrderFit { first_column, is_reversed: direction.unwrap_or(preferred_direction), sort }
        };
        let first_columns = match &self.source {
            AccessSource::Scan(ranges) => {
                get_first_columns(query.table, ranges, required.is_some())
            }
            AccessSource::KeyMerge(_) => 0..=0,
            AccessSource::Concatenate(_) => {
                return OrderFit { first_column: 0, is_reversed: false, sort: SortNeed::Full };
            }
        };
        first_columns.map(fit_from).min_by_key(|fit| fit.sort).expect("the range is not empty")
    }

    /// The columns that come before the primary key in positions.
    fn get_order_columns(&self, table: &'p Table, first_column: usize) -> &'p [Column] {
        match &self.source {
            AccessSource::Scan(ranges) if ranges.index.is_some() || first_column > 0 => {
                &get_columns(table, ranges.index)[first_column..]
            }
            _ => &[],
        }
    }

    fn has_order(&self, query: &BoundQuery<'p>, first_column: usize, order: &ResultOrder) -> bool {
        if self.omits_key_from_positions(first_column) {
            return self.get_order_id(query.table, first_column, order.is_reversed) == order.id;
        }
        let columns = self.get_order_columns(query.table, first_column);
        let is_same = |(column, term): (&Column, &OrderColumn)| {
            column.codec.desc == term.is_descending
                && query.columns[term.slot].has_same_values(column)
        };
        columns.len() == order.columns.len() && columns.iter().zip(&order.columns).all(is_same)
    }

    /// Whether positions are the keys of a unique index, which no other plan has.
    fn omits_key_from_positions(&self, first_column: usize) -> bool {
        first_column == 0
            && matches!(&self.source, AccessSource::Scan(IndexRanges { index: Some(index), .. }) if index.get_maintainer().is_unique())
    }

    pub(super) fn get_order_id(
        &self,
        table: &'p Table,
        first_column: usize,
        is_reversed: bool,
    ) -> OrderId {
        match &self.source {
            AccessSource::Scan(ranges)
                if !self.get_order_columns(table, first_column).is_empty() =>
            {
                OrderId::Index {
                    definition_hash: hash_definition(ranges.index),
                    first_column,
                    is_reversed,
                }
            }
            _ => OrderId::PrimaryKey { is_reversed },
        }
    }
}

/// The columns at which positions can start, the cheapest first.
fn get_first_columns(
    table: &Table,
    ranges: &IndexRanges<'_>,
    lists_all: bool,
) -> RangeInclusive<usize> {
    let columns = get_columns(table, ranges.index);
    if ranges.index.is_none_or(|index| index.get_maintainer().is_unique()) {
        return 0..=ranges.fixed_column_count.min(columns.len() - 1);
    }
    let last = ranges.fixed_column_count.min(columns.len());
    // Merging by what follows a collection column is what yields each record once.
    let past_collection = columns.iter().position(Column::is_each).map_or(0, |column| column + 1);
    let is_shared = |&count: &usize| {
        let [first, last] = [ranges.prefixes.first(), ranges.prefixes.last()]
            .map(|prefix| get_leading_bytes(ranges, prefix?, count).ok());
        first == last
    };
    let shared_count = if lists_all { 0 } else { (1..=last).take_while(is_shared).count() };
    past_collection.max(shared_count)..=last
}

/// The start of `prefix`, up to the end of its first `column_count` columns.
fn get_leading_bytes<'k>(
    ranges: &IndexRanges<'_>,
    prefix: &'k [u8],
    column_count: usize,
) -> Result<&'k [u8]> {
    let rest = split_elements(&prefix[ranges.position_offset..], column_count)?.1;
    Ok(&prefix[..prefix.len() - rest.len()])
}

/// The node that reads `ranges` with positions from `first_column` on.
pub(super) fn build_ordered_scan(
    ranges: IndexRanges<'_>,
    first_column: usize,
) -> Result<PlanNode<'_>> {
    if first_column == 0 {
        return Ok(PlanNode::Scan(ranges));
    }
    let get_offset =
        |prefix: &RangeBound| Ok(get_leading_bytes(&ranges, prefix, first_column)?.len());
    let position_offsets = ranges.prefixes.iter().map(get_offset).collect::<Result<Vec<_>>>()?;
    // Only the merge completes a position with a key that is not in the entry's own.
    let has_key_suffix = ranges.index.is_some_and(|index| !index.get_maintainer().is_unique());
    Ok(match (&ranges.prefixes[..], position_offsets.first()) {
        ([first, ..], Some(&position_offset))
            if has_key_suffix
                && ranges
                    .prefixes
                    .iter()
                    .zip(&position_offsets)
                    .all(|(prefix, &offset)| prefix[..offset] == first[..position_offset]) =>
        {
            PlanNode::Scan(IndexRanges { position_offset, ..ranges })
        }
        _ => PlanNode::OrderedMerge { ranges, position_offsets },
    })
}
