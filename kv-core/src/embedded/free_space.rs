//! The disk space that is reserved so that deletes still commit on a full disk.

use super::file_system::directory::Directory;
use super::options::Sizes;
use crate::error::{Error, ErrorKind, Result};
use crate::mutation::{Mutations, Op};

/// The largest value that counts as bookkeeping of a delete, such as a counter or a versionstamp.
const BOOKKEEPING_VALUE_BYTES: usize = 64;
const BOOKKEEPING_WRITES_PER_CLEAR: usize = 8;

/// Whether `mutations` clear keys and otherwise write only a few small values.
pub fn is_delete(mutations: &Mutations) -> bool {
    let list_writes = || mutations.iter().filter(|it| !matches!(it.op, Op::Clear | Op::ClearRange));
    let write_count = list_writes().count();
    write_count <= BOOKKEEPING_WRITES_PER_CLEAR * (mutations.len() - write_count)
        && list_writes().all(|write| write.param.len() <= BOOKKEEPING_VALUE_BYTES)
}

/// Fails unless `needed_bytes` are free beyond `reserve_count` times the reserve.
pub fn check_free_space(
    directory: &Directory,
    sizes: Sizes,
    needed_bytes: u64,
    reserve_count: u64,
) -> Result<()> {
    let Some(space) = directory.measure_space() else { return Ok(()) };
    let reserved_bytes =
        reserve_count * (2 * sizes.memtable_bytes() as u64).min(space.total_bytes / 8);
    if space.free_bytes >= needed_bytes + reserved_bytes {
        return Ok(());
    }
    let message = format!(
        "the disk of {} is full: {} bytes are free, {needed_bytes} are needed, and {reserved_bytes} are reserved for deletes",
        directory.path().display(),
        space.free_bytes,
    );
    Err(Error::new(ErrorKind::Io, message))
}
