//! What opening a store does to its catalog: new versions, new indexes and migrations.

pub(crate) mod analysis_upgrade;
pub(crate) mod migration_chain;
pub(crate) mod upgrade;
