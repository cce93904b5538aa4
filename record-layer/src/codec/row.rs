//! The byte format of values: bincode's standard one. No other module names bincode.
//!
//! Integers wider than a byte are variable-length. A string, list or map starts with its length,
//! an option with 0 or 1, and an enum with its variant's position. A struct is its fields in order.

use bincode::config::{Configuration, standard};
use bincode::de::DecoderImpl;
use bincode::de::read::Reader;
use bincode::enc::write::Writer;
use bincode::error::{DecodeError, EncodeError};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::ambiguous_options::count_ambiguous_options;
use crate::error::{Error, Result, error, report_corruption};
use crate::limits;

const CONFIG: Configuration = standard();

const CBOR_NULL: u8 = 0xF6;

/// Integers up to this are written as one byte.
pub(crate) const MAX_SINGLE_BYTE_INTEGER: u8 = 250;

/// Larger integers start with one of these, for their width.
pub(super) const U16_MARKER: u8 = 251;
pub(super) const U32_MARKER: u8 = 252;
pub(super) const U64_MARKER: u8 = 253;

/// Reading allows more than writing, since making a field optional deepens the stored values.
const READ_NESTING: u32 = 2 * limits::NESTING;

/// A number or a fixed run of bytes, which bincode writes in one piece.
pub(crate) trait Primitive: bincode::Encode + bincode::Decode<()> + Copy {}
impl<T: bincode::Encode + bincode::Decode<()> + Copy> Primitive for T {}

/// Where [`Field::encode`](crate::Field::encode) writes.
#[derive(Clone, Debug, Default)]
pub struct Encoder {
    pub(crate) bytes: Vec<u8>,
    depth: u32,
}

struct Append<'a>(&'a mut Vec<u8>);

impl Writer for Append<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

impl Encoder {
    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), depth: 0 }
    }

    /// The bytes that `write` produces.
    pub(crate) fn collect(write: impl FnOnce(&mut Self) -> Result<()>) -> Result<Vec<u8>> {
        let mut out = Self::with_capacity(64);
        write(&mut out)?;
        Ok(out.bytes)
    }

    #[inline]
    pub(crate) fn put(&mut self, value: impl Primitive) {
        bincode::encode_into_writer(value, Append(&mut self.bytes), CONFIG)
            .expect("appending a primitive to memory cannot fail");
    }

    #[inline]
    pub(crate) fn put_bytes(&mut self, bytes: &[u8]) {
        self.put(bytes.len() as u64);
        self.put_raw(bytes);
    }

    /// Appends bytes that are already encoded.
    #[inline]
    pub(crate) fn put_raw(&mut self, encoded: &[u8]) {
        self.bytes.extend_from_slice(encoded);
    }

    /// Starts the enum variant at `position`; its fields follow.
    #[inline]
    pub fn variant(&mut self, position: u32) {
        self.put(position);
    }

    /// Writes any serde value as CBOR, after checking that it can be read back.
    pub fn self_describing<T: Serialize + DeserializeOwned>(&mut self, value: &T) -> Result<()> {
        let name = std::any::type_name::<T>();
        let mut cbor = Vec::new();
        ciborium::into_writer(value, &mut cbor)
            .map_err(|cause| error!(InvalidInput, "cannot serialize a {name}: {cause}"))?;
        let decoded = ciborium::from_reader::<T, _>(&cbor[..])
            .map_err(|cause| error!(InvalidInput, "this {name} could not be read back: {cause}"))?;
        // A type's own `Deserialize` can restore such an option, so the counts are compared.
        if cbor.contains(&CBOR_NULL)
            && let Ok(written_count @ 1..) = count_ambiguous_options(value)
            && count_ambiguous_options(&decoded).is_ok_and(|count| count < written_count)
        {
            return Err(error!(
                InvalidInput,
                "a self-describing {name} holds `Some` of a null value, such as `Some(None)`, which \
                 would be read back as `None`; use an enum for it, or derive `Field`"
            ));
        }
        self.put_bytes(&cbor);
        Ok(())
    }

    /// Runs `write` one level deeper, so that no recursive value can overflow the stack.
    #[inline]
    pub(crate) fn nested(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.depth == limits::NESTING {
            return Err(report_too_deep());
        }
        self.depth += 1;
        let result = write(self);
        self.depth -= 1;
        result
    }

    pub(crate) fn list<T>(
        &mut self,
        mut items: impl ExactSizeIterator<Item = T>,
        mut write: impl FnMut(T, &mut Self) -> Result<()>,
    ) -> Result<()> {
        self.put(items.len() as u64);
        self.nested(|out| items.try_for_each(|item| write(item, out)))
    }
}

/// Where [`Field::decode`](crate::Field::decode) reads.
#[derive(Clone, Debug)]
pub struct Decoder<'a> {
    pub(crate) rest: &'a [u8],
    remaining_depth: u32,
}

struct Consume<'a, 'b>(&'a mut &'b [u8]);

impl Reader for Consume<'_, '_> {
    #[inline]
    fn read(&mut self, bytes: &mut [u8]) -> Result<(), DecodeError> {
        let additional = bytes.len().saturating_sub(self.0.len());
        let next = self.0.split_off(..bytes.len());
        next.map(|next| bytes.copy_from_slice(next))
            .ok_or(DecodeError::UnexpectedEnd { additional })
    }

    #[inline]
    fn peek_read(&mut self, count: usize) -> Option<&[u8]> {
        self.0.get(..count)
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        *self.0 = &self.0[count..];
    }
}

impl<'a> Decoder<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, remaining_depth: READ_NESTING }
    }

    /// A decoder that rejects values that are too deep to be written.
    pub(crate) fn for_writing(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, remaining_depth: limits::NESTING }
    }

    /// A decoder for part of what this one has skipped.
    pub(crate) fn at_same_depth(&self, part: &'a [u8]) -> Self {
        Self { rest: part, remaining_depth: self.remaining_depth }
    }

    /// Decodes `bytes` with `read`, which must consume them all.
    #[inline]
    pub(crate) fn decode_exact<T>(
        bytes: &'a [u8],
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut input = Self::new(bytes);
        let value = read(&mut input)?;
        if input.rest.is_empty() {
            Ok(value)
        } else {
            Err(report_corruption(format_args!(
                "{} bytes follow the end of the value",
                input.rest.len()
            )))
        }
    }

    #[inline]
    pub(crate) fn take<T: Primitive>(&mut self) -> Result<T> {
        // This inlines, as `decode_from_slice` does not.
        T::decode(&mut DecoderImpl::new(Consume(&mut self.rest), CONFIG, ()))
            .map_err(report_corruption)
    }

    /// A variable-length integer of up to 64 bits. The library's own function does not inline.
    #[inline(always)]
    pub(crate) fn take_varint(&mut self) -> Result<u64> {
        let number;
        (number, self.rest) = match *self.rest {
            [byte @ ..=MAX_SINGLE_BYTE_INTEGER, ref rest @ ..] => (byte.into(), rest),
            [U16_MARKER, a, b, ref rest @ ..] => (u16::from_le_bytes([a, b]).into(), rest),
            [U32_MARKER, a, b, c, d, ref rest @ ..] => {
                (u32::from_le_bytes([a, b, c, d]).into(), rest)
            }
            [U64_MARKER, a, b, c, d, e, f, g, h, ref rest @ ..] => {
                (u64::from_le_bytes([a, b, c, d, e, f, g, h]), rest)
            }
            _ => return Err(report_corruption("an integer is truncated, or wider than 64 bits")),
        };
        Ok(number)
    }

    /// Likewise, for a signed integer, whose sign is its lowest bit.
    #[inline(always)]
    pub(crate) fn take_signed_varint(&mut self) -> Result<i64> {
        self.take_varint().map(|number| (number >> 1).cast_signed() ^ -(number & 1).cast_signed())
    }

    /// A count of bytes or items. Every item takes a byte or more, which bounds what is allocated.
    #[inline]
    pub(crate) fn take_length(&mut self) -> Result<usize> {
        let length = self.take_varint()?;
        match usize::try_from(length) {
            Ok(length) if length <= self.rest.len() => Ok(length),
            _ => Err(report_invalid_length(length, self.rest.len())),
        }
    }

    #[inline]
    pub(crate) fn take_bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.take_length()?;
        let bytes;
        (bytes, self.rest) = self.rest.split_at(length);
        Ok(bytes)
    }

    #[inline]
    pub(crate) fn take_str(&mut self) -> Result<&'a str> {
        simdutf8::basic::from_utf8(self.take_bytes()?).map_err(report_corruption)
    }

    /// The bytes that `read` consumes.
    #[inline]
    pub(crate) fn span(&mut self, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<&'a [u8]> {
        let start = self.rest;
        read(self)?;
        Ok(&start[..start.len() - self.rest.len()])
    }

    /// The position of an enum's variant, which is below `variants`.
    #[inline]
    pub fn variant(&mut self, variants: usize) -> Result<usize> {
        let position = self.take::<u32>()? as usize;
        if position < variants {
            Ok(position)
        } else {
            Err(report_corruption(format_args!(
                "variant {position} is out of range for an enum of {variants}"
            )))
        }
    }

    /// Reads what [`Encoder::self_describing`] wrote.
    pub fn self_describing<T: DeserializeOwned>(&mut self) -> Result<T> {
        ciborium::from_reader(self.take_bytes()?).map_err(|cause| {
            let name = std::any::type_name::<T>();
            error!(SchemaMismatch, "a stored self-describing value is not a {name}: {cause}")
        })
    }

    /// Runs `read` one level deeper, so that no input can overflow the stack.
    #[inline]
    pub(crate) fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.remaining_depth = self.remaining_depth.checked_sub(1).ok_or_else(report_too_deep)?;
        let result = read(self);
        self.remaining_depth += 1;
        result
    }

    pub(crate) fn list<T>(
        &mut self,
        mut read: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let length = self.take_length()?;
        // An item can be far larger in memory than stored, and lists nest, so each reserves little.
        let mut items = Vec::with_capacity(length.min(1024 / size_of::<T>().max(1)));
        self.nested(|input| {
            for _ in 0..length {
                items.push(read(input)?);
            }
            Ok(items)
        })
    }
}

/// Encodes the library's own metadata, such as the partitions of jobs.
pub(crate) fn serialize(value: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, CONFIG).expect("metadata is plain data")
}

/// Decodes what [`serialize`] wrote.
///
/// bincode allocates a string's stated length before it looks for the bytes, up to a limit that
/// has to be a constant. It counts numbers at their full width, which one stored byte can stand for.
pub(crate) fn deserialize<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    use bincode::serde::borrow_decode_from_slice as decode;
    const MAX_INTEGER_BYTES: usize = size_of::<u128>();
    const TYPICAL_BYTES: usize = 100_000;
    let decoded = match bytes.len() {
        ..=TYPICAL_BYTES => {
            decode(bytes, CONFIG.with_limit::<{ MAX_INTEGER_BYTES * TYPICAL_BYTES }>())
        }
        _ => {
            decode(bytes, CONFIG.with_limit::<{ MAX_INTEGER_BYTES * limits::TRANSACTION_BYTES }>())
        }
    };
    Ok(decoded.map_err(report_corruption)?.0)
}

#[cold]
fn report_invalid_length(length: u64, remaining_bytes: usize) -> Error {
    report_corruption(format_args!(
        "length prefix {length} exceeds the {remaining_bytes} remaining bytes"
    ))
}

#[cold]
fn report_too_deep() -> Error {
    error!(TooLarge, "the value is nested more than {} levels deep", limits::NESTING)
}
