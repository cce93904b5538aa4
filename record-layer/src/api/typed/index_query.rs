//! Queries that name their index.
//!
//! A query's type lists the columns that are still open, as `(First, (Second, ()))`. Fixing a
//! column takes it off the list.

use std::marker::PhantomData;
use std::sync::Arc;

use super::columns;
use super::columns::{Bounded, Bounds, Fixed, Open, Optional, Prefix};
use super::record::{Record, get_table_ref};
use super::sorted::Sorted;
use super::typed_query::TypedQuery;
use crate::codec::row::Encoder;
use crate::expression::predicate::{IndexRef, encode_values};
use crate::field::Field;
use crate::field::key::{Arg, Column, OrderedKey};
use crate::query_core::logical::{LogicalQuery, Projection};

/// A query for records of type `T`, started by `T::all()` or `T::by_<fields>()`.
///
/// `C` lists the index's columns that are still open, and `I` is what the query yields: the record,
/// or a covering index's fields. Results come in index order, ties by key, each record once.
///
/// ```
/// # use record_layer::prelude::*;
/// #[record(index(city, age))]
/// struct User { #[key] id: u64, city: String, age: u32 }
///
/// let oldest = User::by_city_age().eq("Oslo").range(18..).reverse().limit(10);
/// assert_eq!(oldest.explain(), r#"User::by_city_age [city = "Oslo", age >= 18], reverse, limit 10"#);
/// ```
#[must_use = "a query does nothing until a transaction runs it"]
pub struct Query<'a, T, C = Bounded, I = T> {
    pub(in crate::api) typed: TypedQuery<'a, I>,
    types: PhantomData<fn() -> (T, C)>,
}

impl<T, C, I> Clone for Query<'_, T, C, I> {
    fn clone(&self) -> Self {
        Self { typed: self.typed.clone(), types: PhantomData }
    }
}

impl<T: Record, C, I> std::fmt::Debug for Query<'_, T, C, I> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.explain())
    }
}

impl<'a, T: Record, C, I> Query<'a, T, C, I> {
    #[inline]
    pub(super) fn new(logical: LogicalQuery<'a>) -> Self {
        Self { typed: TypedQuery::new(logical), types: PhantomData }
    }

    pub(crate) fn over_key() -> Self {
        Self::new(LogicalQuery::over_index(get_table_ref::<T>(), IndexRef::PrimaryKey))
    }

    #[doc(hidden)]
    #[inline]
    pub fn over_index(position: usize) -> Self {
        Self::new(LogicalQuery::over_index(get_table_ref::<T>(), IndexRef::Declared(position)))
    }

    #[doc(hidden)]
    pub fn covered(position: usize) -> Self {
        Self::over_index(position).with(|query| query.projection = Projection::CoveredFields)
    }

    /// Which index the query reads, and within what bounds.
    pub fn explain(&self) -> String {
        self.typed.explain::<T>()
    }
}

impl<'a, T, C, I> Query<'a, T, C, I> {
    #[inline]
    fn with<D>(mut self, change: impl FnOnce(&mut LogicalQuery<'a>)) -> Query<'a, T, D, I> {
        change(&mut self.typed.logical);
        Query { typed: self.typed, types: PhantomData }
    }

    /// Fixes the next column to `value`.
    #[inline]
    pub fn eq(self, value: impl Arg<C::Next>) -> Query<'a, T, C::Rest, I>
    where
        C: Open,
    {
        self.with(|query| query.fix_column(|out| value.encode_arg(out).map(|()| 1)))
    }

    /// Fixes the next column to any of `values`. Their order and repeats make no difference.
    pub fn any_of(self, values: impl IntoIterator<Item: Arg<C::Next>>) -> Query<'a, T, C::Rest, I>
    where
        C: Open,
    {
        let write =
            |out: &mut Encoder| encode_values(values, |value, out| value.encode_arg(out), out);
        self.with(|query| query.fix_column(write))
    }

    /// Fixes the next column, which is optional, to `None`.
    pub fn is_none(self) -> Query<'a, T, C::Rest, I>
    where
        C: Open<Next: Optional>,
    {
        self.with(|query| query.fix_column(|out| Field::encode(&false, out).map(|()| 1)))
    }

    /// Keeps the next column within `range`. `None` is in no range, and nothing is in an inverted one.
    pub fn range(self, range: impl Bounds<<C::Next as Column>::Value>) -> Query<'a, T, Bounded, I>
    where
        C: Open<Next: Column<Value: OrderedKey>>,
    {
        self.with(|query| query.bound_column(|out| columns::range(&range, out)))
    }

    /// Keeps the values of the next column that start with `prefix`.
    pub fn starts_with(
        self,
        prefix: impl Prefix<<C::Next as Column>::Value>,
    ) -> Query<'a, T, Bounded, I>
    where
        C: Open,
    {
        self.with(|query| query.bound_column_by_prefix(prefix.prefix_bytes()))
    }

    /// Keeps the results that pass `test`. The others are still read, and no `limit` counts them.
    pub fn filter(mut self, test: impl Fn(&I) -> bool + Send + Sync + 'a) -> Self {
        self.typed.filters.push(Arc::new(test));
        self
    }

    /// Turns the order around, that of ties too.
    pub fn reverse(self) -> Self {
        self.with(|query| query.reverse())
    }

    /// Yields no more than `limit` results, however the query is run.
    pub fn limit(self, limit: usize) -> Self {
        self.with(|query| query.set_limit(limit))
    }

    /// The same query with no open columns in its type, so that different ones fit one variable.
    pub fn boxed(self) -> Query<'a, T, Bounded, I> {
        self.with(|_| {})
    }

    /// Orders the results by any key, for `fetch` and `first`. Ties stay in index order.
    ///
    /// Every match is read. With a `limit`, before or after, memory is in proportion to that.
    pub fn sort_by_key<K: Ord>(self, key: impl Fn(&I) -> K + Send + Sync + 'a) -> Sorted<'a, I> {
        self.sort_by(move |a, b| key(a).cmp(&key(b)))
    }

    /// Like [`sort_by_key`](Self::sort_by_key), with a comparison such as `f64::total_cmp`.
    pub fn sort_by(
        self,
        compare: impl Fn(&I, &I) -> std::cmp::Ordering + Send + Sync + 'a,
    ) -> Sorted<'a, I> {
        Sorted::new(self.typed, Some(Arc::new(compare)))
    }
}

impl<'a, T: Record, C> Query<'a, T, C> {
    /// The records that match both queries, in key order. It skips ahead in each, so a rare value
    /// with a common one costs about what the rare one does.
    pub fn and<D: Fixed>(self, other: Query<'a, T, D>) -> Query<'a, T, ()>
    where
        C: Fixed,
    {
        let (left, right) = (self.typed, other.typed);
        let mut both = Query::new(left.logical.combine(right.logical, true));
        both.typed.filters = [left.filters, right.filters].concat();
        both
    }

    /// The records that match either query, in key order.
    pub fn or<D: Fixed>(self, other: Query<'a, T, D>) -> Query<'a, T, ()>
    where
        C: Fixed,
    {
        Query::new(self.typed.into_logical().combine(other.typed.into_logical(), false))
    }
}
