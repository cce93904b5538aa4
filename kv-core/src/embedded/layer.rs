//! The results of reading one layer of the LSM tree, which is a memtable or an SSTable.

use bytes::Bytes;

/// `Some(Some(_))` is a value, `Some(None)` a tombstone, and `None` a key that the layer lacks.
pub type LookupResult<V = Bytes> = Option<Option<V>>;

/// Whether a layer's range tombstones cover the keys from a scan's position up to `edge`.
pub struct TombstoneSpan {
    pub is_cleared: bool,
    pub edge: Option<Vec<u8>>,
}

impl TombstoneSpan {
    pub fn new(is_cleared: bool, edge: Option<&[u8]>) -> Self {
        Self { is_cleared, edge: edge.map(<[u8]>::to_vec) }
    }
}
