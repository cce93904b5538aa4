//! Runs the built `records` binary on databases that typed code makes and then checks.

mod casefold;
mod database_exports;
mod dropping;
mod exact_values;
mod importing;
mod maintaining;
mod partial_indexes;
mod reading;
mod round_trip;
mod sql_input;
mod sql_logic;
mod sql_results;
mod support;
mod writing;
