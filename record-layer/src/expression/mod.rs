//! Columns and predicates, which are data and are evaluated on encoded rows.

pub(crate) mod binder;
pub(crate) mod bound_predicate;
pub(crate) mod display;
pub(crate) mod interval_set;
pub(crate) mod key;
pub(crate) mod predicate;
pub(crate) mod tokenizer;
