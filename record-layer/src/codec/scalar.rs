//! Reading and writing a scalar by its stored type instead of a Rust type.

use super::row::{Decoder, Encoder};
use crate::error::{Result, report_corruption};
use crate::types::scalar::{DECIMAL_DIGITS, Scalar};
use crate::types::stamp::Stamp;
use crate::types::value::Value;

impl Scalar {
    #[inline]
    pub(crate) fn read<'a>(self, input: &mut Decoder<'a>) -> Result<Value<'a>> {
        Ok(match self {
            Self::Bool => Value::Bool(input.take()?),
            Self::U8
            | Self::I8
            | Self::U16
            | Self::U32
            | Self::U64
            | Self::I16
            | Self::I32
            | Self::I64 => Value::Integer(self.read_integer(input)?),
            Self::U128 => input.take::<u128>()?.into(),
            Self::I128
            | Self::Timestamp
            | Self::Date
            | Self::Time
            | Self::DateTime
            | Self::Duration => Value::from_integer(self, input.take()?),
            Self::F32 => Value::F32(input.take()?),
            Self::F64 => Value::F64(input.take()?),
            Self::Char => Value::Text(input.take::<char>()?.to_string().into()),
            Self::String => Value::Text(input.take_str()?.into()),
            Self::Bytes => Value::Bytes(input.take_bytes()?.into()),
            Self::SelfDescribing => Value::Cbor(input.take_bytes()?.into()),
            Self::Uuid => Value::Uuid(input.take()?),
            Self::Stamp => Value::Stamp(Stamp::from_bytes(input.take()?)),
            Self::Decimal => match input.take()? {
                (digits, scale @ ..=DECIMAL_DIGITS) => Value::Decimal(digits, scale),
                (_, scale) => {
                    return Err(report_corruption(format_args!("a decimal has the scale {scale}")));
                }
            },
        })
    }

    /// Whether every value is stored as an `i128`, and sorts as that does.
    pub(crate) fn is_integer(self) -> bool {
        use Scalar::*;
        matches!(
            self,
            U8 | U16
                | U32
                | U64
                | I8
                | I16
                | I32
                | I64
                | I128
                | Timestamp
                | Date
                | Time
                | DateTime
                | Duration
        )
    }

    /// Reads a value of a type that [is an integer](Self::is_integer).
    #[inline(always)]
    pub(crate) fn read_integer(self, input: &mut Decoder<'_>) -> Result<i128> {
        match self {
            // Variable-length integers of one signedness are written alike at every width.
            Self::U16 | Self::U32 | Self::U64 => input.take_varint().map(i128::from),
            Self::I16 | Self::I32 | Self::I64 => input.take_signed_varint().map(i128::from),
            Self::U8 => input.take::<u8>().map(i128::from),
            Self::I8 => input.take::<i8>().map(i128::from),
            _ => input.take(),
        }
    }

    #[inline(always)]
    pub(crate) fn skip(self, input: &mut Decoder<'_>) -> Result<()> {
        match self {
            Self::String | Self::Bytes => input.take_bytes().map(drop),
            Self::U16 | Self::U32 | Self::U64 | Self::I16 | Self::I32 | Self::I64 => {
                input.take_varint().map(drop)
            }
            Self::U8 | Self::I8 => input.take::<u8>().map(drop),
            _ => self.skip_by_reading(input),
        }
    }

    #[inline(never)]
    fn skip_by_reading(self, input: &mut Decoder<'_>) -> Result<()> {
        self.read(input).map(drop)
    }

    /// Writes `value`, unless this type cannot hold it.
    #[must_use]
    pub(crate) fn write(self, value: &Value<'_>, out: &mut Encoder) -> Option<()> {
        match (self, value) {
            (Self::Bool, &Value::Bool(value)) => out.put(value),
            (Self::U8, &Value::Integer(number)) => out.put(u8::try_from(number).ok()?),
            (Self::U16, &Value::Integer(number)) => out.put(u16::try_from(number).ok()?),
            (Self::U32, &Value::Integer(number)) => out.put(u32::try_from(number).ok()?),
            (Self::U64, &Value::Integer(number)) => out.put(u64::try_from(number).ok()?),
            (Self::U128, &Value::Integer(number)) => out.put(u128::try_from(number).ok()?),
            (Self::I8, &Value::Integer(number)) => out.put(i8::try_from(number).ok()?),
            (Self::I16, &Value::Integer(number)) => out.put(i16::try_from(number).ok()?),
            (Self::I32, &Value::Integer(number)) => out.put(i32::try_from(number).ok()?),
            (Self::I64, &Value::Integer(number)) => out.put(i64::try_from(number).ok()?),
            (_, &Value::Huge(number)) if let Ok(number) = i128::try_from(number) => {
                return self.write(&Value::Integer(number), out);
            }
            (Self::U128, &Value::Huge(number)) => out.put(number),
            (Self::I128, &Value::Integer(number))
            | (Self::Timestamp, &Value::Timestamp(number))
            | (Self::Date, &Value::Date(number))
            | (Self::Time, &Value::Time(number))
            | (Self::DateTime, &Value::DateTime(number))
            | (Self::Duration, &Value::Duration(number)) => out.put(number),
            (Self::F32, &Value::F32(number)) => out.put(number),
            (Self::F64, &Value::F64(number)) => out.put(number),
            (Self::Char, Value::Text(text)) => out.put(text.parse::<char>().ok()?),
            (Self::String, Value::Text(text)) => out.put_bytes(text.as_bytes()),
            (Self::Bytes, Value::Bytes(bytes)) | (Self::SelfDescribing, Value::Cbor(bytes)) => {
                out.put_bytes(bytes)
            }
            (Self::Uuid, &Value::Uuid(id)) => out.put(id),
            (Self::Stamp, Value::Stamp(stamp)) => out.put(stamp.to_bytes()),
            (Self::Decimal, &Value::Decimal(digits, scale @ ..=DECIMAL_DIGITS)) => {
                out.put((digits, scale))
            }
            _ => return None,
        }
        Some(())
    }
}
