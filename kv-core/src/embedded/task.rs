//! The kinds of background task, and the wake-ups that one stage sends to another.

use std::sync::OnceLock;
use std::thread::{self, Thread};

/// A piece of the engine's background work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Resolves, logs and publishes one write group, or freezes a full memtable.
    Commit,
    /// Flushes the immutable memtable to an SSTable, and frees what expired snapshots held.
    Checkpoint,
    /// Advances a compaction by one partition.
    Merge,
    /// Idle maintenance: records the WAL's last version, trims the WAL, and compacts more eagerly.
    Rest,
}

/// The threads of `Commit`, `Checkpoint` and `Merge`. A stepped engine has none.
#[derive(Default)]
pub struct ThreadWaker([OnceLock<Thread>; 3]);

impl ThreadWaker {
    pub fn register_current_thread(&self, step: Step) {
        self.0[step as usize].get_or_init(thread::current);
    }

    pub fn wake(&self, step: Step) {
        if let Some(thread) = self.0.get(step as usize).and_then(OnceLock::get) {
            thread.unpark();
        }
    }
}
