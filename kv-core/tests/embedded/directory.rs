//! A database directory that is moved, removed, owned by another user, or a mount point.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::{MetadataExt, chown, symlink};
use std::path::Path;

use kv_core::embedded::{Embedded, EmbeddedOptions, backup, restore};
use kv_core::engine::Engine;
use kv_core::{ErrorKind, Op, Result};
use tempfile::tempdir;

use crate::harness::{create_commit, read_all_rows};

fn open(path: impl AsRef<Path>) -> Result<Embedded> {
    Embedded::open(path, EmbeddedOptions::default())
}

fn read_keys(path: impl AsRef<Path>) -> Vec<Vec<u8>> {
    read_all_rows(&open(path).unwrap()).unwrap().into_keys().collect()
}

async fn write_sstable(engine: &Embedded, key: &str) {
    engine.commit(create_commit(Op::Set, key, "")).await.unwrap();
    engine.compact().await.unwrap();
}

#[tokio::test]
async fn a_moved_database_does_not_write_to_its_old_path() {
    let root = tempdir().unwrap();
    let [path, moved] = ["db", "moved"].map(|name| root.path().join(name));
    let engine = open(&path).unwrap();
    fs::rename(&path, &moved).unwrap();
    write_sstable(&open(&path).unwrap(), "b").await;
    write_sstable(&engine, "a").await;
    drop(engine);
    assert_eq!([read_keys(moved), read_keys(path)], [[b"a"], [b"b"]]);
}

#[tokio::test]
async fn the_first_commit_after_removal_fails() {
    let root = tempdir().unwrap();
    let engine = open(root.path().join("db")).unwrap();
    fs::remove_dir_all(root.path().join("db")).unwrap();
    let error = engine.commit(create_commit(Op::Set, "key", "")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert!(error.to_string().contains("kv-0.log was deleted"), "{error}");
}

#[test]
fn the_lock_file_and_the_directory_each_exclude_a_second_owner() {
    let root = tempdir().unwrap();
    let lock_path = root.path().join("kv.lock");
    let lock_file = fs::File::create(&lock_path).unwrap();
    lock_file.try_lock().unwrap();
    assert_eq!(open(root.path()).unwrap_err().kind(), ErrorKind::Locked);
    lock_file.unlock().unwrap();

    let _owner = open(root.path()).unwrap();
    assert!(lock_file.try_lock().is_err());
    fs::remove_file(lock_path).unwrap();
    assert_eq!(open(root.path()).unwrap_err().kind(), ErrorKind::Locked);
}

#[tokio::test]
async fn new_files_and_directories_inherit_the_owner() {
    let root = tempdir().unwrap();
    // Only root can change the owner. For other users the expected owner is their own.
    drop(chown(root.path(), Some(4321), Some(4322)));
    let read_owner = |path: &Path| path.metadata().map(|found| (found.uid(), found.gid())).unwrap();
    let [path, copy] = ["db", "copy"].map(|name| root.path().join(name));
    let engine = open(&path).unwrap();
    write_sstable(&engine, "a").await;
    backup(&engine, &copy).await.unwrap();
    drop(engine);
    for directory in [path, copy] {
        let files = fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().path());
        for path in files.chain([directory]) {
            assert_eq!(read_owner(&path), read_owner(root.path()), "{path:?}");
        }
    }
}

#[tokio::test]
async fn open_backup_and_restore_use_an_empty_volume_in_place() {
    for (has_lost_and_found, is_symlink) in [(false, false), (true, false), (false, true)] {
        let root = tempdir().unwrap();
        let paths = ["db", "copy", "restored"].map(|name| {
            let (volume, link) = (root.path().join(name), root.path().join(format!("{name}.link")));
            fs::create_dir_all(volume.join(if has_lost_and_found { "lost+found" } else { "" }))
                .unwrap();
            symlink(&volume, &link).unwrap();
            if is_symlink { link } else { volume }
        });
        let read_inodes = || paths.each_ref().map(|path| path.metadata().unwrap().ino());
        let (expected_inodes, [path, copy, restored]) = (read_inodes(), &paths);
        let engine = open(path).unwrap();
        write_sstable(&engine, "a").await;
        backup(&engine, copy).await.unwrap();
        restore(copy, restored).await.unwrap();
        assert_eq!(fs::read_dir(copy).unwrap().count(), 4 + usize::from(has_lost_and_found));
        assert_eq!(read_keys(restored), [b"a"]);
        assert_eq!(read_inodes(), expected_inodes, "a mount point cannot be replaced");
    }
}
