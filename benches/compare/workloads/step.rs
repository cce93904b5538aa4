//! A workload with the names and targets of its metrics.

use fastrand::Rng;

use crate::backends::BackendName;
use crate::bench::Until;
use crate::dataset::Dataset;
use crate::report::{Metric, Target, Unit};
use crate::text;

/// The default duration of a sample that writes.
const SUSTAINED_SECONDS: u64 = 5;

#[derive(Clone, Copy)]
pub enum Workload {
    Get(Distribution),
    GetByEmail,
    /// 100 rows by the compound index.
    Page,
    /// The 20 newest rows before a time.
    Newest,
    /// Counts the rows of a city that pass a filter on an unindexed field.
    FilteredCount,
    Scan,
    /// The time from opening to the first row.
    Reopen,
    /// Loads a separate, empty database.
    Load,
    /// Replaces random rows, a batch to a transaction.
    Overwrite,
    /// Changes an indexed field of one row in each transaction.
    Update {
        writer_count: usize,
        distribution: Distribution,
    },
    /// One client: 77% `Get`, 20% `Newest` and 3% `Update`.
    Mixed,
    GetBesideWriter,
    Job,
    Size,
    /// The peak during all earlier writes. It compacts the database, so it must be the last step.
    PeakDisk,
}

/// How rows are chosen.
#[derive(Clone, Copy)]
pub enum Distribution {
    Uniform,
    Zipf,
    SingleRow,
}

impl Distribution {
    pub fn choose_row(self, dataset: Dataset, rng: &mut Rng) -> u64 {
        match self {
            Self::Uniform => dataset.choose_row(rng),
            Self::Zipf => text::choose_zipf(rng, dataset.row_count),
            Self::SingleRow => 0,
        }
    }
}

#[derive(Clone)]
pub struct Step {
    pub workload: Workload,
    /// A prefix of the values that the workload returns.
    pub metrics: Vec<Metric>,
    pub until: Until,
    /// If set, each sample is this many operations, starting with empty caches.
    pub cold_operation_count: Option<u64>,
    pub has_raw_syncs: bool,
}

impl Step {
    pub fn new(workload: Workload) -> Self {
        let to_sqlite = |ratio| Target::RatioTo(BackendName::Sqlite.get_title(), ratio);
        let rate = |name: &str| vec![Metric::rate(name)];
        let sustained = Until::Sustained(SUSTAINED_SECONDS);
        let (metrics, until) = match workload {
            Workload::Get(Distribution::Uniform) => (rate("Get by key"), Until::Time),
            Workload::Get(_) => (rate("Get, skewed"), Until::Time),
            Workload::GetByEmail => (rate("Get by unique index"), Until::Time),
            Workload::Page => (rate("100 by compound index"), Until::Time),
            Workload::Newest => (rate("Newest 20 by index"), Until::Time),
            Workload::FilteredCount => (rate("Filtered count by index"), Until::Time),
            Workload::Scan => (rate("Full scan"), Until::Time),
            Workload::Reopen => (vec![Metric::new("Reopen and get", Unit::Seconds)], Until::Done),
            Workload::Load => (rate("Load"), Until::Done),
            Workload::Overwrite => (rate("Overwrite in batches"), sustained),
            Workload::Update { writer_count, distribution } => {
                let plural = if writer_count == 1 { "" } else { "s" };
                let suffix = match distribution {
                    Distribution::Uniform => "",
                    Distribution::Zipf => ", skewed",
                    Distribution::SingleRow => ", one record",
                };
                (rate(&format!("Update, {writer_count} writer{plural}{suffix}")), sustained)
            }
            Workload::Mixed => (rate("Mixed, 3% writes"), sustained),
            Workload::GetBesideWriter => {
                let name = "Get beside a writer";
                let [p99, p999] = Metric::percentiles(name);
                let writer = Metric::rate(format!("{name}: the writer"));
                (vec![Metric::rate(name), p99, p999, writer], sustained)
            }
            Workload::Job => (rate("Job over every row"), sustained),
            Workload::Size => {
                let size = Metric::new("Size on disk", Unit::Bytes);
                (vec![size.with_target(to_sqlite(1.0 / 0.6))], Until::Done)
            }
            Workload::PeakDisk => {
                let relative = Metric::new("Peak disk use over the compacted size", Unit::Factor);
                let metrics = vec![
                    Metric::new("Peak disk use without the log", Unit::Bytes),
                    Metric::new("Peak disk use of the log", Unit::Bytes),
                    relative.with_target(Target::MaxValue(1.5)),
                ];
                (metrics, Until::Done)
            }
        };
        Self { workload, metrics, until, cold_operation_count: None, has_raw_syncs: false }
    }

    pub fn update(writer_count: usize, distribution: Distribution) -> Self {
        Self::new(Workload::Update { writer_count, distribution })
    }

    /// Sets the minimum ratio of the first metric.
    pub fn target(mut self, min_ratio: impl Into<Option<f64>>) -> Self {
        self.metrics[0] = self.metrics[0].clone().target(min_ratio);
        self
    }

    pub fn with_target(mut self, target: Target) -> Self {
        self.metrics[0] = self.metrics[0].clone().with_target(target);
        self
    }

    /// For `Overwrite` and `Update`: also reports the bytes written for each byte of the rows.
    pub fn with_amplification(mut self) -> Self {
        let name = format!("{}: bytes written per byte", self.metrics[0].name);
        self.metrics.push(Metric::new(name, Unit::Factor));
        self
    }

    /// For `Overwrite` and `Update`: also reports write amplification and commit latency.
    pub fn with_commit_latency(self) -> Self {
        let mut step = self.with_amplification();
        let [p99, p999] = Metric::percentiles(&step.metrics[0].name);
        let target = Target::RatioTo(BackendName::Sqlite.get_title(), 1.0);
        step.metrics.extend([p99, p999.with_target(target)]);
        step
    }

    pub fn with_seconds(self, seconds: u64) -> Self {
        Self { until: Until::Sustained(seconds), ..self }
    }

    pub fn with_raw_syncs(self) -> Self {
        Self { has_raw_syncs: true, ..self }
    }

    /// A fixed count, since in a fixed time a faster backend would also warm more of its data.
    pub fn with_cold_caches(mut self, operation_count: u64) -> Self {
        self.metrics[0].name.insert_str(0, "Cold: ");
        Self { cold_operation_count: Some(operation_count), until: Until::Done, ..self }
    }
}
