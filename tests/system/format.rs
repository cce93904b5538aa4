//! Databases written in each format, which every later release must read completely.

use std::fs;
use std::path::{Path, PathBuf};

use kv_core::embedded::SimulatedDisk;
use kv_core::tuple::{pack, unpack};
use record_layer::{Database, Result};
use tempfile::TempDir;

use crate::support::executor::SimulatedClock;
use crate::support::simulated_node::SimulatedNode;
use crate::support::{fixture, format_2_features, in_flight};

const CURRENT_FORMAT: u8 = 2;

/// Enough to split a record.
const PORTRAIT_BYTES: usize = 100_100;

fn get_fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

/// A writable copy of the fixture `name`.
pub fn copy_fixture(name: &str) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for file in fs::read_dir(get_fixture_path(name)).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    copy
}

#[tokio::test]
async fn the_fixture_opens_and_reads_whole() {
    for format in 1..=CURRENT_FORMAT {
        let copy = copy_fixture(&format!("format-{format}"));
        let lag = Database::open_read_only(copy.path()).await.unwrap().stats().storage;
        assert!(lag.checkpoint_lag_bytes > 0, "some commits are only in the log");
        fixture::check(&Database::open(copy.path()).await.unwrap(), PORTRAIT_BYTES).await.unwrap();
    }
}

#[tokio::test]
async fn cursors_jobs_and_migrations_of_every_format_continue() {
    for format in 1..=CURRENT_FORMAT {
        let copy = copy_fixture(&format!("format-{format}-in-flight"));
        in_flight::check_reads(&Database::open_read_only(copy.path()).await.unwrap())
            .await
            .unwrap();
        let db = Database::open(copy.path()).await.unwrap();
        // The first open upgrades the catalog, and the second decodes the result.
        in_flight::check_reads(&db).await.unwrap();
        in_flight::check_reads(&db).await.unwrap();
        in_flight::check_resumption(&db).await.unwrap();
    }
}

#[tokio::test]
async fn the_features_of_format_2_keep_their_stored_form() {
    let copy = copy_fixture("format-2-features");
    format_2_features::check(&Database::open_read_only(copy.path()).await.unwrap()).await.unwrap();
}

/// The format byte of the catalog of the store `name`.
async fn get_catalog_format(db: &Database, name: &str) -> u8 {
    let to_key = |tuple: Vec<u8>| [vec![0xFD], tuple].concat();
    let read_format = db.raw().read(async |tx| {
        let store_id: u64 = unpack(&tx.get(&to_key(pack(&(0, name)))).await?.unwrap()).unwrap();
        Ok(tx.get(&to_key(pack(&(store_id, 0, 0)))).await?.unwrap()[0])
    });
    read_format.await.unwrap()
}

#[tokio::test]
async fn only_a_client_that_declares_types_upgrades_the_store_that_it_opens() {
    let copy = copy_fixture("format-1");
    let db = Database::open(copy.path()).await.unwrap();
    let untyped = db.store("library").open().await.unwrap();
    assert_eq!(untyped.record_types().await.unwrap().len(), 3);
    assert_eq!(get_catalog_format(&db, "library").await, 1);

    db.store("library").with::<fixture::Author>().open().await.unwrap();
    assert_eq!(get_catalog_format(&db, "library").await, CURRENT_FORMAT);
    assert_eq!(get_catalog_format(&db, "other\0store").await, 1);
    assert_eq!(untyped.verify().await.unwrap().problems, []);
}

fn write_fixture(name: &str, write: impl AsyncFnOnce(&Database) -> Result<()>) {
    let disk = SimulatedDisk::new(0);
    let node = SimulatedNode::start(&disk, &SimulatedClock::default(), 256 << 10, 1).unwrap();
    node.block_on(write(&node.db)).unwrap();
    let directory = get_fixture_path(name);
    if directory.exists() {
        fs::remove_dir_all(&directory).unwrap();
    }
    fs::create_dir(&directory).unwrap();
    // The database is still open, so these are the files that a crash would leave.
    for (name, bytes) in disk.files() {
        fs::write(directory.join(name), bytes).unwrap();
    }
}

#[test]
#[ignore = "replaces the fixtures of the current format; run it only until that is released"]
fn write_current_fixtures() {
    let name = format!("format-{CURRENT_FORMAT}");
    write_fixture(&name, async |db| fixture::write(db, PORTRAIT_BYTES).await);
    write_fixture(&format!("{name}-in-flight"), in_flight::write);
    write_fixture("format-2-features", format_2_features::write);
}
