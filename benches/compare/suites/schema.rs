//! What a changed type costs: reading older rows, and building an index.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Result, ensure};
use fastrand::Rng;
use record_layer::prelude::*;
use rusqlite::params;

use super::sqlite_comparison::{COMPARED_BACKENDS, SqliteComparison};
use crate::backends::sqlite::{execute, select_number};
use crate::bench::{Bench, Sampler, Until, compute_rate};
use crate::dataset::{self, Dataset, Person};
use crate::latency::Latencies;
use crate::report::{Metric, Unit};
use crate::resources::wait_until_idle;

#[record(name = "Member")]
struct First {
    #[key]
    id: u64,
    email: String,
    city: String,
    age: u32,
    text: String,
}

/// Reordered, widened and added to, so that no shortcut applies to the older rows.
#[record(name = "Member")]
#[derive(Debug, PartialEq)]
struct Changed {
    #[key]
    id: u64,
    #[field(default = 5)]
    credit: i64,
    age: u64,
    city: String,
    email: String,
    text: String,
}

#[record(name = "Member", index(city, age))]
struct Indexed {
    #[key]
    id: u64,
    email: String,
    city: String,
    age: u32,
    text: String,
}

fn convert_to_first(Person { id, email, city, age, text, .. }: Person) -> First {
    First { id, email, city, age, text }
}

fn convert_to_changed(Person { id, email, city, age, text, .. }: Person) -> Changed {
    Changed { id, credit: 5, age: age.into(), city, email, text }
}

pub async fn run(bench: &mut Bench<'_>) -> Result<()> {
    for rows in bench.get_row_counts(&[1_000_000]) {
        let table = Dataset::new(rows);
        compare_index_builds(bench, table).await?;
        bench.end_table(format!("Adding an index, {rows} rows"));
        compare_older_rows(bench, table).await?;
        bench.end_table(format!("Rows of an older version, {rows} rows"));
    }
    Ok(())
}

async fn compare_older_rows(bench: &mut Bench<'_>, table: Dataset) -> Result<()> {
    let older = SqliteComparison::new::<First>(bench, "").await?;
    older.store.load(table.iter().map(convert_to_first)).await?;
    let current = SqliteComparison::new::<Changed>(bench, "").await?;
    current.store.load(table.iter().map(convert_to_changed)).await?;
    let reopened = older.store.database().store("bench").with::<Changed>().open().await?;
    let stores = [reopened, current.store.clone()];
    wait_until_idle().await?;
    for store in &stores {
        let found = store.read(async |tx| tx.get::<Changed>(dataset::create_id(7)).await).await?;
        ensure!(
            found == Some(convert_to_changed(table.create_row(7))),
            "a row reads wrongly: {found:?}"
        );
    }
    let columns = ["Older rows", "Current rows"];
    let get = async |column: usize, sampler: Sampler| {
        let get = async |rng: &mut Rng| {
            let id = dataset::create_id(table.choose_row(rng));
            Ok(stores[column].read(async |tx| tx.get::<Changed>(id).await).await?)
        };
        Ok(vec![sampler.measure_rate(get).await?])
    };
    bench.compare(&[Metric::rate("Get by key").target(0.5)], Until::Time, &columns, get).await?;
    let scan = async |column: usize, _| {
        let (started_at, mut rows) = (Instant::now(), stores[column].scan(Changed::all()));
        while rows.try_next().await?.is_some() {}
        Ok(vec![compute_rate(table.row_count, started_at)])
    };
    bench.compare(&[Metric::rate("Full scan").target(0.5)], Until::Done, &columns, scan).await
}

async fn compare_index_builds(bench: &mut Bench<'_>, table: Dataset) -> Result<()> {
    let schema = "CREATE TABLE members (id INTEGER PRIMARY KEY, email, city, age, text)";
    let pair = SqliteComparison::new::<First>(bench, schema).await?;
    let members: Vec<_> = table.iter().map(convert_to_first).collect();
    pair.load(bench, "Load without indexes", &members, |sqlite, member| {
        let values = params![member.id as i64, member.email, member.city, member.age, member.text];
        execute(sqlite, "INSERT INTO members VALUES (?, ?, ?, ?, ?)", values)
    })
    .await?;
    let store = pair.store.database().store("bench").with::<Indexed>().open().await?;
    let drop_index = async || {
        store.drop_index("Member", "by_city_age").await?;
        wait_until_idle().await
    };
    let build_index = async || {
        let started_at = Instant::now();
        store.restore_index("Member", "by_city_age").await?;
        let elapsed = started_at.elapsed();
        let entries = store.snapshot().await?.count(Indexed::by_city_age()).await?;
        ensure!(entries == table.row_count, "the index has {entries} entries");
        Ok(elapsed.as_secs_f64())
    };

    let sample = async |column, _| {
        if column == 0 {
            drop_index().await?;
            let seconds = build_index().await?;
            wait_until_idle().await?;
            return Ok(vec![seconds]);
        }
        pair.sqlite.execute_batch("DROP INDEX IF EXISTS by_city_age")?;
        let started_at = Instant::now();
        pair.sqlite.execute_batch("CREATE INDEX by_city_age ON members (city, age)")?;
        let elapsed = started_at.elapsed();
        let count = "SELECT count(*) FROM members INDEXED BY by_city_age";
        ensure!(select_number(&pair.sqlite, count, [])? == table.row_count);
        Ok(vec![elapsed.as_secs_f64()])
    };
    let metric = Metric::new("Build an index", Unit::Seconds).target(0.5);
    bench.compare(&[metric], Until::Done, &COMPARED_BACKENDS, sample).await?;

    let sample = async |_, sampler: Sampler| {
        drop_index().await?;
        let built = Arc::new(AtomicBool::new(false));
        let writer = tokio::spawn(run_writer(store.clone(), table, sampler.rng, built.clone()));
        let seconds = build_index().await;
        built.store(true, Ordering::Relaxed);
        Ok(vec![seconds?, writer.await??])
    };
    let metrics = ["Build beside a busy writer", "That writer's p99"]
        .map(|name| Metric::new(name, Unit::Seconds));
    bench.compare(&metrics, Until::Done, &COMPARED_BACKENDS[..1], sample).await
}

/// Updates the indexed field of random rows until told to stop, and returns the 99th percentile.
async fn run_writer(
    store: Store,
    table: Dataset,
    mut rng: Rng,
    stop: Arc<AtomicBool>,
) -> Result<f64> {
    let mut latencies = Latencies::default();
    while !stop.load(Ordering::Relaxed) {
        let (id, started_at) = (dataset::create_id(table.choose_row(&mut rng)), Instant::now());
        store.write(async |tx| tx.update::<Indexed>(id, |member| member.age += 1).await).await?;
        latencies.push(started_at.elapsed());
    }
    Ok(latencies.compute_percentiles()[0])
}
