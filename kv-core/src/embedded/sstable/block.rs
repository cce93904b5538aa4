//! A block: a few kilobytes of consecutive entries, searchable without decoding.
//!
//! ```text
//! count: u16, prefix length: u16, count × tag: u8, count × offset: u16, prefix, count × entry
//! entry = varint(2 × suffix length + has value), suffix, value
//! ```
//!
//! A tag is a byte of the key's hash, so a point read touches the header and one entry.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::embedded::format::coding::{
    CHECKSUM_BYTES, HashedKey, Reader, put_varint, verify_checksum,
};
use crate::embedded::prefetch::prefetch;
use crate::keys::{common_prefix_len, load_prefix_u64};
use crate::pairs::Pairs;

const HEADER_BYTES: usize = 4;
/// A tag, a start and the shortest entry.
const ENTRY_OVERHEAD: usize = 4;
/// Beyond this many bytes of one entry, the hardware prefetcher takes over.
pub const PREFETCH_BYTES: usize = 512;

/// A value of this size shares its block's buffer instead of being copied. Little else is in that
/// block.
const SHARED_BYTES: usize = 2 << 10;

#[inline]
fn get_hash_tag(hash: u64) -> u8 {
    (hash >> 56) as u8
}

/// A block as it is stored, whose checksum and layout have been checked.
#[derive(Clone)]
pub struct Block(Arc<[u8]>);

/// The parts of a block.
#[derive(Clone, Copy)]
pub struct Entries<'a> {
    bytes: &'a [u8],
    tags: &'a [u8],
    starts: &'a [[u8; 2]],
    pub prefix: &'a [u8],
}

impl Block {
    pub fn decode(bytes: Arc<[u8]>, checksum_seed: u64) -> Option<Self> {
        let entries = Entries::parse(verify_checksum(&bytes, checksum_seed)?)
            .filter(|entries| entries.len() > 0)?;
        let is_valid = (0..entries.len()).all(|index| entries.try_locate(index).is_some());
        is_valid.then_some(Self(bytes))
    }

    #[inline]
    pub fn entries(&self) -> Entries<'_> {
        Entries::parse(&self.0[..self.0.len() - CHECKSUM_BYTES]).expect("checked when decoded")
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// A value of this block without a copy, if it is large.
    #[inline]
    pub fn share(&self, value: &[u8]) -> Option<Bytes> {
        (value.len() >= SHARED_BYTES).then(|| {
            prefetch(&value[..SHARED_BYTES]);
            Bytes::from_owner(self.0.clone()).slice_ref(value)
        })
    }

    /// Prefetches the tags and offsets of a block of typical entries.
    #[inline]
    pub fn prefetch_header(&self) {
        self.prefetch(0..96);
    }

    #[inline]
    pub fn prefetch(&self, range: Range<usize>) {
        prefetch(self.0.get(range.start..range.end.min(self.0.len())).unwrap_or_default());
    }

    pub fn memory_bytes(&self) -> usize {
        // The reference counts and the allocator's header.
        self.0.len() + 32
    }
}

impl<'a> Entries<'a> {
    #[inline]
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (&[a, b, c, d], mut rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
        let count = usize::from(u16::from_le_bytes([a, b]));
        let tags = rest.split_off(..count)?;
        let starts = rest.split_off(..2 * count)?.as_chunks().0;
        Some(Self { bytes, tags, starts, prefix: rest.get(..u16::from_le_bytes([c, d]).into())? })
    }

    #[inline]
    pub fn len(self) -> usize {
        self.tags.len()
    }

    #[inline]
    pub fn extent(self, index: usize) -> Range<usize> {
        let start = |index: usize| {
            self.starts.get(index).map_or(self.bytes.len(), |&at| u16::from_le_bytes(at).into())
        };
        start(index)..start(index + 1)
    }

    #[inline]
    fn try_locate(self, index: usize) -> Option<(&'a [u8], Option<Range<usize>>)> {
        let Range { start, end } = self.extent(index);
        let mut entry = Reader(self.bytes.get(start..end)?);
        let header = entry.read_varint()?;
        let (suffix, value) = entry.0.split_at_checked((header / 2) as usize)?;
        Some((suffix, (header % 2 == 1).then_some(end - value.len()..end)))
    }

    /// An entry's key after the prefix, and where its value lies unless the key was cleared.
    #[inline]
    pub fn locate(self, index: usize) -> (&'a [u8], Option<Range<usize>>) {
        self.try_locate(index).expect("checked when decoded")
    }

    /// Yields and prefetches the entries whose tags match `key`.
    #[inline]
    fn find_candidates(self, key: HashedKey<'_>) -> impl Iterator<Item = usize> {
        memchr::memchr_iter(get_hash_tag(key.hash), self.tags).inspect(move |&index| {
            let entry = &self.bytes[self.extent(index)];
            prefetch(&entry[..entry.len().min(PREFETCH_BYTES)]);
        })
    }

    #[inline]
    pub fn prefetch_entry(self, key: HashedKey<'_>) {
        self.find_candidates(key).next();
    }

    /// The key's entry, if the block has one.
    #[inline]
    pub fn get(self, key: HashedKey<'_>) -> Option<Option<&'a [u8]>> {
        let expected = key.key.strip_prefix(self.prefix)?;
        let mut candidates = self.find_candidates(key).map(|index| self.locate(index));
        let (_, value) = candidates.find(|(suffix, _)| *suffix == expected)?;
        Some(value.map(|value| &self.bytes[value]))
    }

    /// How many entries lie below `bound`.
    pub fn rank(self, bound: &[u8]) -> usize {
        let Some(bound) = bound.strip_prefix(self.prefix) else {
            return if bound < self.prefix { 0 } else { self.len() };
        };
        let (mut low, mut high, bound_prefix) = (0, self.len(), load_prefix_u64(bound));
        while low < high {
            let middle = low.midpoint(high);
            let suffix = self.locate(middle).0;
            let order = load_prefix_u64(suffix).cmp(&bound_prefix).then_with(|| suffix.cmp(bound));
            if order.is_lt() { low = middle + 1 } else { high = middle }
        }
        low
    }
}

#[derive(Default)]
pub struct BlockBuilder {
    rows: Pairs,
    has_value: Vec<bool>,
    tags: Vec<u8>,
}

impl BlockBuilder {
    /// Adds a key above all before it.
    #[inline]
    pub fn push(&mut self, key: HashedKey<'_>, value: Option<&[u8]>) {
        self.rows.push(key.key, value.unwrap_or_default());
        self.has_value.push(value.is_some());
        self.tags.push(get_hash_tag(key.hash));
    }

    #[inline]
    pub fn last_key(&self) -> Option<&[u8]> {
        self.rows.last().map(|(key, _)| key)
    }

    /// The size before the prefix is taken out.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.rows.byte_len() + self.rows.len() * ENTRY_OVERHEAD
    }

    /// Appends the block to `out` and starts an empty one.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        let encode_u16 =
            |n: usize| u16::try_from(n).expect("only a last entry is large").to_le_bytes();
        let (base, count, first) = (out.len(), self.rows.len(), self.rows.at(0).0);
        let prefix = common_prefix_len(first, self.rows.at(count - 1).0);
        out.extend_from_slice([encode_u16(count), encode_u16(prefix)].as_flattened());
        out.append(&mut self.tags);
        let starts = out.len();
        out.resize(starts + 2 * count, 0);
        out.extend_from_slice(&first[..prefix]);
        for (index, ((key, value), &has_value)) in self.rows.iter().zip(&self.has_value).enumerate()
        {
            let start = encode_u16(out.len() - base);
            out[starts + 2 * index..][..2].copy_from_slice(&start);
            put_varint(out, 2 * (key.len() - prefix) as u64 + u64::from(has_value));
            out.extend_from_slice(&key[prefix..]);
            out.extend_from_slice(value);
        }
        self.rows.clear();
        self.has_value.clear();
    }
}
