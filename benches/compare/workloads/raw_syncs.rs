//! The upper bound for one writer: overwriting a page of a file, and syncing it.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;

use anyhow::Result;

use crate::bench::Sampler;

const PAGE: [u8; 4096] = [1; _];
const PAGE_COUNT: u64 = 1024;

pub struct RawSyncs {
    file: File,
    write_count: u64,
}

impl RawSyncs {
    pub fn new(directory: &Path) -> Result<Self> {
        let mut file = tempfile::tempfile_in(directory)?;
        (0..PAGE_COUNT).try_for_each(|_| file.write_all(&PAGE))?;
        file.sync_data()?;
        Ok(Self { file, write_count: 0 })
    }

    /// Returns the rate as the first of `metric_count` values, and no others.
    pub async fn take_sample(&mut self, sampler: Sampler, metric_count: usize) -> Result<Vec<f64>> {
        let sync_page = async |_: &mut _| {
            if self.write_count.is_multiple_of(PAGE_COUNT) {
                self.file.rewind()?;
            }
            self.write_count += 1;
            self.file.write_all(&PAGE)?;
            Ok(self.file.sync_data()?)
        };
        let mut values = vec![sampler.measure_rate(sync_page).await?];
        values.resize(metric_count, f64::NAN);
        Ok(values)
    }
}
