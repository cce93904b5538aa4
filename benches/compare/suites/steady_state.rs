//! Data within and beyond the memory budget, large records, and sustained writes.

use anyhow::Result;

use crate::backends::{BackendName, DEFAULT_BUDGET_BYTES};
use crate::bench::Bench;
use crate::dataset::Dataset;
use crate::workloads::Distribution::Uniform;
use crate::workloads::{Step, Workload, run_steps};

const ROW_BYTES: usize = 350;
const WITHIN_BUDGET_ROWS: u64 = 200_000;
const OVER_BUDGET_ROWS: u64 = 800_000;

/// Returns a tenth of the size of the rows and their index entries: 32 MiB by default.
fn compute_small_budget(row_count: u64) -> usize {
    (row_count * (32 << 20) / OVER_BUDGET_ROWS).max(1 << 20) as usize
}

pub async fn run_within_budget(bench: &mut Bench<'_>) -> Result<()> {
    let steps = [
        Step::new(Workload::Size),
        Step::new(Workload::Get(Uniform)),
        Step::new(Workload::Newest),
        Step::new(Workload::FilteredCount).target(2.0),
        Step::new(Workload::Scan),
        Step::new(Workload::Mixed).target(2.0),
        Step::new(Workload::Overwrite).with_amplification(),
        Step::new(Workload::PeakDisk),
    ];
    for row_count in bench.get_row_counts(&[WITHIN_BUDGET_ROWS]) {
        let dataset = Dataset::with_row_bytes(row_count, ROW_BYTES);
        run_steps(bench, &BackendName::INDEXED, dataset, DEFAULT_BUDGET_BYTES, &steps).await?;
    }
    Ok(())
}

pub async fn run_over_budget(bench: &mut Bench<'_>) -> Result<()> {
    // Each with its operation count in a cold sample, which reads 1,000 to 1,500 rows or all.
    let reads = [
        (Workload::Get(Uniform), 1000),
        (Workload::Newest, 50),
        (Workload::FilteredCount, 1),
        (Workload::Scan, 1),
        (Workload::Mixed, 300),
    ];
    let reads = reads.map(|(workload, count)| (Step::new(workload).target(1.5), count));
    let mut steps = vec![Step::new(Workload::Size)];
    steps.extend(reads.iter().map(|(step, _)| step.clone()));
    steps.push(Step::new(Workload::Overwrite).with_amplification());
    if cfg!(target_os = "linux") {
        steps.extend(reads.map(|(step, count)| step.with_cold_caches(count)));
        steps.push(Step::new(Workload::Overwrite).with_cold_caches(1));
    }
    steps.push(Step::new(Workload::PeakDisk));
    for row_count in bench.get_row_counts(&[OVER_BUDGET_ROWS]) {
        let dataset = Dataset::with_row_bytes(row_count, ROW_BYTES);
        let budget_bytes = compute_small_budget(row_count);
        // Loading native_db too would add minutes to the default run.
        let backends = [BackendName::RecordLayer, BackendName::Sqlite];
        run_steps(bench, &backends, dataset, budget_bytes, &steps).await?;
    }
    Ok(())
}

pub async fn run_large_records(bench: &mut Bench<'_>) -> Result<()> {
    let steps = [
        Step::new(Workload::Load).target(1.5),
        Step::new(Workload::Size),
        Step::new(Workload::Get(Uniform)).target(1.5),
        Step::new(Workload::Newest),
        Step::new(Workload::Scan).target(1.5),
        Step::new(Workload::Mixed),
        Step::update(1, Uniform).target(1.5),
        Step::new(Workload::Overwrite).with_amplification(),
        Step::new(Workload::PeakDisk),
    ];
    for row_count in bench.get_row_counts(&[1000]) {
        for (row_count, row_bytes) in [(row_count, 200_000), (row_count / 5, 1_000_000)] {
            let dataset = Dataset::with_row_bytes(row_count, row_bytes);
            run_steps(bench, &BackendName::ALL, dataset, DEFAULT_BUDGET_BYTES, &steps).await?;
        }
    }
    Ok(())
}

pub async fn run_sustained_writes(bench: &mut Bench<'_>) -> Result<()> {
    let writes =
        [Step::update(1, Uniform), Step::update(64, Uniform), Step::new(Workload::Overwrite)];
    let mut steps = Vec::from(writes.map(|step| step.with_commit_latency().with_seconds(20)));
    steps.push(Step::new(Workload::PeakDisk));
    for row_count in bench.get_row_counts(&[OVER_BUDGET_ROWS]) {
        let dataset = Dataset::with_row_bytes(row_count, ROW_BYTES);
        run_steps(bench, &BackendName::ALL, dataset, compute_small_budget(row_count), &steps)
            .await?;
    }
    Ok(())
}
