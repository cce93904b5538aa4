//! Equality of a field with a value. For a struct of key fields, it is that of each column.

use crate::codec::row::{Decoder, Encoder};
use crate::error::Result;
use crate::expression::predicate::{FieldPath, FieldTest, LogicalPredicate};
use crate::field::key::Arg;
use crate::field::key_part::{KeyLayout, KeyPart, OptionalKeyPart};
use crate::limits;

#[inline]
pub(super) fn test_equal<T: OptionalKeyPart>(
    path: FieldPath,
    value: impl Arg<T::Argument>,
) -> LogicalPredicate {
    if !<T::Part as KeyPart>::Layout::IS_STRUCT {
        return LogicalPredicate::from_test(path, FieldTest::equal_to(|out| value.encode_arg(out)));
    }
    Encoder::collect(|out| value.encode_arg(out))
        .and_then(|arguments| test_columns::<T::Part>(&path, &arguments))
        .unwrap_or_else(|error| LogicalPredicate::from_test(path, Err(error)))
}

pub(super) fn test_any_of<T: OptionalKeyPart>(
    path: FieldPath,
    values: impl IntoIterator<Item: Arg<T::Argument>>,
) -> LogicalPredicate {
    if !<T::Part as KeyPart>::Layout::IS_STRUCT {
        return LogicalPredicate::from_test(
            path,
            FieldTest::any_of(values, |value, out| value.encode_arg(out)),
        );
    }
    // One more than the limit is enough to be rejected, and ends an endless iterator.
    let values = values.into_iter().take(limits::PREDICATE_TESTS + 1);
    LogicalPredicate::combine_all(values.map(|value| test_equal::<T>(path.clone(), value)), false)
}

/// That each column of the struct at `path` equals its value in `arguments`.
fn test_columns<K: KeyPart>(path: &[u16], arguments: &[u8]) -> Result<LogicalPredicate> {
    let (mut columns, mut input, mut tests) = (Vec::new(), Decoder::new(arguments), Vec::new());
    K::Layout::list_columns(path, 0, &mut columns);
    for (path, skip_argument) in columns {
        let start = input.rest;
        skip_argument(&mut input)?;
        let arguments = start[..start.len() - input.rest.len()].to_vec();
        let test = FieldTest::AnyOf { arguments, value_count: 1 };
        tests.push(LogicalPredicate::from_test(path.into_iter().collect(), Ok(test)));
    }
    Ok(LogicalPredicate::combine_all(tests, true))
}
