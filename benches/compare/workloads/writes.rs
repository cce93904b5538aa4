//! Workloads that write, and the disk use that they cause.

use std::time::Instant;

use anyhow::Result;
use fastrand::Rng;

use super::reads::{get_row, list_newest};
use super::table::{Model, Table};
use super::{Distribution, Instance};
use crate::Args;
use crate::backends::PersonTable;
use crate::bench::{Sampler, compute_rate};
use crate::clients::{Client, RunningClients};
use crate::latency::Latencies;
use crate::resources::{DiskUsage, get_written_bytes, monitor_work};

struct Updater<B> {
    client: B,
    model: Model,
    distribution: Distribution,
}

impl<B: PersonTable> Client for Updater<B> {
    const IS_BLOCKING: bool = B::IS_BLOCKING;

    async fn run_operation(&mut self, rng: &mut Rng) -> Result<()> {
        let number = self.distribution.choose_row(self.model.dataset, rng);
        self.model.update_row(&mut self.client, number).await
    }
}

impl<B: PersonTable> Table<B> {
    pub async fn measure_load(&mut self, args: &Args) -> Result<Vec<f64>> {
        let (dataset, settings) = (self.model.dataset, self.instance.settings);
        let mut instance = Instance::<B>::create(args, settings).await?;
        let rows = Vec::from_iter(dataset.iter());
        let started_at = Instant::now();
        instance.get_client().load(&rows, settings.get_batch_rows()).await?;
        let rate = compute_rate(dataset.row_count, started_at);
        get_row(instance.get_client(), dataset.row_count - 1).await?;
        Ok(vec![rate])
    }

    pub async fn measure_overwrites(&mut self, sampler: Sampler) -> Result<Vec<f64>> {
        let batch_rows = self.instance.settings.get_batch_rows();
        self.measure_commits(batch_rows, async |client, model| {
            let mut latencies = Latencies::default();
            let overwrite = async |rng: &mut Rng| {
                let (rows, started_at) = (model.create_overwrites(batch_rows, rng), Instant::now());
                client.overwrite(&rows).await?;
                latencies.push(started_at.elapsed());
                Ok(())
            };
            Ok((sampler.measure_rate(overwrite).await?, latencies))
        })
        .await
    }

    pub async fn measure_updates(
        &mut self,
        writer_count: usize,
        distribution: Distribution,
        mut sampler: Sampler,
    ) -> Result<Vec<f64>> {
        self.measure_commits(1, async |client, model| {
            let create_updater =
                |_| Updater { client: client.clone(), model: model.clone(), distribution };
            let writers =
                RunningClients::start((0..writer_count).map(create_updater), &mut sampler);
            writers.join().await.map(|(rate, latencies, _)| (rate, latencies))
        })
        .await
    }

    pub async fn measure_mixed(&mut self, sampler: Sampler) -> Result<Vec<f64>> {
        let (client, model) = (self.instance.get_client(), &self.model);
        let run_operation = async |rng: &mut Rng| {
            let number = model.dataset.choose_row(rng);
            match rng.u8(..100) {
                0..3 => model.update_row(client, number).await,
                3..23 => list_newest(client, model, number).await,
                _ => get_row(client, number).await,
            }
        };
        let rate = sampler.measure_rate(run_operation).await?;
        Instance::<B>::wait_for_background_work().await?;
        Ok(vec![rate])
    }

    pub async fn measure_gets_beside_writer(&mut self, mut sampler: Sampler) -> Result<Vec<f64>> {
        let (client, model) = (self.instance.get_client(), &self.model);
        let distribution = Distribution::Uniform;
        let updater = Updater { client: client.clone(), model: model.clone(), distribution };
        let writer = RunningClients::start([updater], &mut sampler);
        let mut latencies = Latencies::default();
        let get = async |rng: &mut Rng| {
            // One in eight is timed, which keeps the clock's cost out of the rate.
            let started_at = rng.u8(..).is_multiple_of(8).then(Instant::now);
            get_row(client, model.dataset.choose_row(rng)).await?;
            if let Some(started_at) = started_at {
                latencies.push(started_at.elapsed());
            }
            Ok(())
        };
        let rate = sampler.measure_rate(get).await?;
        let (writer_rate, ..) = writer.join().await?;
        Instance::<B>::wait_for_background_work().await?;
        let [p99, p999] = latencies.compute_percentiles();
        Ok(vec![rate, p99, p999, writer_rate])
    }

    pub async fn measure_jobs(&mut self, sampler: Sampler) -> Result<Vec<f64>> {
        let (client, model) = (self.instance.get_client(), &self.model);
        let rate = sampler.measure_rate(async |_| model.update_all(client).await).await?;
        Instance::<B>::wait_for_background_work().await?;
        Ok(vec![rate * model.dataset.row_count as f64])
    }

    /// Returns the peak sizes of the data and of the log, and the former over the compacted size.
    pub async fn report_peak_disk(&mut self) -> Result<Vec<f64>> {
        let Some(peak) = self.peak_disk_usage.take() else { return Ok(vec![f64::NAN; 3]) };
        let compacted_bytes = match self.instance.get_client().compact().await? {
            true => {
                Instance::<B>::wait_for_background_work().await?;
                self.instance.measure_disk()?.data_bytes as f64
            }
            false => f64::NAN,
        };
        let log_bytes = if peak.log_bytes > 0 { peak.log_bytes as f64 } else { f64::NAN };
        Ok(vec![peak.data_bytes as f64, log_bytes, peak.data_bytes as f64 / compacted_bytes])
    }

    /// Returns the rows per second, the write amplification and the commit p99 and p99.9.
    /// `run_commits` returns its commits per second and their latencies.
    async fn measure_commits(
        &mut self,
        rows_per_commit: usize,
        run_commits: impl AsyncFnOnce(&mut B, &Model) -> Result<(f64, Latencies)>,
    ) -> Result<Vec<f64>> {
        let directory = self.instance.get_directory().to_owned();
        let update_peak =
            move |peak: DiskUsage| Ok(peak.merge_peaks(DiskUsage::measure(&directory)?));
        let work = async {
            let initial_bytes = get_written_bytes()?;
            let (rate, latencies) = run_commits(self.instance.get_client(), &self.model).await?;
            let written_bytes = get_written_bytes()? - initial_bytes;
            Instance::<B>::wait_for_background_work().await?;
            Ok((rate, latencies, written_bytes))
        };
        let ((rate, latencies, written_bytes), peak) =
            monitor_work(work, self.peak_disk_usage.unwrap_or_default(), update_peak).await?;
        self.peak_disk_usage = Some(peak);
        let commit_bytes = rows_per_commit * self.model.dataset.get_row_bytes();
        let amplification = written_bytes / (latencies.get_count() as f64 * commit_bytes as f64);
        let [p99, p999] = latencies.compute_percentiles();
        Ok(vec![rate * rows_per_commit as f64, amplification, p99, p999])
    }
}
