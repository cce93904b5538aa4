//! `Decimal`. A field keeps its scale, and as keys 1.5 and 1.50 are equal.

use rust_decimal::Decimal;

use crate::error::error;
use crate::types::scalar::DECIMAL_DIGITS;

scalar! {
    Decimal as (i128, u8), Decimal + Summable,
    domain: super::between(Decimal::MIN, Decimal::MAX),
    encode: |decimal| match decimal.scale().try_into() {
        Ok(scale @ ..=DECIMAL_DIGITS) => Ok((decimal.mantissa(), scale)),
        _ => Err(error!(InvalidInput, "a decimal's scale is over {DECIMAL_DIGITS}")),
    },
    decode: |(digits, scale)| Decimal::try_from_i128_with_scale(digits, scale.into()).ok(),
}
