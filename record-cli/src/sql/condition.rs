//! Translates `WHERE` from three-valued logic into two-valued predicates.
//!
//! Each function returns the predicate that its condition has the truth value `expected`. A
//! condition that is unknown has neither, so `NOT` only flips `expected`, and never complements.

use std::cmp::Ordering;

use anyhow::Result;
use record_layer::dynamic::{FieldRef, Predicate, Value};
use record_layer::schema::{Node, Scalar};
use sqlparser::ast::{BinaryOperator, Expr, InTarget, UnaryOperator};

use super::literal::{Floor, Literal};
use super::parse::{MAX_NESTING, reject_nesting};
use super::scope::Scope;
use super::syntax::{reject_expression, strip_parentheses};
use super::{reject_feature, reject_input};
use crate::format::quote_excerpt;

#[derive(Clone)]
enum Operand {
    Field(FieldRef),
    Literal(Literal),
}

/// The predicate that `condition` is true.
pub fn translate_condition(scope: &Scope<'_>, condition: &Expr) -> Result<Predicate> {
    Translator { scope, depth: 0 }.translate(condition, true)
}

fn create_constant(value: bool) -> Predicate {
    if value { Predicate::all([]) } else { Predicate::any([]) }
}

fn combine(operands: impl IntoIterator<Item = Predicate>, is_and: bool) -> Predicate {
    if is_and { Predicate::all(operands) } else { Predicate::any(operands) }
}

fn negate_unless(keeps_value: bool, predicate: Predicate) -> Predicate {
    if keeps_value { predicate } else { !predicate }
}

/// The predicate that a test of `field` is `expected`, where `test` fails for `None`.
fn expect_test(field: &FieldRef, test: Predicate, expected: bool) -> Predicate {
    match expected {
        false if field.is_optional() => field.is_some().and(!test),
        _ => negate_unless(expected, test),
    }
}

impl Operand {
    fn is_null(&self) -> Predicate {
        match self {
            Self::Field(field) if field.is_optional() => field.is_none(),
            _ => create_constant(matches!(self, Self::Literal(Literal::Null))),
        }
    }
}

#[derive(Clone, Copy)]
struct Translator<'a> {
    scope: &'a Scope<'a>,
    depth: usize,
}

impl Translator<'_> {
    fn translate(mut self, condition: &Expr, expected: bool) -> Result<Predicate> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(reject_nesting());
        }
        let condition = strip_parentheses(condition);
        // For the tests that are never unknown.
        let expect = |test| Ok(negate_unless(expected, test));
        match condition {
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => self.translate(expr, !expected),
            Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                let operands =
                    flatten_chain(condition, op).map(|operand| self.translate(operand, expected));
                let is_and = (*op == BinaryOperator::And) == expected;
                Ok(combine(operands.collect::<Result<Vec<_>>>()?, is_and))
            }
            Expr::BinaryOp { left, op, right } => {
                let (ordering, is_required) = match op {
                    BinaryOperator::Eq => (Ordering::Equal, true),
                    BinaryOperator::NotEq => (Ordering::Equal, false),
                    BinaryOperator::Lt => (Ordering::Less, true),
                    BinaryOperator::GtEq => (Ordering::Less, false),
                    BinaryOperator::Gt => (Ordering::Greater, true),
                    BinaryOperator::LtEq => (Ordering::Greater, false),
                    _ => return Err(reject_expression(condition, "WHERE")),
                };
                let (left, right) = (self.resolve(left)?, self.resolve(right)?);
                self.compare(&left, ordering, &right, is_required == expected)
            }
            Expr::Between { expr, negated, low, high } => {
                let (value, is_within) = (self.resolve(expr)?, expected != *negated);
                let tests = [
                    self.compare(&value, Ordering::Less, &self.resolve(low)?, !is_within)?,
                    self.compare(&value, Ordering::Greater, &self.resolve(high)?, !is_within)?,
                ];
                Ok(combine(tests, is_within))
            }
            Expr::In { expr, target: InTarget::List(list), negated, global: false } => {
                self.translate_in(&self.resolve(expr)?, list, expected != *negated)
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char } => {
                self.translate_like(expr, pattern, escape_char.as_deref(), expected != *negated)
            }
            Expr::IsNull(value) => expect(self.resolve(value)?.is_null()),
            Expr::IsNotNull(value) => expect(!self.resolve(value)?.is_null()),
            Expr::IsTrue(inner) => expect(self.translate(inner, true)?),
            Expr::IsNotTrue(inner) => expect(!self.translate(inner, true)?),
            Expr::IsFalse(inner) => expect(self.translate(inner, false)?),
            Expr::IsNotFalse(inner) => expect(!self.translate(inner, false)?),
            _ => {
                let value = self.resolve(condition)?;
                let truth = match value {
                    Operand::Literal(Literal::Number(number)) => {
                        return expect(create_constant(number != Default::default()));
                    }
                    _ => Operand::Literal(Literal::Bool(true)),
                };
                self.compare(&value, Ordering::Equal, &truth, expected)
            }
        }
    }

    fn resolve(self, expression: &Expr) -> Result<Operand> {
        if let Some(field) = self.scope.resolve_field(expression)? {
            return Ok(Operand::Field(field));
        }
        let literal = Literal::from_expression(expression)?;
        literal
            .map(Operand::Literal)
            .ok_or_else(|| reject_expression(strip_parentheses(expression), "WHERE"))
    }

    /// The condition that `left` has this `ordering` relative to `right`.
    fn compare(
        self,
        left: &Operand,
        ordering: Ordering,
        right: &Operand,
        expected: bool,
    ) -> Result<Predicate> {
        match (left, right) {
            (Operand::Literal(Literal::Null), _) | (_, Operand::Literal(Literal::Null)) => {
                Ok(create_constant(false))
            }
            (Operand::Literal(left), Operand::Literal(right)) => {
                Ok(create_constant((left.compare(right)? == ordering) == expected))
            }
            (Operand::Literal(_), Operand::Field(_)) => {
                self.compare(right, ordering.reverse(), left, expected)
            }
            (Operand::Field(field), Operand::Literal(literal)) => {
                let floor = literal.find_floor(field, self.scope.parse_options)?;
                let test = match (ordering, floor) {
                    (Ordering::Equal, floor) => test_membership(field, vec![floor]),
                    (Ordering::Less, None) => create_constant(false),
                    (Ordering::Less, Some((floor, true))) => field.lt(floor),
                    (Ordering::Less, Some((floor, false))) => field.le(floor),
                    (Ordering::Greater, None) => !left.is_null(),
                    (Ordering::Greater, Some((floor, _))) => field.gt(floor),
                };
                Ok(expect_test(field, test, expected))
            }
            (Operand::Field(left), Operand::Field(right)) => Err(reject_feature(format_args!(
                "comparing the column `{}` with the column `{}`",
                left.name(),
                right.name()
            ))),
        }
    }

    fn translate_in(self, value: &Operand, list: &[Expr], expected: bool) -> Result<Predicate> {
        let (mut floors, mut tests) = (Vec::new(), Vec::new());
        for item in list {
            match (value, self.resolve(item)?) {
                (Operand::Field(field), Operand::Literal(literal))
                    if !matches!(literal, Literal::Null) =>
                {
                    floors.push(literal.find_floor(field, self.scope.parse_options)?);
                }
                (_, item) => tests.push(self.compare(value, Ordering::Equal, &item, expected)?),
            }
        }
        if let (Operand::Field(field), false) = (value, floors.is_empty()) {
            tests.push(expect_test(field, test_membership(field, floors), expected));
        }
        Ok(combine(tests, !expected))
    }

    fn translate_like(
        self,
        value: &Expr,
        pattern: &Expr,
        escape: Option<&Expr>,
        expected: bool,
    ) -> Result<Predicate> {
        let (field, pattern) = match (self.resolve(value)?, self.resolve(pattern)?) {
            (_, Operand::Literal(Literal::Null)) => return Ok(create_constant(false)),
            (Operand::Field(field), Operand::Literal(Literal::Text(pattern))) => (field, pattern),
            _ => return Err(reject_feature("LIKE of anything but a column and a string")),
        };
        if *field.value_type() != Node::Scalar(Scalar::String) {
            return Err(reject_input(format_args!(
                "LIKE needs a string, and `{}` is not one",
                field.name()
            )));
        }
        let escape = match escape.map(Literal::from_expression).transpose()? {
            None => None,
            Some(Some(Literal::Text(text))) if let Ok(character) = text.parse() => Some(character),
            Some(_) => return Err(reject_input("ESCAPE needs a string of one character")),
        };
        Ok(expect_test(&field, test_pattern(&field, &pattern, escape)?, expected))
    }
}

/// The operands of a chain of `operator`, from left to right. Its tree is as deep as it is long.
fn flatten_chain<'e>(chain: &'e Expr, operator: &BinaryOperator) -> impl Iterator<Item = &'e Expr> {
    let mut pending = vec![chain];
    std::iter::from_fn(move || {
        loop {
            match strip_parentheses(pending.pop()?) {
                Expr::BinaryOp { left, op, right } if op == operator => {
                    pending.extend([&**right, left])
                }
                operand => return Some(operand),
            }
        }
    })
}

/// That `field` equals one of the literals that have these `floors`.
fn test_membership(field: &FieldRef, floors: Vec<Floor>) -> Predicate {
    let values =
        floors.into_iter().flatten().filter_map(|(value, is_exact)| is_exact.then_some(value));
    if !matches!(field.value_type(), Node::Enum(_)) {
        return field.any_of(values);
    }
    // Unlike equality, this also suits variants that have fields.
    Predicate::any(values.filter_map(|value| match value {
        Value::Variant(name, _) => Some(field.is_variant(&name)),
        _ => None,
    }))
}

fn test_pattern(field: &FieldRef, pattern: &str, escape: Option<char>) -> Result<Predicate> {
    let reject_pattern = |reason: &str| {
        reject_input(format_args!(
            "the LIKE pattern {} is not supported: {reason}",
            quote_excerpt(pattern)
        ))
    };
    let (mut text, mut has_leading_wildcard, mut has_trailing_wildcard) =
        (String::new(), false, false);
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        let literal = match character {
            _ if Some(character) == escape => {
                characters.next().ok_or_else(|| reject_pattern("the escape character is last"))?
            }
            '%' => {
                *(if text.is_empty() {
                    &mut has_leading_wildcard
                } else {
                    &mut has_trailing_wildcard
                }) = true;
                continue;
            }
            '_' => {
                return Err(reject_pattern(
                    r"`_` is a wildcard; for an underscore write `\_` and add ESCAPE '\'",
                ));
            }
            _ => character,
        };
        if has_trailing_wildcard {
            return Err(reject_pattern("`%` can only be at the start or the end"));
        }
        text.push(literal);
    }
    Ok(match (has_leading_wildcard, has_trailing_wildcard) {
        (false, false) => field.eq(text),
        (false, true) => field.starts_with(text),
        (true, false) => field.ends_with(text),
        (true, true) => field.contains(text),
    })
}
