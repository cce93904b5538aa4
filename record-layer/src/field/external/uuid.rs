//! `Uuid`, which sorts by its bytes.

use uuid::Uuid;

use crate::codec::row::{Decoder, Encoder};
use crate::error::Result;
use crate::field::Field;
use crate::field::shape_builder::ShapeBuilder;
use crate::types::descriptor::Node;
use crate::types::scalar::Scalar;

impl Field for Uuid {
    fn shape(_: &mut ShapeBuilder) -> Node {
        Node::Scalar(Scalar::Uuid)
    }

    #[inline]
    fn encode(&self, out: &mut Encoder) -> Result<()> {
        out.put(self.into_bytes());
        Ok(())
    }

    #[inline]
    fn decode(input: &mut Decoder<'_>) -> Result<Self> {
        input.take().map(Self::from_bytes)
    }
}

marker!(KeyField for Uuid);
marker!(OrderedKey for Uuid);
