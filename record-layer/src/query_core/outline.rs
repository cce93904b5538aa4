//! What identifies a query and its positions, for cursors and for jobs, which store a position.

use std::ops::Range;

use kv_core::Pairs;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64_with_seed};

use super::bound_query::BoundQuery;
use super::continuation::Continuation;
use super::index_ranges::IndexRanges;
use super::logical::{LogicalQuery, QuerySource};
use super::plan::{KeySet, OrderId, Plan, PlanNode, PlannedQuery};
use super::planner::named::build_key_set;
use super::planner::order::ResultOrder;
use super::row_reader::{RowContent, RowReader};
use crate::catalog::format::encode_index_identity;
use crate::error::Result;
use crate::keyspace;
use crate::metadata::schema::Schema;
use crate::metadata::table::Table;
use crate::storage::key_range::KeyRange;

/// A query as a job sees it. Its positions are the same in every process, whatever the plan.
pub(crate) struct QueryOutline<'p> {
    pub table: &'p Table,
    pub is_reversed: bool,
    positions: Positions<'p>,
}

enum Positions<'p> {
    Named(KeySet<'p>),
    Planned(Box<BoundQuery<'p>>, ResultOrder),
}

impl<'p> QueryOutline<'p> {
    pub fn new(schema: &'p Schema, query: &'p LogicalQuery<'p>) -> Result<Self> {
        let table = schema.resolve_table(query.table)?;
        if let QuerySource::Indexes { node, is_reversed } = &query.source {
            return Ok(Self {
                table,
                is_reversed: *is_reversed,
                positions: Positions::Named(build_key_set(table, node, &mut 0)?),
            });
        }
        let bound = BoundQuery::new(schema, query, &[])?;
        let order = ResultOrder::from_query(&bound);
        Ok(Self {
            table,
            is_reversed: order.is_reversed,
            positions: Positions::Planned(Box::new(bound), order),
        })
    }

    /// The continuation that reads the positions in `range`.
    pub fn continue_within(&self, range: KeyRange) -> Continuation {
        Continuation {
            order: matches!(self.positions, Positions::Planned(..)).then_some(OrderId::Requested),
            range,
            consumed_count: 0,
        }
    }

    /// The boundary that a scan has reached once it is past `position`.
    pub fn get_boundary_past(&self, position: &[u8]) -> Vec<u8> {
        if self.is_reversed { position.to_vec() } else { keyspace::get_key_after(position) }
    }

    fn get_index_ranges(&self) -> Option<&IndexRanges<'p>> {
        match &self.positions {
            Positions::Named(KeySet::Scan { ranges, .. }) if ranges.index.is_some() => Some(ranges),
            _ => None,
        }
    }

    /// Whether a write to a record can change its position, or make it start to match.
    pub fn can_records_move(&self) -> bool {
        self.get_index_ranges().is_some() || matches!(self.positions, Positions::Planned(..))
    }

    /// The prefix after which stored keys are positions, and the keys that the query may read there.
    /// An order that is not that of stored keys has none.
    pub fn get_key_extent(&self) -> Option<(&'p [u8], Range<Vec<u8>>)> {
        match (self.get_index_ranges(), &self.positions) {
            (Some(ranges), _) if let Some(last) = ranges.get_range_count().checked_sub(1) => {
                Some((
                    &ranges.index?.prefix,
                    ranges.get_range(0).0.to_vec()..ranges.get_range(last).1.to_vec(),
                ))
            }
            (Some(_), _) => None,
            (None, Positions::Planned(_, order)) if !order.columns.is_empty() => None,
            (None, _) => Some((
                &self.table.prefix,
                self.table.prefix.clone()..keyspace::get_range_end(&self.table.prefix),
            )),
        }
    }

    /// The position at which the query would yield the stored record at `key`.
    pub fn find_position(&self, key: &[u8], value: &[u8]) -> Result<Option<Vec<u8>>> {
        match (self.get_index_ranges(), &self.positions) {
            (Some(ranges), _) => ranges.find_position(self.table, self.is_reversed, key, value),
            (None, Positions::Named(_)) => Ok(Some(self.table.get_primary_key(key).to_vec())),
            (None, Positions::Planned(query, order)) => {
                let (reader, mut position) =
                    (RowReader::for_query(query, RowContent::Record), Vec::new());
                reader.open((key, value))?.append_position(&order.columns, &mut position)?;
                Ok(Some(position))
            }
        }
    }

    /// All the ranges of keys that a query which names its indexes may read.
    pub fn list_ranges(&self) -> Pairs {
        let scans = if let Positions::Named(keys) = &self.positions {
            keys.list_scans()
        } else {
            Vec::new()
        };
        let ranges = scans
            .into_iter()
            .flat_map(|ranges| (0..ranges.get_range_count()).map(|range| ranges.get_range(range)));
        ranges.filter(|(begin, end)| begin < end).collect()
    }

    /// A hash of all that decides the results and their positions.
    pub fn get_fingerprint(&self) -> u64 {
        match &self.positions {
            Positions::Named(keys) => {
                hash_named(self.is_reversed, |hash| hash_key_set(self.table, keys, true, hash))
            }
            Positions::Planned(query, _) => query.fingerprint,
        }
    }

    /// The criteria as text, if the query has any.
    pub fn describe_criteria(&self) -> Option<String> {
        let Positions::Planned(query, _) = &self.positions else { return None };
        let order =
            Some(query.describe_order(&query.order, false)).filter(|order| !order.is_empty());
        let order = order.map(|order| format!(", by {order}")).unwrap_or_default();
        Some(format!(
            "{}::find [{}]{order}",
            self.table,
            query.describe_predicate(&query.predicate)
        ))
    }
}

impl Plan<'_> {
    /// A hash of the query that a cursor belongs to. A query that names its index may change its
    /// bounds and its limit from page to page.
    pub(super) fn get_cursor_fingerprint(&self) -> u64 {
        match (&self.planned, self.root.iter().last()) {
            (Some(PlannedQuery { query, .. }), _) => {
                let counts = [
                    query.logical.get_limit(),
                    query.logical.get_offset(),
                    query.logical.row_filters.len(),
                ];
                xxh3_64_with_seed(
                    counts.map(|count| (count as u64).to_le_bytes()).as_flattened(),
                    query.fingerprint,
                )
            }
            (None, Some(PlanNode::Scan(ranges) | PlanNode::DistinctScan { ranges, .. })) => {
                hash_named(self.is_reversed, |hash| hash_ranges(self.table, ranges, false, hash))
            }
            (None, Some(PlanNode::KeyMerge(keys))) => {
                hash_named(self.is_reversed, |hash| hash_key_set(self.table, keys, false, hash))
            }
            (None, _) => unreachable!("a query that names its indexes scans or merges them"),
        }
    }
}

// Jobs and cursors store these hashes, so the bytes that go into them are part of the format.

fn hash_named(is_reversed: bool, add_source: impl FnOnce(&mut Xxh3Default)) -> u64 {
    let mut hash = Xxh3Default::new();
    hash.update(&[is_reversed.into()]);
    add_source(&mut hash);
    hash.digest()
}

fn hash_bytes(bytes: &[u8], hash: &mut Xxh3Default) {
    hash.update(&(bytes.len() as u64).to_le_bytes());
    hash.update(bytes);
}

fn hash_key_set(table: &Table, keys: &KeySet<'_>, includes_bounds: bool, hash: &mut Xxh3Default) {
    match keys {
        KeySet::Scan { ranges, .. } => hash_ranges(table, ranges, includes_bounds, hash),
        KeySet::Intersection(operands) | KeySet::Union(operands) => {
            hash_bytes(
                format!("{} {}", matches!(keys, KeySet::Intersection(_)), operands.len())
                    .as_bytes(),
                hash,
            );
            operands.iter().for_each(|operand| hash_key_set(table, operand, includes_bounds, hash));
        }
    }
}

fn hash_ranges(
    table: &Table,
    ranges: &IndexRanges<'_>,
    includes_bounds: bool,
    hash: &mut Xxh3Default,
) {
    // An index's definition decides its positions, so they outlive a rebuild.
    hash_bytes(&table.prefix, hash);
    hash_bytes(&encode_index_identity(ranges.index.map(|index| &index.definition.spec)), hash);
    ranges.prefixes.iter().for_each(|prefix| hash_bytes(&prefix[ranges.position_offset..], hash));
    for (begin, end) in ranges.suffixes.iter().filter(|_| includes_bounds) {
        hash_bytes(begin, hash);
        hash_bytes(end, hash);
    }
}
