//! What a transaction has written and read, until it commits. Nothing here waits or validates.
//!
//! Each key is in one of four states, as in FoundationDB's client:
//!
//! | State | After | Reads as | Read conflict |
//! |---|---|---|---|
//! | Untouched | | The stored value | Yes |
//! | Known | A set or a clear, then any atomics | The local result | No |
//! | Dependent | Only atomics | Those applied to the stored value | Yes |
//! | Unreadable | A stamped key or value | An error | |

mod overlay;
mod point_writes;
mod range_set;
pub(crate) mod read_set;
pub(crate) mod scan_range;
pub(crate) mod size;
mod sort;

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytes::Bytes;

use self::point_writes::PointWrites;
use self::range_set::RangeSet;
use self::read_set::ReadSet;
use crate::engine::Commit;
use crate::error::{Error, Result, code};
use crate::keys::successor;
use crate::limits;
use crate::mutation::{Atomic, Mutation, Mutations, Op, Versionstamp, split_stamp_offset};

#[derive(Default)]
pub(crate) struct WriteBuffer {
    points: PointWrites,
    /// Cleared ranges. The `points` inside them were written later.
    cleared: RangeSet,
    /// Writes with stamped keys, by the lowest key that they can get.
    stamped: BTreeMap<Vec<u8>, Mutations>,
    deferred: Mutations,
    stamped_and_deferred_size: usize,
    write_conflicts: RangeSet,
    unreadable: RangeSet,
    /// Ranges where a scan found only cleared rows, so that the next one need not pass them again.
    known_empty_ranges: RangeSet,
    reads: ReadSet,
    /// Ranges that `reads` already accounts for, so that each written key is excluded only once.
    read_conflict_ranges: RangeSet,
}

/// How to serve a read of one key.
pub(crate) enum Lookup {
    Known(Option<Bytes>),
    /// Read the stored value and apply these.
    Stored(Atomics),
}

/// The atomics that are waiting for a key's stored value.
#[derive(Default)]
pub(crate) struct Atomics(Vec<(Atomic, Vec<u8>)>);

impl Atomics {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn apply(&self, stored: Option<Bytes>) -> Option<Bytes> {
        if self.is_empty() { stored } else { self.apply_each(stored) }
    }

    fn apply_each(&self, stored: Option<Bytes>) -> Option<Bytes> {
        let atomics = self.0.iter().map(|(atomic, operand)| (*atomic, operand.as_slice()));
        apply_all(atomics, stored.as_deref()).map(|value| value.into_owned().into())
    }
}

impl WriteBuffer {
    /// Looks up one key, and with `adds_conflict` records the read.
    #[inline]
    pub fn get(&mut self, key: &[u8], adds_conflict: bool) -> Result<Lookup> {
        if self.unreadable.contains(key) {
            return Err(unreadable_error());
        }
        let atomics = match self.points.get(key) {
            Some(point) => match point.known_value() {
                Some(value) => return Ok(Lookup::Known(value.map(Bytes::copy_from_slice))),
                None => point.atomics().map(|(op, operand)| (op, operand.to_vec())).collect(),
            },
            None if self.cleared.contains(key) => return Ok(Lookup::Known(None)),
            None => Vec::new(),
        };
        if adds_conflict {
            self.reads.add_key(key);
        }
        Ok(Lookup::Stored(Atomics(atomics)))
    }

    /// Reserves capacity for `count` writes of `bytes` in all.
    #[inline]
    pub fn reserve(&mut self, count: usize, bytes: usize) {
        self.points.reserve(count, bytes);
    }

    /// Applies a valid write. A stamp will be above `read_version`.
    #[inline]
    pub fn write(&mut self, mutation: Mutation<'_>, read_version: u64) {
        let Mutation { op, key, param } = mutation;
        match op {
            Op::ClearRange => return self.clear_range(key, param),
            Op::SetStampedKey => return self.set_stamped_key(mutation, read_version),
            Op::Set => self.points.replace(op, key, param),
            Op::Clear => {
                self.points.replace(op, key, &[]);
                return self.unreadable.remove_key(key);
            }
            Op::SetStampedValue => {
                self.points.replace(op, key, param);
                self.unreadable.insert(key, &successor(key));
            }
            Op::Atomic(atomic) => self.atomic(atomic, key, param),
        }
        self.known_empty_ranges.remove_key(key);
    }

    /// Buffers a valid write that reads do not see.
    pub fn defer(&mut self, mutation: Mutation<'_>) {
        self.stamped_and_deferred_size += size::write(mutation);
        self.deferred.push(mutation.op, mutation.key, mutation.param);
    }

    pub fn add_write_conflict(&mut self, begin: &[u8], end: &[u8]) {
        if begin < end {
            self.write_conflicts.insert(begin, end);
        }
    }

    /// Records a read of the range, except for the keys that are known without one.
    pub fn add_read_conflict(&mut self, begin: &[u8], end: &[u8]) {
        if begin >= end {
            return;
        }
        if self.points.is_empty() && self.cleared.is_empty() {
            return self.reads.add_joined(&[begin], &[end]);
        }
        let new_parts = self.read_conflict_ranges.find_gaps(begin, end).into_iter();
        for (begin, end) in new_parts.flat_map(|(begin, end)| self.cleared.find_gaps(begin, end)) {
            let mut from = Cow::Borrowed(begin);
            let known = self.points.range(begin, end).filter(|point| point.known_value().is_some());
            for key in known.map(|point| point.key()).chain([end]) {
                if *from < *key {
                    self.reads.add_joined(&[&from], &[key]);
                }
                from = successor(key).into();
            }
        }
        self.read_conflict_ranges.insert(begin, end);
    }

    /// The size of the commit so far, where ranges that were read twice may count twice.
    pub fn approximate_size(&self) -> usize {
        self.write_size() + self.reads.size()
    }

    /// Fails if `bytes` more are sure to take the transaction past its limit.
    #[inline]
    pub fn check_capacity(&self, bytes: usize) -> Result<()> {
        check_size(self.write_size() + self.reads.merged_size() + bytes)
    }

    /// What to send, unless nothing was written, and the reads that it depends on.
    pub fn into_commit(self) -> Result<Option<(Commit, ReadSet)>> {
        if self.write_size() == 0 {
            return Ok(None);
        }
        let read_conflicts = self.reads.merged();
        let read_size = size::conflicts(read_conflicts.len(), read_conflicts.byte_len());
        check_size(self.write_size() + read_size)?;

        let (count, bytes) = self.points.extent();
        let mut mutations =
            Mutations::with_capacity(count + self.deferred.len(), bytes + self.deferred.byte_len());
        for (begin, end) in self.cleared.iter() {
            mutations.push(Op::ClearRange, begin, end);
        }
        self.points.append_to(&mut mutations);
        for write in self.stamped.values().chain([&self.deferred]).flat_map(Mutations::iter) {
            mutations.push(write.op, write.key, write.param);
        }
        let write_conflicts = self.write_conflicts.iter().collect();
        let commit = Commit { mutations, read_conflicts, write_conflicts, ..Commit::default() };
        Ok(Some((commit, self.reads)))
    }

    #[inline]
    fn write_size(&self) -> usize {
        self.points.size()
            + self.stamped_and_deferred_size
            + size::range_clears(self.cleared.len(), self.cleared.byte_len())
            + size::conflicts(self.write_conflicts.len(), self.write_conflicts.byte_len())
    }

    fn atomic(&mut self, atomic: Atomic, key: &[u8], operand: &[u8]) {
        let known = match self.points.get(key) {
            Some(point) => point.known_value(),
            None => self.cleared.contains(key).then_some(None),
        };
        match known.map(|old| atomic.apply(old, operand)) {
            Some(Some(value)) => self.points.replace(Op::Set, key, &value),
            Some(None) => self.points.replace(Op::Clear, key, &[]),
            None => self.points.push_atomic(atomic, key, operand),
        }
    }

    fn clear_range(&mut self, begin: &[u8], end: &[u8]) {
        self.points.discard(begin, end);
        if !self.stamped.is_empty() {
            for (_, writes) in self.stamped.extract_if(begin.to_vec()..end.to_vec(), |_, _| true) {
                self.stamped_and_deferred_size -= writes.iter().map(size::write).sum::<usize>();
            }
        }
        self.unreadable.remove(begin, end);
        self.cleared.insert(begin, end);
    }

    fn set_stamped_key(&mut self, mutation: Mutation<'_>, read_version: u64) {
        let (key, offset) = split_stamp_offset(mutation.key).expect("the write is valid");
        let stamped = |stamp: Versionstamp| {
            let mut key = key.to_vec();
            key[offset..][..stamp.len()].copy_from_slice(&stamp);
            key
        };
        let mut first_stamp = Versionstamp::default();
        first_stamp[..8].copy_from_slice(&read_version.to_be_bytes());
        let (lowest, end) = (stamped(first_stamp), successor(&stamped([0xff; _])));
        self.unreadable.insert(&lowest, &end);
        self.known_empty_ranges.remove(&lowest, &end);
        self.stamped_and_deferred_size += size::write(mutation);
        self.stamped.entry(lowest).or_default().push(mutation.op, mutation.key, mutation.param);
    }
}

fn apply_all<'a, 'b>(
    atomics: impl Iterator<Item = (Atomic, &'b [u8])>,
    stored: Option<&'a [u8]>,
) -> Option<Cow<'a, [u8]>> {
    atomics.fold(stored.map(Cow::Borrowed), |value, (atomic, operand)| {
        atomic.apply(value.as_deref(), operand).map(Cow::Owned)
    })
}

#[inline]
fn check_size(bytes: usize) -> Result<()> {
    let limit = limits::TRANSACTION_BYTES;
    if bytes <= limit {
        return Ok(());
    }
    let message = format!("a transaction of {bytes} bytes exceeds the limit of {limit}");
    Err(Error::coded(code::TRANSACTION_TOO_LARGE, message))
}

fn unreadable_error() -> Error {
    let message = "a transaction cannot read what depends on its own versionstamp";
    Error::coded(code::ACCESSED_UNREADABLE, message)
}
