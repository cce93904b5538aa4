//! What a range read does with its rows: copies them, or counts them.

use crate::engine::RangeRequest;
use crate::pairs::Pairs;

pub trait RowSink: Default {
    /// Prepares for rows of about `row_bytes`.
    fn reserve(&mut self, _request: RangeRequest<'_>, _row_bytes: usize) {}

    /// Takes a row, whose key is in two pieces.
    fn push(&mut self, key: [&[u8]; 2], value: &[u8]);

    /// Follows each run of pushes, so that a sink which keeps no keys need not copy each one.
    fn set_last_key<'k>(&mut self, _get_key: impl FnOnce() -> &'k [u8]) {}

    fn get_last_key(&self) -> Option<&[u8]>;

    fn get_row_count(&self) -> usize;

    fn get_byte_count(&self) -> usize;
}

impl RowSink for Pairs {
    fn reserve(&mut self, request: RangeRequest<'_>, row_bytes: usize) {
        let rows = (request.target_bytes.min(256 << 10) / row_bytes.max(16) + 1).min(request.limit);
        *self = Self::with_capacity(rows, rows * (row_bytes + row_bytes / 8));
    }

    #[inline]
    fn push(&mut self, key: [&[u8]; 2], value: &[u8]) {
        self.push_joined(&key, &[value]);
    }

    fn get_last_key(&self) -> Option<&[u8]> {
        self.last().map(|(key, _)| key)
    }

    #[inline]
    fn get_row_count(&self) -> usize {
        self.len()
    }

    #[inline]
    fn get_byte_count(&self) -> usize {
        self.byte_len()
    }
}

#[derive(Default)]
pub struct RowCounter {
    pub row_count: usize,
    pub byte_count: usize,
    pub last_key: Vec<u8>,
}

impl RowSink for RowCounter {
    #[inline]
    fn push(&mut self, [prefix, suffix]: [&[u8]; 2], value: &[u8]) {
        self.row_count += 1;
        self.byte_count += prefix.len() + suffix.len() + value.len();
    }

    #[inline]
    fn set_last_key<'k>(&mut self, get_key: impl FnOnce() -> &'k [u8]) {
        get_key().clone_into(&mut self.last_key);
    }

    fn get_last_key(&self) -> Option<&[u8]> {
        (self.row_count > 0).then_some(&self.last_key)
    }

    #[inline]
    fn get_row_count(&self) -> usize {
        self.row_count
    }

    #[inline]
    fn get_byte_count(&self) -> usize {
        self.byte_count
    }
}
