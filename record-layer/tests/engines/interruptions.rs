//! Transfers, a job and an index build while commit replies get lost: nothing lost, nothing duplicated.

use std::collections::BTreeMap;

use futures_util::future::{join_all, try_join};
use record_layer::kv::testing::{self, Fault, Faulty};
use record_layer::prelude::*;

use crate::{Account, Entry, create_bank_store, create_entry};

const ACCOUNT_COUNT: u32 = 200;
const BONUS: i64 = 10;

/// The next release, which adds a sum.
#[record(name = "Entry", sum(amount, by(account)))]
struct SummedEntry {
    #[key]
    id: Stamp,
    #[references(Account)]
    account: u32,
    amount: i64,
}

/// Moves money until `stop`, and returns what each acknowledged transfer did.
async fn run_transfers(store: &Store, seed: u64, stop: &CancellationToken) -> Vec<(u32, i64)> {
    let (mut random, mut moves) = (fastrand::Rng::with_seed(seed), Vec::new());
    while !stop.is_cancelled() || moves.len() < 40 {
        let amount = random.i64(1..50);
        let sides = [(random.u32(..ACCOUNT_COUNT), -amount), (random.u32(..ACCOUNT_COUNT), amount)];
        let both = async |tx: &WriteTx| {
            for (id, amount) in sides {
                tx.update::<Account>(id, |account| account.balance += amount).await?;
                tx.append(&create_entry(id, amount)).await?;
            }
            Ok(())
        };
        store.write(both).await.unwrap();
        moves.extend(sides);
    }
    moves
}

/// Runs the workload with the long work held to `records_per_second`, until that and `meanwhile`
/// have ended, and checks every balance.
async fn run_workload(
    db: &Database,
    store: &Store,
    records_per_second: u32,
    meanwhile: impl Future<Output = ()>,
) {
    let stop = CancellationToken::new();
    let pay_bonus = || {
        let job = store.job("bonus").chunk_records(5).throttle(records_per_second);
        job.for_each(Account::all(), async |tx, account| {
            tx.put(&Account { balance: account.balance + BONUS, ..account }).await
        })
    };
    let long_work = async {
        let _stop = stop.drop_guard_ref();
        let upgrade = async {
            tokio::time::sleep(std::time::Duration::from_secs(50) / records_per_second).await;
            db.store("bank").with::<SummedEntry>().chunk_records(50).open().await
        };
        let (reports, upgraded, ()) =
            tokio::join!(try_join(pay_bonus(), pay_bonus()), upgrade, meanwhile);
        (reports.unwrap(), upgraded.unwrap())
    };
    let transfers = join_all((0..4).map(|seed| run_transfers(store, seed, &stop)));
    let (((first, second), upgraded), moves) = tokio::join!(long_work, transfers);
    assert_eq!(first.processed + second.processed, u64::from(ACCOUNT_COUNT));

    let mut expected = BTreeMap::<u32, i64>::new();
    moves.iter().flatten().for_each(|(id, amount)| *expected.entry(*id).or_default() += amount);
    for account in store.scan(Account::all()).try_collect::<Vec<_>>().await.unwrap() {
        assert_eq!(
            account.balance,
            100 + BONUS + expected.get(&account.id).unwrap_or(&0),
            "{account:?}"
        );
    }
    let logged = store.scan(Entry::all()).try_collect::<Vec<_>>().await.unwrap();
    assert_eq!(logged.len(), moves.iter().flatten().count());
    let sums =
        upgraded.read(async |tx| tx.groups(SummedEntry::sum_amount_by_account()).await).await;
    assert_eq!(sums.unwrap(), Vec::from_iter(expected));
    assert_eq!(store.verify().await.unwrap().problems, []);
}

#[tokio::test]
async fn lost_replies_change_nothing() {
    let (raw, faults) = Faulty::wrap(&testing::database().await, 7);
    let db = Database::from_raw(raw);
    faults.set_rate(Fault::LostReply, 0.2);
    run_workload(&db, &create_bank_store(&db, ACCOUNT_COUNT).await, 500, async {}).await;
    assert!(faults.count(Fault::LostReply) > 10);
}

#[cfg(feature = "fdb")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "set FDBSERVER to an fdbserver binary with fdbcli beside it"]
async fn killing_the_server_changes_nothing() {
    let mut server = testing::Server::create();
    let db = Database::connect(server.cluster_file()).await.unwrap();
    let store = create_bank_store(&db, ACCOUNT_COUNT).await;
    let kills = async {
        for _ in 0..5 {
            let target = db.stats().commits + 60;
            while db.stats().commits < target {
                tokio::time::sleep(std::time::Duration::from_millis(7)).await;
            }
            server.kill();
            server.restart();
        }
    };
    run_workload(&db, &store, 4, kills).await;
}
