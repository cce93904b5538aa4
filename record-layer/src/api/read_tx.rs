//! A transaction that reads records.

use futures_util::Stream;

use super::store::Store;
use super::typed::aggregate::{Aggregatable, AggregateList};
use super::typed::columns::{Fixed, Group};
use super::typed::ranking::Ranking;
use super::typed::record::Record;
use super::typed::sorted::Fetchable;
use super::typed::total::{Measure, Total};
use super::typed::typed_query::IntoQuery;
use crate::context::{ReadContext, retry_on_concurrent_write};
use crate::error::{Result, error};
use crate::field::key::Arg;
use crate::query_core::continuation::Cursor;
use crate::query_core::page::Page;
use crate::query_core::rank::RankedRange;
use crate::query_core::run::{count_results, explain_query};

/// A transaction that reads. It sees a consistent snapshot.
#[derive(Clone)]
pub struct ReadTx {
    pub(super) context: ReadContext,
    pub(super) store: Store,
}

impl ReadTx {
    #[inline]
    pub(super) fn new(store: &Store, context: ReadContext) -> Self {
        Self { context, store: store.clone() }
    }

    /// The same transaction on raw keys. Those that start with `0xFC` or `0xFD` are the library's.
    #[inline]
    pub fn raw(&self) -> &kv_core::ReadTx {
        self.context.raw()
    }

    /// The same transaction, with reads that add no conflicts.
    ///
    /// Others can then change what was read without aborting this transaction, so it is no longer
    /// serializable with respect to those reads.
    pub fn snapshot(&self) -> ReadTx {
        Self::new(&self.store, self.context.snapshot())
    }

    /// The same transaction on another store of the same database.
    pub async fn on(&self, store: &Store) -> Result<ReadTx> {
        self.check_same_database(store)?;
        store.context().check_visible(self.raw(), false).await?;
        Ok(Self::new(
            store,
            self.context.with_schema(store.context().get_schema(self.raw()).await?),
        ))
    }

    pub(super) fn check_same_database(&self, other: &Store) -> Result<()> {
        if self.store.context().database.is_same_database(&other.context().database) {
            return Ok(());
        }
        Err(error!(
            InvalidInput,
            "store {:?} is in another database than this transaction",
            other.name()
        ))
    }

    /// The record at `key`.
    pub async fn get<T: Record>(&self, key: impl Arg<T::Key>) -> Result<Option<T>> {
        let (table, key) = self.context.schema.locate::<T>(key)?;
        let value = retry_on_concurrent_write!(self.context, table.load(self.raw(), &key))?;
        value.map(|value| table.decode(&key, &value)).transpose()
    }

    /// The records at `keys`, in their order, in one round trip.
    pub fn get_many<T: Record>(
        &self,
        keys: impl IntoIterator<Item: Arg<T::Key>>,
    ) -> impl Future<Output = Result<Vec<Option<T>>>> + Send {
        let keys: Result<Vec<_>> =
            keys.into_iter().map(|key| Ok(self.context.schema.locate::<T>(key)?.1)).collect();
        async move {
            let (table, keys) = (self.context.schema.table::<T>()?, keys?);
            let keys: Vec<&[u8]> = keys.iter().map(Vec::as_slice).collect();
            let values =
                retry_on_concurrent_write!(self.context, table.load_many(self.raw(), &keys))?;
            let decode = |(key, value): (&[u8], Option<kv_core::Bytes>)| {
                value.map(|value| table.decode(key, &value)).transpose()
            };
            keys.into_iter().zip(values).map(decode).collect()
        }
    }

    /// All that a query yields.
    pub fn fetch<'q, Q: Fetchable<'q>>(
        &self,
        query: Q,
    ) -> impl Future<Output = Result<Vec<Q::Item>>> + Send {
        let query = query.into_sorted();
        async move { retry_on_concurrent_write!(self.context, query.fetch(&self.context)) }
    }

    /// The first that a query yields.
    pub fn first<'q, Q: Fetchable<'q>>(
        &self,
        query: Q,
    ) -> impl Future<Output = Result<Option<Q::Item>>> + Send {
        let query = query.into_sorted().limit(1);
        async move { Ok(retry_on_concurrent_write!(self.context, query.fetch(&self.context))?.pop()) }
    }

    /// How many records a query yields. It reads no record that a filter does not need.
    pub fn count<'q>(&self, query: impl IntoQuery<'q>) -> impl Future<Output = Result<u64>> + Send {
        let query = query.into_typed().into_logical();
        async move { retry_on_concurrent_write!(self.context, count_results(&self.context, &query)) }
    }

    /// One aggregate or a tuple of them, over the results of a query or for each of its groups.
    ///
    /// Groups come in the order of their keys. An index that stores the aggregates is read in place
    /// of the records.
    pub fn aggregate<Q: Aggregatable, A: AggregateList<Q::Record>>(
        &self,
        query: Q,
        aggregates: A,
    ) -> impl Future<Output = Result<Q::Output<A::Values>>> + Send {
        let (source, collect): (_, fn(_) -> _) = (query.into_source(), Q::collect);
        async move { collect(source.compute(&self.context, &aggregates).await?) }
    }

    /// The plan that a query would have now: a line for each operator, above those that feed it.
    pub fn explain<'q>(
        &self,
        query: impl IntoQuery<'q>,
    ) -> impl Future<Output = Result<String>> + Send {
        let query = query.into_typed().into_logical();
        async move { explain_query(&self.context, &query).await }
    }

    /// Like [`explain`](Self::explain), for [`aggregate`](Self::aggregate).
    pub fn explain_aggregate<Q: Aggregatable>(
        &self,
        query: Q,
        aggregates: impl AggregateList<Q::Record>,
    ) -> impl Future<Output = Result<String>> + Send {
        let source = query.into_source();
        async move { source.explain(&self.context, &aggregates).await }
    }

    /// Up to `size` results, from the start or from the cursor of an earlier page.
    ///
    /// A page that has skipped many records without filling up comes back short, with a
    /// cursor: only a `next` of `None` means the end. The query's `limit` counts across pages.
    pub fn page<'q, Q: IntoQuery<'q>>(
        &self,
        query: Q,
        size: usize,
        cursor: Option<&Cursor>,
    ) -> impl Future<Output = Result<Page<Q::Item>>> + Send {
        let query = query.into_typed();
        async move {
            retry_on_concurrent_write!(self.context, query.read_page(&self.context, size, cursor))
        }
    }

    /// The results of a query, read in batches as they are asked for.
    ///
    /// A record is yielded at most once, even if the transaction changes it meanwhile. Writes to
    /// records that are yet to be yielded may or may not be seen.
    ///
    /// It must be used up within the transaction's five seconds. For longer reads see
    /// [`Store::scan`](crate::Store::scan) and [`Store::snapshot`](crate::Store::snapshot).
    pub fn stream<'q, Q: IntoQuery<'q>>(
        &self,
        query: Q,
    ) -> impl Stream<Item = Result<Q::Item>> + Send + Unpin + use<'q, Q> {
        query.into_typed().into_stream(self.clone())
    }

    /// The count, sum, minimum or maximum of one group, in one read.
    pub fn total<T, C: Fixed, M: Measure>(
        &self,
        total: Total<T, C, M>,
    ) -> impl Future<Output = Result<M::Value>> + Send {
        total.read(&self.context)
    }

    /// Each group that has records, with its total, in the order of the unfixed columns.
    pub fn groups<T, C: Group, M: Measure>(
        &self,
        total: Total<T, C, M>,
    ) -> impl Future<Output = Result<Vec<(C::Key, M::Value)>>> + Send {
        total.list(&self.context)
    }

    /// How many records come before the one at `key` in a ranking, if it is in that ranking.
    pub async fn rank<T: Record, C>(
        &self,
        ranking: Ranking<T, C>,
        key: impl Arg<T::Key>,
    ) -> Result<Option<u64>> {
        let (_, key) = self.context.schema.locate::<T>(key)?;
        retry_on_concurrent_write!(self.context, async {
            RankedRange::new(&self.context, ranking.get_logical())?.get_rank(&key).await
        })
    }

    /// The record that has `rank` others before it in a ranking.
    pub async fn at_rank<T: Record, C>(
        &self,
        ranking: Ranking<T, C>,
        rank: u64,
    ) -> Result<Option<T>> {
        let table = self.context.schema.table::<T>()?;
        let found = retry_on_concurrent_write!(self.context, async {
            RankedRange::new(&self.context, ranking.get_logical())?.get_record_at(rank).await
        })?;
        found.map(|(key, value)| table.decode(&key, &value)).transpose()
    }
}

debug_as_name!(ReadTx);
