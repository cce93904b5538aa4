//! A field of a record type, found by its name.

use std::fmt;
use std::sync::Arc;

use super::RecordType;
use crate::codec::decode_value::decode_value;
use crate::codec::encode_value::encode_value;
use crate::codec::row::{Decoder, Encoder};
use crate::error::{Error, Result, error};
use crate::expression::predicate::FieldPath;
use crate::limits;
use crate::query_core::logical::OrderTerm;
use crate::types::descriptor::{Member, Node, NodeId, Shape};
use crate::types::scalar::Scalar;
use crate::types::value::Value;

/// A field at any depth of a [`RecordType`], from [`RecordType::field`].
///
/// Its methods make [`Predicate`](super::Predicate)s, [`Order`]s and
/// [`Aggregate`](super::Aggregate)s, like those of a [typed one](crate::query::FieldRef). A method
/// or value that does not suit the field's type makes the query fail with `InvalidInput`.
#[derive(Clone)]
pub struct FieldRef {
    pub(super) origin: Origin,
    pub(super) path: FieldPath,
    /// The declared type of the last field of the path.
    node: NodeId,
    is_inside_option: bool,
}

/// The field or index that part of a query was made from, and its record type.
#[derive(Clone)]
pub(super) struct Origin {
    pub record_type: RecordType,
    pub name: Arc<str>,
}

/// One term of an order, from [`FieldRef::asc`] or [`FieldRef::desc`].
#[derive(Clone, Debug)]
#[must_use = "an order does nothing until a query is ordered by it"]
pub struct Order {
    field: FieldRef,
    is_descending: bool,
}

impl RecordType {
    /// The field at `path`, such as `age`, `address.zip` or, in a tuple, `position.0`. The error
    /// for a wrong name lists the right ones.
    pub fn field(&self, path: &str) -> Result<FieldRef> {
        let origin = Origin { record_type: self.clone(), name: path.into() };
        let (shape, mut positions) = (self.shape(), FieldPath::new());
        let (mut node, mut is_inside_option) = (Shape::ROOT, false);
        for name in path.split('.') {
            let found = match &shape[shape.required(node)] {
                Node::Struct(fields) => (0..).zip(&fields.list).find(|(_, own)| own.name == name),
                _ => None,
            };
            let (position, member) = found.ok_or_else(|| {
                let parent = shape.describe(shape.required(node));
                error!(InvalidInput, "cannot find {origin}: {parent} has no field {name:?}")
            })?;
            if positions.len() == limits::NESTING as usize {
                let (limit, name) = (limits::NESTING, self.name());
                return Err(error!(TooLarge, "a path in {name} has more than {limit} fields"));
            }
            is_inside_option |= matches!(shape[node], Node::Option(_));
            positions.push(position);
            node = member.node;
        }
        Ok(FieldRef { origin, path: positions, node, is_inside_option })
    }
}

impl Origin {
    /// Fails unless this belongs to `expected`.
    pub fn check_record_type(&self, expected: &RecordType) -> Result<()> {
        if self.record_type.get_table_ref() == expected.get_table_ref() {
            return Ok(());
        }
        Err(error!(
            InvalidInput,
            "{self} belongs to another record type, store or version than this {}",
            expected.name()
        ))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}.{:.200}`", self.record_type.name(), self.name)
    }
}

impl FieldRef {
    /// Its path, such as `address.zip`.
    pub fn name(&self) -> &str {
        &self.origin.name
    }

    /// The type of its values, inside any `Option`s.
    pub fn value_type(&self) -> &Node {
        &self.get_shape()[self.get_value_node()]
    }

    /// Whether it, or a field on the way to it, is an `Option`.
    pub fn is_optional(&self) -> bool {
        self.is_inside_option || matches!(self.get_shape()[self.node], Node::Option(_))
    }

    /// Lesser values first, and `None` before them.
    pub fn asc(&self) -> Order {
        Order { field: self.clone(), is_descending: false }
    }

    /// Greater values first, and `None` after them.
    pub fn desc(&self) -> Order {
        Order { field: self.clone(), is_descending: true }
    }

    pub(super) fn get_shape(&self) -> &Shape {
        self.origin.record_type.shape()
    }

    pub(super) fn get_value_node(&self) -> NodeId {
        self.get_shape().required(self.node)
    }

    /// Whether a projection of the field has an `Option` that its declared type lacks.
    pub(super) fn adds_option(&self) -> bool {
        self.is_inside_option && !matches!(self.get_shape()[self.node], Node::Option(_))
    }

    /// The error for an operation that the field's type does not have.
    #[cold]
    pub(super) fn report_misuse(&self, reason: &str) -> Error {
        let field_type = self.get_shape().describe(self.node);
        error!(InvalidInput, "{} is {field_type}, which {reason}", self.origin)
    }

    /// Fails unless `node` is a key type: a scalar, or an enum without fields.
    pub(super) fn check_comparable(&self, node: NodeId) -> Result<()> {
        let shape = self.get_shape();
        let is_unit = |variant: &Member| matches!(&shape[variant.node], Node::Struct(fields) if fields.list.is_empty());
        match &shape[node] {
            Node::Scalar(scalar) if *scalar != Scalar::SelfDescribing => Ok(()),
            Node::Enum(variants) if variants.list.iter().all(is_unit) => Ok(()),
            _ => Err(self.report_misuse("cannot be compared or grouped by")),
        }
    }

    pub(super) fn check_ordered(&self) -> Result<()> {
        match self.value_type() {
            Node::Scalar(scalar) if *scalar != Scalar::SelfDescribing => Ok(()),
            _ => Err(self.report_misuse("has no order")),
        }
    }

    /// Writes `value` as an [`Arg`](crate::Arg) of the type `node`.
    pub(super) fn encode_argument(
        &self,
        (node, is_optional): (NodeId, bool),
        value: &Value<'_>,
        out: &mut Encoder,
    ) -> Result<()> {
        let is_none = is_optional && matches!(value, Value::None);
        out.put(!is_none);
        match self.get_shape()[node] {
            _ if is_none => Ok(()),
            // A value outside the application's domain, such as zero for a `NonZero`, is a valid bound.
            Node::Scalar(scalar) if scalar.write(value, out).is_some() => Ok(()),
            _ => encode_value(self.get_shape(), node, value, out)
                .map_err(|error| error.context(&self.origin)),
        }
    }

    /// Reads the field from a projection.
    pub(super) fn decode_projected<'a>(&'a self, input: &mut Decoder<'a>) -> Result<Value<'a>> {
        self.decode((self.node, self.adds_option()), input)
    }

    /// Reads the field from the key of a group, where it has one `Option` at most.
    pub(super) fn decode_grouped<'a>(&'a self, input: &mut Decoder<'a>) -> Result<Value<'a>> {
        self.decode((self.get_value_node(), self.is_optional()), input)
    }

    fn decode<'a>(
        &'a self,
        (node, is_optional): (NodeId, bool),
        input: &mut Decoder<'a>,
    ) -> Result<Value<'a>> {
        match is_optional && !input.take::<bool>()? {
            true => Ok(Value::None),
            false => decode_value(self.get_shape(), node, input),
        }
    }
}

impl Order {
    pub(super) fn into_term(self, record_type: &RecordType) -> Result<OrderTerm> {
        self.field.origin.check_record_type(record_type)?;
        self.field.check_ordered()?;
        Ok(OrderTerm { path: self.field.path, is_descending: self.is_descending })
    }
}

impl fmt::Debug for FieldRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FieldRef({})", self.origin)
    }
}
