//! From stored bytes to a [`Value`].

use super::row::Decoder;
use crate::error::{Result, report_corruption};
use crate::types::descriptor::{Node, NodeId, Shape};
use crate::types::value::{Fields, Value};

/// A complete record, from its fields in the version `shape`.
pub(crate) fn decode_record<'a>(shape: &'a Shape, fields: &'a [u8]) -> Result<Value<'a>> {
    Decoder::decode_exact(fields, |input| decode_value(shape, Shape::ROOT, input))
}

#[inline]
pub(crate) fn decode_value<'a>(
    shape: &'a Shape,
    id: NodeId,
    input: &mut Decoder<'a>,
) -> Result<Value<'a>> {
    match shape[id] {
        Node::Scalar(scalar) => scalar.read(input),
        _ => decode_compound(shape, id, input),
    }
}

fn decode_compound<'a>(shape: &'a Shape, id: NodeId, input: &mut Decoder<'a>) -> Result<Value<'a>> {
    Ok(match shape[id] {
        Node::Option(_) if !input.take::<bool>()? => Value::None,
        Node::Option(inner) => {
            let present = input.nested(|input| decode_value(shape, inner, input))?;
            match shape[inner] {
                Node::Option(_) => Value::Some(Box::new(present)),
                _ => present,
            }
        }
        Node::List(item, _) => Value::List(input.list(|input| decode_value(shape, item, input))?),
        Node::Map(key, item) => Value::Map(input.list(|input| {
            Ok((decode_value(shape, key, input)?, decode_value(shape, item, input)?))
        })?),
        Node::Enum(ref variants) => {
            let variant = &variants.list[input.variant(variants.list.len())?];
            Value::Variant(variant.name[..].into(), decode_fields(shape, variant.node, input)?)
        }
        _ => Value::Struct(decode_fields(shape, id, input)?),
    })
}

fn decode_fields<'a>(shape: &'a Shape, id: NodeId, input: &mut Decoder<'a>) -> Result<Fields<'a>> {
    let Node::Struct(members) = &shape[id] else {
        return Err(report_corruption(format_args!("{} is not a struct", shape.describe(id))));
    };
    input.nested(|input| {
        let mut fields = Vec::with_capacity(members.list.len());
        for member in &members.list {
            fields.push((member.name[..].into(), decode_value(shape, member.node, input)?));
        }
        Ok(fields)
    })
}
