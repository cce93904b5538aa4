//! A query that names its index, as text.

use std::ops::Bound;

use super::record::Record;
use super::typed_query::TypedQuery;
use crate::catalog::declaration::Declaration;
use crate::catalog::key_paths::list_column_paths;
use crate::codec::row::Decoder;
use crate::error::Result;
use crate::expression::key::{Column, ColumnSpec};
use crate::expression::predicate::IndexRef;
use crate::query_core::index_query::{ColumnBound, IndexQuery, IndexScan};
use crate::query_core::logical::QuerySource;
use crate::types::descriptor::Shape;

impl<I> TypedQuery<'_, I> {
    /// Jobs store this text, and it needs no store.
    pub(in crate::api) fn explain<T: Record>(&self) -> String {
        let declaration = T::declaration().as_ref().map_err(Clone::clone);
        declaration
            .and_then(|declaration| self.describe(declaration))
            .unwrap_or_else(|error| format!("an invalid query: {error}"))
    }

    pub(in crate::api) fn count_filters(&self) -> usize {
        self.filters.len() + self.logical.row_filters.len()
    }

    fn describe(&self, declaration: &Declaration) -> Result<String> {
        let (node, is_reversed) = match &self.logical.source {
            QuerySource::Indexes { node, is_reversed } => (node, *is_reversed),
            QuerySource::Criteria(_) => return Ok(format!("{}::find", declaration.name)),
            QuerySource::Invalid(error) => return Err(error.clone()),
        };
        let mut parts =
            vec![describe_node(declaration, &declaration.derive_first_version(&mut 0)?, node)?];
        parts.extend((!self.logical.yields_records()).then(|| "from the index alone".into()));
        parts.extend((self.count_filters() > 0).then(|| "filtered".into()));
        parts.extend(is_reversed.then(|| "reverse".into()));
        parts.extend(self.logical.limit.map(|limit| format!("limit {limit}")));
        Ok(parts.join(", "))
    }
}

fn describe_node(
    declaration: &Declaration,
    shape: &Shape,
    node: &IndexQuery<'_>,
) -> Result<String> {
    let (operands, separator) = match node {
        IndexQuery::Scan(node) => return describe_scan(declaration, shape, node),
        IndexQuery::And(operands) => (operands, " and "),
        IndexQuery::Or(operands) => (operands, " or "),
    };
    let operands = operands.iter().map(|operand| describe_node(declaration, shape, operand));
    Ok(format!("({})", operands.collect::<Result<Vec<_>>>()?.join(separator)))
}

fn describe_scan(declaration: &Declaration, shape: &Shape, scan: &IndexScan<'_>) -> Result<String> {
    let (name, columns) = match scan.index {
        IndexRef::Declared(position) => {
            let (name, spec) = &declaration.indexes[position];
            (*name, spec.resolve(shape)?.columns)
        }
        _ => (
            "all",
            declaration
                .resolve_key_in(shape)?
                .into_iter()
                .flat_map(|id| list_column_paths(shape, vec![id]))
                .map(ColumnSpec::plain)
                .collect(),
        ),
    };
    let (mut args, mut conditions) = (Decoder::new(&scan.arguments.bytes), Vec::new());
    for (position, column) in columns.iter().enumerate().take(scan.value_counts.len() + 1) {
        let Column { name, codec, .. } = Column::new(shape, column)?;
        let mut value =
            || codec.read_arg(&mut args).map(|value| codec.format_value(value.as_ref()));
        match (scan.value_counts.get(position), scan.bound) {
            (Some(1), _) => conditions.push(format!("{name} = {}", value()?)),
            (Some(&count), _) => {
                let values: Result<Vec<_>> = (0..count).map(|_| value()).collect();
                conditions.push(format!("{name} in ({})", values?.join(", ")));
            }
            (None, ColumnBound::Prefix) => {
                conditions.push(format!("{name} starts with {}", value()?))
            }
            (None, ColumnBound::Range(Bound::Unbounded, Bound::Unbounded)) => {
                conditions.push(format!("{name} has a value"))
            }
            (None, ColumnBound::Range(start, end)) => {
                for (bound, sign) in [(start, '>'), (end, '<')]
                    .into_iter()
                    .filter(|(bound, _)| *bound != Bound::Unbounded)
                {
                    let equal = if bound == Bound::Included(()) { "=" } else { "" };
                    conditions.push(format!("{name} {sign}{equal} {}", value()?));
                }
            }
            (None, ColumnBound::None) => {}
        }
    }
    conditions.extend((!scan.row_filters.is_empty()).then(|| "filtered".into()));
    let conditions =
        if conditions.is_empty() { String::new() } else { format!(" [{}]", conditions.join(", ")) };
    Ok(format!("{}::{name}{conditions}", declaration.name))
}
