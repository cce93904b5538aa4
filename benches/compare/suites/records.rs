//! Everyday workloads on small records, and other distributions of access.

use anyhow::Result;

use crate::backends::{BackendName, DEFAULT_BUDGET_BYTES};
use crate::bench::Bench;
use crate::dataset::Dataset;
use crate::report::Target;
use crate::workloads::Distribution::{SingleRow, Uniform, Zipf};
use crate::workloads::{Step, Workload, run_steps};

async fn run_on_all_backends(
    bench: &mut Bench<'_>,
    dataset: Dataset,
    steps: &[Step],
) -> Result<()> {
    run_steps(bench, &BackendName::ALL, dataset, DEFAULT_BUDGET_BYTES, steps).await
}

pub async fn run_everyday(bench: &mut Bench<'_>) -> Result<()> {
    let to_lmdb = Target::RatioTo(BackendName::Lmdb.get_title(), 1.0);
    for row_count in bench.get_row_counts(&[10_000, 1_000_000]) {
        let at_million = |ratio: f64| (row_count >= 1_000_000).then_some(ratio);
        let steps = [
            Step::new(Workload::Load).target(at_million(15.0)),
            Step::new(Workload::Size),
            Step::new(Workload::Get(Uniform)).target(at_million(4.0)).with_target(to_lmdb),
            Step::new(Workload::GetByEmail).target(at_million(4.0)).with_target(to_lmdb),
            Step::new(Workload::Page).target(at_million(4.0)),
            Step::new(Workload::Scan).target(at_million(3.0)),
            Step::update(1, Uniform).target(1.5).with_raw_syncs(),
            Step::update(64, Uniform).target(at_million(25.0)),
            Step::new(Workload::GetBesideWriter),
            Step::new(Workload::Job).target(2.0),
        ];
        run_on_all_backends(bench, Dataset::new(row_count), &steps).await?;
    }
    Ok(())
}

pub async fn run_shapes(bench: &mut Bench<'_>) -> Result<()> {
    for row_count in bench.get_row_counts(&[200_000]) {
        let steps = [
            Step::new(Workload::Get(Zipf)),
            Step::update(64, Zipf),
            Step::update(64, SingleRow),
            Step::new(Workload::Reopen),
        ];
        run_on_all_backends(bench, Dataset::new(row_count), &steps).await?;
        let steps = [
            Step::new(Workload::Load),
            Step::new(Workload::Size),
            Step::new(Workload::Get(Uniform)),
            Step::new(Workload::Scan),
            Step::update(1, Uniform).target(1.5).with_raw_syncs(),
        ];
        run_on_all_backends(bench, Dataset::with_row_bytes(row_count / 10, 5000), &steps).await?;
    }
    Ok(())
}
