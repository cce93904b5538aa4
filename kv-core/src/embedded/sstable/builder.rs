//! Writes an SSTable from entries in ascending order.

use super::block::BlockBuilder;
use super::block_index::SeparatorKeys;
use super::filter::BloomFilter;
use crate::embedded::file_system::directory::{Directory, File, FileName};
use crate::embedded::format::coding::{
    HashedKey, derive_seed, put_checksum, put_length_prefixed, put_varint,
};
use crate::embedded::format::manifest::FileMetadata;
use crate::embedded::options::Sizes;
use crate::error::Result;
use crate::keys::common_prefix_len;
use crate::pairs::Pairs;

/// Syncing as the file grows keeps each sync short, since the WAL's syncs queue behind it.
const SYNC_BYTES: u64 = 8 << 20;

pub struct SsTableBuilder {
    directory: Directory,
    file: File,
    sizes: Sizes,
    seed: u64,
    metadata: FileMetadata,
    synced: u64,
    is_finished: bool,
    block: BlockBuilder,
    /// The last key of the last finished block.
    last_key: Vec<u8>,
    /// The partition being built, and what its index will hold.
    buffer: Vec<u8>,
    block_separators: Vec<Vec<u8>>,
    block_lengths: Vec<u64>,
    hashes: Vec<u64>,
    /// What the top-level index will hold.
    partition_separators: Vec<Vec<u8>>,
    partition_lengths: Vec<[u64; 2]>,
}

impl SsTableBuilder {
    pub fn create(directory: &Directory, salt: u64, id: u64, sizes: Sizes) -> Result<Self> {
        Ok(Self {
            directory: directory.clone(),
            file: directory.create(FileName::SsTable(id))?,
            sizes,
            seed: derive_seed(salt, id),
            metadata: FileMetadata { id, ..FileMetadata::default() },
            synced: 0,
            is_finished: false,
            block: BlockBuilder::default(),
            last_key: Vec::new(),
            buffer: Vec::new(),
            block_separators: Vec::new(),
            block_lengths: Vec::new(),
            hashes: Vec::new(),
            partition_separators: Vec::new(),
            partition_lengths: Vec::new(),
        })
    }

    /// Adds a key with its value, or with `None` to hide it in older SSTables.
    #[inline]
    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        if let Some(last) = self.block.last_key() {
            if key <= last {
                return Err(self
                    .file
                    .corruption_error("the input keys of this SSTable are out of order"));
            }
            if self.block.bytes() + key.len() + value.map_or(0, <[u8]>::len)
                > self.sizes.block_bytes()
            {
                self.finish_block();
                if self.buffer.len() >= self.sizes.partition_bytes() {
                    self.finish_partition()?;
                }
                self.block_separators.push(key[..=common_prefix_len(&self.last_key, key)].to_vec());
            }
        } else {
            self.block_separators.push(key.to_vec());
        }
        let key = HashedKey::new(key);
        self.block.push(key, value);
        self.hashes.push(key.hash);
        self.metadata.entry_count += 1;
        self.metadata.tombstone_count += u64::from(value.is_none());
        Ok(())
    }

    /// Appends the checksum of `buffer[start..]`, and returns that part's length.
    fn append_checksum(&mut self, start: usize) -> u64 {
        put_checksum(&mut self.buffer, start, self.seed ^ (self.metadata.size + start as u64));
        (self.buffer.len() - start) as u64
    }

    fn finish_block(&mut self) {
        self.block.last_key().unwrap_or_default().clone_into(&mut self.last_key);
        let start = self.buffer.len();
        self.block.finish(&mut self.buffer);
        let length = self.append_checksum(start);
        self.block_lengths.push(length);
    }

    fn finish_partition(&mut self) -> Result<()> {
        let start = self.buffer.len();
        SeparatorKeys::encode(&self.block_separators, &mut self.buffer);
        put_varint(&mut self.buffer, self.block_lengths.len() as u64);
        self.block_lengths.drain(..).for_each(|length| put_varint(&mut self.buffer, length));
        BloomFilter::encode(&self.hashes, &mut self.buffer);
        self.hashes.clear();
        self.partition_separators.extend(self.block_separators.drain(..).next());
        let index_length = self.append_checksum(start);
        self.partition_lengths.push([start as u64, index_length]);
        self.write_buffer()
    }

    fn write_buffer(&mut self) -> Result<()> {
        self.file.write(self.metadata.size, &self.buffer)?;
        self.metadata.size += self.buffer.len() as u64;
        self.buffer.clear();
        if self.metadata.size - self.synced >= SYNC_BYTES {
            self.synced = self.metadata.size;
            self.file.sync()?;
        }
        Ok(())
    }

    /// Writes `range_tombstones`, which must be sorted by their starts, and makes the SSTable
    /// durable.
    ///
    /// Returns `None` for an empty SSTable, which is removed on drop.
    pub fn finish(&mut self, range_tombstones: &Pairs) -> Result<Option<FileMetadata>> {
        if self.metadata.entry_count > 0 {
            self.finish_block();
            self.finish_partition()?;
        } else if range_tombstones.is_empty() {
            return Ok(None);
        }
        self.metadata.index_offset = self.metadata.size;
        SeparatorKeys::encode(&self.partition_separators, &mut self.buffer);
        put_varint(&mut self.buffer, self.partition_lengths.len() as u64);
        self.partition_lengths.as_flattened().iter().for_each(|&n| put_varint(&mut self.buffer, n));
        put_length_prefixed(&mut self.buffer, &self.last_key);
        SeparatorKeys::encode(&merge_range_bounds(range_tombstones), &mut self.buffer);
        self.append_checksum(0);
        self.write_buffer()?;
        self.file.sync()?;
        self.directory.sync()?;
        self.is_finished = true;
        Ok(Some(self.metadata))
    }
}

impl Drop for SsTableBuilder {
    /// Removes an unfinished SSTable. If that fails, the next open does it.
    fn drop(&mut self) {
        if !self.is_finished {
            drop(self.directory.remove(FileName::SsTable(self.metadata.id)));
        }
    }
}

/// The alternating starts and ends of the union of `ranges`, which are sorted by their starts.
fn merge_range_bounds(ranges: &Pairs) -> Vec<Vec<u8>> {
    let mut bounds: Vec<&[u8]> = Vec::new();
    for (begin, end) in ranges.iter() {
        match bounds.last_mut() {
            Some(last) if begin <= *last => *last = end.max(last),
            _ => bounds.extend([begin, end]),
        }
    }
    bounds.into_iter().map(<[u8]>::to_vec).collect()
}
