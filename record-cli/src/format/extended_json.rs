//! The scalars of MongoDB's Extended JSON, such as `{"$oid": "..."}`.

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use record_layer::dynamic::Value;
use record_layer::schema::Scalar;
use serde::Deserialize;

use super::{ParseOptions, number, quote_excerpt, scalar};

#[derive(Deserialize)]
enum Wrapper {
    #[serde(rename = "$oid", alias = "$uuid")]
    Identifier(String),
    #[serde(rename = "$numberLong", alias = "$numberInt", alias = "$numberDouble")]
    Number(String),
    #[serde(rename = "$numberDecimal")]
    Decimal(String),
    #[serde(rename = "$date")]
    Date(Date),
    #[serde(rename = "$binary")]
    Binary {
        base64: String,
        #[serde(rename = "subType")]
        subtype: String,
    },
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Date {
    Iso(String),
    /// Used before 1970 and after 9999.
    Milliseconds {
        #[serde(rename = "$numberLong")]
        count: String,
    },
}

/// The subtype of a UUID in standard byte order. That of subtype 3 depends on the driver.
const UUID_SUBTYPE: &str = "04";

/// Parses the object `json` as a value of type `target`.
pub fn parse_scalar(target: Scalar, json: &str) -> Result<Value<'static>> {
    let mismatch = || format!("expected {target} as JSON, found {}", quote_excerpt(json));
    let parse_text = |text: String| scalar::parse(target, text.into(), &ParseOptions::default());
    match (serde_json::from_str(json).ok().with_context(mismatch)?, target) {
        (Wrapper::Decimal(text), Scalar::Decimal) => number::parse_exact_decimal(&text),
        (Wrapper::Identifier(text), Scalar::String | Scalar::Bytes | Scalar::Uuid) => {
            parse_text(text)
        }
        (Wrapper::Number(text) | Wrapper::Decimal(text), _) if target != Scalar::Bytes => {
            parse_text(text)
        }
        (Wrapper::Date(Date::Iso(text)), _) => parse_text(text),
        (Wrapper::Date(Date::Milliseconds { count }), _) => {
            let nanos = i128::from(count.parse::<i64>().with_context(mismatch)?) * 1_000_000;
            let (mut text, timestamp) = (Vec::new(), Value::Timestamp(nanos));
            if target == Scalar::Timestamp {
                return Ok(timestamp);
            }
            scalar::write(&timestamp, &mut text);
            parse_text(String::from_utf8(text)?)
        }
        (Wrapper::Binary { base64, subtype }, Scalar::Bytes | Scalar::Uuid)
            if target == Scalar::Bytes || subtype == UUID_SUBTYPE =>
        {
            parse_text(hex::encode(BASE64_STANDARD.decode(base64).with_context(mismatch)?))
        }
        _ => bail!(mismatch()),
    }
}
