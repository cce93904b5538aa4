//! Backup and restore.

use std::fs;
use std::sync::Arc;

use kv_core::embedded::{Embedded, EmbeddedOptions, backup, restore};
use kv_core::engine::{Engine, METADATA_VERSION_KEY};
use kv_core::{Atomic, ErrorKind, Op};
use tempfile::tempdir;

use crate::harness::{create_commit, read_all_rows, take_snapshot};

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_under_writes_is_one_version_and_can_be_restored() {
    let root = tempdir().unwrap();
    let [live, copy, restored] = ["live", "copy", "restored"].map(|name| root.path().join(name));
    let engine =
        Arc::new(Embedded::open(live, EmbeddedOptions::default().memory_budget(1 << 20)).unwrap());
    let mut filling = create_commit(Op::SetStampedValue, METADATA_VERSION_KEY, [0; 14]);
    (0..1000).for_each(|i| filling.mutations.push(Op::Set, format!("m{i}").as_bytes(), &[1; 1000]));
    let stamp = engine.commit(filling).await.unwrap();

    // The two counters lie at opposite ends of a copy that takes several batches.
    let mut count = create_commit(Op::Atomic(Atomic::Add), "a", [1, 0, 0, 0]);
    count.mutations.push(Op::Atomic(Atomic::Add), b"z", &[1, 0, 0, 0]);
    engine.commit(count.clone()).await.unwrap();
    let writing = engine.clone();
    let writer = tokio::spawn(async move { while writing.commit(count.clone()).await.is_ok() {} });
    let (source, dest) = (engine.clone(), copy.clone());
    tokio::spawn(async move { backup(&*source, dest).await }).await.unwrap().unwrap();
    engine.close().await.unwrap();
    writer.await.unwrap();

    tokio::spawn(restore(copy, restored.clone())).await.unwrap().unwrap();
    let restored = Embedded::open(restored, EmbeddedOptions::default()).unwrap();
    let found = read_all_rows(&restored).unwrap();
    assert_eq!((found.len(), &found[&b"a"[..]]), (1003, &found[&b"z"[..]]));
    assert_eq!(take_snapshot(&restored).metadata_version(), Some(stamp));
    assert!(restored.commit(create_commit(Op::Set, "new", "")).await.unwrap() > stamp);
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 3);
}

#[tokio::test]
async fn a_copy_that_fails_leaves_nothing_and_replaces_nothing() {
    let root = tempdir().unwrap();
    let [copy, restored] = ["copy", "restored"].map(|name| root.path().join(name));
    let engine = Embedded::memory(EmbeddedOptions::default());
    engine.commit(create_commit(Op::Set, "key", "value")).await.unwrap();
    fs::create_dir(&copy).unwrap();
    backup(&engine, &copy).await.unwrap();
    assert_eq!(backup(&engine, &copy).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(restore(&restored, &copy).await.unwrap_err().kind(), ErrorKind::NotFound);

    let sstable = copy.join("kv-000001.run");
    let mut bytes = fs::read(&sstable).unwrap();
    bytes[10] ^= 1;
    fs::write(sstable, bytes).unwrap();
    assert_eq!(restore(&copy, &restored).await.unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
}
