//! Queries by predicate and order, for which the planner chooses the indexes.

use std::marker::PhantomData;
use std::sync::Arc;

use super::aggregate::Grouped;
use super::field_ref::{FieldRef, TypedPath, get_path};
use super::predicate::{Comparable, PredicateOn};
use super::record::Record;
use super::relation::{Relation, get_relation_ref};
use crate::expression::predicate::{FieldPath, RelationDirection};
use crate::field::Field;
use crate::field::key::OrderedKey;
use crate::query_core::logical::{LogicalQuery, OrderTerm, Projection, ProjectionItem};

/// A query for records of type `R` that yields `I`s, started by `R::find()`.
///
/// An index changes its speed, never its results. Without `order_by`, and among ties, the order is
/// unspecified, but the same across the pages of one cursor.
///
/// ```
/// # use record_layer::prelude::*;
/// #[record]
/// struct User { #[key] id: u64, #[index] city: String, age: u32 }
///
/// async fn list_oldest(tx: &ReadTx, city: Option<&str>) -> record_layer::Result<Vec<(u64, u32)>> {
///     let u = User::fields();
///     let mut query = User::find().filter(u.age().ge(18));
///     if let Some(city) = city {
///         query = query.filter(u.city().eq(city));
///     }
///     tx.fetch(query.order_by(u.age().desc()).limit(20).select((u.id(), u.age()))).await
/// }
/// ```
#[must_use = "a query does nothing until a transaction runs it"]
pub struct Select<R, I = R> {
    pub(super) logical: LogicalQuery<'static>,
    types: PhantomData<fn(R) -> I>,
}

/// One term of an order of `R`s, from [`FieldRef::asc`] or [`FieldRef::desc`].
#[must_use = "an order does nothing until a query is ordered by it"]
pub struct Order<R>(OrderTerm, PhantomData<fn() -> R>);

impl<R, T, P: TypedPath> FieldRef<R, T, P> {
    /// Lesser values first, and `None` before them.
    pub fn asc(self) -> Order<R>
    where
        T: Comparable<Value: OrderedKey>,
    {
        Order(OrderTerm { path: get_path::<P>(), is_descending: false }, PhantomData)
    }
}

impl<R, T: Comparable, P: TypedPath> FieldRef<R, T, P> {
    /// Greater values first, and `None` after them.
    pub fn desc(self) -> Order<R>
    where
        T::Value: OrderedKey,
    {
        Order(OrderTerm { path: get_path::<P>(), is_descending: true }, PhantomData)
    }
}

/// An [`Order`] of records of type `R`.
#[diagnostic::on_unimplemented(
    message = "expected an order of `{R}`, found `{Self}`",
    label = "not an `Order<{R}>`",
    note = "call `asc()` or `desc()` on a field from `{R}::fields()`"
)]
pub trait OrderOf<R> {
    #[doc(hidden)]
    fn into_order(self) -> Order<R>;
}

#[diagnostic::do_not_recommend]
impl<R> OrderOf<R> for Order<R> {
    fn into_order(self) -> Self {
        self
    }
}

impl<R, I> Select<R, I> {
    #[inline]
    pub(super) fn new(logical: LogicalQuery<'static>) -> Self {
        Self { logical, types: PhantomData }
    }

    #[inline]
    fn with<J>(mut self, change: impl FnOnce(&mut LogicalQuery<'static>)) -> Select<R, J> {
        change(&mut self.logical);
        Select::new(self.logical)
    }

    /// Keeps the records that satisfy `predicate`, and any that were given before.
    #[inline]
    pub fn filter(self, predicate: impl PredicateOn<R>) -> Self {
        self.with(|query| query.add_predicate(predicate.into_predicate().logical))
    }

    /// Keeps the records that pass `test`. No index can serve it, and every record that satisfies
    /// the predicates is decoded for it, so use it only where no predicate will do.
    pub fn filter_fn(self, test: impl Fn(&R) -> bool + Send + Sync + 'static) -> Self
    where
        R: Record,
    {
        self.with(|query| {
            query
                .row_filters
                .push(Arc::new(move |table, key, value| Ok(test(&table.decode(key, value)?))))
        })
    }

    /// Orders the results by `order`, among those that the earlier terms leave tied.
    pub fn order_by(self, order: impl OrderOf<R>) -> Self {
        self.with(|query| query.add_order_term(order.into_order().0))
    }

    /// Leaves out the first `offset` results. The cost grows with it, as that of a cursor does not.
    pub fn offset(self, offset: usize) -> Self {
        self.with(|query| query.update_criteria(|criteria| criteria.offset = offset))
    }

    /// Yields no more than `limit` results after the offset, however the query is run.
    #[inline]
    pub fn limit(self, limit: usize) -> Self {
        self.with(|query| query.set_limit(limit))
    }

    /// Makes the query fail with `InvalidInput` unless the key or an index narrows it or gives its order.
    pub fn require_index(self) -> Self {
        self.with(|query| query.update_criteria(|criteria| criteria.requires_index = true))
    }

    /// Adds the referenced record to each result. That takes one round trip for each batch.
    pub fn include<L: Relation<Source = R>>(self, _reference: L) -> Select<R, I::Appended>
    where
        I: Append<L::Included>,
    {
        let relation = get_relation_ref::<L>(RelationDirection::ToTarget);
        self.with(|query| {
            query.add_projection_item(ProjectionItem::Targets {
                relation,
                cardinality: L::CARDINALITY,
            })
        })
    }

    /// Adds to each result the records that reference it through `reference`, in key order. That
    /// takes two round trips for each batch.
    pub fn include_many<L: Relation<Target = R>>(self, reference: L) -> Select<R, I::Appended>
    where
        I: Append<Vec<L::Source>>,
    {
        self.include_many_with(reference, L::Source::find())
    }

    /// Like [`include_many`](Self::include_many), with the results of `query` among those records.
    /// Its filter, order, offset and limit apply for each result apart, and it may include more.
    pub fn include_many_with<L: Relation<Target = R>, J>(
        self,
        _reference: L,
        query: Select<L::Source, J>,
    ) -> Select<R, I::Appended>
    where
        I: Append<Vec<J>>,
    {
        let (relation, query) =
            (get_relation_ref::<L>(RelationDirection::ToSources), Box::new(query.logical));
        self.with(|outer| outer.add_projection_item(ProjectionItem::Sources { relation, query }))
    }
}

impl<R> Select<R> {
    /// Yields only a field, or a tuple of fields. An index that holds them spares reading the records.
    pub fn select<F: FieldList<R>>(self, _fields: F) -> Select<R, F::Values> {
        let items = F::list_paths()
            .0
            .into_iter()
            .map(|(path, adds_option)| ProjectionItem::Field { path, adds_option });
        self.with(|query| query.projection = Projection::Items(items.collect()))
    }

    /// Groups the results by a field or a tuple of fields, for [`aggregate`](crate::ReadTx::aggregate).
    pub fn group_by<F: GroupFields<R>>(self, _fields: F) -> Grouped<R, F::Key> {
        Grouped::new(self.logical, F::list_paths().0.into_iter().map(|(path, _)| path).collect())
    }
}

/// A field of `R`, or a tuple of up to twelve.
#[diagnostic::on_unimplemented(
    message = "expected a field of `{R}` or a tuple of them, found `{Self}`",
    note = "take the fields from `{R}::fields()`, as in `(fields.id(), fields.email())`"
)]
pub trait FieldList<R> {
    /// The field's type, or the tuple of their types.
    type Values: Field;

    #[doc(hidden)]
    fn list_paths() -> FieldPaths;
}

/// Each field's path, and whether that adds an `Option` to its type.
#[doc(hidden)]
pub struct FieldPaths(Vec<(FieldPath, bool)>);

/// A [`FieldList`] whose fields are all [`Comparable`].
#[diagnostic::on_unimplemented(
    message = "results cannot be grouped by `{Self}`",
    note = "group by scalars and enums without fields, from `{R}::fields()`"
)]
pub trait GroupFields<R>: FieldList<R> {
    /// The value of the field, or the tuple of their values.
    type Key: Field;
}

#[diagnostic::do_not_recommend]
impl<R, T: Field, P: TypedPath> FieldList<R> for FieldRef<R, T, P> {
    type Values = T;

    fn list_paths() -> FieldPaths {
        FieldPaths(vec![(get_path::<P>(), P::ADDS_OPTION)])
    }
}

#[diagnostic::do_not_recommend]
impl<R, T: Field + Comparable, P: TypedPath> GroupFields<R> for FieldRef<R, T, P> {
    type Key = T::Column;
}

/// What a query yields, to which `include` can add a `Next`: a record, or a tuple.
#[diagnostic::on_unimplemented(
    message = "nothing can be included with a `{Self}`",
    note = "include with whole records, or `select` a tuple, as in `select((fields.id(),))`"
)]
pub trait Append<Next> {
    /// The tuple that ends in `Next`.
    type Appended;
}

#[diagnostic::do_not_recommend]
impl<R: Record, Next> Append<Next> for R {
    type Appended = (R, Next);
}

macro_rules! field_lists {
    ($($item:ident)+) => {
        #[diagnostic::do_not_recommend]
        impl<R, $($item: FieldList<R>),+> FieldList<R> for ($($item,)+) {
            type Values = ($($item::Values,)+);

            fn list_paths() -> FieldPaths {
                FieldPaths([$($item::list_paths().0),+].concat())
            }
        }

        #[diagnostic::do_not_recommend]
        impl<R, $($item: GroupFields<R>),+> GroupFields<R> for ($($item,)+) {
            type Key = ($($item::Key,)+);
        }

        #[diagnostic::do_not_recommend]
        impl<$($item,)+ Next> Append<Next> for ($($item,)+) {
            type Appended = ($($item,)+ Next);
        }
    };
}
for_each_tuple!(field_lists);

impl<R, I> Clone for Select<R, I> {
    fn clone(&self) -> Self {
        Self::new(self.logical.clone())
    }
}

impl<R> Clone for Order<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

debug_as_name!(Select<R, I>, Order<R>);
