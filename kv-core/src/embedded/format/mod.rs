//! The encodings of the WAL and the manifest, and the primitives that SSTables also use.

pub mod coding;
pub mod manifest;
pub mod wal;
pub mod wal_record;
pub mod wal_segment;
pub mod write_batch;
