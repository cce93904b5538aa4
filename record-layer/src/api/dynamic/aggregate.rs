//! Aggregates and groups over the results of a planned query.

use super::RecordType;
use super::field_ref::FieldRef;
use super::select::Select;
use crate::api::read_tx::ReadTx;
use crate::codec::row::Decoder;
use crate::context::retry_on_concurrent_write;
use crate::error::Result;
use crate::expression::predicate::FieldPath;
use crate::index::maintainer::AggregateFunction;
use crate::query_core::aggregate::{AggregateGroup, AggregateTerm, aggregate, explain_aggregate};
use crate::types::descriptor::Node;
use crate::types::scalar::Scalar;
use crate::types::value::Value;

/// A count, sum, minimum, maximum or average, with the rules of a typed
/// [`Aggregate`](crate::Aggregate).
#[derive(Clone, Debug)]
#[must_use = "an aggregate does nothing until a query computes it"]
pub struct Aggregate {
    function: AggregateFunction,
    field: Option<FieldRef>,
}

impl Aggregate {
    /// The number of records.
    pub fn count() -> Self {
        Self { function: AggregateFunction::Count, field: None }
    }

    fn to_term(&self, record_type: &RecordType) -> Result<AggregateTerm> {
        let Self { function, field } = self;
        if let Some(field) = field {
            field.origin.check_record_type(record_type)?;
            match function {
                AggregateFunction::Count => {}
                AggregateFunction::Min | AggregateFunction::Max => field.check_ordered()?,
                AggregateFunction::Sum | AggregateFunction::Average => field.check_numeric()?,
            }
        }
        let path = field.as_ref().map(|field| field.path.clone());
        Ok(AggregateTerm { function: *function, path })
    }
}

impl FieldRef {
    /// The number of records in which the field is not `None`.
    pub fn count(&self) -> Aggregate {
        self.create_aggregate(AggregateFunction::Count)
    }

    /// The exact sum, which is zero for no values. That of floats is an `F64`.
    pub fn sum(&self) -> Aggregate {
        self.create_aggregate(AggregateFunction::Sum)
    }

    /// The mean as an `F64`, or `None` for no values. That of durations is in seconds.
    pub fn avg(&self) -> Aggregate {
        self.create_aggregate(AggregateFunction::Average)
    }

    /// The least value, or `None` for no values.
    pub fn min(&self) -> Aggregate {
        self.create_aggregate(AggregateFunction::Min)
    }

    /// The greatest value, or `None` for no values.
    pub fn max(&self) -> Aggregate {
        self.create_aggregate(AggregateFunction::Max)
    }

    fn create_aggregate(&self, function: AggregateFunction) -> Aggregate {
        Aggregate { function, field: Some(self.clone()) }
    }

    fn check_numeric(&self) -> Result<()> {
        match self.value_type() {
            Node::Scalar(Scalar::F32 | Scalar::F64 | Scalar::Decimal | Scalar::Duration) => Ok(()),
            Node::Scalar(scalar) if scalar.get_integer_layout().is_some() => Ok(()),
            _ => Err(self.report_misuse("cannot be summed or averaged")),
        }
    }
}

/// The results of a [`Select`] in groups, from [`Select::group_by`].
#[derive(Clone, Debug)]
#[must_use = "a query does nothing until it is run"]
pub struct Grouped {
    query: Select,
    fields: Vec<FieldRef>,
}

/// One group of a [`Grouped`] query.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    /// The value of each field that the results are grouped by.
    pub key: Vec<Value<'static>>,
    /// The value of each aggregate.
    pub values: Vec<Value<'static>>,
}

impl Select {
    /// Groups the results by `fields`. Without any fields there is always exactly one group.
    pub fn group_by(self, fields: impl IntoIterator<Item = FieldRef>) -> Grouped {
        let fields = Vec::from_iter(fields);
        let query = self.update(|query| {
            query.check_yields_records("aggregate")?;
            fields.iter().try_for_each(|field| {
                field.origin.check_record_type(&query.decoder.record_type)?;
                field.check_comparable(field.get_value_node())
            })
        });
        Grouped { query, fields }
    }

    /// The value of each of `aggregates` over all the results.
    pub async fn aggregate(
        &self,
        tx: &ReadTx,
        aggregates: &[Aggregate],
    ) -> Result<Vec<Value<'static>>> {
        let mut groups = self.clone().group_by([]).aggregate(tx, aggregates).await?;
        Ok(groups.pop().expect("a query without group fields has one group").values)
    }
}

impl Grouped {
    /// Each group with the values of `aggregates`, in the order of the keys.
    pub async fn aggregate(&self, tx: &ReadTx, aggregates: &[Aggregate]) -> Result<Vec<Group>> {
        let (paths, terms) = self.translate(aggregates)?;
        let groups = retry_on_concurrent_write!(
            tx.context,
            Box::pin(aggregate(&tx.context, &self.query.logical, &paths, &terms))
        )?;
        let decode_group = |group: AggregateGroup| {
            let mut input = Decoder::new(&group.key);
            let key = self.fields.iter().map(|field| field.decode_grouped(&mut input));
            let key = key.map(|value| value.map(Value::into_owned)).collect::<Result<_>>()?;
            let values = group.values.into_iter().take(aggregates.len()).map(Value::from);
            Ok(Group { key, values: values.collect() })
        };
        groups.into_iter().map(decode_group).collect()
    }

    /// The plan that [`aggregate`](Self::aggregate) would have now.
    pub async fn explain(&self, tx: &ReadTx, aggregates: &[Aggregate]) -> Result<String> {
        let (paths, terms) = self.translate(aggregates)?;
        explain_aggregate(&tx.context, &self.query.logical, &paths, &terms).await
    }

    fn translate(&self, aggregates: &[Aggregate]) -> Result<(Vec<FieldPath>, Vec<AggregateTerm>)> {
        // The core needs a term, and a stored count can list the groups.
        let aggregates = if aggregates.is_empty() { &[Aggregate::count()] } else { aggregates };
        let record_type = &self.query.decoder.record_type;
        let terms = aggregates.iter().map(|aggregate| aggregate.to_term(record_type));
        let paths = self.fields.iter().map(|field| field.path.clone());
        Ok((paths.collect(), terms.collect::<Result<_>>()?))
    }
}
