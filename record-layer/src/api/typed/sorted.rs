//! Results in an order that no index has.

use std::cmp::Ordering;
use std::sync::Arc;

use super::index_query::Query;
use super::select::Select;
use super::typed_query::{IntoQuery, TypedQuery};
use crate::context::ReadContext;
use crate::error::Result;
use crate::field::Field;

type Comparison<'a, I> = Arc<dyn Fn(&I, &I) -> Ordering + Send + Sync + 'a>;

/// A query in an order of the caller's, from [`Query::sort_by_key`] or [`Query::sort_by`].
#[must_use = "a query does nothing until a transaction runs it"]
pub struct Sorted<'a, I> {
    typed: TypedQuery<'a, I>,
    compare: Option<Comparison<'a, I>>,
    /// With a comparison, every match is read, and the limit applies after it.
    sorted_limit: usize,
    descending: bool,
}

impl<I> Clone for Sorted<'_, I> {
    fn clone(&self) -> Self {
        Self { typed: self.typed.clone(), compare: self.compare.clone(), ..*self }
    }
}

impl<'a, I> Sorted<'a, I> {
    #[inline]
    pub(super) fn new(mut typed: TypedQuery<'a, I>, compare: Option<Comparison<'a, I>>) -> Self {
        let sorted_limit = typed.logical.limit.take_if(|_| compare.is_some()).unwrap_or(usize::MAX);
        Self { typed, compare, sorted_limit, descending: false }
    }

    /// Turns the order around, that of ties too.
    pub fn reverse(mut self) -> Self {
        self.typed.logical.reverse();
        Self { descending: !self.descending, ..self }
    }

    /// Yields only the first `limit` results.
    #[inline]
    pub fn limit(mut self, limit: usize) -> Self {
        if self.compare.is_none() || limit == 0 {
            self.typed.logical.set_limit(limit);
        }
        Self { sorted_limit: limit.min(self.sorted_limit), ..self }
    }
}

impl<I: Field + Send> Sorted<'_, I> {
    pub(crate) async fn fetch(&self, context: &ReadContext) -> Result<Vec<I>> {
        let capacity = self.typed.logical.limit.map_or(0, |limit| limit.min(128));
        let (limit, mut items) = (self.sorted_limit, Vec::with_capacity(capacity));
        let trim = |items: &mut Vec<I>| {
            if let Some(compare) = &self.compare {
                items.sort_by(|a, b| if self.descending { compare(b, a) } else { compare(a, b) });
                items.truncate(limit);
            }
        };

        let take = |item| {
            items.push(item);
            if items.len() > limit.saturating_mul(2).max(64) {
                trim(&mut items);
            }
        };
        self.typed.for_each(context, take).await?;
        trim(&mut items);
        Ok(items)
    }
}

/// What `fetch` and `first` can run: a [`Select`], a [`Query`] or a [`Sorted`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a query",
    note = "start one with `T::find()`, `T::all()` or `T::by_<fields>()`; read a total with `total` or `groups`"
)]
pub trait Fetchable<'a> {
    /// What it yields.
    type Item: Field + Send;

    #[doc(hidden)]
    fn into_sorted(self) -> Sorted<'a, Self::Item>;
}

impl<'a, T, C, I: Field + Send> Fetchable<'a> for Query<'a, T, C, I> {
    type Item = I;

    #[inline]
    fn into_sorted(self) -> Sorted<'a, I> {
        Sorted::new(self.typed, None)
    }
}

impl<R, I: Field + Send> Fetchable<'static> for Select<R, I> {
    type Item = I;

    #[inline]
    fn into_sorted(self) -> Sorted<'static, I> {
        Sorted::new(IntoQuery::into_typed(self), None)
    }
}

impl<'a, I: Field + Send> Fetchable<'a> for Sorted<'a, I> {
    type Item = I;

    fn into_sorted(self) -> Self {
        self
    }
}

debug_as_name!(Sorted<'a, I>);
