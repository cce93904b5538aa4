//! The groups of workloads that can be asked for by name.

mod chinook;
mod footprint;
mod indexes;
mod keys;
mod planner;
mod records;
mod scaling;
mod schema;
mod sqlite_comparison;
mod steady_state;
mod tpcc;
mod ycsb;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::bench::Bench;

#[derive(Clone, Copy, ValueEnum)]
pub enum Suite {
    /// Reads, mixed load and writes in steady state, on data that fits the memory budget.
    Fits,
    /// The same on ten times the budget, with the page cache warm and cold.
    Exceeds,
    /// Records of 200 kB and 1 MB. `--rows` counts the former, and the latter are a fifth as many.
    Large,
    /// Commit latency, write amplification and peak disk use under sustained writes.
    Writes,
    /// YCSB's workloads A to F.
    Ycsb,
    /// TPC-C's five transactions and its consistency checks, beside SQLite.
    Tpcc,
    /// Loads, reads, updates and a job, on small records.
    Records,
    /// Skewed and contended access, reopening, and records of 5 kB.
    Shapes,
    /// String and compound keys, many stores, deep pages and `delete_all`, beside SQLite.
    Keys,
    /// Totals, text, covering indexes, ranks, `and` and queues, beside SQLite.
    Indexes,
    /// Planned queries, beside SQLite and beside queries that name their index.
    Planner,
    /// Building an index, and reading rows of an older version.
    Schema,
    /// Queries on real data, beside SQLite. It needs `--tracks`.
    Chinook,
    /// Whether any cost grows faster than the work.
    Growth,
    /// Memory at ten million rows, idle CPU time, and disk space under churn.
    Footprint,
}

impl Suite {
    pub async fn run(self, bench: &mut Bench<'_>) -> Result<()> {
        let min_rows = if matches!(self, Self::Large) { 50 } else { 1000 };
        for &rows in &bench.args.rows {
            ensure!(rows >= min_rows, "--rows {rows} is below this suite's minimum of {min_rows}");
        }
        match self {
            Self::Fits => steady_state::run_within_budget(bench).await,
            Self::Exceeds => steady_state::run_over_budget(bench).await,
            Self::Large => steady_state::run_large_records(bench).await,
            Self::Writes => steady_state::run_sustained_writes(bench).await,
            Self::Ycsb => ycsb::run(bench).await,
            Self::Tpcc => tpcc::run(bench).await,
            Self::Records => records::run_everyday(bench).await,
            Self::Shapes => records::run_shapes(bench).await,
            Self::Keys => keys::run(bench).await,
            Self::Indexes => indexes::run(bench).await,
            Self::Planner => planner::run(bench).await,
            Self::Schema => schema::run(bench).await,
            Self::Chinook => chinook::run(bench).await,
            Self::Growth => scaling::run(bench).await,
            Self::Footprint => footprint::run(bench).await,
        }
    }
}
