//! A store's catalog, compiled for one client.

use std::any::TypeId;

use kv_core::Bytes;

use super::constraints::UnenforcedConstraint;
use super::index::Index;
use super::table::Table;
use crate::catalog::declaration::DeclaredType;
use crate::catalog::definition::{Catalog, IndexState, TableState};
use crate::catalog::identity::StoreIdentity;
use crate::error::{Error, Result, error, report_not_found};
use crate::expression::predicate::TableRef;
use crate::keyspace::Id;

pub(crate) struct Schema {
    pub store: StoreIdentity,
    pub epoch: u16,
    /// The catalog's first value, which differs after any change.
    pub head: Bytes,
    pub tables: Vec<Table>,
    /// For each of the client's types, its table's position or why it has none.
    types: Vec<(TypeId, Result<usize>)>,
}

impl Schema {
    pub fn bind(
        store: StoreIdentity,
        head: Bytes,
        catalog: Catalog,
        declared: &[DeclaredType],
    ) -> Result<Self> {
        let subspace = store.subspace;
        let table_versions: Vec<_> =
            declared.iter().map(|declared| find_table_version(&catalog, declared)).collect();
        let mut tables = Vec::new();
        for (position, definition) in catalog.tables.into_iter().enumerate() {
            let own = declared.iter().zip(&table_versions).find_map(|(declared, table_version)| {
                match *table_version {
                    Ok((table, version)) if table == position => Some((declared, version)),
                    _ => None,
                }
            });
            let version = own.map_or(definition.versions.len() - 1, |(_, version)| version);
            let mut table = Table::new(definition, subspace, version)?;
            if let Some((declared, _)) = own {
                let mut indexes = Vec::new();
                for (name, spec) in &declared.declaration.indexes {
                    let spec = spec.resolve(table.shape())?;
                    let is_declared_index = |index: &Index| {
                        index.definition.spec == spec && index.definition.copy_of.is_none()
                    };
                    let position = table.indexes.iter().position(is_declared_index);
                    let state = position.map(|position| &table.indexes[position].definition.state);
                    let unenforced =
                        UnenforcedConstraint::detect(&table, subspace, name, spec, state);
                    table.unenforced.extend(unenforced);
                    indexes.push((*name, position));
                }
                table.declared = Some(indexes);
            }
            tables.push(table);
        }
        let types = declared
            .iter()
            .zip(table_versions)
            .map(|(declared, table_version)| (declared.id, table_version.map(|(table, _)| table)));
        Ok(Self { store, epoch: catalog.epoch, head, tables, types: types.collect() })
    }

    /// The table of the Rust type `id`, whose stored name is `name`.
    #[inline]
    pub fn table_of(&self, id: TypeId, name: &str) -> Result<&Table> {
        match self.types.iter().find(|(known, _)| *known == id) {
            Some((_, Ok(position))) => Ok(&self.tables[*position]),
            Some((_, Err(error))) => Err(error.clone().with_record_type(name)),
            None => Err(error!(InvalidInput, "the store was opened without `.with::<{name}>()`")
                .with_record_type(name)),
        }
    }

    #[inline]
    pub fn resolve_table(&self, table: TableRef) -> Result<&Table> {
        match table {
            TableRef::Declared(&(id, name)) => self.table_of(id, name),
            TableRef::Stored { store_uid, .. } if store_uid != self.store.uid => Err(error!(
                InvalidInput,
                "the record type is of another store than the transaction, which is on {:?}",
                self.store.name
            )),
            TableRef::Stored { id, version, .. } => {
                match self.tables.iter().find(|table| table.definition.id == id) {
                    Some(table) if table.version == version => Ok(table),
                    Some(table) => Err(
                        error!(SchemaMismatch for table, "{table} was changed or dropped meanwhile"),
                    ),
                    None => Err(error!(
                        SchemaMismatch,
                        "the record type with the id {id} was changed or dropped meanwhile"
                    )),
                }
            }
        }
    }

    /// What finds exactly this version of `table` in a later schema.
    pub fn get_table_ref(&self, table: &Table) -> TableRef {
        TableRef::Stored {
            store_uid: self.store.uid,
            id: table.definition.id,
            version: table.version,
        }
    }

    /// Whether each type that the client declares has a table.
    pub fn has_all_declared_types(&self) -> bool {
        self.types.iter().all(|(_, position)| position.is_ok())
    }

    /// The tables that clients see.
    pub fn visible(&self) -> impl Iterator<Item = &Table> {
        self.tables.iter().filter(|table| table.definition.role != TableState::Shadow)
    }

    pub fn named(&self, name: &str) -> Result<&Table> {
        let found = self.visible().find(|table| table.definition.name == name);
        found.ok_or_else(|| {
            report_not_found(
                "record type",
                name,
                self.visible().map(|table| &table.definition.name[..]),
            )
            .with_record_type(name)
        })
    }

    pub fn index(&self, id: Id) -> Option<(&Table, &Index)> {
        self.indexes().find(|(_, index)| index.definition.id == id)
    }

    pub fn indexes(&self) -> impl Iterator<Item = (&Table, &Index)> {
        self.tables.iter().flat_map(|table| table.indexes.iter().map(move |index| (table, index)))
    }

    /// The references to the type `name`, each with whether it cascades. A missing or failed
    /// reference is included, as a `Failed` index, only if this client declares it.
    pub fn references_to(&self, name: &str) -> impl Iterator<Item = (&Table, &Index, bool)> {
        let maintained = self
            .indexes()
            .filter(|(_, index)| !matches!(index.definition.state, IndexState::Failed(_)));
        let failed = self.tables.iter().flat_map(|table| {
            let constraints = table.unenforced.iter();
            constraints
                .filter_map(move |constraint| Some((table, constraint.failed_reference.as_ref()?)))
        });
        failed.chain(maintained).filter_map(move |(table, index)| {
            let kind = &index.definition.spec.kind;
            (kind.get_referenced_type() == Some(name) && index.definition.copy_of.is_none())
                .then(|| (table, index, kind.is_cascading() && !table.is_cascade_disabled(index)))
        })
    }

    /// The table or the index that `key` belongs to.
    fn find_owner(&self, key: &[u8]) -> (Option<&Table>, Option<&Index>) {
        let within = |id: Id| {
            let prefixes = [
                self.store.subspace.get_data_prefix(id),
                self.store.subspace.get_secondary_prefix(id),
                self.store.subspace.get_conflict_prefix(id),
            ];
            prefixes.iter().any(|prefix| key.starts_with(prefix))
        };
        let table = self.tables.iter().find(|table| within(table.definition.id));
        (table, self.indexes().map(|(_, index)| index).find(|index| within(index.definition.id)))
    }

    /// Sets in `error` the names of the table or the index that `key` belongs to.
    pub fn attach_names(&self, key: &[u8], error: Error) -> Error {
        match self.find_owner(key) {
            (Some(table), _) => table.attach_names(error),
            (_, Some(index)) => index.attach_names(error),
            _ => error,
        }
    }

    /// What a key of this store belongs to, for people.
    pub fn describe(&self, key: &[u8]) -> Option<String> {
        let (table, index) = self.find_owner(key);
        (table.map(|table| format!("records of type {table}")))
            .or_else(|| index.map(|index| format!("index {index}")))
            .or_else(|| {
                key.starts_with(&self.store.subspace.get_prefix())
                    .then(|| "the store's catalog or jobs".into())
            })
    }
}

/// The position of a type's table, and the type's version in it.
fn find_table_version(catalog: &Catalog, declared: &DeclaredType) -> Result<(usize, usize)> {
    let name = declared.declaration.name;
    let position =
        if declared.is_shadow { catalog.find_shadow_table(name) } else { catalog.visible(name) };
    let position =
        position.ok_or_else(|| error!(NotFound, "the store has no record type {name}"))?;
    let version = declared.declaration.find_version_in(&catalog.tables[position]);
    if version.is_none() {
        catalog.tables[position].check_supported()?;
    }
    let version = version.ok_or_else(|| {
        error!(
            SchemaMismatch,
            "{name} is stored in a shape that this client does not have; it may have been migrated"
        )
    })?;
    Ok((position, version))
}
