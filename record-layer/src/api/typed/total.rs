//! Reading counts, sums, minimums and maximums.

use std::marker::PhantomData;

use super::aggregate::report_unfit_aggregate;
use super::columns;
use super::columns::{Bounds, Group, Open, Optional};
use super::record::{Record, get_table_ref};
use crate::codec::row::Decoder;
use crate::context::{ReadContext, retry_on_concurrent_write};
use crate::error::Result;
use crate::expression::predicate::IndexRef;
use crate::field::Field;
use crate::field::key::{Arg, Column, OrderedKey};
use crate::metadata::index::Index;
use crate::query_core::aggregate::stored::{StoredGroup, read_named_groups};
use crate::query_core::logical::LogicalQuery;
use crate::types::value::Value;

/// The totals of an index, from `T::count_by_<fields>()`, `T::sum_<field>_by_<fields>()` and the
/// like. `C` lists the group's columns that are still open, and `M` is the [`Measure`].
///
/// With every column fixed, [`total`](crate::ReadTx::total) reads one total.
/// [`groups`](crate::ReadTx::groups) lists the rest.
#[must_use = "a total does nothing until a transaction reads it"]
pub struct Total<T, C, M> {
    query: LogicalQuery<'static>,
    types: PhantomData<fn(T, C) -> M>,
}

/// What a total measures.
pub trait Measure {
    /// What it is read as.
    type Value: Send;
    #[doc(hidden)]
    type Scalar: Field;

    #[doc(hidden)]
    fn value(total: Option<Self::Scalar>) -> Option<Self::Value>;
}

/// A sum, read as a `V`. That of no records is zero, and one that a `V` cannot hold is `Overflow`.
pub struct Sum<V>(PhantomData<V>);

/// The number of records.
pub type Count = Sum<u64>;

/// A minimum or a maximum, read as an `Option<V>`.
pub struct Extreme<V>(PhantomData<V>);

impl<V: Field + Send> Measure for Sum<V> {
    type Value = V;
    type Scalar = V;

    fn value(total: Option<V>) -> Option<V> {
        total
    }
}

impl<V: OrderedKey + Send> Measure for Extreme<V> {
    type Value = Option<V>;
    type Scalar = V;

    fn value(total: Option<V>) -> Option<Option<V>> {
        Some(total)
    }
}

impl<T, C, M> Clone for Total<T, C, M> {
    fn clone(&self) -> Self {
        Self { query: self.query.clone(), types: PhantomData }
    }
}

impl<T, C, M> Total<T, C, M> {
    #[doc(hidden)]
    pub fn over_index(position: usize) -> Self
    where
        T: Record,
    {
        Self {
            query: LogicalQuery::over_index(get_table_ref::<T>(), IndexRef::Declared(position)),
            types: PhantomData,
        }
    }

    fn with<D>(mut self, change: impl FnOnce(&mut LogicalQuery<'static>)) -> Total<T, D, M> {
        change(&mut self.query);
        Total { query: self.query, types: PhantomData }
    }

    /// Fixes the group's next column to `value`.
    pub fn eq(self, value: impl Arg<C::Next>) -> Total<T, C::Rest, M>
    where
        C: Open,
    {
        self.with(|query| query.fix_column(|out| value.encode_arg(out).map(|()| 1)))
    }

    /// Fixes the group's next column, which is optional, to `None`.
    pub fn is_none(self) -> Total<T, C::Rest, M>
    where
        C: Open<Next: Optional>,
    {
        self.with(|query| query.fix_column(|out| false.encode(out).map(|()| 1)))
    }

    /// Lists only the groups whose next column is within `range`.
    pub fn range(self, range: impl Bounds<<C::Next as Column>::Value>) -> Self
    where
        C: Open<Next: Column<Value: OrderedKey>>,
    {
        self.with(|query| query.bound_column(|out| columns::range(&range, out)))
    }

    /// Lists no more than `limit` groups.
    pub fn limit(self, limit: usize) -> Self
    where
        C: Group,
    {
        self.with(|query| query.set_limit(limit))
    }

    pub(in crate::api) fn read(
        self,
        context: &ReadContext,
    ) -> impl Future<Output = Result<M::Value>> + Send
    where
        M: Measure,
    {
        let query = self.query;
        async move {
            let (index, mut groups) =
                retry_on_concurrent_write!(context, read_named_groups(context, &query))?;
            convert_total::<M>(index, groups.pop().and_then(|(_, total)| total))
        }
    }

    pub(in crate::api) fn list(
        self,
        context: &ReadContext,
    ) -> impl Future<Output = Result<Vec<(C::Key, M::Value)>>> + Send
    where
        C: Group,
        M: Measure,
    {
        let query = self.query;
        async move {
            let (index, groups) =
                retry_on_concurrent_write!(context, read_named_groups(context, &query))?;
            let decode = |(key, total): StoredGroup| {
                Ok((
                    Decoder::decode_exact(&key, C::Key::decode)?,
                    convert_total::<M>(index, total)?,
                ))
            };
            groups.into_iter().map(decode).collect()
        }
    }
}

fn convert_total<M: Measure>(index: &Index, total: Option<Value<'_>>) -> Result<M::Value> {
    let report_unfit = || {
        let function = index
            .get_maintainer()
            .as_aggregate_index()
            .expect("the index has given a total")
            .get_function();
        report_unfit_aggregate::<M::Scalar>(
            function,
            &format!("the total of {index}"),
            total.as_ref(),
        )
    };
    let scalar =
        total.as_ref().map(|total| total.to_field().ok_or_else(report_unfit)).transpose()?;
    M::value(scalar).ok_or_else(report_unfit)
}

debug_as_name!(Total<T, C, M>);
