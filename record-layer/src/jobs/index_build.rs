//! Building an index over existing records while writers continue.

use kv_core::{Mutations, Pairs};

use super::batch::{BatchLimits, is_permanent_error};
use super::job_handler::{BatchOutcome, JobExtent, JobHandler};
use super::runner::Runner;
use super::{JobContext, JobOptions};
use crate::catalog::definition::{IndexState, clear_subspaces};
use crate::context::WriteContext;
use crate::error::Result;
use crate::expression::predicate::IndexRef;
use crate::index::update;
use crate::index::update::RecordChange;
use crate::keyspace;
use crate::keyspace::Id;
use crate::metadata::schema::Schema;
use crate::metadata::table::Table;
use crate::query_core::continuation::Continuation;
use crate::query_core::logical::LogicalQuery;
use crate::query_core::outline::QueryOutline;
use crate::query_core::planner::Output;
use crate::query_core::run::QueryRun;
use crate::storage::job_header::JobHeader;
use crate::storage::key_range::KeyRange;
use crate::storage::progress::{JobId, JobState};
use crate::store::StoreContext;

pub(crate) fn has_indexes_to_build(store: &StoreContext) -> bool {
    let schema = store.get_cached_schema();
    schema
        .tables
        .iter()
        .filter(|table| table.definition.is_supported())
        .flat_map(Table::declared_indexes)
        .any(|index| index.definition.state != IndexState::Ready)
}

pub(crate) async fn build_declared(
    store: &StoreContext,
    job_options: &JobOptions<'_>,
) -> Result<()> {
    let schema = store.read_schema().await?;
    let is_untyped = schema.tables.iter().all(|table| table.declared.is_none());
    // A client that has the required features builds the indexes of the other tables.
    let tables = schema.tables.iter().filter(|table| table.definition.is_supported());
    let mut indexes: Vec<_> = match is_untyped {
        true => tables.flat_map(|table| &table.indexes).collect(),
        false => tables.flat_map(Table::declared_indexes).collect(),
    };
    indexes.retain(|index| {
        index.definition.copy_of.is_none() && index.definition.state != IndexState::Ready
    });
    // One index that cannot be built does not block the others.
    let mut outcome = Ok(());
    for index in indexes {
        outcome = outcome.and(build_index(store, index.definition.id, job_options).await);
    }
    outcome
}

/// Builds the index `id`. If the records violate its constraint, it is cleared and marked as failed.
pub(super) async fn build_index(
    store: &StoreContext,
    id: Id,
    job_options: &JobOptions<'_>,
) -> Result<()> {
    let schema = store.read_schema().await?;
    let Some((_, index)) =
        schema.index(id).filter(|(_, index)| index.definition.state != IndexState::Ready)
    else {
        return Ok(());
    };
    let id = match index.definition.state {
        IndexState::Failed(_) => {
            store.update_catalog(|catalog, _| Ok(catalog.retry_build(id))).await?
        }
        _ => id,
    };
    let job = JobContext::new(store, job_options, format!("build {index}"));
    match (Runner { job: &job, id: JobId::Backfill(id), handler: IndexBuild(id) }).run().await {
        Ok(_) => {
            store.read_schema().await?.index(id).map_or(Ok(()), |(_, index)| index.check_ready())
        }
        Err(error) if is_permanent_error(&error) => {
            store
                .update_catalog(|catalog, out| {
                    if let Some(definition) = catalog
                        .index_mut(id)
                        .filter(|definition| definition.state == IndexState::Building)
                    {
                        definition.state = IndexState::Failed(error.to_string());
                        clear_subspaces(store.get_subspace(), id, out);
                    }
                    Ok(())
                })
                .await?;
            Err(index.attach_names(error).context(format_args!("building {index}")))
        }
        Err(error) => Err(error),
    }
}

struct IndexBuild(Id);

impl JobHandler for IndexBuild {
    fn describe(&self, tx: &WriteContext) -> Result<Option<(JobHeader, JobExtent)>> {
        match tx.schema.index(self.0) {
            Some((table, index)) if index.definition.state == IndexState::Building => {
                describe_table_scan(&tx.schema, table, format!("build {index}")).map(Some)
            }
            _ => Ok(None),
        }
    }

    async fn process_batch(
        &self,
        tx: &WriteContext,
        range: KeyRange,
        _: u64,
        batch_limits: BatchLimits<'_>,
    ) -> Result<BatchOutcome> {
        let (table, index) =
            tx.schema.index(self.0).expect("an index is removed together with its job");
        let (rows, remaining) = read_rows(tx, table, &range, batch_limits).await?;
        let mut records = Vec::with_capacity(rows.len());
        for (key, value) in rows.iter() {
            records.push(RecordChange {
                key,
                old: None,
                new: Some(table.latest_fields(key, value)?),
            });
        }
        let mut out = Mutations::with_capacity(rows.len(), rows.len() * 32);
        update::backfill_index(tx, table, index, &records, &mut out).await?;
        tx.apply(&out)?;
        // This aborts the writers that left one of these records to the build.
        let reached = remaining.as_ref().map_or(range.end(), |remaining| &remaining.begin);
        let [begin, end] =
            tx.schema.store.subspace.get_conflict_range(self.0, &range.begin, reached);
        tx.raw().add_write_conflict(&begin, &end)?;
        Ok(BatchOutcome { remaining, processed: rows.len() as u64 })
    }

    async fn finish(
        &self,
        tx: &WriteContext,
        _: JobState,
        _: BatchLimits<'_>,
    ) -> Result<Option<u64>> {
        let ready = tx.update_catalog(|catalog, out| {
            catalog
                .index_mut(self.0)
                .into_iter()
                .for_each(|definition| definition.state = IndexState::Ready);
            keyspace::clear_prefix(&tx.schema.store.subspace.get_job_prefix(self.0), out);
            Ok(None)
        });
        ready.await
    }
}

/// The header and extent of a job over all the records of `table`.
pub(super) fn describe_table_scan(
    schema: &Schema,
    table: &Table,
    description: String,
) -> Result<(JobHeader, JobExtent)> {
    let all = LogicalQuery::over_index(schema.get_table_ref(table), IndexRef::PrimaryKey);
    Ok((
        JobHeader { description, ..JobHeader::default() },
        JobExtent::new(&QueryOutline::new(schema, &all)?, true),
    ))
}

/// The keys and stored values of one batch of records, and the remainder of `range`.
pub(super) async fn read_rows(
    tx: &WriteContext,
    table: &Table,
    range: &KeyRange,
    batch_limits: BatchLimits<'_>,
) -> Result<(Pairs, Option<KeyRange>)> {
    let all = LogicalQuery::over_index(tx.schema.get_table_ref(table), IndexRef::PrimaryKey);
    let from = Continuation { range: range.clone(), ..Continuation::default() };
    let run = QueryRun::prepare(
        tx,
        &all,
        &from,
        batch_limits.get_scan_limits(usize::MAX),
        Output::Values,
    )
    .await?;
    run.read_rows().await.map(|(rows, next)| (rows, next.map(|next| next.range)))
}
