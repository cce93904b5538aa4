//! Percentiles of latencies.

use std::time::Duration;

/// The latency of each operation, in seconds.
#[derive(Default)]
pub struct Latencies(Vec<f32>);

impl Latencies {
    pub fn push(&mut self, latency: Duration) {
        self.0.push(latency.as_secs_f32());
    }

    pub fn append(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }

    pub fn get_count(&self) -> u64 {
        self.0.len() as u64
    }

    /// Returns p99 and p99.9: NaN below 100 and 1,000 operations, where they are not defined.
    pub fn compute_percentiles(mut self) -> [f64; 2] {
        let count = self.0.len();
        [100, 1000].map(|divisor| match count / divisor {
            0 => f64::NAN,
            tail_count => {
                f64::from(*self.0.select_nth_unstable_by(count - tail_count, f32::total_cmp).1)
            }
        })
    }
}
