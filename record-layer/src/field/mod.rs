//! What a record can hold, and how each value becomes bytes.

mod collections;
mod external;
pub(crate) mod key;
pub(crate) mod key_part;
pub(crate) mod path;
mod primitives;
pub(crate) mod shape_builder;
mod tuples;

use self::shape_builder::ShapeBuilder;
use crate::error::Result;
use crate::types::descriptor::{ListKind, Node, NodeId};

pub use self::key::{
    Arg, BytesKey, Column, Elements, IntegerKey, KeyField, OrderedKey, Summable, TextKey,
};
pub use self::key_part::{KeyPart, OptionalKeyPart};
pub use crate::codec::row::{Decoder, Encoder};
pub use crate::types::stamp::Stamp;

/// A type that a record can hold. Derive it for your own structs, newtypes and enums.
///
/// The stored bytes do not describe themselves, so each type also states its shape, which the
/// store keeps. The three methods must agree with each other. To store a foreign type as one that
/// is already a `Field`, forward all three to that type.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored in a record",
    label = "not a `Field`",
    note = "for a type of your own, add `#[derive(Field)]`",
    note = "for any other serde type, mark the field `#[field(self_describing)]`",
    note = "uuid, jiff, chrono, rust_decimal and bytes each need the record-layer feature of that name"
)]
pub trait Field: Sized + 'static {
    /// Describes what [`encode`](Self::encode) writes.
    fn shape(shapes: &mut ShapeBuilder) -> Node;

    /// Appends this value's bytes.
    fn encode(&self, out: &mut Encoder) -> Result<()>;

    /// Reads one value.
    fn decode(input: &mut Decoder<'_>) -> Result<Self>;

    // The macros call this, so that a type that is no `Field` gives one error, not two.
    #[doc(hidden)]
    fn node(shapes: &mut ShapeBuilder) -> NodeId {
        shapes.of::<Self>()
    }

    // The three list methods let `Vec<u8>` be one byte string.

    #[doc(hidden)]
    fn list_shape(shapes: &mut ShapeBuilder) -> Node {
        Node::List(shapes.of::<Self>(), ListKind::Any)
    }

    #[doc(hidden)]
    fn encode_list(items: &[Self], out: &mut Encoder) -> Result<()> {
        out.list(items.iter(), Self::encode)
    }

    #[doc(hidden)]
    fn decode_list(input: &mut Decoder<'_>) -> Result<Vec<Self>> {
        input.list(Self::decode)
    }
}
