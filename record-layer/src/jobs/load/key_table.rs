//! A hash table of the record keys and unique values of a load, within a memory budget.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::yield_periodically;
use crate::error::Result;
use crate::storage::spill::SpillVec;

const MIN_SLOT_COUNT: u64 = 64;

/// What [`KeyTable`] holds for a record key or a unique value. It is zero until first updated.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct KeyState {
    /// One more than the index of the last row with this key.
    row_number: u64,
    /// The rows that wait for this record key, or that hold this unique value.
    pub row_count: u64,
}

impl KeyState {
    pub fn get_row(self) -> Option<u64> {
        self.row_number.checked_sub(1)
    }

    pub fn set_row(&mut self, row_index: u64) {
        self.row_number = row_index + 1;
    }
}

/// The 127 bits of a hash that identify a key. It is never zero, which marks an empty slot.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub(super) struct KeyHash(u128);

impl KeyHash {
    pub fn new(key: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_128(key) | 1 << 127)
    }
}

#[derive(Clone, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Slot {
    hash: KeyHash,
    state: KeyState,
}

/// A hash table with linear probing, at most half full.
pub(super) struct KeyTable {
    slots: SpillVec<Slot>,
    key_count: u64,
    memory_bytes: usize,
}

impl KeyTable {
    pub fn new(memory_bytes: usize) -> Self {
        Self { slots: SpillVec::new(memory_bytes), key_count: 0, memory_bytes }
    }

    /// Reserves capacity for `additional` keys. It must precede the calls that use them.
    pub async fn reserve(&mut self, additional: usize) -> Result<()> {
        let slot_count = (2 * (self.key_count + additional as u64)).max(MIN_SLOT_COUNT);
        if slot_count <= self.slots.len() {
            return Ok(());
        }
        let grown = SpillVec::create_zeroed(slot_count.next_power_of_two(), self.memory_bytes)?;
        let mut old_slots = std::mem::replace(&mut self.slots, grown);
        while let Some(slot) = old_slots.pop()? {
            yield_periodically(old_slots.len()).await;
            if slot.hash != KeyHash::new_zeroed() {
                let (index, _) = self.find_slot(slot.hash)?;
                self.slots.set(index, &slot)?;
            }
        }
        Ok(())
    }

    pub fn get(&mut self, hash: KeyHash) -> Result<KeyState> {
        Ok(self.find_slot(hash)?.1.state)
    }

    /// Applies `change` to the state of `hash`, and returns the state before it.
    pub fn update(
        &mut self,
        hash: KeyHash,
        change: impl FnOnce(&mut KeyState),
    ) -> Result<KeyState> {
        let (index, slot) = self.find_slot(hash)?;
        self.key_count += u64::from(slot.hash != hash);
        let mut state = slot.state;
        change(&mut state);
        self.slots.set(index, &Slot { hash, state })?;
        Ok(slot.state)
    }

    /// The slot of `hash`, or else the empty slot where it belongs.
    fn find_slot(&mut self, hash: KeyHash) -> Result<(u64, Slot)> {
        let mut index = hash.0 as u64;
        loop {
            index %= self.slots.len();
            let slot = self.slots.get(index)?;
            if slot.hash == hash || slot.hash == KeyHash::new_zeroed() {
                return Ok((index, slot));
            }
            index += 1;
        }
    }
}
