//! Describing a Rust type as a [`Shape`].

use std::any::TypeId;

use foldhash::HashMap;

use super::Field;
use crate::codec::row::{Decoder, Encoder};
use crate::error::{Error, Result};
use crate::types::descriptor::{Domain, Member, Node, NodeId, Shape};
use crate::types::scalar::Scalar;
use crate::types::value::Value;

/// Collects the [`Shape`] of a type from [`Field::shape`].
#[derive(Debug, Default)]
pub struct ShapeBuilder {
    shape: Shape,
    known: HashMap<TypeId, NodeId>,
    /// The domain of the scalar that is about to be added.
    domain: Option<Domain>,
    error: Option<Error>,
}

impl ShapeBuilder {
    /// The node of `T`, which is described once however often it is used.
    pub fn of<T: Field>(&mut self) -> NodeId {
        if let Some(&id) = self.known.get(&TypeId::of::<T>()) {
            return id;
        }
        let id = self.shape.reserve();
        self.known.insert(TypeId::of::<T>(), id);
        let node = T::shape(self);
        self.shape.fill(id, node);
        self.shape.limit(id, self.domain.take());
        id
    }

    /// Adds a node that no Rust type stands for, such as the fields of a variant.
    pub fn add(&mut self, node: Node) -> NodeId {
        let id = self.shape.add(node);
        self.shape.limit(id, self.domain.take());
        id
    }

    /// The node of a scalar that is limited to `domain`, to return or [`add`](Self::add) at once.
    pub fn limited(&mut self, scalar: Scalar, domain: Domain) -> Node {
        self.domain = Some(domain);
        Node::Scalar(scalar)
    }

    /// Gives `field` the default that `write` encodes.
    #[doc(hidden)]
    pub fn with_default(
        &mut self,
        field: Member,
        write: impl FnOnce(&mut Encoder) -> Result<()>,
    ) -> Member {
        let default = Encoder::collect(write).map_err(|error| {
            self.error = Some(error.context(format_args!("the default of `{}`", field.name)));
        });
        Member { default: default.ok(), ..field }
    }
}

impl Shape {
    pub(crate) fn of<T: Field>() -> Result<Self> {
        let mut builder = ShapeBuilder::default();
        builder.of::<T>();
        builder.error.map_or(Ok(builder.shape), Err)
    }
}

impl Value<'_> {
    /// This value as a `T`, if that is a scalar that can hold it.
    pub(crate) fn to_field<T: Field>(&self) -> Option<T> {
        let Node::Scalar(scalar) = T::shape(&mut ShapeBuilder::default()) else { return None };
        let mut out = Encoder::default();
        scalar.write(self, &mut out)?;
        Decoder::decode_exact(&out.bytes, T::decode).ok()
    }
}
