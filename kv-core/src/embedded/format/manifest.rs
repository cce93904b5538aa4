//! The manifest: which SSTables make up the database, and where in the WAL they end.

use super::coding::{Reader, put_checksum, put_fixed64, put_varint, verify_checksum};
use crate::embedded::file_system::directory::{Directory, FileName};
use crate::error::{Error, ErrorKind, Result};

/// The magic, the format number after it and the checksum at the end are the same in every format.
const MAGIC: &[u8] = b"kv-core database";
const FORMAT: u64 = 1;

/// The manifest's entry for an SSTable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FileMetadata {
    pub id: u64,
    /// Where the top-level index starts. It ends the file.
    pub index_offset: u64,
    pub size: u64,
    /// The keys in the SSTable, tombstones included.
    pub entry_count: u64,
    pub tombstone_count: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest {
    /// Random, and part of every other file's checksums, so that no other database's files pass.
    pub salt: u64,
    /// The last version that the SSTables hold.
    pub version: u64,
    /// A version that is durable in the WAL, so that corruption before it is not taken for a torn
    /// write.
    pub synced_wal_version: u64,
    /// The number of the first WAL segment to replay.
    pub generation: u64,
    /// Greater than the ID of every SSTable so far.
    pub next_sstable_id: u64,
    /// Newest first.
    pub sstables: Vec<FileMetadata>,
}

impl Manifest {
    pub fn new(salt: u64) -> Self {
        Self {
            salt,
            version: 0,
            synced_wal_version: 0,
            generation: 0,
            next_sstable_id: 1,
            sstables: Vec::new(),
        }
    }

    pub fn read(directory: &Directory) -> Result<Self> {
        let file = directory.open(FileName::Manifest, false)?;
        let bytes = file.read_all()?;
        let body = verify_checksum(&bytes, 0).and_then(|body| body.strip_prefix(MAGIC));
        let mut input = Reader(body.unwrap_or_default());
        match input.read_fixed64() {
            Some(format) if format > FORMAT => {
                let path = directory.path().display();
                let message =
                    format!("{path} has format {format}, and this release reads {FORMAT}");
                Err(Error::new(ErrorKind::NewerFormat, message))
            }
            _ => Self::decode(&mut input).ok_or_else(|| {
                file.corruption_error("the manifest has an invalid checksum or field")
            }),
        }
    }

    fn decode(input: &mut Reader<'_>) -> Option<Self> {
        // Below 2^56, neither incrementing counters nor adding sizes can overflow.
        let read_counter =
            |input: &mut Reader<'_>| input.read_varint().filter(|&value| value < 1 << 56);
        let manifest = Self {
            salt: input.read_fixed64()?,
            version: read_counter(input)?,
            synced_wal_version: read_counter(input)?,
            generation: read_counter(input)?,
            next_sstable_id: read_counter(input)?,
            sstables: input.read_list(|input| {
                let [id, index_offset, size, entry_count, tombstone_count] =
                    [(); _].map(|()| read_counter(input));
                let (id, entry_count, tombstone_count) = (id?, entry_count?, tombstone_count?);
                let metadata = FileMetadata {
                    id,
                    index_offset: index_offset?,
                    size: size?,
                    entry_count,
                    tombstone_count,
                };
                (index_offset < size).then_some(metadata)
            })?,
        };
        // Otherwise a new SSTable would be written over one that is in use.
        manifest
            .sstables
            .iter()
            .all(|sstable| sstable.id < manifest.next_sstable_id)
            .then_some(manifest)
    }

    /// Replaces the manifest, atomically and durably.
    pub fn write(&self, directory: &Directory) -> Result<()> {
        self.stage(directory)?;
        Self::publish_staged(directory)
    }

    /// Writes the new manifest beside the current one, which stays in effect.
    pub fn stage(&self, directory: &Directory) -> Result<()> {
        let mut out = MAGIC.to_vec();
        put_fixed64(&mut out, FORMAT);
        put_fixed64(&mut out, self.salt);
        let counters = [
            self.version,
            self.synced_wal_version,
            self.generation,
            self.next_sstable_id,
            self.sstables.len() as u64,
        ];
        let sstables = self.sstables.iter().flat_map(|sstable| {
            [
                sstable.id,
                sstable.index_offset,
                sstable.size,
                sstable.entry_count,
                sstable.tombstone_count,
            ]
        });
        counters.into_iter().chain(sstables).for_each(|value| put_varint(&mut out, value));
        put_checksum(&mut out, 0, 0);

        let file = directory.create(FileName::NewManifest)?;
        file.write(0, &out)?;
        file.sync()
    }

    /// Puts the staged manifest into effect. After an error, a crash may leave either one.
    pub fn publish_staged(directory: &Directory) -> Result<()> {
        directory.rename(FileName::NewManifest, FileName::Manifest)?;
        directory.sync()
    }
}
