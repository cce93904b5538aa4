//! The embedded engine: FoundationDB's commit path in one process, over an LSM tree in a directory.
//!
//! ```text
//! commit ─► resolver ─► WAL ─► memtable ─► flush ─► SSTables ─► compaction
//!                                  ▲                    ▲
//!                                  └──── snapshots ─────┘
//! ```
//!
//! A commit is checked against recent writes, appended to the write-ahead log (WAL) in a write
//! group, and visible once that is synced. The memtable holds recent versions in memory. A full
//! memtable is flushed to an immutable sorted file, an SSTable, and those are compacted in the
//! background.

mod backup;
mod cache;
mod commit;
mod compaction;
mod direction;
mod file_system;
mod format;
mod free_space;
pub(crate) mod handle;
mod layer;
mod memtable;
pub(crate) mod options;
mod prefetch;
mod read;
mod recovery;
mod responder;
mod scheduler;
mod sstable;
mod state;
mod task;
mod version_set;

pub use self::backup::{backup, restore};
#[cfg(feature = "simulation")]
pub use self::file_system::interface::{Disk, DiskFile, Space};
#[cfg(feature = "simulation")]
pub use self::file_system::simulated::{Faults, SimulatedDisk};
pub use self::handle::Embedded;
pub use self::options::EmbeddedOptions;
#[cfg(feature = "simulation")]
pub use self::task::Step;
