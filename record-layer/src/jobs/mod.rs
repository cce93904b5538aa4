//! Operations that span several transactions.
//!
//! `batch` commits each transaction. `runner` drives the jobs that keep their position in the store:
//! named jobs (`for_each`), `index_build` and `migration`. `load`, `delete`, `scan` and `verify`
//! keep theirs in memory, and `copy` needs none.

pub(crate) mod batch;
pub(crate) mod copy;
pub(crate) mod delete;
pub(crate) mod for_each;
pub(crate) mod index_build;
pub(crate) mod index_rebuild;
mod job_handler;
pub(crate) mod load;
pub(crate) mod migration;
pub(crate) mod open;
mod runner;
pub(crate) mod scan;
pub(crate) mod status;
pub(crate) mod verify;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use kv_core::{CancellationToken, Priority};

use crate::error::{Result, error};
use crate::store::StoreContext;

/// The progress of a multi-transaction operation, which callbacks get after each committed batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// A job's name, or what is being done, such as `build User::by_age`.
    pub task: &'a str,
    /// The number of records processed, including those of earlier runs of a resumed job.
    pub processed: u64,
}

pub(crate) type OnProgress<'a> = Arc<dyn Fn(Progress<'_>) + Send + Sync + 'a>;

/// The options of a multi-transaction operation. The `job_option_setters!` macro makes the setters.
#[derive(Clone)]
pub(crate) struct JobOptions<'a> {
    pub on_progress: Option<OnProgress<'a>>,
    pub cancel: Option<CancellationToken>,
    pub records_per_second: Option<u32>,
    pub max_batch_size: usize,
    pub workers: usize,
}

impl Default for JobOptions<'_> {
    fn default() -> Self {
        Self {
            on_progress: None,
            cancel: None,
            records_per_second: None,
            max_batch_size: 10_000,
            workers: 4,
        }
    }
}

/// One run of a multi-transaction operation: its store, options and record counts.
pub(crate) struct JobContext<'a> {
    /// The store at batch priority, and with the run's cancellation.
    pub store: StoreContext,
    pub job_options: JobOptions<'a>,
    task: String,
    start_time: Duration,
    /// The records that this run has processed, and those that others have.
    own_count: AtomicU64,
    other_count: AtomicU64,
}

impl<'a> JobContext<'a> {
    pub fn new(store: &StoreContext, job_options: &JobOptions<'a>, task: String) -> Self {
        let raw = &store.database.raw;
        let mut options = raw.options().clone().priority(Priority::Batch);
        if let Some(token) = &job_options.cancel {
            options = options.cancel_on(token.clone());
        }
        let (store, start_time) = (store.with_options(options), raw.env().clock().now());
        Self {
            store,
            job_options: job_options.clone(),
            task,
            start_time,
            own_count: 0.into(),
            other_count: 0.into(),
        }
    }

    pub fn now(&self) -> Duration {
        self.store.database.raw.env().clock().now()
    }

    /// The maximum number of records in a batch. Under a throttle that is a tenth of a second's worth.
    pub fn get_max_batch_size(&self) -> usize {
        let throttled = self
            .job_options
            .records_per_second
            .map_or(usize::MAX, |rate| rate.div_ceil(10) as usize);
        self.job_options.max_batch_size.min(throttled)
    }

    pub fn get_processed_count(&self) -> u64 {
        self.own_count.load(Ordering::Relaxed)
    }

    pub fn add_other_count(&self, records: u64) {
        self.other_count.fetch_add(records, Ordering::Relaxed);
    }

    /// Reports a committed batch, and waits as long as the throttle asks.
    pub async fn advance(&self, records: u64) {
        let own_count = self.own_count.fetch_add(records, Ordering::Relaxed) + records;
        if let Some(on_progress) = &self.job_options.on_progress {
            on_progress(Progress {
                task: &self.task,
                processed: own_count.saturating_add(self.other_count.load(Ordering::Relaxed)),
            });
        }
        if let Some(rate) = self.job_options.records_per_second {
            let due = self.start_time + Duration::from_secs_f64(own_count as f64 / f64::from(rate));
            self.sleep(due.saturating_sub(self.now())).await;
        }
    }

    /// For work that continues without starting a transaction.
    pub fn check_cancelled(&self) -> Result<()> {
        match self.store.database.raw.options().cancellation() {
            Some(token) if token.is_cancelled() => {
                Err(error!(Cancelled, "{} was cancelled", self.task))
            }
            _ => Ok(()),
        }
    }

    /// Sleeps, unless the run is cancelled, which its next transaction then reports.
    pub async fn sleep(&self, duration: Duration) {
        let raw = &self.store.database.raw;
        let sleep = raw.env().clock().sleep(duration);
        match raw.options().cancellation() {
            Some(token) => _ = token.run_until_cancelled(sleep).await,
            None => sleep.await,
        }
    }
}
