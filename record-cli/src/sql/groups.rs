//! Queries with `GROUP BY`, `DISTINCT` or aggregates. Their groups are ordered and limited in memory.

use std::cmp::Ordering;
use std::fmt;

use anyhow::Result;
use record_layer::ReadTx;
use record_layer::dynamic::{Aggregate, FieldRef, Group, Grouped, Select, Value};

use super::reject_input;
use super::select::Term;
use super::syntax::SortOrder;

#[derive(Clone, Copy, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum AggregateFunction {
    Count,
    Sum,
    Min,
    Max,
    Avg,
}

impl AggregateFunction {
    pub fn from_name(name: &str) -> Option<Self> {
        let mut functions = [Self::Count, Self::Sum, Self::Min, Self::Max, Self::Avg].into_iter();
        functions.find(|function| name.eq_ignore_ascii_case(&function.to_string()))
    }
}

#[derive(Clone)]
pub struct AggregateCall {
    pub function: AggregateFunction,
    /// `None` for `COUNT(*)`.
    pub field: Option<FieldRef>,
}

impl fmt::Display for AggregateCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.function, self.field.as_ref().map_or("*", FieldRef::name))
    }
}

impl AggregateCall {
    fn to_aggregate(&self) -> Aggregate {
        match (self.function, &self.field) {
            (AggregateFunction::Sum, Some(field)) => field.sum(),
            (AggregateFunction::Min, Some(field)) => field.min(),
            (AggregateFunction::Max, Some(field)) => field.max(),
            (AggregateFunction::Avg, Some(field)) => field.avg(),
            _ => self.count_values(),
        }
    }

    /// The number of values that the call aggregates.
    fn count_values(&self) -> Aggregate {
        let optional_field = self.field.as_ref().filter(|field| field.is_optional());
        optional_field.map_or_else(Aggregate::count, FieldRef::count)
    }
}

/// A slot is an index into the values of the group fields, followed by those of the aggregates.
pub struct GroupQuery {
    query: Grouped,
    group_fields: Vec<FieldRef>,
    calls: Vec<AggregateCall>,
    column_slots: Vec<usize>,
    order: Vec<(usize, SortOrder)>,
    offset: usize,
    limit: Option<usize>,
}

impl GroupQuery {
    pub fn new(
        query: Select,
        group_fields: Vec<FieldRef>,
        columns: Vec<Term>,
        order: Vec<(Term, SortOrder)>,
    ) -> Result<Self> {
        let mut slot_names =
            Vec::from_iter(group_fields.iter().map(|field| field.name().to_owned()));
        let mut calls = Vec::new();
        let mut assign_slot = |term: Term| {
            let name = term.get_name();
            match (slot_names.iter().position(|known| *known == name), term) {
                (Some(slot), _) => Ok(slot),
                (None, Term::Aggregate(call)) => {
                    calls.push(call);
                    slot_names.push(name);
                    Ok(slot_names.len() - 1)
                }
                (None, Term::Field(_)) => Err(reject_input(format_args!(
                    "`{name}` must be in an aggregate, or among the columns of GROUP BY or DISTINCT"
                ))),
            }
        };
        let column_slots = columns.into_iter().map(&mut assign_slot).collect::<Result<_>>()?;
        let order = order.into_iter().map(|(term, order)| Ok((assign_slot(term)?, order)));
        let order = order.collect::<Result<_>>()?;
        let query = query.group_by(group_fields.clone());
        Ok(Self { query, group_fields, calls, column_slots, order, offset: 0, limit: None })
    }

    pub fn with_range(self, offset: usize, limit: Option<usize>) -> Self {
        Self { offset, limit, ..self }
    }

    fn list_aggregates(&self) -> Vec<Aggregate> {
        self.calls.iter().map(AggregateCall::to_aggregate).collect()
    }

    /// The library's plan, below the steps that run here.
    pub async fn explain(&self, tx: &ReadTx) -> record_layer::Result<String> {
        let steps = [
            (!self.order.is_empty()).then(|| "Sort groups".into()),
            (self.offset > 0).then(|| format!("Skip {}", self.offset)),
        ];
        let plan = self.query.explain(tx, &self.list_aggregates()).await?;
        let add_step = |plan: String, step| format!("{step}\n  {}", plan.replace('\n', "\n  "));
        Ok(steps.into_iter().flatten().fold(plan, add_step))
    }

    pub async fn read_rows(&self, tx: &ReadTx) -> record_layer::Result<Vec<Vec<Value<'static>>>> {
        let groups = self.read_groups(tx).await?.into_iter();
        let mut rows = Vec::from_iter(groups.map(|group| [group.key, group.values].concat()));
        rows.sort_by(|left, right| {
            let mut orderings = self
                .order
                .iter()
                .map(|&(slot, order)| compare_nullable(&left[slot], &right[slot], order));
            orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
        });
        let rows = rows.into_iter().skip(self.offset).take(self.limit.unwrap_or(usize::MAX));
        Ok(rows
            .map(|row| self.column_slots.iter().map(|&slot| row[slot].clone()).collect())
            .collect())
    }

    /// The library's sum of no values is zero, and SQL's is `NULL`. Values are counted only after a
    /// sum was zero, because an index that stores the sum may not store the count.
    async fn read_groups(&self, tx: &ReadTx) -> record_layer::Result<Vec<Group>> {
        let mut aggregates = self.list_aggregates();
        let groups = self.query.aggregate(tx, &aggregates).await?;
        let ambiguous_indexes = Vec::from_iter((0..self.calls.len()).filter(|&index| {
            let AggregateCall { function, field } = &self.calls[index];
            *function == AggregateFunction::Sum
                && (self.group_fields.is_empty()
                    || field.as_ref().is_some_and(FieldRef::is_optional))
                && groups.iter().any(|group| is_zero(&group.values[index]))
        }));
        if ambiguous_indexes.is_empty() {
            return Ok(groups);
        }
        drop(groups);
        aggregates.extend(ambiguous_indexes.iter().map(|&index| self.calls[index].count_values()));
        let mut groups = self.query.aggregate(tx, &aggregates).await?;
        for Group { values, .. } in &mut groups {
            let counts = values.split_off(self.calls.len());
            for (&index, _) in
                ambiguous_indexes.iter().zip(counts).filter(|(_, count)| is_zero(count))
            {
                values[index] = Value::None;
            }
        }
        Ok(groups)
    }
}

fn is_zero(value: &Value<'_>) -> bool {
    matches!(value, Value::Integer(0) | Value::Duration(0) | Value::Decimal(0, _) | Value::F64(0.0))
}

fn compare_nullable(left: &Value<'_>, right: &Value<'_>, order: SortOrder) -> Ordering {
    let (ordering, is_reversed) = match (matches!(left, Value::None), matches!(right, Value::None))
    {
        (false, false) => (compare_values(left, right), order.is_descending),
        (is_left_null, is_right_null) => (is_left_null.cmp(&is_right_null), order.are_nulls_first),
    };
    if is_reversed { ordering.reverse() } else { ordering }
}

/// Compares two scalars of one type as keys sort, and variants by name.
fn compare_values(left: &Value<'_>, right: &Value<'_>) -> Ordering {
    let compare_floats = |left: f64, right: f64| {
        left.partial_cmp(&right).unwrap_or(left.is_nan().cmp(&right.is_nan()))
    };
    match (left, right) {
        (Value::Bool(left), Value::Bool(right)) => left.cmp(right),
        (Value::Integer(left), Value::Integer(right))
        | (Value::Timestamp(left), Value::Timestamp(right))
        | (Value::Date(left), Value::Date(right))
        | (Value::Time(left), Value::Time(right))
        | (Value::DateTime(left), Value::DateTime(right))
        | (Value::Duration(left), Value::Duration(right)) => left.cmp(right),
        (Value::Huge(left), Value::Huge(right)) => left.cmp(right),
        (Value::Huge(_), _) => Ordering::Greater,
        (_, Value::Huge(_)) => Ordering::Less,
        (&Value::F32(left), &Value::F32(right)) => compare_floats(left.into(), right.into()),
        (&Value::F64(left), &Value::F64(right)) => compare_floats(left, right),
        (&Value::Decimal(left, left_scale), &Value::Decimal(right, right_scale)) => {
            let scale = left_scale.max(right_scale);
            split_decimal(left, left_scale, scale).cmp(&split_decimal(right, right_scale, scale))
        }
        (Value::Text(left), Value::Text(right))
        | (Value::Variant(left, _), Value::Variant(right, _)) => left.cmp(right),
        (Value::Bytes(left), Value::Bytes(right)) => left.cmp(right),
        (Value::Uuid(left), Value::Uuid(right)) => left.cmp(right),
        (Value::Stamp(left), Value::Stamp(right)) => left.cmp(right),
        _ => unreachable!("a slot holds key values of one type"),
    }
}

/// The floor of a decimal, and the remainder in units of `10^-common_scale`.
fn split_decimal(digits: i128, scale: u8, common_scale: u8) -> (i128, i128) {
    let unit = 10_i128.pow(scale.into());
    (digits.div_euclid(unit), digits.rem_euclid(unit) * 10_i128.pow((common_scale - scale).into()))
}
