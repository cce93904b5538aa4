//! Databases under a prefix.

use kv_core::engine::Commit;
use kv_core::testing::database;
use kv_core::{Database, Op, Options, Pairs, Priority};

use crate::support::{rows, set, stamped};

#[tokio::test]
async fn keys_stay_under_their_prefix() {
    let root = database().await.with_options(Options::default().no_commit_markers());
    let (a, b) = (root.prefixed(b"a/"), root.prefixed(b"b/"));
    set(&a, b"key", b"a").await;
    set(&b, b"key", b"b").await;

    let mut tx = a.begin();
    tx.clear_range(b"", b"\xff").unwrap();
    tx.set_stamped_key(&stamped(b"log/"), b"entry").unwrap();
    let entry = [&b"a/log/"[..], &tx.commit().await.unwrap().unwrap()].concat();
    assert_eq!(rows(&a, b"", b"\xff").await, Pairs::from_iter([(&entry[2..], "entry")]));
    let expected = Pairs::from_iter([(&entry[..], "entry"), (b"b/key", "b")]);
    assert_eq!(rows(&root, b"", b"\xff").await, expected);

    tx.reset();
    tx.get(b"key").await.unwrap();
    tx.set(b"other", b"").unwrap();
    set(&root, b"a/key", b"").await;
    assert_eq!(tx.commit().await.unwrap_err().conflicting_key(), Some(&b"key"[..]));
}

#[tokio::test]
async fn split_points_are_keys_of_the_prefixed_database() {
    let db = database().await.prefixed(b"prefix/");
    for chunk in 0..8 {
        let load = db.write(async |tx| (0..=255).try_for_each(|i| tx.set(&[chunk, i], &[i; 4000])));
        load.await.unwrap();
    }
    // A cluster's samples lag behind its commits.
    let mut points = Vec::new();
    for _ in 0..50 {
        points = db.split_points(&[1], &[7], 1 << 20).await.unwrap();
        if points.len() > 1 {
            break;
        }
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    assert!(points.len() > 1 && points.is_sorted(), "{points:?}");
    assert!(points.iter().all(|point| [1][..] < point[..] && point[..] < [7][..]));
    assert!((3 << 20..12 << 20).contains(&db.estimated_size(&[1], &[7]).await.unwrap()));
}

#[tokio::test]
async fn early_commits_and_speculative_snapshots_apply_the_prefix() {
    let directory = tempfile::tempdir().unwrap();
    let root = Database::open(directory.path().join("db")).await.unwrap();
    let db = root.prefixed(b"a/");
    let engine = db.engine();
    let mut commit =
        Commit { snapshot: engine.snapshot(Priority::Normal).await.ok(), ..Commit::default() };
    commit.mutations.push(Op::Set, b"key", b"value");
    commit.read_conflicts.push(b"key", b"key\0");

    let durable = engine.accept(&commit).expect("an idle engine accepts").unwrap();
    // There is no speculative snapshot once the commit is durable.
    let snapshot = match engine.snapshot_ahead() {
        Some(snapshot) => snapshot,
        None => engine.snapshot(Priority::Normal).await.unwrap(),
    };
    assert_eq!(snapshot.get(b"key").await.unwrap().unwrap(), "value");
    durable.await.unwrap();
    assert_eq!(rows(&root, b"", b"\xff").await, Pairs::from_iter([("a/key", "value")]));
}
