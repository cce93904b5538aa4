//! record-layer beside SQLite alone, for workloads that need their own record types.

use std::fmt::Debug;
use std::time::Instant;

use anyhow::{Result, ensure};
use fastrand::Rng;
use record_layer::StoreBuilder;
use record_layer::prelude::*;
use rusqlite::Connection;
use tempfile::TempDir;

use crate::Args;
use crate::backends::{BATCH_ROWS, BackendName, Settings, sqlite};
use crate::bench::{Bench, Sampler, Until, compute_rate};
use crate::report::{Metric, Samples};
use crate::resources::{cache_files, wait_until_idle};

pub const COMPARED_BACKENDS: [&str; 2] =
    [BackendName::RecordLayer.get_title(), BackendName::Sqlite.get_title()];

/// A new database of record-layer's, and the directory that it is in.
pub async fn create_database(args: &Args) -> Result<(TempDir, Database)> {
    let dir = args.create_directory()?;
    let db = Database::open(dir.path()).await?;
    Ok((dir, db))
}

/// A store of one type, and SQLite tables for the same data.
pub struct SqliteComparison {
    pub store: Store,
    pub sqlite: Connection,
    directories: [TempDir; 2],
}

impl SqliteComparison {
    pub async fn new<T: Record>(bench: &Bench<'_>, schema: &str) -> Result<Self> {
        Self::with_types(bench, |store| store.with::<T>(), schema).await
    }

    pub async fn with_types(
        bench: &Bench<'_>,
        declare: fn(StoreBuilder<'_>) -> StoreBuilder<'_>,
        schema: &str,
    ) -> Result<Self> {
        let ((store_directory, db), sqlite_directory) =
            (create_database(bench.args).await?, bench.args.create_directory()?);
        let (store, sqlite) = (
            declare(db.store("bench")).open().await?,
            sqlite::connect(sqlite_directory.path(), Settings::default())?,
        );
        sqlite.execute_batch(schema)?;
        Ok(Self { store, sqlite, directories: [store_directory, sqlite_directory] })
    }

    /// Loads both, once, with no `compact`. `insert` stores one record in SQLite.
    pub async fn load<T: Record + Sync>(
        &self,
        bench: &mut Bench<'_>,
        name: &str,
        records: &[T],
        insert: impl Fn(&Connection, &T) -> Result<()>,
    ) -> Result<()> {
        let started_at = Instant::now();
        let rows = self.store.bulk().chunk_records(BATCH_ROWS).load::<T>(records).await?;
        let record_layer_rate = compute_rate(rows, started_at);
        wait_until_idle().await?;
        let started_at = Instant::now();
        for chunk in records.chunks(BATCH_ROWS) {
            let tx = self.sqlite.unchecked_transaction()?;
            chunk.iter().try_for_each(|record| insert(&tx, record))?;
            tx.commit()?;
        }
        let rates =
            COMPARED_BACKENDS.into_iter().zip([record_layer_rate, compute_rate(rows, started_at)]);
        bench.record(
            Metric::rate(name),
            rates.map(|(column, rate)| Samples::one(column, rate)).collect(),
        );
        self.sqlite.execute_batch("ANALYZE")?;
        sqlite::checkpoint(&self.sqlite)?;
        self.directories.iter().try_for_each(|directory| cache_files(directory.path()))
    }

    /// The rate of a read. Both sides get the same arguments, and must give the same results.
    pub async fn compare_reads<A, T: PartialEq + Debug>(
        &self,
        bench: &mut Bench<'_>,
        name: &str,
        argument: impl Fn(&mut Rng) -> A,
        read_store: impl AsyncFn(&ReadTx, &A) -> record_layer::Result<T>,
        read_sqlite: impl Fn(&Connection, &A) -> Result<T>,
    ) -> Result<()> {
        let read_once = async |column: usize, argument: &A| match column {
            0 => Ok(self.store.read(async |tx| read_store(tx, argument).await).await?),
            _ => read_sqlite(&self.sqlite, argument),
        };
        if !bench.is_selected(name) {
            return Ok(());
        }
        let started_at = Instant::now();
        for seed in (0..20).take_while(|_| started_at.elapsed().as_secs() < 1) {
            let argument = argument(&mut Rng::with_seed(seed));
            let results = (read_once(0, &argument).await?, read_once(1, &argument).await?);
            ensure!(results.0 == results.1, "{name}: the results differ: {results:?}");
        }
        let sample = async |column, sampler: Sampler| {
            let read = async |rng: &mut Rng| read_once(column, &argument(rng)).await;
            Ok(vec![sampler.measure_rate(read).await?])
        };
        let columns = &COMPARED_BACKENDS[..1 + usize::from(
            bench.get_backends(&BackendName::ALL).contains(&BackendName::Sqlite),
        )];
        bench.compare(&[Metric::rate(name)], Until::Time, columns, sample).await
    }
}
