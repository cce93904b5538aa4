//! The write path, without Rust types. Every change of a record goes through `plan_effects` in `save`.

pub(crate) mod append;
pub(crate) mod batch;
pub(crate) mod delete;
pub(crate) mod delete_graph;
pub(crate) mod dequeue;
pub(crate) mod epoch;
pub(crate) mod referrers;
pub(crate) mod save;
mod truncate;
