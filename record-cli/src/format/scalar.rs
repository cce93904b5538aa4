//! Scalars, as plain text.

use std::borrow::Cow;

use anyhow::{Context, Result, anyhow, bail};
use record_layer::dynamic::Value;
use record_layer::schema::Scalar;
use uuid::Uuid;

use super::{ParseOptions, append, append_json, number, quote_excerpt, time};

/// What a value is as plain text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TokenKind {
    /// A finite number, `true` or `false`, which JSON does not quote.
    Literal,
    /// A decimal. JSON quotes it, because most readers would make a float of it.
    Digits,
    Text,
}

/// Appends `value` as plain text, if it is a scalar.
pub fn write(value: &Value<'_>, out: &mut Vec<u8>) -> Option<TokenKind> {
    match *value {
        Value::Bool(value) => append_json(out, &value),
        Value::Integer(value) => append_json(out, &value),
        Value::Huge(value) => append_json(out, &value),
        Value::F32(value) if value.is_finite() => append_json(out, &value),
        Value::F64(value) if value.is_finite() => append_json(out, &value),
        Value::Decimal(digits, scale) => {
            let sign = if digits < 0 { "-" } else { "" };
            append(
                out,
                format_args!("{sign}{:01$}", digits.unsigned_abs(), usize::from(scale) + 1),
            );
            if scale > 0 {
                out.insert(out.len() - usize::from(scale), b'.');
            }
            return Some(TokenKind::Digits);
        }
        _ => return write_text(value, out).map(|()| TokenKind::Text),
    }
    Some(TokenKind::Literal)
}

fn write_text(value: &Value<'_>, out: &mut Vec<u8>) -> Option<()> {
    match value {
        Value::Text(text) => out.extend_from_slice(text.as_bytes()),
        Value::Variant(name, fields) if fields.is_empty() => out.extend_from_slice(name.as_bytes()),
        &Value::F32(value) => append(out, format_non_finite(value.into())),
        &Value::F64(value) => append(out, format_non_finite(value)),
        Value::Bytes(bytes) => append(out, hex::encode(bytes)),
        &Value::Uuid(id) => append(out, Uuid::from_bytes(id)),
        Value::Stamp(stamp) => append(out, stamp),
        _ => time::write(value, out)?,
    }
    Some(())
}

fn format_non_finite(value: f64) -> &'static str {
    match value {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}

/// Reads a `scalar`. Only strings keep the space around them.
pub fn parse<'a>(
    scalar: Scalar,
    text: Cow<'a, str>,
    parse_options: &ParseOptions,
) -> Result<Value<'a>> {
    match scalar {
        Scalar::String | Scalar::Char => Ok(Value::Text(text)),
        _ => parse_trimmed(scalar, text.trim(), parse_options).map_err(|cause| match text.trim() {
            "" => anyhow!("the value is empty; expected {scalar}"),
            text => cause.context(format!("{} is not a valid {scalar}", quote_excerpt(text))),
        }),
    }
}

fn parse_trimmed(
    scalar: Scalar,
    text: &str,
    parse_options: &ParseOptions,
) -> Result<Value<'static>> {
    Ok(match scalar {
        Scalar::Bool => Value::Bool(parse_bool(text)?),
        Scalar::F32 => Value::F32(number::parse_float(text, parse_options)?),
        Scalar::F64 => Value::F64(number::parse_float(text, parse_options)?),
        Scalar::Decimal => number::parse_decimal(text, parse_options)?,
        Scalar::Bytes => {
            // PostgreSQL writes the prefix.
            let digits = text.strip_prefix(r"\x").unwrap_or(text);
            Value::Bytes(hex::decode(digits).context("write hexadecimal digits")?.into())
        }
        Scalar::Uuid => Value::Uuid(Uuid::parse_str(text)?.into_bytes()),
        Scalar::Stamp => Value::Stamp(text.parse()?),
        Scalar::Timestamp | Scalar::Date | Scalar::Time | Scalar::DateTime | Scalar::Duration => {
            time::parse(scalar, text, parse_options)?
        }
        _ => number::parse_integer(text)?,
    })
}

fn parse_bool(text: &str) -> Result<bool> {
    match &*text.to_ascii_lowercase() {
        "true" | "t" | "yes" | "y" | "1" => Ok(true),
        "false" | "f" | "no" | "n" | "0" => Ok(false),
        _ => bail!("write true or false"),
    }
}
