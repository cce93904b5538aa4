//! A store: one tenant's records, and the transactions and jobs on them.

use std::sync::Arc;

use futures_util::Stream;
use kv_core::Options;

use super::bulk::{Bulk, Loadable};
use super::database::Database;
use super::dynamic::RecordType;
use super::job::Job;
use super::read_tx::ReadTx;
use super::transaction::Transaction;
use super::typed::record::{Record, get_table_ref};
use super::typed::typed_query::IntoQuery;
use super::watch::Watch;
use super::write_tx::WriteTx;
use crate::error::{Error, Result};
use crate::field::key::{Arg, IntegerKey};
use crate::jobs::JobOptions;
use crate::jobs::index_build::build_declared;
use crate::jobs::index_rebuild::rebuild_outdated;
use crate::jobs::status::list_jobs;
use crate::jobs::verify::report::Verification;
use crate::storage::progress::JobStatus;
use crate::store::StoreContext;
use crate::types::value::Value;

/// One tenant's records, indexes and jobs. Clones are cheap, and share a cached schema.
#[derive(Clone)]
pub struct Store(Arc<(Database, StoreContext)>);

impl Store {
    pub(super) fn new(database: Database, context: StoreContext) -> Self {
        Self(Arc::new((database, context)))
    }

    #[inline]
    pub(super) fn context(&self) -> &StoreContext {
        &self.0.1
    }

    /// The store's name.
    pub fn name(&self) -> &str {
        self.context().name()
    }

    /// The database that the store is in.
    #[inline]
    pub fn database(&self) -> &Database {
        &self.0.0
    }

    /// The same store with another deadline, retry limit or cancellation token.
    pub fn with_options(&self, options: Options) -> Self {
        Self::new(
            self.database().with_options(options.clone()),
            self.context().with_options(options),
        )
    }

    /// Runs `body` in a transaction that only reads.
    ///
    /// The closure may run several times, so it must have no effects outside the transaction.
    #[inline]
    pub async fn read<T, F>(&self, body: F) -> Result<T>
    where
        F: AsyncFnOnce(&ReadTx) -> Result<T> + Clone,
    {
        self.try_read(body).await
    }

    /// Runs `body` in a serializable transaction and commits it, again after each conflict.
    ///
    /// On `Ok` its writes were applied exactly once and are on disk. The closure may run several
    /// times, so it must have no effects outside the transaction. If this future is dropped, or
    /// fails with `OutcomeUnknown`, the transaction may still have committed.
    #[inline]
    pub async fn write<T, F>(&self, body: F) -> Result<T>
    where
        F: AsyncFnOnce(&WriteTx) -> Result<T> + Clone,
    {
        self.try_write(body).await
    }

    /// Like [`read`](Self::read), with the application's error type. A retryable error is retried
    /// even if the closure has wrapped it.
    pub async fn try_read<T, E: From<Error>, F>(&self, body: F) -> Result<T, E>
    where
        F: AsyncFnOnce(&ReadTx) -> Result<T, E> + Clone,
    {
        self.context()
            .retry_read(move |context| async move { body(&ReadTx::new(self, context)).await })
            .await
    }

    /// Like [`write`](Self::write), with the application's error type. A retryable error is
    /// retried even if the closure has wrapped it.
    pub async fn try_write<T, E: From<Error>, F>(&self, body: F) -> Result<T, E>
    where
        F: AsyncFnOnce(&WriteTx) -> Result<T, E> + Clone,
    {
        self.context()
            .retry_write(move |context| {
                let body = body.clone();
                async move { body(&WriteTx::new(self, context)).await }
            })
            .await
    }

    /// Starts a transaction that the caller commits and retries.
    pub async fn begin(&self) -> Result<Transaction> {
        Transaction::begin(self).await
    }

    /// A snapshot that stays readable past the five seconds, for reports and exports.
    ///
    /// Only the embedded engine has it. Until it is dropped, replaced data keeps its disk space.
    pub async fn snapshot(&self) -> Result<ReadTx> {
        Ok(ReadTx::new(self, self.context().start_read(self.database().raw().pin().await?).await?))
    }

    /// A key for a new `T` that no other call returns, in any process.
    ///
    /// Keys start at 1, above those already stored, and have gaps: those of attempts that were run
    /// again and of handles that were dropped. They are not in commit order; for that see
    /// [`WriteTx::append`]. A key that is stored at the time of the call is never returned.
    pub async fn next_key<T: Record<Key: IntegerKey>>(&self) -> Result<T::Key> {
        let is_stored = |key: Vec<u8>| async move {
            let (key, database) = (&key, self.database().raw());
            Ok(database.retry_read(|tx| async move { tx.get(key).await }).await?.is_some())
        };
        self.generate_key::<T, _>(is_stored).await
    }

    pub(super) async fn generate_key<T: Record, F: Future<Output = Result<bool>>>(
        &self,
        is_stored: impl Fn(Vec<u8>) -> F,
    ) -> Result<T::Key> {
        self.context()
            .generate_key(get_table_ref::<T>(), |number| Value::from(number).to_field(), is_stored)
            .await
    }

    /// Watches for any insert, change or delete of a `T`, and for the release of one that made
    /// [`claim`](crate::WriteTx::claim) return `None` in this process.
    ///
    /// The first call ever marks the type in the catalog. From then on its writers add to one
    /// counter, which causes no conflicts.
    pub async fn watch<T: Record>(&self) -> Result<Watch> {
        if !self.context().read_schema().await?.table::<T>()?.definition.watched {
            self.context()
                .update_catalog(|catalog, _| {
                    catalog
                        .tables
                        .iter_mut()
                        .filter(|table| table.name == T::NAME)
                        .for_each(|table| table.watched = true);
                    Ok(())
                })
                .await?;
        }
        let counter_key = self.context().get_subspace().get_change_counter_key(T::NAME);
        let released =
            Some(Box::pin(self.context().database.dequeue_locks.subscribe(&counter_key)));
        Ok(Watch { released, ..self.watch_key(&counter_key).await? })
    }

    /// Watches for the record at `key` to be inserted, changed or deleted. A change that is undone
    /// right away may go unnoticed.
    pub async fn watch_record<T: Record>(&self, key: impl Arg<T::Key>) -> Result<Watch> {
        let key = self.context().read_schema().await?.locate::<T>(key)?.1;
        self.watch_key(&key).await
    }

    async fn watch_key(&self, key: &[u8]) -> Result<Watch> {
        let changed = self.write(async |tx| Ok(Box::pin(tx.raw().watch(key).await?))).await?;
        Ok(Watch { changed, released: None })
    }

    /// Settings for [`load`](Self::load), [`scan`](Self::scan), [`delete_all`](Self::delete_all),
    /// [`verify`](Self::verify) and [`repair`](Self::repair).
    pub fn bulk<'a>(&self) -> Bulk<'a> {
        Bulk { store: self.clone(), job_options: JobOptions::default() }
    }

    /// Puts any number of records, in order and in many transactions, and returns how many.
    ///
    /// Constraints apply to the end result, at any batch size: a record may refer to a later one,
    /// or take a unique value from a record that is replaced later. Records from there on are
    /// buffered, in temporary files if need be, until those have been read. A cycle of exchanged
    /// unique values must fit one transaction.
    ///
    /// If a record is invalid, the longest valid prefix is stored and no other record:
    /// [`Error::committed`](crate::Error::committed) is its length. After any other error, such as
    /// a cancellation, buffered records past that prefix may be stored too, and those of a
    /// reference cycle larger than a transaction with `None` or their own key as the reference.
    /// All constraints hold, and loading the records after the prefix completes the work.
    pub fn load<T: Record>(
        &self,
        records: impl IntoIterator<Item: Loadable<T>, IntoIter: Send>,
    ) -> impl Future<Output = Result<u64>> + Send {
        self.bulk().load(records)
    }

    /// The results of a query of any size, read in as many transactions as that takes.
    ///
    /// It is not one snapshot: a record that changes meanwhile may show either way, and one that
    /// moves along the index may be missed or come twice. For a consistent read, see
    /// [`Self::snapshot`].
    pub fn scan<'q, Q: IntoQuery<'q>>(
        &self,
        query: Q,
    ) -> impl Stream<Item = Result<Q::Item>> + Send + Unpin + use<'q, Q> {
        self.bulk().scan(query)
    }

    /// Deletes the matches of `query` in batches, with their cascades, and returns their number.
    ///
    /// A cascade that does not fit in one transaction is deleted children first. The deletion stops
    /// with `ReferenceViolation` at the first match that a surviving record prevents, and leaves that
    /// match and its cascade complete. A cycle of references must fit in one transaction.
    pub fn delete_all<'q, T: Record>(
        &self,
        query: impl IntoQuery<'q, Record = T, Item = T>,
    ) -> impl Future<Output = Result<u64>> + Send {
        self.bulk().delete_all(query)
    }

    /// Checks every index against the records and back, while writers continue.
    pub async fn verify(&self) -> Result<Verification> {
        self.bulk().verify().await
    }

    /// Verifies, and rebuilds each index that is wrong. Returns what it found.
    ///
    /// A record that cannot be decoded is taken out of the store's records, and its bytes are
    /// quarantined. Records that break a unique index or a reference make this fail, naming them.
    pub async fn repair(&self) -> Result<Verification> {
        self.bulk().repair().await
    }

    /// The job called `name` in this store, to run, resume, inspect or forget.
    pub fn job<'a>(&self, name: impl Into<String>) -> Job<'a> {
        Job { store: self.clone(), name: name.into(), job_options: JobOptions::default() }
    }

    /// The named jobs that have not been forgotten, and the builds and migrations under way.
    pub async fn jobs(&self) -> Result<Vec<JobStatus>> {
        list_jobs(self.context()).await
    }

    /// Finishes the builds of the indexes that this program declares, or of all if it declares no
    /// types. It shares the work with any other builder, and starts a failed build over. It also
    /// rebuilds every index whose text analysis is older than this program's.
    pub async fn build_indexes(&self) -> Result<()> {
        let (context, options) = (self.context(), &JobOptions::default());
        rebuild_outdated(context, options).await.and(build_declared(context, options).await)
    }

    /// Deletes an index, by the names of its type and its constructor: `("User", "by_age")`.
    ///
    /// Programs that still declare it get `IndexNotReady` from it, and do not bring it back. A
    /// later program that declares it along with any other change to the type builds it anew.
    /// While a unique index or a reference is dropped, their writes that could violate it fail too.
    ///
    /// A name that several stored definitions share is `InvalidInput`; the error lists the
    /// `name@id` that selects each.
    pub async fn drop_index(&self, record_type: &str, index: &str) -> Result<()> {
        let outcome = self.context().drop_index(record_type, index).await;
        outcome.map_err(|error| error.with_index(record_type, index))
    }

    /// Builds again an index that was dropped and that this program declares.
    pub async fn restore_index(&self, record_type: &str, index: &str) -> Result<()> {
        let outcome = self.context().restore_index(record_type, index).await;
        outcome.map_err(|error| error.with_index(record_type, index))?;
        self.build_indexes().await
    }

    /// Deletes a record type with all its records and indexes. No other type may refer to it.
    pub async fn drop_type(&self, record_type: &str) -> Result<()> {
        self.context()
            .drop_type(record_type)
            .await
            .map_err(|error| error.with_record_type(record_type))
    }

    /// Rolls back a migration that no program will finish, and returns whether there was one. The
    /// records are as they were before it began, and take writes again.
    pub async fn abandon_migration(&self, record_type: &str) -> Result<bool> {
        let outcome = self.context().abandon_migration(record_type).await;
        outcome.map_err(|error| error.with_record_type(record_type))
    }

    /// All the types in the store, whether or not this program declares them.
    pub async fn record_types(&self) -> Result<Vec<RecordType>> {
        let schema = self.context().read_schema().await?;
        Ok(schema.visible().map(|table| RecordType::new(self, &schema, table)).collect())
    }

    /// The type with the stored name `name`. The error for a wrong name lists the right ones.
    pub async fn record_type(&self, name: &str) -> Result<RecordType> {
        let schema = self.context().read_schema().await?;
        Ok(RecordType::new(self, &schema, schema.named(name)?))
    }
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Store").field(&self.name()).finish()
    }
}
