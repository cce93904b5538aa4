//! The public handles. Each method encodes its arguments, calls down, and decodes the result.

pub(crate) mod bulk;
pub(crate) mod database;
mod diagnostics;
pub mod dynamic;
pub(crate) mod job;
pub(crate) mod read_tx;
pub(crate) mod store;
pub(crate) mod store_builder;
pub(crate) mod transaction;
pub(crate) mod typed;
pub(crate) mod watch;
pub(crate) mod write_tx;
