//! The limits that both engines enforce. All are inclusive.

use std::time::Duration;

/// What FoundationDB adds to the bytes of each mutation and conflict range in a transaction's size.
pub(crate) const BYTES_PER_MUTATION: usize = 44;
pub(crate) const BYTES_PER_RANGE: usize = 24;

/// The longest key that can be written or watched.
pub const KEY_BYTES: usize = 10_000;
/// The longest value or atomic operand.
pub const VALUE_BYTES: usize = 100_000;
/// The maximum size of a transaction, including its conflict ranges.
pub const TRANSACTION_BYTES: usize = 10_000_000;
/// The maximum number of waiting watches.
pub const WATCHES: usize = 10_000;
/// How long a transaction can use its read version.
pub const WINDOW: Duration = Duration::from_secs(5);

/// How much of [`TRANSACTION_BYTES`] a write of one key uses, with its conflict range.
pub fn get_write_bytes(key_length: usize, value_length: usize) -> usize {
    key_length + value_length + BYTES_PER_MUTATION + get_key_conflict_bytes(key_length)
}

/// How much of [`TRANSACTION_BYTES`] a read or write conflict on one key uses.
pub fn get_key_conflict_bytes(key_length: usize) -> usize {
    2 * key_length + 1 + BYTES_PER_RANGE
}
