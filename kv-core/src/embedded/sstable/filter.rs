//! A Bloom filter that keeps all of a key's bits in one word, so a probe is one load.

use crate::embedded::format::coding::{Reader, put_fixed64, put_varint};
use crate::embedded::prefetch::prefetch;

/// With five bits set for each key, the false positive rate is about 1 in 90.
const BITS_PER_KEY: usize = 12;

pub struct BloomFilter(Box<[u64]>);

/// Returns the index of the word for `hash`, and the mask of its bits in that word.
#[inline]
fn get_probe_bits(hash: u64, words: usize) -> (usize, u64) {
    let word = (u64::from(hash as u32) * words as u64) >> 32;
    (word as usize, (0..5).fold(0, |bits, i| bits | 1 << (hash >> (32 + 6 * i) & 63)))
}

impl BloomFilter {
    pub fn encode(hashes: &[u64], out: &mut Vec<u8>) {
        let mut words = vec![0; (hashes.len() * BITS_PER_KEY).div_ceil(64)];
        for &hash in hashes {
            let (word, bits) = get_probe_bits(hash, words.len());
            words[word] |= bits;
        }
        put_varint(out, words.len() as u64);
        words.into_iter().for_each(|word| put_fixed64(out, word));
    }

    pub fn decode(input: &mut Reader<'_>) -> Option<Self> {
        let words = input.read_list(Reader::read_fixed64).filter(|words| !words.is_empty())?;
        Some(Self(words.into()))
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        prefetch(&self.0[get_probe_bits(hash, self.0.len()).0]);
    }

    #[inline]
    pub fn may_contain(&self, hash: u64) -> bool {
        let (word, bits) = get_probe_bits(hash, self.0.len());
        self.0[word] & bits == bits
    }

    pub fn memory_bytes(&self) -> usize {
        size_of_val(&*self.0)
    }
}
