//! What the macros' output needs beyond the public interface. None of it is for use by hand.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::catalog::condition::Condition;
use crate::catalog::index_spec::{IndexKind, IndexSpec};
use crate::codec::row::{Decoder, Encoder};
use crate::error::Result;
use crate::expression::key::ColumnSpec;
use crate::field::key::{Column, KeyField, OrderedKey, TextKey};
use crate::field::key_part::KeyPart;
use crate::field::shape_builder::ShapeBuilder;
use crate::types::descriptor::{Node, NodeId};
use crate::types::scalar::Scalar;

pub use record_derive::DeriveRecord;

/// Lets an impl name a type in a bound, where a private one is allowed.
pub trait Identity {
    /// `Self`.
    type Type;

    /// `self`.
    fn into_type(self) -> Self::Type;
}

impl<T> Identity for T {
    type Type = T;

    #[inline]
    fn into_type(self) -> T {
        self
    }
}

/// A key type inside any number of `Option`s, as the end of a path can be.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an index column",
    label = "not a key type",
    note = "index a collection with `each(..)`, and a struct by one of its fields"
)]
pub trait NestedColumn {
    /// The type with one `Option` at most.
    type Column: Column;
}

#[diagnostic::do_not_recommend]
impl<K: KeyField> NestedColumn for K {
    type Column = K;
}

#[diagnostic::do_not_recommend]
impl<T: NestedColumn> NestedColumn for Option<T> {
    type Column = Option<<T::Column as Column>::Value>;
}

/// What a path finds at a `#[field(self_describing)]` field. It is no key and has no fields.
#[derive(Debug)]
pub enum SelfDescribingValue {}

/// `Field`'s methods for a `#[field(self_describing)]` field.
///
/// `OPTIONAL` keeps an `Option` outside the CBOR, so that the field can be added to stored records.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored as a self-describing field",
    note = "a self-describing field needs serde's `Serialize` and `Deserialize`"
)]
#[allow(missing_docs, reason = "the methods are those of `Field`")]
pub trait SelfDescribing<const OPTIONAL: bool>: Sized {
    fn shape(shapes: &mut ShapeBuilder) -> Node {
        let cbor = Node::Scalar(Scalar::SelfDescribing);
        if OPTIONAL { Node::Option(shapes.add(cbor)) } else { cbor }
    }

    fn node(shapes: &mut ShapeBuilder) -> NodeId {
        let node = Self::shape(shapes);
        shapes.add(node)
    }

    fn encode(&self, out: &mut Encoder) -> Result<()>;

    fn decode(input: &mut Decoder<'_>) -> Result<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> SelfDescribing<false> for T {
    fn encode(&self, out: &mut Encoder) -> Result<()> {
        out.self_describing(self)
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self> {
        input.self_describing()
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> SelfDescribing<true> for Option<T> {
    fn encode(&self, out: &mut Encoder) -> Result<()> {
        out.put(self.is_some());
        self.as_ref().map_or(Ok(()), |value| out.self_describing(value))
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self> {
        input.take::<bool>()?.then(|| input.self_describing()).transpose()
    }
}

/// Builds a definition from constants, which compile faster than nested vectors. A column is its
/// path, and whether it is `each`, `desc`, `lowercase` and `casefold`.
pub fn index_spec(
    kind: IndexKind,
    columns: &[(&[&'static str], [bool; 4])],
    when: &[Condition<&'static str>],
    covering: &[&'static str],
) -> IndexSpec<&'static str> {
    let columns = columns.iter().map(|&(path, [each, desc, lowercase, casefold])| ColumnSpec {
        path: path.into(),
        each,
        desc,
        lowercase,
        casefold,
    });
    IndexSpec { kind, columns: columns.collect(), when: when.into(), covering: covering.into() }
}

/// A copy of `part`. Compiles if `K` can be part of a key.
#[inline]
pub fn clone_key<K: KeyPart>(part: &K) -> K {
    part.clone_part()
}

/// Compiles if `C` can be a column.
pub fn assert_column<C: Column>() {}

/// Compiles if `C` can be a column with `desc`, `min` or `max`.
pub fn assert_ordered<C: Column<Value: OrderedKey>>() {}

/// Compiles if `C` can be a column with `casefold`, `lowercase` or `text`.
pub fn assert_text<C: Column<Value: TextKey>>() {}

/// Compiles if `K` is `Key`, the key of `Target`.
pub fn assert_reference<K: KeyOf<Target, Key>, Target, Key>() {}

/// Holds when `Self` is `Key`. `Target` is there for the message.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot refer to `{Target}`, whose key is `{Key}`",
    label = "expected `{Key}`",
    note = "a reference has the type of its target's key or an `Option` of it; a list of keys takes `each`"
)]
pub trait KeyOf<Target, Key> {}

#[diagnostic::do_not_recommend]
impl<Target, Key> KeyOf<Target, Key> for Key {}
