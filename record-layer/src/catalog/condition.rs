//! The condition of a partial index, in the form that was declared.
//!
//! It is part of the index's identity, so it is stored without simplification: a release that
//! simplified differently would not recognise the index.

use serde::{Deserialize, Serialize};

use crate::codec::row::{Decoder, Encoder};
use crate::error::Result;
use crate::expression::key::{Column, ColumnSpec};
use crate::field::key::Arg;
use crate::types::descriptor::{MemberId, Shape};

/// A constant predicate on a record's fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Condition<F>(pub(crate) ConditionNode<F>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ConditionNode<F> {
    Not(Box<Condition<F>>),
    And(Vec<Condition<F>>),
    Or(Vec<Condition<F>>),
    #[serde(untagged)]
    Field(FieldCondition<F>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FieldCondition<F> {
    pub path: Vec<F>,
    #[serde(default, skip_serializing_if = "ConditionOperator::is_equality")]
    pub operator: ConditionOperator,
    /// For a text operator, the bytes to search for. Otherwise an encoded [`Arg`] in a declaration,
    /// and in a catalog a key element, which no compatible change to the field's type alters.
    #[serde(with = "serde_bytes")]
    pub value: Vec<u8>,
}

/// How a condition tests a field. `None` satisfies only an equality with `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names are those of the operations")]
pub enum ConditionOperator {
    #[default]
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    HasElement,
    StartsWith,
    EndsWith,
    HasSubstring,
}

impl ConditionOperator {
    fn is_equality(&self) -> bool {
        *self == Self::Equal
    }

    /// Whether the operand is part of a string or byte string, and not a value of the column.
    pub(crate) fn is_textual(self) -> bool {
        matches!(self, Self::StartsWith | Self::EndsWith | Self::HasSubstring)
    }
}

impl<F> Condition<F> {
    /// The condition that the field at `path`, of type `C`, equals `value`.
    pub fn equals<C>(path: Vec<F>, value: impl Arg<C>) -> Result<Self> {
        let value = Encoder::collect(|out| value.encode_arg(out))?;
        Ok(Self::test_field(path, ConditionOperator::Equal, value))
    }

    pub(crate) fn test_field(path: Vec<F>, operator: ConditionOperator, value: Vec<u8>) -> Self {
        Self(ConditionNode::Field(FieldCondition { path, operator, value }))
    }

    /// The test, if this is `field = value`, the only condition that format 1 can express.
    pub(crate) fn as_equality(&self) -> Option<&FieldCondition<F>> {
        match &self.0 {
            ConditionNode::Field(test) if test.operator.is_equality() => Some(test),
            _ => None,
        }
    }
}

impl Condition<&'static str> {
    /// The stored form of this declared condition, for the stored version `shape` of its type.
    pub(super) fn resolve(&self, shape: &Shape) -> Result<Condition<MemberId>> {
        let resolve_all = |operands: &[Self]| -> Result<_> {
            operands.iter().map(|operand| operand.resolve(shape)).collect()
        };
        Ok(Condition(match &self.0 {
            ConditionNode::Not(inner) => ConditionNode::Not(Box::new(inner.resolve(shape)?)),
            ConditionNode::And(operands) => ConditionNode::And(resolve_all(operands)?),
            ConditionNode::Or(operands) => ConditionNode::Or(resolve_all(operands)?),
            ConditionNode::Field(FieldCondition { path, operator, value }) => {
                let path = super::declaration::resolve_field_path(shape, path)?;
                let mut test = FieldCondition { path, operator: *operator, value: Vec::new() };
                if operator.is_textual() {
                    test.value.clone_from(value);
                } else {
                    let column = Column::for_any_type(shape, test.get_column_spec())?;
                    column.codec.pack_arg(&mut Decoder::new(value), &mut test.value)?;
                }
                ConditionNode::Field(test)
            }
        }))
    }
}

impl FieldCondition<MemberId> {
    pub fn get_column_spec(&self) -> ColumnSpec<MemberId> {
        let each = self.operator == ConditionOperator::HasElement;
        ColumnSpec { each, ..ColumnSpec::plain(self.path.clone()) }
    }
}
