//! The memtable itself, which combines an arena, two indexes and range tombstones.
//!
//! The committer adds writes before they are durable. Readers skip them, since no published
//! snapshot has their version yet.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use parking_lot::{RwLock, RwLockWriteGuard};

use super::arena::{Arena, Entry, SequenceNumber};
use super::btree::BTree;
use super::hash_index::HashIndex;
use super::range_tombstones::RangeTombstones;
use crate::embedded::cache::{Cache, MemoryCharge};
use crate::embedded::direction::Direction::Forward;
use crate::embedded::format::coding::HashedKey;
use crate::embedded::format::write_batch::Write;
use crate::embedded::layer::LookupResult;
use crate::pairs::Pairs;

/// How many writes are prefetched together, and applied under one acquisition of the lock.
const WRITE_BATCH_SIZE: usize = 32;
/// How many keys ahead a conflict check prefetches.
const PREFETCH_DISTANCE: usize = 8;

pub struct MemTable {
    /// The last version before this memtable.
    base: u64,
    pub(super) contents: RwLock<Contents>,
    /// The memory in use, readable without the lock. Zero means empty.
    bytes: AtomicUsize,
}

pub(super) struct Contents {
    pub arena: Arena,
    hash_index: HashIndex,
    pub range_tombstones: RangeTombstones,
    /// Has its own lock, since ordering keys is most of the work of a write and need not block
    /// point reads.
    pub ordered_index: RwLock<OrderedIndex>,
    is_frozen: bool,
}

pub(super) struct OrderedIndex {
    pub tree: BTree,
    charge: MemoryCharge,
}

impl Contents {
    #[inline]
    fn get<V>(
        &self,
        key: HashedKey<'_>,
        sequence: SequenceNumber,
        copy: impl FnOnce(&[u8]) -> V,
    ) -> LookupResult<V> {
        let newest = self.hash_index.find_newest(&self.arena, key);
        let cleared = self.range_tombstones.find_covering_sequence(key.key, sequence);
        match newest.and_then(|newest| self.arena.find_visible(newest, sequence)) {
            Some(entry) if Some(entry.sequence) > cleared => Some(entry.value.map(copy)),
            _ => cleared.map(|_| None),
        }
    }
}

impl MemTable {
    pub fn new(base: u64, cache: &Cache) -> Arc<Self> {
        let contents = Contents {
            arena: Arena::default(),
            hash_index: HashIndex::default(),
            range_tombstones: RangeTombstones::default(),
            ordered_index: RwLock::new(OrderedIndex {
                tree: BTree::default(),
                charge: MemoryCharge::pinned(cache, 0),
            }),
            is_frozen: false,
        };
        Arc::new(Self { base, contents: RwLock::new(contents), bytes: AtomicUsize::new(0) })
    }

    pub fn base(&self) -> u64 {
        self.base
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    #[inline]
    pub(super) fn to_sequence(&self, version: u64) -> SequenceNumber {
        version.saturating_sub(self.base).try_into().unwrap_or(SequenceNumber::MAX)
    }

    fn update_memory_usage(&self, contents: &Contents, ordered_index: &mut OrderedIndex) {
        let Contents { arena, hash_index, range_tombstones, .. } = contents;
        let bytes = arena.bytes()
            + ordered_index.tree.bytes()
            + hash_index.bytes()
            + range_tombstones.bytes();
        ordered_index.charge.set(bytes);
        self.bytes.store(bytes, Relaxed);
    }

    /// Gives each write the next version after `version`, and returns the last.
    pub fn apply<'a>(&self, mut version: u64, mut writes: impl Iterator<Item = Write<'a>>) -> u64 {
        let (mut batch, mut puts) =
            (Vec::with_capacity(WRITE_BATCH_SIZE), Vec::with_capacity(WRITE_BATCH_SIZE));
        loop {
            batch.extend(writes.by_ref().take(WRITE_BATCH_SIZE).map(|write| match write {
                Write::Put(key, _) => (write, HashedKey::new(key).hash),
                _ => (write, 0),
            }));
            if batch.is_empty() {
                return version;
            }
            let mut guard = self.contents.write();
            let Contents { arena, hash_index, range_tombstones, .. } = &mut *guard;
            batch.iter().for_each(|&(_, hash)| hash_index.prefetch(hash));
            for (write, hash) in batch.drain(..) {
                version += 1;
                let sequence = self.to_sequence(version);
                match write {
                    Write::Put(key, value) => {
                        let entry = Entry { key, value, sequence, older: None };
                        let address = hash_index.put(arena, HashedKey { key, hash }, entry);
                        puts.push((key, address, sequence));
                    }
                    Write::ClearRange(begin, end) => range_tombstones.insert(begin, end, sequence),
                    Write::NoOp => {}
                }
            }
            let contents = RwLockWriteGuard::downgrade(guard);
            let ordered_index = &mut *contents.ordered_index.write();
            puts.iter().for_each(|(key, ..)| ordered_index.tree.prefetch(key));
            for (key, address, sequence) in puts.drain(..) {
                ordered_index.tree.put(&contents.arena, key, address, sequence);
            }
            self.update_memory_usage(&contents, ordered_index);
        }
    }

    /// Records that a range held no keys at `version`, so that scans can skip it.
    ///
    /// This must be the active memtable at `version`. No read changes its result.
    pub fn insert_synthetic_tombstone(&self, begin: &[u8], end: &[u8], version: u64) {
        let (mut contents, sequence) = (self.contents.write(), self.to_sequence(version));
        if !contents.is_frozen
            && begin < end
            && !contents.range_tombstones.has_newer_overlap(begin, end, sequence)
        {
            contents.range_tombstones.insert(begin, end, sequence);
            self.update_memory_usage(&contents, &mut contents.ordered_index.write());
        }
    }

    /// Returns a copy without the writes after `version`, for readers at `version` or later.
    ///
    /// Such readers need no history, so range tombstones get sequence number 0 and entries get 1.
    pub fn copy_up_to(&self, version: u64, cache: &Cache) -> Arc<Self> {
        let (source, sequence) = (self.contents.read(), self.to_sequence(version));
        let copy = Self::new(self.base, cache);
        let mut contents = copy.contents.write();
        let Contents { arena, hash_index, range_tombstones, ordered_index, .. } = &mut *contents;
        for (begin, end) in source.range_tombstones.list_ranges_at(sequence).iter() {
            range_tombstones.insert(begin, end, 0);
        }
        source.ordered_index.read().tree.walk(&source.arena, &[], Forward, 0, |newest| {
            let key = HashedKey::new(newest.key);
            if let Some(entry) = source.arena.find_visible(newest, sequence)
                && Some(entry.sequence)
                    > source.range_tombstones.find_covering_sequence(key.key, sequence)
            {
                let address = hash_index.put(arena, key, Entry { sequence: 1, ..entry });
                ordered_index.get_mut().tree.put(arena, key.key, address, 1);
            }
            Continue::<(), ()>(())
        });
        copy.update_memory_usage(&contents, &mut contents.ordered_index.write());
        drop(contents);
        copy
    }

    /// Makes the memtable immutable, so that a flush sees consistent entries and range tombstones.
    pub fn freeze(&self) {
        self.contents.write().is_frozen = true;
    }

    #[inline]
    pub fn get(&self, key: HashedKey<'_>, version: u64) -> LookupResult {
        let contents = (self.bytes() > 0).then(|| self.contents.read())?;
        contents.get(key, self.to_sequence(version), Bytes::copy_from_slice)
    }

    /// Like [`MemTable::get`], for each key whose result is still `None`.
    pub fn get_many<V>(
        &self,
        keys: &[HashedKey<'_>],
        version: u64,
        results: &mut [LookupResult<V>],
        mut copy: impl FnMut(&[u8]) -> V,
    ) {
        if self.bytes() > 0 {
            let contents = self.contents.read();
            keys.iter().for_each(|key| contents.hash_index.prefetch(key.hash));
            for (&key, result) in keys.iter().zip(results).filter(|(_, result)| result.is_none()) {
                *result = contents.get(key, self.to_sequence(version), &mut copy);
            }
        }
    }

    pub fn is_range_cleared(&self, key: &[u8], version: u64) -> bool {
        self.contents
            .read()
            .range_tombstones
            .find_covering_sequence(key, self.to_sequence(version))
            .is_some()
    }

    pub fn list_cleared_ranges(&self) -> Pairs {
        self.contents.read().range_tombstones.list_ranges()
    }

    /// Finds a key in one of `ranges` that has a point write after `version`.
    pub fn find_key_written_after(&self, ranges: &Pairs, version: u64) -> Option<Vec<u8>> {
        let (contents, sequence) = (self.contents.read(), self.to_sequence(version));
        let Contents { arena, hash_index, ordered_index, .. } = &*contents;
        let starts: Vec<_> = ranges.iter().map(|(begin, _)| HashedKey::new(begin)).collect();
        ranges.iter().enumerate().find_map(|(index, (begin, end))| {
            starts.get(index + PREFETCH_DISTANCE).inspect(|later| hash_index.prefetch(later.hash));
            let first = if end.strip_suffix(&[0]) == Some(begin) {
                hash_index.find_newest(arena, starts[index])
            } else {
                ordered_index.read().tree.walk(arena, begin, Forward, sequence, Break)
            };
            first
                .filter(|entry| entry.sequence > sequence && entry.key < end)
                .map(|entry| entry.key.to_vec())
        })
    }

    /// Visits every key that has a point write, in order.
    pub fn for_each_key(&self, mut visit: impl FnMut(&[u8])) {
        let contents = self.contents.read();
        contents.ordered_index.read().tree.walk(&contents.arena, &[], Forward, 0, |entry| {
            visit(entry.key);
            Continue::<(), ()>(())
        });
    }
}
