//! A second copy of an index, built online to check or replace the first.

use crate::catalog::definition::{IndexDefinition, IndexState};
use crate::error::Result;
use crate::jobs::JobOptions;
use crate::jobs::batch::is_permanent_error;
use crate::jobs::index_build::build_index;
use crate::keyspace::Id;
use crate::store::StoreContext;

pub(super) async fn has_index(store: &StoreContext, index: Id) -> Result<bool> {
    Ok(store.read_schema().await?.index(index).is_some())
}

/// Builds a second index like `id`, or finishes one that an earlier run left, and returns its id.
pub(super) async fn build_copy(
    store: &StoreContext,
    id: Id,
    job_options: &JobOptions<'_>,
) -> Result<Id> {
    let declare = store.update_catalog(|catalog, _| {
        if let Some(copy) = catalog
            .tables
            .iter()
            .flat_map(|table| &table.indexes)
            .find(|index| index.copy_of == Some(id) && !index.is_rebuild)
        {
            return Ok(copy.id);
        }
        let copy = catalog.new_id();
        for table in &mut catalog.tables {
            let original = table.indexes.iter().find(|index| index.id == id).cloned();
            table.indexes.extend(original.map(|original| {
                let name = format!("{} (copy)", original.name);
                IndexDefinition {
                    id: copy,
                    name,
                    state: IndexState::Building,
                    copy_of: Some(id),
                    is_rebuild: false,
                    ..original
                }
            }));
        }
        Ok(copy)
    });
    let copy = declare.await?;
    let built = build_index(store, copy, job_options).await;
    if built.as_ref().is_err_and(is_permanent_error) {
        remove_copy(store, copy).await?;
    }
    built.map(|()| copy)
}

/// Removes a copy and returns true, unless it is missing or a repair has promoted it.
pub(super) async fn remove_copy(store: &StoreContext, copy: Id) -> Result<bool> {
    let removal = store.update_catalog(|catalog, out| {
        let is_copy =
            catalog.index_mut(copy).is_some_and(|definition| definition.copy_of.is_some());
        if is_copy {
            catalog.remove_index(copy, store.get_subspace(), out);
        }
        Ok(is_copy)
    });
    removal.await
}
