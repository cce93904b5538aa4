//! Building the successors of indexes with an outdated text analysis.

use super::JobOptions;
use super::batch::is_permanent_error;
use super::index_build::{build_declared, build_index, has_indexes_to_build};
use crate::catalog::definition::{IndexDefinition, IndexState};
use crate::error::Result;
use crate::evolution::analysis_upgrade::{finish_rebuilds, start_rebuilds};
use crate::metadata::schema::Schema;
use crate::store::StoreContext;

/// The unfinished rebuilds that this client can work on, failed ones included.
fn list_rebuilds(schema: &Schema) -> impl Iterator<Item = &IndexDefinition> {
    let indexes = schema.indexes().filter(|(table, _)| table.definition.is_supported());
    (indexes.map(|(_, index)| &index.definition))
        .filter(|index| index.is_rebuild && index.has_current_analysis())
}

fn is_failed(index: &IndexDefinition) -> bool {
    matches!(index.state, IndexState::Failed(_))
}

/// Whether [`run_open_builds`] has work. A client without types, which only inspects, has none.
pub(crate) fn has_open_builds(store: &StoreContext) -> bool {
    let schema = store.get_cached_schema();
    let is_typed = schema.tables.iter().any(|table| table.declared.is_some());
    has_indexes_to_build(store) || is_typed && list_rebuilds(&schema).any(|index| !is_failed(index))
}

/// What `open` builds: the declared indexes, and the rebuilds that have been started.
pub(crate) async fn run_open_builds(store: &StoreContext, options: &JobOptions<'_>) -> Result<()> {
    build_declared(store, options).await.and(resume_rebuilds(store, options).await)
}

/// Completes the rebuilds that have not failed.
///
/// Values that were distinct can be duplicates under later tables. That must not keep a client
/// from starting, nor cost a scan at each start, so the original index stays in use.
async fn resume_rebuilds(store: &StoreContext, options: &JobOptions<'_>) -> Result<()> {
    match run_rebuilds(store, options, |index| !is_failed(index)).await {
        Err(error) if is_permanent_error(&error) => {
            tracing::error!(store = store.name(), %error, "an index keeps its earlier text analysis");
            Ok(())
        }
        outcome => outcome,
    }
}

/// Rebuilds every outdated index, and retries the rebuilds that have failed.
pub(crate) async fn rebuild_outdated(store: &StoreContext, options: &JobOptions<'_>) -> Result<()> {
    let schema = store.read_schema().await?;
    if schema.indexes().any(|(_, index)| index.definition.has_outdated_analysis()) {
        let start = store.update_catalog(|catalog, out| {
            start_rebuilds(catalog, store.get_subspace(), out);
            Ok(())
        });
        start.await?;
    }
    run_rebuilds(store, options, |_| true).await
}

async fn run_rebuilds(
    store: &StoreContext,
    options: &JobOptions<'_>,
    is_selected: fn(&IndexDefinition) -> bool,
) -> Result<()> {
    let schema = store.read_schema().await?;
    let selected = list_rebuilds(&schema).filter(|index| is_selected(index));
    let mut outcome = Ok(());
    for id in Vec::from_iter(selected.map(|index| index.id)) {
        outcome = outcome.and(build_index(store, id, options).await);
        let finish = store.update_catalog(|catalog, out| {
            finish_rebuilds(catalog, store.get_subspace(), out);
            Ok(())
        });
        finish.await?;
    }
    outcome
}
