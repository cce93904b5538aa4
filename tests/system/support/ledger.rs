//! A small application whose records show any lost, duplicated or partial commit.

use std::collections::BTreeSet;
use std::path::Path;

use record_layer::prelude::*;
use record_layer::{EmbeddedOptions, Result};

pub const ACCOUNT_COUNT: u64 = 20;

#[record(sum(balance))]
#[derive(Debug, Default)]
pub struct Account {
    #[key]
    pub id: u64,
    #[index]
    pub balance: i64,
    /// How many jobs have processed it.
    pub visits: u64,
}

#[record(count)]
pub struct Transfer {
    #[key]
    pub stamp: Stamp,
    #[index]
    pub number: u64,
}

/// With so little memory, flushes and compactions run continuously.
pub async fn open_small_database(path: &Path) -> Database {
    Database::open_with(path, EmbeddedOptions::default().memory_budget(64 << 10)).await.unwrap()
}

pub async fn open_store(db: &Database) -> Store {
    db.store("ledger").with::<Account>().with::<Transfer>().open().await.unwrap()
}

pub async fn create_store(db: &Database) -> Store {
    let store = open_store(db).await;
    store.load((0..ACCOUNT_COUNT).map(|id| Account { id, ..Account::default() })).await.unwrap();
    store
}

/// The two accounts of a transfer, and what it adds to each.
fn list_postings(number: u64) -> [(u64, i64); 2] {
    let mut random = fastrand::Rng::with_seed(number);
    let amount = random.i64(1..1000);
    [(random.u64(..ACCOUNT_COUNT), -amount), (random.u64(..ACCOUNT_COUNT), amount)]
}

pub async fn post_transfer(tx: &WriteTx, number: u64) -> Result<()> {
    for (id, amount) in list_postings(number) {
        tx.update::<Account>(id, |account| account.balance += amount).await?;
    }
    tx.append(&Transfer { stamp: Stamp::default(), number }).await.map(drop)
}

pub async fn commit_transfer(store: &Store, number: u64) -> Result<()> {
    store.write(async |tx| post_transfer(tx, number).await).await
}

pub async fn visit_account(tx: &WriteTx, account: Account) -> Result<()> {
    tx.put(&Account { visits: account.visits + 1, ..account }).await
}

/// Runs or resumes the job with this number.
pub async fn run_visit_job(store: &Store, number: u64) -> Result<()> {
    let job = store.job(number.to_string()).chunk_records(3);
    job.for_each(Account::all(), async |tx, account| visit_account(tx, account).await)
        .await
        .map(drop)
}

/// Checks balances against transfers, visits against jobs, and indexes against records. Returns the
/// numbers of the transfers, in commit order.
pub async fn check_ledger(db: &Database) -> Vec<u64> {
    let store = open_store(db).await;
    let transfers = store.scan(Transfer::all()).map_ok(|transfer| transfer.number);
    let numbers: Vec<_> = transfers.try_collect().await.unwrap();
    assert_eq!(BTreeSet::from_iter(&numbers).len(), numbers.len(), "a transfer was duplicated");
    let mut balances = [0; ACCOUNT_COUNT as usize];
    for (id, amount) in numbers.iter().flat_map(|&number| list_postings(number)) {
        balances[id as usize] += amount;
    }
    let jobs = store.jobs().await.unwrap();
    let expected = (0..).zip(balances).map(|(id, balance)| {
        (balance, jobs.iter().filter(|job| job.processed > id).count() as u64)
    });
    let accounts = store.scan(Account::all()).map_ok(|account| (account.balance, account.visits));
    assert_eq!(accounts.try_collect::<Vec<_>>().await.unwrap(), Vec::from_iter(expected));
    assert_eq!(store.verify().await.unwrap().problems, []);
    numbers
}
