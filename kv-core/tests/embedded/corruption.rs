//! Corrupt files give `Corrupt` or the right data.

use std::collections::BTreeMap;

use kv_core::embedded::{Embedded, Faults, SimulatedDisk, Step};
use kv_core::{ErrorKind, Op, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed as checksum;

use crate::harness::{
    Map, TINY_BUDGET_BYTES, TestEngine, create_commit, create_options, expect_ready, read_all_rows,
    take_snapshot,
};

pub type Files = BTreeMap<String, Vec<u8>>;

/// A database with two SSTables, tombstones and clears, and commits in both files of the WAL.
pub fn create_fixture() -> (Files, Map) {
    let engine = TestEngine::new(TINY_BUDGET_BYTES);
    for round in 0..4 {
        let mut commit =
            create_commit(Op::ClearRange, format!("key {round}1"), format!("key {round}3"));
        commit.mutations.push(Op::Clear, format!("key 0{round}").as_bytes(), &[]);
        for index in (round..50).step_by(if round == 0 { 1 } else { 17 }) {
            commit.mutations.push(Op::Set, format!("key {index:02}").as_bytes(), &[round; 9]);
        }
        engine.write(commit).unwrap();
        engine.set(format!("last {round}"), [round; 400]).unwrap();
        if round < 3 {
            engine.step(Step::Commit);
            engine.step(Step::Rest);
        }
        if round < 2 {
            engine.step(Step::Checkpoint);
        }
    }
    engine.step(Step::Rest);
    let files = engine.disk.files();
    assert_eq!(files.keys().filter(|name| name.ends_with(".run")).count(), 2);
    (files, read_all_rows(&engine).unwrap())
}

fn read_all(files: Files, read_only: bool, keys: &Map) -> Result<Map> {
    let options = create_options(&SimulatedDisk::with_files(0, files), TINY_BUDGET_BYTES);
    let engine = if read_only {
        Embedded::open_read_only("db", options)
    } else {
        Embedded::open("db", options)
    }?;
    for (key, value) in keys.iter().step_by(7) {
        if let Ok(found) = expect_ready(take_snapshot(&engine).get(key)) {
            assert_eq!(found.as_deref(), Some(&value[..]));
        }
    }
    read_all_rows(&engine)
}

/// Returns whether the corruption was reported.
fn check(corrupted: Files, expected: &Map, read_only: bool, context: &str) -> bool {
    match read_all(corrupted, read_only, expected) {
        Ok(found) => assert!(found == *expected, "{context}: wrong data"),
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::Corrupt, "{context}: {error}");
            return true;
        }
    }
    false
}

/// Corrupts each file at each offset, and checks that most corruption of each file is reported.
fn corrupt_each_byte(corrupt: impl Fn(&mut Vec<u8>, usize)) {
    let (files, expected) = create_fixture();
    for (name, bytes) in &files {
        let used = bytes.iter().rposition(|&byte| byte != 0).unwrap();
        let reported = (0..bytes.len().min(used + 50)).filter(|&offset| {
            let mut corrupted = files.clone();
            corrupt(corrupted.get_mut(name).unwrap(), offset);
            check(corrupted, &expected, offset % 8 == 0, &format!("{name} at {offset}"))
        });
        assert!(reported.count() > used / 2, "{name}");
    }
}

#[test]
fn a_flipped_bit_anywhere() {
    corrupt_each_byte(|bytes, offset| bytes[offset] ^= 1 << (offset % 7));
}

#[test]
fn a_file_cut_anywhere() {
    corrupt_each_byte(Vec::truncate);
}

#[test]
fn zeros_from_anywhere_to_the_end() {
    corrupt_each_byte(|bytes, offset| bytes[offset..].fill(0));
}

#[test]
fn after_a_crash_a_flipped_bit_in_the_wal_is_no_silent_loss() {
    let engine = TestEngine::new(TINY_BUDGET_BYTES);
    let mut ends = Vec::new();
    for key in ["first", "second", "last"] {
        engine.set(key, "#####").unwrap();
        ends.extend(
            memchr::memmem::rfind(&engine.disk.files()["kv-0.log"], b"#####").map(|at| at + 5),
        );
    }
    let (killed, expected) = (engine.disk.files(), read_all_rows(&engine).unwrap());
    // After a power loss, no later record may remain to show that the last commit was complete.
    for (files, end) in [(killed, ends[2]), (engine.disk.power_cut().files(), ends[1])] {
        for offset in 0..end {
            let mut corrupted = files.clone();
            corrupted.get_mut("kv-0.log").unwrap()[offset] ^= 1;
            assert!(check(corrupted, &expected, false, &format!("byte {offset}")));
        }
    }
}

#[test]
fn after_a_failed_commit_a_flipped_bit_in_the_one_before_is_no_silent_loss() {
    let engine = TestEngine::new(TINY_BUDGET_BYTES);
    engine.set("kept", "#####").unwrap();
    engine
        .disk
        .set_faults(Faults { fail_at: Some(engine.disk.operations() + 1), ..Faults::default() });
    assert_eq!(engine.set("rejected", "").unwrap_err().kind(), ErrorKind::Io);
    let (mut files, expected) = (engine.disk.power_cut().files(), read_all_rows(&engine).unwrap());
    assert!(!check(files.clone(), &expected, false, "intact"));
    let wal = files.get_mut("kv-0.log").unwrap();
    let value = memchr::memmem::find(wal, b"#####").unwrap();
    wal[value] ^= 1;
    assert!(check(files, &expected, false, "corrupted"));
}

#[test]
fn a_missing_file() {
    let (files, expected) = create_fixture();
    for name in files.keys() {
        for read_only in [false, true] {
            let mut corrupted = files.clone();
            corrupted.remove(name);
            assert!(check(corrupted, &expected, read_only, name));
        }
    }
}

#[test]
fn a_file_replaced_by_another() {
    let (files, expected) = create_fixture();
    for name in files.keys() {
        for (other, bytes) in files.iter().filter(|(other, _)| *other != name) {
            let mut corrupted = files.clone();
            corrupted.insert(name.clone(), bytes.clone());
            assert!(check(corrupted, &expected, false, &format!("{other} as {name}")));
        }
    }
}

#[test]
fn a_corrupt_database_is_left_unchanged() {
    let (mut files, _) = create_fixture();
    files.get_mut("kv-0.log").unwrap()[45] ^= 1;
    let disk = SimulatedDisk::with_files(0, files.clone());
    assert_eq!(
        TestEngine::open(&disk, TINY_BUDGET_BYTES).err().unwrap().kind(),
        ErrorKind::Corrupt
    );
    assert!(disk.files() == files);
}

#[test]
fn a_manifest_that_would_reuse_an_sstable_id() {
    let (mut files, _) = create_fixture();
    let manifest = files.get_mut("kv.manifest").unwrap();
    // The next SSTable's id is the fourth number after the salt, and each number ends in a byte
    // below 128.
    let next_sstable_id = (32..).filter(|&at| manifest[at] < 128).nth(3).unwrap();
    manifest[next_sstable_id] -= 1;
    let (body, sum) = manifest.split_last_chunk_mut().unwrap();
    *sum = checksum(body, 0).to_le_bytes();
    let opened = TestEngine::open(&SimulatedDisk::with_files(0, files), TINY_BUDGET_BYTES);
    assert_eq!(opened.err().unwrap().kind(), ErrorKind::Corrupt);
}
