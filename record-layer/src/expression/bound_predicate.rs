//! Predicates compiled against a table, in negation normal form, and their evaluation.
//!
//! A test names its column by its slot in a list that the owner of the predicate holds.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::interval_set::IntervalSet;
use super::key::Column;
use crate::codec::key_bounds::{NONE_ELEMENT, VALUES_BEGIN, VALUES_END};
use crate::codec::row::Encoder;
use crate::codec::skip::RecordFields;
use crate::error::Result;
use crate::types::value::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum BoundPredicate {
    In {
        slot: usize,
        values: IntervalSet,
    },
    /// A test whose complement is no test of the same kind.
    Test {
        test: BoundTest,
        is_negated: bool,
    },
    /// Without operands it is true.
    And(Vec<Self>),
    /// Without operands it is false.
    Or(Vec<Self>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum BoundTest {
    /// Some element of the collection is among `values`.
    HasElement {
        slot: usize,
        values: IntervalSet,
    },
    EndsWith {
        slot: usize,
        suffix: Vec<u8>,
    },
    HasSubstring {
        slot: usize,
        substring: Vec<u8>,
    },
    /// The relation test with this index holds.
    Relation(usize),
}

/// The encoded record or index entry that a predicate is evaluated on.
pub(crate) trait PredicateInput {
    /// Whether the column's value, or for a collection any element, is among `values`.
    fn is_in(&self, slot: usize, values: &IntervalSet, scratch: &mut Vec<u8>) -> Result<bool>;

    fn get_value(&self, slot: usize) -> Result<Option<Value<'_>>>;
}

impl BoundPredicate {
    pub const TRUE: Self = Self::And(Vec::new());
    pub const FALSE: Self = Self::Or(Vec::new());

    pub fn from_values(slot: usize, values: IntervalSet) -> Self {
        match values {
            _ if values.is_empty() => Self::FALSE,
            _ if values.contains_interval(NONE_ELEMENT, VALUES_END) => Self::TRUE,
            _ => Self::In { slot, values },
        }
    }

    pub fn from_elements(slot: usize, values: IntervalSet) -> Self {
        match values.is_empty() {
            true => Self::FALSE,
            false => Self::Test { test: BoundTest::HasElement { slot, values }, is_negated: false },
        }
    }

    /// The flattened conjunction or disjunction of `operands`, with one value set for each column.
    pub fn combine(operands: impl IntoIterator<Item = Self>, is_and: bool) -> Self {
        let (mut pending, mut combined) = (VecDeque::from_iter(operands), Vec::new());
        // The slot, whether it is a collection, and the sets that are to be merged.
        let mut columns = SmallVec::<(usize, bool, Vec<IntervalSet>), 4>::new();
        while let Some(operand) = pending.pop_front() {
            let (slot, is_collection, values) = match (operand, is_and) {
                (Self::And(inner), true) | (Self::Or(inner), false) => {
                    pending.extend(inner);
                    continue;
                }
                (operand, _) if operand.is_constant() => return operand,
                (Self::In { slot, values }, _) => (slot, false, values),
                (
                    Self::Test { test: BoundTest::HasElement { slot, values }, is_negated: false },
                    false,
                ) => (slot, true, values),
                (other, _) => {
                    combined.push(other);
                    continue;
                }
            };
            match columns.iter_mut().find(|(known, ..)| *known == slot) {
                Some((.., sets)) => sets.push(values),
                None => columns.push((slot, is_collection, vec![values])),
            }
        }
        let mut merged = Vec::with_capacity(columns.len() + combined.len());
        for (slot, is_collection, sets) in columns {
            let values = match <[_; 1]>::try_from(sets) {
                Ok([only]) => only,
                Err(sets) if is_and => IntervalSet::intersect(sets),
                Err(sets) => IntervalSet::unite(sets),
            };
            match if is_collection { Self::from_elements } else { Self::from_values }(slot, values)
            {
                constant if constant.is_constant() => return constant,
                test => merged.push(test),
            }
        }
        merged.append(&mut combined);
        match <[_; 1]>::try_from(merged) {
            Ok([only]) => only,
            Err(operands) if is_and => Self::And(operands),
            Err(operands) => Self::Or(operands),
        }
    }

    fn is_constant(&self) -> bool {
        matches!(self, Self::And(operands) | Self::Or(operands) if operands.is_empty())
    }

    /// The predicates that must all hold.
    pub fn get_conjuncts(&self) -> &[Self] {
        match self {
            Self::And(operands) => operands,
            other => std::slice::from_ref(other),
        }
    }

    /// Narrows each set to the values that its column can hold, so that `!= false` becomes `= true`
    /// and can fix an index column. The result holds only for these versions of the columns.
    pub fn restrict_to_domains(self, columns: &[Column]) -> Self {
        let is_and = matches!(self, Self::And(_));
        match self {
            Self::In { slot, values } => {
                let codec = &columns[slot].codec;
                if let Some(domain) = codec.list_domain() {
                    let points =
                        Vec::from_iter(domain.iter().filter(|point| values.contains(point)));
                    return match points.len() == domain.len() {
                        true => Self::TRUE,
                        false => Self::from_values(slot, IntervalSet::from_points(points)),
                    };
                }
                match codec.optional {
                    true => Self::In { slot, values },
                    false if values.contains_interval(VALUES_BEGIN, VALUES_END) => Self::TRUE,
                    false => Self::from_values(slot, values.remove_none()),
                }
            }
            Self::And(operands) | Self::Or(operands) => Self::combine(
                operands.into_iter().map(|operand| operand.restrict_to_domains(columns)),
                is_and,
            ),
            test @ Self::Test { .. } => test,
        }
    }

    /// Whether `accept` holds for each test that is not an `In`, and `accept_slot` for each column.
    pub fn check_leaves(
        &self,
        accept_slot: &mut impl FnMut(usize) -> bool,
        accept_relation: &mut impl FnMut(usize) -> bool,
    ) -> bool {
        match self {
            Self::In { slot, .. } => accept_slot(*slot),
            Self::Test { test, .. } => match *test {
                BoundTest::HasElement { slot, .. }
                | BoundTest::EndsWith { slot, .. }
                | BoundTest::HasSubstring { slot, .. } => accept_slot(slot),
                BoundTest::Relation(relation) => accept_relation(relation),
            },
            Self::And(operands) | Self::Or(operands) => {
                operands.iter().all(|operand| operand.check_leaves(accept_slot, accept_relation))
            }
        }
    }

    pub fn has_relation(&self) -> bool {
        !self.check_leaves(&mut |_| true, &mut |_| false)
    }

    /// Evaluates the predicate. `relation_results` has the outcome of each relation test in it.
    #[inline]
    pub fn evaluate(
        &self,
        input: &impl PredicateInput,
        relation_results: &[bool],
        scratch: &mut Vec<u8>,
    ) -> Result<bool> {
        match self {
            Self::In { slot, values } => input.is_in(*slot, values, scratch),
            Self::Test { test, is_negated } => {
                Ok(test.evaluate(input, relation_results, scratch)? != *is_negated)
            }
            Self::And(operands) | Self::Or(operands) => {
                let is_and = matches!(self, Self::And(_));
                for operand in operands {
                    if operand.evaluate(input, relation_results, scratch)? != is_and {
                        return Ok(!is_and);
                    }
                }
                Ok(is_and)
            }
        }
    }

    /// Whether every record that satisfies this predicate, over `columns`, provably satisfies
    /// `other`, over `other_columns`.
    pub fn implies(&self, columns: &[Column], other: &Self, other_columns: &[Column]) -> bool {
        let implies = |own: &Self, other: &Self| own.implies(columns, other, other_columns);
        let is_same =
            |own: &usize, other: &usize| columns[*own].has_same_values(&other_columns[*other]);
        match (self, other) {
            (_, Self::And(required)) => required.iter().all(|required| implies(self, required)),
            (Self::Or(branches), _) => branches.iter().all(|branch| implies(branch, other)),
            (_, Self::Or(branches)) if branches.iter().any(|branch| implies(self, branch)) => true,
            (Self::And(operands), _) => operands.iter().any(|operand| implies(operand, other)),
            (Self::In { slot, values }, Self::In { slot: other_slot, values: other_values }) => {
                is_same(slot, other_slot) && values.is_subset(other_values)
            }
            (
                Self::Test { test, is_negated },
                Self::Test { test: other, is_negated: is_other_negated },
            ) => {
                use BoundTest::{EndsWith, HasElement, HasSubstring};
                is_negated == is_other_negated
                    && match (test, other) {
                        (HasElement { slot: a, values: x }, HasElement { slot: b, values: y }) => {
                            is_same(a, b)
                                && if *is_negated { y.is_subset(x) } else { x.is_subset(y) }
                        }
                        (EndsWith { slot: a, suffix: x }, EndsWith { slot: b, suffix: y })
                        | (
                            HasSubstring { slot: a, substring: x },
                            HasSubstring { slot: b, substring: y },
                        ) => is_same(a, b) && x == y,
                        _ => false,
                    }
            }
            _ => false,
        }
    }

    /// Appends bytes that identify the predicate on every platform, given its columns.
    pub fn write_identity(&self, out: &mut Encoder) {
        let write_values = |values: &IntervalSet, out: &mut Encoder| {
            out.put(values.iter().len() as u64);
            values.iter().flat_map(<[_; 2]>::from).for_each(|boundary| out.put_bytes(boundary));
        };
        match self {
            Self::In { slot, values } => {
                out.put((0_u8, *slot as u64));
                write_values(values, out);
            }
            Self::Test { test: BoundTest::HasElement { slot, values }, is_negated } => {
                out.put((1_u8, *slot as u64, *is_negated));
                write_values(values, out);
            }
            Self::Test { test: BoundTest::EndsWith { slot, suffix }, is_negated } => {
                out.put((2_u8, *slot as u64, *is_negated));
                out.put_bytes(suffix);
            }
            Self::Test { test: BoundTest::HasSubstring { slot, substring }, is_negated } => {
                out.put((3_u8, *slot as u64, *is_negated));
                out.put_bytes(substring);
            }
            Self::Test { test: BoundTest::Relation(relation), is_negated } => {
                out.put((4_u8, *relation as u64, *is_negated));
            }
            Self::And(operands) | Self::Or(operands) => {
                out.put((5_u8, operands.len() as u64, matches!(self, Self::And(_))));
                operands.iter().for_each(|operand| operand.write_identity(out));
            }
        }
    }
}

impl BoundTest {
    fn evaluate(
        &self,
        input: &impl PredicateInput,
        relation_results: &[bool],
        scratch: &mut Vec<u8>,
    ) -> Result<bool> {
        let test_bytes = |slot: usize, test: &dyn Fn(&[u8]) -> bool| {
            Ok(match input.get_value(slot)? {
                Some(Value::Text(text)) => test(text.as_bytes()),
                Some(Value::Bytes(bytes)) => test(&bytes),
                _ => false,
            })
        };
        match self {
            Self::HasElement { slot, values } => input.is_in(*slot, values, scratch),
            Self::EndsWith { slot, suffix } => test_bytes(*slot, &|bytes| bytes.ends_with(suffix)),
            Self::HasSubstring { slot, substring } => {
                test_bytes(*slot, &|bytes| memchr::memmem::find(bytes, substring).is_some())
            }
            Self::Relation(relation) => Ok(relation_results[*relation]),
        }
    }
}

/// A record that has been split into its fields, with the columns that a predicate's slots name.
impl PredicateInput for (&[Column], &RecordFields<'_>) {
    fn is_in(&self, slot: usize, values: &IntervalSet, scratch: &mut Vec<u8>) -> Result<bool> {
        let column = &self.0[slot];
        column.is_in(self.1.shape, self.1.spans[column.field], values, scratch)
    }

    fn get_value(&self, slot: usize) -> Result<Option<Value<'_>>> {
        self.0[slot].value(self.1)
    }
}
