//! What records cost on a cluster, against the same keys written by hand with the `foundationdb`
//! crate. The two take turns, and each figure is the median of the rounds.
//!
//! `cargo run --release --features fdb --example overhead -- CLUSTER_FILE`. It writes under a random
//! prefix, which it clears at the end.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use foundationdb::options::StreamingMode;
use foundationdb::tuple::{self, Subspace};
use foundationdb::{FdbBindingError, RangeOption};
use futures_util::future::try_join_all;
use record_layer::prelude::*;
use serde::{Deserialize, Serialize};

const ROWS: u64 = 2000;
const CITIES: u64 = 100;
const CLIENTS: usize = 32;
const ROUNDS: usize = 7;
const ROUND: Duration = Duration::from_secs(1);

#[record(index(city, age))]
#[derive(Serialize, Deserialize)]
struct User {
    #[key]
    id: u64,
    #[unique]
    email: String,
    city: String,
    age: u32,
    about: String,
}

fn user(id: u64, city: u64) -> User {
    User {
        id,
        email: format!("{id}@example.com"),
        city: format!("city {city}"),
        age: (id % 80) as u32,
        about: "x".repeat(100),
    }
}

#[derive(Clone, Copy, Debug)]
enum Work {
    Get(u64),
    /// The twenty users of a city.
    Query(u64),
    Update(u64),
    Insert(u64, u64),
}

async fn with_records(store: &Store, work: Work) -> Result<usize> {
    Ok(match work {
        Work::Get(id) => store.read(async |tx| tx.get::<User>(id).await).await?.iter().len(),
        Work::Query(city) => store
            .read(async |tx| tx.fetch(User::by_city_age().eq(format!("city {city}"))).await)
            .await?
            .len(),
        Work::Update(id) => {
            store.write(async |tx| tx.update::<User>(id, |user| user.age += 1).await).await?.into()
        }
        Work::Insert(id, city) => {
            store.write(async |tx| tx.insert(&user(id, city)).await).await.map(|()| 1)?
        }
    })
}

async fn by_hand(db: &foundationdb::Database, space: &Subspace, work: Work) -> Result<usize> {
    let config = bincode::config::standard();
    let decode = |bytes: &[u8]| {
        bincode::serde::decode_from_slice::<User, _>(bytes, config).expect("a user").0
    };
    let encode = |user: &User| bincode::serde::encode_to_vec(user, config).expect("plain data");
    let (row, entry) = (
        |id: u64| space.pack(&(1, id)),
        |user: &User| space.pack(&(3, &user.city, user.age, user.id)),
    );
    let attempt = async |tx: foundationdb::RetryableTransaction| -> Result<usize, FdbBindingError> {
        Ok(match work {
            Work::Get(id) => {
                tx.get(&row(id), false).await?.map(|bytes| decode(&bytes)).iter().len()
            }
            Work::Query(city) => {
                let city = space.subspace(&(3, format!("city {city}")));
                let range =
                    RangeOption { mode: StreamingMode::WantAll, ..RangeOption::from(&city) };
                let entries = tx.get_range(&range, 1, false).await?;
                let ids = entries
                    .iter()
                    .map(|entry| city.unpack::<(u32, u64)>(entry.key()).expect("an entry").1);
                let rows = try_join_all(ids.map(|id| tx.get(&row(id), false))).await?;
                rows.iter().flatten().map(|bytes| decode(bytes)).collect::<Vec<_>>().len()
            }
            Work::Update(id) => {
                let Some(mut user) = tx.get(&row(id), false).await?.map(|bytes| decode(&bytes))
                else {
                    return Ok(0);
                };
                tx.clear(&entry(&user));
                user.age += 1;
                tx.set(&entry(&user), &[]);
                tx.set(&row(id), &encode(&user));
                1
            }
            Work::Insert(id, city) => {
                let user = user(id, city);
                let email = space.pack(&(2, &user.email));
                let (None, None) =
                    tokio::try_join!(tx.get(&row(id), false), tx.get(&email, false))?
                else {
                    return Ok(0);
                };
                tx.set(&row(id), &encode(&user));
                tx.set(&email, &tuple::pack(&id));
                tx.set(&entry(&user), &[]);
                1
            }
        })
    };
    Ok(db.run(|tx, _| attempt(tx)).await?)
}

/// Transactions a second over one round, each of which must find or write `rows` records.
async fn rate(
    next: fn() -> Work,
    rows: usize,
    run: impl AsyncFn(Work) -> Result<usize>,
) -> Result<f64> {
    let start = Instant::now();
    let client = async |_| {
        let mut done = 0;
        while start.elapsed() < ROUND {
            let work = next();
            anyhow::ensure!(run(work).await? == rows, "{work:?} had the wrong result");
            done += 1;
        }
        Ok(done)
    };
    let done: u32 = try_join_all((0..CLIENTS).map(client)).await?.iter().sum();
    Ok(f64::from(done) / start.elapsed().as_secs_f64())
}

#[tokio::main]
async fn main() -> Result<()> {
    let cluster_file = std::env::args().nth(1).context("usage: overhead CLUSTER_FILE")?;
    let (cluster, prefix) =
        (Database::connect(&cluster_file).await?, tuple::pack(&("overhead", fastrand::u32(..))));
    let store = Database::from_raw(cluster.raw().prefixed(&prefix))
        .store("s")
        .with::<User>()
        .open()
        .await?;
    let (db, space) = (
        foundationdb::Database::from_path(&cluster_file)?,
        Subspace::from_bytes(&*prefix).subspace(&1000),
    );
    let unmarked = store.with_options(record_layer::Options::default().no_commit_markers());
    store.load((0..ROWS).map(|id| user(id, id % CITIES))).await?;
    for first in (0..ROWS).step_by(100) {
        try_join_all(
            (first..first + 100).map(|id| by_hand(&db, &space, Work::Insert(id, id % CITIES))),
        )
        .await?;
    }

    let update = || Work::Update(fastrand::u64(..ROWS));
    let insert = || Work::Insert(fastrand::u64(ROWS..), CITIES);
    let workloads: [(_, _, _, fn() -> Work); 6] = [
        ("get", &store, 1, || Work::Get(fastrand::u64(..ROWS))),
        ("20 by index", &store, 20, || Work::Query(fastrand::u64(..CITIES))),
        ("update", &store, 1, update),
        ("  no marker", &unmarked, 1, update),
        ("insert", &store, 1, insert),
        ("  no marker", &unmarked, 1, insert),
    ];
    println!(
        "{:<12} {:>10} {:>10} {:>6}  spread of the ratio",
        "per second", "records", "by hand", "ratio"
    );
    for (name, store, rows, next) in workloads {
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            let ours = rate(next, rows, async |work| with_records(store, work).await).await?;
            rounds.push((
                ours,
                rate(next, rows, async |work| by_hand(&db, &space, work).await).await?,
            ));
        }
        rounds.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
        let ([least, median, most], (ours, theirs)) = (
            [0, ROUNDS / 2, ROUNDS - 1].map(|round| rounds[round].0 / rounds[round].1),
            rounds[ROUNDS / 2],
        );
        println!("{name:<12} {ours:>10.0} {theirs:>10.0} {median:>6.2}  {least:.2} to {most:.2}");
    }
    Ok(cluster
        .raw()
        .write(async |tx| tx.clear_range(&prefix, &[&prefix[..], &[0xFF]].concat()))
        .await?)
}
