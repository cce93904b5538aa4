//! The workloads on [`Person`](crate::dataset::Person), written once for every backend.

mod instance;
mod raw_syncs;
mod reads;
mod step;
mod table;
mod writes;

use std::path::Path;
use std::pin::Pin;

use anyhow::{Context, Result};

pub use self::instance::Instance;
use self::raw_syncs::RawSyncs;
pub use self::step::{Distribution, Step, Workload};
use self::table::Table;
use crate::Args;
use crate::backends::{BackendName, PersonTable, Settings, with_backend};
use crate::bench::{Bench, Sampler};
use crate::dataset::Dataset;
use crate::report::{RAW_SYNCS, Unit};
use crate::resources::cache_files;

pub type LocalFuture<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + 'a>>;

/// A [`Table`] of any backend.
trait AnyTable {
    fn take_sample<'a>(
        &'a mut self,
        step: &'a Step,
        args: &'a Args,
        sampler: Sampler,
    ) -> LocalFuture<'a, Vec<f64>>;

    fn verify_rows(&mut self) -> LocalFuture<'_, ()>;

    fn get_directory(&self) -> &Path;
}

impl<B: PersonTable> AnyTable for Table<B> {
    fn take_sample<'a>(
        &'a mut self,
        step: &'a Step,
        args: &'a Args,
        mut sampler: Sampler,
    ) -> LocalFuture<'a, Vec<f64>> {
        Box::pin(async move {
            if step.cold_operation_count.is_some() {
                self.instance.reopen_cold().await?;
                sampler.operation_count = step.cold_operation_count;
            }
            match step.workload {
                Workload::Get(distribution) => self.measure_gets(distribution, sampler).await,
                Workload::GetByEmail => self.measure_email_lookups(sampler).await,
                Workload::Page => self.measure_pages(sampler).await,
                Workload::Newest => self.measure_newest(sampler).await,
                Workload::FilteredCount => self.measure_filtered_counts(sampler).await,
                Workload::Scan => self.measure_scans(sampler).await,
                Workload::Reopen => self.measure_reopen().await,
                Workload::Load => self.measure_load(args).await,
                Workload::Overwrite => self.measure_overwrites(sampler).await,
                Workload::Update { writer_count, distribution } => {
                    self.measure_updates(writer_count, distribution, sampler).await
                }
                Workload::Mixed => self.measure_mixed(sampler).await,
                Workload::GetBesideWriter => self.measure_gets_beside_writer(sampler).await,
                Workload::Job => self.measure_jobs(sampler).await,
                Workload::Size => Ok(vec![self.instance.measure_disk()?.get_total_bytes()]),
                Workload::PeakDisk => self.report_peak_disk().await,
            }
        })
    }

    fn verify_rows(&mut self) -> LocalFuture<'_, ()> {
        Box::pin(Table::verify_rows(self))
    }

    fn get_directory(&self) -> &Path {
        self.instance.get_directory()
    }
}

/// Loads `dataset` once into each backend, runs `steps` in order, and verifies every row.
pub async fn run_steps(
    bench: &mut Bench<'_>,
    default_backends: &[BackendName],
    dataset: Dataset,
    budget_bytes: usize,
    steps: &[Step],
) -> Result<()> {
    if !steps.iter().any(|step| bench.is_selected(&step.metrics[0].name)) {
        return Ok(());
    }
    let (args, names) = (bench.args, bench.get_backends(default_backends));
    let settings = Settings { budget_bytes, row_bytes: dataset.get_row_bytes() };
    let (mut tables, mut titles) = (Vec::<Box<dyn AnyTable>>::new(), Vec::new());
    for name in names {
        let title = name.get_title();
        eprintln!("Loading {} rows into {title}", dataset.row_count);
        tables.push(with_backend!(name, |B| {
            Box::new(Table::<B>::create(args, dataset, settings).await.context(title)?)
        }));
        titles.push(title);
    }
    let mut raw_syncs = RawSyncs::new(&args.dir)?;
    for step in steps {
        if step.cold_operation_count.is_none() {
            tables.iter().try_for_each(|table| cache_files(table.get_directory()))?;
        }
        let sample = async |column: usize, sampler| match tables.get_mut(column) {
            Some(table) => table.take_sample(step, args, sampler).await,
            None => raw_syncs.take_sample(sampler, step.metrics.len()).await,
        };
        let mut columns = titles.clone();
        columns.extend(step.has_raw_syncs.then_some(RAW_SYNCS));
        bench.compare(&step.metrics, step.until, &columns, sample).await?;
    }
    for (table, title) in tables.iter_mut().zip(titles) {
        table.verify_rows().await.context(title)?;
    }
    let row_size = Unit::Bytes.format_value(settings.row_bytes as f64);
    let budget_mib = (budget_bytes as f64 / f64::from(1 << 20)).round();
    bench.end_table(format!("{} rows of {row_size}, {budget_mib} MiB budget", dataset.row_count));
    Ok(())
}
