//! What `when(..)` expands to. The bounds make a test that does not suit its field a compile error.
//!
//! `T` is the type at the end of `path`, in an `Option` for each one on the way.

use super::columns::Prefix;
use super::predicate::{Comparable, Contained};
pub use crate::catalog::condition::ConditionOperator;
use crate::catalog::condition::{Condition, ConditionNode};
use crate::codec::row::Encoder;
use crate::error::{Result, error};
use crate::expression::predicate::FieldTest;
use crate::field::Field;
use crate::field::key::{Arg, OrderedKey};
use crate::types::descriptor::{Node, Shape};

type Declared = Condition<&'static str>;
type Path<'a> = &'a [&'static str];

/// `!condition`.
pub fn negate(condition: Declared) -> Declared {
    Condition(ConditionNode::Not(Box::new(condition)))
}

/// `a && b`.
pub fn require_all(operands: Vec<Declared>) -> Declared {
    Condition(ConditionNode::And(operands))
}

/// `a || b`.
pub fn require_any(operands: Vec<Declared>) -> Declared {
    Condition(ConditionNode::Or(operands))
}

/// `field == value`.
pub fn test_equality<T: Comparable>(
    path: Path<'_>,
    value: impl Arg<T::Column>,
) -> Result<Declared> {
    Condition::equals(path.into(), value)
}

/// `field < value`, or another order comparison.
pub fn test_order<T: Comparable<Value: OrderedKey>>(
    path: Path<'_>,
    operator: ConditionOperator,
    value: impl Arg<T::Value>,
) -> Result<Declared> {
    let value = Encoder::collect(|out| value.encode_arg(out))?;
    Ok(Condition::test_field(path.into(), operator, value))
}

/// `field.starts_with(affix)` or `field.ends_with(affix)`.
pub fn test_affix<T: Comparable>(
    path: Path<'_>,
    operator: ConditionOperator,
    affix: impl Prefix<T::Value>,
) -> Declared {
    Condition::test_field(path.into(), operator, affix.prefix_bytes().into())
}

/// `field.contains(part)`.
pub fn test_containment<T, Marker>(
    path: Path<'_>,
    part: impl Contained<T, Marker>,
) -> Result<Declared> {
    let (operator, value) = match part.to_test()?.0 {
        FieldTest::HasSubstring(substring) => (ConditionOperator::HasSubstring, substring),
        FieldTest::HasElement { arguments } => (ConditionOperator::HasElement, arguments),
        other => unreachable!("{other:?} is no containment test"),
    };
    Ok(Condition::test_field(path.into(), operator, value))
}

/// An `Option` of any type.
#[diagnostic::on_unimplemented(
    message = "a field of type `{Self}` is never `None`",
    label = "not an `Option`",
    note = "remove the test, or compare the field with a value"
)]
pub trait Optional {}

#[diagnostic::do_not_recommend]
impl<T> Optional for Option<T> {}

/// `field == None`.
pub fn test_none<T: Optional>(path: Path<'_>) -> Result<Declared> {
    Condition::equals::<Option<bool>>(path.into(), None)
}

/// The enum `E` inside any number of `Option`s, which `Depth` counts.
#[diagnostic::on_unimplemented(
    message = "a field of type `{Self}` cannot match a variant of `{E}`",
    label = "expected a `{E}` or an `Option` of one"
)]
pub trait HoldsEnum<E, Depth> {}

#[diagnostic::do_not_recommend]
impl<E> HoldsEnum<E, ()> for E {}

#[diagnostic::do_not_recommend]
impl<E, Depth, T: HoldsEnum<E, Depth>> HoldsEnum<E, Option<Depth>> for Option<T> {}

/// `matches!(field, E::Variant { .. })`. The function, which is never called, determines `E`.
pub fn test_variant<T: HoldsEnum<E, Depth>, E: Field, Depth>(
    path: Path<'_>,
    variant: &str,
    _: fn(E) -> bool,
) -> Result<Declared> {
    let position = match &Shape::of::<E>()?[Shape::ROOT] {
        Node::Enum(variants) => variants.list.iter().position(|member| member.name == variant),
        _ => None,
    };
    let position = position.ok_or_else(|| {
        error!(InvalidInput, "the field `{}` has no variant `{variant}`", path.join("."))
    })?;
    let mut argument = Encoder::default();
    argument.put((true, position as u32));
    Ok(Condition::test_field(path.into(), ConditionOperator::Equal, argument.bytes))
}
