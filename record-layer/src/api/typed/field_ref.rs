//! Typed paths to the fields of a record, from `T::fields()`.
//!
//! A path exists only in its type, so it costs nothing until a predicate is made of it. The derived
//! accessors are on a proxy type, to which a path dereferences.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use crate::expression::predicate::FieldPath;
use crate::field::path::FieldAt;

/// The fields of the record type `R`, each as a method that gives a [`FieldRef`].
pub struct Fields<R>(pub(super) PhantomData<fn() -> R>);

/// The field of type `T` at the path `P` in a record of type `R`.
///
/// Its methods make [`Predicate`](crate::Predicate)s, [`Order`](crate::Order)s and
/// [`Aggregate`](crate::Aggregate)s. A struct has a method for each
/// of its own fields, a tuple `_0()`, `_1()` and so on, and an enum `is_<variant>()`.
pub struct FieldRef<R, T, P>(PhantomData<fn(R, P) -> T>);

/// A type with fields or variants that a path can lead into. `#[derive(Field)]` implements it.
#[doc(hidden)]
pub trait HasFields {
    type Accessors<R: 'static, P: TypedPath>: 'static;

    fn get_accessors<R: 'static, P: TypedPath>() -> &'static Self::Accessors<R, P>;
}

#[doc(hidden)]
pub trait TypedPath: 'static {
    /// What a field of type `T` at the end of this path is read as.
    type Wrap<T>;
    /// Whether the path leads into an `Option`.
    const IS_OPTIONAL: bool;
    /// Whether the type of its last field has gained an `Option` from that.
    const ADDS_OPTION: bool = false;

    fn push_positions(positions: &mut FieldPath);
}

/// The record itself.
#[doc(hidden)]
pub struct RootPath;

/// The field at `POSITION` in `P`. One that `IS_OPTION` gains no second `Option` from the path.
#[doc(hidden)]
pub struct ChildPath<P, const POSITION: u16, const IS_OPTION: bool>(PhantomData<P>);

/// The value within the `Option` at `P`.
#[doc(hidden)]
pub struct SomePath<P>(PhantomData<P>);

impl TypedPath for RootPath {
    type Wrap<T> = T;
    const IS_OPTIONAL: bool = false;

    #[inline]
    fn push_positions(_: &mut FieldPath) {}
}

impl<P: TypedPath, const POSITION: u16, const IS_OPTION: bool> TypedPath
    for ChildPath<P, POSITION, IS_OPTION>
{
    type Wrap<T> = P::Wrap<T>;
    const IS_OPTIONAL: bool = P::IS_OPTIONAL;
    const ADDS_OPTION: bool = P::IS_OPTIONAL && !IS_OPTION;

    #[inline]
    fn push_positions(positions: &mut FieldPath) {
        P::push_positions(positions);
        positions.push(POSITION);
    }
}

impl<P: TypedPath> TypedPath for SomePath<P> {
    type Wrap<T> = Option<T>;
    const IS_OPTIONAL: bool = true;

    #[inline]
    fn push_positions(positions: &mut FieldPath) {
        P::push_positions(positions);
    }
}

#[inline]
pub(super) fn get_path<P: TypedPath>() -> FieldPath {
    let mut positions = FieldPath::new();
    P::push_positions(&mut positions);
    positions
}

/// The field of `S` whose name hashes to `NAME`, where `S` is at `P`.
#[doc(hidden)]
pub type RequiredField<R, P, S, const NAME: u64, const POSITION: u16> =
    FieldRef<R, <P as TypedPath>::Wrap<<S as FieldAt<NAME>>::Type>, ChildPath<P, POSITION, false>>;

/// Likewise for a field that is an `Option`.
#[doc(hidden)]
pub type OptionField<R, P, S, const NAME: u64, const POSITION: u16> =
    FieldRef<R, <S as FieldAt<NAME>>::Type, ChildPath<P, POSITION, true>>;

impl<R, T, P> FieldRef<R, T, P> {
    #[doc(hidden)]
    pub const NEW: Self = Self(PhantomData);
}

impl<R: HasFields + 'static> Deref for Fields<R> {
    type Target = R::Accessors<R, RootPath>;

    fn deref(&self) -> &Self::Target {
        R::get_accessors()
    }
}

impl<R: 'static, T: HasFields, P: TypedPath> Deref for FieldRef<R, T, P> {
    type Target = T::Accessors<R, P>;

    fn deref(&self) -> &Self::Target {
        T::get_accessors()
    }
}

macro_rules! forward_fields {
    ($($wrapper:ident at $path:ty),*) => {$(
        #[doc(hidden)]
        impl<T: HasFields> HasFields for $wrapper<T> {
            type Accessors<R: 'static, P: TypedPath> = T::Accessors<R, $path>;

            fn get_accessors<R: 'static, P: TypedPath>() -> &'static Self::Accessors<R, P> {
                T::get_accessors()
            }
        }
    )*};
}
forward_fields!(Option at SomePath<P>, Box at P, Arc at P);

#[doc(hidden)]
pub struct TupleAccessors<R, P, S>(PhantomData<fn(R, P) -> S>);

macro_rules! tuple_fields {
    ([$($done:ident)*] $next:ident $accessor:ident $position:tt $($rest:tt)*) => {
        #[doc(hidden)]
        impl<$($done: 'static,)* $next: 'static> HasFields for ($($done,)* $next,) {
            type Accessors<R: 'static, P: TypedPath> = TupleAccessors<R, P, Self>;

            fn get_accessors<R: 'static, P: TypedPath>() -> &'static Self::Accessors<R, P> {
                &TupleAccessors(PhantomData)
            }
        }

        #[doc(hidden)]
        impl<R, P: TypedPath, S: FieldAt<$position>> TupleAccessors<R, P, S> {
            pub fn $accessor(&self) -> RequiredField<R, P, S, $position, $position> {
                FieldRef::NEW
            }
        }

        tuple_fields!([$($done)* $next] $($rest)*);
    };
    ([$($done:ident)*]) => {};
}
tuple_fields!([] A _0 0 B _1 1 C _2 2 D _3 3 E _4 4 F _5 5 G _6 6 H _7 7 I _8 8 J _9 9 K _10 10 L _11 11);

copy_for_any!(Fields<R>, FieldRef<R, T, P>);
debug_as_name!(Fields<R>, FieldRef<R, T, P>);
