//! The Yahoo! Cloud Serving Benchmark's core workloads, A to F.

use std::collections::BTreeSet;
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::Args;
use crate::backends::user_table::{FIELD_COUNT, User, UserTable};
use crate::backends::{BackendName, Settings, with_backend};
use crate::bench::{Bench, Sampler, Until};
use crate::clients::Client;
use crate::report::Metric;
use crate::workloads::{Instance, LocalFuture};
use crate::{dataset, text};

const FIELD_BYTES: usize = 100;
/// A field starts with its version in hexadecimal, from which the rest of it follows.
const VERSION_DIGITS: usize = 8;
/// The field whose version counts read-modify-writes. Blind updates write the others.
const COUNTER_FIELD: usize = 0;
const MAX_SCAN_ROWS: usize = 100;

#[derive(Clone, Copy)]
enum Operation {
    Read,
    ReadLatest,
    Scan,
    Update,
    ReadModifyWrite,
    Insert,
}

/// Each workload's name, read, write and percentage of writes. Those that insert come last.
const WORKLOADS: [(&str, Operation, Operation, u8); 6] = [
    ("YCSB A, 50% updates", Operation::Read, Operation::Update, 50),
    ("YCSB B, 5% updates", Operation::Read, Operation::Update, 5),
    ("YCSB C, read only", Operation::Read, Operation::Update, 0),
    ("YCSB F, 50% read-modify-writes", Operation::Read, Operation::ReadModifyWrite, 50),
    ("YCSB D, latest, 5% inserts", Operation::ReadLatest, Operation::Insert, 5),
    ("YCSB E, ranges, 5% inserts", Operation::Scan, Operation::Insert, 5),
];

/// A read, a write and the percentage of writes.
type Mix = (Operation, Operation, u8);

pub async fn run(bench: &mut Bench<'_>) -> Result<()> {
    let (args, names) = (bench.args, bench.get_backends(&BackendName::ALL));
    let titles: Vec<_> = names.iter().map(|name| name.get_title()).collect();
    for row_count in bench.get_row_counts(&[100_000]) {
        for client_count in bench.get_client_counts(&[1, 16]) {
            // Loaded again for each client count, since a faster backend inserts more rows.
            let mut tables = Vec::<Box<dyn AnyTable>>::new();
            for &name in &names {
                tables.push(with_backend!(name, |B| {
                    Box::new(Table::<B>::create(args, row_count).await.context(name.get_title())?)
                }));
            }
            for (name, read, write, write_percentage) in WORKLOADS {
                let [p99, p999] = Metric::percentiles(name);
                let metrics = [Metric::rate(name).target(2.0), p99, p999];
                let mix = (read, write, write_percentage);
                let sample = async |column: usize, sampler| {
                    tables[column].take_sample(mix, client_count, sampler).await
                };
                bench.compare(&metrics, Until::Sustained(4), &titles, sample).await?;
            }
            for (table, title) in tables.iter_mut().zip(&titles) {
                table.verify_rows().await.context(*title)?;
            }
            bench.end_table(format!("YCSB, {row_count} rows of 1 kB, clients: {client_count}"));
        }
    }
    Ok(())
}

/// Keys are hashed, so popular and recent rows are scattered over the table.
fn create_key(number: u64) -> String {
    format!("user{:019}", dataset::create_id(number))
}

fn create_value(version: u32) -> String {
    let text = text::get_text(version.into(), FIELD_BYTES - VERSION_DIGITS);
    format!("{version:0VERSION_DIGITS$x}{text}")
}

fn parse_version(value: &str) -> u32 {
    u32::from_str_radix(&value[..VERSION_DIGITS], 16).expect("`create_value` wrote the field")
}

fn get_initial_counter(key: &str) -> u32 {
    key[key.len() - 9..].parse().expect("a key ends in digits")
}

fn create_user(number: u64, rng: &mut Rng) -> User {
    let key = create_key(number);
    let create_field = |index| {
        create_value(if index == COUNTER_FIELD { get_initial_counter(&key) } else { rng.u32(..) })
    };
    User { values: (0..FIELD_COUNT).map(create_field).collect(), key }
}

/// What the clients of one table share.
struct TableState {
    initial_row_count: u64,
    /// The greatest key among the initial rows.
    max_initial_key: String,
    next_number: AtomicU64,
    /// Every row number below this is committed, so it can be read.
    committed_count: AtomicU64,
    /// The committed row numbers above `committed_count`.
    committed_ahead: Mutex<BTreeSet<u64>>,
    increment_count: AtomicU64,
}

impl TableState {
    fn acknowledge_insert(&self, number: u64) {
        let mut ahead = self.committed_ahead.lock();
        ahead.insert(number);
        while ahead.remove(&self.committed_count.load(Relaxed)) {
            self.committed_count.fetch_add(1, Release);
        }
    }
}

struct YcsbClient<B> {
    client: B,
    state: Arc<TableState>,
    mix: Mix,
}

impl<B: UserTable> Client for YcsbClient<B> {
    const IS_BLOCKING: bool = B::IS_BLOCKING;

    async fn run_operation(&mut self, rng: &mut Rng) -> Result<()> {
        let Self { client, state, mix: (read, write, write_percentage) } = self;
        let operation = if rng.u8(..100) < *write_percentage { *write } else { *read };
        let number = match operation {
            Operation::Insert => state.next_number.fetch_add(1, Relaxed),
            Operation::ReadLatest => {
                let row_count = state.committed_count.load(Acquire);
                row_count - 1 - text::choose_zipf(rng, row_count)
            }
            _ => text::choose_zipf(rng, state.initial_row_count),
        };
        let key = create_key(number);
        match operation {
            Operation::Read | Operation::ReadLatest => {
                let user = black_box(client.get_user(&key).await?);
                ensure!(user.is_some_and(|user| user.key == key), "wrong result for {key}");
            }
            Operation::Scan => {
                let limit = rng.usize(1..=MAX_SCAN_ROWS);
                let users = black_box(client.list_users(&key, limit).await?);
                let is_correct = users.first().is_some_and(|first| first.key == key)
                    && users.is_sorted_by(|a, b| a.key < b.key)
                    && (users.len() == limit
                        || users[users.len() - 1].key >= state.max_initial_key);
                ensure!(is_correct, "wrong result for {limit} rows from {key}");
            }
            Operation::Update => {
                let index = rng.usize(COUNTER_FIELD + 1..FIELD_COUNT);
                client.set_field(&key, index, &create_value(rng.u32(..))).await?;
            }
            Operation::ReadModifyWrite => {
                client.modify_field(&key, COUNTER_FIELD, increment_counter).await?;
                state.increment_count.fetch_add(1, Relaxed);
            }
            Operation::Insert => {
                client.put_users(&[create_user(number, rng)]).await?;
                state.acknowledge_insert(number);
            }
        }
        Ok(())
    }
}

fn increment_counter(user: &User) -> String {
    create_value(parse_version(&user.values[COUNTER_FIELD]) + 1)
}

struct Table<B> {
    instance: Instance<B>,
    state: Arc<TableState>,
}

impl<B: UserTable> Table<B> {
    /// Loads `row_count` rows in random key order, and overwrites half as many random rows.
    async fn create(args: &Args, row_count: u64) -> Result<Self> {
        let populate = async |client: &mut B, batch_rows: usize| {
            let mut rng = Rng::with_seed(0);
            let overwritten: Vec<_> = (0..row_count / 2).map(|_| rng.u64(..row_count)).collect();
            for batch in Vec::from_iter((0..row_count).chain(overwritten)).chunks(batch_rows) {
                let users = batch.iter().map(|&number| create_user(number, &mut rng));
                client.put_users(&Vec::from_iter(users)).await?;
            }
            Ok(())
        };
        let settings = Settings { row_bytes: FIELD_COUNT * FIELD_BYTES, ..Settings::default() };
        let state = TableState {
            initial_row_count: row_count,
            max_initial_key: (0..row_count).map(create_key).max().unwrap_or_default(),
            next_number: row_count.into(),
            committed_count: row_count.into(),
            committed_ahead: Mutex::default(),
            increment_count: 0.into(),
        };
        Ok(Self {
            instance: Instance::set_up(args, settings, populate).await?,
            state: state.into(),
        })
    }
}

/// A [`Table`] of any backend.
trait AnyTable {
    /// Returns the operations per second, and their p99 and p99.9.
    fn take_sample(
        &mut self,
        mix: Mix,
        client_count: usize,
        sampler: Sampler,
    ) -> LocalFuture<'_, Vec<f64>>;

    /// Checks every field, and that no insert or read-modify-write was lost or repeated.
    fn verify_rows(&mut self) -> LocalFuture<'_, ()>;
}

impl<B: UserTable> AnyTable for Table<B> {
    fn take_sample(
        &mut self,
        mix: Mix,
        client_count: usize,
        sampler: Sampler,
    ) -> LocalFuture<'_, Vec<f64>> {
        let create_client = {
            let state = self.state.clone();
            move |client, _| YcsbClient { client, state: state.clone(), mix }
        };
        Box::pin(
            self.instance.measure_clients(client_count, sampler, create_client, |done| done.client),
        )
    }

    fn verify_rows(&mut self) -> LocalFuture<'_, ()> {
        Box::pin(async move {
            let (mut begin, mut row_count, mut increment_count) = (String::new(), 0, 0);
            loop {
                let users = self.instance.get_client().list_users(&begin, 1000).await?;
                let Some(last) = users.last() else { break };
                begin = format!("{}0", last.key);
                for User { key, values } in users {
                    let is_valid = |value: &String| *value == create_value(parse_version(value));
                    let is_complete = values.len() == FIELD_COUNT && values.iter().all(is_valid);
                    ensure!(is_complete, "{key} has corrupt fields: {values:?}");
                    let counter = parse_version(&values[COUNTER_FIELD]);
                    increment_count += u64::from(counter - get_initial_counter(&key));
                    row_count += 1;
                }
            }
            let found = [row_count, increment_count];
            let expected = [&self.state.next_number, &self.state.increment_count]
                .map(|count| count.load(Relaxed));
            ensure!(
                found == expected,
                "found {found:?} rows and increments, expected {expected:?}"
            );
            Ok(())
        })
    }
}
