//! A list of byte-string pairs in one buffer.

use std::fmt;

use bytes::Bytes;

/// Keys with their values, or the bounds of ranges, without an allocation for each.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Pairs {
    bytes: Vec<u8>,
    /// Where each pair's first and second half end in `bytes`.
    ends: Vec<(usize, usize)>,
}

impl Pairs {
    /// An empty list with capacity for `pairs` pairs of `bytes` bytes in all.
    pub fn with_capacity(pairs: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ends: Vec::with_capacity(pairs) }
    }

    /// Appends a pair.
    #[inline]
    pub fn push(&mut self, first: &[u8], second: &[u8]) {
        self.push_joined(&[first], &[second]);
    }

    /// Appends a pair whose halves each come in pieces.
    #[inline]
    pub fn push_joined(&mut self, first: &[&[u8]], second: &[&[u8]]) {
        first.iter().for_each(|piece| self.bytes.extend_from_slice(piece));
        let middle = self.bytes.len();
        // Most entries of an index have an empty value, which is not worth a call to `memcpy`.
        second
            .iter()
            .filter(|piece| !piece.is_empty())
            .for_each(|piece| self.bytes.extend_from_slice(piece));
        self.ends.push((middle, self.bytes.len()));
    }

    /// The pair at `index`.
    ///
    /// # Panics
    /// If `index` is out of bounds.
    #[inline]
    pub fn at(&self, index: usize) -> (&[u8], &[u8]) {
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous].1);
        let (middle, end) = self.ends[index];
        (&self.bytes[start..middle], &self.bytes[middle..end])
    }

    /// The last pair.
    pub fn last(&self) -> Option<(&[u8], &[u8])> {
        self.len().checked_sub(1).map(|index| self.at(index))
    }

    /// The pairs in order.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&[u8], &[u8])> + ExactSizeIterator {
        (0..self.len()).map(|index| self.at(index))
    }

    /// The pairs in order, as owned slices of the one buffer.
    pub fn into_shared(self) -> impl Iterator<Item = (Bytes, Bytes)> {
        let (bytes, mut start) = (Bytes::from(self.bytes), 0);
        self.ends.into_iter().map(move |(middle, end)| {
            (bytes.slice(std::mem::replace(&mut start, end)..middle), bytes.slice(middle..end))
        })
    }

    /// The number of pairs.
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are no pairs.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The bytes in all pairs together.
    #[inline]
    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    /// Keeps the first `len` pairs.
    pub fn truncate(&mut self, len: usize) {
        self.ends.truncate(len);
        self.bytes.truncate(self.ends.last().map_or(0, |&(_, end)| end));
    }

    /// Removes all pairs and keeps the memory.
    pub fn clear(&mut self) {
        self.truncate(0);
    }
}

impl<A: AsRef<[u8]>, B: AsRef<[u8]>> FromIterator<(A, B)> for Pairs {
    fn from_iter<I: IntoIterator<Item = (A, B)>>(iter: I) -> Self {
        let mut pairs = Self::default();
        for (first, second) in iter {
            pairs.push(first.as_ref(), second.as_ref());
        }
        pairs
    }
}

impl fmt::Debug for Pairs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |bytes: &[u8]| bytes.escape_ascii().to_string();
        f.debug_list().entries(self.iter().map(|(a, b)| (text(a), text(b)))).finish()
    }
}
