//! Reads WAL segments for recovery, and distinguishes corruption from a torn write.

use std::ops::Range;

use super::coding::compute_checksum;
use super::manifest::Manifest;
use super::wal_record::{HEADER_BYTES, Header, derive_segment_salt, get_file_name};
use super::write_batch;
use crate::embedded::file_system::directory::{Directory, File};
use crate::error::Result;

/// One segment, as read from its file.
pub struct WalSegment {
    pub(super) generation: u64,
    pub(super) bytes: Vec<u8>,
    /// The byte range of each complete record.
    pub(super) records: Vec<Range<usize>>,
    /// The last version that it holds.
    version: u64,
}

impl WalSegment {
    /// Reads the segments that are not yet flushed: one, or two if the second has records.
    pub fn read_all(directory: &Directory, manifest: &Manifest) -> Result<Vec<Self>> {
        let read = |generation| {
            let file = directory.open(get_file_name(generation), false)?;
            file.read_all().map(|bytes| (generation, file, bytes))
        };
        // In this order, the first is complete whenever the second has records, even during writes.
        let (second, first) = (read(manifest.generation + 1)?, read(manifest.generation)?);
        let first = Self::parse(first, manifest.salt, manifest.version)?;
        let second = Self::parse(second, manifest.salt, first.version)?;
        if second.version < manifest.synced_wal_version {
            let (actual, expected) = (second.version, manifest.synced_wal_version);
            let problem =
                format!("the WAL ends at version {actual}, but version {expected} was synced");
            return Err(directory.corruption_error(&problem));
        }
        Ok(if second.records.is_empty() { vec![first] } else { vec![first, second] })
    }

    fn parse(
        (generation, file, bytes): (u64, File, Vec<u8>),
        salt: u64,
        mut version: u64,
    ) -> Result<Self> {
        let (segment_salt, mut records, mut offset) =
            (derive_segment_salt(salt, generation), Vec::new(), 0);
        let invalid_record_error = |offset| {
            file.corruption_error(format_args!("the WAL record at byte {offset} is invalid"))
        };
        let truncation_error = || file.truncation_error(bytes.len() as u64);
        let max_record_end = bytes.len().checked_sub(HEADER_BYTES).ok_or_else(truncation_error)?;
        while let Some(header) = Header::decode(&bytes, segment_salt, offset) {
            let start = offset + HEADER_BYTES;
            let end = (start as u64).saturating_add(header.len);
            if end > max_record_end as u64 {
                return Err(truncation_error());
            }
            let payload = &bytes[start..end as usize];
            if compute_checksum(payload, segment_salt) != header.payload_checksum {
                break;
            }
            let count =
                write_batch::count_writes(payload).filter(|_| header.previous_version == version);
            version += count.ok_or_else(|| invalid_record_error(offset))?;
            records.push(offset..end as usize);
            offset = end as usize;
        }
        let is_later_record =
            |at| at > 0 && Header::decode(&bytes, segment_salt, offset + at).is_some();
        if memchr::memmem::find_iter(&bytes[offset..], &segment_salt.to_le_bytes())
            .any(is_later_record)
        {
            return Err(invalid_record_error(offset));
        }
        Ok(Self { generation, bytes, records, version })
    }

    pub fn payloads(&self) -> impl Iterator<Item = &[u8]> {
        self.records.iter().map(|record| &self.bytes[record.start + HEADER_BYTES..record.end])
    }
}
