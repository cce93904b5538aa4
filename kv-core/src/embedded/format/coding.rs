//! The primitives of every file format. Decoders return `None` for malformed input.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub const CHECKSUM_BYTES: usize = 8;

/// The checksum of `bytes`. `seed` identifies their file and offset, so that misplaced bytes fail
/// too.
pub fn compute_checksum(bytes: &[u8], seed: u64) -> u64 {
    xxh3_64_with_seed(bytes, seed)
}

/// Derives a checksum seed for the file or WAL segment numbered `value`.
pub fn derive_seed(seed: u64, value: u64) -> u64 {
    compute_checksum(&value.to_le_bytes(), seed)
}

/// Appends the checksum of `out[start..]`.
pub fn put_checksum(out: &mut Vec<u8>, start: usize, seed: u64) {
    put_fixed64(out, compute_checksum(&out[start..], seed));
}

/// Returns the bytes before a trailing checksum, if it matches.
pub fn verify_checksum(bytes: &[u8], seed: u64) -> Option<&[u8]> {
    let (body, stored) = bytes.split_last_chunk::<CHECKSUM_BYTES>()?;
    (compute_checksum(body, seed) == u64::from_le_bytes(*stored)).then_some(body)
}

/// Appends eight little-endian bytes.
pub fn put_fixed64(out: &mut Vec<u8>, value: u64) {
    out.extend_from_slice(&value.to_le_bytes());
}

/// Appends `value` in LEB128.
#[inline]
pub fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Appends a length and that many bytes.
#[inline]
pub fn put_length_prefixed(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// The input that is still to be decoded.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn read_fixed64(&mut self) -> Option<u64> {
        let (value, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u64::from_le_bytes(*value))
    }

    #[inline]
    pub fn read_varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = *self.0.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    #[inline]
    pub fn read_length_prefixed(&mut self) -> Option<&'a [u8]> {
        let len = usize::try_from(self.read_varint()?).ok()?;
        self.0.split_off(..len)
    }

    /// Reads a count and that many items. Memory grows with the decoded items, not with the count.
    pub fn read_list<T>(
        &mut self,
        mut read_item: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        (0..self.read_varint()?).map(|_| read_item(self)).collect()
    }
}

/// A key with its hash, which the memtable, filters and blocks all use. SSTables store parts of it.
#[derive(Clone, Copy)]
pub struct HashedKey<'a> {
    pub key: &'a [u8],
    pub hash: u64,
}

impl<'a> HashedKey<'a> {
    #[inline]
    pub fn new(key: &'a [u8]) -> Self {
        Self { key, hash: xxh3_64(key) }
    }
}
