//! From a [`Value`] to stored bytes, rejecting what the application's type could not read back.

use std::borrow::Cow;

use super::row::{Decoder, Encoder};
use crate::error::{Error, ErrorKind, Result, error, report_corruption};
use crate::types::descriptor::{Domain, ListKind, Members, Node, NodeId, Shape};
use crate::types::scalar::{Scalar, split_decimal};
use crate::types::value::Value;

/// A complete record, which itself counts as no level of nesting.
pub(crate) fn encode_record(shape: &Shape, given: &Value<'_>, out: &mut Encoder) -> Result<()> {
    match given {
        Value::Struct(given) => encode_fields(shape, shape.fields(), given, out),
        _ => Err(report_type_mismatch(shape, Shape::ROOT, given)),
    }
}

#[inline]
pub(crate) fn encode_value(
    shape: &Shape,
    id: NodeId,
    given: &Value<'_>,
    out: &mut Encoder,
) -> Result<()> {
    match (&shape[id], given) {
        (&Node::Scalar(scalar), _) => {
            scalar.write(given, out).ok_or_else(|| match (given, scalar) {
                (Value::Integer(_) | Value::Huge(_), _)
                    if scalar.get_integer_layout().is_some() =>
                {
                    report_out_of_range(scalar, given)
                }
                (Value::Text(_), Scalar::Char) | (Value::Decimal(..), Scalar::Decimal) => {
                    report_out_of_range(scalar, given)
                }
                _ => report_type_mismatch(shape, id, given),
            })?;
            if let Value::Cbor(cbor) = given {
                check_cbor(cbor)?;
            }
            shape.domain(id).map_or(Ok(()), |domain| check_domain(domain, scalar, given))
        }
        _ => encode_compound(shape, id, given, out),
    }
}

fn encode_compound(shape: &Shape, id: NodeId, given: &Value<'_>, out: &mut Encoder) -> Result<()> {
    match (&shape[id], given) {
        (Node::Option(_), Value::None) => {
            out.put(false);
            Ok(())
        }
        (&Node::Option(inner), _) => {
            out.put(true);
            let present = if let Value::Some(present) = given { present } else { given };
            out.nested(|out| encode_value(shape, inner, present, out))
        }
        (&Node::List(_, ListKind::Fixed(length)), Value::List(items)) if items.len() != length => {
            Err(error!(InvalidInput, "expected exactly {length} items, found {}", items.len()))
        }
        (&Node::List(item, kind), Value::List(items)) => {
            let start = out.bytes.len();
            out.list(items.iter(), |given, out| encode_value(shape, item, given, out))?;
            if kind == ListKind::Set {
                check_distinct(shape, id, &out.bytes[start..])
            } else {
                Ok(())
            }
        }
        (&Node::Map(key, item), Value::Map(entries)) => {
            let start = out.bytes.len();
            out.list(entries.iter(), |(given_key, given), out| {
                encode_value(shape, key, given_key, out)?;
                encode_value(shape, item, given, out)
            })?;
            check_distinct(shape, id, &out.bytes[start..])
        }
        (Node::Struct(members), Value::Struct(given)) => {
            out.nested(|out| encode_fields(shape, members, given, out))
        }
        (Node::Enum(variants), Value::Variant(name, given)) => {
            let found = (0..).zip(&variants.list).find(|(_, variant)| variant.name == *name);
            let (position, variant) =
                found.ok_or_else(|| report_unknown_member("variant", name, variants))?;
            out.variant(position);
            match &shape[variant.node] {
                Node::Struct(members) => {
                    out.nested(|out| encode_fields(shape, members, given, out))
                }
                _ => Err(report_corruption(format_args!("the variant `{name}` is not a struct"))),
            }
        }
        _ => Err(report_type_mismatch(shape, id, given)),
    }
}

fn encode_fields(
    shape: &Shape,
    members: &Members,
    given: &[(Cow<'_, str>, Value<'_>)],
    out: &mut Encoder,
) -> Result<()> {
    let find_unknown_field = || given.iter().find(|(name, _)| members.named(name).is_none());
    let find_unknown_field =
        || find_unknown_field().map(|(name, _)| report_unknown_member("field", name, members));
    let mut used = 0;
    for (position, member) in members.list.iter().enumerate() {
        let name = &member.name;
        let has_name = |(own, _): &&(Cow<str>, Value)| own == name;
        match given.get(position).filter(has_name).or_else(|| given.iter().find(has_name)) {
            Some((_, field)) => {
                used += 1;
                encode_value(shape, member.node, field, out).map_err(|error| {
                    match error.kind() {
                        // The path to a value that is too deep would be as long.
                        ErrorKind::TooLarge => error,
                        _ => error.context(format_args!("field `{name}`")),
                    }
                })?;
            }
            None if matches!(shape[member.node], Node::Option(_)) => out.put(false),
            None => {
                let missing = || error!(InvalidInput, "field `{name}` is missing");
                return Err(find_unknown_field().unwrap_or_else(missing));
            }
        }
    }
    if used == given.len() {
        return Ok(());
    }
    Err(find_unknown_field().unwrap_or_else(|| {
        let mut names = foldhash::HashSet::default();
        let repeated = given.iter().find(|(name, _)| !names.insert(name));
        let (name, _) = repeated.expect("an unused field is unknown or repeated");
        error!(InvalidInput, "field `{name}` is given twice")
    }))
}

fn check_domain(domain: Domain, scalar: Scalar, given: &Value<'_>) -> Result<()> {
    let number =
        if let Value::Decimal(digits, _) = *given { Some(digits) } else { given.to_integer() };
    match (domain, given) {
        (Domain::Between(least, greatest), _)
            if number.is_some_and(|number| !(least..=greatest).contains(&number)) =>
        {
            let given = given.to_literal();
            Err(error!(InvalidInput, "{given} is out of range for the application's {scalar} type"))
        }
        (Domain::NonZero, Value::Integer(0)) => {
            Err(error!(InvalidInput, "expected a non-zero {scalar}, found 0"))
        }
        (Domain::Length(length), Value::Bytes(bytes)) if bytes.len() != length => {
            Err(error!(InvalidInput, "expected exactly {length} bytes, found {}", bytes.len()))
        }
        #[cfg(feature = "jiff")]
        (Domain::TimeZone, Value::Text(name)) => {
            let zone = super::time_zone::parse_time_zone(name);
            zone.map(drop)
                .map_err(|cause| error!(InvalidInput, "{name:?} is not a time zone: {cause}"))
        }
        #[cfg(not(feature = "jiff"))]
        (Domain::TimeZone, _) => {
            Err(error!(Unsupported, "checking a time zone needs the feature `jiff`"))
        }
        _ => Ok(()),
    }
}

fn check_cbor(mut cbor: &[u8]) -> Result<()> {
    match ciborium::from_reader::<ciborium::Value, _>(&mut cbor) {
        Ok(_) if cbor.is_empty() => Ok(()),
        _ => Err(error!(InvalidInput, "the bytes are not one well-formed CBOR value")),
    }
}

/// Checks the encoded set or map of type `id` for equal items or keys.
fn check_distinct(shape: &Shape, id: NodeId, encoded: &[u8]) -> Result<()> {
    let mut keys = Decoder::new(encoded).list(|input| match shape[id] {
        Node::Map(key, value) => {
            read_canonical(shape, key, input).and_then(|key| shape.skip(value, input).map(|()| key))
        }
        Node::List(item, _) => read_canonical(shape, item, input),
        _ => unreachable!("only sets and maps have keys"),
    })?;
    keys.sort_unstable();
    match (keys.array_windows().any(|[a, b]| a == b), &shape[id]) {
        (false, _) => Ok(()),
        (true, Node::Map(..)) => Err(error!(InvalidInput, "the map has two equal keys")),
        (true, _) => Err(error!(InvalidInput, "the set has two equal items")),
    }
}

/// Reads a value as bytes that are the same for all values that Rust takes to be equal: decimals of
/// any scale, one instant in any zone, and sets and maps in any order.
fn read_canonical(shape: &Shape, id: NodeId, input: &mut Decoder<'_>) -> Result<Vec<u8>> {
    let part = |id, input: &mut Decoder<'_>| read_canonical(shape, id, input);
    let (mut parts, has_order) = match shape[id] {
        Node::Scalar(_) if shape.domain(id) == Some(Domain::TimeZone) => {
            return shape.skip(id, input).map(|()| Vec::new());
        }
        Node::Scalar(Scalar::Decimal) => {
            let (digits, scale) = input.take()?;
            return Ok(foundationdb_tuple::pack(&split_decimal(digits, scale)));
        }
        Node::Scalar(_) => return shape.take(id, input).map(Vec::from),
        Node::Option(inner) if input.take()? => (vec![part(inner, input)?], true),
        Node::Option(_) => (Vec::new(), true),
        Node::List(item, kind) => (input.list(|input| part(item, input))?, kind != ListKind::Set),
        Node::Map(key, value) => {
            (input.list(|input| Ok([part(key, input)?, part(value, input)?].concat()))?, false)
        }
        Node::Struct(ref fields) => {
            (fields.list.iter().map(|field| part(field.node, input)).collect::<Result<_>>()?, true)
        }
        Node::Enum(ref variants) => {
            let position = input.variant(variants.list.len())?;
            (vec![position.to_le_bytes().into(), part(variants.list[position].node, input)?], true)
        }
    };
    if !has_order {
        parts.sort_unstable();
    }
    Ok([&parts.len().to_le_bytes()[..], &parts.concat()].concat())
}

#[cold]
fn report_type_mismatch(shape: &Shape, id: NodeId, given: &Value<'_>) -> Error {
    error!(InvalidInput, "expected {}, found {:.80}", shape.describe(id), format!("{given:?}"))
}

#[cold]
fn report_out_of_range(scalar: Scalar, given: &Value<'_>) -> Error {
    error!(InvalidInput, "{:.80} does not fit the type {scalar}", given.to_literal())
}

#[cold]
fn report_unknown_member(what: &str, name: &str, members: &Members) -> Error {
    let names: Vec<_> = members.list.iter().map(|member| &member.name[..]).collect();
    error!(InvalidInput, "there is no {what} {name:?}; there are: {}", names.join(", "))
}
