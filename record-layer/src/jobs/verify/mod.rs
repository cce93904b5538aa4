//! Checking indexes against records and back.
//!
//! Each check compares what one transaction sees, so writers cause no false positives. A count or a
//! sum depends on more records than one transaction reads. It is computed at a pinned snapshot
//! where the engine has those, and otherwise compared with a second copy that is built online. Text
//! and `each` indexes are checked in the same two ways, to avoid reading a record once for each of
//! its entries.

mod check;
mod copy;
pub(crate) mod repair;
pub(crate) mod report;

use kv_core::Atomic;

use self::check::{
    BatchCheck, Pass, Sums, check_batch, describe_dangling_entry, is_checked, is_multikey,
};
use self::copy::{build_copy, has_index, remove_copy};
use self::report::Verification;
use super::{JobContext, JobOptions};
use crate::error::Result;
use crate::keyspace;
use crate::metadata::index::Index;
use crate::metadata::table::Table;
use crate::storage::range_scan::RangeScan;
use crate::store::StoreContext;
use crate::store::reader::LongReader;

/// The bytes of a range read do not bound the records behind its keys, so batches have few rows.
const MAX_BATCH_SIZE: usize = 500;

struct Verifier<'a> {
    job: JobContext<'a>,
    reader: LongReader,
    report: Verification,
}

pub(crate) async fn verify(
    store: &StoreContext,
    job_options: &JobOptions<'_>,
) -> Result<Verification> {
    let job = JobContext::new(store, job_options, "verify".into());
    let reader = LongReader::pin_if_supported(&job.store).await?;
    let schema = reader.get_schema().await?;
    // A partial result would pass for a complete one.
    schema.tables.iter().try_for_each(|table| table.definition.check_supported())?;
    let mut verifier = Verifier { job, reader, report: Verification::default() };
    for table in &schema.tables {
        for index in table.indexes.iter().filter(|index| !index.definition.has_current_analysis()) {
            tracing::warn!(%index, "the index has another text analysis, and is not verified");
        }
        let mut sums = Sums::new();
        verifier.run_pass(Pass::Records(table.definition.id), &table.prefix, &mut sums).await?;
        for index in table.indexes.iter().filter(|index| is_checked(index)).collect::<Vec<_>>() {
            let id = index.definition.id;
            // No copy can be built over a record that is unreadable, and already reported.
            let can_copy =
                verifier.report.unreadable.iter().all(|(id, _)| *id != table.definition.id);
            match (
                verifier.reader.is_snapshot(),
                index.get_maintainer().is_additive(),
                is_multikey(index),
            ) {
                (true, true, _) => verifier.compare_sums(table, index, &sums).await?,
                (true, _, true) if verifier.has_only_expected(index, &sums).await? => {}
                (false, true, _) | (false, _, true) if can_copy => {
                    verifier.compare_with_copy(store, index).await?
                }
                (_, true, _) => {}
                _ => verifier.run_pass(Pass::Entries(id), &index.prefix, &mut Sums::new()).await?,
            }
        }
    }
    Ok(verifier.report)
}

impl Verifier<'_> {
    async fn run_pass(&mut self, pass: Pass<'_>, prefix: &[u8], sums: &mut Sums) -> Result<()> {
        let reader = &self.reader;
        let mut scan = RangeScan::over_prefix(&reader.raw, prefix)
            .with_max_batch_size(self.job.get_max_batch_size().min(MAX_BATCH_SIZE));
        let check = |tx, batch| async move {
            check_batch(&reader.create_context(tx).await?, pass, &batch).await
        };
        while let Some(BatchCheck { report, partial_sums }) = scan.process_next(check).await? {
            // A read at a pinned snapshot does not observe the cancellation token.
            self.job.check_cancelled()?;
            for (key, partial_sum) in partial_sums.iter().filter(|_| reader.is_snapshot()) {
                let sum = Atomic::Add.apply(sums.get(key).map(Vec::as_slice), partial_sum);
                sums.insert(key.to_vec(), sum.unwrap_or_default());
            }
            self.job.advance(report.records + report.entries).await;
            self.report.merge(report);
        }
        Ok(())
    }

    async fn compare_with_copy(&mut self, store: &StoreContext, index: &Index) -> Result<()> {
        let (is_additive, index) = (index.get_maintainer().is_additive(), index.definition.id);
        let before = self.report.clone();
        // Verifiers share a copy. One that finds it removed by another has to start again.
        while has_index(store, index).await? {
            self.report = before.clone();
            let copy = build_copy(store, index, &self.job.job_options).await?;
            // The pass over the records has found any missing entry, but no missing total.
            for (from, to) in
                [(index, copy), (copy, index)].into_iter().take(1 + usize::from(is_additive))
            {
                let prefix = store.get_subspace().get_data_prefix(from);
                self.run_pass(Pass::Copy { index, from, to }, &prefix, &mut Sums::new()).await?;
            }
            if remove_copy(store, copy).await? {
                break;
            }
        }
        Ok(())
    }

    /// Whether an index that lacks none of its entries has no others either, judged by their count.
    async fn has_only_expected(&mut self, index: &Index, sums: &Sums) -> Result<bool> {
        let before = self.report.entries;
        self.run_pass(Pass::Count(index.definition.id), &index.prefix, &mut Sums::new()).await?;
        let expected = sums.get(&index.prefix).map_or(&[0; 8][..], Vec::as_slice);
        let agrees = (self.report.entries - before).to_le_bytes() == expected
            && !self.report.corrupt_indexes.contains(&index.definition.id);
        if !agrees {
            self.report.entries = before;
        }
        Ok(agrees)
    }

    async fn compare_sums(&mut self, table: &Table, index: &Index, sums: &Sums) -> Result<()> {
        self.run_pass(Pass::Totals(index.definition.id, sums), &index.prefix, &mut Sums::new())
            .await?;
        let tx =
            self.reader.raw.get_snapshot().expect("sums are computed only at a pinned snapshot");
        for (key, _) in sums.range(index.prefix.clone()..keyspace::get_range_end(&index.prefix)) {
            if tx.get(key).await?.is_none() {
                self.report.add_problem(
                    table,
                    Some(index),
                    describe_dangling_entry(index, &key[index.prefix.len()..]),
                );
            }
        }
        Ok(())
    }
}
