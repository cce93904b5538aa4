//! The read path: snapshots, and the merged view of memtables and SSTables that they read.

pub mod merging_iterator;
mod row_sink;
pub mod snapshot;
pub mod snapshot_manager;
pub mod super_version;
