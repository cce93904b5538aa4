//! A value as one CSV cell or one argument: plain text, JSON if it is compound, and empty for `None`.
//!
//! An apostrophe goes before text that a spreadsheet would run as a formula or that would be taken
//! for nothing. Text that already looks like that gets one more, so that reading can undo it.

use std::borrow::Cow;

use anyhow::{Result, bail};
use record_layer::dynamic::Value;
use record_layer::schema::{Node, NodeId, Scalar, Shape};

use super::scalar::{self, TokenKind};
use super::{ParseOptions, json, parse_unit_variant, postgres_array};

/// Appends `value` in human-readable form, and returns whether it is text.
pub fn write_bare(value: &Value<'_>, out: &mut Vec<u8>) -> bool {
    match scalar::write(value, out) {
        Some(plain) => plain == TokenKind::Text,
        None if matches!(value, Value::None) => false,
        None => {
            json::write(value, out);
            true
        }
    }
}

/// Makes `cell` hold `value`. With `may_be_blank`, empty text needs no apostrophe.
pub fn write(value: &Value<'_>, may_be_blank: bool, cell: &mut Vec<u8>) {
    cell.clear();
    let is_text = write_bare(value, cell);
    let is_safe = cell.first().map_or(may_be_blank, u8::is_ascii_alphanumeric);
    if is_text && !is_safe && needs_escape(&String::from_utf8_lossy(cell)) {
        cell.insert(0, b'\'');
    }
}

fn needs_escape(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    let visible = text.trim_start_matches(|c: char| c.is_whitespace() || c.is_control());
    visible.is_empty()
        || text.starts_with(['\t', '\r', '\n'])
        || visible.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

/// Parses a cell as the type `id`, and removes the apostrophe that [`write()`] adds.
pub fn parse<'a>(
    shape: &'a Shape,
    id: NodeId,
    cell: &'a str,
    parse_options: &ParseOptions,
) -> Result<Value<'a>> {
    match cell.strip_prefix('\'').filter(|rest| needs_escape(rest)) {
        Some(text) if !is_null(shape, id, cell, parse_options) => {
            parse_text(shape, id, text, parse_options)
        }
        _ => parse_verbatim(shape, id, cell, parse_options),
    }
}

/// Parses a cell that [`write()`] did not produce, so that an apostrophe is data.
pub fn parse_verbatim<'a>(
    shape: &'a Shape,
    id: NodeId,
    cell: &'a str,
    parse_options: &ParseOptions,
) -> Result<Value<'a>> {
    match is_null(shape, id, cell, parse_options) {
        true => Ok(Value::None),
        false => parse_text(shape, id, cell, parse_options),
    }
}

fn is_null(shape: &Shape, id: NodeId, cell: &str, parse_options: &ParseOptions) -> bool {
    let Node::Option(inner) = shape[id] else { return false };
    let keeps_space = matches!(shape[inner], Node::Scalar(Scalar::String | Scalar::Char));
    let content = if keeps_space { cell } else { cell.trim() };
    content.is_empty() || parse_options.null.iter().any(|null| null == content)
}

/// Parses a cell from a source that marks NULL explicitly, so that an empty `cell` is a value.
pub fn parse_nullable<'a>(
    shape: &'a Shape,
    id: NodeId,
    cell: Option<Cow<'a, str>>,
    parse_options: &ParseOptions,
) -> Result<Value<'a>> {
    let can_be_empty = matches!(shape[id], Node::Option(inner)
        if matches!(shape[inner], Node::Scalar(Scalar::String | Scalar::Bytes)));
    match cell {
        None if matches!(shape[id], Node::Option(_)) => Ok(Value::None),
        None => bail!("expected {}, found NULL", shape.describe(id)),
        Some(text) if text.is_empty() && can_be_empty => parse_text(shape, id, "", parse_options),
        Some(Cow::Borrowed(text)) => parse_verbatim(shape, id, text, parse_options),
        Some(Cow::Owned(text)) => Ok(parse_verbatim(shape, id, &text, parse_options)?.into_owned()),
    }
}

/// Parses the text of a cell that is not null.
fn parse_text<'a>(
    shape: &'a Shape,
    id: NodeId,
    text: &'a str,
    parse_options: &ParseOptions,
) -> Result<Value<'a>> {
    let present = if let Node::Option(inner) = shape[id] { inner } else { id };
    let starts_with_brace = || text.trim_start().starts_with('{');
    match shape[present] {
        // A JSON `null` is a value of a self-describing field.
        Node::Scalar(Scalar::SelfDescribing) => json::parse(shape, present, text, parse_options),
        Node::Scalar(scalar) => scalar::parse(scalar, text.into(), parse_options),
        Node::Enum(ref variants) if !starts_with_brace() => {
            parse_unit_variant(shape, variants, text.trim())
        }
        Node::List(item, _) if starts_with_brace() => {
            let parse_element = |element| parse_nullable(shape, item, element, parse_options);
            let elements = postgres_array::split_array(text)?.into_iter();
            Ok(Value::List(elements.map(parse_element).collect::<Result<_>>()?))
        }
        _ => json::parse(shape, id, text, parse_options),
    }
}
