//! The record layer through its public interface.
//!
//! With the feature `fdb` and `FDB_CLUSTER_FILE` set, these run against that cluster.

mod analysis_versions;
mod batch_writes;
mod builds;
mod bulk_delete;
mod casefold;
mod claim_wakeups;
mod constraints;
mod dynamic;
mod dynamic_select;
mod error_names;
mod evolution;
mod generated_keys;
mod generic_keys;
mod index_model;
mod indexes;
mod interface;
mod jobs;
mod keys;
mod large_cascades;
mod load_limits;
mod load_order;
mod loading;
mod long_keys;
mod migration_selection;
mod migrations;
mod newer_stores;
mod pages;
mod partial_indexes;
mod queries;
mod queues;
mod record_growth;
mod required_features;
mod runtimes;
mod schema_versions;
mod struct_keys;
mod support;
mod text_search;
mod transactions;
mod type_generator;
mod verify;
mod verify_batches;

use record_layer::Database;

/// An empty database on the engine under test.
async fn database() -> Database {
    Database::from_raw(record_layer::kv::testing::database().await)
}
