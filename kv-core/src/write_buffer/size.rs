//! How FoundationDB counts a transaction's size.

use crate::limits::{BYTES_PER_MUTATION, BYTES_PER_RANGE, get_write_bytes};
use crate::mutation::{Mutation, Op};

/// A mutation with `bytes` bytes of key and parameter, without its conflict range.
pub(crate) fn mutation(bytes: usize) -> usize {
    bytes + BYTES_PER_MUTATION
}

/// `count` conflict ranges with `bytes` bytes in all their bounds.
pub(crate) fn conflicts(count: usize, bytes: usize) -> usize {
    bytes + count * BYTES_PER_RANGE
}

/// `count` range clears with `bytes` bytes in all their bounds, with their conflict ranges.
pub(super) fn range_clears(count: usize, bytes: usize) -> usize {
    bytes + count * BYTES_PER_MUTATION + conflicts(count, bytes)
}

/// A write with its conflict range.
pub(crate) fn write(Mutation { op, key, param }: Mutation<'_>) -> usize {
    match op {
        Op::ClearRange => range_clears(1, key.len() + param.len()),
        _ => get_write_bytes(key.len(), param.len()),
    }
}
