//! Values as JSON.
//!
//! Each level is split into unparsed parts, which are then read by their type in the shape. So a
//! number never passes through a float.

use std::borrow::Cow;
use std::fmt;

use anyhow::{Context, Result, anyhow, bail, ensure};
use record_layer::dynamic::{Fields, Value};
use record_layer::limits;
use record_layer::schema::{Members, Node, NodeId, Scalar, Shape};
use serde::Deserialize;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use super::scalar::{self, TokenKind};
use super::{
    ParseOptions, append, append_json, extended_json, find_member, find_member_index,
    parse_unit_variant, quote_excerpt,
};

/// The key of an object that holds, in hexadecimal, CBOR that plain JSON would alter.
const CBOR: &str = "$cbor";

/// No integer with fewer digits exceeds 64 bits.
const I64_DIGITS: usize = 19;

/// Appends `value`.
pub fn write(value: &Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::None => out.extend_from_slice(b"null"),
        Value::Text(text) => write_string(text, out),
        Value::Some(inner) => write_all(*b"[]", [&**inner], out, write),
        Value::List(items) => write_all(*b"[]", items, out, write),
        Value::Struct(fields) => write_fields(fields, out),
        Value::Variant(name, fields) if !fields.is_empty() => {
            write_all(*b"{}", [name], out, |name, out| {
                write_name(name, out);
                match &fields[..] {
                    [(name, only)] if name == "0" => write(only, out),
                    _ => write_fields(fields, out),
                }
            });
        }
        Value::Map(entries) => write_map(entries, out),
        Value::Cbor(cbor) => match to_lossless_json(cbor) {
            Some(json) => append_escaped(&json, out),
            None => append(out, format_args!("{{\"{CBOR}\":\"{}\"}}", hex::encode(cbor))),
        },
        _ => {
            let start = out.len();
            // Besides strings, which are done, no plain text needs escaping.
            if scalar::write(value, out) != Some(TokenKind::Literal) {
                out.insert(start, b'"');
                out.push(b'"');
            }
        }
    }
}

fn write_all<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) {
    out.push(open);
    for (position, item) in items.into_iter().enumerate() {
        out.extend((position > 0).then_some(b','));
        write(item, out);
    }
    out.push(close);
}

fn write_fields(fields: &Fields<'_>, out: &mut Vec<u8>) {
    if fields.first().is_some_and(|(name, _)| name == "0") {
        return write_all(*b"[]", fields, out, |(_, value), out| write(value, out));
    }
    write_all(*b"{}", fields, out, |(name, value), out| {
        write_name(name, out);
        write(value, out);
    });
}

/// Writes an object if all the keys have plain text, and otherwise a list of pairs.
fn write_map(entries: &[(Value<'_>, Value<'_>)], out: &mut Vec<u8>) {
    let plain = |(key, _): &(Value, Value)| {
        let mut text = Vec::new();
        scalar::write(key, &mut text).map(|_| String::from_utf8_lossy(&text).into_owned())
    };
    match entries.iter().map(plain).collect::<Option<Vec<_>>>() {
        Some(keys) => write_all(*b"{}", keys.iter().zip(entries), out, |(key, (_, value)), out| {
            write_name(key, out);
            write(value, out);
        }),
        None => write_all(*b"[]", entries, out, |(key, value), out| {
            write_all(*b"[]", [key, value], out, write);
        }),
    }
}

fn write_name(name: &str, out: &mut Vec<u8>) {
    write_string(name, out);
    out.push(b':');
}

fn write_string(text: &str, out: &mut Vec<u8>) {
    match text.is_ascii() {
        true => append_json(out, text),
        false => append_escaped(&serde_json::Value::from(text).to_string(), out),
    }
}

/// JSON lets the control characters above ASCII stand, and some terminals obey them.
fn append_escaped(json: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(crate::terminal::escape_control_characters(json).as_bytes());
}

/// CBOR as the JSON that gives back the same bytes, if there is such JSON.
fn to_lossless_json(cbor: &[u8]) -> Option<String> {
    let value: ciborium::Value = ciborium::from_reader(cbor).ok()?;
    // A `null` would be read back as an absent field.
    let json = serde_json::to_string(&value).ok().filter(|_| !value.is_null())?;
    (to_cbor(&json).ok()? == cbor).then_some(json)
}

fn to_cbor(json: &str) -> Result<Vec<u8>> {
    // This also bounds the depth, for `restore_integers`.
    let (mut value, mut cbor) = (from_str::<ciborium::Value>(json)?, Vec::new());
    if let Some([(key, digits)]) = value.as_map().map(Vec::as_slice)
        && let (Some(CBOR), Some(digits)) = (key.as_text(), digits.as_text())
    {
        return Ok(hex::decode(digits)?);
    }
    if json.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() >= I64_DIGITS) {
        restore_integers(&mut value, json)?;
    }
    ciborium::into_writer(&value, &mut cbor)?;
    Ok(cbor)
}

/// Replaces the floats that serde_json made of the integers in `json` that exceed 64 bits.
fn restore_integers(value: &mut ciborium::Value, json: &str) -> Result<()> {
    match value {
        ciborium::Value::Array(items) => {
            let mut pairs = items.iter_mut().zip(from_str::<Vec<&RawValue>>(json)?);
            pairs.try_for_each(|(item, json)| restore_integers(item, json.get()))?;
        }
        ciborium::Value::Map(entries) => {
            let mut pairs = entries.iter_mut().zip(from_str::<Object>(json)?.0);
            pairs.try_for_each(|((_, item), (_, json))| restore_integers(item, json))?;
        }
        ciborium::Value::Float(_) if json != "-0" && !json.contains(['.', 'e', 'E']) => {
            let integer = json.parse::<i128>().map(Into::into);
            let integer = integer.or_else(|_| json.parse::<u128>().map(Into::into)).ok();
            *value =
                integer.with_context(|| format!("{} exceeds 128 bits", quote_excerpt(json)))?;
        }
        _ => {}
    }
    Ok(())
}

/// Reads `json` as the type `id`.
pub fn parse<'a>(
    shape: &'a Shape,
    id: NodeId,
    json: &'a str,
    parse_options: &ParseOptions,
) -> Result<Value<'a>> {
    Reader::new(shape, parse_options).parse_value(id, json.trim())
}

/// Parses `json` as a record. With `ignore_unknown`, skips the keys that are not fields.
pub fn parse_record<'a>(
    shape: &'a Shape,
    json: &'a str,
    parse_options: &ParseOptions,
    ignore_unknown: bool,
) -> Result<Value<'a>> {
    Reader { ignore_unknown, ..Reader::new(shape, parse_options) }
        .parse_value(Shape::ROOT, json.trim())
}

#[derive(Clone, Copy)]
struct Reader<'a, 'd> {
    shape: &'a Shape,
    parse_options: &'d ParseOptions,
    remaining_depth: u32,
    ignore_unknown: bool,
}

impl<'a, 'd> Reader<'a, 'd> {
    fn new(shape: &'a Shape, parse_options: &'d ParseOptions) -> Self {
        // The record itself counts as no level.
        Self { shape, parse_options, remaining_depth: limits::NESTING + 1, ignore_unknown: false }
    }

    fn parse_value(self, id: NodeId, json: &'a str) -> Result<Value<'a>> {
        let shape = self.shape;
        let expected =
            || anyhow!("expected {} as JSON, found {}", shape.describe(id), quote_excerpt(json));
        Ok(match (&shape[id], json.as_bytes().first()) {
            (Node::Option(_), _) if json == "null" => Value::None,
            (&Node::Option(inner), _) if matches!(shape[inner], Node::Option(_)) => {
                let [present]: [&RawValue; 1] = from_str(json).map_err(|_| expected())?;
                Value::Some(Box::new(self.descend()?.parse_value(inner, present.get())?))
            }
            (&Node::Option(inner), _) => self.parse_value(inner, json)?,
            (Node::Scalar(Scalar::SelfDescribing), _) => Value::Cbor(to_cbor(json)?.into()),
            (Node::Scalar(_) | Node::Enum(_), Some(b'"')) => {
                self.parse_string(id, from_str::<Text>(json)?.0)?
            }
            (&Node::Scalar(scalar), Some(b'{')) => extended_json::parse_scalar(scalar, json)?,
            // SQLite stores JSON as text, and exports it as a string.
            (_, Some(b'"')) if id != Shape::ROOT => {
                let text = from_str::<Text>(json)?.0;
                ensure!(text.starts_with(['[', '{']), expected());
                self.parse_value(id, &text)?.into_owned()
            }
            (Node::Scalar(Scalar::String | Scalar::Char), _) => return Err(expected()),
            // A JSON number has a point whatever the dialect.
            (&Node::Scalar(scalar), _) => {
                scalar::parse(scalar, json.into(), &ParseOptions::default())?
            }
            (&Node::List(item, _), Some(b'[')) => {
                Value::List(self.descend()?.parse_items(item, json)?)
            }
            (&Node::Map(key, value), Some(b'[' | b'{')) => {
                self.descend()?.parse_map(key, value, json)?
            }
            (Node::Struct(members), Some(b'[' | b'{')) => {
                Value::Struct(self.descend()?.parse_fields(members, json)?)
            }
            (Node::Enum(variants), Some(b'{')) => self.descend()?.parse_variant(variants, json)?,
            _ => return Err(expected()),
        })
    }

    fn descend(self) -> Result<Self> {
        let remaining_depth = self.remaining_depth.checked_sub(1).context(TooDeep)?;
        Ok(Self { remaining_depth, ..self })
    }

    /// Reads the content of a string.
    fn parse_string(self, id: NodeId, text: Cow<'a, str>) -> Result<Value<'a>> {
        match self.shape[self.shape.required(id)] {
            Node::Scalar(scalar) if scalar != Scalar::SelfDescribing => {
                scalar::parse(scalar, text, self.parse_options)
            }
            Node::Enum(ref variants) => parse_unit_variant(self.shape, variants, &text),
            _ => bail!("write a map with such keys as a list of [key, value] pairs"),
        }
    }

    fn parse_items(self, item: NodeId, json: &'a str) -> Result<Vec<Value<'a>>> {
        from_str::<Vec<&RawValue>>(json)?
            .into_iter()
            .map(|json| self.parse_value(item, json.get()))
            .collect()
    }

    fn parse_map(self, key: NodeId, value: NodeId, json: &'a str) -> Result<Value<'a>> {
        let mut entries = Vec::new();
        if json.starts_with('{') {
            for (name, json) in from_str::<Object>(json)?.0 {
                entries.push((self.parse_string(key, name)?, self.parse_value(value, json)?));
            }
        } else {
            for [first, second] in from_str::<Vec<[&RawValue; 2]>>(json)? {
                entries.push((
                    self.parse_value(key, first.get())?,
                    self.parse_value(value, second.get())?,
                ));
            }
        }
        Ok(Value::Map(entries))
    }

    fn parse_fields(self, members: &'a Members, json: &'a str) -> Result<Fields<'a>> {
        let given = if members.list.first().is_some_and(|first| first.name == "0") {
            let (items, length) = (from_str::<Vec<&RawValue>>(json)?, members.list.len());
            ensure!(items.len() == length, "expected {length} items, found {}", items.len());
            members
                .list
                .iter()
                .zip(items)
                .map(|(part, json)| (part.name[..].into(), json.get()))
                .collect()
        } else {
            from_str::<Object>(json)?.0
        };
        let mut fields = Vec::with_capacity(given.len());
        for (name, json) in &given {
            // An exact name takes precedence, so that `_id` is unknown beside `id`.
            let is_field = |index: usize| {
                let exact = &members.list[index].name;
                exact == name || given.iter().all(|(other, _)| other != exact)
            };
            if self.ignore_unknown && !find_member_index(members, name).is_some_and(is_field) {
                continue;
            }
            let field = find_member("field", members, name)?;
            let value = self.parse_value(field.node, json).map_err(|error| {
                match error.is::<TooDeep>() {
                    true => error,
                    false => error.context(format!("field `{}`", field.name)),
                }
            })?;
            fields.push((field.name[..].into(), value));
        }
        Ok(fields)
    }

    fn parse_variant(self, variants: &'a Members, json: &'a str) -> Result<Value<'a>> {
        let [(name, json)] = &from_str::<Object>(json)?.0[..] else {
            bail!("write a variant as an object with one key, its name");
        };
        let variant = find_member("variant", variants, name)?;
        let Node::Struct(members) = &self.shape[variant.node] else {
            bail!("{name} has no fields")
        };
        let fields = match &members.list[..] {
            [only] if only.name == "0" => vec![("0".into(), self.parse_value(only.node, json)?)],
            _ => self.parse_fields(members, json)?,
        };
        Ok(Value::Variant(variant.name[..].into(), fields))
    }
}

/// An error that gets no path, which would be as long as the value is deep.
#[derive(Debug, derive_more::Display)]
#[display("the value is nested more than {} levels deep", limits::NESTING)]
struct TooDeep;

fn from_str<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        anyhow!("invalid JSON in {}: {}", quote_excerpt(json), describe_error(&error))
    })
}

/// Omits the parser's position, which is relative to one value and not to the file.
pub fn describe_error(error: &serde_json::Error) -> String {
    let message = error.to_string();
    format!("{:.200}", message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause))
}

/// A string, borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's keys with their unparsed values, in order and with any repeats.
#[derive(Default)]
struct Object<'a>(Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: serde::Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Text(name), json)) = map.next_entry::<_, &RawValue>()? {
            self.0.push((name, json.get()));
        }
        Ok(self)
    }
}
