//! What the tests share.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use record_layer::kv::embedded::Embedded;
use record_layer::kv::testing::{Faulty, RoundTrips};
use record_layer::kv::{self, Clock, Env};
use record_layer::prelude::*;
use record_layer::{EmbeddedOptions, Error, Options, Progress, Result};

/// A new store of `T`s that holds `records`.
pub async fn create_store_with<T: Record>(
    records: impl IntoIterator<Item = T, IntoIter: Send>,
) -> Store {
    let store = open::<T>(&crate::database().await).await;
    store.load(records).await.unwrap();
    store
}

/// The store that tests use unless they need several, as a client with the type `T` has it.
pub async fn open<T: Record>(db: &Database) -> Store {
    try_open::<T>(db).await.unwrap()
}

pub async fn try_open<T: Record>(db: &Database) -> Result<Store> {
    db.store("test").with::<T>().open().await
}

/// Another handle to `db`, with faults to inject and little delay between attempts.
pub fn wrap_with_faults(db: &Database, seed: u64) -> (Database, Faulty) {
    let (raw, faults) = Faulty::wrap(db.raw(), seed);
    let options = Options::default().max_retry_delay(Duration::from_millis(2));
    (Database::from_raw(raw).with_options(options), faults)
}

/// Another handle to `db` whose every request waits, so that joined futures interleave.
pub fn wrap_with_latency(db: &Database) -> Database {
    Database::from_raw(RoundTrips::wrap(db.raw()).0)
}

pub async fn get<T: Record>(
    store: &Store,
    key: impl record_layer::Arg<T::Key> + Clone,
) -> Option<T> {
    store.read(async move |tx| tx.get::<T>(key).await).await.unwrap()
}

pub async fn put<T: Record>(store: &Store, record: T) -> Result<()> {
    store.write(async |tx| tx.put(&record).await).await
}

pub async fn delete<T: Record>(
    store: &Store,
    key: impl record_layer::Arg<T::Key> + Clone,
) -> Result<bool> {
    store.write(async move |tx| tx.delete::<T>(key).await).await
}

pub async fn fetch<T, C, I: Field + Send>(store: &Store, query: Query<'_, T, C, I>) -> Vec<I> {
    store.scan(query).try_collect().await.unwrap()
}

pub async fn fetch_all<T: Record>(store: &Store) -> Vec<T> {
    fetch(store, T::all()).await
}

/// Every page of `query`, in one transaction.
pub async fn fetch_pages<T, C, I: Field + Send>(
    tx: &ReadTx,
    query: &Query<'_, T, C, I>,
    size: usize,
) -> Result<Vec<Vec<I>>> {
    follow_cursors(size, async |cursor| tx.page(query.clone(), size, cursor).await).await
}

/// Every page of up to `size` that `read` leads to, with each cursor passed on as text.
pub async fn follow_cursors<I>(
    size: usize,
    read: impl AsyncFn(Option<&Cursor>) -> Result<Page<I>>,
) -> Result<Vec<Vec<I>>> {
    let (mut pages, mut cursor) = (Vec::new(), None::<Cursor>);
    loop {
        let page = read(cursor.as_ref()).await?;
        assert!(page.items.len() <= size);
        pages.push(page.items);
        let Some(next) = page.next else { return Ok(pages) };
        cursor = Some(next.to_string().parse()?);
    }
}

/// Every key that the record layer has stored, with its value.
pub async fn dump_rows(db: &Database) -> BTreeMap<Vec<u8>, Vec<u8>> {
    let rows = db.raw().read(async |tx| tx.range(&[0xFD], &[0xFE]).fetch().await).await.unwrap();
    rows.iter().map(|(key, value)| (key.to_vec(), value.to_vec())).collect()
}

pub async fn assert_verifies(store: &Store) {
    assert_eq!(store.verify().await.unwrap().problems, []);
}

/// Asserts that `outcome` is an error of `kind` whose message has all of `words`.
#[track_caller]
pub fn assert_fails<T: Debug>(outcome: Result<T>, kind: ErrorKind, words: &[&str]) -> Error {
    let error = outcome.expect_err("it should have failed");
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "{word:?} is not in: {error}");
    }
    error
}

/// A progress callback that cancels `token` once this many records are processed.
pub fn cancel_after_records(
    records: u64,
    token: &CancellationToken,
) -> impl Fn(Progress<'_>) + use<> {
    let token = token.clone();
    move |progress| {
        if progress.processed >= records {
            token.cancel();
        }
    }
}

/// A clock that moves only through `advance`.
#[derive(Default)]
pub struct ManualClock(Mutex<Duration>);

impl ManualClock {
    /// An empty embedded database, and its clock.
    pub fn database() -> (Database, Arc<Self>) {
        let clock = Arc::new(Self::default());
        let engine = Embedded::memory(EmbeddedOptions::default().env(Env::new(clock.clone(), 1)));
        (Database::from_raw(kv::Database::from_engine(Arc::new(engine))), clock)
    }

    pub fn advance(&self, duration: Duration) {
        *self.0.lock().unwrap() += duration;
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Duration {
        *self.0.lock().unwrap()
    }

    fn unix_time(&self) -> Duration {
        self.now()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(duration))
    }
}

/// One of `choices`.
pub fn choose_one<T: Clone>(rng: &mut fastrand::Rng, choices: &[T]) -> T {
    rng.choice(choices).unwrap().clone()
}
