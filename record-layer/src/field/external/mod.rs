//! Types that are converted to a simpler one for storage: those of `std`, and a file for each
//! crate that has a feature.
//!
//! Types of one meaning share a [`Scalar`](crate::types::scalar::Scalar), so a program can move
//! from one crate to another. Their ranges differ, and reading a value outside the range is an
//! error.

use super::Field;
use crate::codec::row::{Decoder, Encoder};
use crate::error::{Error, error};
use crate::types::descriptor::Domain;

/// Stores `$type` as `$stored`, with the given node and marker traits.
///
/// `encode` may reject a value with an error. `decode` returns `None` for one that is out of range.
macro_rules! convert {
    (
        $type:ty as $stored:ty, $node:expr, [$($marker:ident),*],
        encode: $encode:expr,
        decode: $decode:expr $(,)?
    ) => {
        impl $crate::field::Field for $type {
            fn shape(shapes: &mut $crate::field::shape_builder::ShapeBuilder) -> $crate::types::descriptor::Node {
                $node(shapes)
            }

            #[inline]
            fn encode(&self, out: &mut $crate::codec::row::Encoder) -> $crate::error::Result<()> {
                let encode: fn(&Self) -> $crate::error::Result<$stored> = $encode;
                $crate::field::Field::encode(&encode(self)?, out)
            }

            #[inline]
            fn decode(input: &mut $crate::codec::row::Decoder<'_>) -> $crate::error::Result<Self> {
                let decode: fn($stored) -> Option<Self> = $decode;
                decode($crate::field::Field::decode(input)?).ok_or_else(super::report_out_of_range::<Self>)
            }
        }

        $(marker!($marker for $type);)*
    };
}

macro_rules! marker {
    (Summable for $type:ty) => {
        impl $crate::field::Summable for $type {
            type Total = Self;
        }
    };
    (KeyField for $type:ty) => {
        key_field!([] $type);
    };
    ($marker:ident for $type:ty) => {
        impl $crate::field::$marker for $type {}
    };
}

/// Like `convert!`, for a key type that is one of the scalars, or the part of one within `domain`.
macro_rules! scalar {
    ($type:ty as $stored:ty, $scalar:ident $(+ $marker:ident)?, domain: $domain:expr, $($conversions:tt)*) => {
        convert! {
            $type as $stored,
            |shapes: &mut $crate::field::shape_builder::ShapeBuilder| {
                shapes.limited($crate::types::scalar::Scalar::$scalar, $domain)
            },
            [KeyField, OrderedKey $(, $marker)?],
            $($conversions)*
        }
    };
    ($type:ty as $stored:ty, $scalar:ident $(+ $marker:ident)?, $($conversions:tt)*) => {
        convert! {
            $type as $stored,
            |_| $crate::types::descriptor::Node::Scalar($crate::types::scalar::Scalar::$scalar),
            [KeyField, OrderedKey $(, $marker)?],
            $($conversions)*
        }
    };
}

#[cfg(feature = "bytes")]
mod bytes;
#[cfg(feature = "chrono")]
mod chrono;
#[cfg(feature = "jiff")]
mod jiff;
#[cfg(feature = "rust_decimal")]
mod rust_decimal;
mod standard;
#[cfg(feature = "uuid")]
mod uuid;

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// The domain of a type whose stored form starts with an `i128`.
fn between<T: Field>(least: T, greatest: T) -> Domain {
    let number = |value: T| {
        let stored = Encoder::collect(|out| value.encode(out));
        stored.and_then(|bytes| Decoder::new(&bytes).take()).expect("a type stores its own bounds")
    };
    Domain::Between(number(least), number(greatest))
}

/// Whole seconds, rounded down, and the nanoseconds after them.
fn split_nanos<Seconds: TryFrom<i128>>(nanos: i128) -> Option<(Seconds, u32)> {
    let seconds = nanos.div_euclid(NANOS_PER_SECOND).try_into().ok()?;
    Some((seconds, nanos.rem_euclid(NANOS_PER_SECOND) as u32))
}

fn join_nanos(seconds: impl Into<i128>, nanos: impl Into<i128>) -> i128 {
    seconds.into() * NANOS_PER_SECOND + nanos.into()
}

#[cold]
fn report_out_of_range<T>() -> Error {
    error!(SchemaMismatch, "a stored value does not fit in a {}", std::any::type_name::<T>())
}
