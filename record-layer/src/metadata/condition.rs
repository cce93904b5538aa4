//! Compiles the stored condition of a partial index, and formats it as `when(..)` declares it.

use crate::catalog::condition::{Condition, ConditionNode, ConditionOperator, FieldCondition};
use crate::codec::key::{describe_elements, is_element};
use crate::codec::key_bounds::{NONE_ELEMENT, VALUES_BEGIN, VALUES_END, get_boundary_after};
use crate::error::{Result, error, report_corruption};
use crate::expression::binder::intern_column;
use crate::expression::bound_predicate::{BoundPredicate, BoundTest};
use crate::expression::interval_set::IntervalSet;
use crate::expression::key::Column;
use crate::types::descriptor::{MemberId, Shape};
use crate::types::scalar::Scalar;
use crate::types::value::Value;

/// The conjunction of `conditions` over rows of `shape`, and the columns that its slots name.
pub(super) fn bind_conditions(
    conditions: &[Condition<MemberId>],
    shape: &Shape,
) -> Result<(BoundPredicate, Vec<Column>)> {
    let mut binder = ConditionBinder { shape, columns: Vec::new() };
    Ok((binder.bind_operands(conditions, true, false)?, binder.columns))
}

struct ConditionBinder<'a> {
    shape: &'a Shape,
    columns: Vec<Column>,
}

impl ConditionBinder<'_> {
    fn bind(
        &mut self,
        condition: &Condition<MemberId>,
        is_negated: bool,
    ) -> Result<BoundPredicate> {
        match &condition.0 {
            ConditionNode::Not(inner) => self.bind(inner, !is_negated),
            ConditionNode::And(operands) => self.bind_operands(operands, true, is_negated),
            ConditionNode::Or(operands) => self.bind_operands(operands, false, is_negated),
            ConditionNode::Field(test) => self.bind_test(test, is_negated),
        }
    }

    fn bind_operands(
        &mut self,
        operands: &[Condition<MemberId>],
        is_and: bool,
        is_negated: bool,
    ) -> Result<BoundPredicate> {
        let bound = operands.iter().map(|operand| self.bind(operand, is_negated));
        Ok(BoundPredicate::combine(bound.collect::<Result<Vec<_>>>()?, is_and != is_negated))
    }

    fn bind_test(
        &mut self,
        test: &FieldCondition<MemberId>,
        is_negated: bool,
    ) -> Result<BoundPredicate> {
        use ConditionOperator as Operator;
        let slot = intern_column(&mut self.columns, self.shape, test.get_column_spec())?;
        let (column, value) = (&self.columns[slot], &test.value[..]);
        validate_test(column, test)?;
        let to_predicate = |test| Ok(BoundPredicate::Test { test, is_negated });
        let values = match test.operator {
            Operator::Equal => IntervalSet::from_point(value),
            Operator::Less => IntervalSet::from_interval(VALUES_BEGIN, value),
            Operator::LessOrEqual => {
                IntervalSet::from_interval(VALUES_BEGIN, &get_boundary_after(value))
            }
            Operator::Greater => IntervalSet::from_interval(&get_boundary_after(value), VALUES_END),
            Operator::GreaterOrEqual => IntervalSet::from_interval(value, VALUES_END),
            Operator::StartsWith => {
                let (begin, end) =
                    column.codec.pack_prefix_range(get_text_operand(column, value))?;
                IntervalSet::from_interval(&begin, &end)
            }
            Operator::HasElement => {
                let values = IntervalSet::from_point(value);
                return to_predicate(BoundTest::HasElement { slot, values });
            }
            Operator::EndsWith => {
                return to_predicate(BoundTest::EndsWith { slot, suffix: value.into() });
            }
            Operator::HasSubstring => {
                return to_predicate(BoundTest::HasSubstring { slot, substring: value.into() });
            }
        };
        Ok(BoundPredicate::from_values(slot, if is_negated { values.complement() } else { values }))
    }
}

/// Rejects a test that its column does not support, as after bytes are widened to a list.
fn validate_test(column: &Column, test: &FieldCondition<MemberId>) -> Result<()> {
    let (codec, name) = (&column.codec, &column.name);
    let is_supported = if test.operator.is_textual() {
        get_text_operand(column, &test.value).is_some()
    } else if is_element(&test.value) {
        test.value == NONE_ELEMENT || codec.scalar().is_some() || !codec.variant_names().is_empty()
    } else {
        return Err(report_corruption(format_args!(
            "the condition on `{name}` has no valid value"
        )));
    };
    if is_supported {
        return Ok(());
    }
    Err(error!(SchemaMismatch, "the type of `{name}` has no test {:?}", test.operator))
}

/// `bytes` as a value of `column`, if that is a string or a byte string.
fn get_text_operand<'a>(column: &Column, bytes: &'a [u8]) -> Option<Value<'a>> {
    match column.codec.scalar()? {
        Scalar::String => str::from_utf8(bytes).ok().map(Value::from),
        Scalar::Bytes => Some(bytes.into()),
        _ => None,
    }
}

impl Condition<MemberId> {
    /// The condition as one argument of `when(..)`, with the field names of `shape`.
    pub(crate) fn describe(&self, shape: &Shape) -> Result<String> {
        match self.as_equality() {
            Some(test) => describe_test(test, shape, "="),
            None => self.describe_expression(shape),
        }
    }

    fn describe_expression(&self, shape: &Shape) -> Result<String> {
        let describe_operands = |operands: &[Self], separator: &str, identity: bool| {
            let texts = operands.iter().map(|operand| match operand.0 {
                ConditionNode::And(_) | ConditionNode::Or(_) => {
                    Ok(format!("({})", operand.describe_expression(shape)?))
                }
                _ => operand.describe_expression(shape),
            });
            let text = texts.collect::<Result<Vec<_>>>()?.join(separator);
            Ok(if operands.is_empty() { identity.to_string() } else { text })
        };
        match &self.0 {
            ConditionNode::Field(test) => describe_test(test, shape, "=="),
            ConditionNode::And(operands) => describe_operands(operands, " && ", true),
            ConditionNode::Or(operands) => describe_operands(operands, " || ", false),
            ConditionNode::Not(inner) => match inner.as_equality() {
                Some(test) => describe_test(test, shape, "!="),
                None => Ok(format!("!({})", inner.describe_expression(shape)?)),
            },
        }
    }
}

fn describe_test(
    test: &FieldCondition<MemberId>,
    shape: &Shape,
    equality_symbol: &str,
) -> Result<String> {
    let column = Column::for_any_type(shape, test.get_column_spec())?;
    let value = match test.operator.is_textual() {
        true => column.codec.format_value(get_text_operand(&column, &test.value).as_ref()),
        false => describe_elements([&column.codec], &test.value),
    };
    let name = column.name;
    Ok(match test.operator {
        ConditionOperator::Equal => format!("{name} {equality_symbol} {value}"),
        ConditionOperator::Less => format!("{name} < {value}"),
        ConditionOperator::LessOrEqual => format!("{name} <= {value}"),
        ConditionOperator::Greater => format!("{name} > {value}"),
        ConditionOperator::GreaterOrEqual => format!("{name} >= {value}"),
        ConditionOperator::StartsWith => format!("{name}.starts_with({value})"),
        ConditionOperator::EndsWith => format!("{name}.ends_with({value})"),
        ConditionOperator::HasElement | ConditionOperator::HasSubstring => {
            format!("{name}.contains({value})")
        }
    })
}
