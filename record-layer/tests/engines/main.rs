//! What matters on a cluster: round trips, lost replies, restarts, rolling deploys and moving data.
//!
//! With the feature `fdb` and `FDB_CLUSTER_FILE` set, these run against that cluster.

mod copying;
mod interruptions;
mod redefining;
mod rollback;
mod round_trips;

use record_layer::prelude::*;

#[record(count, sum(balance))]
#[derive(Clone, Debug, PartialEq)]
struct Account {
    #[key]
    id: u32,
    #[unique]
    email: String,
    #[unique]
    number: u64,
    #[index(covering(email))]
    balance: i64,
}

fn create_account(id: u32) -> Account {
    Account { id, email: format!("{id}@example.com"), number: u64::from(id) * 7, balance: 100 }
}

#[record]
#[derive(Clone, Debug, PartialEq)]
struct Entry {
    #[key]
    id: Stamp,
    #[references(Account)]
    account: u32,
    amount: i64,
}

fn create_entry(account: u32, amount: i64) -> Entry {
    Entry { id: Stamp::default(), account, amount }
}

/// The store `bank`, with its first `accounts` accounts put.
async fn create_bank_store(db: &Database, accounts: u32) -> Store {
    let store = db.store("bank").with::<Account>().with::<Entry>().open().await.unwrap();
    store.load((0..accounts).map(create_account)).await.unwrap();
    store
}
