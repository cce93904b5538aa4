//! Buffered writes to single keys.
//!
//! Most transactions only look up single keys, so writes go into an arena behind a hash table. An
//! ordered index is updated lazily, for range queries.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hasher};
use std::ops::Bound::{Excluded, Included};

use hashbrown::{DefaultHashBuilder, HashTable};

use super::size;
use super::sort::sort_indexes_by_key;
use crate::limits;
use crate::limits::get_key_conflict_bytes;
use crate::mutation::{Atomic, Mutations, Op};

/// Overwritten writes are dropped from memory once it reaches this size.
const COMPACT_AT_BYTES: usize = 2 * limits::TRANSACTION_BYTES;

/// For this many ranges, a pass over the keys is cheaper than putting all of them in order.
const MAX_LINEAR_SCANS: u32 = 8;

#[derive(Default)]
pub(super) struct PointWrites {
    arena: Vec<u8>,
    entries: Vec<Entry>,
    hasher: DefaultHashBuilder,
    /// The positions of the entries that no range clear has discarded.
    live: HashTable<u32>,
    /// Each of the first `sorted_len` entries that is live is in one of these two.
    ordered: BTreeMap<Box<[u8]>, u32>,
    unsorted_entries: Vec<u32>,
    sorted_len: usize,
    range_query_count: u32,
    size: usize,
}

/// The coalesced writes to one key.
struct Entry {
    /// Of the key, so that the table grows without reading keys.
    hash: u64,
    key: Span,
    first: (Op, Span),
    /// Atomics that could not be folded into `first`, which is then an atomic or a stamped value.
    later_writes: Vec<(Op, Span)>,
}

#[derive(Clone, Copy)]
struct Span {
    start: u32,
    len: u32,
}

impl Span {
    #[inline]
    fn store(arena: &mut Vec<u8>, bytes: &[u8]) -> Self {
        let start = arena.len() as u32;
        arena.extend_from_slice(bytes);
        Self { start, len: bytes.len() as u32 }
    }

    #[inline]
    fn slice_of(self, arena: &[u8]) -> &[u8] {
        &arena[self.start as usize..][..self.len as usize]
    }
}

impl Entry {
    fn writes(&self) -> impl Iterator<Item = &(Op, Span)> {
        std::iter::once(&self.first).chain(&self.later_writes)
    }

    fn size(&self) -> usize {
        let key = self.key.len as usize;
        let writes = self.writes().map(|(_, param)| size::mutation(key + param.len as usize));
        get_key_conflict_bytes(key) + writes.sum::<usize>()
    }
}

/// What the transaction has written to one key.
#[derive(Clone, Copy)]
pub(super) struct Point<'a> {
    arena: &'a [u8],
    entry: &'a Entry,
}

impl<'a> Point<'a> {
    pub fn key(self) -> &'a [u8] {
        self.entry.key.slice_of(self.arena)
    }

    /// The value, unless it depends on the stored one or on the versionstamp.
    pub fn known_value(self) -> Option<Option<&'a [u8]>> {
        match self.entry.first {
            (Op::Set, value) => Some(Some(value.slice_of(self.arena))),
            (Op::Clear, _) => Some(None),
            _ => None,
        }
    }

    pub fn atomics(self) -> impl Iterator<Item = (Atomic, &'a [u8])> {
        self.entry.writes().filter_map(move |&(op, operand)| match op {
            Op::Atomic(atomic) => Some((atomic, operand.slice_of(self.arena))),
            _ => None,
        })
    }
}

impl PointWrites {
    pub fn is_empty(&self) -> bool {
        self.live.is_empty()
    }

    /// What these writes count toward the transaction's size.
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<Point<'_>> {
        if self.is_empty() {
            return None;
        }
        self.find(self.hash(key), key).map(|position| self.point(position))
    }

    /// Makes `op` the only write to `key`.
    #[inline]
    pub fn replace(&mut self, op: Op, key: &[u8], param: &[u8]) {
        self.compact_if_wasteful();
        let hash = self.hash(key);
        let first = (op, Span::store(&mut self.arena, param));
        self.size += get_key_conflict_bytes(key.len()) + size::mutation(key.len() + param.len());
        if let Some(position) = self.find(hash, key) {
            let entry = &mut self.entries[position as usize];
            self.size -= entry.size();
            entry.first = first;
            entry.later_writes.clear();
            return;
        }
        let position = self.entries.len() as u32;
        self.entries.push(Entry {
            hash,
            key: Span::store(&mut self.arena, key),
            first,
            later_writes: vec![],
        });
        self.live.insert_unique(hash, position, |&other| self.entries[other as usize].hash);
    }

    /// Adds an atomic to the writes of a key whose value is not known.
    pub fn push_atomic(&mut self, atomic: Atomic, key: &[u8], operand: &[u8]) {
        self.compact_if_wasteful();
        let op = Op::Atomic(atomic);
        let Some(position) = self.find(self.hash(key), key) else {
            return self.replace(op, key, operand);
        };
        let entry = &mut self.entries[position as usize];
        let (last_op, last) = entry.later_writes.last_mut().unwrap_or(&mut entry.first);
        let associative = match atomic {
            Atomic::CompareAndClear => false,
            Atomic::ByteMin | Atomic::ByteMax | Atomic::AppendIfFits => true,
            _ => last.len as usize == operand.len(),
        };
        if *last_op == op
            && associative
            && let Some(merged) = atomic.apply(Some(last.slice_of(&self.arena)), operand)
        {
            self.size = self.size + merged.len() - last.len as usize;
            *last = Span::store(&mut self.arena, &merged);
        } else {
            self.size += size::mutation(key.len() + operand.len());
            entry.later_writes.push((op, Span::store(&mut self.arena, operand)));
        }
    }

    /// The written keys in a range that is not inverted, ascending.
    pub fn range<'a>(
        &'a mut self,
        begin: &[u8],
        end: &[u8],
    ) -> impl DoubleEndedIterator<Item = Point<'a>> + Clone + use<'a> {
        self.update_sorted_index(begin, end);
        let this = &*self;
        let positions = this.ordered.range::<[u8], _>((Included(begin), Excluded(end)));
        positions.map(|(_, &position)| this.point(position))
    }

    pub fn discard(&mut self, begin: &[u8], end: &[u8]) {
        self.update_sorted_index(begin, end);
        for (_, position) in self.ordered.extract_if(Box::from(begin)..end.into(), |_, _| true) {
            let entry = &self.entries[position as usize];
            self.size -= entry.size();
            let found = self.live.find_entry(entry.hash, |&other| other == position);
            found.expect("ordered entries are live").remove();
        }
    }

    /// The number of keys, and at least the bytes in their writes.
    pub fn extent(&self) -> (usize, usize) {
        (self.live.len(), self.arena.len().min(self.size))
    }

    /// Appends all writes in key order.
    pub fn append_to(&self, mutations: &mut Mutations) {
        // Unless some were discarded, the entries can be read in the order that they lie in memory.
        let points: Vec<_> = if self.live.len() == self.entries.len() {
            self.entries.iter().map(|entry| Point { arena: &self.arena, entry }).collect()
        } else {
            self.live.iter().map(|&position| self.point(position)).collect()
        };
        for index in sort_indexes_by_key(points.len(), |index| points[index].key()) {
            let point = points[index];
            for &(op, param) in point.entry.writes() {
                mutations.push(op, point.key(), param.slice_of(&self.arena));
            }
        }
    }

    /// Reserves capacity for `count` writes of `bytes` in all, and initially for a small
    /// transaction.
    #[inline]
    pub fn reserve(&mut self, mut count: usize, mut bytes: usize) {
        if self.entries.is_empty() {
            (count, bytes) = (count.max(14), bytes.max(512));
        }
        self.arena.reserve(bytes);
        self.entries.reserve(count);
        self.live.reserve(count, |&position| self.entries[position as usize].hash);
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key);
        hasher.finish()
    }

    #[inline]
    fn find(&self, hash: u64, key: &[u8]) -> Option<u32> {
        self.live.find(hash, |&position| self.point(position).key() == key).copied()
    }

    #[inline]
    fn point(&self, position: u32) -> Point<'_> {
        Point { arena: &self.arena, entry: &self.entries[position as usize] }
    }

    /// Puts at least the keys of a range in order.
    fn update_sorted_index(&mut self, begin: &[u8], end: &[u8]) {
        self.unsorted_entries.extend(self.sorted_len as u32..self.entries.len() as u32);
        self.sorted_len = self.entries.len();
        self.range_query_count =
            self.range_query_count.saturating_add(self.unsorted_entries.len().min(1) as u32);
        self.unsorted_entries.retain(|&position| {
            let key = self.entries[position as usize].key.slice_of(&self.arena);
            let should_index =
                self.range_query_count > MAX_LINEAR_SCANS || (begin..end).contains(&key);
            if should_index {
                self.ordered.insert(key.into(), position);
            }
            !should_index
        });
    }

    #[inline]
    fn compact_if_wasteful(&mut self) {
        if self.arena.len() + self.entries.len() * size_of::<Entry>() > COMPACT_AT_BYTES {
            self.compact();
        }
    }

    #[cold]
    fn compact(&mut self) {
        let (old_arena, old_entries) =
            (std::mem::take(&mut self.arena), std::mem::take(&mut self.entries));
        let mut keep = |span: Span| Span::store(&mut self.arena, span.slice_of(&old_arena));
        for position in &mut self.live {
            let old = &old_entries[*position as usize];
            *position = self.entries.len() as u32;
            self.entries.push(Entry {
                hash: old.hash,
                key: keep(old.key),
                first: (old.first.0, keep(old.first.1)),
                later_writes: old
                    .later_writes
                    .iter()
                    .map(|&(op, operand)| (op, keep(operand)))
                    .collect(),
            });
        }
        self.ordered.clear();
        self.unsorted_entries.clear();
        self.sorted_len = 0;
    }
}
