//! Takes samples round-robin, so that drift in the machine's speed affects all columns equally.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;

use crate::Args;
use crate::backends::BackendName;
use crate::report::{Metric, Row, Samples, Table};

/// A column that has spent this long on an [`Until::Done`] workload takes no more samples of it.
const WORKLOAD_TIME_LIMIT: Duration = Duration::from_secs(8);

pub struct Bench<'a> {
    pub args: &'a Args,
    pub tables: Vec<Table>,
    rows: Vec<Row>,
}

/// The extent of one sample, and its random numbers, which are the same for every column.
pub struct Sampler {
    pub duration: Duration,
    /// If set, [`measure_rate`](Self::measure_rate) runs this many operations, in any duration.
    pub operation_count: Option<u64>,
    pub rng: Rng,
}

/// What ends a sample.
#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    /// `--millis`. A longer warm-up sample comes first and is discarded.
    Time,
    /// This many seconds, or `--write-millis`. Short samples would leave an engine idle between
    /// them, and so hide the cost of its compactions.
    Sustained(u64),
    /// The end of the work.
    Done,
}

impl<'a> Bench<'a> {
    pub fn new(args: &'a Args) -> Self {
        Self { args, tables: Vec::new(), rows: Vec::new() }
    }

    pub fn get_row_counts(&self, default: &[u64]) -> Vec<u64> {
        override_default(&self.args.rows, default)
    }

    pub fn get_client_counts(&self, default: &[usize]) -> Vec<usize> {
        override_default(
            &Vec::from_iter(self.args.clients.iter().map(|count| count.get())),
            default,
        )
    }

    pub fn get_backends(&self, default: &[BackendName]) -> Vec<BackendName> {
        override_default(&self.args.backends, default)
    }

    pub fn is_selected(&self, workload: &str) -> bool {
        let (only, workload) = (&self.args.only, workload.to_lowercase());
        only.is_empty() || only.iter().any(|part| workload.contains(&part.to_lowercase()))
    }

    /// Samples each of `columns`, unless `--only` excludes the first metric. `sample` gets the
    /// column's index and returns a value for each metric, or NaN where it has none.
    pub async fn compare(
        &mut self,
        metrics: &[Metric],
        until: Until,
        columns: &[&str],
        mut sample: impl AsyncFnMut(usize, Sampler) -> Result<Vec<f64>>,
    ) -> Result<()> {
        if !self.is_selected(&metrics[0].name) {
            return Ok(());
        }
        let Args { samples, millis, write_samples, write_millis, .. } = *self.args;
        let (rounds, millis) = match until {
            Until::Time => (0..=samples, millis),
            Until::Sustained(seconds) => {
                (1..=write_samples, write_millis.unwrap_or(seconds * 1000))
            }
            Until::Done => (1..=samples, millis),
        };
        let mut results = vec![(Duration::ZERO, Vec::new()); columns.len()];
        for round in rounds {
            let is_warm_up = round == 0;
            let duration = Duration::from_millis(if is_warm_up { millis * 3 } else { millis });
            for (column, (elapsed, samples)) in results.iter_mut().enumerate() {
                if until == Until::Done && *elapsed > WORKLOAD_TIME_LIMIT {
                    continue;
                }
                // Workloads get different keys, or one would warm the caches for the next.
                let rng = Rng::with_seed((self.rows.len() as u64) << 32 | u64::from(round));
                let started_at = Instant::now();
                let values = sample(column, Sampler { duration, operation_count: None, rng })
                    .await
                    .with_context(|| format!("{} on {}", metrics[0].name, columns[column]))?;
                *elapsed += started_at.elapsed();
                samples.extend((!is_warm_up).then_some(values));
            }
        }
        for (index, metric) in metrics.iter().enumerate() {
            let cells = columns.iter().zip(&results).filter_map(|(column, (_, samples))| {
                let values = samples.iter().map(|values| values[index]);
                let values: Vec<_> = values.filter(|value| !value.is_nan()).collect();
                (!values.is_empty()).then(|| Samples::new(column, values))
            });
            self.record(metric.clone(), cells.collect());
        }
        Ok(())
    }

    pub fn record(&mut self, metric: Metric, results: Vec<Samples>) {
        if !results.is_empty() {
            let row = Row::new(metric, results);
            eprintln!("{row}");
            self.rows.push(row);
        }
    }

    /// Prints what has been measured since the last table.
    pub fn end_table(&mut self, title: String) {
        if !self.rows.is_empty() {
            let table = Table { title, rows: std::mem::take(&mut self.rows) };
            println!("\n{table}\n");
            self.tables.push(table);
        }
    }
}

fn override_default<T: Clone>(arguments: &[T], default: &[T]) -> Vec<T> {
    if arguments.is_empty() { default } else { arguments }.to_vec()
}

impl Sampler {
    /// Repeats `operation` until the sample ends, and returns the operations per second.
    pub async fn measure_rate<T>(
        mut self,
        mut operation: impl AsyncFnMut(&mut Rng) -> Result<T>,
    ) -> Result<f64> {
        let (started_at, mut count) = (Instant::now(), 0);
        loop {
            // Reading the clock would be a noticeable part of the fastest operations.
            for _ in 0..self.operation_count.unwrap_or((count / 16).clamp(1, 256)) {
                black_box(operation(&mut self.rng).await?);
                count += 1;
            }
            if self.operation_count.is_some() || started_at.elapsed() >= self.duration {
                return Ok(compute_rate(count, started_at));
            }
        }
    }
}

/// Returns `count` per second since `started_at`.
pub fn compute_rate(count: u64, started_at: Instant) -> f64 {
    count as f64 / started_at.elapsed().as_secs_f64()
}
