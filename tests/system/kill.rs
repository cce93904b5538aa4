//! A real process on real files, killed without warning.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::mem::DropGuard;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use fastrand::Rng;
use record_layer::Database;

use crate::support::{get_setting, ledger};

/// Starting a new database periodically keeps each check short.
const KILLS_PER_DATABASE: u64 = 20;

/// Writes until it is killed, and prints each transfer once it has been acknowledged.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "the child process of the test below"]
async fn run_child_process() {
    let Some(path) = std::env::var_os("CHILD_DATABASE_PATH") else { return };
    println!("\nopening");
    let store = ledger::open_store(&ledger::open_small_database(path.as_ref()).await).await;
    for writer in 0..4 {
        let (store, first) = (store.clone(), get_setting("CHILD_ROUND", 0) << 32);
        tokio::spawn(async move {
            for number in (first + writer..).step_by(4) {
                ledger::commit_transfer(&store, number).await.unwrap();
                println!("{number}");
            }
        });
    }
    for job in 0..u64::MAX {
        ledger::run_visit_job(&store, job).await.unwrap();
        println!("job done");
    }
}

/// Returns the transfers that were acknowledged.
fn run_and_kill(path: &Path, round: u64) -> Vec<u64> {
    let mut random = Rng::with_seed(round);
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "kill::run_child_process", "--ignored", "--nocapture"]);
    command.env("CHILD_DATABASE_PATH", path).env("CHILD_ROUND", round.to_string());
    let child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut child = DropGuard::new(child, |mut child| _ = child.kill().and_then(|()| child.wait()));
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line == "opening").expect("the child starts");

    // With none to wait for, the kill often comes during recovery.
    let awaited_count = random.usize(..40).saturating_sub(8);
    let mut numbers = lines.filter_map(|line| line.parse().ok());
    let mut acknowledged: Vec<_> = numbers.by_ref().take(awaited_count).collect();
    std::thread::sleep(Duration::from_micros(random.u64(..3000)));
    assert_eq!(child.try_wait().unwrap(), None, "the child exited before it was killed");
    drop(child);
    acknowledged.extend(numbers);
    acknowledged
}

#[tokio::test]
async fn a_killed_process_loses_and_duplicates_nothing() {
    let (rounds, mut transfer_count) = (Vec::from_iter(0..get_setting("KILLS", 20)), 0);
    for rounds in rounds.chunks(KILLS_PER_DATABASE as usize) {
        let directory = tempfile::tempdir().unwrap();
        let (path, mut known) = (directory.path(), BTreeSet::new());
        ledger::create_store(&Database::open(path).await.unwrap()).await;
        for &round in rounds {
            known.extend(run_and_kill(path, round));
            // A reader leaves the recovery to the next child.
            let db = match round % 4 {
                3 => Database::open(path).await,
                _ => Database::open_read_only(path).await,
            };
            let stored = BTreeSet::from_iter(ledger::check_ledger(&db.unwrap()).await);
            assert_eq!(known.difference(&stored).next(), None, "lost in round {round}");
            if round % 4 == 3 {
                known = stored;
            }
        }
        transfer_count += known.len();
    }
    println!("{} kills among {transfer_count} transfers", rounds.len());
}
