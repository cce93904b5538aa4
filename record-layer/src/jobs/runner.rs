//! Drives a job whose position is in the store, so that any process can resume it.
//!
//! Each batch reads its partition, processes records and writes the partition back, so two runners
//! can never both commit the same records. There are no leases: a runner defers a partition that
//! another has advanced, and takes it over once it makes no progress.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::future::join_all;
use kv_core::Mutations;
use parking_lot::Mutex;

use super::JobContext;
use super::batch::{BatchCommitter, BatchLimits, is_data_error};
use super::job_handler::{BatchOutcome, JobHandler};
use crate::codec::row::{deserialize, serialize};
use crate::context::WriteContext;
use crate::error::{Error, Result, error};
use crate::storage::job_header::JobHeader;
use crate::storage::progress::{JobId, JobState, Partition};

/// A worker stops after this many consecutive retried batches, and the others continue.
const MAX_CONSECUTIVE_RETRIES: u32 = 3;

/// The minimum and maximum delay before taking over a partition from another runner. The delay
/// doubles each time that runner has made progress.
const TAKEOVER_DELAY: std::ops::Range<Duration> = Duration::from_millis(50)..Duration::from_secs(2);

/// A partition as this runner last read it.
struct PartitionTask {
    index: usize,
    partition: Partition,
    /// The delay before the next attempt, if another runner was processing it.
    takeover_delay: Option<Duration>,
}

enum PartitionOutcome {
    Advanced(Partition),
    /// Another runner had advanced the partition, or had ended the job.
    Changed(Option<Partition>),
}

pub(super) struct Runner<'a, H> {
    pub job: &'a JobContext<'a>,
    pub id: JobId,
    pub handler: H,
}

impl<H: JobHandler> Runner<'_, H> {
    /// Begins or resumes the job and runs it to its end. Returns whether it had already finished.
    pub async fn run(&self) -> Result<bool> {
        let Some(state) = self.begin_job().await? else { return Ok(true) };
        self.job.add_other_count(state.get_processed_count());
        let tasks = state
            .partitions
            .into_iter()
            .enumerate()
            .filter(|(_, partition)| partition.remaining.is_some());
        let tasks: VecDeque<_> = tasks
            .map(|(index, partition)| PartitionTask { index, partition, takeover_delay: None })
            .collect();
        let (workers, tasks, failure) =
            (self.job.job_options.workers.min(tasks.len()), Mutex::new(tasks), Mutex::new(None));
        // A worker that stops returns its partition to the queue, perhaps after the others have ended.
        for workers in [workers, 1] {
            let mut running = Vec::new();
            for worker in 0..workers {
                running.push(self.run_worker(&tasks, &failure, worker == 0));
            }
            join_all(running).await;
        }
        let outcome = match failure.into_inner() {
            Some(error) => Err(error),
            None => self.finish().await,
        };
        let outcome = outcome.map_err(|error| self.handler.add_record_context(error));
        if let Err(error) = &outcome
            && is_data_error(error)
        {
            // The failure itself is the error to report, whether or not storing it succeeds.
            _ = self.store_failure(error).await;
        }
        outcome.map(|()| false)
    }

    async fn begin_job(&self) -> Result<Option<JobState>> {
        let store = &self.job.store;
        let (db, subspace) = (&store.database.raw, store.get_subspace());
        store
            .retry_write(|tx| async move {
                let Some((header, extent)) = self.handler.describe(&tx)? else { return Ok(None) };
                let mut out = Mutations::default();
                let state = match JobState::load(tx.raw(), subspace, &self.id).await? {
                    Some(JobState { header: stored, .. })
                        if stored.description != header.description
                            && stored.fingerprint != header.fingerprint =>
                    {
                        return Err(error!(
                            InvalidInput,
                            "that name belongs to a job over {}; choose another, or call `Job::forget`",
                            stored.description
                        ));
                    }
                    Some(state) if state.header.finished => return Ok(None),
                    Some(state) if state.header.fingerprint != header.fingerprint => {
                        return Err(error!(
                            InvalidInput,
                            "cannot resume after {} records, because the index was redefined or the type migrated: \
                             finish the job with the previous schema; after `forget`, a run would \
                             process those records again",
                            state.get_processed_count()
                        ));
                    }
                    Some(state) if state.header.failure.is_none() => return Ok(Some(state)),
                    Some(state) => {
                        JobState { header: JobHeader { failure: None, ..state.header }, ..state }
                    }
                    None => {
                        self.handler.check_startable(&tx)?;
                        let incarnation = db.env().random();
                        let partitions = extent.split(db).await?.into_iter();
                        JobState {
                            header,
                            partitions: partitions
                                .map(|range| Partition {
                                    incarnation,
                                    remaining: Some(range),
                                    processed: 0,
                                })
                                .collect(),
                        }
                    }
                };
                state.save(subspace, &self.id, &mut out);
                tx.apply(&out).map(|()| Some(state))
            })
            .await
    }

    async fn run_worker(
        &self,
        tasks: &Mutex<VecDeque<PartitionTask>>,
        failure: &Mutex<Option<Error>>,
        is_first: bool,
    ) {
        let mut committer = BatchCommitter::new(self.job);
        while failure.lock().is_none()
            && (is_first || committer.consecutive_retries < MAX_CONSECUTIVE_RETRIES)
        {
            let Some(mut task) = tasks.lock().pop_front() else { return };
            if let Some(takeover_delay) = task.takeover_delay {
                self.job.sleep(takeover_delay).await;
            }
            let outcome = {
                let task = &task;
                committer
                    .commit(|tx, batch_limits| async move {
                        self.advance_partition(&tx, task, batch_limits).await
                    })
                    .await
            };
            match outcome {
                Ok(PartitionOutcome::Advanced(partition)) => {
                    self.job.advance(partition.processed - task.partition.processed).await;
                    if partition.remaining.is_some() {
                        tasks.lock().push_front(PartitionTask {
                            partition,
                            takeover_delay: None,
                            ..task
                        });
                    }
                }
                Ok(PartitionOutcome::Changed(Some(partition))) => {
                    self.job.add_other_count(
                        partition.processed.saturating_sub(task.partition.processed),
                    );
                    task.takeover_delay = Some(
                        task.takeover_delay
                            .map_or(TAKEOVER_DELAY.start, |last| TAKEOVER_DELAY.end.min(last * 2)),
                    );
                    if partition.remaining.is_some() {
                        tasks.lock().push_back(PartitionTask { partition, ..task });
                    }
                }
                Ok(PartitionOutcome::Changed(None)) => {}
                Err(error) => _ = failure.lock().get_or_insert(error),
            }
        }
    }

    async fn advance_partition(
        &self,
        tx: &WriteContext,
        task: &PartitionTask,
        batch_limits: BatchLimits<'_>,
    ) -> Result<PartitionOutcome> {
        let key = self.id.get_partition_key(tx.schema.store.subspace, task.index);
        let stored = tx
            .raw()
            .get(&key)
            .await?
            .map(|stored| deserialize::<Partition>(&stored))
            .transpose()?;
        let stored = stored.filter(|stored| stored.incarnation == task.partition.incarnation);
        let Some(range) = stored
            .as_ref()
            .filter(|&stored| *stored == task.partition)
            .and_then(|partition| partition.remaining.clone())
        else {
            return Ok(PartitionOutcome::Changed(stored));
        };
        let BatchOutcome { remaining, processed } =
            self.handler.process_batch(tx, range, task.partition.processed, batch_limits).await?;
        let processed = task.partition.processed.saturating_add(processed);
        let partition = Partition { remaining, processed, ..task.partition };
        tx.raw().set(&key, &serialize(&partition))?;
        Ok(PartitionOutcome::Advanced(partition))
    }

    async fn finish(&self) -> Result<()> {
        let mut committer = BatchCommitter::new(self.job);
        loop {
            let commit = committer.commit(|tx, batch_limits| async move {
                match (
                    JobState::load(tx.raw(), tx.schema.store.subspace, &self.id).await?,
                    &self.id,
                ) {
                    (Some(state), _) if state.header.finished => Ok(None),
                    (Some(state), _)
                        if state
                            .partitions
                            .iter()
                            .all(|partition| partition.remaining.is_none()) =>
                    {
                        self.handler.finish(&tx, state, batch_limits).await
                    }
                    (_, JobId::Named(_)) => {
                        Err(error!(NotFound, "the job was forgotten while it ran"))
                    }
                    (_, JobId::Backfill(_)) => Ok(None),
                }
            });
            let Some(processed) = commit.await? else { return Ok(()) };
            self.job.advance(processed).await;
        }
    }

    async fn store_failure(&self, error: &Error) -> Result<()> {
        let key = &self.id.get_key(self.job.store.get_subspace());
        let message = &error.to_string().chars().take(2000).collect::<String>();
        let attempts = self.job.store.retry_write(|tx| async move {
            let Some(stored) = tx.raw().get(key).await? else { return Ok(()) };
            let header =
                JobHeader { failure: Some(message.clone()), ..JobHeader::decode(&stored)? };
            Ok(tx.raw().set(key, &header.encode())?)
        });
        attempts.await
    }
}
