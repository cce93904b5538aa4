//! Predicates as a client states them: paths of field positions, and encoded arguments.
//!
//! Logic has two values. `None` fails every comparison with a value, and `Not` is the complement.

use std::any::TypeId;
use std::ops::Bound;

use smallvec::SmallVec;

use crate::codec::row::Encoder;
use crate::error::{Error, Result, error};
use crate::keyspace::Id;
use crate::limits;

/// The position of a record's field in the client's version, then those of the fields within it.
pub(crate) type FieldPath = SmallVec<u16, 8>;

/// A predicate, with the measures that keep building, planning and dropping it bounded.
#[derive(Clone, Debug)]
pub(crate) struct LogicalPredicate {
    pub node: PredicateNode,
    /// The levels at which `And`, `Or`, `Not` and relations alternate.
    depth: u32,
    test_count: u32,
    value_count: u32,
}

#[derive(Clone, Debug)]
pub(crate) enum PredicateNode {
    Field(FieldPath, FieldTest),
    Relation(Box<RelationTest>),
    Not(Box<LogicalPredicate>),
    And(Vec<LogicalPredicate>),
    Or(Vec<LogicalPredicate>),
    /// An error in building the predicate, which running it reports.
    Invalid(Error),
}

/// A test of one field. `arguments` holds values encoded as [`Arg`](crate::Arg)s.
#[derive(Clone, Debug)]
pub(crate) enum FieldTest {
    AnyOf {
        arguments: Vec<u8>,
        value_count: usize,
    },
    Range {
        arguments: Vec<u8>,
        start: Bound<()>,
        end: Bound<()>,
    },
    IsNone,
    /// The enum has the variant at this position.
    IsVariant(u32),
    StartsWith(Vec<u8>),
    EndsWith(Vec<u8>),
    HasSubstring(Vec<u8>),
    HasElement {
        arguments: Vec<u8>,
    },
}

/// A test that some related record satisfies `predicate`.
#[derive(Clone, Debug)]
pub(crate) struct RelationTest {
    pub relation: RelationRef,
    pub predicate: LogicalPredicate,
}

/// A reference, and the direction in which it is followed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RelationRef {
    /// The referencing type, which has the index.
    pub source: TableRef,
    pub index: IndexRef,
    pub target: TableRef,
    pub direction: RelationDirection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RelationDirection {
    /// From a referencing record to the records that it references.
    ToTarget,
    /// From a referenced record to the records that reference it.
    ToSources,
}

/// Identifies a record type across changes of the catalog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TableRef {
    /// A Rust type that the client declares, and its name for errors.
    Declared(&'static (TypeId, &'static str)),
    /// One version of a table in the store with the given uid.
    Stored { store_uid: u64, id: Id, version: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IndexRef {
    PrimaryKey,
    /// By position in the type's declaration.
    Declared(usize),
    Stored(Id),
}

impl Default for LogicalPredicate {
    /// The predicate that every record satisfies.
    #[inline]
    fn default() -> Self {
        Self { node: PredicateNode::And(Vec::new()), depth: 0, test_count: 0, value_count: 0 }
    }
}

impl LogicalPredicate {
    #[inline]
    pub fn from_test(path: FieldPath, test: Result<FieldTest>) -> Self {
        let value_count = match &test {
            Ok(FieldTest::AnyOf { value_count, .. }) => {
                u32::try_from(*value_count).unwrap_or(u32::MAX)
            }
            _ => 1,
        };
        let node =
            test.map_or_else(PredicateNode::Invalid, |test| PredicateNode::Field(path, test));
        Self { node, depth: 0, test_count: 1, value_count }.check_size()
    }

    pub fn from_relation(relation: RelationRef, predicate: Self) -> Self {
        predicate.wrap(|predicate| {
            PredicateNode::Relation(Box::new(RelationTest { relation, predicate }))
        })
    }

    pub fn from_error(error: Error) -> Self {
        Self { node: PredicateNode::Invalid(error), ..Self::default() }
    }

    pub fn negate(self) -> Self {
        match self.node {
            PredicateNode::Not(inner) => *inner,
            _ => self.wrap(|inner| PredicateNode::Not(Box::new(inner))),
        }
    }

    #[inline]
    pub fn and(self, other: Self) -> Self {
        match &self.node {
            PredicateNode::And(operands) if operands.is_empty() => other,
            _ => self.combine(other, true),
        }
    }

    pub fn or(self, other: Self) -> Self {
        self.combine(other, false)
    }

    /// The conjunction or disjunction of `operands`. An endless iterator ends at the size limit.
    pub fn combine_all(operands: impl IntoIterator<Item = Self>, is_and: bool) -> Self {
        let node = if is_and { PredicateNode::And } else { PredicateNode::Or }(Vec::new());
        let mut combined = Self { node, ..Self::default() };
        for operand in operands {
            combined = combined.combine(operand, is_and);
            if combined.is_invalid() {
                break;
            }
        }
        combined
    }

    fn is_invalid(&self) -> bool {
        matches!(self.node, PredicateNode::Invalid(_))
    }

    fn wrap(self, make_node: impl FnOnce(Self) -> PredicateNode) -> Self {
        if self.is_invalid() {
            return self;
        }
        let (depth, test_count, value_count) =
            (self.depth + 1, self.test_count + 1, self.value_count);
        Self { node: make_node(self), depth, test_count, value_count }.check_size()
    }

    fn combine(self, other: Self, is_and: bool) -> Self {
        if self.is_invalid() || other.is_invalid() {
            return if self.is_invalid() { self } else { other };
        }
        let test_count = self.test_count + other.test_count.max(1);
        let value_count = self.value_count + other.value_count;
        let into_operands = |predicate: Self| match predicate.node {
            PredicateNode::And(operands) if is_and => (operands, predicate.depth),
            PredicateNode::Or(operands) if !is_and => (operands, predicate.depth),
            _ => {
                let depth = predicate.depth + 1;
                (vec![predicate], depth)
            }
        };
        let ((mut operands, left_depth), (right, right_depth)) =
            (into_operands(self), into_operands(other));
        operands.extend(right);
        let node = if is_and { PredicateNode::And(operands) } else { PredicateNode::Or(operands) };
        Self { node, depth: left_depth.max(right_depth), test_count, value_count }.check_size()
    }

    #[inline]
    fn check_size(self) -> Self {
        let measures = [
            (self.depth, limits::QUERY_NESTING, "levels of `and`, `or`, `!` and relations"),
            (self.test_count, limits::PREDICATE_TESTS, "tests"),
            (self.value_count, limits::COMBINATIONS, "values"),
        ];
        match measures.into_iter().find(|&(measure, limit, _)| measure as usize > limit) {
            Some((_, limit, unit)) => {
                Self::from_error(error!(TooLarge, "the predicate has more than {limit} {unit}"))
            }
            None => self,
        }
    }
}

impl FieldTest {
    /// Equality with the one value that `write` encodes.
    #[inline]
    pub fn equal_to(write: impl FnOnce(&mut Encoder) -> Result<()>) -> Result<Self> {
        Ok(Self::AnyOf { arguments: Encoder::collect(write)?, value_count: 1 })
    }

    pub fn any_of<T>(
        values: impl IntoIterator<Item = T>,
        write: impl Fn(T, &mut Encoder) -> Result<()>,
    ) -> Result<Self> {
        let mut out = Encoder::default();
        let value_count = encode_values(values, write, &mut out)?;
        Ok(Self::AnyOf { arguments: out.bytes, value_count })
    }

    /// A range whose bounds `write` encodes and describes.
    pub fn within(
        write: impl FnOnce(&mut Encoder) -> Result<(Bound<()>, Bound<()>)>,
    ) -> Result<Self> {
        let mut out = Encoder::default();
        let (start, end) = write(&mut out)?;
        Ok(Self::Range { arguments: out.bytes, start, end })
    }
}

/// Encodes `values` and counts them. It stops at one more than the limit, which is enough to be
/// rejected and ends an endless iterator.
pub(crate) fn encode_values<T>(
    values: impl IntoIterator<Item = T>,
    write: impl Fn(T, &mut Encoder) -> Result<()>,
    out: &mut Encoder,
) -> Result<usize> {
    let mut values = values.into_iter().take(limits::COMBINATIONS + 1);
    values.try_fold(0, |count, value| write(value, out).map(|()| count + 1))
}
