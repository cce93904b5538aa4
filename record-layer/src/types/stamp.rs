//! Keys in commit order.

use std::fmt;
use std::str::FromStr;

use kv_core::Versionstamp;

use crate::error::{Error, Result, error};

/// A key that `append` assigns at commit, greater than every one committed before it.
///
/// Its sixteen bytes are the store's epoch (2), which grows when the store is copied to an engine
/// that counts versions differently, the commit's versionstamp (10), and the record's index within
/// the commit (4). It prints and parses as 32 hexadecimal digits. The default is below all others.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stamp([u8; 16]);

impl Stamp {
    pub(crate) fn new(epoch: u16, version: Versionstamp, order: u32) -> Self {
        let bytes = [&epoch.to_be_bytes()[..], &version, &order.to_be_bytes()].concat();
        Self(bytes.try_into().expect("2 + 10 + 4 bytes"))
    }

    /// The stamp with these bytes.
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(bytes)
    }

    /// The bytes, which sort as the stamp does.
    pub fn to_bytes(self) -> [u8; 16] {
        self.0
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stamp({self})")
    }
}

impl FromStr for Stamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match u128::from_str_radix(text, 16) {
            Ok(number) if text.len() == 32 => Ok(Self(number.to_be_bytes())),
            _ => Err(error!(InvalidInput, "{text:?} is not a stamp of 32 hexadecimal digits")),
        }
    }
}

serde_as_text!(Stamp);
