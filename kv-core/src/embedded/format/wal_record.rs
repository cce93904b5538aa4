//! The layout of a WAL record, and the file and salt of each segment.

use super::coding::{
    Reader, compute_checksum, derive_seed, put_checksum, put_fixed64, verify_checksum,
};
use crate::embedded::file_system::directory::FileName;

/// The segment's salt, the version before the record, the payload's length and checksum, and a
/// checksum of those.
pub const HEADER_BYTES: usize = 40;

/// The value that starts every record of a segment, and seeds its checksums.
pub fn derive_segment_salt(salt: u64, generation: u64) -> u64 {
    derive_seed(!salt, generation)
}

pub fn get_file_name(generation: u64) -> FileName {
    FileName::Wal(generation % 2)
}

/// A record being built: space for the header, then the payload.
pub struct WalRecord(pub Vec<u8>);

impl WalRecord {
    pub fn new() -> Self {
        Self(vec![0; HEADER_BYTES])
    }

    pub fn payload(&self) -> &[u8] {
        &self.0[HEADER_BYTES..]
    }

    pub fn clear(&mut self) {
        self.0.truncate(HEADER_BYTES);
        self.0.shrink_to(1 << 20);
    }
}

pub struct Header {
    pub previous_version: u64,
    pub len: u64,
    pub payload_checksum: u64,
}

impl Header {
    pub fn new(payload: &[u8], previous_version: u64, segment_salt: u64) -> Self {
        Self {
            previous_version,
            len: payload.len() as u64,
            payload_checksum: compute_checksum(payload, segment_salt),
        }
    }

    pub fn encode(&self, segment_salt: u64, offset: u64) -> Vec<u8> {
        let mut out = Vec::with_capacity(HEADER_BYTES);
        for field in [segment_salt, self.previous_version, self.len, self.payload_checksum] {
            put_fixed64(&mut out, field);
        }
        put_checksum(&mut out, 0, segment_salt ^ offset);
        out
    }

    pub fn decode(file: &[u8], segment_salt: u64, offset: usize) -> Option<Self> {
        let bytes = file.get(offset..)?.get(..HEADER_BYTES)?;
        let mut input = Reader(verify_checksum(bytes, segment_salt ^ offset as u64)?);
        input.read_fixed64().filter(|&stored| stored == segment_salt)?;
        Some(Self {
            previous_version: input.read_fixed64()?,
            len: input.read_fixed64()?,
            payload_checksum: input.read_fixed64()?,
        })
    }
}
