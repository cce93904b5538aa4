//! The options of the embedded engine, and the sizes derived from them.

use std::sync::Arc;

use super::file_system::interface::Disk;
use crate::env::Env;

/// How to open an [`Embedded`](crate::embedded::Embedded) engine.
#[derive(Clone)]
#[must_use]
pub struct EmbeddedOptions {
    pub(super) sizes: Sizes,
    pub(super) env: Env,
    pub(super) create: bool,
    pub(super) disk: Option<Arc<dyn Disk>>,
    pub(super) uses_threads: bool,
}

impl Default for EmbeddedOptions {
    fn default() -> Self {
        Self {
            sizes: Sizes::default(),
            env: Env::default(),
            create: true,
            disk: None,
            uses_threads: true,
        }
    }
}

impl EmbeddedOptions {
    /// The memory for recent writes and cached data together. The default is 256 MiB.
    pub fn memory_budget(mut self, bytes: usize) -> Self {
        self.sizes = Sizes { budget: bytes };
        self
    }

    /// The clock and random numbers.
    pub fn env(mut self, env: Env) -> Self {
        self.env = env;
        self
    }

    /// Whether to create a database where there is none. The default is to create one.
    pub fn create(mut self, create: bool) -> Self {
        self.create = create;
        self
    }

    /// Keeps the files on `disk`. The path then only names the database in messages.
    #[cfg(feature = "simulation")]
    pub fn disk(mut self, disk: impl Disk) -> Self {
        self.disk = Some(Arc::new(disk));
        self
    }

    /// Starts no threads: nothing happens until [`Embedded::step`](crate::embedded::Embedded::step)
    /// is called.
    #[cfg(feature = "simulation")]
    pub fn stepped(mut self) -> Self {
        self.uses_threads = false;
        self
    }
}

/// Sizes in bytes. They shrink with the budget, so a tiny one exercises every path with little
/// data.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub budget: usize,
}

impl Default for Sizes {
    fn default() -> Self {
        Self { budget: 256 << 20 }
    }
}

impl Sizes {
    /// A memtable of this size is frozen and flushed.
    pub fn memtable_bytes(self) -> usize {
        (self.budget / 8).clamp(2 << 10, 256 << 20)
    }

    /// A memtable of this size is flushed when the engine is idle.
    pub fn idle_memtable_bytes(self) -> usize {
        (self.memtable_bytes() / 4).min(1 << 20)
    }

    /// The unit in which SSTables are read and cached.
    pub fn block_bytes(self) -> usize {
        (self.budget / 256).clamp(128, 4 << 10)
    }

    /// The blocks that share an index and a filter.
    pub fn partition_bytes(self) -> usize {
        (self.budget / 256).clamp(4 * self.block_bytes(), 1 << 20)
    }

    /// The minimum growth of a WAL file, and the space that it keeps when trimmed.
    pub fn wal_step_bytes(self) -> u64 {
        self.memtable_bytes().min(64 << 10) as u64
    }

    /// The allocated space at the end of the WAL that only deletes may use.
    pub fn wal_reserve_bytes(self) -> u64 {
        self.wal_step_bytes() / 2
    }

    /// The approximate maximum growth of a WAL file beyond what it needs.
    pub fn max_wal_growth_bytes(self) -> u64 {
        self.memtable_bytes() as u64 / 8
    }
}
