//! Resolves the names in a statement to a record type and its fields.

use anyhow::Result;
use record_layer::Store;
use record_layer::dynamic::{FieldRef, RecordType};
use record_layer::schema::{Node, Shape};
use sqlparser::ast::{Expr, FunctionArguments, Ident};

use super::reject_input;
use super::syntax::{get_single_identifier, strip_parentheses};
use crate::format::{ParseOptions, find_member, find_member_index, quote_excerpt};

/// The one table of a statement.
pub struct Scope<'a> {
    pub record_type: RecordType,
    /// The alias of the table, or else its name.
    qualifier: &'a str,
    pub parse_options: &'a ParseOptions,
}

pub fn is_same_name(left: &str, right: &str) -> bool {
    left.chars().flat_map(char::to_lowercase).eq(right.chars().flat_map(char::to_lowercase))
}

/// The parts of `expression`, if it is a name.
pub fn get_name_parts(expression: &Expr) -> Option<&[Ident]> {
    match strip_parentheses(expression) {
        Expr::Identifier(name) => Some(std::slice::from_ref(name)),
        Expr::CompoundIdentifier(parts) => Some(parts),
        // The parser takes a column called `user` for a call without parentheses.
        Expr::Function(function) if function.args == FunctionArguments::None => {
            get_single_identifier(&function.name).map(std::slice::from_ref)
        }
        _ => None,
    }
}

impl<'a> Scope<'a> {
    pub async fn open(
        store: &Store,
        (table, alias): (&'a Ident, Option<&'a Ident>),
        parse_options: &'a ParseOptions,
    ) -> Result<Self> {
        let mut candidates = store.record_types().await?;
        candidates.retain(|record_type| is_same_name(record_type.name(), &table.value));
        let record_type = match <[_; 1]>::try_from(candidates) {
            Ok([only]) => only,
            Err(_) => store.record_type(&table.value).await?,
        };
        Ok(Self { record_type, qualifier: &alias.unwrap_or(table).value, parse_options })
    }

    pub fn is_qualifier(&self, name: &Ident) -> bool {
        is_same_name(self.qualifier, &name.value)
    }

    /// The record's own fields, for `*`.
    pub fn list_fields(&self) -> Result<Vec<FieldRef>> {
        let fields = self.record_type.shape().fields().list.iter();
        fields.map(|field| Ok(self.record_type.field(&field.name)?)).collect()
    }

    /// The field that `expression` refers to, or `None` if it is not a name.
    pub fn resolve_field(&self, expression: &Expr) -> Result<Option<FieldRef>> {
        let Some(mut parts) = get_name_parts(expression) else { return Ok(None) };
        let shape = self.record_type.shape();
        let is_field = |name: &Ident| find_member_index(shape.fields(), &name.value).is_some();
        if let [first, second, ..] = parts
            && self.is_qualifier(first)
            && (is_field(second) || !is_field(first))
        {
            parts = &parts[1..];
        }
        let (mut node, mut path) = (Shape::ROOT, Vec::new());
        for part in parts {
            let describe_parent = || [&[self.record_type.name()], &path[..]].concat().join(".");
            let Node::Struct(fields) = &shape[node] else {
                let (parent, name) = (describe_parent(), quote_excerpt(&part.value));
                let parent_type = shape.describe(node);
                return Err(reject_input(format_args!(
                    "{parent} is {parent_type}, and has no field {name}"
                )));
            };
            let member = find_member("field", fields, &part.value).map_err(|error| {
                let hint =
                    if part.quote_style == Some('"') { "; write a string as 'text'" } else { "" };
                reject_input(format_args!("{}: {error}{hint}", describe_parent()))
            })?;
            path.push(&member.name[..]);
            node = shape.required(member.node);
        }
        Ok(Some(self.record_type.field(&path.join("."))?))
    }
}
