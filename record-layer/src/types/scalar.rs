//! Scalar types, and the arithmetic of decimals.

use serde::{Deserialize, Serialize};

/// The most digits that a decimal has after its point.
pub(crate) const DECIMAL_DIGITS: u8 = 28;

/// A type that contains no other.
// Catalogs store a variant's name, and in format 1 its position. A new one goes last and is encoded
// like `Bytes`, which is how earlier releases read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "most are named for their Rust type")]
pub enum Scalar {
    Bool,
    U8,
    U16,
    U32,
    U64,
    U128,
    I8,
    I16,
    I32,
    I64,
    I128,
    F32,
    F64,
    Char,
    String,
    Bytes,
    /// Sixteen bytes.
    Uuid,
    /// A [`Stamp`](crate::Stamp): sixteen bytes.
    Stamp,
    /// An instant, as an `i128` of nanoseconds since the Unix epoch.
    Timestamp,
    /// A day, as an `i128` of days since 1970-01-01.
    Date,
    /// A time of day, as an `i128` of nanoseconds since midnight.
    Time,
    /// A date and time in no zone, as an `i128` of nanoseconds since 1970-01-01T00:00.
    DateTime,
    /// A length of time, as an `i128` of nanoseconds.
    Duration,
    /// An `i128` of digits, and a `u8` that says how many of them, up to 28, follow the point.
    Decimal,
    /// CBOR, stored like `Bytes`.
    SelfDescribing,
}

impl Scalar {
    /// For an integer type, whether it is signed and how many bits it has.
    pub(crate) fn get_integer_layout(self) -> Option<(bool, u32)> {
        Some(match self {
            Self::U8 => (false, 8),
            Self::U16 => (false, 16),
            Self::U32 => (false, 32),
            Self::U64 => (false, 64),
            Self::U128 => (false, 128),
            Self::I8 => (true, 8),
            Self::I16 => (true, 16),
            Self::I32 => (true, 32),
            Self::I64 => (true, 64),
            Self::I128 => (true, 128),
            _ => return None,
        })
    }

    /// Whether `wider` holds every value of this type.
    pub(crate) fn widens_to(self, wider: Self) -> bool {
        match (self.get_integer_layout(), wider.get_integer_layout()) {
            (Some((signed, bits)), Some((to_signed, to_bits))) if self != wider => {
                bits < to_bits && (to_signed || !signed)
            }
            _ => self == wider,
        }
    }
}

impl std::fmt::Display for Scalar {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = format!("{self:?}");
        let is_primitive = matches!(self, Self::Bool | Self::F32 | Self::F64 | Self::Char);
        f.write_str(&if is_primitive || self.get_integer_layout().is_some() {
            name.to_lowercase()
        } else {
            name
        })
    }
}

/// A decimal as its floor and the rest in units of 10^-28, which sort and add as it does.
pub(crate) fn split_decimal(digits: i128, scale: u8) -> (i128, i128) {
    let unit = 10_i128.pow(scale.into());
    let rest = digits.rem_euclid(unit) * 10_i128.pow((DECIMAL_DIGITS - scale).into());
    (digits.div_euclid(unit), rest)
}

/// The digits and scale of the shortest decimal that splits into `floor` and `rest`, if they fit.
pub(crate) fn join_decimal(floor: i128, mut rest: i128) -> Option<(i128, u8)> {
    let mut scale = DECIMAL_DIGITS;
    while scale > 0 && rest % 10 == 0 {
        (rest, scale) = (rest / 10, scale - 1);
    }
    Some((floor.checked_mul(10_i128.pow(scale.into()))?.checked_add(rest)?, scale))
}
