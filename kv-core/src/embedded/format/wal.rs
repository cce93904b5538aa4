//! The write-ahead log: one checksummed record for each write group.
//!
//! Each memtable has a WAL segment, numbered by its generation, and segments alternate between two
//! files. Overwriting allocated space means that a sync has no metadata to write. Three rules
//! distinguish corruption from a torn write:
//!
//! - A record is synced before the next is written, so an invalid record before a valid one is
//!   corruption. Until the next record is written, an unsynced empty record takes its offset.
//! - A file is extended and synced first, to hold a record and one more header, so a shorter file
//!   is corrupt.
//! - The manifest holds a version that was durable, so a WAL that ends before it is corrupt.

use std::ops::Range;

use super::manifest::Manifest;
use super::wal_record::{HEADER_BYTES, Header, WalRecord, derive_segment_salt, get_file_name};
use super::wal_segment::WalSegment;
use crate::embedded::file_system::directory::{Directory, File};
use crate::embedded::options::Sizes;
use crate::error::{Error, ErrorKind, Result};

/// What follows the last record: the empty record, and space for one more header.
const TAIL_BYTES: u64 = 2 * HEADER_BYTES as u64;
/// A larger write makes Linux cache the file in larger pieces, and each commit would dirty one.
const ZEROS: [u8; 4096] = [0; _];

struct WalFile {
    file: File,
    size: u64,
    /// The length of the prefix that is known to be allocated. The rest may be a sparse region.
    allocated_bytes: u64,
}

impl WalFile {
    /// Extends the file durably, with a sparse region.
    fn grow_to(&mut self, size: u64) -> Result<()> {
        self.file.write(size - 1, &[0])?;
        self.file.sync()?;
        self.size = size;
        Ok(())
    }

    /// Allocates the file up to `end` by writing zeros, which the next sync makes durable.
    fn zero_fill_to(&mut self, end: u64) -> Result<()> {
        while self.allocated_bytes < end {
            let len = (ZEROS.len() as u64).min(end - self.allocated_bytes);
            self.file.write(self.allocated_bytes, &ZEROS[..len as usize])?;
            self.allocated_bytes += len;
        }
        Ok(())
    }

    /// Allocates space for a record at `range`, its tail and `extra_bytes`.
    ///
    /// A sync that has to allocate space takes over twice as long for a small record, so space for
    /// those is zero-filled in advance. For a large one, that would cost more than it saves.
    fn preallocate(&mut self, range: Range<u64>, extra_bytes: u64, sizes: Sizes) -> Result<()> {
        let (needed_bytes, step) = (range.end + TAIL_BYTES + extra_bytes, sizes.wal_step_bytes());
        if needed_bytes > self.size {
            self.grow_to(
                (needed_bytes + (3 * needed_bytes).min(sizes.max_wal_growth_bytes()))
                    .next_multiple_of(step),
            )?;
        }
        if needed_bytes <= self.allocated_bytes {
            Ok(())
        } else if range.end - range.start < step / 2 {
            let result = self.zero_fill_to(
                (needed_bytes + needed_bytes / 4).next_multiple_of(step).min(self.size),
            );
            if needed_bytes <= self.allocated_bytes { Ok(()) } else { result }
        } else {
            let end = needed_bytes.next_multiple_of(step).min(self.size);
            self.file.allocate(self.allocated_bytes, end - self.allocated_bytes)?;
            self.allocated_bytes = end;
            Ok(())
        }
    }
}

/// Why [`Wal::append`] failed.
pub enum AppendError {
    /// The record will never be replayed, and the WAL remains usable. The next record takes the
    /// same offset and writes all of its own bytes, so it relies on nothing that a failed sync
    /// dropped.
    RolledBack(Error),
    /// The record may be replayed, or the file was deleted. The WAL must not be used again.
    Fatal(Error),
}

pub struct Wal {
    files: [WalFile; 2],
    salt: u64,
    sizes: Sizes,
    generation: u64,
    /// The offset of the next record.
    offset: u64,
}

impl Wal {
    /// Creates the files of an empty WAL.
    pub fn create(directory: &Directory, sizes: Sizes) -> Result<()> {
        for generation in 0..2 {
            let file = directory.create(get_file_name(generation))?;
            let mut wal = WalFile { file, size: sizes.wal_step_bytes(), allocated_bytes: 0 };
            wal.zero_fill_to(wal.size)?;
            wal.file.sync()?;
        }
        directory.sync()
    }

    /// Makes sure that what was read is durable, and prepares to append to it.
    pub fn resume(
        directory: &Directory,
        manifest: &Manifest,
        last: &WalSegment,
        sizes: Sizes,
    ) -> Result<Self> {
        let record = last.records.last().cloned().unwrap_or_default();
        let open = |generation| {
            let file = directory.open(get_file_name(generation), true)?;
            let used_bytes = if generation == last.generation % 2 { record.end } else { 0 };
            // A file's first `wal_step_bytes` are allocated when it is created, and never trimmed.
            let allocated_bytes = ((used_bytes + HEADER_BYTES) as u64).max(sizes.wal_step_bytes());
            file.size().map(|size| WalFile {
                file,
                size,
                allocated_bytes: allocated_bytes.min(size),
            })
        };
        let mut wal = Self {
            files: [open(0)?, open(1)?],
            salt: manifest.salt,
            sizes,
            generation: last.generation,
            offset: record.end as u64,
        };
        // After a failed sync, the page cache may hold bytes that reach the disk only if rewritten:
        // the last record, or the header that replaced a later one.
        let end = [&last.bytes[record.clone()], &ZEROS[..HEADER_BYTES]].concat();
        wal.current_file().file.write(record.start as u64, &end)?;
        if last.generation == manifest.generation {
            wal.files[((last.generation + 1) % 2) as usize]
                .file
                .write(0, &ZEROS[..HEADER_BYTES])?;
        }
        wal.files.iter().try_for_each(|WalFile { file, .. }| file.sync())?;

        Ok(wal)
    }

    fn current_file(&mut self) -> &mut WalFile {
        &mut self.files[(self.generation % 2) as usize]
    }

    /// Allocates space for a next record of `record_bytes`, and `extra_bytes` more. Returns the
    /// allocated bytes that records can use. The WAL stays usable after an error.
    pub fn reserve(&mut self, record_bytes: u64, extra_bytes: u64) -> Result<u64> {
        let (offset, sizes) = (self.offset, self.sizes);
        self.current_file().preallocate(offset..offset + record_bytes, extra_bytes, sizes)?;
        Ok(self.count_allocated_bytes())
    }

    /// The allocated bytes that further records can use.
    pub fn count_allocated_bytes(&self) -> u64 {
        self.files[(self.generation % 2) as usize]
            .allocated_bytes
            .saturating_sub(self.offset + TAIL_BYTES)
    }

    /// Writes and syncs `record`, whose writes lead from `versions.start` to `versions.end`.
    pub fn append(
        &mut self,
        record: &mut WalRecord,
        versions: Range<u64>,
    ) -> Result<(), AppendError> {
        let (segment_salt, offset, sizes) =
            (derive_segment_salt(self.salt, self.generation), self.offset, self.sizes);
        let end = offset + record.0.len() as u64;
        let header = Header::new(record.payload(), versions.start, segment_salt);
        record.0[..HEADER_BYTES].copy_from_slice(&header.encode(segment_salt, offset));

        let encode_empty_record = |previous_version, offset| {
            Header::new(&[], previous_version, segment_salt).encode(segment_salt, offset)
        };
        let current = self.current_file();
        current.preallocate(offset..end, 0, sizes).map_err(AppendError::RolledBack)?;
        let write =
            |bytes: &[u8]| current.file.write(offset, bytes).and_then(|()| current.file.sync());
        if let Err(error) = write(&record.0) {
            // The record may still be complete on disk, and only replacing its header rules that
            // out.
            return Err(match write(&encode_empty_record(versions.start, offset)) {
                Ok(()) => AppendError::RolledBack(error),
                Err(_) => {
                    let message = format!(
                        "{error}; open the database again to see if the commit was applied"
                    );
                    AppendError::Fatal(Error::new(ErrorKind::OutcomeUnknown, message))
                }
            });
        }
        current.file.check_not_deleted().map_err(AppendError::Fatal)?;
        // The record is durable whether or not this works.
        drop(current.file.write(end, &encode_empty_record(versions.end, end)));
        self.offset = end;
        Ok(())
    }

    /// Starts the next segment in the file of the previous one, which must have been flushed.
    pub fn rotate(&mut self) {
        (self.generation, self.offset) = (self.generation + 1, 0);
    }

    /// Truncates unused space. The previous segment must have been flushed.
    pub fn trim(&mut self) -> Result<()> {
        for (index, WalFile { file, size, allocated_bytes }) in (0..).zip(&mut self.files) {
            let used_bytes = if index == self.generation % 2 { self.offset } else { 0 };
            let kept_bytes = (used_bytes + TAIL_BYTES + self.sizes.wal_reserve_bytes())
                .next_multiple_of(self.sizes.wal_step_bytes());
            if *size > 2 * kept_bytes {
                // A failed truncation may still have taken effect.
                (*size, *allocated_bytes) = (kept_bytes, kept_bytes.min(*allocated_bytes));
                file.truncate(kept_bytes)?;
            }
        }
        Ok(())
    }

    pub fn disk_bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }
}
