//! One row's use of a key, in a fixed-size form that an external sort groups by key.

pub(super) const KEY_USAGE_BYTES: usize = 20;

/// What a key is to a row. The numbers are positions of indexes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum KeyRole {
    Primary,
    /// The row's entry in a unique index.
    Unique(u8),
    /// The record that the row refers to.
    Target(u8),
    /// The stored record that has the row's unique value, and so must be replaced too.
    Holder(u8),
}

/// One row's use of a key, of which 80 bits of a hash are kept.
#[derive(Clone, Copy)]
pub(super) struct KeyUsage {
    pub hash: [u8; 10],
    pub role: KeyRole,
    pub number: u64,
}

impl KeyUsage {
    /// Encodes the usage so that its bytes sort by hash, role and number.
    pub fn to_bytes(self) -> [u8; KEY_USAGE_BYTES] {
        let mut bytes = [0; KEY_USAGE_BYTES];
        bytes[..10].copy_from_slice(&self.hash);
        bytes[10..12].copy_from_slice(&match self.role {
            KeyRole::Primary => [0, 0],
            KeyRole::Unique(position) => [1, position],
            KeyRole::Target(position) => [2, position],
            KeyRole::Holder(position) => [3, position],
        });
        bytes[12..].copy_from_slice(&self.number.to_be_bytes());
        bytes
    }

    pub fn from_bytes(bytes: [u8; KEY_USAGE_BYTES]) -> Self {
        let [hash @ .., tag, position, _, _, _, _, _, _, _, _] = bytes;
        let [_, _, _, _, _, _, _, _, _, _, _, _, number @ ..] = bytes;
        let role = match tag {
            0 => KeyRole::Primary,
            1 => KeyRole::Unique(position),
            2 => KeyRole::Target(position),
            _ => KeyRole::Holder(position),
        };
        Self { hash, role, number: u64::from_be_bytes(number) }
    }
}
