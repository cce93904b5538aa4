//! Closures that borrow must still be accepted by `tokio::spawn`.

use futures_util::TryStreamExt;
use kv_core::testing::database;
use kv_core::{Bytes, Database, Result};

type AnyError = Box<dyn std::error::Error + Send + Sync>;

async fn exercise_every_api(db: Database, key: Vec<u8>) -> Result<Vec<Bytes>, AnyError> {
    let keys = vec![&key[..], b"other"];
    db.write(async |tx| keys.iter().try_for_each(|key| tx.set(key, b"1"))).await?;
    let watch = db.try_write(async |tx| Ok::<_, AnyError>(tx.watch(&key).await?)).await?;
    db.retry_write(|tx| std::future::ready(tx.set(&key, b"2"))).await?;
    watch.await?;

    let mut tx = db.begin();
    tx.set(b"other", &tx.get(&key).await?.unwrap_or_default())?;
    let stamp = tx.versionstamp();
    if let Err(error) = tx.commit().await {
        tx.on_error(error).await?;
    }
    stamp.await?;

    let mut values = db.read(async |tx| tx.get_many(&keys).await).await?;
    let scan = db.try_read(async |tx| {
        let rows = tx.range(&key, b"z").stream().map_ok(|(_, value)| Some(value));
        Ok::<Vec<_>, AnyError>(rows.try_collect().await?)
    });
    values.extend(scan.await?);
    let key = &key;
    values.push(db.retry_read(|tx| async move { tx.get(key).await }).await?);
    Ok(values.into_iter().flatten().collect())
}

#[tokio::test(flavor = "multi_thread")]
async fn every_future_can_be_spawned() {
    let task = tokio::spawn(async { exercise_every_api(database().await, b"key".to_vec()).await });
    assert_eq!(task.await.unwrap().unwrap(), ["2"; 5]);
}

#[tokio::test(flavor = "multi_thread")]
async fn handles_work_from_other_tasks() {
    let db = database().await;
    let outcome = db.write(async |tx| {
        let tasks = (0..8).map(|key| {
            let tx = tx.clone();
            tokio::spawn(async move { tx.set(&[key], b"").and(tx.read_version().await) })
        });
        let versions = futures_util::future::try_join_all(tasks).await.unwrap();
        let versions = versions.into_iter().collect::<Result<Vec<_>>>()?;
        Ok((versions, tx.range(b"", b"a").fetch().await?.len()))
    });
    let (versions, rows) = outcome.await.unwrap();
    assert_eq!((vec![versions[0]; 8], rows), (versions, 8));
}
