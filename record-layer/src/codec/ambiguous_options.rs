//! Detects the options that CBOR cannot represent.
//!
//! serde's CBOR mapping writes `Some(x)` as `x`. If `x` is written as null, as `None` and `()` are,
//! the bytes equal those of `None`.

use serde::ser::{self, Serialize, Serializer};

type Result<T> = std::result::Result<T, ciborium::value::Error>;

/// Counts the `Some` values in `value`, at any depth, whose content is serialized as null.
pub(super) fn count_ambiguous_options(value: &impl Serialize) -> Result<usize> {
    let mut counter = Counter(0);
    value.serialize(&mut counter)?;
    Ok(counter.0)
}

/// A serializer that writes nothing. Each method returns whether its value is null in CBOR.
struct Counter(usize);

macro_rules! scalars {
    ($is_null:literal: $($method:ident($($argument:ty),*)),*) => {$(
        fn $method(self, $(_: $argument),*) -> Result<bool> {
            Ok($is_null)
        }
    )*};
}

macro_rules! start_compounds {
    ($($associated:ident: $method:ident($($argument:ty),*)),*) => {$(
        type $associated = Self;

        fn $method(self, $(_: $argument),*) -> Result<Self> {
            Ok(self)
        }
    )*};
}

impl Serializer for &mut Counter {
    type Ok = bool;
    type Error = ciborium::value::Error;

    scalars!(true: serialize_none(), serialize_unit(), serialize_unit_struct(&'static str));
    scalars! {
        false: serialize_bool(bool), serialize_char(char), serialize_f32(f32), serialize_f64(f64),
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64),
        serialize_i128(i128), serialize_u128(u128), serialize_str(&str), serialize_bytes(&[u8]),
        serialize_unit_variant(&'static str, u32, &'static str)
    }
    start_compounds! {
        SerializeSeq: serialize_seq(Option<usize>),
        SerializeTuple: serialize_tuple(usize),
        SerializeTupleStruct: serialize_tuple_struct(&'static str, usize),
        SerializeTupleVariant: serialize_tuple_variant(&'static str, u32, &'static str, usize),
        SerializeMap: serialize_map(Option<usize>),
        SerializeStruct: serialize_struct(&'static str, usize),
        SerializeStructVariant: serialize_struct_variant(&'static str, u32, &'static str, usize)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<bool> {
        let is_null = value.serialize(&mut *self)?;
        self.0 += usize::from(is_null);
        Ok(is_null)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Result<bool> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        value: &T,
    ) -> Result<bool> {
        value.serialize(self).map(|_| false)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! compounds {
    ($($compound:ident: $($method:ident($($key:ty)?)),+;)*) => {$(
        impl ser::$compound for &mut Counter {
            type Ok = bool;
            type Error = ciborium::value::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $key,)? value: &T) -> Result<()> {
                value.serialize(&mut **self).map(drop)
            })+

            fn end(self) -> Result<bool> {
                Ok(false)
            }
        }
    )*};
}
compounds! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(&'static str);
    SerializeStructVariant: serialize_field(&'static str);
}
