//! The physical plan: a tree of operators against one version of the catalog.
//!
//! Each result has a *position*, a byte string that sorts as the results do: the tuple elements of
//! the columns that order them, and then the primary key. A *boundary* is a byte string that parts
//! the positions below it from the rest. Cursors and jobs store boundaries.

use std::sync::Arc;

use smallvec::SmallVec;

use super::bound_query::{BoundQuery, OrderColumn};
use super::index_ranges::IndexRanges;
use super::logical::RowFilter;
use super::row_reader::RowContent;
use crate::expression::bound_predicate::BoundPredicate;
use crate::keyspace;
use crate::metadata::table::Table;

pub(crate) struct Plan<'p> {
    pub table: &'p Table,
    pub root: PlanNode<'p>,
    /// Whether positions descend.
    pub is_reversed: bool,
    /// What the planner knows, unless the query names its indexes.
    pub planned: Option<PlannedQuery<'p>>,
}

pub(crate) struct PlannedQuery<'p> {
    pub query: Arc<BoundQuery<'p>>,
    /// What nodes refer to by index.
    pub conjuncts: Vec<BoundPredicate>,
    pub order: OrderId,
    /// The key under which the choice of this plan is cached.
    pub choice_key: Option<u64>,
}

pub(crate) enum PlanNode<'p> {
    /// Reads ranges of one index or of the records, one after another.
    Scan(IndexRanges<'p>),
    /// Reads an index that has several entries for a record, and yields the record at its first.
    DistinctScan { ranges: IndexRanges<'p>, needs_records: bool },
    /// Merges ranges of one index by their later columns, which start at the given offset for each prefix.
    OrderedMerge { ranges: IndexRanges<'p>, position_offsets: Vec<usize> },
    /// Intersects and unites ranges that are each in key order, and yields keys.
    KeyMerge(KeySet<'p>),
    /// Yields the keys in each of the ranges, in no order and with repeats.
    Concatenate(Vec<IndexRanges<'p>>),
    /// Reads the whole record of each row.
    Fetch(Box<Self>),
    /// Keeps the rows that satisfy the conjuncts.
    Filter { input: Box<Self>, conjuncts: SmallVec<usize, 4> },
    /// Like `Filter`, for conjuncts that test related records.
    SemiJoin { input: Box<Self>, conjuncts: SmallVec<usize, 4> },
    /// Keeps the rows that pass the application's closures.
    ClosureFilter { input: Box<Self>, filters: &'p [RowFilter<'p>] },
    /// Orders the rows and drops repeats. A presorted input is in the order of the first column.
    Sort {
        input: Box<Self>,
        columns: Vec<OrderColumn>,
        is_presorted: bool,
        is_input_reversed: bool,
    },
    /// Drops the rows of the offset.
    Skip(Box<Self>),
    /// Replaces each entry with the fields that it covers.
    ReadCovered(Box<Self>),
    /// Replaces each row with the query's projection items.
    Project(Box<Self>),
}

/// A set of primary keys that can be read in order.
#[derive(Clone)]
pub(crate) enum KeySet<'p> {
    /// The records within `ranges`, which fix every column, that pass `filters`.
    Scan {
        ranges: IndexRanges<'p>,
        filters: &'p [RowFilter<'p>],
    },
    Intersection(Vec<Self>),
    Union(Vec<Self>),
}

/// Which columns make up the positions of a planned query. A continuation holds it, so that the
/// order stays the same whichever plan reads the next rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OrderId {
    /// Those that the query asks for, which may be none.
    Requested,
    /// None, so the primary key alone.
    PrimaryKey { is_reversed: bool },
    /// Those of an index, or of the primary key, from `first_column` on. The index goes by a hash of
    /// its definition, which outlives a rebuild.
    Index { definition_hash: u64, first_column: usize, is_reversed: bool },
}

impl<'p> PlanNode<'p> {
    pub fn get_input(&self) -> Option<&Self> {
        match self {
            Self::Fetch(input)
            | Self::Filter { input, .. }
            | Self::SemiJoin { input, .. }
            | Self::ClosureFilter { input, .. }
            | Self::Sort { input, .. }
            | Self::Skip(input)
            | Self::ReadCovered(input)
            | Self::Project(input) => Some(input),
            _ => None,
        }
    }

    /// This node and those below it, down to the one that reads storage.
    pub fn iter(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |node| node.get_input())
    }

    /// What the rows of this node hold.
    pub fn get_content(&self) -> RowContent<'p> {
        match self {
            Self::Scan(ranges)
            | Self::OrderedMerge { ranges, .. }
            | Self::DistinctScan { ranges, needs_records: false } => ranges.get_content(),

            Self::KeyMerge(_) | Self::Concatenate(_) => RowContent::Key,
            Self::DistinctScan { .. }
            | Self::Fetch(_)
            | Self::ReadCovered(_)
            | Self::Project(_) => RowContent::Record,
            Self::Filter { input, .. }
            | Self::SemiJoin { input, .. }
            | Self::ClosureFilter { input, .. }
            | Self::Sort { input, .. }
            | Self::Skip(input) => input.get_content(),
        }
    }
}

impl<'p> KeySet<'p> {
    pub fn list_scans(&self) -> Vec<&IndexRanges<'p>> {
        match self {
            Self::Scan { ranges, .. } => vec![ranges],
            Self::Intersection(operands) | Self::Union(operands) => {
                operands.iter().flat_map(Self::list_scans).collect()
            }
        }
    }
}

impl<'p> Plan<'p> {
    pub fn get_planned(&self) -> &PlannedQuery<'p> {
        self.planned.as_ref().expect("only the planner makes nodes that refer to a bound query")
    }

    /// The boundary that a scan has reached once it is past `position`.
    pub fn get_boundary_past(&self, position: &[u8]) -> Vec<u8> {
        match (self.is_reversed, &self.planned) {
            (true, _) => position.to_vec(),
            // Another plan may give this row a position that goes on with the primary key.
            (false, Some(_)) => keyspace::get_range_end(position),
            (false, None) => keyspace::get_key_after(position),
        }
    }

    /// Whether each execution reads all the matches before it yields the first.
    pub fn has_full_sort(&self) -> bool {
        self.root.iter().any(|node| matches!(node, PlanNode::Sort { is_presorted: false, .. }))
    }
}
