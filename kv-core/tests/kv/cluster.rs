//! Connecting to a cluster, and losing it.

use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use kv_core::testing::{Server, cluster_file};
use kv_core::{Atomic, Database, ErrorKind, Options};
use tempfile::TempDir;
use tokio::time::sleep;

use crate::support::{add, get_stored_number};

#[tokio::test]
async fn a_bad_cluster_file_is_named_in_the_error() {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("fdb.cluster");
    assert_eq!(Database::connect(&path).await.unwrap_err().kind(), ErrorKind::NotFound);
    for contents in ["", "not a connection string"] {
        std::fs::write(&path, contents).unwrap();
        let error = Database::connect(&path).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotADatabase, "{error}");
        assert!(error.to_string().contains(path.to_str().unwrap()));
    }
}

#[tokio::test(start_paused = true)]
async fn an_unreachable_cluster_is_an_error_at_the_deadline() {
    let directory = TempDir::new().unwrap();
    let (path, _silent) = cluster_file(directory.path());
    assert_eq!(Database::connect(path).await.unwrap_err().kind(), ErrorKind::TimedOut);
}

/// Runs itself as a child process, which leaves with a connection in use.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "set FDBSERVER to an fdbserver binary with fdbcli beside it"]
async fn a_process_exits_cleanly_under_load() {
    const CHILD: &str = "KV_CORE_EXIT_TEST_CLUSTER";
    const STATUS: i32 = 42;
    if let Some(cluster_file) = std::env::var_os(CHILD) {
        let db = Database::connect(cluster_file).await.unwrap();
        for _ in 0..8 {
            let db = db.clone();
            tokio::spawn(async move {
                while db.write(async |tx| add(tx, b"key", 1).await).await.is_ok() {}
            });
        }
        sleep(Duration::from_millis(50)).await;
        std::process::exit(STATUS);
    }
    let server = Server::create();
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--ignored", "a_process_exits_cleanly"]).env(CHILD, server.cluster_file());
    for _ in 0..20 {
        assert_eq!(child.output().unwrap().status.code(), Some(STATUS));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "set FDBSERVER to an fdbserver binary with fdbcli beside it"]
async fn transfers_survive_server_restarts_exactly_once() {
    const ACCOUNTS: u8 = 200;
    let mut server = Server::create();
    let db = Database::connect(server.cluster_file()).await.unwrap();
    let stop = AtomicBool::new(false);

    // Blind deposits are the stricter half: no conflict keeps one from being applied twice.
    let client = async |id: u64| {
        let mut random = fastrand::Rng::with_seed(id);
        let mut acknowledged = Vec::new();
        while !stop.load(Relaxed) {
            let (from, to) = (random.u8(..ACCOUNTS), random.u8(..ACCOUNTS));
            let transfer = db.write(async |tx| {
                if id.is_multiple_of(2) {
                    return add(tx, &[from], -1).await.and(add(tx, &[to], 1).await).map(drop);
                }
                tx.atomic(Atomic::Add, &[from], &(-1i64).to_le_bytes())?;
                tx.atomic(Atomic::Add, &[to], &1i64.to_le_bytes())
            });
            transfer.await.unwrap();
            acknowledged.push((from, to));
        }
        acknowledged
    };
    let restarts = async {
        for _ in 0..8 {
            let commits = db.stats().commits;
            while db.stats().commits < commits + 500 {
                sleep(Duration::from_millis(20)).await;
            }
            server.kill();
            let short_timeout_db =
                db.with_options(Options::default().timeout(Duration::from_millis(200)));
            let unreachable = short_timeout_db.write(async |tx| tx.set(b"never", b"")).await;
            assert_eq!(unreachable.unwrap_err().kind(), ErrorKind::TimedOut);
            server.restart();
        }
        stop.store(true, Relaxed);
    };
    let (acknowledged, ()) = tokio::join!(join_all((0..32).map(client)), restarts);

    let mut balances = [0; ACCOUNTS as usize];
    for (from, to) in acknowledged.concat() {
        balances[from as usize] -= 1;
        balances[to as usize] += 1;
    }
    for (account, balance) in (0..).zip(balances) {
        assert_eq!(get_stored_number(&db, &[account]).await, balance, "account {account}");
    }
    println!("{:?}", db.stats());
}
