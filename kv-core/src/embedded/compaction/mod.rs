//! Flushes and compactions, which bound read amplification and remove obsolete data.

pub mod compactor;
pub mod flush;
pub mod job;
pub mod policy;
pub mod requests;
