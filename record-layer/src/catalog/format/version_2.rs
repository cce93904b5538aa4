//! Catalog format 2: CBOR maps, whose unknown fields survive a rewrite.
//!
//! Descriptors and index definitions never change once stored, so each is a nested CBOR document in
//! a byte string. One that is not understood is skipped or copied as a unit.

use std::collections::BTreeSet;

use ciborium::Value;

use super::descriptor::{decode_descriptor, encode_descriptor};
use crate::catalog::analysis::TextAnalysis;
use crate::catalog::definition::{
    Catalog, IndexDefinition, MigratedVersion, TableDefinition, TableState,
};
use crate::catalog::features::is_feature_supported;
use crate::catalog::index_spec::IndexSpec;
use crate::codec::tagged::{MapReader, MapWriter, UnknownFields, decode_cbor, encode_cbor};
use crate::error::{Result, report_corruption};
use crate::types::descriptor::MemberId;

const TABLE_STATES: [(&str, TableState); 3] = [
    ("Active", TableState::Active),
    ("ReadOnly", TableState::ReadOnly),
    ("Shadow", TableState::Shadow),
];

/// What a later release stored for a table and this one cannot interpret.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PreservedTableData {
    /// The required features that this release lacks.
    pub missing_features: BTreeSet<String>,
    /// If a feature is missing, these are all the stored fields except `watched`.
    fields: UnknownFields,
    /// The encoded definitions of dropped indexes with unknown kinds or options.
    dropped: Vec<Vec<u8>>,
}

pub(super) fn encode_catalog(catalog: &Catalog) -> Vec<u8> {
    let map = MapWriter::default()
        .put("uid", &catalog.uid)
        .put("epoch", &catalog.epoch)
        .put("last_id", &catalog.last_id)
        .put_array("tables", catalog.tables.iter().map(|table| encode_table(catalog, table)));
    encode_cbor(&map.finish(&catalog.unknown_fields))
}

pub(super) fn decode_catalog(bytes: &[u8]) -> Result<Catalog> {
    let stored = decode_cbor(bytes)?;
    let mut map = MapReader::new(&stored)?;
    Ok(Catalog {
        uid: map.take("uid")?,
        epoch: map.take("epoch")?,
        last_id: map.take("last_id")?,
        tables: map.take_array("tables")?.iter().map(decode_table).collect::<Result<_>>()?,
        has_outdated_format: false,
        unknown_fields: map.into_unknown_fields(),
    })
}

fn encode_table(catalog: &Catalog, table: &TableDefinition) -> Value {
    let map = MapWriter::default().put_optional("watched", table.watched.then_some(true));
    if !table.is_supported() {
        return map.finish(&table.preserved.fields);
    }
    let state = TABLE_STATES.iter().find(|(_, state)| *state == table.role);
    let dropped = table.dropped.iter().map(encode_cbor).chain(table.preserved.dropped.clone());
    map.put("id", &table.id)
        .put("name", &table.name)
        .put("state", &state.expect("every table state has a name").0)
        .put_array("features", catalog.list_required_features(table).into_iter().map(Value::Text))
        .put("key", &table.key)
        .put("last_member", &table.last_member)
        .put_array("versions", table.versions.iter().map(encode_descriptor))
        .put_array("indexes", table.indexes.iter().map(encode_index))
        .put_array("dropped", dropped.map(Value::Bytes))
        .put_array("migrated", table.migrated_versions.iter().map(encode_migrated_version))
        .finish(&table.preserved.fields)
}

fn decode_table(stored: &Value) -> Result<TableDefinition> {
    let mut map = MapReader::new(stored)?;
    let watched = map.take_optional("watched")?.unwrap_or(false);
    let all_fields = map.clone();
    let mut missing_features: BTreeSet<String> = map.take_optional("features")?.unwrap_or_default();
    missing_features.retain(|name| !is_feature_supported(name));

    let state_name: String = map.take("state")?;
    let state = TABLE_STATES.iter().find(|(name, _)| *name == state_name);
    missing_features.extend(state.is_none().then(|| format!("table state {state_name}")));
    let mut table = TableDefinition {
        id: map.take("id")?,
        name: map.take("name")?,
        role: state.map_or(TableState::ReadOnly, |&(_, state)| state),
        key: map.take("key")?,
        last_member: map.take("last_member")?,
        watched,
        ..TableDefinition::default()
    };
    for stored in map.take_array("versions")? {
        table.versions.push(decode_descriptor(get_bytes(Some(stored))?, &mut missing_features)?);
    }
    for stored in map.take_array("migrated")? {
        table.migrated_versions.push(decode_migrated_version(stored)?);
    }
    for stored in map.take_array("dropped")? {
        let bytes = get_bytes(Some(stored))?;
        match decode_index_spec(bytes) {
            Some(spec) => table.dropped.push(spec),
            None => table.preserved.dropped.push(bytes.into()),
        }
    }
    for stored in map.take_array("indexes")? {
        table.indexes.extend(decode_index(stored, &mut missing_features)?);
    }
    let preserved_fields = if missing_features.is_empty() { map } else { all_fields };
    table.preserved.fields = preserved_fields.into_unknown_fields();
    table.preserved.missing_features = missing_features;
    Ok(table)
}

fn encode_index(index: &IndexDefinition) -> Value {
    MapWriter::default()
        .put("id", &index.id)
        .put("name", &index.name)
        .put("state", &index.state)
        .put_optional("shadow_of", index.copy_of)
        .put_optional("analysis", index.analysis.as_deref())
        .put_optional("rebuild", index.is_rebuild.then_some(true))
        .put_raw("spec", Value::Bytes(encode_cbor(&index.spec)))
        .finish(&index.unknown_fields)
}

/// Returns `None` for an index that this release can neither read nor maintain. Its table is then
/// unsupported, even if the writer of the catalog listed no feature for the index.
fn decode_index(
    stored: &Value,
    missing_features: &mut BTreeSet<String>,
) -> Result<Option<IndexDefinition>> {
    let mut map = MapReader::new(stored)?;
    let (id, name): (_, String) = (map.take("id")?, map.take("name")?);
    let spec = decode_index_spec(get_bytes(map.take_raw("spec"))?);
    let (Some(spec), Ok(state)) = (spec, map.take("state")) else {
        if missing_features.is_empty() {
            missing_features.insert(format!("definition of index {name}"));
        }
        return Ok(None);
    };
    let copy_of = map.take_optional("shadow_of")?;
    Ok(Some(IndexDefinition {
        id,
        name,
        spec,
        state,
        copy_of,
        analysis: map.take_optional("analysis")?.map(TextAnalysis::into_shared),
        is_rebuild: map.take_optional("rebuild")?.unwrap_or(false),
        unknown_fields: map.into_unknown_fields(),
    }))
}

/// Returns `None` if any part of the definition is unknown, because every part affects the entries.
fn decode_index_spec(bytes: &[u8]) -> Option<IndexSpec<MemberId>> {
    let spec: IndexSpec<MemberId> = decode_cbor(bytes).ok()?;
    spec.list_required_features().iter().all(|name| is_feature_supported(name)).then_some(spec)
}

fn encode_migrated_version(version: &MigratedVersion) -> Value {
    MapWriter::default()
        .put_raw("descriptor", encode_descriptor(&version.shape))
        .put_optional("key", version.key.as_ref())
        .finish(&version.unknown_fields)
}

fn decode_migrated_version(stored: &Value) -> Result<MigratedVersion> {
    let mut map = MapReader::new(stored)?;
    Ok(MigratedVersion {
        // No row has this version any more, so its unknown types do not restrict writers.
        shape: decode_descriptor(get_bytes(map.take_raw("descriptor"))?, &mut BTreeSet::new())?,
        key: map.take_optional("key")?,
        unknown_fields: map.into_unknown_fields(),
    })
}

fn get_bytes(stored: Option<&Value>) -> Result<&[u8]> {
    let bytes = stored.and_then(Value::as_bytes).map(Vec::as_slice);
    bytes.ok_or_else(|| {
        report_corruption("a descriptor or an index definition is not a byte string")
    })
}
