//! Named jobs, which run a handler once for each record of a query.

mod handler;
mod visited_keys;

use kv_core::Mutations;
use parking_lot::Mutex;

use self::handler::ForEach;
use self::visited_keys::VisitedKeys;
use super::runner::Runner;
use super::{JobContext, JobOptions};
use crate::context::WriteContext;
use crate::error::{Result, error};
use crate::metadata::table::Table;
use crate::query_core::logical::LogicalQuery;
use crate::storage::progress::{JobId, JobState, JobStatus};
use crate::store::StoreContext;
use crate::{keyspace, limits};

/// What a run of a job did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The records that this run processed.
    pub processed: u64,
    /// The records that all runs of the job processed.
    pub total: u64,
    /// Whether the job had finished before this run, which then did nothing.
    pub already_finished: bool,
}

/// The application's code for one record, and the types that it takes.
pub(crate) trait RecordHandler {
    type Transaction;
    type Record;

    fn wrap_context(&self, context: &WriteContext) -> Self::Transaction;

    fn decode(table: &Table, key: &[u8], value: &[u8]) -> Result<Self::Record>;

    async fn handle(&self, tx: &Self::Transaction, record: Self::Record) -> Result<()>;
}

/// A job's query, and what else its stored fingerprint and description are made of.
pub(crate) struct JobQuery<'q> {
    pub logical: LogicalQuery<'q>,
    /// The description, if the query names its indexes.
    pub description: String,
    pub filter_count: usize,
}

pub(crate) struct NamedJob<'a> {
    store: &'a StoreContext,
    name: &'a str,
    id: JobId,
}

impl<'a> NamedJob<'a> {
    pub fn new(store: &'a StoreContext, name: &'a str) -> Result<Self> {
        if name.len() > limits::NAME_BYTES {
            return Err(error!(
                TooLarge,
                "the job name has {} bytes, and can have at most {} bytes",
                name.len(),
                limits::NAME_BYTES
            ));
        }
        Ok(Self { store, name, id: JobId::Named(name.into()) })
    }

    pub async fn run(
        &self,
        job_options: &JobOptions<'_>,
        mut query: JobQuery<'_>,
        handler: impl RecordHandler,
    ) -> Result<Report> {
        if query.logical.get_offset() > 0 {
            return Err(error!(
                InvalidInput,
                "job {:?} has a query with an offset, which would mean other records in each transaction; filter instead",
                self.name
            ));
        }
        let (job, visited_keys) = (
            JobContext::new(self.store, job_options, self.name.into()),
            VisitedKeys::new(self.store, self.name),
        );
        // The job counts toward the limit across its transactions.
        let (limit, is_ordered) = (query.logical.limit.take(), job_options.workers == 1);
        let handler = ForEach {
            id: self.id.clone(),
            query,
            limit,
            handler,
            visited_keys,
            is_ordered,
            last_single_record: Mutex::default(),
        };
        let outcome = Runner { job: &job, id: self.id.clone(), handler }.run().await;
        let already_finished =
            outcome.map_err(|error| error.context(format_args!("job {:?}", self.name)))?;
        let total =
            self.get_status().await?.map_or(job.get_processed_count(), |status| status.processed);
        Ok(Report { processed: job.get_processed_count(), total, already_finished })
    }

    pub async fn get_status(&self) -> Result<Option<JobStatus>> {
        let state = self
            .store
            .read(async |tx| JobState::load(tx.raw(), tx.schema.store.subspace, &self.id).await)
            .await?;
        Ok(state.map(|state| state.into_status(&self.id)))
    }

    pub async fn forget(&self) -> Result<bool> {
        let (key, mut out) = (self.id.get_key(self.store.get_subspace()), Mutations::default());
        keyspace::clear_prefix(&key, &mut out);
        keyspace::clear_prefix(
            &self.store.get_subspace().get_visited_keys_prefix(self.name),
            &mut out,
        );
        let forget = async |tx: &WriteContext| {
            let existed = tx.raw().get(&key).await?.is_some();
            tx.apply(&out).map(|()| existed)
        };
        self.store.write(forget).await
    }
}
