//! Tests whether a given record satisfies a query, without searching for it.

use std::sync::Arc;

use kv_core::Pairs;

use super::bound_query::BoundQuery;
use super::execute::filter::passes_filters;
use super::execute::related::filter_keys;
use super::logical::{LogicalQuery, QuerySource, RowFilter};
use super::plan::KeySet;
use super::planner::named::build_key_set;
use super::row_reader::{RowContent, RowReader};
use crate::error::Result;
use crate::metadata::schema::Schema;
use crate::metadata::table::Table;

/// The conditions of a query that yields records. Its limit and offset are ignored.
pub(crate) struct MembershipTest<'p> {
    pub table: &'p Table,
    condition: Condition<'p>,
    row_filters: &'p [RowFilter<'p>],
}

enum Condition<'p> {
    Named(Box<KeySet<'p>>),
    Planned(Arc<BoundQuery<'p>>),
}

impl<'p> MembershipTest<'p> {
    pub fn new(schema: &'p Schema, query: &'p LogicalQuery<'p>) -> Result<Self> {
        let table = schema.resolve_table(query.table)?;
        let condition = match &query.source {
            QuerySource::Indexes { node, .. } => {
                Condition::Named(Box::new(build_key_set(table, node, &mut 0)?))
            }
            _ => Condition::Planned(Arc::new(BoundQuery::new(schema, query, &[])?)),
        };
        Ok(Self { table, condition, row_filters: &query.row_filters })
    }

    /// Whether the result for one record depends on other records.
    pub fn has_relations(&self) -> bool {
        matches!(&self.condition, Condition::Planned(query) if !query.relations.is_empty())
    }

    /// Tests the record that `tx` has at `key`, whose stored value is `value`.
    pub async fn is_match(&self, tx: &kv_core::ReadTx, key: &[u8], value: &[u8]) -> Result<bool> {
        let satisfies_condition = match &self.condition {
            Condition::Named(keys) => self.is_in_key_set(keys, key, value)?,
            Condition::Planned(query) if self.has_relations() => {
                let keys = Pairs::from_iter([(key, &[][..])]);
                !Box::pin(filter_keys(tx, query, &keys)).await?.is_empty()
            }
            Condition::Planned(query) => {
                let reader = RowReader::for_query(query, RowContent::Record);
                query.predicate.evaluate(&reader.open((key, value))?, &[], &mut Vec::new())?
            }
        };
        Ok(satisfies_condition && passes_filters(self.row_filters, self.table, (key, value))?)
    }

    fn is_in_key_set(&self, keys: &KeySet<'_>, key: &[u8], value: &[u8]) -> Result<bool> {
        let is_in = |operand| self.is_in_key_set(operand, key, value);
        match keys {
            KeySet::Scan { ranges, filters } => {
                let is_in_ranges = match ranges.index {
                    Some(_) => ranges.find_position(self.table, false, key, value)?.is_some(),
                    None => ranges.contains(key),
                };
                Ok(is_in_ranges && passes_filters(filters, self.table, (key, value))?)
            }
            KeySet::Intersection(operands) => {
                operands.iter().try_fold(true, |all, operand| Ok(all && is_in(operand)?))
            }
            KeySet::Union(operands) => {
                operands.iter().try_fold(false, |any, operand| Ok(any || is_in(operand)?))
            }
        }
    }
}
