//! Catalog format 1: these structs in bincode. The encoding is positional, so they never change.

use serde::{Deserialize, Serialize};

use crate::catalog::condition::{Condition, ConditionOperator};
use crate::catalog::definition::{
    Catalog, IndexDefinition, IndexState, MigratedVersion, TableDefinition, TableState,
};
use crate::catalog::index_spec::{IndexKind, IndexSpec};
use crate::codec::row::deserialize;
use crate::error::Result;
use crate::expression::key::ColumnSpec;
use crate::keyspace::Id;
use crate::types::descriptor::{MemberId, Shape};

#[derive(Deserialize)]
struct StoredCatalog {
    uid: u64,
    epoch: u16,
    last_id: Id,
    tables: Vec<StoredTable>,
}

#[derive(Deserialize)]
struct StoredTable {
    id: Id,
    name: String,
    state: StoredTableState,
    key: Vec<MemberId>,
    versions: Vec<Shape>,
    last_member: MemberId,
    indexes: Vec<StoredIndex>,
    dropped: Vec<StoredIndexSpec>,
    migrated_versions: Vec<Shape>,
    watched: bool,
}

#[derive(Deserialize)]
enum StoredTableState {
    Active,
    ReadOnly,
    Shadow,
}

#[derive(Deserialize)]
struct StoredIndex {
    id: Id,
    name: String,
    spec: StoredIndexSpec,
    state: IndexState,
    shadow_of: Option<Id>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredIndexSpec {
    kind: IndexKind,
    /// The path, `each`, `desc` and `lowercase`.
    columns: Vec<(Vec<MemberId>, bool, bool, bool)>,
    /// The path, and the key element that the field equals.
    when: Vec<(Vec<MemberId>, Vec<u8>)>,
    covering: Vec<MemberId>,
}

pub(super) fn decode_catalog(bytes: &[u8]) -> Result<Catalog> {
    let StoredCatalog { uid, epoch, last_id, tables } = deserialize(bytes)?;
    let tables = tables.into_iter().map(TableDefinition::from).collect();
    Ok(Catalog { uid, epoch, last_id, tables, has_outdated_format: true, ..Catalog::default() })
}

impl From<StoredTable> for TableDefinition {
    fn from(stored: StoredTable) -> Self {
        let convert_index = |StoredIndex { id, name, spec, state, shadow_of }| IndexDefinition {
            copy_of: shadow_of,
            analysis: None,
            ..IndexDefinition::new(id, name, spec.into(), state)
        };
        let convert_version = |shape| MigratedVersion::new(shape, None);
        Self {
            id: stored.id,
            name: stored.name,
            role: match stored.state {
                StoredTableState::Active => TableState::Active,
                StoredTableState::ReadOnly => TableState::ReadOnly,
                StoredTableState::Shadow => TableState::Shadow,
            },
            key: stored.key,
            versions: stored.versions,
            last_member: stored.last_member,
            indexes: stored.indexes.into_iter().map(convert_index).collect(),
            dropped: stored.dropped.into_iter().map(IndexSpec::from).collect(),
            migrated_versions: stored.migrated_versions.into_iter().map(convert_version).collect(),
            watched: stored.watched,
            ..Self::default()
        }
    }
}

impl From<StoredIndexSpec> for IndexSpec<MemberId> {
    fn from(StoredIndexSpec { kind, columns, when, covering }: StoredIndexSpec) -> Self {
        let convert_column = |(path, each, desc, lowercase)| ColumnSpec {
            each,
            desc,
            lowercase,
            ..ColumnSpec::plain(path)
        };
        Self {
            kind,
            columns: columns.into_iter().map(convert_column).collect(),
            when: when
                .into_iter()
                .map(|(path, value)| Condition::test_field(path, ConditionOperator::Equal, value))
                .collect(),
            covering,
        }
    }
}

/// Lossless for a definition that requires no features.
impl From<&IndexSpec<MemberId>> for StoredIndexSpec {
    fn from(spec: &IndexSpec<MemberId>) -> Self {
        let columns = (spec.columns.iter())
            .map(|column| (column.path.clone(), column.each, column.desc, column.lowercase));
        let when = spec
            .when
            .iter()
            .filter_map(Condition::as_equality)
            .map(|test| (test.path.clone(), test.value.clone()));
        Self {
            kind: spec.kind.clone(),
            columns: columns.collect(),
            when: when.collect(),
            covering: spec.covering.clone(),
        }
    }
}
