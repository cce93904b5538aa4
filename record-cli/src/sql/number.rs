//! Numeric literals of any magnitude and precision, held exactly.

use std::cmp::Ordering;
use std::fmt;

use record_layer::dynamic::Value;
use record_layer::schema::Scalar;

/// `u128::MAX` has this many digits.
const MAX_INTEGER_DIGITS: i64 = 39;
const MAX_DECIMAL_SCALE: u8 = 28;

/// The number `0.digits * 10^exponent`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Number {
    is_negative: bool,
    /// Without leading or trailing zeros, so that zero has none.
    digits: String,
    exponent: i64,
}

/// The least and greatest value of `scalar`, if it is an integer type.
pub fn get_integer_range(scalar: Scalar) -> Option<(i128, u128)> {
    let (is_signed, bit_count) = match scalar {
        Scalar::U8 => (false, 8),
        Scalar::U16 => (false, 16),
        Scalar::U32 => (false, 32),
        Scalar::U64 => (false, 64),
        Scalar::U128 => (false, 128),
        Scalar::I8 => (true, 8),
        Scalar::I16 => (true, 16),
        Scalar::I32 => (true, 32),
        Scalar::I64 => (true, 64),
        Scalar::I128 => (true, 128),
        _ => return None,
    };
    let (shift, sign_bit_count) = (128 - bit_count, u32::from(is_signed));
    Some((if is_signed { i128::MIN >> shift } else { 0 }, u128::MAX >> (shift + sign_bit_count)))
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = [whole, fraction].concat();
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let (significant, exponent) =
            (digits.trim_start_matches('0'), exponent.parse::<i32>().ok()?);
        if significant.is_empty() {
            return Some(Self::default());
        }
        Some(Self {
            is_negative: text.starts_with('-'),
            digits: significant.trim_end_matches('0').into(),
            exponent: i64::from(exponent) + significant.len() as i64 - fraction.len() as i64,
        })
    }

    pub fn negate(self) -> Self {
        Self { is_negative: !self.is_negative && !self.digits.is_empty(), ..self }
    }

    pub fn is_integer(&self) -> bool {
        self.get_scale() == 0
    }

    /// How many digits follow the point.
    fn get_scale(&self) -> i64 {
        (self.digits.len() as i64 - self.exponent).max(0)
    }

    /// The magnitude times `10^scale`, without its fraction, unless that exceeds 128 bits.
    fn to_scaled_magnitude(&self, scale: i64) -> Option<u128> {
        let length = (self.exponent + scale).clamp(0, MAX_INTEGER_DIGITS + 1) as usize;
        format!("0{:0<length$.length$}", self.digits).parse().ok()
    }

    /// The greatest integer in `min..=max` that is at most this number, and whether they are equal.
    pub fn find_floor(&self, (min, max): (i128, u128)) -> Option<(Value<'static>, bool)> {
        let (whole, is_integer) = (self.to_scaled_magnitude(0), self.is_integer());
        if !self.is_negative {
            let floor = whole.filter(|&whole| whole <= max);
            return Some(floor.map_or((max.into(), false), |floor| (floor.into(), is_integer)));
        }
        let floor = 0_i128.checked_sub_unsigned(whole?)?.checked_sub((!is_integer).into())?;
        (floor >= min).then_some((floor.into(), is_integer))
    }

    /// The number as a decimal, if one can hold it exactly.
    pub fn to_decimal(&self) -> Option<Value<'static>> {
        let scale =
            u8::try_from(self.get_scale()).ok().filter(|&scale| scale <= MAX_DECIMAL_SCALE)?;
        let digits = i128::try_from(self.to_scaled_magnitude(scale.into())?).ok()?;
        Some(Value::Decimal(if self.is_negative { -digits } else { digits }, scale))
    }

    /// The number as a row count or position. One that exceeds a `usize` saturates.
    pub fn to_count(&self) -> Option<usize> {
        let count = self.to_scaled_magnitude(0).and_then(|count| count.try_into().ok());
        (self.is_integer() && !self.is_negative).then_some(count.unwrap_or(usize::MAX))
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        let magnitudes = (!self.digits.is_empty(), self.exponent, &self.digits).cmp(&(
            !other.digits.is_empty(),
            other.exponent,
            &other.digits,
        ));
        let ordering = if self.is_negative { magnitudes.reverse() } else { magnitudes };
        other.is_negative.cmp(&self.is_negative).then(ordering)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, Self { digits, exponent, .. }) = (if self.is_negative { "-" } else { "" }, self);
        match usize::try_from(*exponent) {
            _ if digits.is_empty() => f.write_str("0"),
            Ok(length) if self.is_integer() && *exponent <= MAX_INTEGER_DIGITS => {
                write!(f, "{sign}{digits:0<length$}")
            }
            Ok(length) if !self.is_integer() => {
                let (whole, fraction) = digits.split_at(length);
                write!(f, "{sign}{whole:0>1}.{fraction}")
            }
            _ => write!(f, "{sign}0.{digits}e{exponent}"),
        }
    }
}
