//! Translates what a client declares by name into the catalog's ids.

use std::any::TypeId;
use std::borrow::Cow;

use super::compatibility::{derive_next_version, matches_version};
use super::definition::TableDefinition;
use super::index_spec::IndexSpec;
use super::key_paths::list_column_paths;
use crate::error::{Result, error};
use crate::expression::key::ColumnSpec;
use crate::types::descriptor::{MemberId, Node, Shape};

/// A record type as this client declares it, before it is resolved against a catalog.
#[derive(Clone, Debug)]
pub struct Declaration {
    pub(crate) name: &'static str,
    pub(crate) shape: Shape,
    pub(crate) key: &'static [&'static str],
    pub(crate) indexes: Vec<(&'static str, IndexSpec<&'static str>)>,
}

/// A Rust type that a store handle serves.
#[derive(Clone)]
pub(crate) struct DeclaredType {
    pub id: TypeId,
    pub declaration: Cow<'static, Declaration>,
    /// Whether it denotes the shadow table that a migration is filling.
    pub is_shadow: bool,
}

impl Declaration {
    /// The type's shape with ids, as a new table has it.
    pub(crate) fn derive_first_version(&self, last_member: &mut MemberId) -> Result<Shape> {
        derive_next_version(&self.shape, None, last_member).map_err(|reasons| {
            error!(InvalidInput, "{} cannot be stored: {}", self.name, reasons.join("; "))
        })
    }

    /// The latest version of `table` that is this type. A declaration without a key takes any.
    pub(crate) fn find_version_in(&self, table: &TableDefinition) -> Option<usize> {
        table
            .versions
            .iter()
            .rposition(|stored| matches_version(&self.shape, stored) && self.has_key(stored, table))
    }

    /// Whether, in `shape`, the declared key has the columns of the key of `table`.
    pub(crate) fn has_key(&self, shape: &Shape, table: &TableDefinition) -> bool {
        (self.key.is_empty() || self.resolve_key_in(shape).is_ok_and(|own| own == table.key))
            && table.list_key_paths(shape) == table.list_key_paths(table.latest())
    }

    pub(crate) fn resolve_key_in(&self, shape: &Shape) -> Result<Vec<MemberId>> {
        resolve_top_level_fields(shape, self.key)
    }
}

impl IndexSpec<&'static str> {
    /// This definition with the ids of `shape`, which is a stored version of the declaring type.
    pub(crate) fn resolve(&self, shape: &Shape) -> Result<IndexSpec<MemberId>> {
        let column =
            |&ColumnSpec { ref path, each, desc, lowercase, casefold }: &ColumnSpec<&str>| {
                Ok(ColumnSpec {
                    path: resolve_field_path(shape, path)?,
                    each,
                    desc,
                    lowercase,
                    casefold,
                })
            };
        let mut columns: Vec<_> = self.columns.iter().map(column).collect::<Result<_>>()?;
        if self.kind.is_foreign_key() {
            let expand = |column: ColumnSpec<_>| {
                let paths = list_column_paths(shape, column.path.clone());
                paths.into_iter().map(move |path| ColumnSpec { path, ..column.clone() })
            };
            columns = columns.into_iter().flat_map(expand).collect();
        }
        Ok(IndexSpec {
            kind: self.kind.clone(),
            columns,
            when: self
                .when
                .iter()
                .map(|condition| condition.resolve(shape))
                .collect::<Result<_>>()?,
            covering: resolve_top_level_fields(shape, &self.covering)?,
        })
    }
}

fn resolve_top_level_fields(shape: &Shape, names: &[&str]) -> Result<Vec<MemberId>> {
    names.iter().map(|&name| Ok(resolve_field_path(shape, &[name])?[0])).collect()
}

pub(super) fn resolve_field_path(shape: &Shape, path: &[&str]) -> Result<Vec<MemberId>> {
    let mut node = Shape::ROOT;
    let step = |name: &&str| {
        let Node::Struct(fields) = &shape[shape.required(node)] else { return None };
        fields.named(name).inspect(|field| node = field.node).map(|field| field.id)
    };
    let ids: Option<_> = path.iter().map(step).collect();
    ids.ok_or_else(|| error!(InvalidInput, "there is no field `{}`", path.join(".")))
}
