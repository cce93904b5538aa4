//! Finds the constraints that a client declares and the store does not enforce.
//!
//! A unique index or a reference checks every write only while it is `Ready`. In any other state,
//! the declaring client's writes that could violate it are rejected.

use super::index::Index;
use super::table::Table;
use crate::catalog::definition::{IndexDefinition, IndexState};
use crate::catalog::index_spec::IndexSpec;
use crate::error::{Error, Result, error};
use crate::keyspace::StoreSubspace;
use crate::types::descriptor::MemberId;

/// A declared constraint whose index is missing, building or failed.
pub(crate) struct UnenforcedConstraint {
    /// The error for inserts and updates of the declaring type.
    pub write_error: Error,
    /// For a missing or failed reference, a `Failed` index that rejects deletes of its targets.
    /// A reference that is building rejects them by itself.
    pub failed_reference: Option<Index>,
}

impl Table {
    /// Rejects an insert or update while a declared constraint is unenforced.
    #[inline]
    pub fn check_constraints_enforced(&self) -> Result<()> {
        self.unenforced.first().map_or(Ok(()), |constraint| Err(constraint.write_error.clone()))
    }
}

impl UnenforcedConstraint {
    /// Checks the declared index `name`, whose state in `table` is `state`, or `None` if missing.
    pub fn detect(
        table: &Table,
        subspace: StoreSubspace,
        name: &str,
        spec: IndexSpec<MemberId>,
        state: Option<&IndexState>,
    ) -> Option<Self> {
        if !spec.kind.is_constraint() {
            return None;
        }
        let reason = match state {
            Some(IndexState::Ready) => return None,
            Some(IndexState::Building) => {
                "the build is unfinished; wait for `Store::build_indexes`".into()
            }
            Some(IndexState::Failed(cause)) => format!(
                "the build failed ({cause}); delete those records or correct them through a client \
                 without the constraint, then call `Store::build_indexes`"
            ),
            None => format!(
                "the index was dropped; call `Store::restore_index({:?}, {name:?})`, or remove the \
                 declaration",
                table.definition.name
            ),
        };
        let write_error = error!(
            IndexNotReady,
            "the declared constraint {table}::{name} is not enforced: {reason}"
        )
        .with_index(&table.definition.name, name);
        let write_error = table.definition.check_supported().err().unwrap_or(write_error);
        let is_failed_reference =
            spec.kind.is_foreign_key() && state != Some(&IndexState::Building);
        let state = IndexState::Failed(reason);
        let definition = IndexDefinition::new(0, name.into(), spec, state);
        // Compilation fails if the field has been retired, and then no record refers through it.
        let compile = || Index::new(&definition, &table.definition, subspace, table.version).ok();
        Some(Self { write_error, failed_reference: is_failed_reference.then(compile).flatten() })
    }
}
