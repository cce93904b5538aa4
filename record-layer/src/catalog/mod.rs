//! The stored definitions of a store, and the functions on them that need nothing compiled.

pub(crate) mod analysis;
pub(crate) mod compatibility;
pub(crate) mod condition;
pub(crate) mod declaration;
pub(crate) mod definition;
pub(crate) mod directory;
pub(crate) mod features;
pub(crate) mod format;
pub(crate) mod identity;
pub(crate) mod index_spec;
pub(crate) mod key_paths;
pub(crate) mod prior_version;
