//! Records and queries as Rust types, which make misuse a compile error.

pub(crate) mod aggregate;
pub(crate) mod columns;
pub mod condition;
mod equality;
pub(crate) mod field_ref;
mod index_explain;
pub(crate) mod index_query;
pub(crate) mod non_scalar;
pub(crate) mod predicate;
pub(crate) mod ranking;
pub(crate) mod record;
pub(super) mod record_stream;
pub(crate) mod relation;
pub(crate) mod select;
pub(crate) mod sorted;
pub(crate) mod text;
pub(crate) mod total;
pub(crate) mod typed_query;
