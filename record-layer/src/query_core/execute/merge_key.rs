//! Boundaries among the tuples of keys, which a merge compares and copies several times for each result.

use std::cmp::Ordering;
use std::sync::Arc;

use kv_core::keys::load_prefix_u64;

/// The longest boundary that needs no allocation.
const MAX_INLINE_BYTES: usize = 23;

/// A boundary, ordered as the scan passes it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct MergeKey {
    /// The first bytes, padded with zeros, and then the length up to `MAX_INLINE_BYTES + 1`.
    /// Boundaries that differ here sort as these numbers do.
    words: [u64; 3],
    /// All the bytes, if they are more than `MAX_INLINE_BYTES`.
    long: Option<Arc<Vec<u8>>>,
    pub reverse: bool,
}

impl MergeKey {
    #[inline(always)]
    pub fn new(bytes: &[u8], reverse: bool) -> Self {
        let load = |offset| bytes.get(offset..).map_or(0, load_prefix_u64);
        let length = bytes.len().min(MAX_INLINE_BYTES + 1) as u64;
        let words = [load(0), load(8), load(16) & !0xFF | length];
        Self {
            words,
            long: (bytes.len() > MAX_INLINE_BYTES).then(|| Arc::new(bytes.into())),
            reverse,
        }
    }

    /// The last boundary before `primary_key`.
    #[inline(always)]
    pub fn at(primary_key: &[u8], reverse: bool) -> Self {
        let boundary = Self::new(primary_key, reverse);
        if reverse { boundary.with_zero() } else { boundary }
    }

    /// The first boundary after the tuple that this one is at.
    #[inline]
    pub fn get_successor(self) -> Self {
        if self.reverse {
            self.with_tuple(|primary_key| Self::new(primary_key, true))
        } else {
            self.with_zero()
        }
    }

    #[inline]
    fn with_zero(mut self) -> Self {
        if usize::from(self.words[2] as u8) >= MAX_INLINE_BYTES {
            return self.with_bytes(|bytes| Self::new(&[bytes, &[0]].concat(), self.reverse));
        }
        self.words[2] += 1;
        self
    }

    #[inline]
    fn with_bytes<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        match &self.long {
            Some(bytes) => read(bytes),
            None => {
                let padded = self.words.map(u64::to_be_bytes);
                read(&padded.as_flattened()[..(self.words[2] as u8).into()])
            }
        }
    }

    /// Lends the tuple that this boundary is at.
    #[inline]
    pub fn with_tuple<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        self.with_bytes(|bytes| read(&bytes[..bytes.len() - usize::from(self.reverse)]))
    }

    /// The key that is `prefix` and then this boundary.
    pub fn after(&self, prefix: &[u8]) -> Vec<u8> {
        self.with_bytes(|bytes| [prefix, bytes].concat())
    }
}

impl Ord for MergeKey {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        let ([a, b, c], [d, e, f]) = (self.words, other.words);
        let order = (a, b, c).cmp(&(d, e, f)).then_with(|| self.long.cmp(&other.long));
        if self.reverse { order.reverse() } else { order }
    }
}

impl PartialOrd for MergeKey {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
