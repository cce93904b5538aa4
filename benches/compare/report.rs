//! Medians, spreads and ratios, as Markdown tables and as JSON.

use std::fmt::{self, Display, Formatter};

use comfy_table::presets::ASCII_MARKDOWN;
use serde::Serialize;

use crate::backends::BackendName;

/// The column that only writes a page and syncs it.
pub const RAW_SYNCS: &str = "Raw syncs";
/// A single writer meets its target at this fraction of the raw sync rate, whatever its ratio.
const RAW_SYNC_FRACTION: f64 = 0.8;

#[derive(Clone, Serialize)]
pub struct Metric {
    pub name: String,
    unit: Unit,
    targets: Vec<Target>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    PerSecond,
    Seconds,
    Bytes,
    Fraction,
    Factor,
    Count,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// The minimum of [`Row::ratio`].
    Ratio(f64),
    /// The minimum ratio to one column.
    RatioTo(&'static str, f64),
    /// The maximum of the first column's value.
    MaxValue(f64),
}

impl Metric {
    pub fn new(name: impl Into<String>, unit: Unit) -> Self {
        Self { name: name.into(), unit, targets: Vec::new() }
    }

    pub fn rate(name: impl Into<String>) -> Self {
        Self::new(name, Unit::PerSecond)
    }

    /// The p99 and p99.9 latencies of the workload `name`.
    pub fn percentiles(name: &str) -> [Self; 2] {
        ["p99", "p99.9"].map(|suffix| Self::new(format!("{name}: {suffix}"), Unit::Seconds))
    }

    pub fn target(mut self, min_ratio: impl Into<Option<f64>>) -> Self {
        self.targets.extend(min_ratio.into().map(Target::Ratio));
        self
    }

    pub fn with_target(mut self, target: Target) -> Self {
        self.targets.push(target);
        self
    }
}

impl Unit {
    pub fn format_value(self, value: f64) -> String {
        let (scales, suffix): (&[(f64, &str)], _) = match self {
            Self::PerSecond => (&[(1e6, "M"), (1e3, "k"), (1.0, "")], "/s"),
            Self::Seconds => (&[(1.0, " "), (1e-3, " m"), (1e-6, " µ")], "s"),
            Self::Count => return format!("{value:.0}"),
            Self::Fraction => (&[(0.01, "")], "%"),
            Self::Factor => (&[(1.0, "")], "x"),
            Self::Bytes => (&[(1e9, " G"), (1e6, " M"), (1e3, " k"), (1.0, " ")], "B"),
        };
        let (scale, prefix) =
            scales.iter().find(|(scale, _)| value >= *scale).unwrap_or(&scales[scales.len() - 1]);
        let value = value / scale;
        let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
        format!("{value:.decimals$}{prefix}{suffix}")
    }

    /// Returns how many times better `first` is than `other`.
    fn compute_ratio(self, first: &Samples, other: &Samples) -> f64 {
        match self {
            Self::PerSecond => first.median / other.median,
            _ => other.median / first.median,
        }
    }
}

/// One column's measurements of one metric.
#[derive(Serialize)]
pub struct Samples {
    #[serde(rename = "entrant")]
    column: String,
    median: f64,
    /// Half the range of the samples, as a fraction of the median.
    spread: f64,
    samples: Vec<f64>,
}

impl Samples {
    pub fn new(column: &str, samples: Vec<f64>) -> Self {
        let (mut sorted, count) = (samples.clone(), samples.len());
        sorted.sort_by(f64::total_cmp);
        let median = sorted[count / 2].midpoint(sorted[(count - 1) / 2]);
        let spread = (sorted[count - 1] - sorted[0]) / 2.0 / median;
        Self { column: column.into(), median, spread, samples }
    }

    pub fn one(column: &str, sample: f64) -> Self {
        Self::new(column, vec![sample])
    }

    fn format_cell(&self, unit: Unit) -> String {
        match self.spread > 0.0 {
            true => format!("{} ±{:.0}%", unit.format_value(self.median), self.spread * 100.0),
            false => unit.format_value(self.median),
        }
    }
}

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    metric: Metric,
    results: Vec<Samples>,
    /// How many times better the first column is than the best other without manual indexes.
    ratio: Option<f64>,
    /// Likewise, against the best with manual indexes.
    #[serde(rename = "ratio_by_hand")]
    ratio_to_manual: Option<f64>,
}

impl Row {
    pub fn new(metric: Metric, results: Vec<Samples>) -> Self {
        let manual_columns = BackendName::MANUAL.map(BackendName::get_title);
        let compute_min_ratio = |is_manual: bool| {
            let (first, others) = results.split_first()?;
            // A metric that record-layer lacks must not show the ratio between two peers.
            if BackendName::ALL[1..].iter().any(|peer| peer.get_title() == first.column) {
                return None;
            }
            let others = others.iter().filter(|other| {
                manual_columns.contains(&&*other.column) == is_manual && other.column != RAW_SYNCS
            });
            others.map(|other| metric.unit.compute_ratio(first, other)).min_by(f64::total_cmp)
        };
        let (ratio, ratio_to_manual) = (compute_min_ratio(false), compute_min_ratio(true));
        Self { metric, results, ratio, ratio_to_manual }
    }

    fn find_column(&self, column: &str) -> Option<&Samples> {
        self.results.iter().find(|samples| samples.column == column)
    }

    fn format_target(&self, target: Target) -> Option<String> {
        let first = &self.results[0];
        let round = |ratio: f64| (ratio * 100.0).round() / 100.0;
        let (description, is_met) = match (target, self.find_column(RAW_SYNCS)) {
            (Target::Ratio(min), None) => (format!("{}x", round(min)), self.ratio? >= min),
            (Target::Ratio(min), Some(syncs)) => {
                let fraction = first.median / syncs.median;
                let percentages = [RAW_SYNC_FRACTION, fraction].map(|value| value * 100.0);
                let [expected, actual] = percentages;
                let is_met = self.ratio? >= min || fraction >= RAW_SYNC_FRACTION;
                (format!("{min}x or {expected:.0}% of raw syncs (is {actual:.0}%)"), is_met)
            }
            (Target::RatioTo(column, min), _) => {
                self.ratio.or(self.ratio_to_manual)?;
                let ratio = self.metric.unit.compute_ratio(first, self.find_column(column)?);
                (format!("{}x to {column}", round(min)), ratio >= min)
            }
            (Target::MaxValue(max), _) => {
                (format!("at most {}", self.metric.unit.format_value(max)), first.median <= max)
            }
        };
        Some(format!("{description}, {}", if is_met { "met" } else { "**missed**" }))
    }

    fn format_targets(&self) -> Option<String> {
        let targets = self.metric.targets.iter().filter_map(|&target| self.format_target(target));
        targets.reduce(|all, next| format!("{all}; {next}"))
    }
}

impl Display for Row {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let format_result = |samples: &Samples| {
            format!("{} {}", samples.column, samples.format_cell(self.metric.unit))
        };
        let results: Vec<_> = self.results.iter().map(format_result).collect();
        write!(f, "{}: {}", self.metric.name, results.join(", "))
    }
}

#[derive(Serialize)]
pub struct Table {
    pub title: String,
    pub rows: Vec<Row>,
}

impl Display for Table {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut columns = Vec::<(&str, Vec<Option<String>>)>::new();
        let mut add_column = |heading, format_cell: &dyn Fn(&Row) -> Option<String>| {
            let cells: Vec<_> = self.rows.iter().map(format_cell).collect();
            let is_new = columns.iter().all(|(existing, _)| *existing != heading);
            if is_new && cells.iter().any(Option::is_some) {
                columns.push((heading, cells));
            }
        };
        let format_ratio = |ratio| Unit::Factor.format_value(ratio);
        add_column("Workload", &|row| Some(row.metric.name.clone()));
        for Samples { column, .. } in self.rows.iter().flat_map(|row| &row.results) {
            add_column(column, &|row| Some(row.find_column(column)?.format_cell(row.metric.unit)));
        }
        add_column("Ratio", &|row| row.ratio.map(format_ratio));
        add_column("Target", &Row::format_targets);
        add_column("Ratio to manual", &|row| row.ratio_to_manual.map(format_ratio));

        let mut table = comfy_table::Table::new();
        table.load_style(ASCII_MARKDOWN).set_header(columns.iter().map(|(heading, _)| heading));
        for row in 0..self.rows.len() {
            table.add_row(columns.iter().map(|(_, cells)| cells[row].as_deref().unwrap_or("")));
        }
        write!(f, "### {}\n\n{table}", self.title)
    }
}
