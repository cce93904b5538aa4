//! The running value of one aggregate in one group. No result depends on the order of the rows.

use std::cmp::Ordering;

use super::float_sum::FloatSum;
use crate::error::{Result, error};
use crate::expression::key::Column;
use crate::index::aggregate::narrow_sum;
use crate::index::maintainer::AggregateFunction;
use crate::types::scalar::{DECIMAL_DIGITS, Scalar, split_decimal};
use crate::types::value::Value;

pub(super) struct Accumulator<'p> {
    function: AggregateFunction,
    column: Option<&'p Column>,
    count: u64,
    /// The sum of the integers, or of the floors of decimals, as a 192-bit number.
    sum: (u128, i64),
    /// For decimals: the sum of what lies above each floor, below one whole, and the largest scale.
    fraction: (i128, u8),
    float_sum: Option<Box<FloatSum>>,
    /// The least or greatest value, and its element.
    extreme: Option<(Vec<u8>, Value<'static>)>,
}

const DECIMAL_UNIT: i128 = 10_i128.pow(DECIMAL_DIGITS as u32);

impl<'p> Accumulator<'p> {
    pub fn new(function: AggregateFunction, column: Option<&'p Column>) -> Self {
        Self {
            function,
            column,
            count: 0,
            sum: (0, 0),
            fraction: (0, 0),
            float_sum: None,
            extreme: None,
        }
    }

    #[inline]
    pub fn add_records(&mut self, count: usize) {
        self.count += count as u64;
    }

    /// Whether [`Self::add_integer`] can take the place of [`Self::add_value`].
    #[inline]
    pub fn is_additive(&self) -> bool {
        !matches!(self.function, AggregateFunction::Min | AggregateFunction::Max)
    }

    #[inline]
    pub fn add_integer(&mut self, number: i128) {
        self.count += 1;
        self.add_whole(number);
    }

    pub fn add_value(&mut self, value: Value<'_>, scratch: &mut Vec<u8>) {
        self.count += 1;
        match (self.function, &value) {
            (AggregateFunction::Count, _) => {}
            (AggregateFunction::Min | AggregateFunction::Max, _) => {
                self.add_extreme(value, scratch)
            }
            (_, &Value::Integer(number) | &Value::Duration(number)) => self.add_whole(number),
            (_, &Value::Huge(number)) => self.add_wide(number, 0),
            (_, &Value::F32(number)) => self.add_float(number.into()),
            (_, &Value::F64(number)) => self.add_float(number),
            (_, &Value::Decimal(digits, scale)) => {
                let (floor, fraction) = split_decimal(digits, scale);
                let fraction = self.fraction.0 + fraction;
                self.add_whole(floor + fraction / DECIMAL_UNIT);
                self.fraction = (fraction % DECIMAL_UNIT, self.fraction.1.max(scale));
            }
            _ => {}
        }
    }

    #[inline]
    fn add_whole(&mut self, number: i128) {
        self.add_wide(number.cast_unsigned(), -i64::from(number < 0));
    }

    #[inline]
    fn add_wide(&mut self, low: u128, high: i64) {
        let (low, carry) = self.sum.0.overflowing_add(low);
        self.sum = (low, self.sum.1 + high + i64::from(carry));
    }

    fn add_float(&mut self, number: f64) {
        self.float_sum.get_or_insert_default().add(number);
    }

    fn add_extreme(&mut self, value: Value<'_>, element: &mut Vec<u8>) {
        element.clear();
        self.column
            .expect("a minimum or maximum has a column")
            .codec
            .pack(Some(value.clone()), element);
        let expected = if self.function == AggregateFunction::Min {
            Ordering::Less
        } else {
            Ordering::Greater
        };
        if self.extreme.as_ref().is_none_or(|(known, _)| (*element).cmp(known) == expected) {
            self.extreme = Some((element.clone(), value.into_owned()));
        }
    }

    pub fn finish(&mut self) -> Result<Option<Value<'static>>> {
        let scalar = self.column.and_then(|column| column.codec.scalar());
        Ok(match self.function {
            AggregateFunction::Count => Some(Value::Integer(self.count.into())),
            AggregateFunction::Min | AggregateFunction::Max => {
                self.extreme.as_ref().map(|(_, value)| value.clone())
            }
            AggregateFunction::Average if self.count == 0 => None,
            AggregateFunction::Average if scalar == Some(Scalar::Duration) => {
                Some(Value::F64(self.get_float_sum() / 1e9 / self.count as f64))
            }
            AggregateFunction::Average => {
                Some(Value::F64(self.get_float_sum() / self.count as f64))
            }
            AggregateFunction::Sum => {
                let name = self.column.map_or("", |column| &column.name);
                Some(self.get_sum(scalar).ok_or_else(|| {
                    error!(Overflow, "the sum of `{name}` is wider than 128 bits")
                })?)
            }
        })
    }

    fn get_sum(&mut self, scalar: Option<Scalar>) -> Option<Value<'static>> {
        let whole = narrow_sum(self.sum.0, self.sum.1);
        match scalar? {
            Scalar::F32 | Scalar::F64 => Some(Value::F64(self.get_float_sum())),
            Scalar::Decimal => {
                let (fraction, scale) = self.fraction;
                let digits = whole?.to_integer()?.checked_mul(10_i128.pow(scale.into()))?;
                Some(Value::Decimal(
                    digits.checked_add(fraction / 10_i128.pow((DECIMAL_DIGITS - scale).into()))?,
                    scale,
                ))
            }
            Scalar::Duration => whole?.to_integer().map(Value::Duration),
            _ => whole,
        }
    }

    fn get_float_sum(&mut self) -> f64 {
        match (
            &self.float_sum,
            narrow_sum(self.sum.0, self.sum.1).and_then(|whole| whole.to_integer()),
        ) {
            (Some(sum), _) => sum.get_total(),
            (None, Some(whole)) => whole as f64 + self.fraction.0 as f64 / DECIMAL_UNIT as f64,
            (None, None) => self.sum.1 as f64 * 2_f64.powi(128) + self.sum.0 as f64,
        }
    }
}
