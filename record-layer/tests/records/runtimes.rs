//! A database works under any executor.

use std::path::Path;
use std::time::Duration;

use futures_util::future::{join, pending};
use record_layer::prelude::*;
use record_layer::{Result, kv};

#[record(name = "Item")]
#[derive(Clone, Debug, PartialEq)]
struct Item {
    #[key]
    id: u32,
    size: u32,
}

#[record(name = "Item")]
#[derive(Clone, Debug, PartialEq)]
struct IndexedItem {
    #[key]
    id: u32,
    #[index]
    size: u32,
}

/// Uses each feature that needs a timer or a task.
async fn use_timers_and_tasks(db: &Database) -> Result<()> {
    let store = db.store("test").with::<Item>().open().await?;
    let watch = store.watch::<Item>().await?;
    let (notified, loaded) = join(watch, store.load((0..20).map(|id| Item { id, size: 0 }))).await;
    notified?;
    assert_eq!(loaded?, 20);

    let job = store.job("grow").chunk_records(5).throttle(1000);
    let report = job.for_each(Item::all(), async |tx, item| {
        tx.put(&Item { size: item.size + 1, ..item }).await.map(drop)
    });
    assert_eq!(report.await?.processed, 20);

    let (faulty, faults) = kv::testing::Faulty::wrap(db.raw(), 0);
    (0..3).for_each(|_| faults.inject(kv::testing::Fault::Conflict));
    assert_eq!(faulty.write(async |tx| tx.set(b"key", b"").map(|()| tx.attempt())).await?, 3);

    let limited = store.with_options(kv::Options::default().timeout(Duration::from_millis(10)));
    let stuck = limited.read(async |_| pending::<Result<()>>().await).await;
    assert_eq!(stuck.unwrap_err().kind(), ErrorKind::TimedOut);

    let indexed = db.store("test").with::<IndexedItem>().build_in_background().open().await?;
    let row_count = loop {
        match indexed.read(async |tx| tx.count(IndexedItem::by_size().eq(1)).await).await {
            Err(error) if error.kind() == ErrorKind::IndexNotReady => {
                db.raw().env().clock().sleep(Duration::from_millis(1)).await;
            }
            result => break result?,
        }
    };
    assert_eq!(row_count, 20);

    // Leaves a build running, for the drop of the database to stop.
    db.store("other")
        .with::<Item>()
        .open()
        .await?
        .load((0..50).map(|id| Item { id, size: 0 }))
        .await?;
    db.store("other").with::<IndexedItem>().build_in_background().throttle(10).open().await?;
    Ok(())
}

async fn check_backup_and_restore(db: &Database, directory: &Path) -> Result<()> {
    let (backup_path, restored_path) = (directory.join("backup"), directory.join("restored"));
    db.backup(&backup_path).await?;
    Database::restore(&backup_path, &restored_path).await?;
    let restored = Database::open(&restored_path).await?;
    let store = restored.store("test").with::<IndexedItem>().open().await?;
    let items: Vec<_> = store.scan(IndexedItem::by_size()).try_collect().await?;
    assert_eq!(items, Vec::from_iter((0..20).map(|id| IndexedItem { id, size: 1 })));
    restored.close().await
}

async fn use_both_kinds_of_storage() {
    use_timers_and_tasks(&Database::memory()).await.unwrap();
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("db");
    let db = Database::open(&path).await.unwrap();
    use_timers_and_tasks(&db).await.unwrap();
    check_backup_and_restore(&db, directory.path()).await.unwrap();
    drop(db);
    Database::open(&path).await.unwrap().close().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn works_with_a_paused_tokio_clock() {
    use_both_kinds_of_storage().await;
}

#[test]
fn works_without_a_time_driver() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(use_both_kinds_of_storage());
}

#[test]
fn works_without_a_tokio_runtime() {
    pollster::block_on(use_both_kinds_of_storage());
}
