//! Queries that one index answers exactly, which need neither binding nor candidates.
//!
//! If one range of an index holds just the matches, in the requested order, no plan reads less. Most
//! queries are such, and a short one would otherwise spend much of its time on planning.

use smallvec::SmallVec;

use crate::codec::row::Decoder;
use crate::error::Result;
use crate::expression::bound_predicate::BoundPredicate;
use crate::expression::key::Column;
use crate::expression::predicate::{FieldTest, PredicateNode};
use crate::metadata::index::Index;
use crate::metadata::table::Table;
use crate::query_core::index_ranges::IndexRanges;
use crate::query_core::logical::{Criteria, LogicalQuery, OrderTerm, QuerySource};
use crate::query_core::plan::{Plan, PlanNode};

/// An index, or as `None` the key, and the tests that give its range.
pub(crate) struct TrivialScan<'p> {
    pub index: Option<&'p Index>,
    /// The encoded value of each of the first columns.
    pub equalities: SmallVec<&'p [u8], 4>,
    /// A range of the next column.
    range: Option<&'p FieldTest>,
    is_reversed: bool,
}

type Tests<'p> = SmallVec<(&'p [u16], &'p FieldTest), 4>;

impl<'p> TrivialScan<'p> {
    #[inline]
    pub fn find(table: &'p Table, query: &'p LogicalQuery<'_>) -> Option<Self> {
        let QuerySource::Criteria(Criteria { predicate, order, offset: 0, .. }) = &query.source
        else {
            return None;
        };
        let conjuncts = match &predicate.node {
            PredicateNode::And(conjuncts) => conjuncts,
            _ => std::slice::from_ref(predicate),
        };
        let mut tests = Tests::new();
        for conjunct in conjuncts {
            let PredicateNode::Field(path, test) = &conjunct.node else { return None };
            tests.push((path, test));
        }
        if !query.row_filters.is_empty() || (tests.is_empty() && order.is_empty()) {
            return None;
        }
        let is_complete = |index: &&Index| {
            index.is_readable()
                && index.get_maintainer().has_entry_per_value()
                && index.condition == BoundPredicate::TRUE
                && !index.args.iter().any(Column::is_each)
        };
        let scan = Self::match_index(table, None, &tests, order).or_else(|| {
            table.indexes.iter().find_map(|index| {
                Self::match_index(table, Some(index), &tests, order).filter(|_| is_complete(&index))
            })
        })?;
        // Reading much of a table through an index can cost more than scanning the table.
        (scan.index.is_none() || !scan.equalities.is_empty() || query.limit.is_some())
            .then_some(scan)
    }

    #[inline]
    fn match_index(
        table: &'p Table,
        index: Option<&'p Index>,
        tests: &Tests<'p>,
        order: &[OrderTerm],
    ) -> Option<Self> {
        let fields = &table.shape().fields().list;
        let is_at = |column: &Column, path: &[u16]| {
            matches!((&column.spec.path[..], path), (&[id], &[position])
                if fields.get(usize::from(position)).is_some_and(|field| field.id == id))
                && !column.spec.is_transformed()
        };
        let columns = index.map_or(&table.key, |index| &index.args);
        let (mut equalities, mut range) = (SmallVec::new(), None);
        for (position, column) in columns.iter().enumerate() {
            // A column can repeat, and must not use one test twice.
            let is_new =
                columns[..position].iter().all(|other| other.spec.path != column.spec.path);
            match tests.iter().find(|(path, _)| is_new && is_at(column, path)) {
                Some((_, FieldTest::AnyOf { arguments, value_count: 1 })) => {
                    equalities.push(&arguments[..]);
                    continue;
                }
                Some((_, test @ FieldTest::Range { .. })) => range = Some(*test),
                _ => {}
            }
            break;
        }
        if equalities.len() + usize::from(range.is_some()) < tests.len() {
            return None;
        }
        let key_suffix = if index.is_some() { &table.key[..] } else { &[] };
        let mut ordering_columns = columns[equalities.len()..].iter().chain(key_suffix);
        let mut direction = None;
        for term in order {
            let column = ordering_columns.next().filter(|column| is_at(column, &term.path))?;
            let is_reversed = term.is_descending != column.codec.desc;
            if *direction.get_or_insert(is_reversed) != is_reversed {
                return None;
            }
        }
        Some(Self { index, equalities, range, is_reversed: direction.unwrap_or(false) })
    }

    #[inline]
    pub fn build_plan(&self, table: &'p Table) -> Result<Plan<'p>> {
        let mut ranges = IndexRanges::new(table, self.index);
        let columns = self.index.map_or(&table.key, |index| &index.args);
        let mut elements = Vec::with_capacity(if self.equalities.is_empty() { 0 } else { 32 });
        for (column, argument) in columns.iter().zip(&self.equalities) {
            column.codec.pack_arg(&mut Decoder::new(argument), &mut elements)?;
        }
        ranges.prefixes[0].extend(&elements);
        ranges.fixed_column_count = self.equalities.len();
        match self.range {
            Some(FieldTest::Range { arguments, start, end }) => {
                let codec = &columns[self.equalities.len()].codec;
                ranges.suffixes[0] =
                    codec.pack_range(*start, *end, &mut Decoder::new(arguments))?;
            }
            _ => ranges.detect_points(table),
        }
        let root = PlanNode::Fetch(Box::new(PlanNode::Scan(ranges)));
        Ok(Plan { table, root, is_reversed: self.is_reversed, planned: None })
    }
}
