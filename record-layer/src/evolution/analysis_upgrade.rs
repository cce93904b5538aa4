//! Moves the indexes that an earlier text analysis has built to this client's.

use kv_core::Mutations;

use crate::catalog::analysis::TextAnalysis;
use crate::catalog::definition::{Catalog, IndexDefinition, IndexState, TableState};
use crate::keyspace::StoreSubspace;

/// Adds a successor for each outdated index. `jobs::index_rebuild` builds it.
///
/// The successor is a copy, so that the original answers queries and enforces its constraint until
/// it is replaced. An unfinished index is replaced at once. So is a text index without a stored
/// analysis, because no client could maintain it for most non-ASCII text.
pub(crate) fn start_rebuilds(catalog: &mut Catalog, subspace: StoreSubspace, out: &mut Mutations) {
    for position in 0..catalog.tables.len() {
        let table = &catalog.tables[position];
        if !table.is_supported() || table.role == TableState::ReadOnly {
            continue;
        }
        let is_outdated = |index: &&IndexDefinition| {
            let is_current_copy = |other: &IndexDefinition| {
                other.copy_of == Some(index.id) && !other.has_outdated_analysis()
            };
            index.copy_of.is_none()
                && index.has_outdated_analysis()
                && !table.indexes.iter().any(is_current_copy)
        };
        let (table_state, outdated) =
            (table.role, Vec::from_iter(table.indexes.iter().filter(is_outdated).cloned()));
        for original in outdated {
            let is_failed = matches!(original.state, IndexState::Failed(_));
            let is_unversioned_text = original.analysis.is_none() && original.spec.kind.is_text();
            let is_retained = original.state == IndexState::Ready && !is_unversioned_text;
            // A migration's target gets its copies once the migration has finished.
            if is_retained && table_state == TableState::Shadow {
                continue;
            }
            let mut successor = IndexDefinition {
                id: catalog.new_id(),
                state: if is_failed { original.state.clone() } else { IndexState::Building },
                analysis: Some(TextAnalysis::get_current().clone()),
                is_rebuild: !is_failed,
                ..original.clone()
            };
            if is_retained {
                successor.name.push_str(" (rebuild)");
                successor.copy_of = Some(original.id);
                let mut indexes = catalog.tables[position].indexes.iter();
                let earlier =
                    indexes.find(|index| index.is_rebuild && index.copy_of == Some(original.id));
                if let Some(id) = earlier.map(|index| index.id) {
                    catalog.remove_index(id, subspace, out);
                }
            } else {
                catalog.remove_index(original.id, subspace, out);
            }
            catalog.tables[position].indexes.push(successor);
        }
    }
}

/// Puts each rebuilt index in the place of its original.
pub(crate) fn finish_rebuilds(catalog: &mut Catalog, subspace: StoreSubspace, out: &mut Mutations) {
    let mut finished_ids = Vec::new();
    let tables = catalog.tables.iter_mut().filter(|table| table.is_supported());
    for index in tables.flat_map(|table| &mut table.indexes) {
        if index.is_rebuild && index.state == IndexState::Ready {
            index.is_rebuild = false;
            finished_ids.push(index.id);
        }
    }
    finished_ids.into_iter().for_each(|id| catalog.promote_copy(id, subspace, out));
}
