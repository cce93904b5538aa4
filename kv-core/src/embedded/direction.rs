//! The direction of a scan.

use std::cmp::Ordering;

use crate::keys::successor;

/// Which way a scan moves.
///
/// A *bound* is the position just below a key. A forward scan that starts there visits that key
/// first, and a reverse scan visits the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Reverse,
}

impl Direction {
    /// Compares two keys, or two bounds, in scan order.
    #[inline]
    pub fn compare(self, a: &[u8], b: &[u8]) -> Ordering {
        match self {
            Self::Forward => a.cmp(b),
            Self::Reverse => b.cmp(a),
        }
    }

    /// Whether the scan visits `key` before it reaches `bound`. `None` is never reached.
    #[inline]
    pub fn precedes(self, key: &[u8], bound: Option<&[u8]>) -> bool {
        bound.is_none_or(|bound| (key < bound) == (self == Self::Forward))
    }

    /// The bound that the scan crosses right after `key`.
    pub fn bound_after(self, key: &[u8]) -> Vec<u8> {
        match self {
            Self::Forward => successor(key),
            Self::Reverse => key.to_vec(),
        }
    }

    /// The bound that the scan crosses right before `key`.
    pub fn bound_before(self, key: &[u8]) -> Vec<u8> {
        match self {
            Self::Forward => key.to_vec(),
            Self::Reverse => successor(key),
        }
    }

    /// Converts a low and a high bound to scan order, or back.
    #[inline]
    pub fn order_bounds<T>(self, low: T, high: T) -> (T, T) {
        match self {
            Self::Forward => (low, high),
            Self::Reverse => (high, low),
        }
    }
}
