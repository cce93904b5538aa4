//! One value as one tuple element, whose bytes sort as the value does.
//!
//! | Value | Element |
//! |---|---|
//! | `None` | null |
//! | Integers, dates, times, durations | integer, the same at every width |
//! | Floats | float or double, with -0.0 as 0.0 and every NaN as the greatest |
//! | Strings and `char` | string |
//! | UUIDs and stamps | UUID |
//! | Decimals | bytes that hold a tuple of the floor and the rest |
//! | Unit enums | integer: the variant's id in the catalog |
//! | Any of those, `desc` | bytes that hold the element and a zero, all inverted |

use std::sync::Arc;

use foundationdb_tuple::{Bytes, TupleUnpack, Uuid};
use smallvec::SmallVec;

use super::row::{Decoder, Encoder};
use crate::error::{Result, error, report_corruption};
use crate::keyspace::pack;
use crate::types::descriptor::{MemberId, Node, NodeId, Shape};
use crate::types::scalar::{Scalar, join_decimal, split_decimal};
use crate::types::stamp::Stamp;
use crate::types::value::Value;
use crate::unicode::case::CaseTransform;
use crate::unicode::mismatch::AnalysisMismatch;

// Type codes of the tuple format.
const NULL: u8 = 0x00;
const BYTES: u8 = 0x01;
const STRING: u8 = 0x02;
const ZERO: u8 = 0x14;

/// The maximum number of characters of a value in a message.
const MAX_SHOWN_CHARS: usize = 80;

/// Turns the encoded values of one column into tuple elements and back.
#[derive(Clone, Debug)]
pub(crate) struct KeyCodec {
    kind: CodecKind,
    pub optional: bool,
    pub desc: bool,
    pub transform: Option<CaseTransform>,
    /// Set for a column of an index that was built with another text analysis.
    pub mismatch: Option<Arc<AnalysisMismatch>>,
}

#[derive(Clone, Debug)]
enum CodecKind {
    Scalar(Scalar),
    /// A type that is no key, of which only the presence can be tested.
    Opaque,
    /// The id and name of each variant, by position.
    Enum(Vec<(MemberId, String)>),
}

impl KeyCodec {
    /// A codec without options for the type `id`. That of an enum reads its variant alone.
    pub fn new(shape: &Shape, id: NodeId) -> Self {
        let kind = match &shape[id] {
            Node::Scalar(scalar) if *scalar != Scalar::SelfDescribing => CodecKind::Scalar(*scalar),
            Node::Enum(variants) => CodecKind::Enum(
                variants.list.iter().map(|variant| (variant.id, variant.name.clone())).collect(),
            ),
            _ => CodecKind::Opaque,
        };
        Self { kind, ..Self::of(Scalar::U32) }
    }

    /// Whether an element is all there is to a value. A float loses its sign of zero, a decimal its
    /// scale and a transformed string its spelling.
    pub fn is_lossless(&self) -> bool {
        self.transform.is_none()
            && !matches!(
                self.kind,
                CodecKind::Opaque | CodecKind::Scalar(Scalar::F32 | Scalar::F64 | Scalar::Decimal)
            )
    }

    /// The ascending elements of all the values of a `bool` or an enum.
    pub fn list_domain(&self) -> Option<Vec<Vec<u8>>> {
        let values: Vec<_> = match &self.kind {
            CodecKind::Scalar(Scalar::Bool) => vec![Some(false.into()), Some(true.into())],
            CodecKind::Enum(variants) => {
                variants.iter().map(|(id, _)| Some((*id).into())).collect()
            }
            _ => return None,
        };
        let to_element = |value| {
            let mut element = Vec::new();
            self.pack_ascending(value, &mut element);
            element
        };
        Some(values.into_iter().chain(self.optional.then_some(None)).map(to_element).collect())
    }

    pub fn of(scalar: Scalar) -> Self {
        let kind = CodecKind::Scalar(scalar);
        Self { kind, optional: false, desc: false, transform: None, mismatch: None }
    }

    /// The column's type, unless it is an enum.
    pub fn scalar(&self) -> Option<Scalar> {
        match self.kind {
            CodecKind::Scalar(scalar) => Some(scalar),
            CodecKind::Enum(_) | CodecKind::Opaque => None,
        }
    }

    /// The names of an enum's variants, by position.
    pub fn variant_names(&self) -> Vec<&str> {
        match &self.kind {
            CodecKind::Scalar(_) | CodecKind::Opaque => Vec::new(),
            CodecKind::Enum(variants) => variants.iter().map(|(_, name)| &name[..]).collect(),
        }
    }

    /// Reads one value. An enum's is its variant's id.
    #[inline]
    pub fn read<'a>(&self, input: &mut Decoder<'a>) -> Result<Value<'a>> {
        match &self.kind {
            CodecKind::Scalar(scalar) if self.mismatch.is_some() => scalar
                .read(input)
                .and_then(|value| self.check_analysis(Some(&value)).map(|()| value)),
            CodecKind::Scalar(scalar) => scalar.read(input),
            CodecKind::Opaque => Ok(Value::Bool(true)),
            CodecKind::Enum(variants) => {
                Ok(Value::Integer(variants[input.variant(variants.len())?].0.into()))
            }
        }
    }

    /// Rejects text for which this client cannot compute the index's keys.
    pub fn check_analysis(&self, value: Option<&Value<'_>>) -> Result<()> {
        match (&self.mismatch, value) {
            (Some(mismatch), Some(Value::Text(text))) => mismatch.check_text(text),
            _ => Ok(()),
        }
    }

    /// Reads one [`Arg`](crate::Arg).
    #[inline]
    pub fn read_arg<'a>(&self, input: &mut Decoder<'a>) -> Result<Option<Value<'a>>> {
        input.take::<bool>()?.then(|| self.read(input)).transpose()
    }

    #[inline]
    pub fn pack_arg(&self, input: &mut Decoder<'_>, key: &mut Vec<u8>) -> Result<()> {
        self.read_arg(input).map(|value| self.pack(value, key))
    }

    #[inline]
    pub fn pack(&self, value: Option<Value<'_>>, key: &mut Vec<u8>) {
        let start = key.len();
        self.pack_ascending(value, key);
        if self.desc {
            make_descending(key, start);
        }
    }

    #[inline]
    pub(super) fn pack_ascending(&self, value: Option<Value<'_>>, key: &mut Vec<u8>) {
        let Some(value) = value else { return key.push(NULL) };
        match value {
            Value::Bool(value) => pack(&value, key),
            Value::Integer(number)
            | Value::Timestamp(number)
            | Value::Date(number)
            | Value::Time(number)
            | Value::DateTime(number)
            | Value::Duration(number) => pack_integer(number, key),
            Value::Huge(value) => pack(&value, key),
            // Adding zero turns -0.0 into 0.0.
            Value::F32(value) => {
                pack(&if value.is_nan() { f32::from_bits(!0 >> 1) } else { value + 0.0 }, key)
            }
            Value::F64(value) => {
                pack(&if value.is_nan() { f64::from_bits(!0 >> 1) } else { value + 0.0 }, key)
            }
            Value::Text(text) if let Some(transform) = self.transform => {
                pack_bytes(STRING, transform.apply(&text).as_bytes(), key)
            }
            Value::Text(text) => pack_bytes(STRING, text.as_bytes(), key),
            Value::Bytes(bytes) => pack_bytes(BYTES, &bytes, key),
            Value::Uuid(id) => pack(&Uuid::from_bytes(id), key),
            Value::Stamp(stamp) => pack(&Uuid::from_bytes(stamp.to_bytes()), key),
            Value::Decimal(digits, scale) => {
                pack(&Bytes::from(foundationdb_tuple::pack(&split_decimal(digits, scale))), key);
            }
            Value::None
            | Value::Some(_)
            | Value::Cbor(_)
            | Value::List(_)
            | Value::Map(_)
            | Value::Struct(_)
            | Value::Variant(..) => unreachable!("a codec reads only scalars that are keys"),
        }
    }

    /// Reads the element at the start of `key`.
    pub fn unpack(&self, key: &mut &[u8]) -> Result<Option<Value<'static>>> {
        self.unpack_as(key, self.desc)
    }

    /// Likewise, for an element that is encoded in the given direction.
    #[inline]
    pub fn unpack_as(
        &self,
        key: &mut &[u8],
        is_descending: bool,
    ) -> Result<Option<Value<'static>>> {
        if !is_descending {
            return self.unpack_ascending(key);
        }
        let mut element = Vec::new();
        append_ascending(split_off_element(key)?, &mut element)?;
        self.unpack_ascending(&mut &element[..])
    }

    fn unpack_ascending(&self, key: &mut &[u8]) -> Result<Option<Value<'static>>> {
        if let [NULL, rest @ ..] = *key {
            *key = rest;
            return Ok(None);
        }
        Ok(Some(match self.scalar() {
            Some(Scalar::Bool) => Value::Bool(unpack_element(key)?),
            Some(Scalar::F32) => Value::F32(unpack_element(key)?),
            Some(Scalar::F64) => Value::F64(unpack_element(key)?),
            Some(Scalar::Char | Scalar::String) => {
                Value::Text(unpack_element::<String>(key)?.into())
            }
            Some(Scalar::Bytes) => Value::Bytes(unpack_element::<Bytes>(key)?.into_owned().into()),
            Some(Scalar::Uuid) => Value::Uuid(unpack_element::<Uuid>(key)?.into_bytes()),
            Some(Scalar::Stamp) => {
                Value::Stamp(Stamp::from_bytes(unpack_element::<Uuid>(key)?.into_bytes()))
            }
            Some(Scalar::U128) => unpack_element::<u128>(key)?.into(),
            Some(Scalar::Decimal) => {
                let halves = unpack_element::<Bytes>(key)?;
                let mut halves = &halves[..];
                join_decimal(unpack_element(&mut halves)?, unpack_element(&mut halves)?)
                    .map(|(digits, scale)| Value::Decimal(digits, scale))
                    .ok_or_else(|| report_corruption("a decimal is out of range"))?
            }
            scalar => Value::from_integer(scalar.unwrap_or(Scalar::U32), unpack_element(key)?),
        }))
    }

    /// Writes `value` as this client's field of the column's type.
    pub fn write(&self, value: Option<&Value<'_>>, out: &mut Encoder) -> Result<()> {
        if self.optional {
            out.put(value.is_some());
        }
        let written = match (value, &self.kind) {
            (None, _) => self.optional.then_some(()),
            (Some(_), CodecKind::Opaque) => None,
            (Some(value), CodecKind::Scalar(scalar)) => scalar.write(value, out),
            (Some(value), CodecKind::Enum(_)) => {
                self.find_variant(value).map(|(position, _)| out.variant(position))
            }
        };
        written.ok_or_else(|| {
            error!(
                SchemaMismatch,
                "this client's type cannot hold {}",
                self.format_unsupported_value(value)
            )
        })
    }

    fn find_variant(&self, id: &Value<'_>) -> Option<(u32, &str)> {
        let CodecKind::Enum(variants) = &self.kind else { return None };
        let found =
            (0..).zip(variants).find(|(_, variant)| *id == Value::Integer(variant.0.into()));
        found.map(|(position, (_, name))| (position, &name[..]))
    }

    fn format_unsupported_value(&self, value: Option<&Value<'_>>) -> String {
        match (value, &self.kind) {
            (Some(_), CodecKind::Enum(_)) => "a variant that a newer client added".into(),
            _ => self.format_value(value),
        }
    }

    /// A human-readable value.
    pub fn format_value(&self, value: Option<&Value<'_>>) -> String {
        let Some(value) = value else { return "None".into() };
        self.find_variant(value).map_or_else(|| value.to_literal(), |(_, name)| name.into())
    }
}

/// What the tuple crate writes for an integer. Most fit 64 bits, which need none of its generality.
#[inline]
fn pack_integer(number: i128, key: &mut Vec<u8>) {
    let Ok(magnitude) = u64::try_from(number) else { return pack(&number, key) };
    let length = 8 - magnitude.leading_zeros() / 8;
    let end = key.len() + 1 + length as usize;
    // A copy of constant size needs no call.
    let mut element = [ZERO + length as u8; 9];
    element[1..].copy_from_slice(&magnitude.unbounded_shl(64 - 8 * length).to_be_bytes());
    key.extend_from_slice(&element);
    key.truncate(end);
}

/// What the tuple crate writes for a string or bytes, which mostly have no zero to escape.
#[inline]
fn pack_bytes(type_code: u8, bytes: &[u8], key: &mut Vec<u8>) {
    let start = key.len();
    if bytes.contains(&0) {
        pack(&Bytes::from(bytes), key);
        key[start] = type_code;
    } else {
        key.push(type_code);
        key.extend_from_slice(bytes);
        key.push(0);
    }
}

/// Replaces `key[start..]` with a bytes element of its inverse.
pub(super) fn invert(key: &mut Vec<u8>, start: usize) {
    let inverse: SmallVec<u8, 64> = key.drain(start..).map(|byte| !byte).collect();
    pack_bytes(BYTES, &inverse, key);
}

/// Replaces the ascending element at `key[start..]` with its descending form.
pub(crate) fn make_descending(key: &mut Vec<u8>, start: usize) {
    key.push(0);
    invert(key, start);
}

/// Appends the ascending form of a descending element.
pub(crate) fn append_ascending(element: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let inverse = Bytes::unpack_root(element).map_err(report_corruption)?;
    out.extend(inverse.iter().take(inverse.len().saturating_sub(1)).map(|byte| !byte));
    Ok(())
}

/// Whether `bytes` are exactly one element.
pub(crate) fn is_element(bytes: &[u8]) -> bool {
    get_element_length(bytes) == Some(bytes.len())
}

/// Whether any of the elements at the start of `key` is `None`.
pub(crate) fn has_none<'a>(codecs: impl IntoIterator<Item = &'a KeyCodec>, mut key: &[u8]) -> bool {
    // `None` is the only element that is inverted to this.
    const DESCENDING_NULL: &[u8] = &[BYTES, !NULL, !0, 0];
    let mut codecs = codecs.into_iter();
    codecs.any(|codec| {
        split_off_element(&mut key)
            .is_ok_and(|element| element == if codec.desc { DESCENDING_NULL } else { &[NULL] })
    })
}

#[inline]
fn split_off_element<'a>(key: &mut &'a [u8]) -> Result<&'a [u8]> {
    let element;
    (element, *key) = split_elements(key, 1)?;
    Ok(element)
}

fn unpack_element<'a, T: TupleUnpack<'a>>(key: &mut &'a [u8]) -> Result<T> {
    T::unpack_root(split_off_element(key)?).map_err(report_corruption)
}

/// `key` split after its first `count` elements, which are not decoded.
#[inline]
pub(crate) fn split_elements(key: &[u8], count: usize) -> Result<(&[u8], &[u8])> {
    let mut end = 0;
    for _ in 0..count {
        end += key
            .get(end..)
            .and_then(get_element_length)
            .ok_or_else(|| report_invalid_key(key, count))?;
    }
    key.split_at_checked(end).ok_or_else(|| report_invalid_key(key, count))
}

#[cold]
fn report_invalid_key(key: &[u8], element_count: usize) -> crate::error::Error {
    let key = key[..key.len().min(MAX_SHOWN_CHARS)].escape_ascii();
    report_corruption(format_args!("the key {key} is not a tuple of {element_count} elements"))
}

/// The length of the first element, from the tuple format's type codes.
#[inline]
fn get_element_length(key: &[u8]) -> Option<usize> {
    Some(match *key.first()? {
        NULL | 0x26 | 0x27 => 1,
        0x01 | 0x02 => memchr::memchr_iter(0, key).find(|&i| key.get(i + 1) != Some(&0xFF))? + 1,
        0x0B => 2 + usize::from(!*key.get(1)?),
        code @ 0x0C..=0x1C => 1 + usize::from(code.abs_diff(0x14)),
        0x1D => 2 + usize::from(*key.get(1)?),
        0x20 => 5,
        0x21 => 9,
        0x30 => 17,
        _ => return None,
    })
}

/// The elements at the start of `key` as text: `7`, or `("Oslo", 30)`.
pub(crate) fn describe_elements<'a>(
    codecs: impl IntoIterator<Item = &'a KeyCodec>,
    mut key: &[u8],
) -> String {
    let values: Vec<String> = codecs
        .into_iter()
        .map(|codec| {
            let text = codec
                .unpack(&mut key)
                .map_or("?".into(), |value| codec.format_value(value.as_ref()));
            match text.char_indices().nth(MAX_SHOWN_CHARS) {
                Some((offset, _)) => format!("{}…", &text[..offset]),
                None => text,
            }
        })
        .collect();
    if let [only] = &values[..] { only.clone() } else { format!("({})", values.join(", ")) }
}
