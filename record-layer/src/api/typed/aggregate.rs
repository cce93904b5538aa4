//! Typed aggregates over the results of a query.

use std::any::type_name;
use std::marker::PhantomData;

use super::field_ref::{FieldRef, TypedPath, get_path};
use super::predicate::Comparable;
use super::select::Select;
use crate::codec::row::Decoder;
use crate::context::{ReadContext, retry_on_concurrent_write};
use crate::error::{Error, ErrorKind, Result};
use crate::expression::predicate::FieldPath;
use crate::field::Field;
use crate::field::key::{OrderedKey, Summable};
use crate::index::maintainer::AggregateFunction;
use crate::query_core::aggregate::{AggregateTerm, aggregate, explain_aggregate};
use crate::query_core::logical::LogicalQuery;
use crate::types::value::Value;

/// A count, sum, minimum, maximum or average of records of type `R`, which is read as a `V`.
///
/// `None` counts toward no sum, minimum, maximum or average.
#[must_use = "an aggregate does nothing until a transaction computes it"]
pub struct Aggregate<R, V> {
    term: AggregateTerm,
    convert: fn(Option<&Value<'_>>) -> Option<V>,
    record: PhantomData<fn() -> R>,
}

/// A number that can be summed and averaged.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be summed or averaged",
    note = "`sum` and `avg` take integers, floats, decimals and durations; for other fields use `min`, `max` or `Aggregate::count()`"
)]
pub trait Numeric: OrderedKey {
    /// What the sum is read as.
    type Sum: Field;
}

#[diagnostic::do_not_recommend]
impl<K: Summable> Numeric for K {
    type Sum = K::Total;
}

impl Numeric for f32 {
    type Sum = f64;
}

impl Numeric for f64 {
    type Sum = f64;
}

impl<R, V> Aggregate<R, V> {
    fn new(
        function: AggregateFunction,
        path: Option<FieldPath>,
        convert: fn(Option<&Value<'_>>) -> Option<V>,
    ) -> Self {
        Self { term: AggregateTerm { function, path }, convert, record: PhantomData }
    }
}

impl<R> Aggregate<R, u64> {
    /// The number of records.
    pub fn count() -> Self {
        Self::new(AggregateFunction::Count, None, convert_required)
    }
}

fn convert_required<V: Field>(value: Option<&Value<'_>>) -> Option<V> {
    value?.to_field()
}

fn convert_optional<V: Field>(value: Option<&Value<'_>>) -> Option<Option<V>> {
    value.map_or(Some(None), |value| value.to_field().map(Some))
}

impl<R, T: Comparable, P: TypedPath> FieldRef<R, T, P> {
    /// The exact sum, which is zero for no values. One of decimals has their largest scale, and one
    /// of floats is rounded once. A sum that its type cannot hold is `Overflow`.
    // With the projection in the return type, a sum of text would only be a missing method.
    pub fn sum<S: Field>(self) -> Aggregate<R, S>
    where
        T::Value: Numeric<Sum = S>,
    {
        Aggregate::new(AggregateFunction::Sum, Some(get_path::<P>()), convert_required)
    }

    /// The mean, if there are any values. That of durations is in seconds.
    pub fn avg(self) -> Aggregate<R, Option<f64>>
    where
        T::Value: Numeric,
    {
        Aggregate::new(AggregateFunction::Average, Some(get_path::<P>()), convert_optional)
    }

    /// The least value, if there are any.
    pub fn min(self) -> Aggregate<R, Option<T::Value>>
    where
        T::Value: OrderedKey,
    {
        Aggregate::new(AggregateFunction::Min, Some(get_path::<P>()), convert_optional)
    }

    /// The greatest value, if there are any.
    pub fn max(self) -> Aggregate<R, Option<T::Value>>
    where
        T::Value: OrderedKey,
    {
        Aggregate::new(AggregateFunction::Max, Some(get_path::<P>()), convert_optional)
    }
}

/// An [`Aggregate`] of `R`, or a tuple of up to twelve.
#[diagnostic::on_unimplemented(
    message = "expected an aggregate of `{R}` or a tuple of them, found `{Self}`",
    note = "use `Aggregate::count()`, or `sum()`, `min()`, `max()` or `avg()` on a field from `{R}::fields()`"
)]
pub trait AggregateList<R>: Send + Sync {
    /// The aggregate's value, or the tuple of their values.
    type Values: Send;

    #[doc(hidden)]
    fn push_terms(&self, terms: &mut AggregateTerms);

    #[doc(hidden)]
    fn convert(&self, values: &mut std::slice::Iter<'_, Option<Value<'_>>>)
    -> Result<Self::Values>;
}

#[doc(hidden)]
pub struct AggregateTerms(Vec<AggregateTerm>);

#[diagnostic::do_not_recommend]
impl<R, V: Send> AggregateList<R> for Aggregate<R, V> {
    type Values = V;

    fn push_terms(&self, terms: &mut AggregateTerms) {
        terms.0.push(self.term.clone());
    }

    fn convert(&self, values: &mut std::slice::Iter<'_, Option<Value<'_>>>) -> Result<V> {
        let value = values.next().and_then(Option::as_ref);
        let describe = || format!("the {:?} of {}", self.term.function, type_name::<R>());
        (self.convert)(value)
            .ok_or_else(|| report_unfit_aggregate::<V>(self.term.function, &describe(), value))
    }
}

/// The error for an aggregate that a `V` cannot hold. Only a newer client can store such a minimum or maximum.
#[cold]
pub(super) fn report_unfit_aggregate<V>(
    function: AggregateFunction,
    subject: &str,
    value: Option<&Value<'_>>,
) -> Error {
    let is_stored_value = matches!(function, AggregateFunction::Min | AggregateFunction::Max);
    let (kind, value) = (
        if is_stored_value { ErrorKind::SchemaMismatch } else { ErrorKind::Overflow },
        value.map(Value::to_literal),
    );
    Error::new(
        kind,
        format!(
            "{subject} is {}, which does not fit {}",
            value.unwrap_or_default(),
            type_name::<V>()
        ),
    )
}

macro_rules! aggregate_lists {
    ($($item:ident)+) => {
        #[diagnostic::do_not_recommend]
        #[expect(non_snake_case, reason = "each item is bound to the name of its type")]
        impl<R, $($item: AggregateList<R>),+> AggregateList<R> for ($($item,)+) {
            type Values = ($($item::Values,)+);

            fn push_terms(&self, terms: &mut AggregateTerms) {
                let ($($item,)+) = self;
                $($item.push_terms(terms);)+
            }

            fn convert(&self, values: &mut std::slice::Iter<'_, Option<Value<'_>>>) -> Result<Self::Values> {
                let ($($item,)+) = self;
                Ok(($($item.convert(values)?,)+))
            }
        }
    };
}
for_each_tuple!(aggregate_lists);

/// The results of a query of `R` in groups, each with a key of type `K`, from [`Select::group_by`].
#[must_use = "a query does nothing until a transaction runs it"]
pub struct Grouped<R, K> {
    source: AggregateSource,
    types: PhantomData<fn(R) -> K>,
}

#[doc(hidden)]
#[derive(Clone)]
pub struct AggregateSource {
    query: LogicalQuery<'static>,
    group_paths: Vec<FieldPath>,
}

impl<R, K> Grouped<R, K> {
    pub(super) fn new(query: LogicalQuery<'static>, group_paths: Vec<FieldPath>) -> Self {
        Self { source: AggregateSource { query, group_paths }, types: PhantomData }
    }
}

/// What [`aggregate`](crate::ReadTx::aggregate) runs over: a [`Select`] or a [`Grouped`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be aggregated",
    note = "start with `T::find()`, and leave out `select` and `include`"
)]
pub trait Aggregatable {
    /// The type of the records.
    type Record;
    /// The values `V` themselves, or a list of groups with theirs.
    type Output<V: Send>: Send;

    #[doc(hidden)]
    fn into_source(self) -> AggregateSource;

    #[doc(hidden)]
    fn collect<V: Send>(groups: Vec<(Vec<u8>, V)>) -> Result<Self::Output<V>>;
}

impl<R> Aggregatable for Select<R> {
    type Record = R;
    type Output<V: Send> = V;

    fn into_source(self) -> AggregateSource {
        AggregateSource { query: self.logical, group_paths: Vec::new() }
    }

    fn collect<V: Send>(mut groups: Vec<(Vec<u8>, V)>) -> Result<V> {
        Ok(groups.pop().expect("a query without `group_by` has one group").1)
    }
}

impl<R, K: Field + Send> Aggregatable for Grouped<R, K> {
    type Record = R;
    type Output<V: Send> = Vec<(K, V)>;

    fn into_source(self) -> AggregateSource {
        self.source
    }

    fn collect<V: Send>(groups: Vec<(Vec<u8>, V)>) -> Result<Vec<(K, V)>> {
        groups
            .into_iter()
            .map(|(key, values)| Ok((Decoder::decode_exact(&key, K::decode)?, values)))
            .collect()
    }
}

fn list_terms<R>(list: &impl AggregateList<R>) -> Vec<AggregateTerm> {
    let mut terms = AggregateTerms(Vec::new());
    list.push_terms(&mut terms);
    terms.0
}

impl AggregateSource {
    pub(in crate::api) async fn explain<R>(
        &self,
        context: &ReadContext,
        list: &impl AggregateList<R>,
    ) -> Result<String> {
        explain_aggregate(context, &self.query, &self.group_paths, &list_terms(list)).await
    }

    /// Each group's encoded key, and its values.
    pub(in crate::api) async fn compute<R, A: AggregateList<R>>(
        &self,
        context: &ReadContext,
        list: &A,
    ) -> Result<Vec<(Vec<u8>, A::Values)>> {
        let terms = list_terms(list);
        let table = context.schema.resolve_table(self.query.table)?;
        let groups = retry_on_concurrent_write!(
            context,
            Box::pin(aggregate(context, &self.query, &self.group_paths, &terms))
        )
        .map_err(|error| table.attach_names(error))?;
        groups
            .into_iter()
            .map(|group| Ok((group.key, list.convert(&mut group.values.iter())?)))
            .collect::<Result<_>>()
            .map_err(|error| table.attach_names(error))
    }
}

impl<R, V> Clone for Aggregate<R, V> {
    fn clone(&self) -> Self {
        Self { term: self.term.clone(), ..*self }
    }
}

impl<R, K> Clone for Grouped<R, K> {
    fn clone(&self) -> Self {
        Self { source: self.source.clone(), types: PhantomData }
    }
}

debug_as_name!(Aggregate<R, V>, Grouped<R, K>);
