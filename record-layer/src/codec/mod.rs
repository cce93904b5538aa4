//! Values to and from bytes: as the fields of a row, and as the elements of a key. There is no I/O.

pub(crate) mod ambiguous_options;
pub(crate) mod decode_value;
pub(crate) mod encode_value;
pub(crate) mod key;
pub(crate) mod key_bounds;
pub(crate) mod row;
pub(crate) mod scalar;
pub(crate) mod skip;
pub(crate) mod tagged;
#[cfg(feature = "jiff")]
pub(crate) mod time_zone;
pub(crate) mod transcode;
pub(crate) mod unknown_fields;
