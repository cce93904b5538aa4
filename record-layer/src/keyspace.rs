//! The key prefixes. `docs/storage-format.md` lists them all.
//!
//! Every key is the byte `0xFD` and then a tuple. The tuple starts with a store's id, or with 0
//! for the directory of stores. Record types and indexes take their ids from one monotonic counter,
//! so none reuses the keys of one that was dropped.

use foundationdb_tuple::TuplePack;
use sha2::{Digest, Sha256};

const ROOT: u8 = 0xFD;

/// The bytes of a primary key that a conflict range distinguishes. An engine truncates a bound
/// that exceeds the key size limit with all its prefixes, which would leave an empty range.
const MAX_CONFLICT_KEY_BYTES: usize = 8192;

/// Precedes a hashed primary key. No tuple element starts with this byte.
const HASHED_KEY_MARKER: u8 = 0xFE;

/// The id of a record type or an index within its store.
pub(crate) type Id = u32;

/// What a store keeps under `(store, 0)`.
#[derive(Clone, Copy)]
enum MetadataKey {
    Catalog,
    CatalogSegments,
    Jobs,
    JobMarks,
    NextKey,
    Changes,
    ConflictRanges,
}

/// The keys of one store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StoreSubspace {
    pub store: u64,
}

impl StoreSubspace {
    /// The prefix under which each store's name leads to its id.
    pub fn get_directory_prefix() -> Vec<u8> {
        pack_key(&0)
    }

    pub fn get_directory_key(name: &str) -> Vec<u8> {
        pack_key(&(0, name))
    }

    /// Present while the database is the destination of a copy.
    pub fn get_copy_in_progress_key() -> Vec<u8> {
        pack_key(&-1)
    }

    pub fn get_prefix(self) -> Vec<u8> {
        pack_key(&self.store)
    }

    /// The records of a type, or the entries of an index.
    pub fn get_data_prefix(self, id: Id) -> Vec<u8> {
        pack_key(&(self.store, id))
    }

    /// The companion of [`Self::get_data_prefix`]: the segments of split records, or a rank's skip list.
    pub fn get_secondary_prefix(self, id: Id) -> Vec<u8> {
        pack_key(&(self.store, -i64::from(id)))
    }

    pub fn get_catalog_key(self) -> Vec<u8> {
        self.get_metadata_key(MetadataKey::Catalog, ())
    }

    pub fn get_catalog_segments_prefix(self) -> Vec<u8> {
        self.get_metadata_key(MetadataKey::CatalogSegments, ())
    }

    /// The header and the partitions of the job `id`, or of all jobs for `()`.
    pub fn get_job_prefix(self, id: impl TuplePack) -> Vec<u8> {
        self.get_metadata_key(MetadataKey::Jobs, id)
    }

    /// The keys that a job has visited, or has to revisit.
    pub fn get_visited_keys_prefix(self, id: impl TuplePack) -> Vec<u8> {
        self.get_metadata_key(MetadataKey::JobMarks, id)
    }

    /// The first generated key that nobody has reserved. It outlives a migration of the type.
    pub fn get_sequence_key(self, record_type: &str) -> Vec<u8> {
        self.get_metadata_key(MetadataKey::NextKey, record_type)
    }

    /// A counter of the writes to a watched type.
    pub fn get_change_counter_key(self, record_type: &str) -> Vec<u8> {
        self.get_metadata_key(MetadataKey::Changes, record_type)
    }

    /// A prefix where nothing is stored. Conflict ranges under it order two transactions that a
    /// conflict on real keys would order too often.
    pub fn get_conflict_prefix(self, id: Id) -> Vec<u8> {
        self.get_metadata_key(MetadataKey::ConflictRanges, id)
    }

    /// The range under [`Self::get_conflict_prefix`] that covers the primary keys from `begin` up
    /// to `end`.
    pub fn get_conflict_range(self, id: Id, begin: &[u8], end: &[u8]) -> [Vec<u8>; 2] {
        let prefix = self.get_conflict_prefix(id);
        let create_bound =
            |key: &[u8]| [&prefix, &key[..key.len().min(MAX_CONFLICT_KEY_BYTES)]].concat();
        let mut end_bound = create_bound(end);
        if end.len() > MAX_CONFLICT_KEY_BYTES {
            // Round up, past all keys that start with the truncated bound.
            while end_bound.pop_if(|byte| *byte == 0xFF).is_some() {}
            *end_bound.last_mut().expect("the prefix starts with ROOT") += 1;
        }
        [create_bound(begin), end_bound]
    }

    /// The range under [`Self::get_conflict_prefix`] that covers one primary key.
    pub fn get_record_conflict_range(self, id: Id, primary_key: &[u8]) -> [Vec<u8>; 2] {
        self.get_conflict_range(id, primary_key, &get_key_after(primary_key))
    }

    fn get_metadata_key(self, kind: MetadataKey, rest: impl TuplePack) -> Vec<u8> {
        let mut key = pack_key(&(self.store, 0, kind as u32));
        pack(&rest, &mut key);
        key
    }
}

fn pack_key(tuple: &impl TuplePack) -> Vec<u8> {
    let mut key = vec![ROOT];
    pack(tuple, &mut key);
    key
}

/// Appends tuple elements to a key.
#[inline]
pub(crate) fn pack(elements: &impl TuplePack, key: &mut Vec<u8>) {
    elements.pack_into_vec(key);
}

/// The key for a record under `prefix`, with room for a suffix of `suffix_bytes`.
///
/// A `primary_key` that does not fit is replaced by a collision-resistant hash, since users choose
/// keys. Its last 16 bytes are kept as they are, so that a commit can fill in a stamp there.
pub(crate) fn derive_key(prefix: &[u8], primary_key: &[u8], suffix_bytes: usize) -> Vec<u8> {
    let fits = prefix.len() + primary_key.len() + suffix_bytes <= kv_core::limits::KEY_BYTES;
    match primary_key.split_last_chunk::<16>() {
        Some((head, tail)) if !fits => {
            [prefix, &[HASHED_KEY_MARKER], &Sha256::digest(head), tail].concat()
        }
        _ => [prefix, primary_key].concat(),
    }
}

/// The end of the range that holds the tuple `prefix` and all that extend it.
pub(crate) fn get_range_end(prefix: &[u8]) -> Vec<u8> {
    [prefix, &[0xFF]].concat()
}

/// The key right after `key`.
pub(crate) fn get_key_after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

/// Removes the tuple `prefix` and all that extend it.
pub(crate) fn clear_prefix(prefix: &[u8], out: &mut kv_core::Mutations) {
    out.push_joined(kv_core::Op::ClearRange, &[prefix], &[prefix, &[0xFF]]);
}
