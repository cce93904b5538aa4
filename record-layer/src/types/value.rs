//! A value of any stored type.

use std::borrow::Cow;

use super::scalar::Scalar;
use super::stamp::Stamp;

/// The fields of a struct or a variant, by name. Those of a tuple are named `0`, `1` and so on.
pub type Fields<'a> = Vec<(Cow<'a, str>, Value<'a>)>;

/// A record or a part of one. It may borrow its text from what it was read from.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    /// An absent optional value. One that is present is written as itself.
    None,
    /// A present optional value that is optional in turn, as in `Option<Option<T>>`.
    Some(Box<Value<'a>>),
    /// A `bool`.
    Bool(bool),
    /// An integer of any width.
    Integer(i128),
    /// A `u128` above `i128::MAX`.
    Huge(u128),
    /// An `f32`.
    F32(f32),
    /// An `f64`.
    F64(f64),
    /// A string or a `char`.
    Text(Cow<'a, str>),
    /// A byte string.
    Bytes(Cow<'a, [u8]>),
    /// A self-describing value, as CBOR.
    Cbor(Cow<'a, [u8]>),
    /// A UUID.
    Uuid([u8; 16]),
    /// A key in commit order.
    Stamp(Stamp),
    /// An instant, in nanoseconds since the Unix epoch.
    Timestamp(i128),
    /// A day, in days since 1970-01-01.
    Date(i128),
    /// A time of day, in nanoseconds since midnight.
    Time(i128),
    /// A date and time in no zone, in nanoseconds since 1970-01-01T00:00.
    DateTime(i128),
    /// A length of time, in nanoseconds.
    Duration(i128),
    /// A decimal's digits, and how many of them follow the point.
    Decimal(i128, u8),
    /// A list, an array or a set.
    List(Vec<Value<'a>>),
    /// A map's keys and values.
    Map(Vec<(Value<'a>, Value<'a>)>),
    /// A record, a struct or a tuple. For writing, fields may come in any order, and optional ones
    /// may be left out.
    Struct(Fields<'a>),
    /// An enum's variant and its fields.
    Variant(Cow<'a, str>, Fields<'a>),
}

impl<'a> Value<'a> {
    /// A struct of these fields.
    pub fn from_fields(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Struct(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }

    /// The fields of a struct or a variant. Other values have none.
    pub fn fields(&self) -> &[(Cow<'a, str>, Self)] {
        match self {
            Self::Struct(fields) | Self::Variant(_, fields) => fields,
            _ => &[],
        }
    }

    /// The field called `name`.
    pub fn field(&self, name: &str) -> Option<&Self> {
        self.fields().iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    /// The same value, borrowing nothing.
    pub fn into_owned(self) -> Value<'static> {
        fn own<T: ToOwned + ?Sized>(part: Cow<'_, T>) -> Cow<'static, T> {
            Cow::Owned(part.into_owned())
        }
        // Unoptimised, `collect` takes so much stack that a deep value would overflow it.
        fn map<T, U>(items: Vec<T>, convert: fn(T) -> U) -> Vec<U> {
            let mut converted = Vec::with_capacity(items.len());
            for item in items {
                converted.push(convert(item));
            }
            converted
        }
        let own_fields =
            |fields: Fields<'_>| map(fields, |(name, value)| (own(name), value.into_owned()));
        match self {
            Self::None => Value::None,
            Self::Some(inner) => Value::Some(Box::new(inner.into_owned())),
            Self::Bool(value) => Value::Bool(value),
            Self::Integer(value) => Value::Integer(value),
            Self::Huge(value) => Value::Huge(value),
            Self::F32(value) => Value::F32(value),
            Self::F64(value) => Value::F64(value),
            Self::Text(text) => Value::Text(own(text)),
            Self::Bytes(bytes) => Value::Bytes(own(bytes)),
            Self::Cbor(bytes) => Value::Cbor(own(bytes)),
            Self::Uuid(id) => Value::Uuid(id),
            Self::Stamp(stamp) => Value::Stamp(stamp),
            Self::Timestamp(nanos) => Value::Timestamp(nanos),
            Self::Date(days) => Value::Date(days),
            Self::Time(nanos) => Value::Time(nanos),
            Self::DateTime(nanos) => Value::DateTime(nanos),
            Self::Duration(nanos) => Value::Duration(nanos),
            Self::Decimal(digits, scale) => Value::Decimal(digits, scale),
            Self::List(items) => Value::List(map(items, Self::into_owned)),
            Self::Map(entries) => {
                Value::Map(map(entries, |(key, value)| (key.into_owned(), value.into_owned())))
            }
            Self::Struct(fields) => Value::Struct(own_fields(fields)),
            Self::Variant(name, fields) => Value::Variant(own(name), own_fields(fields)),
        }
    }

    /// The value of type `scalar` that is stored as `number`.
    #[inline]
    pub(crate) fn from_integer(scalar: Scalar, number: i128) -> Self {
        match scalar {
            Scalar::Timestamp => Self::Timestamp(number),
            Scalar::Date => Self::Date(number),
            Scalar::Time => Self::Time(number),
            Scalar::DateTime => Self::DateTime(number),
            Scalar::Duration => Self::Duration(number),
            Scalar::Decimal => Self::Decimal(number, 0),
            _ => Self::Integer(number),
        }
    }

    /// The number that an integer, a date, a time or a duration is stored as.
    #[inline]
    pub(crate) fn to_integer(&self) -> Option<i128> {
        match *self {
            Self::Integer(number)
            | Self::Timestamp(number)
            | Self::Date(number)
            | Self::Time(number)
            | Self::DateTime(number)
            | Self::Duration(number) => Some(number),
            _ => None,
        }
    }

    /// The value as text, for messages and plans.
    pub(crate) fn to_literal(&self) -> String {
        match self {
            _ if let Some(number) = self.to_integer() => number.to_string(),
            Self::Bool(value) => value.to_string(),
            Self::Huge(number) => number.to_string(),
            Self::F32(number) => format!("{number:?}"),
            Self::F64(number) => format!("{number:?}"),
            Self::Text(text) => format!("{text:?}"),
            Self::Bytes(bytes) | Self::Cbor(bytes) => format!("b\"{}\"", bytes.escape_ascii()),
            Self::Uuid(id) => format!("{:032x}", u128::from_be_bytes(*id)),
            Self::Stamp(stamp) => stamp.to_string(),
            &Self::Decimal(digits, scale) => {
                let sign = if digits < 0 { "-" } else { "" };
                let digits = format!("{:01$}", digits.unsigned_abs(), usize::from(scale) + 1);
                let (whole, fraction) = digits.split_at(digits.len() - usize::from(scale));
                format!("{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" })
            }
            _ => format!("{self:?}"),
        }
    }
}

macro_rules! from {
    ($($variant:ident: $($source:ty),+;)*) => {$($(
        impl<'a> From<$source> for Value<'a> {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )+)*};
}
from! {
    Bool: bool;
    Integer: u8, u16, u32, u64, i8, i16, i32, i64, i128;
    F32: f32;
    F64: f64;
    Text: &'a str, String;
    Bytes: &'a [u8], Vec<u8>;
    Stamp: Stamp;
}

impl From<u128> for Value<'_> {
    fn from(value: u128) -> Self {
        value.try_into().map_or(Self::Huge(value), Self::Integer)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::None, Into::into)
    }
}
