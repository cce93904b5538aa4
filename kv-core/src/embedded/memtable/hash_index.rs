//! Maps a key's hash to its newest entry, with linear probing so that a lookup reads one cache
//! line.

use std::hash::{BuildHasher, RandomState};

use super::arena::{Address, Arena, Entry};
use crate::embedded::format::coding::HashedKey;
use crate::embedded::prefetch::prefetch;

const MIN_SLOT_COUNT: usize = 16;

/// Stores enough of the hash to be rehashed without reading the arena. A zero hash marks a free
/// slot.
#[derive(Clone, Copy, Default)]
struct Slot {
    hash: u32,
    newest: Address,
}

pub struct HashIndex {
    /// The length is a power of two, and the load factor at most two thirds.
    slots: Box<[Slot]>,
    used: usize,
    /// Odd and random, so that crafted keys do not cluster.
    hash_seed: u64,
}

impl Default for HashIndex {
    fn default() -> Self {
        let hash_seed = RandomState::new().hash_one(()) | 1;
        Self { slots: [Slot::default(); MIN_SLOT_COUNT].into(), used: 0, hash_seed }
    }
}

impl HashIndex {
    #[inline]
    fn short_hash(&self, hash: u64) -> u32 {
        (hash.wrapping_mul(self.hash_seed) >> 32) as u32 | 1 << 31
    }

    /// The first slot for `hash` that is free or that `matches`.
    #[inline]
    fn probe(&self, hash: u32, matches: impl Fn(Address) -> bool) -> usize {
        let mask = self.slots.len() - 1;
        let mut index = hash as usize & mask;
        loop {
            let slot = self.slots[index];
            if slot.hash == 0 || slot.hash == hash && matches(slot.newest) {
                return index;
            }
            index = (index + 1) & mask;
        }
    }

    #[inline]
    fn find(&self, arena: &Arena, key: HashedKey<'_>) -> usize {
        self.probe(self.short_hash(key.hash), |address| arena.entry(address).key == key.key)
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        prefetch(&self.slots[self.short_hash(hash) as usize & (self.slots.len() - 1)]);
    }

    #[inline]
    pub fn find_newest<'a>(&self, arena: &'a Arena, key: HashedKey<'_>) -> Option<Entry<'a>> {
        let slot = self.slots[self.find(arena, key)];
        (slot.hash != 0).then(|| arena.entry(slot.newest))
    }

    /// Stores `entry` as the newest for `key`, linked to the one that it replaces.
    #[inline]
    pub fn put(&mut self, arena: &mut Arena, key: HashedKey<'_>, entry: Entry<'_>) -> Address {
        if 3 * self.used >= 2 * self.slots.len() {
            self.grow();
        }
        let hash = self.short_hash(key.hash);
        let slot = &mut self.slots[self.find(arena, key)];
        let older = (slot.hash != 0).then_some(slot.newest);
        self.used += usize::from(older.is_none());
        *slot = Slot { hash, newest: arena.push(Entry { older, ..entry }) };
        slot.newest
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![Slot::default(); 2 * self.slots.len()].into();
        let old = std::mem::replace(&mut self.slots, larger);
        for slot in old.into_iter().filter(|slot| slot.hash != 0) {
            self.slots[self.probe(slot.hash, |_| false)] = slot;
        }
    }

    /// The memory beyond that of an empty table.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[MIN_SLOT_COUNT..])
    }
}
