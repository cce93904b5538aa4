//! A store without Rust types: its cached schema, and the retry loops that make contexts.

pub(crate) mod admin;
pub(crate) mod reader;
mod sequence;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use kv_core::{Bytes, Mutations, Options, Versionstamp};
use parking_lot::RwLock;

use self::sequence::ReservedKeys;
use crate::catalog::declaration::DeclaredType;
use crate::catalog::definition::Catalog;
use crate::catalog::identity::StoreIdentity;
use crate::context::dequeue_locks::DequeueLocks;
use crate::context::{ReadContext, TransactionState, WriteContext};
use crate::error::{Error, ErrorKind, Result};
use crate::index::validate_indexes;
use crate::keyspace;
use crate::keyspace::StoreSubspace;
use crate::metadata::schema::Schema;

/// A key-value database with some options, and what all the handles to it share.
#[derive(Clone)]
pub(crate) struct DatabaseContext {
    pub raw: kv_core::Database,
    pub dequeue_locks: Arc<DequeueLocks>,
}

impl DatabaseContext {
    pub fn with_options(&self, options: Options) -> Self {
        Self { raw: self.raw.with_options(options), dequeue_locks: self.dequeue_locks.clone() }
    }

    /// Whether both are handles to one database.
    pub fn is_same_database(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.dequeue_locks, &other.dequeue_locks)
    }
}

#[derive(Clone)]
pub(crate) struct StoreContext {
    pub database: DatabaseContext,
    shared: Arc<Shared>,
}

/// What handles with different options have in common.
struct Shared {
    identity: StoreIdentity,
    /// The catalog's key and the key after it.
    catalog_range: [Vec<u8>; 2],
    types: Vec<DeclaredType>,
    cached: RwLock<Cached>,
    keys: ReservedKeys,
}

struct Cached {
    schema: Arc<Schema>,
    /// The database's metadata version, which any schema change increases, when `schema` was last
    /// validated.
    checked_at: Option<Option<Versionstamp>>,
}

/// Distinguishes the library's errors from the application's while both pass through a retry loop.
enum Failure<E> {
    Raw(kv_core::Error),
    Body(E),
}

impl<E> From<kv_core::Error> for Failure<E> {
    fn from(error: kv_core::Error) -> Self {
        Self::Raw(error)
    }
}

impl StoreContext {
    pub fn new(database: DatabaseContext, types: Vec<DeclaredType>, schema: Schema) -> Self {
        let identity = schema.store.clone();
        let catalog_range = [
            identity.subspace.get_catalog_key(),
            keyspace::get_key_after(&identity.subspace.get_catalog_key()),
        ];
        let cached = RwLock::new(Cached { schema: Arc::new(schema), checked_at: None });
        Self {
            database,
            shared: Arc::new(Shared {
                identity,
                catalog_range,
                types,
                cached,
                keys: Default::default(),
            }),
        }
    }

    pub fn name(&self) -> &str {
        &self.shared.identity.name
    }

    pub fn with_options(&self, options: Options) -> Self {
        Self { database: self.database.with_options(options), shared: self.shared.clone() }
    }

    #[inline]
    pub async fn start_read(&self, raw: kv_core::ReadTx) -> Result<ReadContext> {
        let schema = self.get_schema(&raw).await?;
        Ok(ReadContext::new(raw, schema))
    }

    pub async fn start_write(
        &self,
        raw: kv_core::WriteTx,
        state: Arc<TransactionState>,
    ) -> Result<WriteContext> {
        let schema = self.get_schema(&raw).await?;
        // A change to this store's schema aborts its writers, and no other store's.
        let [catalog, after_catalog] = &self.shared.catalog_range;
        raw.add_read_conflict(catalog, after_catalog)?;
        Ok(WriteContext::new(raw, schema, state))
    }

    pub async fn read<T>(
        &self,
        body: impl AsyncFnOnce(&ReadContext) -> Result<T> + Clone,
    ) -> Result<T> {
        self.retry_read(move |context| async move { body(&context).await }).await
    }

    pub async fn write<T>(
        &self,
        body: impl AsyncFnOnce(&WriteContext) -> Result<T> + Clone,
    ) -> Result<T> {
        self.retry_write(move |context| {
            let body = body.clone();
            async move { body(&context).await }
        })
        .await
    }

    #[inline]
    pub async fn retry_read<T, E: From<Error>, F>(
        &self,
        body: impl FnOnce(ReadContext) -> F + Clone,
    ) -> Result<T, E>
    where
        F: Future<Output = Result<T, E>>,
    {
        let attempts = self.database.raw.retry_read(move |raw| {
            let body = body.clone();
            async move {
                let context =
                    self.start_read(raw).await.map_err(|error| Failure::Body(error.into()))?;
                body(context).await.map_err(Failure::Body)
            }
        });
        attempts.await.map_err(|failure| self.convert_failure(failure))
    }

    pub(crate) async fn retry_write<T, E: From<Error>, F>(
        &self,
        body: impl FnMut(WriteContext) -> F,
    ) -> Result<T, E>
    where
        F: Future<Output = Result<T, E>>,
    {
        // An attempt's dequeue locks must outlive its commit, which comes after the closure has ended.
        let (mut current, body) = (None, &parking_lot::Mutex::new(body));
        let attempts = self.database.raw.retry_write(move |raw| {
            if current.take().is_some() {
                self.trace_retry(&raw);
            }
            let state = current.insert(TransactionState::new(&self.database.dequeue_locks)).clone();
            async move {
                let tx = self
                    .start_write(raw, state.clone())
                    .await
                    .map_err(|error| Failure::Body(error.into()))?;
                let attempt = body.lock()(tx);
                state.is_in_closure.store(true, Relaxed);
                let outcome = attempt.await;
                state.is_in_closure.store(false, Relaxed);
                outcome.map_err(Failure::Body)
            }
        });
        attempts.await.map_err(|failure| self.convert_failure(failure))
    }

    fn convert_failure<E: From<Error>>(&self, failure: Failure<E>) -> E {
        match failure {
            Failure::Raw(error) => self.add_conflict_context(error).into(),
            Failure::Body(error) => error,
        }
    }

    /// `error`, naming the record type or index if it is a conflict.
    #[cold]
    pub(crate) fn add_conflict_context(&self, error: kv_core::Error) -> Error {
        let schema = self.get_cached_schema();
        match error.conflicting_key().and_then(|key| Some((key, schema.describe(key)?))) {
            Some((key, owner)) => schema
                .attach_names(key, error.clone().into())
                .context(format_args!("conflict on {owner}")),
            None => error.into(),
        }
    }

    #[cold]
    fn trace_retry(&self, tx: &kv_core::ReadTx) {
        if tracing::enabled!(tracing::Level::DEBUG)
            && let Some(error) = tx.last_error()
        {
            tracing::debug!(store = self.name(), cause = %self.add_conflict_context(error), "running a closure again");
        }
    }

    pub(crate) fn get_subspace(&self) -> StoreSubspace {
        self.shared.identity.subspace
    }

    /// The schema as some recent transaction saw it.
    pub(crate) fn get_cached_schema(&self) -> Arc<Schema> {
        self.shared.cached.read().schema.clone()
    }

    /// The schema now.
    pub(crate) async fn read_schema(&self) -> Result<Arc<Schema>> {
        self.database.raw.retry_read(|tx| async move { self.get_schema(&tx).await }).await
    }

    /// The schema that `tx` sees. The metadata version comes with the read version, so while no
    /// store's schema changes this reads nothing.
    #[inline]
    pub(crate) async fn get_schema(&self, tx: &kv_core::ReadTx) -> Result<Arc<Schema>> {
        let version = tx.metadata_version().await?;
        if let cached = self.shared.cached.read()
            && cached.checked_at == Some(version)
        {
            return Ok(cached.schema.clone());
        }
        Box::pin(self.refresh_schema(tx.snapshot(), version)).await
    }

    /// Makes the retry loop of `tx` run again if this store, or one of its declared types, was
    /// created after the snapshot of `tx`. A pinned snapshot has no loop, and stays readable.
    pub async fn check_visible(&self, tx: &kv_core::ReadTx, is_writable: bool) -> Result<()> {
        let is_store_missing = match self.get_schema(tx).await {
            Ok(schema) if schema.has_all_declared_types() => return Ok(()),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            result => result.is_err(),
        };
        let subject = match Box::pin(self.read_schema()).await {
            Err(error) if is_store_missing => return Err(error),
            Ok(_) if is_store_missing => "store",
            Ok(schema) if schema.has_all_declared_types() => "a record type of store",
            _ => return Ok(()),
        };
        let name = self.name();
        let message = format!("{subject} {name:?} was created after the transaction's snapshot");
        let conflict = tx.fail(kv_core::Error::coded(kv_core::code::NOT_COMMITTED, &message));
        match (is_writable, is_store_missing) {
            (true, _) => Err(conflict.into()),
            (false, true) => Err(Error::new(ErrorKind::NotFound, message)),
            (false, false) => Ok(()),
        }
    }

    async fn refresh_schema(
        &self,
        tx: kv_core::ReadTx,
        version: Option<Versionstamp>,
    ) -> Result<Arc<Schema>> {
        let identity = &self.shared.identity;
        let (head, mut schema) = (identity.read_catalog_head(&tx).await?, self.get_cached_schema());
        if head != schema.head {
            let catalog = identity.load_catalog(&tx, head.clone()).await?;
            schema = Arc::new(bind_schema(identity.clone(), head, catalog, &self.shared.types)?);
        }
        *self.shared.cached.write() = Cached { schema: schema.clone(), checked_at: Some(version) };
        Ok(schema)
    }

    /// Changes the catalog, in a transaction of its own.
    pub(crate) async fn update_catalog<T>(
        &self,
        change: impl Fn(&mut Catalog, &mut Mutations) -> Result<T> + Sync,
    ) -> Result<T> {
        let change = &change;
        self.database
            .raw
            .retry_write(|tx| async move { self.shared.identity.update_catalog(&tx, change).await })
            .await
    }
}

/// Compiles `catalog` for a client that declares `types`.
pub(crate) fn bind_schema(
    store: StoreIdentity,
    head: Bytes,
    catalog: Catalog,
    types: &[DeclaredType],
) -> Result<Schema> {
    let mut schema = Schema::bind(store, head, catalog, types)?;
    schema.tables.iter_mut().try_for_each(validate_indexes).map(|()| schema)
}
