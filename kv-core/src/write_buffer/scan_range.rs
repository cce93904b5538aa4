//! A range with a direction, so that forward and reverse scans are written once.

use std::borrow::Cow;

use crate::engine::RangeRequest;

/// The keys between two bounds, scanned from `start` to `stop`. It only ever narrows.
#[derive(Clone)]
pub(crate) struct ScanRange<'a> {
    start: Cow<'a, [u8]>,
    stop: Cow<'a, [u8]>,
    pub reverse: bool,
}

impl<'a> ScanRange<'a> {
    pub fn new(
        begin: impl Into<Cow<'a, [u8]>>,
        end: impl Into<Cow<'a, [u8]>>,
        reverse: bool,
    ) -> Self {
        let (begin, end) = (begin.into(), end.into());
        let (start, stop) = if reverse { (end, begin) } else { (begin, end) };
        Self { start, stop, reverse }
    }

    pub fn begin(&self) -> &[u8] {
        if self.reverse { &self.stop } else { &self.start }
    }

    pub fn end(&self) -> &[u8] {
        if self.reverse { &self.start } else { &self.stop }
    }

    pub fn start(&self) -> &[u8] {
        &self.start
    }

    pub fn stop(&self) -> &[u8] {
        &self.stop
    }

    pub fn is_empty(&self) -> bool {
        !self.precedes(&self.start, &self.stop)
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        self.begin() <= key && key < self.end()
    }

    /// Whether the scan reaches `a` before `b`.
    pub fn precedes(&self, a: &[u8], b: &[u8]) -> bool {
        if self.reverse { a > b } else { a < b }
    }

    pub fn start_at(&mut self, bound: &[u8]) {
        if self.precedes(&self.start, bound) {
            self.start = bound.to_vec().into();
        }
    }

    pub fn stop_at(&mut self, bound: &[u8]) {
        if self.precedes(bound, &self.stop) {
            self.stop = bound.to_vec().into();
        }
    }

    /// Excludes `key`, which is in the range, and all before it.
    pub fn start_after(&mut self, key: &[u8]) {
        self.start = get_adjacent_bound(key, !self.reverse);
    }

    /// Excludes all after `key`, which is in the range.
    pub fn stop_after(&mut self, key: &[u8]) {
        self.stop = get_adjacent_bound(key, !self.reverse);
    }

    /// Excludes `key`, which is in the range, and all after it.
    pub fn stop_before(&mut self, key: &[u8]) {
        self.stop = get_adjacent_bound(key, self.reverse);
    }

    pub fn request(&self, limit: usize, target_bytes: usize) -> RangeRequest<'_> {
        let (begin, end) = (self.begin(), self.end());
        RangeRequest { begin, end, reverse: self.reverse, limit, target_bytes }
    }
}

/// The bound just above or just below `key`.
fn get_adjacent_bound(key: &[u8], above: bool) -> Cow<'static, [u8]> {
    if above { crate::keys::successor(key) } else { key.to_vec() }.into()
}
