//! Single-table `SELECT` as a translation into `record_layer::dynamic`.
//!
//! `split` and `parse` turn text into syntax trees, and `syntax` rejects the clauses that have no
//! translation. `select` builds the query, with names from `scope`, predicates from `condition` and
//! values from `literal`. `execute` and `groups` run it.

mod condition;
mod execute;
mod groups;
mod literal;
mod number;
mod parse;
mod scope;
mod select;
mod split;
mod syntax;

use std::fmt::Display;

pub use self::execute::run_statement;
pub use self::split::StatementSplitter;
use crate::exit::ExitStatus;

fn reject_input(message: impl Display) -> anyhow::Error {
    ExitStatus::InvalidInput.with_message(message)
}

fn reject_feature(feature: impl Display) -> anyhow::Error {
    reject_input(format_args!("{feature} is not supported"))
}
