//! Range reads that see the transaction's own writes.
//!
//! A read proceeds in rounds: [`WriteBuffer::skip_known_empty`] skips what needs no stored rows,
//! the caller fetches a batch of them, and [`WriteBuffer::overlay`] merges the writes in. Each
//! round records its own conflict, since the transaction may write between rounds.

use super::point_writes::Point;
use super::scan_range::ScanRange;
use super::{WriteBuffer, apply_all, unreadable_error};
use crate::engine::{Batch, RangeRequest};
use crate::error::Result;
use crate::pairs::Pairs;

/// A batch that has rows ends at this many consecutive cleared ones. The next batch then starts
/// with them and records them in `known_empty_ranges`.
const MAX_CONSECUTIVE_CLEARED: usize = 32;

/// The result of merging one range.
#[derive(Default)]
struct Merged {
    rows: Pairs,
    /// Whether the merge ended after its last row, before the end of the range.
    is_truncated: bool,
    /// Whether cleared rows came before the first visible one.
    starts_with_cleared: bool,
}

impl WriteBuffer {
    /// Moves `remaining` past what is known to be empty. If it then starts in a cleared range,
    /// returns the part of it in that range, which needs no stored rows.
    pub fn skip_known_empty<'a>(
        &mut self,
        remaining: &mut ScanRange<'a>,
        adds_conflict: bool,
    ) -> Option<ScanRange<'a>> {
        if let Some(exit) = self.known_empty_ranges.find_exit(remaining) {
            let mut skipped = remaining.clone();
            skipped.stop_at(exit);
            remaining.start_at(exit);
            if adds_conflict {
                self.add_read_conflict(skipped.begin(), skipped.end());
            }
        }
        let exit = self.cleared.find_exit(remaining)?;
        let mut cleared = remaining.clone();
        cleared.stop_at(exit);
        Some(cleared)
    }

    /// Merges the writes into `stored`, which is all the stored rows of `range`, the first part of
    /// `remaining`. Without rows or the end to show, it moves `remaining` on for another round.
    pub fn overlay(
        &mut self,
        remaining: &mut ScanRange<'_>,
        mut range: ScanRange<'_>,
        mut stored: Pairs,
        request: &RangeRequest<'_>,
        adds_conflict: bool,
    ) -> Result<Option<Batch>> {
        let barrier = self.unreadable.find_first_overlap(&range).map(|(entry, _)| entry);
        let blocked = barrier.is_some();
        if let Some(entry) = barrier {
            range.stop_at(entry);
            if range.is_empty() {
                return Err(unreadable_error());
            }
            stored.truncate(stored.iter().take_while(|(key, _)| range.contains(key)).count());
        }
        let Merged { rows, is_truncated, starts_with_cleared } =
            self.merge(&range, stored, request);
        let more = is_truncated || blocked || range.stop() != remaining.stop();
        if starts_with_cleared {
            let mut empty_range = range.clone();
            if let Some((first, _)) = rows.iter().next() {
                empty_range.stop_before(first);
            }
            self.known_empty_ranges.insert(empty_range.begin(), empty_range.end());
        }
        if more && let Some((last, _)) = rows.last() {
            range.stop_after(last);
        }
        if adds_conflict {
            self.add_read_conflict(range.begin(), range.end());
        }
        if more && rows.is_empty() {
            remaining.start_at(range.stop());
            return Ok(None);
        }
        Ok(Some(Batch { rows, more }))
    }

    fn merge(
        &mut self,
        range: &ScanRange<'_>,
        stored: Pairs,
        request: &RangeRequest<'_>,
    ) -> Merged {
        let mut points = self.points.range(range.begin(), range.end());
        let mut next_point = || if range.reverse { points.next_back() } else { points.next() };
        let mut written = next_point();
        if written.is_none()
            && self.cleared.find_first_overlap(range).is_none()
            && stored.len() <= request.limit
        {
            let is_truncated = stored.len() == request.limit;
            return Merged { rows: stored, is_truncated, starts_with_cleared: false };
        }

        let mut merged = Merged::default();
        let mut stored = stored.iter().peekable();
        let mut consecutive_cleared_count = 0;
        while !merged.is_truncated {
            let row = stored.next_if(|row| {
                written.is_none_or(|point: Point<'_>| !range.precedes(point.key(), row.0))
            });
            let point = written.take_if(|point| row.is_none_or(|row| row.0 == point.key()));
            let (key, value) = match (point, row) {
                (Some(point), row) => {
                    written = next_point();
                    let base = point.known_value().unwrap_or(row.map(|row| row.1));
                    (point.key(), apply_all(point.atomics(), base))
                }
                (None, Some((key, value))) => {
                    (key, (!self.cleared.contains(key)).then_some(value.into()))
                }
                (None, None) => break,
            };
            if let Some(value) = value {
                merged.rows.push(key, &value);
                consecutive_cleared_count = 0;
                merged.is_truncated = merged.rows.len() >= request.limit
                    || merged.rows.byte_len() > request.target_bytes;
            } else if merged.rows.is_empty() {
                merged.starts_with_cleared = true;
            } else {
                consecutive_cleared_count += 1;
                merged.is_truncated = consecutive_cleared_count == MAX_CONSECUTIVE_CLEARED;
            }
        }
        merged
    }
}
