//! The separator keys of an index, in a layout that is fast to search.

use std::ops::Range;

use crate::embedded::format::coding::{Reader, put_length_prefixed, put_varint};
use crate::embedded::prefetch::prefetch;
use crate::keys::{common_prefix_len, load_prefix_u64};

/// The number of key prefixes in a cache line.
const GROUP_SIZE: usize = 8;

/// The separator keys that remain after the first phase of a search.
pub struct CandidateRange {
    pub separators: Range<usize>,
    /// Eight bytes of the searched key, unless the common prefix alone decided the search.
    key_prefix: Option<u64>,
}

pub struct SeparatorKeys {
    /// What all the keys start with.
    prefix: Box<[u8]>,
    /// Each key's eight bytes after the prefix. A search reads little else.
    key_prefixes: Box<[u64]>,
    /// The first key prefix of each group.
    summary: Box<[u64]>,
    bytes: Box<[u8]>,
    ends: Box<[usize]>,
}

impl SeparatorKeys {
    pub fn encode(keys: &[Vec<u8>], out: &mut Vec<u8>) {
        put_varint(out, keys.len() as u64);
        keys.iter().for_each(|key| put_length_prefixed(out, key));
    }

    pub fn decode(input: &mut Reader<'_>) -> Option<Self> {
        let keys = input
            .read_list(Reader::read_length_prefixed)
            .filter(|keys| keys.is_sorted_by(|a, b| a < b))?;
        let prefix = match keys[..] {
            [first, .., last] => &first[..common_prefix_len(first, last)],
            _ => &[],
        };
        let ends = keys.iter().scan(0, |end, key| {
            *end += key.len();
            Some(*end)
        });
        let key_prefixes: Box<[u64]> =
            keys.iter().map(|key| load_prefix_u64(&key[prefix.len()..])).collect();
        Some(Self {
            prefix: prefix.into(),
            summary: key_prefixes.iter().copied().step_by(GROUP_SIZE).collect(),
            key_prefixes,
            ends: ends.collect(),
            bytes: keys.concat().into(),
        })
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.key_prefixes.len()
    }

    pub fn get(&self, index: usize) -> Option<&[u8]> {
        let end = *self.ends.get(index)?;
        Some(&self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..end])
    }

    /// How many separator keys are at or below `key`.
    #[inline]
    pub fn rank(&self, key: &[u8]) -> usize {
        self.rank_in_candidates(self.find_candidates(key), key)
    }

    /// The first half of [`SeparatorKeys::rank`], which reads only memory that is likely to be
    /// cached.
    #[inline]
    pub fn find_candidates(&self, key: &[u8]) -> CandidateRange {
        let shared_len = common_prefix_len(key, &self.prefix);
        if shared_len < self.prefix.len() {
            let rank =
                if key.get(shared_len) < self.prefix.get(shared_len) { 0 } else { self.len() };
            return CandidateRange { separators: rank..rank, key_prefix: None };
        }
        let key_prefix = load_prefix_u64(&key[shared_len..]);
        let first = GROUP_SIZE
            * self.summary.partition_point(|&first| first <= key_prefix).saturating_sub(1);
        let separators = first..self.len().min(first + GROUP_SIZE);
        prefetch(&self.key_prefixes[separators.clone()]);
        CandidateRange { separators, key_prefix: Some(key_prefix) }
    }

    /// The second half of [`SeparatorKeys::rank`].
    #[inline]
    pub fn rank_in_candidates(&self, candidates: CandidateRange, key: &[u8]) -> usize {
        let CandidateRange { separators, key_prefix: Some(expected) } = candidates else {
            return candidates.separators.start;
        };
        let mut high = separators.start
            + self.key_prefixes[separators]
                .iter()
                .filter(|&&key_prefix| key_prefix <= expected)
                .count();
        if high == 0 || self.key_prefixes[high - 1] != expected {
            return high;
        }
        let mut low =
            self.key_prefixes[..high].partition_point(|&key_prefix| key_prefix < expected);
        while low < high {
            let middle = low.midpoint(high);
            if self.get(middle) <= Some(key) { low = middle + 1 } else { high = middle }
        }
        low
    }

    pub fn memory_bytes(&self) -> usize {
        let words = self.key_prefixes.len() + self.summary.len() + self.ends.len();
        self.prefix.len() + self.bytes.len() + words * size_of::<u64>()
    }
}
