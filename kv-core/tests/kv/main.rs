//! Tests of kv-core's public interface. Those that use `testing::database` also run on a cluster,
//! with `--features fdb` and `FDB_CLUSTER_FILE`.

mod batches;
#[cfg(feature = "fdb")]
mod cluster;
mod contract;
mod estimates;
mod exactly_once;
mod failure_context;
mod model;
mod prefixed;
mod retries;
mod scale;
mod spawning;
mod starvation;
mod support;
mod yielding;
