//! Copying a whole database to another, on either engine.
//!
//! A pass makes the destination equal to the source, and writes only the batches that differ. So an
//! interrupted copy needs no stored position, and is correct even if the source has changed since.
//! One pass over a pinned snapshot is enough. A cluster has none, so passes repeat until one finds
//! no difference, which shows that the source did not change.

use std::ops::Range;

use kv_core::{CancellationToken, Mutations, Op};

use super::{OnProgress, Progress};
use crate::catalog::definition::Catalog;
use crate::catalog::directory;
use crate::error::{Result, error};
use crate::keyspace;
use crate::keyspace::StoreSubspace;
use crate::storage::batch_reader::BatchReader;
use crate::storage::range_scan::{RangeBatch, RangeScan};

/// All keys except the copy's in-progress key, and idempotency IDs, which are specific to an engine.
fn list_copied_ranges() -> [Range<Vec<u8>>; 3] {
    let in_progress_key = StoreSubspace::get_copy_in_progress_key();
    let after_in_progress_key = keyspace::get_key_after(&in_progress_key);
    [vec![]..vec![0xFC], vec![0xFD]..in_progress_key, after_in_progress_key..vec![0xFF]]
}

const MAX_PASSES: usize = 4;

/// A copy of one database to another, from [`Database::copy_to`](crate::Database::copy_to).
#[must_use = "a copy does nothing until `run` is awaited"]
pub struct DatabaseCopy<'a> {
    from: kv_core::Database,
    to: kv_core::Database,
    on_progress: Option<OnProgress<'a>>,
}

impl<'a> DatabaseCopy<'a> {
    pub(crate) fn new(from: &kv_core::Database, to: &kv_core::Database) -> Self {
        let with_batch_priority = |db: &kv_core::Database| {
            db.with_options(db.options().clone().priority(kv_core::Priority::Batch))
        };
        Self { from: with_batch_priority(from), to: with_batch_priority(to), on_progress: None }
    }

    /// Calls `callback` after each batch, with the number of keys so far in this pass.
    pub fn on_progress(self, callback: impl Fn(Progress<'_>) + Send + Sync + 'a) -> Self {
        Self { on_progress: Some(std::sync::Arc::new(callback)), ..self }
    }

    /// Stops the copy with `Cancelled` once `token` is. Running it again resumes it.
    pub fn cancel_on(self, token: CancellationToken) -> Self {
        Self { to: self.to.with_options(self.to.options().clone().cancel_on(token)), ..self }
    }

    /// Runs or resumes the copy, and returns the number of keys.
    pub async fn run(self) -> Result<u64> {
        let source = BatchReader::pin_if_supported(&self.from).await?;
        self.from
            .retry_read(|tx| async move {
                directory::check_copy_complete(
                    tx.get(&StoreSubspace::get_copy_in_progress_key()).await?,
                )
            })
            .await?;
        let destination = Destination::claim(&self.to).await?;
        for pass in 0..MAX_PASSES {
            let task = if pass == 0 { "copy" } else { "check the copy" };
            let (key_count, was_equal) = self.run_pass(&source, &destination, task).await?;
            if was_equal || source.get_snapshot().is_some() {
                return destination.finish().await.map(|()| key_count);
            }
        }
        Err(error!(
            Conflict,
            "the source keeps changing after {MAX_PASSES} passes: stop its writers, and run the copy again"
        ))
    }

    /// Returns the number of keys, and whether the destination already had them all.
    async fn run_pass(
        &self,
        source: &BatchReader,
        destination: &Destination<'_>,
        task: &str,
    ) -> Result<(u64, bool)> {
        let (mut key_count, mut was_equal) = (0, true);
        for keys in list_copied_ranges() {
            let mut scan = RangeScan::new(source, keys);
            while let Some(batch) = scan.read_next().await? {
                was_equal &= destination.write_batch(&batch).await?;
                key_count += batch.rows.len() as u64;
                if let Some(callback) = &self.on_progress {
                    callback(Progress { task, processed: key_count });
                }
            }
        }
        Ok((key_count, was_equal))
    }
}

/// A database that this run alone may overwrite, while its in-progress key holds `run_id`.
struct Destination<'a> {
    db: &'a kv_core::Database,
    run_id: [u8; 8],
}

impl<'a> Destination<'a> {
    async fn claim(db: &'a kv_core::Database) -> Result<Self> {
        let run_id = db.env().random().to_le_bytes();
        let claim = db.retry_write(|tx| async move {
            if tx.get(&StoreSubspace::get_copy_in_progress_key()).await?.is_none() {
                for keys in list_copied_ranges() {
                    if !tx.range(&keys.start, &keys.end).limit(1).fetch().await?.is_empty() {
                        return Err(error!(
                            AlreadyExists,
                            "the destination of the copy is not empty"
                        ));
                    }
                }
            }
            Ok(tx.set(&StoreSubspace::get_copy_in_progress_key(), &run_id)?)
        });
        claim.await.map(|()| Self { db, run_id })
    }

    async fn write<T, F: Future<Output = Result<T>>>(
        &self,
        body: impl Fn(kv_core::WriteTx) -> F + Sync,
    ) -> Result<T> {
        let body = &body;
        let attempts = self.db.retry_write(|tx| async move {
            if tx
                .get(&StoreSubspace::get_copy_in_progress_key())
                .await?
                .is_none_or(|run_id| *run_id != self.run_id)
            {
                return Err(error!(Locked, "another copy to the same destination has taken over"));
            }
            body(tx).await
        });
        attempts.await
    }

    /// Replaces the rows in the range of `batch`, and returns whether they were already equal.
    async fn write_batch(&self, batch: &RangeBatch) -> Result<bool> {
        let Range { start: begin, end } = &batch.keys;
        self.write(|tx| async move {
            let present =
                tx.snapshot().range(begin, end).limit(batch.rows.len() + 1).fetch().await?;
            if present == batch.rows {
                return Ok(true);
            }
            let mut out = Mutations::with_capacity(batch.rows.len(), batch.rows.byte_len());
            if !present.is_empty() {
                out.push(Op::ClearRange, begin, end);
            }
            batch.rows.iter().for_each(|(key, value)| out.push(Op::Set, key, value));
            Ok(tx.apply(&out).map(|()| false)?)
        })
        .await
    }

    /// Starts a new epoch in each store, since this engine's versions may be below the source's.
    async fn finish(&self) -> Result<()> {
        for stores in directory::list(self.db, usize::MAX).await?.chunks(20) {
            self.write(|tx| async move {
                let mut out = Mutations::default();
                for (name, subspace) in stores {
                    let (_, mut catalog) = Catalog::read(&tx, *subspace).await?;
                    catalog.epoch = catalog.epoch.checked_add(1).ok_or_else(|| {
                        error!(Overflow, "store {name:?} was copied 65,535 times")
                    })?;
                    catalog.save(*subspace, &mut out);
                }
                Ok(tx.apply(&out)?)
            })
            .await?;
        }
        self.write(|tx| async move { Ok(tx.clear(&StoreSubspace::get_copy_in_progress_key())?) })
            .await
    }
}

debug_as_name!(DatabaseCopy<'a>);
