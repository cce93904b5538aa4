//! Counts and sums. A group has one key, which writers add to atomically and so never conflict on.
//!
//! The value is one little-endian number in two's complement, made of fields:
//!
//! | Field | Bytes | Holds | In |
//! |---|---|---|---|
//! | Count | 8 | the records, so that an empty group is all zeros and can be cleared | all |
//! | Fraction | 16 | the sum of what lies above each floor, in units of 10^-28 | sums of decimals |
//! | Integer | 24 | the sum of the integers or floors, too wide ever to wrap | sums |
//!
//! The true sums of the lower fields are never negative, so no borrow stays across a boundary.

use kv_core::limits::get_write_bytes;
use kv_core::{Atomic, Mutations, Op, Pairs};
use smallvec::SmallVec;

use super::maintainer::{AggregateFunction, AggregateIndex, IndexMaintainer};
use super::update::IndexDelta;
use crate::error::{Result, error, report_corruption};
use crate::metadata::index::{Index, IndexedRecord};
use crate::types::scalar::{DECIMAL_DIGITS, Scalar, join_decimal, split_decimal};
use crate::types::value::Value;

type Operand = SmallVec<u8, 48>;

pub(super) enum AdditiveMaintainer {
    Count,
    Sum,
}

impl IndexMaintainer for AdditiveMaintainer {
    fn check_definition(&self, index: &Index) -> Result<(), &'static str> {
        let summable = |scalar: Scalar| {
            scalar.get_integer_layout().is_some()
                || matches!(scalar, Scalar::Decimal | Scalar::Duration)
        };
        match (self, index.columns.last()) {
            (Self::Count, _) => Ok(()),
            (Self::Sum, Some(last))
                if !last.is_each() && last.codec.scalar().is_some_and(summable) =>
            {
                Ok(())
            }
            (Self::Sum, _) => Err("a sum needs one integer, decimal or duration from each record"),
        }
    }

    fn append_entries(
        &self,
        index: &Index,
        record: &IndexedRecord<'_>,
        out: &mut Pairs,
    ) -> Result<()> {
        let mut operand = Operand::from(1_u64.to_le_bytes());
        if let Some(column) = index.columns.get(self.get_group_column_count(index)) {
            let (low, negative) = match column.value(&record.fields)? {
                Some(Value::Integer(number) | Value::Duration(number)) => {
                    (number.cast_unsigned(), number < 0)
                }
                Some(Value::Huge(number)) => (number, false),
                Some(Value::Decimal(digits, scale)) => {
                    let (floor, fraction) = split_decimal(digits, scale);
                    operand.extend(fraction.to_le_bytes());
                    (floor.cast_unsigned(), floor < 0)
                }
                _ => return Ok(()),
            };
            operand.extend(low.to_le_bytes());
            operand.extend((-i64::from(negative)).to_le_bytes());
        }
        index.for_each_key(self.get_group_column_count(index), record, &mut |key, _| {
            out.push(key, &operand);
            Ok(())
        })
    }

    fn write(&self, update: &IndexDelta<'_>, out: &mut Mutations) {
        for (key, operand) in update.added.iter() {
            out.push(Op::Atomic(Atomic::Add), key, operand);
        }
        for (key, operand) in update.removed.iter() {
            out.push(Op::Atomic(Atomic::Add), key, &negate_operand(operand));
        }
        let mut emptied: Vec<_> =
            update.removed.iter().map(|(key, operand)| (key, operand.len())).collect();
        emptied.sort_unstable();
        emptied.dedup();
        for (key, width) in emptied {
            out.push(Op::Atomic(Atomic::CompareAndClear), key, &[0; 48][..width]);
        }
    }

    fn measure_entry(&self, key_length: usize, value_length: usize) -> usize {
        // A removal subtracts, and then clears the key if the total is zero.
        2 * get_write_bytes(key_length, value_length)
    }

    fn as_aggregate_index(&self) -> Option<&dyn AggregateIndex> {
        Some(self)
    }
}

fn negate_operand(operand: &[u8]) -> Operand {
    let mut borrow = false;
    let negate = |&byte: &u8| {
        let difference;
        (difference, borrow) = 0_u8.borrowing_sub(byte, borrow);
        difference
    };
    operand.iter().map(negate).collect()
}

impl AggregateIndex for AdditiveMaintainer {
    fn get_group_column_count(&self, index: &Index) -> usize {
        index.columns.len() - usize::from(matches!(self, Self::Sum))
    }

    fn get_function(&self) -> AggregateFunction {
        if let Self::Count = self { AggregateFunction::Count } else { AggregateFunction::Sum }
    }

    fn get_empty_aggregate(&self, index: &Index) -> Option<Value<'static>> {
        let measured = index
            .columns
            .get(self.get_group_column_count(index))
            .and_then(|column| column.codec.scalar());
        Some(Value::from_integer(measured.unwrap_or(Scalar::U64), 0))
    }

    fn decode_aggregate(
        &self,
        index: &Index,
        _: &[u8],
        value: &[u8],
    ) -> Result<Option<Value<'static>>> {
        let report_truncation = || {
            report_corruption(format_args!(
                "an aggregate of {index} has only {} bytes",
                value.len()
            ))
        };
        let (count, sum) = value.split_first_chunk().ok_or_else(report_truncation)?;
        if let Self::Count = self {
            return Ok(Some(Value::Integer(u64::from_le_bytes(*count).into())));
        }
        let (sum, high) = sum.split_last_chunk().ok_or_else(report_truncation)?;
        let (fraction, low) = sum.split_last_chunk().ok_or_else(report_truncation)?;
        let low = u128::from_le_bytes(*low);
        let whole = narrow_sum(low, i64::from_le_bytes(*high));
        let is_duration =
            index.columns.last().and_then(|column| column.codec.scalar()) == Some(Scalar::Duration);
        let total = match (whole, fraction.first_chunk()) {
            (whole, None) if is_duration => {
                whole.and_then(|whole| whole.to_integer()).map(Value::Duration)
            }
            (whole, None) => whole,
            (Some(Value::Integer(floors)), Some(fraction)) => {
                let (fraction, unit) =
                    (u128::from_le_bytes(*fraction), 10_u128.pow(DECIMAL_DIGITS.into()));
                let floor = floors.checked_add_unsigned(fraction / unit);
                floor
                    .and_then(|floor| join_decimal(floor, (fraction % unit).cast_signed()))
                    .map(|(digits, scale)| Value::Decimal(digits, scale))
            }
            _ => None,
        };
        total.map(Some).ok_or_else(
            || error!(Overflow for index, "the total of {index} is wider than 128 bits"),
        )
    }
}

/// The 192-bit number with these halves, if it fits 128 bits.
pub(crate) fn narrow_sum(low: u128, high: i64) -> Option<Value<'static>> {
    match high {
        0 => Some(low.into()),
        -1 if low.cast_signed() < 0 => Some(Value::Integer(low.cast_signed())),
        _ => None,
    }
}
