//! The embedded engine, through the `Engine` interface.

mod backup;
mod block_cache;
mod cold_reads;
mod commits;
mod corruption;
mod directory;
mod faults;
mod fuzz;
mod harness;
mod model;
mod opening;
mod outages;
mod resource_usage;
mod wal_failures;
mod workload;

/// The seeds of a property test: `default_count` of them, times `KV_SEED_FACTOR` if that is set.
fn seeds(default_count: u64) -> std::ops::Range<u64> {
    0..default_count * std::env::var("KV_SEED_FACTOR").map_or(1, |factor| factor.parse().unwrap())
}
