//! Removing what `open` never removes.

use super::StoreContext;
use crate::catalog::definition::{IndexDefinition, IndexState};
use crate::error::{Result, error, report_not_found};
use crate::keyspace;

impl StoreContext {
    pub async fn drop_index(&self, record_type: &str, index: &str) -> Result<()> {
        self.update_catalog(|catalog, out| {
            let position = catalog.named(record_type)?;
            let table = &mut catalog.tables[position];
            let definition = table.resolve_index_name(index)?.clone();
            table.dropped.extend(definition.copy_of.is_none().then_some(definition.spec));
            catalog.remove_index(definition.id, self.get_subspace(), out);
            Ok(())
        })
        .await
    }

    /// Adds a declared index to the catalog again, for the caller to build.
    pub async fn restore_index(&self, record_type: &str, index: &str) -> Result<()> {
        let schema = self.read_schema().await?;
        let mut table = schema.named(record_type)?;
        let mut declared = &[][..];
        if let Some(own) = self.shared.types.iter().find(|own| own.declaration.name == record_type)
        {
            table = schema.table_of(own.id, record_type)?;
            declared = &own.declaration.indexes;
        }
        let (_, spec) = declared.iter().find(|(name, _)| *name == index).ok_or_else(|| {
            report_not_found(
                &format!("declared {record_type} index"),
                index,
                declared.iter().map(|(name, _)| *name),
            )
        })?;
        let spec = spec.resolve(table.shape())?;
        self.update_catalog(|catalog, _| {
            let position = catalog.named(record_type)?;
            let stored = &catalog.tables[position];
            if stored.id != table.definition.id {
                return Err(error!(
                    SchemaMismatch,
                    "{record_type} was migrated or dropped while restoring {index:?}"
                ));
            }
            if !stored
                .indexes
                .iter()
                .any(|definition| definition.spec == spec && definition.copy_of.is_none())
            {
                let id = catalog.new_id();
                let table = &mut catalog.tables[position];
                table.dropped.retain(|dropped| *dropped != spec);
                table.indexes.push(IndexDefinition::new(
                    id,
                    String::new(),
                    spec.clone(),
                    IndexState::Building,
                ));
                table.name_index(table.indexes.len() - 1, index);
            }
            catalog.check()
        })
        .await
    }

    pub async fn drop_type(&self, record_type: &str) -> Result<()> {
        self.update_catalog(|catalog, out| {
            catalog.named(record_type)?;
            for table in catalog.tables.iter().filter(|table| table.name != record_type) {
                let references_type = |index: &&IndexDefinition| {
                    index.spec.kind.get_referenced_type() == Some(record_type)
                };
                if let Some(IndexDefinition { name: index, .. }) =
                    table.indexes.iter().find(references_type)
                {
                    let error = error!(
                        ReferenceViolation,
                        "{}::{index} refers to {record_type}; drop that index first", table.name
                    );
                    return Err(error.with_index(&table.name, index));
                }
            }
            while let Some(position) =
                catalog.tables.iter().position(|table| table.name == record_type)
            {
                catalog.remove_table(position, self.get_subspace(), out);
            }
            for key in [
                self.get_subspace().get_sequence_key(record_type),
                self.get_subspace().get_change_counter_key(record_type),
            ] {
                keyspace::clear_prefix(&key, out);
            }
            Ok(())
        })
        .await
    }

    pub async fn abandon_migration(&self, record_type: &str) -> Result<bool> {
        self.update_catalog(|catalog, out| {
            catalog.abandon_migration(record_type, self.get_subspace(), out)
        })
        .await
    }
}
