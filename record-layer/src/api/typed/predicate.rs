//! Typed predicates, and the methods of a field that make them.

use std::marker::PhantomData;
use std::ops::{Bound, Not};

use super::columns::{Bounds, Prefix};
use super::equality::{test_any_of, test_equal};
use super::field_ref::{FieldRef, TypedPath, get_path};
use crate::codec::row::Encoder;
use crate::error::Result;
use crate::expression::predicate::{FieldTest, LogicalPredicate};
use crate::field::Field;
use crate::field::key::{Arg, Elements, KeyField, OrderedKey, TextKey};
use crate::field::key_part::OptionalKeyPart;

/// A condition on records of type `R`, from the methods of a [`FieldRef`].
///
/// Logic has two values: `None` fails every comparison with a value, `ne` is `!eq`, and `!` is the
/// exact complement. Values compare as keys sort.
///
/// ```
/// # use record_layer::prelude::*;
/// #[record]
/// struct User { #[key] id: u64, city: Option<String>, age: u32, tags: Vec<String> }
///
/// let u = User::fields();
/// let adult: Predicate<User> = u.age().ge(18).and(!u.city().eq("Oslo"));
/// let tagged = Predicate::any(["admin", "staff"].map(|tag| u.tags().contains(tag)));
/// let query = User::find().filter(adult.or(tagged));
/// ```
#[must_use = "a predicate does nothing until a query filters by it"]
pub struct Predicate<R> {
    pub(super) logical: LogicalPredicate,
    record: PhantomData<fn() -> R>,
}

impl<R> Predicate<R> {
    #[inline]
    pub(super) fn new(logical: LogicalPredicate) -> Self {
        Self { logical, record: PhantomData }
    }

    #[inline]
    fn test<P: TypedPath>(test: Result<FieldTest>) -> Self {
        Self::new(LogicalPredicate::from_test(get_path::<P>(), test))
    }

    /// That the enum at `P` has the variant at `position`.
    #[doc(hidden)]
    pub fn has_variant<P: TypedPath>(position: u32) -> Self {
        Self::test::<P>(Ok(FieldTest::IsVariant(position)))
    }

    /// That both hold.
    pub fn and(self, other: impl PredicateOn<R>) -> Self {
        Self::new(self.logical.and(other.into_predicate().logical))
    }

    /// That at least one holds.
    pub fn or(self, other: impl PredicateOn<R>) -> Self {
        Self::new(self.logical.or(other.into_predicate().logical))
    }

    /// That all of `predicates` hold, as is true of none.
    pub fn all(predicates: impl IntoIterator<Item = Self>) -> Self {
        Self::new(LogicalPredicate::combine_all(
            predicates.into_iter().map(|predicate| predicate.logical),
            true,
        ))
    }

    /// That at least one of `predicates` holds, as is false of none.
    pub fn any(predicates: impl IntoIterator<Item = Self>) -> Self {
        Self::new(LogicalPredicate::combine_all(
            predicates.into_iter().map(|predicate| predicate.logical),
            false,
        ))
    }
}

impl<R> Not for Predicate<R> {
    type Output = Self;

    fn not(self) -> Self {
        Self::new(self.logical.negate())
    }
}

impl<R> Clone for Predicate<R> {
    fn clone(&self) -> Self {
        Self::new(self.logical.clone())
    }
}

/// A [`Predicate`] on records of type `R`.
#[diagnostic::on_unimplemented(
    message = "expected a predicate on `{R}`, found `{Self}`",
    label = "not a `Predicate<{R}>`",
    note = "make one from `{R}::fields()`, as in `fields.age().ge(18)`",
    note = "test a related record with `matches` or `Predicate::exists`, and pass a closure to `filter_fn`"
)]
pub trait PredicateOn<R> {
    #[doc(hidden)]
    fn into_predicate(self) -> Predicate<R>;
}

#[diagnostic::do_not_recommend]
impl<R> PredicateOn<R> for Predicate<R> {
    #[inline]
    fn into_predicate(self) -> Self {
        self
    }
}

/// A field that can be compared: a key type, inside any number of `Option`s.
#[diagnostic::on_unimplemented(
    message = "a field of type `{Self}` cannot be compared",
    label = "not a scalar, or an enum without fields",
    note = "go on to one of a struct's own fields, as in `address().zip()`; test a list with `contains`, and an enum with `is_<variant>()`"
)]
pub trait Comparable {
    /// The type without any `Option`.
    type Value: KeyField;
    /// The type with one `Option` at most.
    type Column: Field;
}

#[diagnostic::do_not_recommend]
impl<K: KeyField> Comparable for K {
    type Value = K;
    type Column = K;
}

#[diagnostic::do_not_recommend]
impl<T: Comparable> Comparable for Option<T> {
    type Value = T::Value;
    type Column = Option<T::Value>;
}

/// What a field of type `T` can contain: part of a string, or an element of a list or a set.
/// `Marker` only tells the two apart.
#[diagnostic::on_unimplemented(
    message = "a field of type `{T}` cannot contain a `{Self}`",
    note = "pass text for a string, and one element for a list or a set"
)]
pub trait Contained<T, Marker> {
    #[doc(hidden)]
    fn to_test(&self) -> Result<ContainmentTest>;
}

#[doc(hidden)]
pub struct ContainmentTest(pub(super) FieldTest);
#[doc(hidden)]
pub enum SubstringKind {}
#[doc(hidden)]
pub enum ElementKind {}

#[diagnostic::do_not_recommend]
impl<T: Comparable<Value: TextKey>, A: Prefix<T::Value>> Contained<T, SubstringKind> for A {
    fn to_test(&self) -> Result<ContainmentTest> {
        Ok(ContainmentTest(FieldTest::HasSubstring(self.prefix_bytes().into())))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Elements<Element: Comparable>, A: Arg<<T::Element as Comparable>::Column>>
    Contained<T, ElementKind> for A
{
    fn to_test(&self) -> Result<ContainmentTest> {
        Ok(ContainmentTest(FieldTest::HasElement {
            arguments: Encoder::collect(|out| self.encode_arg(out))?,
        }))
    }
}

macro_rules! comparisons {
    ($($(#[$doc:meta])* $name:ident: $value:ident => $range:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name(self, $value: impl Arg<T::Value>) -> Predicate<R>
        where
            T: Comparable<Value: OrderedKey>,
        {
            Predicate::test::<P>(FieldTest::within(|out| Bounds::<T::Value>::encode_bounds(&$range, out)))
        }
    )*};
}

impl<R, T, P: TypedPath> FieldRef<R, T, P> {
    /// That the field equals `value`. It may be a struct that could be a key.
    #[inline]
    pub fn eq<C>(self, value: impl Arg<C>) -> Predicate<R>
    where
        T: OptionalKeyPart<Argument = C>,
    {
        Predicate::new(test_equal::<T>(get_path::<P>(), value))
    }

    /// That the field does not equal `value`, as `None` does not.
    pub fn ne<C>(self, value: impl Arg<C>) -> Predicate<R>
    where
        T: OptionalKeyPart<Argument = C>,
    {
        !self.eq(value)
    }

    /// That the field equals one of `values`. Their order and repeats make no difference.
    pub fn any_of<C>(self, values: impl IntoIterator<Item: Arg<C>>) -> Predicate<R>
    where
        T: OptionalKeyPart<Argument = C>,
    {
        Predicate::new(test_any_of::<T>(get_path::<P>(), values))
    }

    comparisons! {
        /// That the field is less than `value`.
        lt: value => ..value;
        /// That the field is at most `value`.
        le: value => ..=value;
        /// That the field is greater than `value`.
        gt: value => (Bound::Excluded(value), Bound::Unbounded);
        /// That the field is at least `value`.
        ge: value => value..;
    }

    /// That the string or byte string starts with `prefix`.
    pub fn starts_with(self, prefix: impl Prefix<T::Value>) -> Predicate<R>
    where
        T: Comparable,
    {
        Predicate::test::<P>(Ok(FieldTest::StartsWith(prefix.prefix_bytes().into())))
    }

    /// That the string or byte string ends with `suffix`.
    pub fn ends_with(self, suffix: impl Prefix<T::Value>) -> Predicate<R>
    where
        T: Comparable,
    {
        Predicate::test::<P>(Ok(FieldTest::EndsWith(suffix.prefix_bytes().into())))
    }

    /// That the string has `part` within it, or that the list or set has it as an element.
    pub fn contains<Marker>(self, part: impl Contained<T, Marker>) -> Predicate<R> {
        Predicate::test::<P>(part.to_test().map(|test| test.0))
    }
}

// With the bounds on the impl, these names stay free for the accessors of a struct's own fields.
impl<R, T: Comparable, P: TypedPath> FieldRef<R, T, P> {
    /// That the field is within `range`. Nothing is within an inverted one.
    pub fn range(self, range: impl Bounds<T::Value>) -> Predicate<R>
    where
        T::Value: OrderedKey,
    {
        Predicate::test::<P>(FieldTest::within(|out| range.encode_bounds(out)))
    }
}

impl<R, T, P: TypedPath> FieldRef<R, Option<T>, P> {
    /// That the field, or an `Option` on the way to it, is `None`.
    pub fn is_none(self) -> Predicate<R> {
        Predicate::test::<P>(Ok(FieldTest::IsNone))
    }

    /// That the field has a value.
    pub fn is_some(self) -> Predicate<R> {
        !self.is_none()
    }
}

debug_as_name!(Predicate<R>);
