//! The catalog compiled for one client. It is data only: `index` has the behaviour of each kind.

mod condition;
pub(crate) mod constraints;
mod error_names;
pub(crate) mod index;
pub(crate) mod plan_cache;
pub(crate) mod row;
pub(crate) mod schema;
pub(crate) mod table;
