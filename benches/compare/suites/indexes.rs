//! Totals, text, covering indexes, ranks and intersections, and writers that must not collide.

use std::time::Instant;

use anyhow::{Result, ensure};
use fastrand::Rng;
use record_layer::Stats;
use record_layer::prelude::*;
use rusqlite::{Row, params};
use tokio::task::JoinSet;

use super::sqlite_comparison::{SqliteComparison, create_database};
use crate::backends::BackendName;
use crate::backends::sqlite::{execute, select, select_number};
use crate::bench::{Bench, Sampler, Until, compute_rate};
use crate::dataset::{self, AGES, Dataset, Person};
use crate::report::{Metric, Unit};
use crate::text;

#[record(index(city, age, covering(email)), count(by(city)))]
#[derive(Debug, PartialEq)]
struct Player {
    #[key]
    id: i64,
    email: String,
    #[index]
    city: String,
    age: u32,
    #[index]
    active: bool,
    #[index(rank)]
    score: i64,
    #[index(text)]
    text: String,
}

/// Triggers keep the totals and the words, so that SQLite does not count or search by scanning.
const SCHEMA: &str = "
    CREATE TABLE players (id INTEGER PRIMARY KEY, email, city, age, active, score, text);
    CREATE INDEX by_city_age ON players (city, age, id, email);
    CREATE INDEX by_city ON players (city);
    CREATE INDEX by_active ON players (active);
    CREATE INDEX by_score ON players (score);
    CREATE TABLE totals (city PRIMARY KEY, players) WITHOUT ROWID;
    CREATE VIRTUAL TABLE words USING fts5 (text, content = '', detail = none, columnsize = 0);
    CREATE TRIGGER added AFTER INSERT ON players BEGIN
        INSERT INTO totals VALUES (new.city, 1) ON CONFLICT DO UPDATE SET players = players + 1;
        INSERT INTO words (rowid, text) VALUES (new.id, new.text);
    END;";

impl From<Person> for Player {
    fn from(Person { id, email, city, age, text, .. }: Person) -> Self {
        let (active, score) = (id.is_multiple_of(2), (dataset::create_id(id) >> 16) as i64);
        Self { id: id as i64, email, city, age, active, score, text }
    }
}

fn decode_player(row: &Row<'_>) -> rusqlite::Result<Player> {
    let (id, email, city, age, active, score, text) = row.try_into()?;
    Ok(Player { id, email, city, age, active, score, text })
}

pub async fn run(bench: &mut Bench<'_>) -> Result<()> {
    for rows in bench.get_row_counts(&[10_000, 200_000]) {
        compare_queries(bench, Dataset::new(rows)).await?;
        bench.end_table(format!("Kinds of index, {rows} rows"));
    }
    measure_counted_group(bench).await?;
    measure_queue(bench).await?;
    bench.end_table("Writers that share a total or a queue".into());
    Ok(())
}

async fn compare_queries(bench: &mut Bench<'_>, table: Dataset) -> Result<()> {
    let pair = SqliteComparison::new::<Player>(bench, SCHEMA).await?;
    let players: Vec<Player> = table.iter().map(Player::from).collect();
    pair.load(bench, "Load with all these indexes", &players, |sqlite, player| {
        let Player { id, email, city, age, active, score, text } = player;
        let values = params![id, email, city, age, active, score, text];
        execute(sqlite, "INSERT INTO players VALUES (?, ?, ?, ?, ?, ?, ?)", values)
    })
    .await?;
    pair.sqlite.execute_batch("INSERT INTO words (words) VALUES ('optimize')")?;
    let city = |rng: &mut Rng| dataset::create_city(rng.u64(..table.get_city_count()));

    pair.compare_reads(
        bench,
        "Count of a group",
        city,
        async |tx, city| tx.total(Player::count_by_city().eq(city)).await,
        |sqlite, city| select_number(sqlite, "SELECT players FROM totals WHERE city = ?", [city]),
    )
    .await?;

    let sql = "SELECT email FROM players WHERE city = ? AND age >= ? ORDER BY age, id LIMIT 100";
    pair.compare_reads(
        bench,
        "100 from a covering index",
        |rng| (city(rng), rng.u32(AGES.start..AGES.end - 5)),
        async |tx, (city, age)| {
            tx.fetch(Player::covered_by_city_age().eq(city).range(*age..).limit(100)).await
        },
        |sqlite, (city, age)| select(sqlite, sql, params![city, age], |row| row.try_into()),
    )
    .await?;

    let sql = "SELECT players.* FROM words CROSS JOIN players ON id = words.rowid
               WHERE words MATCH ? ORDER BY words.rowid LIMIT 20";
    for (name, count) in [("Text: 20 with a word", 1), ("Text: 20 with two words", 2)] {
        let word = |rng: &mut Rng| text::create_word(text::choose_zipf(rng, 1000));
        pair.compare_reads(
            bench,
            name,
            |rng| (0..count).map(|_| word(rng)).collect::<Vec<_>>().join(" "),
            async |tx, words| tx.fetch(Player::search_text().all_words(words).limit(20)).await,
            |sqlite, words| select(sqlite, sql, [words], decode_player),
        )
        .await?;
    }

    let sql = "SELECT count(*) FROM players WHERE score < (SELECT score FROM players WHERE id = ?)";
    pair.compare_reads(
        bench,
        "Rank of a record",
        |rng| dataset::create_id(table.choose_row(rng)) as i64,
        async |tx, id| tx.rank(Player::rank_by_score(), *id).await,
        |sqlite, id| select_number(sqlite, sql, [id]).map(Some),
    )
    .await?;

    let sql = "SELECT * FROM players ORDER BY score LIMIT 1 OFFSET ?";
    pair.compare_reads(
        bench,
        "Record at a rank",
        |rng| table.choose_row(rng),
        async |tx, rank| tx.at_rank(Player::rank_by_score(), *rank).await,
        |sqlite, rank| Ok(select(sqlite, sql, [*rank as i64], decode_player)?.pop()),
    )
    .await?;

    let sql = "SELECT * FROM players WHERE city = ? AND active = 1 ORDER BY id";
    pair.compare_reads(
        bench,
        "1,000 rows `and` half the table",
        city,
        async |tx, city| {
            tx.fetch(Player::by_active().eq(true).and(Player::by_city().eq(city))).await
        },
        |sqlite, city| select(sqlite, sql, [city], decode_player),
    )
    .await
}

#[record(count(by(queue)))]
struct Task {
    #[key]
    id: u64,
    queue: u8,
}

/// Commits a second and the share of them that were retried, since `before`.
fn compute_rate_and_retries(store: &Store, before: Stats, started_at: Instant) -> Vec<f64> {
    let now = store.database().stats();
    let commits = now.commits - before.commits;
    vec![compute_rate(commits, started_at), (now.retries - before.retries) as f64 / commits as f64]
}

async fn measure_contention(
    bench: &mut Bench<'_>,
    name: &str,
    until: Until,
    sample: impl AsyncFn(Store, Sampler) -> Result<Vec<f64>>,
) -> Result<()> {
    let (_dir, db) = create_database(bench.args).await?;
    let metrics = [Metric::rate(name), Metric::new(format!("{name}: retries"), Unit::Fraction)];
    let sample = async |_, sampler| {
        db.drop_store("bench").await?;
        sample(db.store("bench").with::<Task>().open().await?, sampler).await
    };
    bench.compare(&metrics, until, &[BackendName::RecordLayer.get_title()], sample).await
}

async fn measure_counted_group(bench: &mut Bench<'_>) -> Result<()> {
    measure_contention(
        bench,
        "64 writers into one counted group",
        Until::Time,
        async |store, sampler| {
            let (before, started_at) = (store.database().stats(), Instant::now());
            let write = |writer: u64| {
                let store = store.clone();
                async move {
                    let mut count = 0;
                    while started_at.elapsed() < sampler.duration {
                        let task = Task { id: count * 64 + writer, queue: 0 };
                        store.write(async |tx| tx.insert(&task).await).await?;
                        count += 1;
                    }
                    anyhow::Ok(count)
                }
            };
            let counts = (0..64).map(write).collect::<JoinSet<_>>().join_all().await;
            let values = compute_rate_and_retries(&store, before, started_at);
            let total = store.read(async |tx| tx.total(Task::count_by_queue().eq(0)).await).await?;
            ensure!(total == counts.into_iter().sum::<Result<u64>>()?, "the total is wrong");
            Ok(values)
        },
    )
    .await
}

async fn measure_queue(bench: &mut Bench<'_>) -> Result<()> {
    const TASKS: u64 = 20_000;
    measure_contention(bench, "16 queue workers", Until::Done, async |store, _| {
        store.load((0..TASKS).map(|id| Task { id, queue: 0 })).await?;
        let (before, started_at) = (store.database().stats(), Instant::now());
        let workers = (0..16).map(|_| drain_queue(store.clone())).collect::<JoinSet<_>>();
        let taken = workers.join_all().await;
        let values = compute_rate_and_retries(&store, before, started_at);
        let mut taken = taken.into_iter().collect::<Result<Vec<_>>>()?.concat();
        taken.sort_unstable();
        ensure!(taken.into_iter().eq(0..TASKS), "a task was missed or taken twice");
        Ok(values)
    })
    .await
}

async fn drain_queue(store: Store) -> Result<Vec<u64>> {
    let take = async |tx: &WriteTx| match tx.claim(Task::all()).await? {
        Some(task) => tx.delete::<Task>(task.id).await.map(|_| Some(task.id)),
        None => Ok(None),
    };
    let mut taken = Vec::new();
    while let Some(id) = store.write(take).await? {
        taken.push(id);
    }
    Ok(taken)
}
