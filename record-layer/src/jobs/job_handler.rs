//! What the runner needs from each kind of job.

use super::batch::BatchLimits;
use crate::context::WriteContext;
use crate::error::{Error, Result};
use crate::query_core::outline::QueryOutline;
use crate::storage::job_header::JobHeader;
use crate::storage::key_range::KeyRange;
use crate::storage::progress::JobState;

/// Small, because with two partitions one's batch is prepared while the other's commits.
const PARTITION_BYTES: u64 = 512 << 10;

/// Writers read all the partitions of an index build, so there are few.
const MAX_PARTITIONS: usize = 16;

/// What a job does.
pub(super) trait JobHandler {
    /// The job's header and what it scans, or `None` if there is nothing to do any more.
    fn describe(&self, tx: &WriteContext) -> Result<Option<(JobHeader, JobExtent)>>;

    /// Rejects the creation of the job. It is not called for a job that is resumed.
    fn check_startable(&self, _: &WriteContext) -> Result<()> {
        Ok(())
    }

    /// Processes the start of `range`, after `processed` records of the same partition.
    async fn process_batch(
        &self,
        tx: &WriteContext,
        range: KeyRange,
        processed: u64,
        batch_limits: BatchLimits<'_>,
    ) -> Result<BatchOutcome>;

    /// Completes the job once every partition is done, or else processes more records and returns
    /// their number.
    async fn finish(
        &self,
        tx: &WriteContext,
        state: JobState,
        batch_limits: BatchLimits<'_>,
    ) -> Result<Option<u64>>;

    /// The error that stopped the job, with the record that caused it if that is not yet named.
    fn add_record_context(&self, error: Error) -> Error {
        error
    }
}

pub(super) struct BatchOutcome {
    pub remaining: Option<KeyRange>,
    pub processed: u64,
}

/// The keys that a job scans, for splitting it.
pub(super) struct JobExtent {
    prefix: Vec<u8>,
    /// The bounds, unless the job has to run in order.
    bounds: Option<(Vec<u8>, Vec<u8>)>,
    reverse: bool,
}

impl JobExtent {
    pub fn new(outline: &QueryOutline<'_>, is_splittable: bool) -> Self {
        let extent = outline.get_key_extent().filter(|_| is_splittable);
        let (prefix, bounds) =
            extent.map(|(prefix, keys)| (prefix.to_vec(), (keys.start, keys.end))).unzip();
        Self { prefix: prefix.unwrap_or_default(), bounds, reverse: outline.is_reversed }
    }

    pub async fn split(&self, db: &kv_core::Database) -> Result<Vec<KeyRange>> {
        let mut split_points = Vec::new();
        if let Some((begin, end)) = &self.bounds {
            let size = db.estimated_size(begin, end).await?;
            if size >= 2 * PARTITION_BYTES {
                split_points = db
                    .split_points(begin, end, PARTITION_BYTES.max(size / MAX_PARTITIONS as u64))
                    .await?;
            }
        }
        let mut ranges = vec![KeyRange::default()];
        for split_point in
            split_points.iter().step_by(split_points.len() / (2 * MAX_PARTITIONS) + 1)
        {
            let split_point = split_point[self.prefix.len()..].to_vec();
            ranges.last_mut().expect("there is one to start with").end = Some(split_point.clone());
            ranges.push(KeyRange { begin: split_point, end: None });
        }
        if self.reverse {
            ranges.reverse();
        }
        Ok(ranges)
    }
}
