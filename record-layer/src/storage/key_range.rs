//! The part of a scan that remains.

use serde::{Deserialize, Serialize};

/// The positions between two boundaries.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KeyRange {
    pub begin: Vec<u8>,
    pub end: Option<Vec<u8>>,
}

impl KeyRange {
    /// The remainder of this range once a scan has reached `boundary`.
    pub fn resume_from(self, boundary: Vec<u8>, reverse: bool) -> Self {
        if reverse {
            Self { end: Some(boundary), ..self }
        } else {
            Self { begin: boundary, ..self }
        }
    }

    /// The boundary at which a scan of this range starts.
    pub fn get_start(&self, is_reversed: bool) -> &[u8] {
        if is_reversed { self.end() } else { &self.begin }
    }

    pub fn contains(&self, position: &[u8]) -> bool {
        *self.begin <= *position && self.end.as_deref().is_none_or(|end| position < end)
    }

    pub fn is_unbounded(&self) -> bool {
        self.begin.is_empty() && self.end.is_none()
    }

    /// The boundary above every position. A forged one goes no higher than the true end: after a
    /// string, `0xFF` would reach the keys of longer strings.
    pub fn end(&self) -> &[u8] {
        self.end.as_deref().unwrap_or(&[0xFF]).min(&[0xFF])
    }
}
