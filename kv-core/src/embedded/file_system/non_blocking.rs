//! Scopes in which a file read fails instead of waiting for the disk.
//!
//! The mode belongs to the thread, like a socket's non-blocking flag to its descriptor, so the
//! layers between a snapshot and its files are the same code in both modes.

use std::cell::Cell;
use std::mem::DropGuard;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Blocking,
    NonBlocking,
    /// Non-blocking, and a read has failed for that reason.
    WouldBlock,
}

thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode::Blocking) };
}

/// Returns the result of `read`, or `None` if it needs data that only the disk has.
#[inline]
pub fn try_without_blocking<T>(read: impl FnOnce() -> T) -> Option<T> {
    let _restore_mode = DropGuard::new(MODE.replace(Mode::NonBlocking), |mode| MODE.set(mode));
    let result = read();
    (MODE.get() == Mode::NonBlocking).then_some(result)
}

pub(super) fn is_non_blocking() -> bool {
    MODE.get() != Mode::Blocking
}

pub(super) fn set_would_block() {
    MODE.set(Mode::WouldBlock);
}
