//! SSTables: immutable sorted files, each of which overrides all older ones.
//!
//! An SSTable is a series of partitions and then a top-level index, which alone stays in memory. It
//! holds one version of each key, tombstones, and range tombstones that apply to older SSTables.

pub mod block;
pub mod block_index;
pub mod builder;
pub mod filter;
pub mod iterator;
pub mod lookup;
pub mod partition;
pub mod table;
