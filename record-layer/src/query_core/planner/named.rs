//! The plan of a query that names its indexes, which leaves nothing to choose.

use super::Output;
use crate::codec::key_bounds::Boundary;
use crate::codec::row::Decoder;
use crate::error::{Result, error};
use crate::limits;
use crate::metadata::index::Index;
use crate::metadata::table::Table;
use crate::query_core::index_query::{ColumnBound, IndexQuery, IndexScan};
use crate::query_core::index_ranges::IndexRanges;
use crate::query_core::logical::{LogicalQuery, QuerySource};
use crate::query_core::plan::{KeySet, Plan, PlanNode};

pub(crate) fn plan_named<'p>(
    table: &'p Table,
    query: &'p LogicalQuery<'p>,
    (node, is_reversed): (&'p IndexQuery<'p>, bool),
    output: Output,
) -> Result<Plan<'p>> {
    let needs_values = output == Output::Values || !query.row_filters.is_empty();
    let needs_records = needs_values && query.yields_records();
    let mut root = match node {
        IndexQuery::Scan(scan) => {
            let ranges = build_ranges(table, scan, &mut 0)?;
            let fan_out_column = ranges.index.and_then(Index::get_fan_out_column);
            match fan_out_column
                .is_some_and(|column| scan.value_counts.get(column).is_none_or(|&count| count > 1))
            {
                true => PlanNode::DistinctScan { ranges, needs_records },
                false => PlanNode::Scan(ranges),
            }
        }
        _ => PlanNode::KeyMerge(build_key_set(table, node, &mut 0)?),
    };
    if needs_records && !matches!(root, PlanNode::DistinctScan { .. }) {
        root = PlanNode::Fetch(Box::new(root));
    } else if needs_values && !needs_records {
        root = PlanNode::ReadCovered(Box::new(root));
    }
    if !query.row_filters.is_empty() {
        root = PlanNode::ClosureFilter { input: Box::new(root), filters: &query.row_filters };
    }
    Ok(Plan { table, root, is_reversed, planned: None })
}

pub(crate) fn build_key_set<'p>(
    table: &'p Table,
    node: &'p IndexQuery<'p>,
    combination_count: &mut usize,
) -> Result<KeySet<'p>> {
    let mut build_all = |operands: &'p [IndexQuery<'p>]| {
        operands
            .iter()
            .map(|operand| build_key_set(table, operand, combination_count))
            .collect::<Result<_>>()
    };
    Ok(match node {
        IndexQuery::And(operands) => KeySet::Intersection(build_all(operands)?),
        IndexQuery::Or(operands) => KeySet::Union(build_all(operands)?),
        IndexQuery::Scan(scan) => KeySet::Scan {
            ranges: build_ranges(table, scan, combination_count)?,
            filters: &scan.row_filters,
        },
    })
}

/// The ranges of `scan`. `combination_count` adds up the prefixes of all the scans of a query.
pub(crate) fn build_ranges<'p>(
    table: &'p Table,
    scan: &IndexScan<'_>,
    combination_count: &mut usize,
) -> Result<IndexRanges<'p>> {
    // Counting an empty column as one keeps it from hiding the work of the others.
    let own_count = scan
        .value_counts
        .iter()
        .fold(1_usize, |product, &count| product.saturating_mul(count.max(1)));
    *combination_count = combination_count.saturating_add(own_count);
    if *combination_count > limits::COMBINATIONS {
        let limit = limits::COMBINATIONS;
        return Err(error!(
            TooLarge for table,
            "the query of {table} has more than {limit} combinations of values"
        ));
    }
    let mut ranges = IndexRanges::new(table, table.resolve_index(scan.index)?);
    let columns = ranges.index.map_or(&table.key, |index| &index.args);
    if scan.value_counts.len() + usize::from(scan.bound != ColumnBound::None) > columns.len() {
        let (index, column_count) = (ranges.describe_index(table), columns.len());
        return Err(error!(
            InvalidInput for table,
            "the query has more values than {index} has columns ({column_count})"
        ));
    }
    if let Some(text) = &scan.search_text {
        columns[0].codec.check_analysis(Some(&(**text).into()))?;
    }
    let (mut arguments, mut element) =
        (Decoder::new(&scan.arguments.bytes), Vec::with_capacity(32));
    for (column, &count) in columns.iter().zip(&scan.value_counts) {
        let pack_next = |_| {
            element.clear();
            column
                .codec
                .pack_arg(&mut arguments, &mut element)
                .map(|()| Boundary::from(&element[..]))
        };
        ranges.fix_column((0..count).map(pack_next).collect::<Result<_>>()?);
    }
    let get_codec = || &columns[scan.value_counts.len()].codec;
    match scan.bound {
        ColumnBound::None => ranges.detect_points(table),
        ColumnBound::Range(start, end) => {
            ranges.suffixes[0] = get_codec().pack_range(start, end, &mut arguments)?
        }
        ColumnBound::Prefix => {
            ranges.suffixes[0] =
                get_codec().pack_prefix_range(get_codec().read_arg(&mut arguments)?)?;
        }
    }
    Ok(ranges)
}

/// The ranges and direction of a query that names one index.
pub(crate) fn build_single_scan<'p>(
    table: &'p Table,
    query: &LogicalQuery<'_>,
) -> Result<(IndexRanges<'p>, bool)> {
    match &query.source {
        QuerySource::Indexes { node: IndexQuery::Scan(scan), is_reversed } => {
            Ok((build_ranges(table, scan, &mut 0)?, *is_reversed))
        }
        QuerySource::Invalid(error) => Err(error.clone()),
        _ => {
            Err(error!(InvalidInput for table, "this query of {table} must name exactly one index"))
        }
    }
}
