//! Backups of a database that is being written.

use std::sync::Arc;

use parking_lot::Mutex;
use record_layer::prelude::*;
use tokio::task::JoinSet;

use crate::support::ledger;

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_under_writes_restores_a_consistent_snapshot() {
    let root = tempfile::tempdir().unwrap();
    let db = ledger::open_small_database(&root.path().join("live")).await;
    let (store, stop) = (ledger::create_store(&db).await, CancellationToken::new());
    let (acknowledged, mut tasks) = (Arc::new(Mutex::new(Vec::new())), JoinSet::new());
    for writer in 0..4 {
        let (store, stop, acknowledged) = (store.clone(), stop.clone(), acknowledged.clone());
        tasks.spawn(async move {
            for number in (0..).take_while(|_| !stop.is_cancelled()) {
                if writer == 0 {
                    ledger::run_visit_job(&store, number).await.unwrap();
                } else {
                    ledger::commit_transfer(&store, number * 4 + writer).await.unwrap();
                    acknowledged.lock().push(number * 4 + writer);
                }
            }
        });
    }
    let mut backups = Vec::new();
    for number in 1..=4 {
        while acknowledged.lock().len() < 25 * number {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
        let (path, before) = (root.path().join(number.to_string()), acknowledged.lock().clone());
        db.backup(&path).await.unwrap();
        backups.push((path, before));
    }
    stop.cancel();
    tasks.join_all().await;

    let all_transfers = ledger::check_ledger(&db).await;
    for (backup, before) in backups {
        let path = backup.with_extension("restored");
        Database::restore(&backup, &path).await.unwrap();
        let restored = Database::open(&path).await.unwrap();
        let restored_transfers = ledger::check_ledger(&restored).await;
        assert!(
            all_transfers.starts_with(&restored_transfers)
                && before.iter().all(|n| restored_transfers.contains(n))
        );

        // New records sort after the restored ones, and jobs resume from their positions.
        let store = ledger::open_store(&restored).await;
        ledger::commit_transfer(&store, u64::MAX).await.unwrap();
        for job in store.jobs().await.unwrap() {
            ledger::run_visit_job(&store, job.name.parse().unwrap()).await.unwrap();
        }
        assert_eq!(
            ledger::check_ledger(&restored).await,
            [&restored_transfers[..], &[u64::MAX]].concat()
        );
    }
}
