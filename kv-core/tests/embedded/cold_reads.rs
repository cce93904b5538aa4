//! A read that needs the disk runs on another thread, and gives the same result.

use std::sync::mpsc;
use std::thread;

use kv_core::embedded::Faults;
use kv_core::engine::{Commit, Engine, Reply};
use kv_core::runtime::block_on;
use kv_core::{ErrorKind, Op, RangeRequest};

use crate::harness::{END, Rows, TestEngine, create_forward_request, scan, take_snapshot};

fn create_rows() -> Rows {
    (0..3000u32).map(|n| (n.to_be_bytes().to_vec(), n.to_string().repeat(20).into())).collect()
}

fn create_load_commit() -> Commit {
    let mut commit = Commit::default();
    create_rows().iter().for_each(|(key, value)| commit.mutations.push(Op::Set, key, value));
    commit
}

fn create_cold_engine() -> TestEngine {
    let engine = TestEngine::new(1 << 20);
    engine.write(create_load_commit()).unwrap();
    engine.wait(engine.compact()).unwrap();
    engine.disk.set_faults(Faults { is_cache_cold: true, ..Faults::default() });
    engine
}

/// Awaits `read`, and asserts that its first disk read was on another thread.
fn read_off_thread<T>(engine: &TestEngine, read: impl FnOnce() -> Reply<T>) -> T {
    let (sender, reading_thread) = mpsc::channel();
    engine.disk.before_next_read(move || sender.send(thread::current().id()).unwrap());
    let result = block_on(read()).unwrap();
    assert_ne!(reading_thread.try_recv().unwrap(), thread::current().id());
    result
}

#[test]
fn no_read_waits_for_the_disk_on_the_calling_thread() {
    let (engine, rows) = (create_cold_engine(), create_rows());
    let snapshot = take_snapshot(&engine);
    assert_eq!(read_off_thread(&engine, || snapshot.get(&rows[7].0)).unwrap(), rows[7].1);
    assert!(matches!(snapshot.get(&rows[7].0), Reply::Ready(_)), "the block is now cached");

    let keys = [&rows[900].0[..], b"absent", &rows[7].0, &rows[500].0];
    let values = read_off_thread(&engine, || snapshot.get_many(&keys));
    let expected = [Some(&rows[900].1[..]), None, Some(&rows[7].1), Some(&rows[500].1)];
    assert_eq!(Vec::from_iter(values.iter().map(Option::as_deref)), expected);

    let request = create_forward_request(&rows[1000].0, &rows[1500].0, usize::MAX);
    assert_eq!(read_off_thread(&engine, || snapshot.count_range(request)).row_count, 500);
    let request = RangeRequest { reverse: true, ..create_forward_request(b"", END, 400) };
    let batch = read_off_thread(&engine, || snapshot.range(request));
    assert_eq!(batch.rows, rows.iter().rev().take(400).cloned().collect());
    assert_eq!(scan(&*snapshot, create_forward_request(b"", END, 170)).unwrap(), rows);
}

#[test]
fn a_failed_cold_read_is_an_error() {
    let engine = create_cold_engine();
    engine.disk.set_faults(Faults { is_cache_cold: true, read_failure: 1.0, ..Faults::default() });
    let error = block_on(take_snapshot(&engine).get(&create_rows()[0].0)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn files_that_the_system_has_evicted_read_whole() {
    use kv_core::embedded::{Embedded, EmbeddedOptions};
    let directory = tempfile::tempdir().unwrap();
    let engine = Embedded::open(directory.path(), EmbeddedOptions::default()).unwrap();
    engine.commit(create_load_commit()).await.unwrap();
    engine.compact().await.unwrap();
    for entry in std::fs::read_dir(directory.path()).unwrap() {
        let file = std::fs::File::open(entry.unwrap().path()).unwrap();
        rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    }
    let request = create_forward_request(b"", END, 170);
    assert_eq!(scan(&*take_snapshot(&engine), request).unwrap(), create_rows());
}
