//! Queries by predicate and order, for which the planner chooses the indexes.

use super::RecordType;
use super::field_ref::{FieldRef, Order};
use super::predicate::Predicate;
use super::relation::Relation;
use super::row_decoder::{Inclusion, RowDecoder};
use super::scan::Scan;
use crate::api::read_tx::ReadTx;
use crate::context::retry_on_concurrent_write;
use crate::error::{Result, error};
use crate::expression::predicate::RelationDirection;
use crate::limits;
use crate::metadata::table::Table;
use crate::query_core::continuation::Cursor;
use crate::query_core::execute::driver::ScanRow;
use crate::query_core::logical::{LogicalQuery, Projection, ProjectionItem};
use crate::query_core::page::{Page, read_page};
use crate::query_core::run::{count_results, explain_query, visit_all};
use crate::types::value::Value;

/// A planned query of a [`RecordType`], started by [`RecordType::find`]. Each result is a struct.
///
/// It follows the rules of a typed [`Select`](crate::Select), and the two take each other's cursors.
/// What would be a compile error there is an `InvalidInput` from running it here.
///
/// ```
/// # use record_layer::dynamic::{RecordType, Value};
/// async fn list_oldest(users: &RecordType) -> record_layer::Result<Vec<Value<'static>>> {
///     let (age, city) = (users.field("age")?, users.field("address.city")?);
///     let query = users.find().filter(age.ge(18).and(city.ne("Oslo")));
///     let query = query.order_by(age.desc()).limit(20).select([users.field("id")?, age]);
///     users.store().read(async |tx| query.fetch(tx).await).await
/// }
/// ```
#[derive(Clone)]
#[must_use = "a query does nothing until it is run"]
pub struct Select {
    pub(super) logical: LogicalQuery<'static>,
    pub(super) decoder: RowDecoder,
}

impl RecordType {
    /// A query for all the records, to be narrowed and ordered by their [fields](Self::field).
    pub fn find(&self) -> Select {
        let logical = LogicalQuery::over_table(self.get_table_ref());
        Select { logical, decoder: RowDecoder::new(self.clone()) }
    }
}

impl Select {
    /// Applies `change`, and keeps its error for when the query is run.
    pub(super) fn update(mut self, change: impl FnOnce(&mut Self) -> Result<()>) -> Self {
        if let Err(error) = change(&mut self) {
            self.logical.fail(error);
        }
        self
    }

    /// Keeps the records that satisfy `predicate`, and any that were given before.
    pub fn filter(mut self, predicate: Predicate) -> Self {
        self.logical.add_predicate(predicate.into_logical(&self.decoder.record_type));
        self
    }

    /// Orders the results by `order`, among those that the earlier terms leave tied.
    pub fn order_by(self, order: Order) -> Self {
        self.update(|query| {
            let term = order.into_term(&query.decoder.record_type)?;
            query.logical.add_order_term(term);
            Ok(())
        })
    }

    /// Leaves out the first `offset` results.
    pub fn offset(mut self, offset: usize) -> Self {
        self.logical.update_criteria(|criteria| criteria.offset = offset);
        self
    }

    /// Yields no more than `limit` results after the offset, however the query is run.
    pub fn limit(mut self, limit: usize) -> Self {
        self.logical.set_limit(limit);
        self
    }

    /// Makes the query fail with `InvalidInput` unless the key or an index narrows it or gives its
    /// order.
    pub fn require_index(mut self) -> Self {
        self.logical.update_criteria(|criteria| criteria.requires_index = true);
        self
    }

    /// Yields only `fields`, each under its path. It comes once, and before any `include`.
    pub fn select(self, fields: impl IntoIterator<Item = FieldRef>) -> Self {
        self.update(|query| {
            query.check_yields_records("select")?;
            let fields = Vec::from_iter(fields);
            let items = fields.iter().map(|field| {
                field.origin.check_record_type(&query.decoder.record_type)?;
                let (path, adds_option) = (field.path.clone(), field.adds_option());
                Ok(ProjectionItem::Field { path, adds_option })
            });
            query.logical.projection = Projection::Items(items.collect::<Result<_>>()?);
            query.decoder.fields = Some(fields);
            Ok(())
        })
    }

    /// Adds to each result a field named like the relation's index, such as `by_author`. It holds
    /// the referenced record, `None` if the reference is, or for `each` a list.
    pub fn include(self, relation: &Relation) -> Self {
        self.update(|query| {
            relation.source.check_record_type(&query.decoder.record_type)?;
            query.logical.add_projection_item(ProjectionItem::Targets {
                relation: relation.get_relation_ref(RelationDirection::ToTarget),
                cardinality: relation.cardinality,
            });
            query.decoder.inclusions.push(Inclusion::Targets(relation.clone()));
            Ok(())
        })
    }

    /// Adds to each result a field named like `Comment.by_article`. It lists the records that
    /// reference the result through `relation`, in key order.
    pub fn include_many(self, relation: &Relation) -> Self {
        self.include_many_with(relation, relation.source().find())
    }

    /// Like [`include_many`](Self::include_many), with the results of `subquery` among those
    /// records. Its filter, order, offset and limit apply for each result apart.
    pub fn include_many_with(self, relation: &Relation, subquery: Self) -> Self {
        self.update(|query| {
            let (origin, limit) = (relation.get_reverse_origin(), limits::QUERY_NESTING);
            origin.check_record_type(&query.decoder.record_type)?;
            relation.source.check_record_type(&subquery.decoder.record_type)?;
            if subquery.decoder.get_depth() >= limit {
                return Err(error!(TooLarge, "{origin} has more than {limit} levels of includes"));
            }
            query.logical.add_projection_item(ProjectionItem::Sources {
                relation: relation.get_relation_ref(RelationDirection::ToSources),
                query: Box::new(subquery.logical),
            });
            let inclusion = Inclusion::Sources { name: origin.name, decoder: subquery.decoder };
            query.decoder.inclusions.push(inclusion);
            Ok(())
        })
    }

    pub(super) fn check_yields_records(&self, method: &str) -> Result<()> {
        if self.decoder.yields_records() {
            return Ok(());
        }
        let name = self.decoder.record_type.name();
        Err(error!(InvalidInput, "`{method}` cannot follow `select` or `include` on {name}"))
    }

    /// All the results.
    pub async fn fetch(&self, tx: &ReadTx) -> Result<Vec<Value<'static>>> {
        let table = self.decoder.record_type.table_in(tx)?;
        retry_on_concurrent_write!(tx.context, async {
            let mut results = Vec::new();
            let mut visit = |row: ScanRow<'_>| {
                results.push(self.decode_owned(table, row)?);
                Ok(true)
            };
            visit_all(&tx.context, table, &self.logical, &mut visit).await?;
            Result::<_>::Ok(results)
        })
    }

    /// Up to `size` results, from the start or from a cursor, like [`ReadTx::page`].
    pub async fn page(
        &self,
        tx: &ReadTx,
        size: usize,
        cursor: Option<&Cursor>,
    ) -> Result<Page<Value<'static>>> {
        let decode = |table: &Table, row: ScanRow<'_>| self.decode_owned(table, row).map(Some);
        retry_on_concurrent_write!(
            tx.context,
            read_page(&tx.context, &self.logical, (size, cursor), decode)
        )
    }

    /// How many results there are.
    pub async fn count(&self, tx: &ReadTx) -> Result<u64> {
        retry_on_concurrent_write!(tx.context, count_results(&tx.context, &self.logical))
    }

    /// Starts to read all the results: at one moment on the embedded engine, and on a cluster in as
    /// many transactions as that takes, like [`Store::scan`](crate::Store::scan).
    pub async fn scan(self) -> Result<Scan> {
        Scan::start(self.logical, self.decoder).await
    }

    /// The plan that the query would have now, like [`ReadTx::explain`].
    pub async fn explain(&self, tx: &ReadTx) -> Result<String> {
        explain_query(&tx.context, &self.logical).await
    }

    fn decode_owned(&self, table: &Table, row: ScanRow<'_>) -> Result<Value<'static>> {
        let fields = self.decoder.get_fields(table, row.key, row.value)?;
        self.decoder.decode_row(row.key, &fields).map(Value::into_owned)
    }
}

debug_as_name!(Select);
