//! What can be done with a list of open columns, and what can bound a column.

use std::ops::{self, Bound, RangeBounds};
use std::range;

use crate::codec::row::Encoder;
use crate::error::Result;
use crate::field::Field;
use crate::field::key::{Arg, BytesKey, Column, TextKey};
use crate::query_core::index_query::ColumnBound;

/// In place of a query's list of columns, once no more of them can be fixed or bounded.
#[derive(Clone, Copy, Debug)]
pub struct Bounded;

/// A list of columns with one left to fix or bound.
#[diagnostic::on_unimplemented(
    message = "this query has no column left to fix or bound",
    note = "`eq`, `any_of` and `is_none` each take one column, and nothing follows `range` or `starts_with`; use `filter` for the rest"
)]
pub trait Open {
    /// The next column.
    type Next: Column;
    /// The columns after it.
    type Rest;
}

impl<Next: Column, Rest> Open for (Next, Rest) {
    type Next = Next;
    type Rest = Rest;
}

/// A column that can be `None`.
#[diagnostic::on_unimplemented(
    message = "a column of type `{Self}` is never `None`",
    note = "`is_none` is for `Option` columns; fix this one with `eq`"
)]
pub trait Optional {}

#[diagnostic::do_not_recommend]
impl<K> Optional for Option<K> {}

/// A list of columns that are all fixed.
#[diagnostic::on_unimplemented(
    message = "this needs every column to be fixed",
    label = "the columns `{Self}` are not",
    note = "fix each with `eq`, `any_of` or `is_none`",
    note = "instead of `and` or `or` with a range, use `filter`; for the totals of all groups, use `groups`"
)]
pub trait Fixed {}

impl Fixed for () {}

/// A list of columns by which totals can be listed.
#[diagnostic::on_unimplemented(
    message = "this total has no open column to list its groups by",
    note = "read a single total with `total`"
)]
pub trait Group {
    /// One column's value, or a tuple of several.
    type Key: Field + Send;
}

impl<A: Column + Send> Group for (A, ()) {
    type Key = A;
}

macro_rules! groups {
    ($($list:ty => ($($column:ident),+);)*) => {$(
        impl<$($column: Column + Send),+> Group for $list {
            type Key = ($($column,)+);
        }
    )*};
}

groups! {
    (A, (B, ())) => (A, B);
    (A, (B, (C, ()))) => (A, B, C);
    (A, (B, (C, (D, ())))) => (A, B, C, D);
    (A, (B, (C, (D, (E, ()))))) => (A, B, C, D, E);
}

/// A range of values of type `K`: any of Rust's ranges, or a pair of [`Bound`]s.
#[diagnostic::on_unimplemented(
    message = "expected a range of `{K}`, found `{Self}`",
    label = "wrong type for this column"
)]
pub trait Bounds<K> {
    /// Appends the values of the bounds that have one, and says what kind each bound is.
    #[doc(hidden)]
    fn encode_bounds(&self, out: &mut Encoder) -> Result<(Bound<()>, Bound<()>)>;
}

impl<K> Bounds<K> for ops::RangeFull {
    fn encode_bounds(&self, _: &mut Encoder) -> Result<(Bound<()>, Bound<()>)> {
        Ok((Bound::Unbounded, Bound::Unbounded))
    }
}

macro_rules! bounds {
    ($($range:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<K, A: Arg<K>> Bounds<K> for $range {
            fn encode_bounds(&self, out: &mut Encoder) -> Result<(Bound<()>, Bound<()>)> {
                let (start, end) = (RangeBounds::<A>::start_bound(self), RangeBounds::<A>::end_bound(self));
                Ok((encode_bound(start, out)?, encode_bound(end, out)?))
            }
        }
    )*};
}

bounds!(
    ops::Range<A>,
    ops::RangeInclusive<A>,
    ops::RangeFrom<A>,
    ops::RangeTo<A>,
    ops::RangeToInclusive<A>
);
bounds!(range::Range<A>, range::RangeInclusive<A>, range::RangeFrom<A>, range::RangeToInclusive<A>);
bounds!((Bound<A>, Bound<A>));

fn encode_bound<K>(bound: Bound<&impl Arg<K>>, out: &mut Encoder) -> Result<Bound<()>> {
    if let Bound::Included(value) | Bound::Excluded(value) = bound {
        value.encode_arg(out)?;
    }
    Ok(bound.map(drop))
}

pub(super) fn range<K>(range: &impl Bounds<K>, out: &mut Encoder) -> Result<ColumnBound> {
    range.encode_bounds(out).map(|(start, end)| ColumnBound::Range(start, end))
}

/// The start of a value of type `K`: text for a string, or bytes for a byte string.
#[diagnostic::on_unimplemented(
    message = "a column of type `{K}` cannot start with a `{Self}`",
    note = "`starts_with` is for strings and byte strings; for other columns use `range`"
)]
pub trait Prefix<K> {
    #[doc(hidden)]
    fn prefix_bytes(&self) -> &[u8];
}

macro_rules! prefixes {
    ($key:ident: $([$($generics:tt)*] $prefix:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<K: $key, $($generics)*> Prefix<K> for $prefix {
            fn prefix_bytes(&self) -> &[u8] {
                AsRef::<[u8]>::as_ref(self)
            }
        }
    )*};
}

prefixes!(TextKey: [] &str, [] String, [] &String);
prefixes!(BytesKey: [] &[u8], [] Vec<u8>, [] &Vec<u8>, [const N: usize] &[u8; N]);
