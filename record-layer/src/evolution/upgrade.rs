//! What opening a store does to its catalog. It adds versions and indexes, or starts a migration.
//! It never drops anything, and after an error the catalog is not saved.

use super::migration_chain::{IndexedStep, MigrationChain, is_extension};
use crate::catalog::compatibility::{derive_next_version, find_ambiguous_member, matches_version};
use crate::catalog::declaration::Declaration;
use crate::catalog::definition::{
    Catalog, IndexDefinition, IndexState, MigratedVersion, TableDefinition, TableState,
};
use crate::catalog::index_spec::IndexSpec;
use crate::error::{Error, Result, error};
use crate::index::validate_indexes;
use crate::keyspace::StoreSubspace;
use crate::metadata::index::Index;
use crate::metadata::table::Table;
use crate::types::descriptor::{MemberId, Shape};

/// One `.migrate(..)` of a client: its old type and its new one.
pub(crate) type MigrationStep<'a> = (&'a Declaration, &'a Declaration);

/// Updates `catalog` for the `types` of a client, and returns the indexes of the `steps` that are
/// due, one for each type at most. Only the first of them is started.
pub(crate) fn reconcile(
    catalog: &mut Catalog,
    types: &[&Declaration],
    steps: &[MigrationStep<'_>],
) -> Result<Vec<usize>> {
    let mut due_steps = Vec::new();
    for declaration in types {
        if !catalog.is_type_supported(declaration.name) {
            continue;
        }
        // Only one type is read-only at a time, so that a failed migration blocks no other.
        let before = (!due_steps.is_empty()).then(|| catalog.clone());
        let step = reconcile_type(catalog, declaration, steps)
            .map_err(|error| error.with_record_type(declaration.name))?;
        if let (Some(before), Some(_)) = (before, step) {
            *catalog = before;
        }
        due_steps.extend(step);
    }
    Ok(due_steps)
}

fn reconcile_type(
    catalog: &mut Catalog,
    declaration: &Declaration,
    all_steps: &[MigrationStep<'_>],
) -> Result<Option<usize>> {
    let name = declaration.name;
    let steps = || all_steps.iter().enumerate().filter(|(_, (_, new))| new.name == name);
    let Some(position) = catalog.visible(name) else {
        let mut table = create_table(catalog, declaration, TableState::Active)?;
        // The store starts out as if it had been through these migrations.
        // Their old types declare no keys.
        let versions = steps().map(|(_, (old, _))| MigratedVersion::new(old.shape.clone(), None));
        table.migrated_versions.extend(versions);
        catalog.tables.push(table);
        return Ok(None);
    };
    let table = &catalog.tables[position];
    let was_migrated_from = |shape: &Shape| {
        table.migrated_versions.iter().any(|former| matches_version(shape, &former.shape))
    };
    let chain = MigrationChain::new(table, steps().map(|(index, step)| (index, *step)));
    let pending = || chain.list_pending().into_iter();

    if let Some(shadow_table) = catalog.find_shadow_table(name) {
        let shadow_table = &catalog.tables[shadow_table];
        let resumable = pending().find(|(_, (old, new))| {
            old.find_version_in(table).is_some() && new.find_version_in(shadow_table).is_some()
        });
        return match resumable {
            Some((step, _)) => Ok(Some(step)),
            None if declaration.find_version_in(table).is_some() => Ok(None),
            None => Err(error!(
                SchemaMismatch,
                "another client began to migrate {name}: let it finish, or call `Store::abandon_migration`"
            )),
        };
    }

    let exact = chain.find_exact();
    let (step, (old, new)) = match exact {
        Some(step) => step,
        None if declaration.find_version_in(table).is_some() => {
            return apply_compatible_change(catalog, position, declaration).map(|()| None);
        }
        None if was_migrated_from(&declaration.shape) && pending().next().is_none() => {
            return Err(error!(
                SchemaMismatch,
                "{name} was migrated from this client's shape to a newer one"
            ));
        }
        None => match select_inexact_step(table, declaration, &chain)? {
            Some(step) => step,
            None => return apply_compatible_change(catalog, position, declaration).map(|()| None),
        },
    };
    if exact.is_some() && chain.is_noop((old, new)) {
        return Err(error!(
            InvalidInput,
            "the migration of {name} changes neither its fields nor its key; use a job to change values"
        ));
    }
    let mut source_table = if exact.is_some() { table.clone() } else { add_version(table, old)? };
    source_table.role = TableState::ReadOnly;
    let mut shadow_table = create_table(catalog, all_steps[step].1, TableState::Shadow)?;
    let replaced = (source_table.versions.iter())
        .map(|shape| MigratedVersion::new(shape.clone(), source_table.list_key_names(shape)));
    shadow_table.migrated_versions =
        source_table.migrated_versions.iter().cloned().chain(replaced).collect();
    shadow_table.watched = source_table.watched;
    catalog.tables[position] = source_table;
    catalog.tables.push(shadow_table);
    Ok(Some(step))
}

/// For a `declaration` that is not a version of `table`, and no old type that is the latest one:
/// the step to run, or `None` to record the declaration as a compatible change.
fn select_inexact_step<'a>(
    table: &TableDefinition,
    declaration: &Declaration,
    chain: &MigrationChain<'a>,
) -> Result<Option<IndexedStep<'a>>> {
    let incompatibility = add_version(table, declaration).err();
    let candidates = match incompatibility {
        Some(_) => chain.list_pending(),
        None => chain.list_outstanding().to_vec(),
    };
    let Some((_, (last_old, _))) = candidates.last() else { return Ok(None) };
    // The old type may be some changes ahead of a store that missed a release. If the declared
    // type is compatible too, only added fields rule out converting a value twice.
    let reachable = candidates.iter().rfind(|(_, (old, _))| {
        add_version(table, old).is_ok()
            && (incompatibility.is_some() || is_extension(table.latest(), &old.shape))
    });
    if reachable.is_some() {
        return Ok(reachable.copied());
    }
    let differences = add_version(table, last_old).err().map_or_else(
        || format!("The old type widens, renames or retires a stored field of {}.", table.name),
        |error| error.to_string(),
    );
    Err(match incompatibility {
        Some(error) => {
            error!(
                SchemaMismatch,
                "{error}\nNor is it the old type given to `migrate`. {differences}"
            )
        }
        None => error!(
            SchemaMismatch,
            "the old type given to `migrate` is not the stored {}. {differences}\nCorrect the old \
             type, or open the store once without that migration if the records need no conversion",
            table.name
        ),
    })
}

fn create_table(
    catalog: &mut Catalog,
    declaration: &Declaration,
    role: TableState,
) -> Result<TableDefinition> {
    let mut last_member = 0;
    let shape = declaration.derive_first_version(&mut last_member)?;
    let mut table = TableDefinition {
        id: catalog.new_id(),
        name: declaration.name.into(),
        role,
        key: declaration.resolve_key_in(&shape)?,
        versions: vec![shape],
        last_member,
        ..TableDefinition::default()
    };
    for (name, spec) in &declaration.indexes {
        let spec = spec.resolve(table.latest())?;
        table.indexes.push(IndexDefinition::new(
            catalog.new_id(),
            (*name).into(),
            spec,
            IndexState::Ready,
        ));
    }
    Ok(table)
}

/// Makes the client's type a version of the table, and adds the indexes that it declares.
fn apply_compatible_change(
    catalog: &mut Catalog,
    position: usize,
    declaration: &Declaration,
) -> Result<()> {
    let Catalog { tables, last_id, .. } = catalog;
    let table = &mut tables[position];
    let stored_version = declaration.find_version_in(table);
    let is_new_version = stored_version.is_none();
    if is_new_version {
        *table = add_version(table, declaration)?;
    }
    let version = stored_version.unwrap_or(table.versions.len() - 1);
    let mut declared = Vec::new();
    for (name, spec) in &declaration.indexes {
        declared.push((*name, spec.resolve(&table.versions[version])?));
    }
    let is_stored = |table: &TableDefinition, spec: &IndexSpec<MemberId>| {
        table.indexes.iter().position(|index| index.spec == *spec && index.copy_of.is_none())
    };
    // Only a client that declares something new is known not to be an older one.
    let is_newer = is_new_version
        || declared
            .iter()
            .any(|(_, spec)| is_stored(table, spec).is_none() && !table.dropped.contains(spec));
    let mut stored_ids = Vec::new();
    for (name, spec) in declared {
        let stored = is_stored(table, &spec);
        stored_ids.extend(stored.map(|index| table.indexes[index].id));
        let index = match stored {
            Some(index) if is_new_version => index,
            Some(_) => continue,
            None if is_newer => {
                table.dropped.retain(|dropped| *dropped != spec);
                *last_id += 1;
                let (id, state) = (*last_id, IndexState::Building);
                table.indexes.push(IndexDefinition::new(id, String::new(), spec, state));
                table.indexes.len() - 1
            }
            None => {
                tracing::warn!(
                    record_type = table.name,
                    index = name,
                    "a declared index was dropped, and is not rebuilt"
                );
                continue;
            }
        };
        table.name_index(index, name);
    }
    stored_ids.into_iter().for_each(|id| _ = catalog.retry_build(id));
    Ok(())
}

/// `table` with the client's type as a new version.
fn add_version(table: &TableDefinition, declaration: &Declaration) -> Result<TableDefinition> {
    let mut table = table.clone();
    let mut last_member = table.last_member;
    let shape = derive_next_version(&declaration.shape, Some(table.latest()), &mut last_member)
        .map_err(|mut differences| {
            if !differences.iter().any(|difference| difference.contains(".migrate(")) {
                differences
                    .push("or, if that needs code, convert the records with `.migrate(..)`".into());
            }
            report_mismatch(&table, &differences)
        })?;
    if !declaration.has_key(&shape, &table)
        || table.key.iter().any(|&id| shape.fields().find(id).is_none())
    {
        return Err(report_mismatch(
            &table,
            &["the key has other fields: convert the records with `.migrate(..)`".into()],
        ));
    }
    if let Some(name) = table.versions.iter().find_map(|old| find_ambiguous_member(&shape, old)) {
        let difference = format!(
            "`{name}` meant something else in an earlier version that looks just like this one: \
             give it another name"
        );
        return Err(report_mismatch(&table, &[difference]));
    }
    table.versions.push(shape);
    table.last_member = last_member;
    let compiles =
        |index: &IndexDefinition| Index::new(index, &table, StoreSubspace { store: 0 }, 0).err();
    let incompatible_indexes: Vec<_> = (table.indexes.iter())
        .filter_map(|index| {
            Some(format!(
                "{}; remove it first with `drop_index({:?})`",
                compiles(index)?,
                index.name
            ))
        })
        .collect();
    if incompatible_indexes.is_empty() {
        Ok(table)
    } else {
        Err(report_mismatch(&table, &incompatible_indexes))
    }
}

fn report_mismatch(table: &TableDefinition, differences: &[String]) -> Error {
    error!(
        SchemaMismatch,
        "{} differs from its stored shape:\n  - {}",
        table.name,
        differences.join("\n  - ")
    )
}

impl Catalog {
    /// Checks that every table compiles and that every reference fits its target's key.
    pub fn check(&self) -> Result<()> {
        for definition in &self.tables {
            let mut table = Table::new(
                definition.clone(),
                StoreSubspace { store: 0 },
                definition.versions.len() - 1,
            )?;
            validate_indexes(&mut table)?;
            for index in &table.indexes {
                let Some(target) = index.definition.spec.kind.get_referenced_type() else {
                    continue;
                };
                let position = self.visible(target).ok_or_else(|| {
                    error!(
                        InvalidInput for index,
                        "{index} refers to {target}, so open the store `.with::<{target}>()` too"
                    )
                })?;
                let referenced = &self.tables[position];
                if referenced.list_key_paths(referenced.latest()).len() != index.columns.len() {
                    return Err(error!(
                        SchemaMismatch for index,
                        "{index} does not have the columns of the key of {target}"
                    ));
                }
            }
        }
        Ok(())
    }
}
