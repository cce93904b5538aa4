//! Runs any typed query for its results as Rust values.

use std::sync::Arc;

use futures_util::stream;

use super::index_query::Query;
use super::record_stream::RecordStream;
use super::select::Select;
use crate::api::read_tx::ReadTx;
use crate::codec::row::Decoder;
use crate::context::ReadContext;
use crate::error::Result;
use crate::field::Field;
use crate::metadata::table::Table;
use crate::query_core::batched_scan::BatchedScan;
use crate::query_core::continuation::Cursor;
use crate::query_core::execute::BATCH_BYTES;
use crate::query_core::execute::driver::ScanRow;
use crate::query_core::logical::LogicalQuery;
use crate::query_core::page::{Page, read_page};
use crate::query_core::run::visit_all;

pub(super) type ItemFilter<'a, I> = Arc<dyn Fn(&I) -> bool + Send + Sync + 'a>;

/// A query without the types that only guard its building.
#[doc(hidden)]
pub struct TypedQuery<'a, I> {
    pub(in crate::api) logical: LogicalQuery<'a>,
    /// These are kept apart from the logical query's, so that a result is decoded only once.
    pub(super) filters: Vec<ItemFilter<'a, I>>,
}

/// What a transaction can run: a [`Select`] or a [`Query`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a query",
    note = "start one with `T::find()`, `T::all()` or `T::by_<fields>()`; read a total with `total` or `groups`"
)]
pub trait IntoQuery<'a> {
    /// The type whose records it selects.
    type Record;
    /// What it yields.
    type Item: Field + Send;

    #[doc(hidden)]
    fn into_typed(self) -> TypedQuery<'a, Self::Item>;
}

impl<'a, T, C, I: Field + Send> IntoQuery<'a> for Query<'a, T, C, I> {
    type Record = T;
    type Item = I;

    #[inline]
    fn into_typed(self) -> TypedQuery<'a, I> {
        self.typed
    }
}

impl<R, I: Field + Send> IntoQuery<'static> for Select<R, I> {
    type Record = R;
    type Item = I;

    #[inline]
    fn into_typed(self) -> TypedQuery<'static, I> {
        TypedQuery::new(self.logical)
    }
}

impl<I> Clone for TypedQuery<'_, I> {
    fn clone(&self) -> Self {
        Self { logical: self.logical.clone(), filters: self.filters.clone() }
    }
}

impl<'a, I> TypedQuery<'a, I> {
    #[inline]
    pub(super) fn new(logical: LogicalQuery<'a>) -> Self {
        Self { logical, filters: Vec::new() }
    }
}

impl<'a, I: Field + Send> TypedQuery<'a, I> {
    /// The query with its filters inside, for work that does not decode the results.
    pub(in crate::api) fn into_logical(self) -> LogicalQuery<'a> {
        let Self { mut logical, filters } = self;
        if !filters.is_empty() {
            let is_record = logical.yields_records();
            logical.row_filters.push(Arc::new(move |table, key, value| {
                decode_item(table, is_record, key, value)
                    .map(|item| filters.iter().all(|test| test(&item)))
            }));
        }
        logical
    }

    /// The result that `row` is, unless a filter rejects it.
    #[inline]
    fn decode_if_matches(&self, table: &Table, row: ScanRow<'_>) -> Result<Option<I>> {
        let item = decode_item(table, self.logical.yields_records(), row.key, row.value)?;
        Ok(self.filters.iter().all(|test| test(&item)).then_some(item))
    }

    /// Gives each result to `take`.
    #[inline]
    pub(super) async fn for_each(
        &self,
        context: &ReadContext,
        mut take: impl FnMut(I) + Send,
    ) -> Result<()> {
        let table = context.schema.resolve_table(self.logical.table)?;
        let mut visit =
            |row: ScanRow<'_>| Ok(self.decode_if_matches(table, row)?.map(&mut take).is_some());
        visit_all(context, table, &self.logical, &mut visit).await
    }

    pub(in crate::api) async fn read_page(
        &self,
        context: &ReadContext,
        size: usize,
        cursor: Option<&Cursor>,
    ) -> Result<Page<I>> {
        read_page(context, &self.logical, (size, cursor), |table, row| {
            self.decode_if_matches(table, row)
        })
        .await
    }

    pub(in crate::api) fn into_stream(self, tx: ReadTx) -> RecordStream<'a, I> {
        let (is_record, query) = (self.logical.yields_records(), self.into_logical());
        // A batch that stays in the processor's cache is the quickest to decode.
        let batches = stream::try_unfold(
            (BatchedScan::new(query, 1024, BATCH_BYTES), tx),
            async |((mut scan, mut batch_size), tx)| {
                let batch = scan.read_next(&tx.context, &mut batch_size).await?;
                Result::<_>::Ok(batch.map(|batch| (batch, ((scan, batch_size), tx))))
            },
        );
        RecordStream::new(batches, is_record)
    }
}

/// A result's value as a record, or else as the fields of a projection.
#[inline]
pub(super) fn decode_item<I: Field>(
    table: &Table,
    is_record: bool,
    key: &[u8],
    value: &[u8],
) -> Result<I> {
    match is_record {
        true => table.decode(key, value),
        false => Decoder::decode_exact(value, I::decode)
            .map_err(|error| table.add_record_context(key, error)),
    }
}
