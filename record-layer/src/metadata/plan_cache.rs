//! The planner's choices for one table, so that a repeated query reads no statistics.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

const MAX_CHOICE_COUNT: usize = 4096;

/// A choice is made again after this many uses, since another plan may have become cheaper.
const MAX_USE_COUNT: u32 = 10_000;

/// A choice is stale once an execution reads this many times the rows of its first, plus the slack.
const STALE_ROW_FACTOR: usize = 4;
const STALE_ROW_SLACK: usize = 256;

/// How long an estimate of the table's size is used.
const ROW_COUNT_LIFETIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct PlanCache {
    choices: Mutex<HashMap<u64, Choice>>,
    /// The estimated number of records, and when it was made.
    row_count: Mutex<Option<(f64, Duration)>>,
}

struct Choice {
    access_path: u64,
    use_count: u32,
    first_scanned_count: Option<usize>,
}

impl PlanCache {
    pub fn get_choice(&self, key: u64) -> Option<u64> {
        let mut choices = self.choices.lock();
        let choice = choices.get_mut(&key).filter(|choice| choice.use_count < MAX_USE_COUNT)?;
        choice.use_count += 1;
        Some(choice.access_path)
    }

    pub fn set_choice(&self, key: u64, access_path: u64) {
        let mut choices = self.choices.lock();
        if choices.len() >= MAX_CHOICE_COUNT {
            choices.clear();
        }
        choices.insert(key, Choice { access_path, use_count: 0, first_scanned_count: None });
    }

    /// Evicts the choice if the data has changed so that it reads far more than it did.
    pub fn record_execution(&self, key: u64, scanned_count: usize) {
        let mut choices = self.choices.lock();
        if let Some(choice) = choices.get_mut(&key)
            && scanned_count
                > *choice.first_scanned_count.get_or_insert(scanned_count) * STALE_ROW_FACTOR
                    + STALE_ROW_SLACK
        {
            choices.remove(&key);
        }
    }

    pub fn get_row_count(&self, now: Duration) -> Option<f64> {
        let (row_count, estimated_at) = (*self.row_count.lock())?;
        (now < estimated_at + ROW_COUNT_LIFETIME).then_some(row_count)
    }

    pub fn set_row_count(&self, row_count: f64, now: Duration) {
        *self.row_count.lock() = Some((row_count, now));
    }
}
