//! Compiles a client's paths and predicates against a stored version of its type.

use std::borrow::Cow;
use std::ops::Bound;

use super::bound_predicate::{BoundPredicate, BoundTest};
use super::interval_set::IntervalSet;
use super::key::{Column, ColumnSpec};
use super::predicate::{FieldTest, LogicalPredicate, PredicateNode, RelationTest};
use crate::codec::key::KeyCodec;
use crate::codec::key_bounds::{Boundary, NONE_ELEMENT};
use crate::codec::row::{Decoder, Encoder};
use crate::error::{Result, error};
use crate::types::descriptor::{MemberId, Node, Shape};
use crate::types::scalar::Scalar;
use crate::types::value::Value;

pub(crate) struct Binder<'a> {
    /// The version in which positions and arguments are given.
    client_shape: &'a Shape,
    /// The version in which rows are evaluated.
    row_shape: &'a Shape,
    /// The column of each slot.
    pub columns: Vec<Column>,
    /// The relation tests that have been met, which the caller compiles.
    pub relations: Vec<&'a RelationTest>,
}

/// The member ids that `path` passes in `shape`.
pub(crate) fn resolve_path(shape: &Shape, path: &[u16]) -> Result<Vec<MemberId>> {
    let mut node = Shape::ROOT;
    let step = |&position: &u16| {
        let Node::Struct(fields) = &shape[shape.required(node)] else { return None };
        fields
            .list
            .get(usize::from(position))
            .inspect(|field| node = field.node)
            .map(|field| field.id)
    };
    let ids: Option<_> = path.iter().map(step).collect();
    ids.ok_or_else(|| {
        error!(
            InvalidInput,
            "the field positions {path:?} are not in {}",
            shape.describe(Shape::ROOT)
        )
    })
}

/// The slot in `columns` of the column that has the values of `spec`, which is added if it is new.
pub(crate) fn intern_column(
    columns: &mut Vec<Column>,
    shape: &Shape,
    spec: ColumnSpec<MemberId>,
) -> Result<usize> {
    let spec = ColumnSpec { desc: false, ..spec };
    if let Some(slot) = columns.iter().position(|column| column.spec == spec) {
        return Ok(slot);
    }
    columns.push(Column::for_any_type(shape, spec)?);
    Ok(columns.len() - 1)
}

impl<'a> Binder<'a> {
    pub fn new(client_shape: &'a Shape, row_shape: &'a Shape) -> Self {
        Self { client_shape, row_shape, columns: Vec::new(), relations: Vec::new() }
    }

    /// The slot of the field at `path`, or with `each` of its elements.
    pub fn bind_path(&mut self, path: &[u16], each: bool) -> Result<usize> {
        let spec = ColumnSpec { each, ..ColumnSpec::plain(resolve_path(self.client_shape, path)?) };
        intern_column(&mut self.columns, self.row_shape, spec)
    }

    pub fn bind_predicate(&mut self, predicate: &'a LogicalPredicate) -> Result<BoundPredicate> {
        self.bind_node(predicate, false)
    }

    fn bind_node(
        &mut self,
        predicate: &'a LogicalPredicate,
        is_negated: bool,
    ) -> Result<BoundPredicate> {
        match &predicate.node {
            PredicateNode::Field(path, test) => self.bind_test(path, test, is_negated),
            PredicateNode::Relation(test) => {
                self.relations.push(test);
                Ok(BoundPredicate::Test {
                    test: BoundTest::Relation(self.relations.len() - 1),
                    is_negated,
                })
            }
            PredicateNode::Not(inner) => self.bind_node(inner, !is_negated),
            PredicateNode::And(operands) | PredicateNode::Or(operands) => {
                let mut bound = Vec::with_capacity(operands.len());
                for operand in operands {
                    bound.push(self.bind_node(operand, is_negated)?);
                }
                let is_and = matches!(predicate.node, PredicateNode::And(_));
                Ok(BoundPredicate::combine(bound, is_and != is_negated))
            }
            PredicateNode::Invalid(error) => Err(error.clone()),
        }
    }

    fn bind_test(
        &mut self,
        path: &[u16],
        test: &FieldTest,
        is_negated: bool,
    ) -> Result<BoundPredicate> {
        let slot = self.bind_path(path, matches!(test, FieldTest::HasElement { .. }))?;
        let column = match std::ptr::eq(self.client_shape, self.row_shape) {
            true => Cow::Borrowed(&self.columns[slot]),
            false => Cow::Owned(Column::for_any_type(
                self.client_shape,
                self.columns[slot].spec.clone(),
            )?),
        };
        let to_predicate = |test| Ok(BoundPredicate::Test { test, is_negated });
        let values = match test {
            FieldTest::AnyOf { arguments, value_count } => {
                pack_points(&column, arguments, *value_count)?
            }
            FieldTest::Range { arguments, start, end } => {
                pack_range(&column.codec, *start, *end, &mut Decoder::new(arguments))?
            }
            FieldTest::IsNone => IntervalSet::from_point(NONE_ELEMENT),
            FieldTest::IsVariant(position) => {
                let arguments = Encoder::collect(|out| {
                    out.put((true, *position));
                    Ok(())
                });
                pack_points(&column, &arguments?, 1)?
            }
            FieldTest::StartsWith(prefix) => {
                let prefix = match column.codec.scalar() {
                    Some(Scalar::String) => str::from_utf8(prefix).ok().map(Value::from),
                    _ => Some(Value::from(&prefix[..])),
                };
                let (begin, end) = column.codec.pack_prefix_range(prefix)?;
                IntervalSet::from_interval(&begin, &end)
            }
            FieldTest::EndsWith(suffix) => {
                return to_predicate(BoundTest::EndsWith { slot, suffix: suffix.clone() });
            }
            FieldTest::HasSubstring(substring) => {
                return to_predicate(BoundTest::HasSubstring {
                    slot,
                    substring: substring.clone(),
                });
            }
            FieldTest::HasElement { arguments } => {
                return to_predicate(BoundTest::HasElement {
                    slot,
                    values: pack_points(&column, arguments, 1)?,
                });
            }
        };
        Ok(BoundPredicate::from_values(slot, if is_negated { values.complement() } else { values }))
    }
}

fn pack_points(column: &Column, arguments: &[u8], value_count: usize) -> Result<IntervalSet> {
    let (mut input, mut element) = (Decoder::new(arguments), Vec::with_capacity(32));
    let mut pack_next = || {
        element.clear();
        column.codec.pack_arg(&mut input, &mut element).map(|()| Boundary::from(&element[..]))
    };
    match value_count {
        1 => Ok(IntervalSet::from_point(&pack_next()?)),
        _ => Ok(IntervalSet::from_points(
            (0..value_count).map(|_| pack_next()).collect::<Result<Vec<_>>>()?,
        )),
    }
}

fn pack_range(
    codec: &KeyCodec,
    start: Bound<()>,
    end: Bound<()>,
    arguments: &mut Decoder<'_>,
) -> Result<IntervalSet> {
    let (begin, end) = codec.pack_range(start, end, arguments)?;
    Ok(IntervalSet::from_interval(&begin, &end))
}
