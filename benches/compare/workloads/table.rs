//! A loaded table, and the model that its results are checked against.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::Instance;
use crate::Args;
use crate::backends::{PersonTable, Settings};
use crate::dataset::{self, Dataset, Person, RowVersion};
use crate::resources::DiskUsage;

/// The expected version of every row.
#[derive(Clone)]
pub struct Model {
    pub dataset: Dataset,
    /// The fields of a [`RowVersion`], by row number.
    versions: Arc<[[AtomicU32; 2]]>,
}

impl Model {
    fn new(dataset: Dataset) -> Self {
        Self { dataset, versions: (0..dataset.row_count).map(|_| Default::default()).collect() }
    }

    pub fn get_version(&self, number: u64) -> RowVersion {
        let [write_count, overwrite_count] =
            self.versions[number as usize].each_ref().map(|count| count.load(Relaxed));
        RowVersion { write_count, overwrite_count }
    }

    pub async fn update_row(&self, client: &mut impl PersonTable, number: u64) -> Result<()> {
        self.versions[number as usize][0].fetch_add(1, Relaxed);
        client.update(dataset::create_id(number)).await
    }

    pub async fn update_all(&self, client: &mut impl PersonTable) -> Result<()> {
        for [write_count, _] in &*self.versions {
            write_count.fetch_add(1, Relaxed);
        }
        client.update_all().await
    }

    /// Returns new versions of `count` random rows, which the caller must store in this order.
    pub fn create_overwrites(&self, count: usize, rng: &mut Rng) -> Vec<Person> {
        let create_overwrite = |_| {
            let number = self.dataset.choose_row(rng);
            for counter in &self.versions[number as usize] {
                counter.fetch_add(1, Relaxed);
            }
            self.dataset.create_version(number, self.get_version(number))
        };
        (0..count).map(create_overwrite).collect()
    }
}

pub struct Table<B> {
    pub instance: Instance<B>,
    pub model: Model,
    /// The maximum during sustained writes, once there have been any.
    pub peak_disk_usage: Option<DiskUsage>,
}

impl<B: PersonTable> Table<B> {
    /// Loads `dataset` in random key order, and overwrites half as many random rows.
    pub async fn create(args: &Args, dataset: Dataset, settings: Settings) -> Result<Self> {
        let model = Model::new(dataset);
        let populate = async |client: &mut B, batch_rows: usize| {
            client.load(&Vec::from_iter(dataset.iter()), batch_rows).await?;
            let count = dataset.row_count as usize / 2;
            let mut rows = model.create_overwrites(count, &mut Rng::with_seed(u64::MAX));
            if !B::IS_LSM {
                // A transaction over every page would double the file of a copy-on-write tree.
                rows.sort_by_key(|row| row.id);
            }
            for batch in rows.chunks(batch_rows.min(count.div_ceil(8))) {
                client.overwrite(batch).await?;
            }
            Ok(())
        };
        let instance = Instance::set_up(args, settings, populate).await?;
        Ok(Self { instance, model, peak_disk_usage: None })
    }

    /// Checks every field of every row, so that a lost or repeated write fails the run.
    pub async fn verify_rows(&mut self) -> Result<()> {
        let Model { dataset, .. } = self.model;
        let (mut row_count, mut wrong_row) = (0, None);
        let check_row = |person: Person| {
            let number = person.get_row_number();
            if person != dataset.create_version(number, self.model.get_version(number)) {
                wrong_row = Some(number);
            }
            row_count += 1;
        };
        self.instance.get_client().scan(check_row).await?;
        ensure!(wrong_row.is_none(), "row {wrong_row:?} differs from its last write");
        ensure!(row_count == dataset.row_count, "found {row_count} of {} rows", dataset.row_count);
        Ok(())
    }
}
