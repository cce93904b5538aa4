//! Questions about the tracks of the Chinook sample database.

use anyhow::{Context, Result};
use record_layer::prelude::*;
use rusqlite::{Row, params};
use serde::Deserialize;

use super::sqlite_comparison::SqliteComparison;
use crate::backends::sqlite::{execute, select, select_number};
use crate::bench::Bench;

#[record(index(genre_id, milliseconds))]
#[derive(Deserialize)]
struct Track {
    #[key]
    id: u32,
    #[index]
    name: String,
    #[index]
    genre_id: u32,
    #[index]
    composer: Option<String>,
    milliseconds: u32,
    #[index(each)]
    playlists: Vec<u32>,
}

const SCHEMA: &str = "
    CREATE TABLE tracks (id INTEGER PRIMARY KEY, name, genre_id, composer, milliseconds);
    CREATE INDEX by_name ON tracks (name);
    CREATE INDEX by_genre ON tracks (genre_id);
    CREATE INDEX by_composer ON tracks (composer);
    CREATE INDEX by_length ON tracks (genre_id, milliseconds);
    CREATE TABLE listed (playlist INTEGER, track INTEGER, PRIMARY KEY (playlist, track)) WITHOUT ROWID;";

/// A question whose answer is a count.
type Count = (&'static str, Query<'static, Track, record_layer::query::Bounded>, &'static str);

pub async fn run(bench: &mut Bench<'_>) -> Result<()> {
    let tracks =
        std::fs::read_to_string(bench.args.tracks.as_ref().context("`--tracks` is needed")?)?;
    let tracks = tracks.lines().map(serde_json::from_str).collect::<Result<Vec<Track>, _>>()?;
    let pair = SqliteComparison::new::<Track>(bench, SCHEMA).await?;
    pair.load(bench, "Load the tracks", &tracks, |sqlite, track| {
        let Track { id, name, genre_id, composer, milliseconds, playlists } = track;
        let values = params![id, name, genre_id, composer, milliseconds];
        execute(sqlite, "INSERT INTO tracks VALUES (?, ?, ?, ?, ?)", values)?;
        let list = |playlist| execute(sqlite, "INSERT INTO listed VALUES (?, ?)", [playlist, id]);
        playlists.iter().try_for_each(list)
    })
    .await?;

    let sql = "SELECT name FROM tracks WHERE genre_id = 1 ORDER BY milliseconds DESC LIMIT 5";
    pair.compare_reads(
        bench,
        "The 5 longest of a genre",
        |_| (),
        async |tx, ()| {
            let longest = tx.fetch(Track::by_genre_id_milliseconds().eq(1).reverse().limit(5));
            Ok(longest.await?.into_iter().map(|track| track.name).collect())
        },
        |sqlite, ()| select(sqlite, sql, [], |row: &Row<'_>| row.get::<_, String>(0)),
    )
    .await?;

    let (listed, rock) = (|| Track::by_playlists().eq(5), || Track::by_genre_id().eq(1));
    let counts: [Count; _] = [
        (
            "Count with no composer",
            Track::by_composer().is_none().boxed(),
            "SELECT count(*) FROM tracks WHERE composer IS NULL",
        ),
        (
            "Count in a range of lengths",
            Track::by_genre_id_milliseconds().eq(1).range(200_000..=300_000),
            "SELECT count(*) FROM tracks
             WHERE genre_id = 1 AND milliseconds BETWEEN 200000 AND 300000",
        ),
        (
            "Count in any of 7 playlists",
            Track::by_playlists().range(11..=17),
            "SELECT count(DISTINCT track) FROM listed WHERE playlist BETWEEN 11 AND 17",
        ),
        (
            "Count in a playlist and a genre",
            listed().and(rock()).boxed(),
            "SELECT count(*) FROM listed JOIN tracks ON id = track
             WHERE playlist = 5 AND genre_id = 1",
        ),
        (
            "Count in a playlist or a genre",
            listed().or(rock()).boxed(),
            "SELECT count(*) FROM (SELECT track FROM listed WHERE playlist = 5
             UNION SELECT id FROM tracks WHERE genre_id = 1)",
        ),
    ];
    for (name, query, sql) in counts {
        let count = async |tx: &ReadTx, (): &()| tx.count(query.clone()).await;
        pair.compare_reads(bench, name, |_| (), count, |sqlite, ()| select_number(sqlite, sql, []))
            .await?;
    }
    bench.end_table("Chinook".into());
    Ok(())
}
