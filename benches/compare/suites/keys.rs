//! Other ways to lay out and reach records: string and compound keys, tenants, pages and deletes.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use record_layer::prelude::*;
use rusqlite::{Connection, Row, params};

use super::sqlite_comparison::{COMPARED_BACKENDS, SqliteComparison};
use crate::backends::sqlite::{checkpoint, execute, select};
use crate::backends::{BATCH_ROWS, Backend, PersonTable, RecordLayer, Settings, Sqlite};
use crate::bench::{Bench, Sampler, Until, compute_rate};
use crate::dataset::{self, Dataset, Person};
use crate::report::{Metric, Samples};
use crate::resources::wait_until_idle;
use crate::text;

#[record]
#[derive(Debug, PartialEq)]
struct Account {
    #[key]
    email: String,
    text: String,
}

#[record]
#[derive(Debug, PartialEq)]
struct Visit {
    #[key]
    city: String,
    #[key]
    id: i64,
    text: String,
}

const VISITS: &str = "CREATE TABLE visits (city, id, text, PRIMARY KEY (city, id)) WITHOUT ROWID";
const GET_VISIT: &str = "SELECT * FROM visits WHERE city = ? AND id = ?";

fn decode_visit(row: &Row<'_>) -> rusqlite::Result<Visit> {
    row.try_into().map(|(city, id, text)| Visit { city, id, text })
}

fn insert_visit(sqlite: &Connection, Visit { city, id, text }: &Visit) -> Result<()> {
    execute(sqlite, "INSERT INTO visits VALUES (?, ?, ?)", params![city, id, text])
}

pub async fn run(bench: &mut Bench<'_>) -> Result<()> {
    for rows in bench.get_row_counts(&[200_000]) {
        let table = Dataset::new(rows);
        compare_string_keys(bench, table).await?;
        compare_compound_keys(bench, table).await?;
        compare_tenants(bench).await?;
        compare_bulk_delete(bench, table).await?;
        bench.end_table(format!("Keys, tenants, pages and deletes, {rows} rows"));
    }
    Ok(())
}

async fn compare_string_keys(bench: &mut Bench<'_>, table: Dataset) -> Result<()> {
    let schema = "CREATE TABLE accounts (email PRIMARY KEY, text) WITHOUT ROWID";
    let pair = SqliteComparison::new::<Account>(bench, schema).await?;
    let accounts: Vec<_> =
        table.iter().map(|Person { email, text, .. }| Account { email, text }).collect();
    pair.load(bench, "Load, string key", &accounts, |sqlite, Account { email, text }| {
        execute(sqlite, "INSERT INTO accounts VALUES (?, ?)", [email, text])
    })
    .await?;
    let account = |row: &Row<'_>| row.try_into().map(|(email, text)| Account { email, text });
    let sql = "SELECT * FROM accounts WHERE email = ?";
    pair.compare_reads(
        bench,
        "Get, string key",
        |rng| dataset::create_email(table.choose_row(rng)),
        async |tx, email| tx.get::<Account>(email).await,
        |sqlite, email| Ok(select(sqlite, sql, [email], account)?.pop()),
    )
    .await
}

async fn compare_compound_keys(bench: &mut Bench<'_>, table: Dataset) -> Result<()> {
    let pair = SqliteComparison::new::<Visit>(bench, VISITS).await?;
    let visits =
        table.iter().map(|Person { city, id, text, .. }| Visit { city, id: id as _, text });
    pair.load(bench, "Load, compound key", &visits.collect::<Vec<_>>(), insert_visit).await?;
    let key = |rng: &mut Rng| {
        let number = table.choose_row(rng);
        (dataset::create_city(number % table.get_city_count()), dataset::create_id(number) as i64)
    };
    pair.compare_reads(
        bench,
        "Get, compound key",
        key,
        async |tx, (city, id)| tx.get::<Visit>((city, *id)).await,
        |sqlite, (city, id)| Ok(select(sqlite, GET_VISIT, params![city, id], decode_visit)?.pop()),
    )
    .await?;

    let skipped = table.row_count as usize * 9 / 10;
    let (mut cursor, mut last) = (None, None);
    for _ in 0..skipped / 100 {
        let page = pair.store.read(async |tx| tx.page(Visit::all(), 100, cursor.as_ref()).await);
        let Page { mut items, next, .. } = page.await?;
        (cursor, last) = (next, items.pop());
    }
    let Visit { city, id, .. } = last.context("a page is empty")?;
    let sql = "SELECT * FROM visits WHERE (city, id) > (?, ?) ORDER BY city, id LIMIT 50";
    pair.compare_reads(
        bench,
        "A page of 50, 90% deep",
        |_| (),
        async |tx, ()| Ok(tx.page(Visit::all(), 50, cursor.as_ref()).await?.items),
        |sqlite, ()| select(sqlite, sql, params![city, id], decode_visit),
    )
    .await
}

/// SQLite's tenants share a table, with the tenant as the first column of its key.
async fn compare_tenants(bench: &mut Bench<'_>) -> Result<()> {
    const TENANTS: usize = 10_000;
    let pair = SqliteComparison::new::<Visit>(bench, VISITS).await?;
    let visits: Vec<_> = (0..TENANTS as u64)
        .map(|tenant| Visit {
            city: dataset::create_city(tenant),
            id: 1,
            text: text::create_word(tenant),
        })
        .collect();
    let (mut stores, started_at) = (Vec::new(), Instant::now());
    for visit in &visits {
        stores.push(pair.store.database().store(&visit.city).with::<Visit>().open().await?);
    }
    let created = Samples::one(COMPARED_BACKENDS[0], compute_rate(TENANTS as u64, started_at));
    bench.record(Metric::rate("Create 10,000 stores"), vec![created]);
    for (store, visit) in stores.iter().zip(&visits) {
        store.write(async |tx| tx.insert(visit).await).await?;
        insert_visit(&pair.sqlite, visit)?;
    }
    let sample = async |column, sampler: Sampler| {
        let get = async |rng: &mut Rng| {
            let tenant = rng.usize(..TENANTS);
            let expected @ Visit { city, .. } = &visits[tenant];
            let found = match column {
                0 => stores[tenant].read(async |tx| tx.get::<Visit>((city, 1)).await).await?,
                _ => select(&pair.sqlite, GET_VISIT, params![city, 1], decode_visit)?.pop(),
            };
            ensure!(found.as_ref() == Some(expected), "{city} has {found:?}");
            Ok(())
        };
        Ok(vec![sampler.measure_rate(get).await?])
    };
    bench
        .compare(&[Metric::rate("Get from 10,000 stores")], Until::Time, &COMPARED_BACKENDS, sample)
        .await
}

/// SQLite does it in one transaction, which is its fastest way. A single delete is too short to
/// cause compactions, so its time includes `compact` and SQLite's checkpoint.
async fn compare_bulk_delete(bench: &mut Bench<'_>, table: Dataset) -> Result<()> {
    let (rows, half, args) = (table.iter().collect::<Vec<_>>(), table.row_count / 2, bench.args);
    let sample = async |column, _| {
        let dir = args.create_directory()?;
        let (started_at, deleted);
        if column == 0 {
            let mut record_layer = load_table::<RecordLayer>(dir.path(), &rows).await?;
            started_at = Instant::now();
            deleted = record_layer
                .0
                .delete_all(Person::by_seen().range(..dataset::create_seen(half)))
                .await?;
            record_layer.compact().await?;
        } else {
            let sqlite = load_table::<Sqlite>(dir.path(), &rows).await?;
            checkpoint(&sqlite.writer.lock())?;
            started_at = Instant::now();
            let sql = "DELETE FROM people WHERE seen < ?";
            deleted =
                sqlite.writer.lock().execute(sql, [dataset::create_seen(half) as i64])? as u64;
            checkpoint(&sqlite.writer.lock())?;
        }
        ensure!(deleted == half, "{deleted} rows were deleted");
        Ok(vec![compute_rate(half, started_at)])
    };
    bench
        .compare(
            &[Metric::rate("Delete half, by index").target(2.0)],
            Until::Done,
            &COMPARED_BACKENDS,
            sample,
        )
        .await
}

async fn load_table<B: PersonTable>(directory: &std::path::Path, rows: &[Person]) -> Result<B> {
    let mut client = B::open(directory, Settings::default()).await?;
    client.load(rows, if B::IS_LSM { BATCH_ROWS } else { rows.len() }).await?;
    wait_until_idle().await.map(|()| client)
}
