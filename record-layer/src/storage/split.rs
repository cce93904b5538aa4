//! Values of any size. One past the engine's limit is stored as a header and numbered segments.
//!
//! The header is the byte [`SPLIT`], the number of segments and a hash of the value. So it changes
//! whenever the value does, and a watch or a conflict on the header covers the value.

use kv_core::limits::{TRANSACTION_BYTES, VALUE_BYTES};
use kv_core::{Bytes, Mutations, Op};
use xxhash_rust::xxh3::xxh3_64;

use crate::codec::row::{Decoder, Encoder};
use crate::error::{Result, report_corruption};
use crate::keyspace;

/// The first byte of a header. No unsplit value starts with it.
const SPLIT: u8 = 0;

/// The maximum size of the encoded number at the end of a segment's key.
const SEGMENT_NUMBER_BYTES: usize = 2;

#[inline]
pub(crate) fn is_split_header(stored: &[u8]) -> bool {
    stored.first() == Some(&SPLIT)
}

#[inline]
pub(crate) fn is_oversized(value: &[u8]) -> bool {
    value.len() > VALUE_BYTES
}

/// Stores `value` at `key`, with any segments under `prefix` and `owner`.
///
/// `old` is the value that it replaces, if that has been read with a conflict. Unchanged segments
/// are not written again.
#[inline]
pub(crate) fn set(
    key: &[u8],
    (prefix, owner): (&[u8], &[u8]),
    old: Option<&[u8]>,
    value: &[u8],
    out: &mut Mutations,
) {
    let mut old_segments = split_value(old.unwrap_or_default());
    if is_oversized(value) {
        let mut header = Encoder::default();
        header.put((SPLIT, split_value(value).len() as u64, xxh3_64(value)));
        out.push(Op::Set, key, &header.bytes);
    } else {
        out.push(Op::Set, key, value);
    }
    for (number, segment) in split_value(value).enumerate() {
        if old_segments.next() != Some(segment) {
            out.push(Op::Set, &get_segment_key(prefix, owner, number), segment);
        }
    }
    for number in (split_value(value).len()..).take(old_segments.len()) {
        out.push(Op::Clear, &get_segment_key(prefix, owner, number), &[]);
    }
}

/// The segments of a value, of which a small one has none.
#[inline]
fn split_value(value: &[u8]) -> std::slice::Chunks<'_, u8> {
    if is_oversized(value) { value } else { &[] }.chunks(VALUE_BYTES)
}

pub(crate) fn clear(prefix: &[u8], owner: &[u8], out: &mut Mutations) {
    keyspace::clear_prefix(&keyspace::derive_key(prefix, owner, SEGMENT_NUMBER_BYTES), out);
}

/// The value that `stored` is, or is the header of.
pub(crate) async fn load_split_value(
    tx: &kv_core::ReadTx,
    prefix: &[u8],
    owner: &[u8],
    stored: Bytes,
) -> Result<Bytes> {
    if !is_split_header(&stored) {
        return Ok(stored);
    }
    let (_, count, hash): (u8, usize, u64) = Decoder::decode_exact(&stored, Decoder::take)?;
    if count > TRANSACTION_BYTES / VALUE_BYTES + 1 {
        return Err(report_corruption(format_args!(
            "a split header has {count} segments, which is more than a transaction can write"
        )));
    }
    let keys: Vec<_> = (0..count).map(|number| get_segment_key(prefix, owner, number)).collect();
    let segments = tx.get_many(&keys.iter().map(|key| &key[..]).collect::<Vec<_>>()).await?;
    let value = segments.iter().flatten().map(|segment| &segment[..]).collect::<Vec<_>>().concat();
    if xxh3_64(&value) == hash {
        Ok(value.into())
    } else {
        Err(report_corruption(format_args!(
            "one of the {count} segments of a split value is missing or corrupt"
        )))
    }
}

fn get_segment_key(prefix: &[u8], owner: &[u8], number: usize) -> Vec<u8> {
    let mut key = keyspace::derive_key(prefix, owner, SEGMENT_NUMBER_BYTES);
    keyspace::pack(&number, &mut key);
    key
}
