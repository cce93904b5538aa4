//! What several topics need.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use kv_core::embedded::{Embedded, EmbeddedOptions};
use kv_core::{Bytes, Clock, Database, Env, Pairs, ReadTx, Result, WriteTx};
use tokio::runtime::Handle;
use tokio::time::Instant;

/// Tokio's clock, which a test can pause and advance.
struct TokioClock(Instant, Handle);

impl Clock for TokioClock {
    fn now(&self) -> Duration {
        // Outside its runtime, as on the engine's own threads, tokio tells the real time.
        let _runtime = self.1.enter();
        self.0.elapsed()
    }

    fn unix_time(&self) -> Duration {
        Duration::from_secs(1_800_000_000) + self.now()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(duration))
    }
}

/// A memory database on tokio's clock, for tests with `start_paused`.
pub fn create_simulated_database(seed: u64) -> Database {
    let env = Env::new(Arc::new(TokioClock(Instant::now(), Handle::current())), seed);
    Database::from_engine(Arc::new(Embedded::memory(EmbeddedOptions::default().env(env))))
}

pub async fn get(db: &Database, key: &[u8]) -> Option<Bytes> {
    db.read(async |tx| tx.get(key).await).await.unwrap()
}

pub async fn set(db: &Database, key: &[u8], value: &[u8]) {
    db.write(async |tx| tx.set(key, value)).await.unwrap();
}

pub async fn rows(db: &Database, begin: &[u8], end: &[u8]) -> Pairs {
    db.read(async |tx| tx.range(begin, end).fetch().await).await.unwrap()
}

/// The little-endian number at `key`, or zero.
pub async fn number(tx: &ReadTx, key: &[u8]) -> Result<i64> {
    Ok(tx.get(key).await?.map_or(0, |value| i64::from_le_bytes(value[..].try_into().unwrap())))
}

pub async fn get_stored_number(db: &Database, key: &[u8]) -> i64 {
    db.read(async |tx| number(tx, key).await).await.unwrap()
}

/// Adds by reading and writing, and returns the sum.
pub async fn add(tx: &WriteTx, key: &[u8], amount: i64) -> Result<i64> {
    let sum = number(tx, key).await? + amount;
    tx.set(key, &sum.to_le_bytes()).map(|()| sum)
}

/// `prefix`, a placeholder for a versionstamp, and the offset of the placeholder.
pub fn stamped(prefix: &[u8]) -> Vec<u8> {
    [prefix, &[0; 10], &(prefix.len() as u32).to_le_bytes()].concat()
}

#[track_caller]
pub fn code<T: std::fmt::Debug>(result: Result<T>) -> u16 {
    result.unwrap_err().code().expect("an error with a code")
}
