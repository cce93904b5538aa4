//! The bytes of a memtable: every version of every key, appended and never moved.

use crate::embedded::prefetch::prefetch;
use crate::limits;

const CHUNK_BITS: u32 = 17;
const CHUNK_BYTES: usize = 1 << CHUNK_BITS;
const HEADER_BYTES: usize = 16;
const NONE: u32 = u32::MAX;
const _: () = assert!(HEADER_BYTES + limits::KEY_BYTES + limits::VALUE_BYTES <= CHUNK_BYTES);

/// A version relative to the memtable's base version. The first write has sequence number 1.
pub type SequenceNumber = u32;

/// The location of an entry: its chunk, then its offset.
pub type Address = u32;

/// One version of one key.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub key: &'a [u8],
    /// `None` if the key was cleared.
    pub value: Option<&'a [u8]>,
    pub sequence: SequenceNumber,
    /// The version that this one replaced.
    pub older: Option<Address>,
}

#[derive(Default)]
pub struct Arena {
    chunks: Vec<Vec<u8>>,
}

impl Arena {
    pub fn push(&mut self, entry: Entry<'_>) -> Address {
        let value = entry.value.unwrap_or_default();
        let len = HEADER_BYTES + entry.key.len() + value.len();
        if self.chunks.last().is_none_or(|chunk| chunk.len() + len > CHUNK_BYTES) {
            self.chunks.push(Vec::with_capacity(CHUNK_BYTES));
        }
        let number = self.chunks.len() - 1;
        let chunk = &mut self.chunks[number];
        let address = number << CHUNK_BITS | chunk.len();
        let value_len = entry.value.map_or(NONE, |value| value.len() as u32);
        let header =
            [entry.key.len() as u32, value_len, entry.sequence, entry.older.unwrap_or(NONE)];
        chunk.extend_from_slice(header.map(u32::to_ne_bytes).as_flattened());
        chunk.extend_from_slice(entry.key);
        chunk.extend_from_slice(value);
        address.try_into().expect("memtables are frozen long before 4 GiB")
    }

    #[inline]
    pub fn entry(&self, address: Address) -> Entry<'_> {
        let (header, rest) = self.slice_from(address).split_at(HEADER_BYTES);
        let [key_len, value_len, sequence, older] =
            std::array::from_fn(|i| u32::from_ne_bytes(header.as_chunks().0[i]));
        let (key, rest) = rest.split_at(key_len as usize);
        let value = (value_len != NONE).then(|| &rest[..value_len as usize]);
        Entry { key, value, sequence, older: (older != NONE).then_some(older) }
    }

    /// Prefetches an entry's header and a key of typical length.
    #[inline]
    pub fn prefetch(&self, address: Address) {
        let rest = self.slice_from(address);
        prefetch(&rest[..rest.len().min(64)]);
    }

    #[inline]
    fn slice_from(&self, address: Address) -> &[u8] {
        &self.chunks[(address >> CHUNK_BITS) as usize][address as usize % CHUNK_BYTES..]
    }

    /// The newest version at or before `sequence`, among `newest` and those that it replaced.
    #[inline]
    pub fn find_visible<'a>(
        &'a self,
        mut newest: Entry<'a>,
        sequence: SequenceNumber,
    ) -> Option<Entry<'a>> {
        while newest.sequence > sequence {
            newest = self.entry(newest.older?);
        }
        Some(newest)
    }

    pub fn bytes(&self) -> usize {
        self.chunks.last().map_or(0, |last| (self.chunks.len() - 1) * CHUNK_BYTES + last.len())
    }
}
