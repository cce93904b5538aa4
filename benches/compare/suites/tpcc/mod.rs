//! TPC-C's five transactions, on record-layer and SQLite.
//!
//! It follows the specification's population, inputs and mix, but has no keying or think times and
//! runs Delivery in the foreground, so its results are not comparable with audited ones.

mod consistency;
mod input;
mod population;
mod record_layer;
mod schema;
mod sqlite;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use anyhow::{Context, Result, ensure};
use derive_more::{Display, Error};
use fastrand::Rng;

use self::input::{Input, Terminal};
use self::record_layer::RecordLayerTpcc;
use self::schema::Tables;
use self::sqlite::SqliteTpcc;
use super::sqlite_comparison::COMPARED_BACKENDS;
use crate::Args;
use crate::backends::{Backend, BackendName, Settings};
use crate::bench::{Bench, Sampler, Until};
use crate::clients::Client;
use crate::report::{Metric, Unit};
use crate::workloads::Instance;

/// The transactions that both backends run serially first. Their results must be equal.
const COMPARED_TRANSACTION_COUNT: usize = 1000;

/// The error that rolls back one New-Order in a hundred.
#[derive(Debug, Display, Error)]
#[display("the order names an unused item number")]
struct UnusedItem;

/// The values that a terminal would display.
#[derive(Debug, Default, PartialEq)]
struct Output {
    numbers: Vec<i64>,
    strings: Vec<String>,
}

trait TpccBackend: Backend {
    async fn load_tables(&mut self, tables: &Tables) -> Result<()>;

    /// Returns every row, in key order.
    async fn read_tables(&mut self) -> Result<Tables>;

    fn run_transaction(&mut self, input: &Input) -> impl Future<Output = Result<Output>> + Send;

    fn get_retry_count(&self) -> Option<u64> {
        None
    }
}

struct TerminalClient<B> {
    client: B,
    terminal: Terminal,
}

/// Runs a terminal's next transaction. Returns `None` if it rolls back as its input requires.
async fn run_next(
    client: &mut impl TpccBackend,
    terminal: &Terminal,
    rng: &mut Rng,
) -> Result<Option<Output>> {
    let input = terminal.create_input(rng);
    match client.run_transaction(&input).await {
        Err(error) if error.is::<UnusedItem>() && input.has_unused_item() => Ok(None),
        result => result.map(Some),
    }
}

impl<B: TpccBackend> Client for TerminalClient<B> {
    const IS_BLOCKING: bool = B::IS_BLOCKING;

    async fn run_operation(&mut self, rng: &mut Rng) -> Result<()> {
        run_next(&mut self.client, &self.terminal, rng).await.map(drop)
    }
}

struct TpccDatabase<B> {
    instance: Instance<B>,
    warehouse_count: u32,
    counters: Arc<input::Counters>,
}

impl<B: TpccBackend> TpccDatabase<B> {
    async fn create(args: &Args, tables: &Tables) -> Result<Self> {
        let populate = async |client: &mut B, _| client.load_tables(tables).await;
        let instance = Instance::set_up(args, Settings::default(), populate).await?;
        let counters = input::Counters {
            history_count: AtomicU64::new(tables.history.len() as u64),
            order_count: AtomicU64::new(tables.orders.len() as u64),
        };
        Ok(Self { instance, warehouse_count: args.warehouses, counters: counters.into() })
    }

    async fn run_serially(&mut self) -> Result<Vec<Option<Output>>> {
        let (mut rng, mut outputs) = (Rng::with_seed(u64::MAX), Vec::new());
        for index in 0..COMPARED_TRANSACTION_COUNT {
            let terminal = Terminal::new(index, self.warehouse_count, self.counters.clone());
            outputs.push(run_next(self.instance.get_client(), &terminal, &mut rng).await?);
        }
        Ok(outputs)
    }

    /// Returns the rate, p99, p99.9, retry count and retries per transaction.
    async fn take_sample(&mut self, terminal_count: usize, sampler: Sampler) -> Result<Vec<f64>> {
        let seconds = sampler.duration.as_secs_f64();
        let create_client = |client, index| {
            let terminal = Terminal::new(index, self.warehouse_count, self.counters.clone());
            TerminalClient { client, terminal }
        };
        let initial_retries = self.instance.get_client().get_retry_count();
        let mut values = self
            .instance
            .measure_clients(terminal_count, sampler, create_client, |done| done.client)
            .await?;
        let retries = self.instance.get_client().get_retry_count().zip(initial_retries);
        let retry_count = retries.map_or(f64::NAN, |(after, before)| (after - before) as f64);
        values.extend([retry_count, retry_count / (values[0] * seconds)]);
        Ok(values)
    }

    async fn check_consistency(&mut self) -> Result<()> {
        consistency::check_tables(&self.instance.get_client().read_tables().await?, &self.counters)
    }
}

pub async fn run(bench: &mut Bench<'_>) -> Result<()> {
    let (args, tables) = (bench.args, population::create_tables(bench.args.warehouses));
    let mut store = TpccDatabase::<RecordLayerTpcc>::create(args, &tables).await?;
    let mut sqlite = None;
    if bench.get_backends(&BackendName::ALL).contains(&BackendName::Sqlite) {
        let sqlite = sqlite.insert(TpccDatabase::<SqliteTpcc>::create(args, &tables).await?);
        for pair in store.run_serially().await?.iter().zip(&sqlite.run_serially().await?) {
            ensure!(pair.0 == pair.1, "record-layer's and SQLite's outputs differ: {pair:?}");
        }
        let expected = sqlite.instance.get_client().read_tables().await?;
        let found = store.instance.get_client().read_tables().await?;
        ensure!(found == expected, "record-layer's and SQLite's tables differ after equal inputs");
    }
    drop(tables);

    let columns = &COMPARED_BACKENDS[..1 + usize::from(sqlite.is_some())];
    for terminal_count in bench.get_client_counts(&[1, 32]) {
        let (name, target) = match terminal_count {
            1 => ("TPC-C, 1 terminal".into(), Some(1.2)),
            count => (format!("TPC-C, {count} terminals"), (count == 32).then_some(5.0)),
        };
        let [p99, p999] = Metric::percentiles(&name);
        let metrics = [
            Metric::rate(&name).target(target),
            p99,
            p999,
            Metric::new(format!("{name}: retries"), Unit::Count),
            Metric::new(format!("{name}: retries per transaction"), Unit::Fraction),
        ];
        let sample = async |column, sampler| match &mut sqlite {
            Some(sqlite) if column == 1 => sqlite.take_sample(terminal_count, sampler).await,
            _ => store.take_sample(terminal_count, sampler).await,
        };
        bench.compare(&metrics, Until::Sustained(20), columns, sample).await?;
    }
    store.check_consistency().await.context(COMPARED_BACKENDS[0])?;
    if let Some(sqlite) = &mut sqlite {
        sqlite.check_consistency().await.context(COMPARED_BACKENDS[1])?;
    }
    bench.end_table(format!("TPC-C, warehouses: {}", args.warehouses));
    Ok(())
}
