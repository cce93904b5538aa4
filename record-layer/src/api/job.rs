//! Named jobs.

use std::marker::PhantomData;

use super::store::Store;
use super::typed::record::Record;
use super::typed::typed_query::IntoQuery;
use super::write_tx::WriteTx;
use crate::context::WriteContext;
use crate::error::Result;
use crate::jobs::JobOptions;
use crate::jobs::for_each::{JobQuery, NamedJob, RecordHandler, Report};
use crate::metadata::table::Table;
use crate::storage::progress::JobStatus;

/// A named job, from [`Store::job`].
#[must_use = "a job does nothing until `for_each` is awaited"]
pub struct Job<'a> {
    pub(super) store: Store,
    pub(super) name: String,
    pub(super) job_options: JobOptions<'a>,
}

impl<'a> Job<'a> {
    job_option_setters!('a);

    /// Runs `handler` on every record of `query`, in as many transactions as that takes.
    ///
    /// The position commits with each batch, so across crashes, retries and competing runners each
    /// record's work commits exactly once, unless another writer moves it behind the scan. Records
    /// that the handler inserts or appends are left out. The handler may run several times for a
    /// record, so it must have no effects outside the transaction. A record that fails on its own
    /// stops the job, and running it again resumes there. A finished job stays finished until it is
    /// forgotten.
    pub async fn for_each<'q, T: Record, F>(
        self,
        query: impl IntoQuery<'q, Record = T, Item = T>,
        handler: F,
    ) -> Result<Report>
    where
        F: AsyncFnOnce(&WriteTx, T) -> Result<()> + Clone,
    {
        let query = query.into_typed();
        let (description, filter_count) = (query.explain::<T>(), query.count_filters());
        let query = JobQuery { logical: query.into_logical(), description, filter_count };
        let handler = TypedHandler { store: &self.store, handler, record: PhantomData };
        self.get_named()?.run(&self.job_options, query, handler).await
    }

    /// The job's progress, if it has started.
    pub async fn status(&self) -> Result<Option<JobStatus>> {
        self.get_named()?.get_status().await
    }

    /// Removes all trace of the job, so that its name can run again. Returns whether there was any.
    pub async fn forget(&self) -> Result<bool> {
        self.get_named()?.forget().await
    }

    fn get_named(&self) -> Result<NamedJob<'_>> {
        NamedJob::new(self.store.context(), &self.name)
    }
}

struct TypedHandler<'a, T, F> {
    store: &'a Store,
    handler: F,
    record: PhantomData<fn(T)>,
}

impl<T: Record, F: AsyncFnOnce(&WriteTx, T) -> Result<()> + Clone> RecordHandler
    for TypedHandler<'_, T, F>
{
    type Transaction = WriteTx;
    type Record = T;

    fn wrap_context(&self, context: &WriteContext) -> WriteTx {
        WriteTx::new(self.store, context.clone())
    }

    fn decode(table: &Table, key: &[u8], value: &[u8]) -> Result<T> {
        table.decode(key, value)
    }

    async fn handle(&self, tx: &WriteTx, record: T) -> Result<()> {
        self.handler.clone()(tx, record).await
    }
}

debug_as_name!(Job<'a>);
