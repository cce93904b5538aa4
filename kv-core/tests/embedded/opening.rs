//! Creating, rejecting, locking, closing, and opening read-only beside a writer.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use kv_core::embedded::{Embedded, EmbeddedOptions};
use kv_core::engine::Engine;
use kv_core::{Atomic, Database, ErrorKind, Op, Priority, Result, WriteTx};
use tempfile::tempdir;

use crate::harness::{
    TINY_BUDGET_BYTES, create_commit, expect_ready, read_all_rows, take_snapshot,
};

fn open(path: impl AsRef<Path>) -> Result<Embedded> {
    Embedded::open(path, EmbeddedOptions::default())
}

fn get_error_kind<T>(result: Result<T>) -> ErrorKind {
    result.err().expect("an error").kind()
}

fn read_files(directory: &Path) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect();
    files.sort();
    files
}

#[tokio::test]
async fn a_database_is_created_at_an_absent_or_empty_path() {
    let root = tempdir().unwrap();
    fs::write(root.path().join("file"), "").unwrap();
    fs::create_dir(root.path().join("directory")).unwrap();
    for path in ["nothing", "file", "directory"].map(|name| root.path().join(name)) {
        let existed = path.exists();
        assert_eq!(
            get_error_kind(Embedded::open(&path, EmbeddedOptions::default().create(false))),
            ErrorKind::NotFound
        );
        assert_eq!(
            get_error_kind(Embedded::open_read_only(&path, EmbeddedOptions::default())),
            ErrorKind::NotFound
        );
        assert_eq!(path.exists(), existed);

        open(&path).unwrap().commit(create_commit(Op::Set, "key", "value")).await.unwrap();
        fs::write(path.join(".DS_Store"), "not ours").unwrap();
        assert_eq!(read_all_rows(&open(&path).unwrap()).unwrap()[&b"key"[..]], b"value");
    }
    assert_eq!(get_error_kind(open(root.path().join("no/parent"))), ErrorKind::NotFound);
}

#[test]
fn any_other_path_is_rejected_unchanged() {
    let root = tempdir().unwrap();
    fs::write(root.path().join("notes.txt"), "dear diary").unwrap();
    let before = read_files(root.path());
    for path in [root.path().to_owned(), root.path().join("notes.txt")] {
        assert_eq!(get_error_kind(open(&path)), ErrorKind::NotADatabase);
        assert_eq!(
            get_error_kind(Embedded::open_read_only(&path, EmbeddedOptions::default())),
            ErrorKind::NotADatabase
        );
    }
    assert_eq!(read_files(root.path()), before);
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let root = tempdir().unwrap();
    let mut manifest =
        [b"kv-core database", &2u64.to_le_bytes()[..], b"and who knows what"].concat();
    manifest.extend(xxhash_rust::xxh3::xxh3_64(&manifest).to_le_bytes());
    fs::write(root.path().join("kv.manifest"), manifest).unwrap();
    let before = read_files(root.path());
    assert_eq!(get_error_kind(open(root.path())), ErrorKind::NewerFormat);
    assert_eq!(read_files(root.path()), before);
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_the_files() {
    use std::os::unix::fs::PermissionsExt;
    let root = tempdir().unwrap();
    let engine = open(root.path().join("db")).unwrap();
    engine.commit(create_commit(Op::Set, "key", "value")).await.unwrap();
    engine.compact().await.unwrap();
    kv_core::embedded::backup(&engine, root.path().join("copy")).await.unwrap();
    for directory in ["db", "copy"].map(|name| root.path().join(name)) {
        for path in read_files(&directory).into_iter().map(|(path, _)| path).chain([directory]) {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        }
    }
}

#[tokio::test]
async fn close_and_drop_finish_commits_and_release_the_lock() {
    let root = tempdir().unwrap();
    let first = open(root.path()).unwrap();
    assert_eq!(get_error_kind(open(root.path())), ErrorKind::Locked);
    let (snapshot, watch) = (take_snapshot(&first), first.watch(b"never", None));
    let commit = first.commit(create_commit(Op::Set, "a", "1"));
    first.close().await.unwrap();
    expect_ready(commit).unwrap();

    let second = open(root.path()).unwrap();
    assert_eq!(get_error_kind(expect_ready(watch)), ErrorKind::Closed);
    assert_eq!(get_error_kind(snapshot.get(b"a").await), ErrorKind::Closed);
    assert_eq!(get_error_kind(first.snapshot(Priority::Normal).await), ErrorKind::Closed);
    assert_eq!(
        get_error_kind(first.commit(create_commit(Op::Set, "a", "2")).await),
        ErrorKind::Closed
    );
    assert_eq!(get_error_kind(first.compact().await), ErrorKind::Closed);
    first.close().await.unwrap();
    drop(first);
    assert_eq!(get_error_kind(open(root.path())), ErrorKind::Locked);

    drop(second.commit(create_commit(Op::Set, "b", "1")));
    drop(second);
    assert_eq!(read_all_rows(&open(root.path()).unwrap()).unwrap().len(), 2);
}

#[tokio::test]
async fn another_process_is_locked_out_but_can_read() {
    const PATH: &str = "KV_TEST_OWNED_DATABASE";
    if let Some(path) = std::env::var_os(PATH) {
        assert_eq!(get_error_kind(open(&path)), ErrorKind::Locked);
        let reader = Embedded::open_read_only(&path, EmbeddedOptions::default()).unwrap();
        assert_eq!(
            get_error_kind(reader.commit(create_commit(Op::Set, "key", "mine")).await),
            ErrorKind::ReadOnly
        );
        return println!("found {}", read_all_rows(&reader).unwrap()[&b"key"[..]].escape_ascii());
    }
    let root = tempdir().unwrap();
    let owner = open(root.path()).unwrap();
    owner.commit(create_commit(Op::Set, "key", "the value")).await.unwrap();
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["another_process_is_locked_out", "--nocapture"]).env(PATH, root.path());
    assert!(String::from_utf8(child.output().unwrap().stdout).unwrap().contains("found the value"));
}

#[tokio::test]
async fn a_reader_opened_under_writes_sees_all_that_was_acknowledged() {
    const COMMITS: u64 = 1000;
    let root = tempdir().unwrap();
    let path = root.path().to_owned();
    let owner =
        Embedded::open(&path, EmbeddedOptions::default().memory_budget(4 * TINY_BUDGET_BYTES))
            .unwrap();
    static ACKNOWLEDGED: AtomicU64 = AtomicU64::new(0);
    let reader = std::thread::spawn(move || {
        loop {
            let before = ACKNOWLEDGED.load(SeqCst);
            let mut found = read_all_rows(
                &Embedded::open_read_only(&path, EmbeddedOptions::default()).unwrap(),
            )
            .unwrap();
            let count = found
                .remove(&b"count"[..])
                .map_or(0, |n| u64::from_le_bytes(n.try_into().unwrap()));
            assert!(count >= before);
            assert_eq!(found.len() as u64, count);
            if before == COMMITS {
                break;
            }
        }
    });
    for number in 1..=COMMITS {
        let mut commit = create_commit(Op::Atomic(Atomic::Add), "count", 1u64.to_le_bytes());
        commit.mutations.push(Op::Set, &number.to_le_bytes(), &[7; 100]);
        owner.commit(commit).await.unwrap();
        ACKNOWLEDGED.store(number, SeqCst);
    }
    reader.join().unwrap();
}

#[tokio::test]
async fn a_read_only_database_uses_its_memory_budget() {
    let root = tempdir().unwrap();
    let writer = Database::open(root.path()).await.unwrap();
    let fill = async |tx: &WriteTx| (0..=200).try_for_each(|key| tx.set(&[key], &[0; 1000]));
    writer.write(fill).await.unwrap();
    writer.compact().await.unwrap();

    let options = EmbeddedOptions::default().memory_budget(TINY_BUDGET_BYTES);
    let reader = Database::open_read_only_with(root.path(), options).await.unwrap();
    for key in 0..=200 {
        assert!(reader.read(async |tx| tx.get(&[key]).await).await.unwrap().is_some());
    }
    assert!(reader.stats().storage.cache_bytes < 2 * TINY_BUDGET_BYTES as u64);
    assert_eq!(get_error_kind(reader.write(fill).await), ErrorKind::ReadOnly);
}
