//! Queries by the name of an index.

use std::ops::{Bound, RangeBounds};

use super::RecordType;
use super::describe::Column;
use super::records::owned_record;
use crate::api::bulk::Bulk;
use crate::api::read_tx::ReadTx;
use crate::codec::decode_value::decode_value;
use crate::codec::row::{Decoder, Encoder};
use crate::context::retry_on_concurrent_write;
use crate::error::{Result, error};
use crate::expression::predicate::IndexRef;
use crate::jobs::delete::delete_all;
use crate::metadata::table::Table;
use crate::query_core::aggregate::stored::{StoredGroup, read_named_groups};
use crate::query_core::continuation::Cursor;
use crate::query_core::execute::driver::ScanRow;
use crate::query_core::index_query::ColumnBound;
use crate::query_core::logical::{LogicalQuery, QuerySource};
use crate::query_core::page::{Page, read_page};
use crate::query_core::run::count_results;
use crate::query_core::text_search::TextSearch;
use crate::types::descriptor::Node;
use crate::types::value::Value;

/// A query over the key or one index of a [`RecordType`].
///
/// It follows the rules of a typed [`Query`](crate::Query), and the two take each other's cursors.
/// What would be a compile error there is an `InvalidInput` from running it here.
#[derive(Clone)]
#[must_use = "a query does nothing until it is run"]
pub struct Query {
    pub(super) record_type: RecordType,
    logical: LogicalQuery<'static>,
    index: IndexRef,
    /// Whether the index is a text index that has not been searched yet.
    needs_search: bool,
    is_aggregate: bool,
    /// The columns that can still be fixed or bounded.
    columns: Vec<Column>,
}

impl RecordType {
    /// All the records, in key order.
    pub fn all(&self) -> Query {
        Query::new(self, IndexRef::PrimaryKey, self.key())
    }

    /// A query over the index called `index`. The error for a wrong name lists the right ones.
    pub fn query(&self, index: &str) -> Result<Query> {
        let index = self.index(index)?;
        let maintainer = index.get_maintainer();
        let (needs_search, aggregate) =
            (index.definition.spec.kind.is_text(), maintainer.as_aggregate_index());
        let column_count = match aggregate {
            Some(aggregate) => aggregate.get_group_column_count(index),
            None if needs_search => 0,
            None => index.args.len(),
        };
        let columns = index.args[..column_count].iter().map(Column::of).collect();
        let query = Query::new(self, IndexRef::Stored(index.definition.id), columns);
        Ok(Query { needs_search, is_aggregate: aggregate.is_some(), ..query })
    }
}

impl Query {
    fn new(of: &RecordType, index: IndexRef, columns: Vec<Column>) -> Self {
        Self {
            record_type: of.clone(),
            logical: LogicalQuery::over_index(of.get_table_ref(), index),
            index,
            needs_search: false,
            is_aggregate: false,
            columns,
        }
    }

    /// The columns that can still be fixed or bounded, the next one first.
    pub fn open_columns(&self) -> &[Column] {
        &self.columns
    }

    fn next_column(&mut self) -> Result<Column> {
        if self.open_columns().is_empty() {
            return Err(error!(InvalidInput, "the query has no column left to fix or bound"));
        }
        Ok(self.columns.remove(0))
    }

    /// Fixes the next column to `value`, which may be [`Value::None`] if the column is optional.
    pub fn eq<'v>(self, value: impl Into<Value<'v>>) -> Self {
        self.any_of(&[value.into()])
    }

    /// Fixes the next column to any of `values`.
    pub fn any_of(mut self, values: &[Value<'_>]) -> Self {
        let column = self.next_column().and_then(|column| match self.has_totals() {
            true if values.len() != 1 => Err(error!(InvalidInput, "a total takes only `eq`")),
            _ => Ok(column),
        });
        self.logical.fix_column(|out| {
            let column = column?;
            values.iter().try_for_each(|value| column.encode_arg(value, out))?;
            Ok(values.len())
        });
        self
    }

    /// Keeps the next column within `range`. `None` is in no range.
    pub fn range<'v>(self, range: impl RangeBounds<Value<'v>>) -> Self {
        self.bound(|column, out| {
            let required = column.shape.required(column.node);
            if matches!(column.shape[required], Node::Enum(_)) {
                return Err(error!(InvalidInput, "`{}` is an enum, and has no order", column.name));
            }
            let mut write = |bound: Bound<&Value<'_>>| match bound {
                Bound::Included(value) | Bound::Excluded(value) => {
                    let required = Column { node: required, ..column.clone() };
                    required.encode_arg(value, out).map(|()| bound.map(drop))
                }
                Bound::Unbounded => Ok(Bound::Unbounded),
            };
            Ok(ColumnBound::Range(write(range.start_bound())?, write(range.end_bound())?))
        })
    }

    /// Keeps the strings or bytes in the next column that start with `prefix`.
    pub fn starts_with<'v>(self, prefix: impl Into<Value<'v>>) -> Self {
        self.bound(|column, out| {
            column.encode_arg(&prefix.into(), out).map(|()| ColumnBound::Prefix)
        })
    }

    fn bound(mut self, write: impl FnOnce(&Column, &mut Encoder) -> Result<ColumnBound>) -> Self {
        match self.open_columns().first().cloned() {
            Some(column) => self.logical.bound_column(|out| write(&column, out)),
            None => self
                .logical
                .bound_column(|_| Err(error!(InvalidInput, "no column is left to bound"))),
        }
        self
    }

    /// Of a text index, the records that have every word of `text`, in key order.
    pub fn all_words(self, text: &str) -> Self {
        self.search(TextSearch::AllWords(text))
    }

    /// Of a text index, the records that have at least one word of `text`, in key order.
    pub fn any_word(self, text: &str) -> Self {
        self.search(TextSearch::AnyWord(text))
    }

    /// Of a text index, the records with a word that starts with `prefix`, by that word.
    pub fn word_prefix(self, prefix: &str) -> Self {
        self.search(TextSearch::Prefix(prefix))
    }

    fn search(mut self, search: TextSearch<'_>) -> Self {
        match self.logical.source {
            QuerySource::Indexes { is_reversed, .. } if self.needs_search => {
                let mut logical = LogicalQuery {
                    limit: self.logical.limit,
                    ..search.into_query(self.logical.table, self.index)
                };
                if is_reversed {
                    logical.reverse();
                }
                Self { logical, needs_search: false, ..self }
            }
            _ => {
                self.logical
                    .fail(error!(InvalidInput, "only a text index can be searched, and once"));
                self
            }
        }
    }

    /// Turns the order around, that of ties too.
    pub fn reverse(mut self) -> Self {
        self.logical.reverse();
        self
    }

    /// Yields no more than `limit` results, however the query is run.
    pub fn limit(mut self, limit: usize) -> Self {
        self.logical.set_limit(limit);
        self
    }

    /// Whether the index holds counts, sums, minimums or maximums, to be read by
    /// [`totals`](Self::totals), instead of records.
    pub fn has_totals(&self) -> bool {
        self.is_aggregate
    }

    /// Up to `size` records, from the start or from a cursor, like [`ReadTx::page`].
    pub async fn page(
        &self,
        tx: &ReadTx,
        size: usize,
        cursor: Option<&Cursor>,
    ) -> Result<Page<Value<'static>>> {
        let decode =
            |table: &Table, row: ScanRow<'_>| owned_record(table, row.key, row.value).map(Some);
        retry_on_concurrent_write!(
            tx.context,
            read_page(&tx.context, self.get_record_query()?, (size, cursor), decode)
        )
    }

    /// How many records the query yields.
    pub async fn count(&self, tx: &ReadTx) -> Result<u64> {
        retry_on_concurrent_write!(tx.context, count_results(&tx.context, self.get_record_query()?))
    }

    /// Each group that has records: the values of its [open columns](Self::open_columns), and its
    /// total. With none open there is always one, as for [`ReadTx::total`].
    pub async fn totals(&self, tx: &ReadTx) -> Result<Vec<(Vec<Value<'static>>, Value<'static>)>> {
        let (_, groups) =
            retry_on_concurrent_write!(tx.context, read_named_groups(&tx.context, &self.logical))?;
        let convert = |(columns, total): StoredGroup| {
            let mut input = Decoder::new(&columns);
            let group = self.open_columns().iter().map(|column| {
                decode_value(&column.shape, column.node, &mut input).map(Value::into_owned)
            });
            Ok((group.collect::<Result<_>>()?, total.unwrap_or(Value::None)))
        };
        groups.into_iter().map(convert).collect()
    }

    /// The query, unless its index has no records to yield.
    pub(super) fn get_record_query(&self) -> Result<&LogicalQuery<'static>> {
        match self.record_type.table().resolve_index(self.index) {
            Ok(Some(index)) if self.has_totals() => {
                Err(error!(InvalidInput for index, "{index} holds totals, not records"))
            }
            _ => Ok(&self.logical),
        }
    }
}

impl Bulk<'_> {
    /// Like [`delete_all`](Self::delete_all), for records without a Rust type.
    pub async fn delete_matches(self, query: &Query) -> Result<u64> {
        let (name, logical) = (query.record_type.name(), query.get_record_query()?);
        delete_all(self.store.context(), &self.job_options, name, logical).await
    }
}

impl std::fmt::Debug for Query {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Query").field("record_type", &self.record_type).finish_non_exhaustive()
    }
}
