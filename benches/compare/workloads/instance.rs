//! One backend's database in a temporary directory.

use std::path::Path;

use anyhow::Result;
use tempfile::TempDir;

use crate::Args;
use crate::backends::{Backend, Settings};
use crate::bench::Sampler;
use crate::clients::{Client, RunningClients};
use crate::resources::{DiskUsage, evict_files, wait_until_idle};

/// The cache of a B-tree during setup, which holds the complete table.
const SETUP_CACHE_BYTES: usize = 2 << 30;

pub struct Instance<B> {
    /// `None` only while reopening or in use by a [`Client`].
    /// Declared first, so that it closes before the files are deleted.
    client: Option<B>,
    directory: TempDir,
    pub settings: Settings,
}

impl<B: Backend> Instance<B> {
    pub async fn create(args: &Args, settings: Settings) -> Result<Self> {
        let directory = args.create_directory()?;
        Ok(Self { client: Some(B::open(directory.path(), settings).await?), directory, settings })
    }

    /// Creates a database and runs `populate`, untimed, with the rows to write in each transaction.
    ///
    /// An LSM tree gets its measured settings, since they determine its levels. A B-tree gets a
    /// large cache and no limit on rows, which saves minutes, and is then reopened.
    pub async fn set_up(
        args: &Args,
        settings: Settings,
        populate: impl AsyncFnOnce(&mut B, usize) -> Result<()>,
    ) -> Result<Self> {
        let (budget_bytes, batch_rows) = match B::IS_LSM {
            true => (settings.budget_bytes, settings.get_batch_rows()),
            false => (SETUP_CACHE_BYTES, usize::MAX),
        };
        let mut instance = Self::create(args, Settings { budget_bytes, ..settings }).await?;
        populate(instance.get_client(), batch_rows).await?;
        instance.settings = settings;
        if !B::IS_LSM {
            instance.reopen().await?;
        }
        Self::wait_for_background_work().await?;
        Ok(instance)
    }

    pub fn get_client(&mut self) -> &mut B {
        self.client.as_mut().expect("an error that loses the client ends the run")
    }

    pub fn get_directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn measure_disk(&self) -> Result<DiskUsage> {
        DiskUsage::measure(self.get_directory())
    }

    pub fn close(&mut self) {
        self.client = None;
    }

    pub async fn reopen(&mut self) -> Result<()> {
        self.close();
        self.client = Some(B::open(self.directory.path(), self.settings).await?);
        Ok(())
    }

    /// Reopens the database with none of its files in the page cache.
    pub async fn reopen_cold(&mut self) -> Result<()> {
        self.close();
        evict_files(self.get_directory())?;
        self.reopen().await
    }

    /// Runs `client_count` clients, and returns their rate, p99 and p99.9. `create_client` also gets
    /// an index. No other handle remains meanwhile, so a single client is the database's only one.
    pub async fn measure_clients<C: Client>(
        &mut self,
        client_count: usize,
        mut sampler: Sampler,
        create_client: impl Fn(B, usize) -> C,
        into_backend: impl FnOnce(C) -> B,
    ) -> Result<Vec<f64>> {
        let handles = vec![self.get_client().clone(); client_count];
        self.client = None;
        let clients =
            handles.into_iter().zip(0..).map(|(handle, index)| create_client(handle, index));
        let (rate, latencies, clients) =
            RunningClients::start(clients, &mut sampler).join().await?;
        self.client = clients.into_iter().next().map(into_backend);
        Self::wait_for_background_work().await?;
        let [p99, p999] = latencies.compute_percentiles();
        Ok(vec![rate, p99, p999])
    }

    pub async fn wait_for_background_work() -> Result<()> {
        if B::IS_LSM { wait_until_idle().await } else { Ok(()) }
    }
}
