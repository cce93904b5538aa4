//! The file system operations that the engine needs, and their implementations.

pub mod directory;
pub mod interface;
pub mod memory;
pub mod non_blocking;
pub mod os;
#[cfg(feature = "simulation")]
pub mod simulated;
pub mod staging;
