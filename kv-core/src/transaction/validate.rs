//! Which keys, ranges and writes are allowed.

use crate::engine::METADATA_VERSION_KEY;
use crate::error::{Error, Result, code};
use crate::limits::{KEY_BYTES, VALUE_BYTES};
use crate::mutation::{Mutation, Op, split_stamp_offset};

/// The only write to the metadata version: a stamp alone, at offset zero.
pub(super) const METADATA_BUMP: Mutation<'static> =
    Mutation { op: Op::SetStampedValue, key: METADATA_VERSION_KEY, param: &[0; 14] };

/// Checks a key to read.
#[inline]
pub(super) fn validate_key(key: &[u8]) -> Result<()> {
    if key.first() == Some(&0xff) && key != METADATA_VERSION_KEY {
        return Err(reserved_key_error(key));
    }
    Ok(())
}

/// Checks a key to write or watch.
#[inline]
pub(super) fn validate_key_length(key: &[u8]) -> Result<()> {
    validate_length("key", key, KEY_BYTES, code::KEY_TOO_LARGE)
}

/// Checks a range's bound, and truncates the bytes that cannot affect any comparison with a key.
#[inline]
pub(super) fn validate_bound(bound: &[u8]) -> Result<&[u8]> {
    if let [0xff, _, ..] = bound {
        return Err(reserved_key_error(bound));
    }
    Ok(truncate_bound(bound))
}

fn truncate_bound(bound: &[u8]) -> &[u8] {
    &bound[..bound.len().min(KEY_BYTES + 1)]
}

/// Checks both bounds, and that they are not inverted.
pub(crate) fn validate_range<'a>(begin: &'a [u8], end: &'a [u8]) -> Result<(&'a [u8], &'a [u8])> {
    if begin > end {
        let message =
            format!("a range begins at {}, after its end {}", quote_key(begin), quote_key(end));
        return Err(Error::coded(code::INVERTED_RANGE, message));
    }
    Ok((validate_bound(begin)?, validate_bound(end)?))
}

/// Checks a write.
#[inline]
pub(super) fn validate_mutation(mutation: Mutation<'_>) -> Result<()> {
    let Mutation { op, key, param } = mutation;
    if op == Op::ClearRange {
        return validate_range(key, param).map(drop);
    }
    if key.first() == Some(&0xff) && mutation != METADATA_BUMP {
        if key == METADATA_VERSION_KEY && op != Op::Clear {
            let message = "only `bump_metadata_version` can write the metadata version";
            return Err(Error::coded(code::CLIENT_INVALID_OPERATION, message));
        }
        return Err(reserved_key_error(key));
    }
    if op == Op::Clear {
        return Ok(());
    }
    validate_key_length(key)?;
    validate_length("value", param, VALUE_BYTES, code::VALUE_TOO_LARGE)?;
    let stamped = match op {
        Op::SetStampedKey => key,
        Op::SetStampedValue => param,
        _ => return Ok(()),
    };
    if split_stamp_offset(stamped).is_none() {
        let message = "a stamped key or value must end in the 4-byte offset of ten bytes within it";
        return Err(Error::coded(code::CLIENT_INVALID_OPERATION, message));
    }
    Ok(())
}

/// The form in which to buffer a write, unless it can change nothing.
#[inline]
pub(super) fn normalize_mutation(mutation: Mutation<'_>) -> Option<Mutation<'_>> {
    let Mutation { op, key, param } = mutation;
    match op {
        Op::ClearRange => {
            let (key, param) = (truncate_bound(key), truncate_bound(param));
            (key < param).then_some(Mutation { op, key, param })
        }
        Op::Clear => (key.len() <= KEY_BYTES).then_some(Mutation { op, key, param: &[] }),
        _ => Some(mutation),
    }
}

#[inline]
fn validate_length(subject: &str, bytes: &[u8], limit: usize, code: u16) -> Result<()> {
    if bytes.len() <= limit {
        return Ok(());
    }
    let message = format!("a {subject} of {} bytes exceeds the limit of {limit}", bytes.len());
    Err(Error::coded(code, message))
}

#[cold]
fn reserved_key_error(key: &[u8]) -> Error {
    let message = format!("{} is among the reserved keys, from \"\\xff\" on", quote_key(key));
    Error::coded(code::KEY_OUTSIDE_LEGAL_RANGE, message)
}

fn quote_key(key: &[u8]) -> String {
    let (shown, hidden) = key.split_at(key.len().min(64));
    format!("\"{}\"{}", shown.escape_ascii(), if hidden.is_empty() { "" } else { "..." })
}
