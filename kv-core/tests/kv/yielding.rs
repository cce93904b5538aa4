//! Read loops yield by elapsed time, with no tokio runtime.

use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use kv_core::{Database, ReadTx, Result, runtime};

/// Checks that a loop of `read` calls, each followed by 1 ms of work, yields within 50 calls.
fn assert_loop_yields(read: impl AsyncFn(&ReadTx) -> Result<()>) {
    let db = Database::memory();
    let writable = db.begin();
    for tx in [runtime::block_on(db.pin()).unwrap(), writable.snapshot()] {
        let read_loop = pin!(async {
            for _ in 0..50 {
                read(&tx).await.unwrap();
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        assert!(read_loop.poll(&mut Context::from_waker(Waker::noop())).is_pending());
    }
}

#[test]
fn every_kind_of_read_yields() {
    assert_loop_yields(async |tx| tx.get(b"a").await.map(drop));
    assert_loop_yields(async |tx| tx.get_many(&[b"a", b"b"]).await.map(drop));
    assert_loop_yields(async |tx| tx.range(b"a", b"b").fetch().await.map(drop));
}

#[tokio::test]
async fn block_on_inside_a_runtime_completes_yields_and_spawned_tasks() {
    let output = runtime::block_on(async {
        runtime::yield_now().await;
        runtime::spawn(async { 7 }).await
    });
    assert_eq!(output.unwrap(), 7);
}
