//! Numbers and strings as fields.

use super::Field;
use super::key::{IntegerKey, OrderedKey, Summable, TextKey};
use super::shape_builder::ShapeBuilder;
use crate::codec::row::{Decoder, Encoder};
use crate::error::{Result, report_corruption};
use crate::types::descriptor::Node;
use crate::types::scalar::Scalar;
use crate::types::stamp::Stamp;

macro_rules! primitive {
    (@decode $input:ident) => { $input.take() };
    (@decode $input:ident $read:ident) => { $input.$read()?.try_into().map_err(report_corruption) };
    ($type:ty: $scalar:ident $(by $read:ident)? $(, total $total:ty)? $({ $($lists:tt)* })?) => {
        impl Field for $type {
            fn shape(_: &mut ShapeBuilder) -> Node {
                Node::Scalar(Scalar::$scalar)
            }

            #[inline]
            fn encode(&self, out: &mut Encoder) -> Result<()> {
                out.put(*self);
                Ok(())
            }

            #[inline]
            fn decode(input: &mut Decoder<'_>) -> Result<Self> {
                primitive!(@decode input $($read)?)
            }

            $($($lists)*)?
        }

        key_field!([] $type);
        impl OrderedKey for $type {}
        $(
            impl IntegerKey for $type {}
            impl Summable for $type {
                type Total = $total;
            }
        )?
    };
}

primitive!(u8: U8, total u64 {
    fn list_shape(_: &mut ShapeBuilder) -> Node {
        Node::Scalar(Scalar::Bytes)
    }

    fn encode_list(items: &[Self], out: &mut Encoder) -> Result<()> {
        out.put_bytes(items);
        Ok(())
    }

    fn decode_list(input: &mut Decoder<'_>) -> Result<Vec<Self>> {
        input.take_bytes().map(Vec::from)
    }
});
primitive!(u16: U16 by take_varint, total u64);
primitive!(u32: U32 by take_varint, total u64);
primitive!(u64: U64 by take_varint, total u64);
primitive!(usize: U64, total u64);
primitive!(u128: U128, total u128);
primitive!(i8: I8, total i64);
primitive!(i16: I16 by take_signed_varint, total i64);
primitive!(i32: I32 by take_signed_varint, total i64);
primitive!(i64: I64 by take_signed_varint, total i64);
primitive!(isize: I64, total i64);
primitive!(i128: I128, total i128);
primitive!(bool: Bool);
primitive!(char: Char);
primitive!(f32: F32);
primitive!(f64: F64);

macro_rules! text {
    ($($type:ty),*) => {$(
        impl Field for $type {
            fn shape(_: &mut ShapeBuilder) -> Node {
                Node::Scalar(Scalar::String)
            }

            #[inline]
            fn encode(&self, out: &mut Encoder) -> Result<()> {
                out.put_bytes(self.as_bytes());
                Ok(())
            }

            #[inline]
            fn decode(input: &mut Decoder<'_>) -> Result<Self> {
                Ok(input.take_str()?.to_owned().into())
            }
        }

        key_field!([] $type);
        impl OrderedKey for $type {}
        impl TextKey for $type {}
    )*};
}
text!(String, Box<str>, std::sync::Arc<str>, std::borrow::Cow<'static, str>);

impl Field for Stamp {
    fn shape(_: &mut ShapeBuilder) -> Node {
        Node::Scalar(Scalar::Stamp)
    }

    fn encode(&self, out: &mut Encoder) -> Result<()> {
        out.put(self.to_bytes());
        Ok(())
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self> {
        input.take().map(Self::from_bytes)
    }
}

key_field!([] Stamp);
impl OrderedKey for Stamp {}
