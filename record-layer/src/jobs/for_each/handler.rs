//! The batches of a named job.

use foldhash::HashSet;
use kv_core::{Mutations, Pairs};
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::visited_keys::VisitedKeys;
use super::{JobQuery, RecordHandler};
use crate::codec::row::serialize;
use crate::context::WriteContext;
use crate::error::{Error, ErrorKind, Result};
use crate::jobs::batch::BatchLimits;
use crate::jobs::job_handler::{BatchOutcome, JobExtent, JobHandler};
use crate::keyspace;
use crate::query_core::execute::driver::ScanRow;
use crate::query_core::outline::QueryOutline;
use crate::query_core::planner::Output;
use crate::query_core::run::QueryRun;
use crate::storage::job_header::JobHeader;
use crate::storage::key_range::KeyRange;
use crate::storage::progress::{JobId, JobState};

/// The maximum number of records that are read ahead of the handler.
const MAX_READ_AHEAD: usize = 512;

/// The records that have been read ahead of the handler.
#[derive(Default)]
struct PrefetchedRecords {
    /// Keys and stored values.
    records: Pairs,
    /// The position of each, as the first of a pair.
    positions: Pairs,
}

pub(super) struct ForEach<'q, H> {
    pub id: JobId,
    pub query: JobQuery<'q>,
    pub limit: Option<usize>,
    pub handler: H,
    pub visited_keys: VisitedKeys,
    pub is_ordered: bool,
    /// The description of the last record that was alone in its batch.
    pub last_single_record: Mutex<Option<String>>,
}

impl<H: RecordHandler> JobHandler for ForEach<'_, H> {
    fn describe(&self, tx: &WriteContext) -> Result<Option<(JobHeader, JobExtent)>> {
        let outline = QueryOutline::new(&tx.schema, &self.query.logical)?;
        let fingerprint =
            xxh3_64(&serialize(&(outline.get_fingerprint(), self.limit, self.query.filter_count)));
        let mut description =
            outline.describe_criteria().unwrap_or_else(|| self.query.description.clone());
        if let Some((offset, _)) = description.char_indices().nth(1000) {
            description = format!("{}… {fingerprint:x}", &description[..offset]);
        }
        let extent = JobExtent::new(&outline, self.limit.is_none() && !self.is_ordered);
        let table_id = Some(tx.schema.resolve_table(self.query.logical.table)?.definition.id);
        Ok(Some((JobHeader { description, fingerprint, table_id, ..JobHeader::default() }, extent)))
    }

    fn check_startable(&self, tx: &WriteContext) -> Result<()> {
        // The end of a running migration would invalidate the job's position.
        tx.schema.resolve_table(self.query.logical.table)?.check_writable()
    }

    async fn process_batch(
        &self,
        tx: &WriteContext,
        range: KeyRange,
        processed_count: u64,
        batch_limits: BatchLimits<'_>,
    ) -> Result<BatchOutcome> {
        let remaining_count =
            self.limit.map_or(u64::MAX, |limit| limit as u64).saturating_sub(processed_count);
        let outcome = self.process_range(tx, range, remaining_count, batch_limits).await?;
        Ok(BatchOutcome {
            remaining: outcome.remaining.filter(|_| outcome.processed < remaining_count),
            ..outcome
        })
    }

    async fn finish(
        &self,
        tx: &WriteContext,
        mut state: JobState,
        batch_limits: BatchLimits<'_>,
    ) -> Result<Option<u64>> {
        let (table, set) =
            (tx.schema.resolve_table(self.query.logical.table)?, &self.visited_keys.to_revisit);
        let remaining_count = self
            .limit
            .map_or(u64::MAX, |limit| limit as u64)
            .saturating_sub(state.get_processed_count());
        let mark_rows = tx
            .raw()
            .range(set, &keyspace::get_range_end(set))
            .limit(batch_limits.record_count)
            .fetch()
            .await?;
        let (mut processed, mut out) = (0, Mutations::default());
        let is_finished = mark_rows.is_empty() || remaining_count == 0;
        for index in 0..mark_rows.len() {
            if processed == remaining_count || (index > 0 && batch_limits.is_exceeded(tx)) {
                break;
            }
            let (mark, value) = mark_rows.at(index);
            tx.raw().clear(mark)?;
            // A mark with a hashed key has the primary key as its value.
            let primary_key = if value.is_empty() { &mark[set.len()..] } else { value };
            let key = [&table.prefix, primary_key].concat();
            if let Some(value) = table.load(tx.raw(), &key).await?
                && let Some(position) = QueryOutline::new(&tx.schema, &self.query.logical)?
                    .find_position(&key, &value)?
            {
                let range =
                    KeyRange { end: Some(keyspace::get_key_after(&position)), begin: position };
                processed += self.process_range(tx, range, 1, batch_limits).await?.processed;
            }
        }
        state.header.processed = state.header.processed.saturating_add(processed);
        if is_finished {
            state.header = JobHeader {
                processed: state.get_processed_count(),
                finished: true,
                ..state.header.clone()
            };
            state.partitions.clear();
            keyspace::clear_prefix(&self.visited_keys.all, &mut out);
        }
        state.save(tx.schema.store.subspace, &self.id, &mut out);
        tx.apply(&out).map(|()| (!is_finished).then_some(processed))
    }

    fn add_record_context(&self, error: Error) -> Error {
        // The retry loop fails a slow handler with an error that names no record.
        match self.last_single_record.lock().take() {
            Some(record) if error.kind() == ErrorKind::TooOld => error.context(record),
            _ => error,
        }
    }
}

impl<H: RecordHandler> ForEach<'_, H> {
    /// Runs the handler on up to `remaining_count` records from the start of `range`.
    async fn process_range(
        &self,
        tx: &WriteContext,
        mut range: KeyRange,
        remaining_count: u64,
        batch_limits: BatchLimits<'_>,
    ) -> Result<BatchOutcome> {
        let outline = QueryOutline::new(&tx.schema, &self.query.logical)?;
        let (table, transaction) = (outline.table, self.handler.wrap_context(tx));
        let (mut processed, mut visited_count, mut read_ahead_count) = (0, 0, MAX_READ_AHEAD);
        loop {
            let max_row_count = read_ahead_count
                .min(batch_limits.record_count - visited_count)
                .min(usize::try_from(remaining_count - processed).unwrap_or(usize::MAX));
            let (PrefetchedRecords { records, positions }, resume) =
                self.read_records(tx, &outline, &range, max_row_count, batch_limits).await?;
            let done = self.visited_keys.read_done_flags(tx, &outline, &records).await?;
            let (mut stale, mut next_boundary, count) = (HashSet::default(), resume, records.len());
            read_ahead_count = (read_ahead_count * 2).min(MAX_READ_AHEAD);
            for (index, ((key, value), is_done)) in records.into_shared().zip(done).enumerate() {
                let (position, _) = positions.at(index);
                if !is_done && stale.contains(&*key) {
                    // An earlier handler changed it, so it is read again, with a shorter read-ahead.
                    next_boundary = Some(if outline.is_reversed {
                        keyspace::get_key_after(position)
                    } else {
                        position.into()
                    });
                    read_ahead_count = index;
                    break;
                }
                visited_count += 1;
                if !is_done {
                    if batch_limits.record_count == 1 {
                        *self.last_single_record.lock() =
                            Some(table.describe(table.get_primary_key(&key)));
                    }
                    let record = H::decode(table, &key, &value)?;
                    tx.track(table.definition.id, key.clone(), value);
                    self.handler
                        .handle(&transaction, record)
                        .await
                        .map_err(|error| table.add_record_context(&key, error))?;
                    self.visited_keys.record_writes(tx, &outline, &key, &mut stale)?;
                    processed += 1;
                }
                if index + 1 < count && batch_limits.is_exceeded(tx) {
                    next_boundary = Some(outline.get_boundary_past(position));
                    break;
                }
            }
            let Some(boundary) = next_boundary else {
                return Ok(BatchOutcome { remaining: None, processed });
            };
            range = range.resume_from(boundary, outline.is_reversed);
            if count < max_row_count
                || visited_count == batch_limits.record_count
                || processed == remaining_count
                || batch_limits.is_exceeded(tx)
            {
                return Ok(BatchOutcome { remaining: Some(range), processed });
            }
        }
    }

    async fn read_records(
        &self,
        tx: &WriteContext,
        outline: &QueryOutline<'_>,
        range: &KeyRange,
        max_row_count: usize,
        batch_limits: BatchLimits<'_>,
    ) -> Result<(PrefetchedRecords, Option<Vec<u8>>)> {
        let (from, mut prefetched) =
            (outline.continue_within(range.clone()), PrefetchedRecords::default());
        let mut visit = |row: ScanRow<'_>| {
            prefetched.records.push(row.key, row.value);
            prefetched.positions.push(row.position, &[]);
            Ok(true)
        };
        let run = QueryRun::prepare(
            tx,
            &self.query.logical,
            &from,
            batch_limits.get_scan_limits(max_row_count),
            Output::Values,
        )
        .await?;
        let next = run.visit_rows(&mut visit).await?;
        Ok((prefetched, next.map(|next| next.range.get_start(outline.is_reversed).to_vec())))
    }
}
