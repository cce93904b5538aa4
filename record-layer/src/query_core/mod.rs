//! The query core, without Rust types.
//!
//! Every interface builds a [`logical::LogicalQuery`]. The `planner` turns it into a [`plan::Plan`],
//! a tree of the operators in `execute`, and `run` drives that from a `continuation`.

pub(crate) mod aggregate;
pub(crate) mod batched_scan;
mod bound_query;
pub(crate) mod continuation;
pub(crate) mod execute;
mod explain;
pub(crate) mod index_query;
mod index_ranges;
pub(crate) mod logical;
pub(crate) mod membership;
pub(crate) mod outline;
pub(crate) mod page;
mod plan;
pub(crate) mod planner;
pub(crate) mod rank;
mod reduction;
mod row_reader;
pub(crate) mod run;
pub(crate) mod text_search;
