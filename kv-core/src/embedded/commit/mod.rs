//! The commit path: conflict resolution, group commit, and notification of watches.

pub mod committer;
pub mod queue;
pub mod resolver;
pub mod spin_wait;
pub mod state;
pub mod watches;
pub mod write_group;
