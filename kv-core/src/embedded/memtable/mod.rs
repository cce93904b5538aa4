//! The memtable: every write since a base version, in memory, readable at any later version.

pub mod arena;
pub mod btree;
pub mod hash_index;
pub mod iterator;
pub mod range_tombstones;
pub mod table;
