//! The limits past which input is rejected with [`TooLarge`](crate::ErrorKind::TooLarge).

pub use kv_core::limits::{KEY_BYTES, TRANSACTION_BYTES, WINDOW};

/// The most structs, enums, options, lists and maps that can lie inside one another in a record.
pub const NESTING: u32 = 512;

/// The most values in one predicate, or combinations of `any_of` values in a query that names its
/// index.
pub const COMBINATIONS: usize = 100_000;

/// The most tests of fields and relations in one predicate. An `any_of` is one.
pub const PREDICATE_TESTS: usize = 10_000;

/// The most bytes, encoded, of the fields that order a paged query, which its cursor holds.
pub const SORT_KEY_BYTES: usize = 2 * KEY_BYTES;

/// The most levels at which `and`, `or`, `!` and relations can alternate in one query.
pub const QUERY_NESTING: usize = 128;

/// The longest prefix of a word that a text search takes. Whole words can have any length.
pub const PREFIX_BYTES: usize = 256;

/// The longest name of a store or a job.
pub const NAME_BYTES: usize = 4096;

/// The most transaction bytes that inserting or deleting one record with all its index entries can
/// take. The rest of [`TRANSACTION_BYTES`] is for the position of a job that rewrites the record.
pub const RECORD_BYTES: usize = TRANSACTION_BYTES - 100_000;

/// The most bytes of records that one delete operation can remove, its cascade included.
pub const CASCADE_BYTES: usize = 32 << 20;
