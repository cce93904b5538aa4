//! Predicates on fields that are found by name.

use std::ops::{Bound, Not, RangeBounds};

use super::RecordType;
use super::field_ref::{FieldRef, Origin};
use crate::codec::row::Encoder;
use crate::error::{Result, error};
use crate::expression::predicate::{FieldTest, LogicalPredicate};
use crate::types::descriptor::Node;
use crate::types::scalar::Scalar;
use crate::types::value::Value;

/// A condition on the records of one [`RecordType`], from the methods of a [`FieldRef`].
///
/// It has the two-valued logic of a typed [`Predicate`](crate::Predicate).
#[derive(Clone)]
#[must_use = "a predicate does nothing until a query filters by it"]
pub struct Predicate {
    logical: LogicalPredicate,
    /// What its first test was made from. A constant has none, and suits every record type.
    origin: Option<Origin>,
}

impl Predicate {
    pub(super) fn new(origin: &Origin, logical: LogicalPredicate) -> Self {
        Self { logical, origin: Some(origin.clone()) }
    }

    /// The predicate, which is invalid unless it is on `record_type`.
    pub(super) fn into_logical(self, record_type: &RecordType) -> LogicalPredicate {
        match self.origin.map(|origin| origin.check_record_type(record_type)) {
            Some(Err(error)) => LogicalPredicate::from_error(error),
            _ => self.logical,
        }
    }

    /// That both hold.
    pub fn and(self, other: Self) -> Self {
        self.combine_with(other, LogicalPredicate::and)
    }

    /// That at least one holds.
    pub fn or(self, other: Self) -> Self {
        self.combine_with(other, LogicalPredicate::or)
    }

    /// That all of `predicates` hold, as is true of none.
    pub fn all(predicates: impl IntoIterator<Item = Self>) -> Self {
        Self::combine_all(predicates, true)
    }

    /// That at least one of `predicates` holds, as is false of none.
    pub fn any(predicates: impl IntoIterator<Item = Self>) -> Self {
        Self::combine_all(predicates, false)
    }

    fn combine_with(
        self,
        other: Self,
        operator: fn(LogicalPredicate, LogicalPredicate) -> LogicalPredicate,
    ) -> Self {
        let Some(origin) = self.origin else {
            return Self { logical: operator(self.logical, other.logical), ..other };
        };
        Self::new(&origin, operator(self.logical, other.into_logical(&origin.record_type)))
    }

    fn combine_all(predicates: impl IntoIterator<Item = Self>, is_and: bool) -> Self {
        let mut origin: Option<Origin> = None;
        let operands = predicates.into_iter().map(|predicate| match &origin {
            Some(first) => predicate.into_logical(&first.record_type),
            None => {
                origin = predicate.origin;
                predicate.logical
            }
        });
        Self { logical: LogicalPredicate::combine_all(operands, is_and), origin }
    }
}

impl Not for Predicate {
    type Output = Self;

    fn not(self) -> Self {
        Self { logical: self.logical.negate(), ..self }
    }
}

debug_as_name!(Predicate);

impl FieldRef {
    /// That the field equals `value`, which may be [`Value::None`] if the field is optional.
    pub fn eq<'v>(&self, value: impl Into<Value<'v>>) -> Predicate {
        self.any_of([value])
    }

    /// That the field does not equal `value`, as `None` does not.
    pub fn ne<'v>(&self, value: impl Into<Value<'v>>) -> Predicate {
        !self.eq(value)
    }

    /// That the field equals one of `values`.
    pub fn any_of<'v>(&self, values: impl IntoIterator<Item: Into<Value<'v>>>) -> Predicate {
        let argument_type = (self.get_value_node(), self.is_optional());
        self.create_predicate(|| {
            self.check_comparable(self.get_value_node())?;
            FieldTest::any_of(values, |value, out| {
                self.encode_argument(argument_type, &value.into(), out)
            })
        })
    }

    /// That the field is less than `value`.
    pub fn lt<'v>(&self, value: impl Into<Value<'v>>) -> Predicate {
        self.range(..value.into())
    }

    /// That the field is at most `value`.
    pub fn le<'v>(&self, value: impl Into<Value<'v>>) -> Predicate {
        self.range(..=value.into())
    }

    /// That the field is greater than `value`.
    pub fn gt<'v>(&self, value: impl Into<Value<'v>>) -> Predicate {
        self.range((Bound::Excluded(value.into()), Bound::Unbounded))
    }

    /// That the field is at least `value`.
    pub fn ge<'v>(&self, value: impl Into<Value<'v>>) -> Predicate {
        self.range(value.into()..)
    }

    /// That the field is within `range`. `None` is in no range, and nothing is in an inverted one.
    pub fn range<'v>(&self, range: impl RangeBounds<Value<'v>>) -> Predicate {
        let write_bound = |bound: Bound<&Value<'_>>, out: &mut Encoder| -> Result<Bound<()>> {
            if let Bound::Included(value) | Bound::Excluded(value) = bound {
                self.encode_argument((self.get_value_node(), false), value, out)?;
            }
            Ok(bound.map(drop))
        };
        self.create_predicate(|| {
            self.check_ordered()?;
            FieldTest::within(|out| {
                Ok((write_bound(range.start_bound(), out)?, write_bound(range.end_bound(), out)?))
            })
        })
    }

    /// That the string or byte string starts with `prefix`.
    pub fn starts_with<'v>(&self, prefix: impl Into<Value<'v>>) -> Predicate {
        self.create_predicate(|| self.to_substring(&prefix.into()).map(FieldTest::StartsWith))
    }

    /// That the string or byte string ends with `suffix`.
    pub fn ends_with<'v>(&self, suffix: impl Into<Value<'v>>) -> Predicate {
        self.create_predicate(|| self.to_substring(&suffix.into()).map(FieldTest::EndsWith))
    }

    /// That the string or byte string has `part` within it, or that the list or set has it as an
    /// element.
    pub fn contains<'v>(&self, part: impl Into<Value<'v>>) -> Predicate {
        let (part, shape) = (part.into(), self.get_shape());
        self.create_predicate(|| {
            let &Node::List(item, _) = self.value_type() else {
                return self.to_substring(&part).map(FieldTest::HasSubstring);
            };
            let element = shape.required(item);
            self.check_comparable(element)?;
            Encoder::collect(|out| self.encode_argument((element, element != item), &part, out))
                .map(|arguments| FieldTest::HasElement { arguments })
        })
    }

    /// That the field, or an `Option` on the way to it, is `None`.
    pub fn is_none(&self) -> Predicate {
        self.create_predicate(|| match self.is_optional() {
            true => Ok(FieldTest::IsNone),
            false => Err(self.report_misuse("is never `None`")),
        })
    }

    /// That the field has a value.
    pub fn is_some(&self) -> Predicate {
        !self.is_none()
    }

    /// That the enum has the variant called `name`, with any fields.
    pub fn is_variant(&self, name: &str) -> Predicate {
        self.create_predicate(|| {
            let found = match self.value_type() {
                Node::Enum(variants) => (0..).zip(&variants.list).find(|(_, own)| own.name == name),
                _ => None,
            };
            let report = || self.report_misuse(&format!("has no variant {name:?}"));
            Ok(FieldTest::IsVariant(found.ok_or_else(report)?.0))
        })
    }

    fn create_predicate(&self, create_test: impl FnOnce() -> Result<FieldTest>) -> Predicate {
        Predicate::new(&self.origin, LogicalPredicate::from_test(self.path.clone(), create_test()))
    }

    fn to_substring(&self, part: &Value<'_>) -> Result<Vec<u8>> {
        match (self.value_type(), part) {
            (Node::Scalar(Scalar::String), Value::Text(text)) => Ok(text.as_bytes().into()),
            (Node::Scalar(Scalar::Bytes), Value::Bytes(bytes)) => Ok(bytes.to_vec()),
            (Node::Scalar(scalar @ (Scalar::String | Scalar::Bytes)), _) => Err(error!(
                InvalidInput,
                "{}: expected {scalar}, found {:.80}",
                self.origin,
                part.to_literal()
            )),
            _ => Err(self.report_misuse("is not a string or a byte string")),
        }
    }
}
