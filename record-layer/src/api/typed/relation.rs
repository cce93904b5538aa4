//! References as relations: testing the records at their other end, and including them.

use std::fmt;
use std::marker::PhantomData;

use super::field_ref::{ChildPath, FieldRef, RootPath};
use super::predicate::{Predicate, PredicateOn};
use super::record::{Record, get_table_ref};
use crate::expression::predicate::{IndexRef, LogicalPredicate, RelationDirection, RelationRef};
use crate::field::Field;
use crate::field::key::KeyField;
use crate::query_core::logical::Cardinality;

/// A `#[references(..)]` field, or a [`Reference`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a reference",
    note = "pass a field with `#[references(Target)]`, as in `fields.author()`; a reference with several columns has an accessor named like its query, as in `fields.by_shop_number()`"
)]
pub trait Relation: Copy {
    /// The type that has the reference.
    type Source: Record;
    /// The type that it references.
    type Target: Record;
    /// What `include` yields: the target, an `Option` of it, or for `each` a `Vec`.
    type Included: Field;
    #[doc(hidden)]
    const INDEX: usize;
    #[doc(hidden)]
    const CARDINALITY: Cardinality;
}

/// The reference of `R` that is its index number `INDEX`, where that is not one whole field.
pub struct Reference<R, const INDEX: usize>(PhantomData<fn() -> R>);

/// `#[record]` implements it for each index that is a reference.
#[doc(hidden)]
pub trait ReferenceAt<const INDEX: usize> {
    type Target: Record;
    /// The columns, as a query lists them, or [`EachColumn`].
    type Columns: ReferenceColumns;
}

/// `#[record]` implements it for each field that is a reference.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "this field of `{Self}` is not a reference",
    note = "add `#[references(Target)]` to the field"
)]
pub trait ReferenceField<const POSITION: u16> {
    type Reference: Relation;
}

#[doc(hidden)]
pub trait ReferenceColumns {
    type Included<T: Field>: Field;
    const CARDINALITY: Cardinality;
}

#[doc(hidden)]
pub enum EachColumn {}

macro_rules! reference_columns {
    ($([$($generics:tt)*] $columns:ty => $included:ty, $cardinality:expr;)*) => {$(
        impl<$($generics)*> ReferenceColumns for $columns {
            type Included<T: Field> = $included;
            const CARDINALITY: Cardinality = $cardinality;
        }
    )*};
}
reference_columns! {
    [] () => T, Cardinality::One;
    [] EachColumn => Vec<T>, Cardinality::Many;
    [K: KeyField, Rest: ReferenceColumns] (K, Rest) => Rest::Included<T>, Rest::CARDINALITY;
    [K, Rest] (Option<K>, Rest) => Option<T>, Cardinality::Optional;
}

impl<R: Record + ReferenceAt<INDEX>, const INDEX: usize> Relation for Reference<R, INDEX> {
    type Source = R;
    type Target = R::Target;
    type Included = <R::Columns as ReferenceColumns>::Included<R::Target>;
    const INDEX: usize = INDEX;
    const CARDINALITY: Cardinality = R::Columns::CARDINALITY;
}

impl<R, T, const POSITION: u16, const IS_OPTION: bool> Relation
    for FieldRef<R, T, ChildPath<RootPath, POSITION, IS_OPTION>>
where
    R: Record + ReferenceField<POSITION>,
{
    type Source = R;
    type Target = <R::Reference as Relation>::Target;
    type Included = <R::Reference as Relation>::Included;
    const INDEX: usize = R::Reference::INDEX;
    const CARDINALITY: Cardinality = R::Reference::CARDINALITY;
}

pub(super) fn get_relation_ref<L: Relation>(direction: RelationDirection) -> RelationRef {
    let (source, target) = (get_table_ref::<L::Source>(), get_table_ref::<L::Target>());
    RelationRef { source, index: IndexRef::Declared(L::INDEX), target, direction }
}

fn test_target<L: Relation, R>(predicate: Predicate<L::Target>) -> Predicate<R> {
    Predicate::new(LogicalPredicate::from_relation(
        get_relation_ref::<L>(RelationDirection::ToTarget),
        predicate.logical,
    ))
}

impl<R, const INDEX: usize> Reference<R, INDEX> {
    #[doc(hidden)]
    pub const NEW: Self = Self(PhantomData);

    /// That the referenced record satisfies `predicate`. A reference that is `None` does not.
    pub fn matches(self, predicate: impl PredicateOn<<Self as Relation>::Target>) -> Predicate<R>
    where
        Self: Relation,
    {
        test_target::<Self, R>(predicate.into_predicate())
    }
}

impl<R, T, P> FieldRef<R, T, P>
where
    Self: Relation,
{
    /// That the referenced record satisfies `predicate`. A reference that is `None` does not, and
    /// one with `each` does if any of its targets does.
    pub fn matches(self, predicate: impl PredicateOn<<Self as Relation>::Target>) -> Predicate<R> {
        test_target::<Self, R>(predicate.into_predicate())
    }
}

impl<R> Predicate<R> {
    /// That some record which references this one through `reference` satisfies `predicate`.
    pub fn exists<L: Relation<Target = R>>(
        _reference: L,
        predicate: impl PredicateOn<L::Source>,
    ) -> Self {
        let relation = get_relation_ref::<L>(RelationDirection::ToSources);
        Self::new(LogicalPredicate::from_relation(relation, predicate.into_predicate().logical))
    }
}

impl<R, const INDEX: usize> Clone for Reference<R, INDEX> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R, const INDEX: usize> Copy for Reference<R, INDEX> {}

impl<R, const INDEX: usize> fmt::Debug for Reference<R, INDEX> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reference").finish_non_exhaustive()
    }
}
