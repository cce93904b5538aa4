//! The part of a logical query that names indexes: their fixed columns, bounds, `and` and `or`.

use std::ops::Bound;

use smallvec::SmallVec;

use super::logical::{LogicalQuery, QuerySource, RowFilter};
use crate::codec::row::Encoder;
use crate::error::{Result, error};
use crate::expression::predicate::IndexRef;
use crate::limits;

#[derive(Clone)]
pub(crate) enum IndexQuery<'a> {
    Scan(IndexScan<'a>),
    And(Vec<Self>),
    Or(Vec<Self>),
}

/// Part of one index.
#[derive(Clone)]
pub(crate) struct IndexScan<'a> {
    pub index: IndexRef,
    /// The values of the fixed columns and then of the bound, each as an [`Arg`](crate::Arg).
    pub arguments: Encoder,
    /// How many values each fixed column may have.
    pub value_counts: SmallVec<usize, 3>,
    pub bound: ColumnBound,
    /// The filters of an operand of `or`, which say nothing about the other operands.
    pub row_filters: Vec<RowFilter<'a>>,
    /// The text from which a search derived the arguments, unless it is ASCII.
    pub search_text: Option<Box<str>>,
}

/// What limits the column after the fixed ones.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ColumnBound {
    None,
    Range(Bound<()>, Bound<()>),
    Prefix,
}

impl IndexScan<'_> {
    #[inline]
    pub fn new(index: IndexRef) -> Self {
        let (arguments, value_counts, row_filters, search_text) = Default::default();
        Self { index, arguments, value_counts, bound: ColumnBound::None, row_filters, search_text }
    }
}

impl<'a> LogicalQuery<'a> {
    /// Fixes the next column to any of the values that `write` encodes and counts.
    #[inline]
    pub fn fix_column(&mut self, write: impl FnOnce(&mut Encoder) -> Result<usize>) {
        self.narrow_scan(|scan| {
            write(&mut scan.arguments).map(|count| scan.value_counts.push(count))
        });
    }

    /// Limits the next column to the bound that `write` encodes and describes.
    pub fn bound_column(&mut self, write: impl FnOnce(&mut Encoder) -> Result<ColumnBound>) {
        self.narrow_scan(|scan| write(&mut scan.arguments).map(|bound| scan.bound = bound));
    }

    pub fn bound_column_by_prefix(&mut self, prefix: &[u8]) {
        self.bound_column(|out| {
            out.put(true);
            out.put_bytes(prefix);
            Ok(ColumnBound::Prefix)
        });
    }

    #[inline]
    fn narrow_scan(&mut self, narrow: impl FnOnce(&mut IndexScan<'a>) -> Result<()>) {
        let outcome = match &mut self.source {
            QuerySource::Indexes { node: IndexQuery::Scan(scan), .. }
                if scan.bound == ColumnBound::None =>
            {
                scan.arguments.bytes.reserve(48);
                narrow(scan)
            }
            _ => Err(error!(InvalidInput, "no column can be fixed or bounded after a range")),
        };
        if let Err(error) = outcome {
            self.fail(error);
        }
    }

    /// Turns the order of the named indexes around.
    pub fn reverse(&mut self) {
        if let QuerySource::Indexes { is_reversed, .. } = &mut self.source {
            *is_reversed = !*is_reversed;
        }
    }

    /// The records that match both queries, or else either, in key order.
    pub fn combine(self, other: Self, is_and: bool) -> Self {
        let table = self.table;
        let source = combine_sources(self, other, is_and).unwrap_or_else(QuerySource::Invalid);
        Self { source, ..Self::over_table(table) }
    }
}

fn combine_sources<'a>(
    left: LogicalQuery<'a>,
    right: LogicalQuery<'a>,
    is_and: bool,
) -> Result<QuerySource<'a>> {
    let is_limited = left.limit.or(right.limit).is_some();
    let into_operands = |query: LogicalQuery<'a>| {
        let (mut node, is_reversed) = match query.source {
            QuerySource::Indexes { node, is_reversed } => (node, is_reversed),
            QuerySource::Invalid(error) => return Err(error),
            QuerySource::Criteria(_) => {
                unreachable!("only queries that name an index have `and` and `or`")
            }
        };
        query.row_filters.iter().for_each(|filter| node.restrict(filter));
        // A list that is only being extended was measured when it was made.
        match (node, is_and) {
            (IndexQuery::And(operands), true) | (IndexQuery::Or(operands), false) => {
                Ok((operands, is_reversed))
            }
            (node, _) if node.get_depth() < limits::QUERY_NESTING => Ok((vec![node], is_reversed)),
            _ => Err(error!(
                TooLarge,
                "`and` and `or` are nested more than {} deep",
                limits::QUERY_NESTING
            )),
        }
    };
    let ((mut operands, is_left_reversed), (more, is_right_reversed)) =
        (into_operands(left)?, into_operands(right)?);
    if is_limited {
        return Err(error!(InvalidInput, "`limit` goes after `and` and `or`, on the whole query"));
    }
    operands.extend(more);
    let node = if is_and { IndexQuery::And(operands) } else { IndexQuery::Or(operands) };
    Ok(QuerySource::Indexes { node, is_reversed: is_left_reversed || is_right_reversed })
}

impl<'a> IndexQuery<'a> {
    fn get_depth(&self) -> usize {
        match self {
            Self::Scan(_) => 0,
            Self::And(operands) | Self::Or(operands) => {
                1 + operands.iter().map(Self::get_depth).max().unwrap_or(0)
            }
        }
    }

    /// Keeps only the records of this node that pass `filter`.
    fn restrict(&mut self, filter: &RowFilter<'a>) {
        match self {
            Self::Scan(scan) => scan.row_filters.push(filter.clone()),
            Self::And(operands) => {
                operands.iter_mut().take(1).for_each(|operand| operand.restrict(filter))
            }
            Self::Or(operands) => operands.iter_mut().for_each(|operand| operand.restrict(filter)),
        }
    }
}
