//! Memory, idle time and disk space. Memory is the whole process's, so run this suite alone.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cpu_time::ProcessTime;

use crate::backends::{
    BATCH_ROWS, Backend, DEFAULT_BUDGET_BYTES, PersonTable, RecordLayer, Settings,
};
use crate::bench::{Bench, compute_rate};
use crate::dataset::{Dataset, Person};
use crate::report::{Metric, Samples, Unit};
use crate::resources::{DiskUsage, monitor_work};

pub async fn run(bench: &mut Bench<'_>) -> Result<()> {
    for rows in bench.get_row_counts(&[1_000_000, 10_000_000]) {
        measure_large_table(bench, Dataset::new(rows)).await?;
        bench.end_table(format!("Footprint, {rows} rows"));
    }
    measure_churn(bench, Dataset::new(200_000)).await?;
    bench.end_table("Disk space under churn, 200000 rows".into());
    Ok(())
}

fn record_value(bench: &mut Bench<'_>, name: &str, unit: Unit, value: f64) {
    bench.record(Metric::new(name, unit), vec![Samples::one("record-layer", value)]);
}

async fn measure_large_table(bench: &mut Bench<'_>, table: Dataset) -> Result<()> {
    let dir = bench.args.create_directory()?;
    let mut record_layer = RecordLayer::open(dir.path(), Settings::default()).await?;
    measure_phase(bench, "Load", table, async {
        record_layer.0.bulk().chunk_records(BATCH_ROWS).load(table.iter()).await?;
        record_layer.compact().await.map(drop)
    })
    .await?;
    measure_phase(bench, "Full scan", table, async {
        let mut rows = 0;
        record_layer.scan(|_| rows += 1).await?;
        ensure!(rows == table.row_count, "the scan gave {rows} rows");
        Ok(())
    })
    .await?;
    measure_phase(bench, "Job over every row", table, async {
        record_layer.update_all().await?;
        record_layer.compact().await.map(drop)
    })
    .await?;

    let (duration, started_at) = (Duration::from_secs(3), ProcessTime::now());
    tokio::time::sleep(duration).await;
    record_value(
        bench,
        "CPU time in 3 idle seconds",
        Unit::Seconds,
        started_at.elapsed().as_secs_f64(),
    );

    drop(record_layer);
    let started_at = Instant::now();
    let mut record_layer = RecordLayer::open(dir.path(), Settings::default()).await?;
    record_layer.get(table.create_row(0).id).await?.context("a row is missing")?;
    record_value(bench, "Reopen and get", Unit::Seconds, started_at.elapsed().as_secs_f64());
    Ok(())
}

/// Records the rate of `work`, and the peak resident memory seen while it ran.
async fn measure_phase(
    bench: &mut Bench<'_>,
    name: &str,
    table: Dataset,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    let update_peak = |peak: Option<usize>| {
        Ok(peak.max(memory_stats::memory_stats().map(|stats| stats.physical_mem)))
    };
    let started_at = Instant::now();
    let ((), peak) = monitor_work(work, None, update_peak).await?;
    record_value(bench, name, Unit::PerSecond, compute_rate(table.row_count, started_at));
    if let Some(peak) = peak {
        let metric = Metric::new(format!("{name}: memory"), Unit::Bytes).target(1.0 / 1.5);
        let results = [("record-layer", peak), ("Budget", DEFAULT_BUDGET_BYTES)];
        bench.record(
            metric,
            results.map(|(column, bytes)| Samples::one(column, bytes as f64)).into(),
        );
    }
    Ok(())
}

async fn measure_churn(bench: &mut Bench<'_>, table: Dataset) -> Result<()> {
    let (dir, mut sizes) = (bench.args.create_directory()?, Vec::new());
    let mut record_layer = RecordLayer::open(dir.path(), Settings::default()).await?;
    record_layer.0.load(table.iter()).await?;
    record_layer.compact().await?;
    record_value(bench, "Loaded", Unit::Bytes, DiskUsage::measure(dir.path())?.get_total_bytes());
    for _ in 0..20 {
        record_layer.update_all().await?;
        sizes.push(record_layer.0.database().stats().storage.disk_bytes);
    }
    for (name, sizes) in ["1 to 10", "11 to 20"].iter().zip(sizes.chunks(10)) {
        let peak = sizes.iter().copied().fold(0, u64::max) as f64;
        record_value(bench, &format!("Peak after rewrites {name} of every row"), Unit::Bytes, peak);
    }
    record_layer.0.delete_all(Person::all().limit(table.row_count as usize * 9 / 10)).await?;
    record_layer.compact().await?;
    record_value(
        bench,
        "After deleting 90% and `compact`",
        Unit::Bytes,
        DiskUsage::measure(dir.path())?.get_total_bytes(),
    );
    Ok(())
}
