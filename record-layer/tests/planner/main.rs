//! Planned queries against filtering a `Vec`, over random sets of indexes.
//!
//! With the feature `fdb` and `FDB_CLUSTER_FILE` set, these run against that cluster.
//! `PLANNER_SEEDS=FIRST..LAST` runs the property tests on other seeds than the quick default.

mod aggregates;
mod bulk;
mod concurrency;
mod cursors;
mod dataset;
mod limits;
mod oracle;
mod plans;
mod relations;
mod results;
mod round_trips;
mod schema;

use std::ops::Range;

use record_layer::Database;

/// An empty database on the engine under test.
async fn create_database() -> Database {
    Database::from_raw(record_layer::kv::testing::database().await)
}

fn get_seeds(default_count: u64) -> Range<u64> {
    let Ok(seeds) = std::env::var("PLANNER_SEEDS") else { return 0..default_count };
    let (first, last) = seeds.split_once("..").expect("PLANNER_SEEDS is FIRST..LAST");
    first.parse().unwrap()..last.parse().unwrap()
}
