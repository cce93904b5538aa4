//! Compares record-layer with its peers. `docs/performance.md` has the method and the results.
//!
//! `backends` puts each database behind the same traits, `workloads` is written once over them,
//! and `suites` selects what to run. `bench` takes the samples and `report` prints them.

mod backends;
mod bench;
mod clients;
mod dataset;
mod latency;
mod report;
mod resources;
mod suites;
mod text;
mod workloads;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, value_parser};
use tempfile::TempDir;

use self::backends::BackendName;
use self::bench::Bench;
use self::suites::Suite;

/// Measures record-layer beside SQLite, native_db, redb, LMDB and fjall, with every commit synced.
#[derive(Parser)]
struct Args {
    /// The suites to run.
    #[arg(value_delimiter = ',', default_value = "fits,exceeds")]
    suites: Vec<Suite>,
    /// Only the workloads whose names contain one of these.
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// The table sizes, instead of each suite's own.
    #[arg(long, value_delimiter = ',')]
    rows: Vec<u64>,
    /// The databases to measure, instead of each suite's own.
    #[arg(long = "contenders", value_delimiter = ',')]
    backends: Vec<BackendName>,
    /// Samples of each workload but the sustained ones. A slow load takes fewer.
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    samples: u32,
    /// The duration of a read sample, in milliseconds.
    #[arg(long, default_value_t = 300, value_parser = value_parser!(u64).range(1..))]
    millis: u64,
    /// Samples of each sustained workload: one that writes continuously.
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    write_samples: u32,
    /// The duration of a sustained sample in milliseconds, instead of each suite's own.
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    write_millis: Option<u64>,
    /// For `ycsb` and `tpcc`: the numbers of concurrent clients, instead of each suite's own.
    #[arg(long, value_delimiter = ',')]
    clients: Vec<NonZeroUsize>,
    /// The size of the `tpcc` suite, which ignores `--rows`.
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u32).range(1..))]
    warehouses: u32,
    /// Where to keep the databases: a directory on the disk to be measured.
    #[arg(long, default_value = env!("CARGO_TARGET_TMPDIR"))]
    dir: PathBuf,
    /// For the `chinook` suite: the sample database's tracks, as JSON Lines.
    #[arg(long)]
    tracks: Option<PathBuf>,
    /// Also writes every sample to this file.
    #[arg(long)]
    json: Option<PathBuf>,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Args {
    fn create_directory(&self) -> Result<TempDir> {
        TempDir::new_in(&self.dir).with_context(|| format!("--dir {}", self.dir.display()))
    }
}

fn main() -> Result<()> {
    let args = Args::parse();
    let mut bench = Bench::new(&args);
    let runtime = tokio::runtime::Runtime::new()?;
    for suite in &args.suites {
        runtime.block_on(suite.run(&mut bench))?;
        if let Some(path) = &args.json {
            std::fs::write(path, serde_json::to_vec_pretty(&bench.tables)?)?;
        }
    }
    Ok(())
}
