//! The logical query: what every interface asks for, without Rust types.

use std::sync::Arc;

use super::index_query::{IndexQuery, IndexScan};
use crate::error::{Error, Result};
use crate::expression::predicate::{FieldPath, IndexRef, LogicalPredicate, RelationRef, TableRef};
use crate::metadata::table::Table;

/// A test of a row that only the application can evaluate, given the table, key and value.
pub(crate) type RowFilter<'a> =
    Arc<dyn Fn(&Table, &[u8], &[u8]) -> Result<bool> + Send + Sync + 'a>;

#[derive(Clone)]
pub(crate) struct LogicalQuery<'a> {
    pub table: TableRef,
    pub source: QuerySource<'a>,
    pub projection: Projection,
    /// Closures that each result must pass. Those of a query that names its index get the
    /// projected value, and those of any other the stored record.
    pub row_filters: Vec<RowFilter<'a>>,
    pub limit: Option<usize>,
}

#[derive(Clone)]
pub(crate) enum QuerySource<'a> {
    /// The query names its indexes, and has their order.
    Indexes { node: IndexQuery<'a>, is_reversed: bool },
    /// The planner chooses the indexes.
    Criteria(Criteria),
    /// The first error in building the query, which running it reports.
    Invalid(Error),
}

#[derive(Clone, Default)]
pub(crate) struct Criteria {
    pub predicate: LogicalPredicate,
    pub order: Vec<OrderTerm>,
    pub offset: usize,
    /// Whether a full scan is an error.
    pub requires_index: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct OrderTerm {
    pub path: FieldPath,
    pub is_descending: bool,
}

/// What the value of each result holds.
#[derive(Clone)]
pub(crate) enum Projection {
    /// The stored record.
    Record,
    /// The fields that the named index covers.
    CoveredFields,
    /// These items, encoded one after another like the fields of a tuple.
    Items(Vec<ProjectionItem>),
}

#[derive(Clone)]
pub(crate) enum ProjectionItem {
    /// All the fields of the record.
    Record,
    /// One field, which is `None` if an option on the way is. `adds_option` says that the result
    /// has an `Option` for that, beyond any of the field's own.
    Field { path: FieldPath, adds_option: bool },
    /// The referenced records.
    Targets { relation: RelationRef, cardinality: Cardinality },
    /// A list of the results of `query` among the referencing records.
    Sources { relation: RelationRef, query: Box<LogicalQuery<'static>> },
}

/// How many records a reference leads to, which decides how they are encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cardinality {
    /// Exactly one.
    One,
    /// One or none, as an `Option`.
    Optional,
    /// Any number, as a list.
    Many,
}

impl<'a> LogicalQuery<'a> {
    #[inline]
    fn new(table: TableRef, source: QuerySource<'a>) -> Self {
        Self { table, source, projection: Projection::Record, row_filters: Vec::new(), limit: None }
    }

    /// A query for all the entries of `index`.
    #[inline]
    pub fn over_index(table: TableRef, index: IndexRef) -> Self {
        Self::from_index_query(table, IndexQuery::Scan(IndexScan::new(index)))
    }

    #[inline]
    pub fn from_index_query(table: TableRef, node: IndexQuery<'a>) -> Self {
        Self::new(table, QuerySource::Indexes { node, is_reversed: false })
    }

    /// A query for all the records, by whichever indexes the planner chooses.
    #[inline]
    pub fn over_table(table: TableRef) -> Self {
        Self::new(table, QuerySource::Criteria(Criteria::default()))
    }

    pub fn fail(&mut self, error: Error) {
        if !matches!(self.source, QuerySource::Invalid(_)) {
            self.source = QuerySource::Invalid(error);
        }
    }

    #[inline]
    pub fn set_limit(&mut self, limit: usize) {
        self.limit = Some(limit.min(self.get_limit()));
    }

    /// The most results that the query may yield.
    #[inline]
    pub fn get_limit(&self) -> usize {
        self.limit.unwrap_or(usize::MAX)
    }

    #[inline]
    pub fn get_offset(&self) -> usize {
        match &self.source {
            QuerySource::Criteria(criteria) => criteria.offset,
            _ => 0,
        }
    }

    /// Changes the criteria of a query that has them.
    #[inline]
    pub fn update_criteria(&mut self, update: impl FnOnce(&mut Criteria)) {
        if let QuerySource::Criteria(criteria) = &mut self.source {
            update(criteria);
        }
    }

    #[inline]
    pub fn add_predicate(&mut self, predicate: LogicalPredicate) {
        self.update_criteria(|criteria| {
            criteria.predicate = std::mem::take(&mut criteria.predicate).and(predicate)
        });
    }

    pub fn add_order_term(&mut self, term: OrderTerm) {
        self.update_criteria(|criteria| {
            // A second term on one field breaks no tie, so the terms are bounded by the fields.
            if criteria.order.iter().all(|earlier| earlier.path != term.path) {
                criteria.order.push(term);
            }
        });
    }

    /// Appends `item` to what each result holds.
    pub fn add_projection_item(&mut self, item: ProjectionItem) {
        match &mut self.projection {
            Projection::Items(items) => items.push(item),
            _ => self.projection = Projection::Items(vec![ProjectionItem::Record, item]),
        }
    }

    /// Whether a result's value is a stored record, and not encoded fields.
    #[inline]
    pub fn yields_records(&self) -> bool {
        matches!(self.projection, Projection::Record)
    }
}
