//! The compile errors for a method of scalars on a struct, an enum with data or a collection.
//!
//! [`FieldRef`](super::field_ref::FieldRef) has these methods only for scalars, so that a struct
//! can have a field called `desc` or `max`. Any other path dereferences to [`NonScalar`] last, whose
//! bounds never hold and say what to write.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::marker::PhantomData;

use super::field_ref::{HasFields, TypedPath};
use super::predicate::Comparable;

#[doc(hidden)]
pub struct NonScalar<T>(PhantomData<fn() -> T>);

macro_rules! scalar_methods {
    ($($name:ident($($parameter:ty)?)),*) => {$(
        pub fn $name<Output>(&self $(, _: $parameter)?) -> Output
        where
            T: Comparable,
        {
            unreachable!("`FieldRef` has this method for a comparable field")
        }
    )*};
}

impl<T> NonScalar<T> {
    pub const NEW: Self = Self(PhantomData);

    scalar_methods!(desc(), range(impl Sized), sum(), avg(), min(), max());
}

macro_rules! collections {
    ($([$($generics:tt)*] $collection:ty),*) => {$(
        #[doc(hidden)]
        impl<$($generics)*> HasFields for $collection
        where
            Self: 'static,
        {
            type Accessors<R: 'static, P: TypedPath> = NonScalar<Self>;

            fn get_accessors<R: 'static, P: TypedPath>() -> &'static NonScalar<Self> {
                &NonScalar::NEW
            }
        }
    )*};
}
collections!([T] Vec<T>, [T] VecDeque<T>, [T] BTreeSet<T>, [T, S] HashSet<T, S>);
collections!([T, const N: usize] [T; N], [K, V] BTreeMap<K, V>, [K, V, S] HashMap<K, V, S>);
