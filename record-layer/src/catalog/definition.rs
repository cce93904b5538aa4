//! The catalog of a store: every version of every type, and every index.

use std::sync::Arc;

use kv_core::{Bytes, Mutations};
use serde::{Deserialize, Serialize};

use super::analysis::TextAnalysis;
use super::format::version_2::PreservedTableData;
use super::index_spec::IndexSpec;
use crate::codec::tagged::UnknownFields;
use crate::error::{Result, error, report_not_found};
use crate::keyspace;
use crate::keyspace::{Id, StoreSubspace};
use crate::storage::split;
use crate::types::descriptor::{MemberId, Shape};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Catalog {
    /// Random, and so different for a store that takes a dropped one's name or id.
    pub uid: u64,
    /// The start of every new [`Stamp`](crate::Stamp).
    pub epoch: u16,
    pub last_id: Id,
    pub tables: Vec<TableDefinition>,
    /// Whether the stored catalog has an earlier format than the one that `save` writes.
    pub has_outdated_format: bool,
    pub unknown_fields: UnknownFields,
}

/// A record type.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TableDefinition {
    pub id: Id,
    pub name: String,
    pub role: TableState,
    pub key: Vec<MemberId>,
    /// Every shape that a row may have, oldest first. A row names its own by position.
    pub versions: Vec<Shape>,
    pub last_member: MemberId,
    pub indexes: Vec<IndexDefinition>,
    /// Dropped indexes, remembered so that an older client does not bring them back.
    pub dropped: Vec<IndexSpec<MemberId>>,
    /// The versions that migrations have replaced, oldest first.
    pub migrated_versions: Vec<MigratedVersion>,
    /// Whether writers increment the counter that `Store::watch` waits on.
    pub watched: bool,
    pub preserved: PreservedTableData,
}

/// A version of a record type that a migration has replaced.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MigratedVersion {
    pub shape: Shape,
    /// The names of the key fields. They are unknown for a migration that ran in format 1 or
    /// predates the store.
    pub key: Option<Vec<String>>,
    pub unknown_fields: UnknownFields,
}

impl MigratedVersion {
    pub fn new(shape: Shape, key: Option<Vec<String>>) -> Self {
        Self { shape, key, unknown_fields: UnknownFields::default() }
    }
}

/// During a migration, two tables share a name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum TableState {
    #[default]
    Active,
    /// Being copied to its shadow table: readable, but not writable.
    ReadOnly,
    /// Being filled by a migration, and invisible to other clients.
    Shadow,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct IndexDefinition {
    pub id: Id,
    pub name: String,
    pub spec: IndexSpec<MemberId>,
    pub state: IndexState,
    /// The index of which this is a shadow copy, built to verify or replace it.
    pub copy_of: Option<Id>,
    /// What computes its keys, if they depend on Unicode. Format 1 did not store that.
    pub analysis: Option<Arc<TextAnalysis>>,
    /// Whether it is the unfinished successor of an index with an outdated analysis.
    pub is_rebuild: bool,
    pub unknown_fields: UnknownFields,
}

/// Whether an index can answer queries.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IndexState {
    /// Writers maintain it where its build has passed, and queries are rejected.
    Building,
    /// It is complete.
    Ready,
    /// Existing records violate its constraint, for the reason given. It is empty, and the next
    /// `open` or `build_indexes` of a client that declares it builds it again.
    Failed(String),
}

impl Catalog {
    /// Reads the first stored value and the complete catalog of a store that is in the directory.
    pub async fn read(tx: &kv_core::ReadTx, subspace: StoreSubspace) -> Result<(Bytes, Self)> {
        let head = tx
            .get(&subspace.get_catalog_key())
            .await?
            .ok_or_else(|| error!(Corrupt, "the store has no catalog"))?;
        Ok((head.clone(), Self::load(tx, subspace, head).await?))
    }

    /// Reads the catalog whose first value is `head`.
    pub async fn load(tx: &kv_core::ReadTx, subspace: StoreSubspace, head: Bytes) -> Result<Self> {
        let bytes =
            split::load_split_value(tx, &subspace.get_catalog_segments_prefix(), &[], head).await?;
        Self::decode(&bytes).map_err(|error| error.context("the store's catalog"))
    }

    /// Writes the catalog. That changes its first value, on which the store's writers conflict.
    pub fn save(&self, subspace: StoreSubspace, out: &mut Mutations) {
        let bytes = self.encode();
        split::clear(&subspace.get_catalog_segments_prefix(), &[], out);
        split::set(
            &subspace.get_catalog_key(),
            (&subspace.get_catalog_segments_prefix(), &[]),
            None,
            &bytes,
            out,
        );
    }

    pub fn new_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    /// The position of the table that clients see under `name`.
    pub fn visible(&self, name: &str) -> Option<usize> {
        self.tables.iter().position(|table| table.name == name && table.role != TableState::Shadow)
    }

    /// Like [`Self::visible`], but a missing `name` is `NotFound`.
    pub fn named(&self, name: &str) -> Result<usize> {
        let names = self
            .tables
            .iter()
            .filter(|table| table.role != TableState::Shadow)
            .map(|table| &table.name[..]);
        self.visible(name).ok_or_else(|| report_not_found("record type", name, names))
    }

    pub fn find_shadow_table(&self, name: &str) -> Option<usize> {
        self.tables.iter().position(|table| table.name == name && table.role == TableState::Shadow)
    }

    pub fn index_mut(&mut self, id: Id) -> Option<&mut IndexDefinition> {
        self.tables.iter_mut().flat_map(|table| &mut table.indexes).find(|index| index.id == id)
    }

    /// Restarts the build of the index `id` if it has failed, and returns its current id.
    /// A new id fences off any builder that is still running with the old one.
    pub fn retry_build(&mut self, id: Id) -> Id {
        let next_id = self.last_id + 1;
        match self.index_mut(id) {
            Some(index @ IndexDefinition { state: IndexState::Failed(_), .. }) => {
                (index.id, index.state) = (next_id, IndexState::Building);
                self.new_id()
            }
            _ => id,
        }
    }

    /// Removes a table with its records and indexes.
    pub fn remove_table(
        &mut self,
        position: usize,
        subspace: StoreSubspace,
        out: &mut Mutations,
    ) -> TableDefinition {
        let table = self.tables.remove(position);
        for id in table.indexes.iter().map(|index| index.id).chain([table.id]) {
            clear_subspaces(subspace, id, out);
        }
        table
    }

    /// Reactivates `record_type` and removes its shadow table. Returns whether there was one.
    pub fn abandon_migration(
        &mut self,
        record_type: &str,
        subspace: StoreSubspace,
        out: &mut Mutations,
    ) -> Result<bool> {
        let source_table = self.named(record_type)?;
        self.tables[source_table].role = TableState::Active;
        let shadow_table = self.find_shadow_table(record_type);
        Ok(shadow_table.map(|position| self.remove_table(position, subspace, out)).is_some())
    }

    /// If the index `id` is a copy, gives it the name of its original, and removes that.
    pub fn promote_copy(&mut self, id: Id, subspace: StoreSubspace, out: &mut Mutations) {
        let Some(original_id) = self.index_mut(id).and_then(|copy| copy.copy_of) else { return };
        let name = self.index_mut(original_id).map(|original| original.name.clone());
        if let Some((name, copy)) = name.zip(self.index_mut(id)) {
            (copy.name, copy.copy_of) = (name, None);
            self.remove_index(original_id, subspace, out);
        }
    }

    /// Removes an index and any copies of it, with their entries.
    pub fn remove_index(&mut self, id: Id, subspace: StoreSubspace, out: &mut Mutations) {
        for table in &mut self.tables {
            let is_removed =
                |index: &mut IndexDefinition| index.id == id || index.copy_of == Some(id);
            table
                .indexes
                .extract_if(.., is_removed)
                .for_each(|index| clear_subspaces(subspace, index.id, out));
        }
    }
}

/// Clears all that is stored for a table or an index, and the job that fills it.
pub(crate) fn clear_subspaces(subspace: StoreSubspace, id: Id, out: &mut Mutations) {
    for prefix in [
        subspace.get_data_prefix(id),
        subspace.get_secondary_prefix(id),
        subspace.get_job_prefix(id),
    ] {
        keyspace::clear_prefix(&prefix, out);
    }
}

impl IndexDefinition {
    pub fn new(id: Id, name: String, spec: IndexSpec<MemberId>, state: IndexState) -> Self {
        let analysis = spec.is_analyzed().then(|| TextAnalysis::get_current().clone());
        let unknown_fields = UnknownFields::default();
        Self { id, name, spec, state, copy_of: None, analysis, is_rebuild: false, unknown_fields }
    }

    /// The name without the `@id` that [`TableDefinition::name_index`] may have appended.
    fn get_plain_name(&self) -> &str {
        self.name.split_once('@').map_or(&self.name, |(plain_name, _)| plain_name)
    }

    /// `name@id`. A stored suffix is kept, although a rebuild has changed the id.
    fn get_qualified_name(&self) -> String {
        if self.name.contains('@') {
            self.name.clone()
        } else {
            format!("{}@{}", self.name, self.id)
        }
    }
}

impl TableDefinition {
    /// Names an index. Another that had the name stays, for older clients, with its id appended.
    pub fn name_index(&mut self, position: usize, name: &str) {
        for other in self.indexes.iter_mut().filter(|other| other.name == name) {
            other.name = format!("{name}@{}", other.id);
        }
        self.indexes[position].name = name.into();
    }

    /// The index called `name` or `name@id`. A plain name that several definitions have had is
    /// rejected, because the one that holds it now need not be the one that the caller means.
    pub fn resolve_index_name(&self, name: &str) -> Result<&IndexDefinition> {
        let matches: Vec<_> = (self.indexes.iter())
            .filter(|index| index.get_plain_name() == name || index.get_qualified_name() == name)
            .collect();
        match matches[..] {
            [index] if index.name == name || index.get_plain_name() != name => Ok(index),
            [] | [_] => {
                let names = self.indexes.iter().map(|index| &index.name[..]);
                Err(report_not_found(&format!("{} index", self.name), name, names))
            }
            _ => {
                let describe = |index: &&IndexDefinition| {
                    format!("{:?} ({:?})", index.get_qualified_name(), index.spec.kind)
                };
                Err(error!(
                    InvalidInput,
                    "the index name {}::{name} is ambiguous; use one of these, listed oldest first: {}",
                    self.name,
                    matches.iter().map(describe).collect::<Vec<_>>().join(", ")
                ))
            }
        }
    }

    /// The names of the key fields in `shape`, which is one of the table's versions.
    pub fn list_key_names(&self, shape: &Shape) -> Option<Vec<String>> {
        self.key.iter().map(|&id| Some(shape.fields().find(id)?.1.name.clone())).collect()
    }

    pub fn latest(&self) -> &Shape {
        self.versions.last().expect("a table has a version")
    }
}
