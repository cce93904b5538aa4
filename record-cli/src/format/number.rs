//! Parsing numbers without losing digits.

use std::borrow::Cow;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, ensure};
use record_layer::dynamic::Value;

use super::ParseOptions;

/// Spreadsheets switch to rounded scientific notation for numbers with more digits than this.
const MAX_SPREADSHEET_DIGITS: usize = 11;

/// The number of decimal digits that always survive a conversion to `f64`.
const MAX_FLOAT_DIGITS: usize = 15;

pub fn parse_integer(text: &str) -> Result<Value<'static>> {
    let invalid =
        || anyhow!("write a whole number in range, with all its digits and no separators");
    if let Ok(value) = text.parse().map(Value::Integer).or_else(|_| text.parse().map(Value::Huge)) {
        return Ok(value);
    }
    // Spreadsheets add a fraction of zeros. With three of them, it may be a thousand instead.
    let has_zero_fraction = [".0", ".00", ",0", ",00"].iter().any(|zeros| text.ends_with(zeros));
    ensure!(has_zero_fraction || text.contains(['e', 'E']), invalid());
    let text = text.replace(',', ".");
    let (digits, scale) = split_decimal(&text).ok_or_else(invalid)?;
    check_not_rounded(digits, scale)?;
    let (digits, scale) = apply_exponent(digits, scale).ok_or_else(invalid)?;
    let unit = 10_i128.checked_pow(scale.into()).filter(|unit| digits % unit == 0);
    let integer = digits / unit.ok_or_else(invalid)?;
    // A tool that went through a float has rounded anything longer.
    ensure!(integer.unsigned_abs() < 10_u128.pow(MAX_FLOAT_DIGITS as u32), invalid());
    Ok(Value::Integer(integer))
}

pub fn parse_float<F: FromStr + Into<f64> + Copy>(
    text: &str,
    parse_options: &ParseOptions,
) -> Result<F> {
    let text = normalize_point(text, parse_options)?;
    let number: F = text.parse().ok().context("write a number such as -1.5")?;
    let (float, mantissa) = (number.into(), text.split(['e', 'E']).next().unwrap_or_default());
    // JSON has no infinity, so sqlite3 writes these.
    let is_infinity = matches!(text.trim_start_matches('-'), "1e999" | "9.0e+999");
    let is_saturated = (float == 0.0 || float.is_infinite()) && !is_infinity;
    ensure!(
        !is_saturated || !mantissa.contains(|c| matches!(c, '1'..='9')),
        "the magnitude is out of range"
    );
    Ok(number)
}

const INVALID_DECIMAL: &str = "write a number such as -1.50, of at most 28 digits";

pub fn parse_decimal(text: &str, parse_options: &ParseOptions) -> Result<Value<'static>> {
    let text = normalize_point(text, parse_options)?;
    let (digits, scale) = split_decimal(&text).context(INVALID_DECIMAL)?;
    check_not_rounded(digits, scale)?;
    parse_exact_decimal(&text)
}

/// Parses a decimal from a source that never rounds, so that any exponent is valid.
pub fn parse_exact_decimal(text: &str) -> Result<Value<'static>> {
    let parts = split_decimal(text).and_then(|(digits, scale)| apply_exponent(digits, scale));
    parts.map(|(digits, scale)| Value::Decimal(digits, scale)).context(INVALID_DECIMAL)
}

/// Returns `digits` and `scale` such that `text` is `digits / 10^scale`.
fn split_decimal(text: &str) -> Option<(i128, i32)> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{integer}{fraction}").parse().ok();
    let digits = digits.filter(|_| fraction.bytes().all(|byte| byte.is_ascii_digit()))?;
    let scale = i32::try_from(fraction.len()).ok()?.checked_sub(exponent.parse().ok()?)?;
    Some((digits, scale))
}

/// Multiplies a negative `scale` into `digits`.
fn apply_exponent(digits: i128, scale: i32) -> Option<(i128, u8)> {
    match scale {
        0.. => Some((digits, scale.try_into().ok()?)),
        _ => Some((digits.checked_mul(10_i128.checked_pow(scale.unsigned_abs())?)?, 0)),
    }
}

/// Rejects an exponent that stands for missing digits, as in `1.23457E+11`, but not `1e+05`.
fn check_not_rounded(digits: i128, scale: i32) -> Result<()> {
    let is_short = digits.unsigned_abs() < 10 && scale > -(MAX_SPREADSHEET_DIGITS as i32);
    ensure!(
        scale >= 0 || is_short,
        "the number may have been rounded; export the column with all its digits"
    );
    Ok(())
}

/// Returns the number with a point before its fraction.
fn normalize_point<'a>(text: &'a str, parse_options: &ParseOptions) -> Result<Cow<'a, str>> {
    if parse_options.decimal_comma {
        ensure!(!text.contains('.'), "with --decimal-comma, a number can have no point");
        return Ok(text.replace(',', ".").into());
    }
    ensure!(
        !text.contains(','),
        "pass --decimal-comma if the comma starts a fraction, and remove any between thousands"
    );
    Ok(text.into())
}
