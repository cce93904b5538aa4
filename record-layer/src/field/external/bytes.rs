//! `Bytes`, which is stored like `Vec<u8>`.

use bytes::Bytes;

use crate::codec::row::{Decoder, Encoder};
use crate::error::Result;
use crate::field::Field;
use crate::field::shape_builder::ShapeBuilder;
use crate::types::descriptor::Node;

impl Field for Bytes {
    fn shape(shapes: &mut ShapeBuilder) -> Node {
        u8::list_shape(shapes)
    }

    fn encode(&self, out: &mut Encoder) -> Result<()> {
        u8::encode_list(self, out)
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self> {
        u8::decode_list(input).map(Self::from)
    }
}

marker!(KeyField for Bytes);
marker!(OrderedKey for Bytes);
marker!(BytesKey for Bytes);
