//! When the loops retry, wait and fail.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use futures_util::future::join_all;
use kv_core::testing::{Fault, Faulty, RoundTrips, database};
use kv_core::{Atomic, CancellationToken, Error, ErrorKind, Options};
use tokio::time::{Instant, sleep};

use crate::support::{add, code, create_simulated_database, get, get_stored_number, set};

#[derive(Debug, PartialEq)]
struct AppError(String);

impl From<Error> for AppError {
    fn from(error: Error) -> Self {
        Self(error.to_string())
    }
}

#[tokio::test]
async fn a_failed_read_is_retried_even_if_swallowed_or_wrapped() {
    let (db, faults) = Faulty::wrap(&database().await, 0);
    faults.inject(Fault::TooOld);
    assert!(db.read(async |tx| Ok(tx.get(b"a").await.is_ok())).await.unwrap());
    faults.inject(Fault::TooOld);
    assert!(db.write(async |tx| Ok(tx.get(b"a").await.is_ok())).await.unwrap());
    faults.inject(Fault::TooOld);
    let wrapped = db.try_write(async |tx| {
        tx.get(b"a").await.map_err(|_| AppError("hidden".into()))?;
        Ok::<_, AppError>((tx.attempt(), tx.last_error().map(|error| error.kind())))
    });
    assert_eq!(wrapped.await, Ok((1, Some(ErrorKind::TooOld))));
    assert_eq!(db.stats().retries, 3);
}

#[tokio::test]
async fn the_applications_own_error_ends_the_loop_and_writes_nothing() {
    let db = database().await;
    let rejected = db.try_write(async |tx| {
        tx.set(b"a", b"")?;
        Err::<(), _>(AppError(format!("attempt {}", tx.attempt())))
    });
    assert_eq!(rejected.await, Err(AppError("attempt 0".into())));
    assert_eq!(get(&db, b"a").await, None);
}

#[tokio::test(start_paused = true)]
async fn conflicts_from_a_nested_transaction_are_retried_without_stalling() {
    let db = create_simulated_database(0);
    for (conflicts, longest_wait) in [(1, Duration::ZERO), (5, Duration::from_millis(100))] {
        let start = Instant::now();
        let outer = db.write(async |tx| {
            add(tx, b"key", 1).await?;
            if tx.attempt() < conflicts {
                db.write(async |inner| add(inner, b"key", 100).await).await?;
            }
            Ok(tx.attempt())
        });
        assert_eq!(outer.await.unwrap(), conflicts);
        assert!(start.elapsed() <= longest_wait);
    }
    assert_eq!(get_stored_number(&db, b"key").await, 602);
    let stats = db.stats();
    assert_eq!((stats.commits, stats.conflicts, stats.retries), (8, 6, 6));
}

#[tokio::test(start_paused = true)]
async fn the_retry_limit_and_the_deadline_end_a_loop_that_always_fails() {
    let (db, faults) = Faulty::wrap(&create_simulated_database(0), 0);
    faults.set_rate(Fault::Conflict, 1.0);
    let write = async |options| db.with_options(options).write(async |tx| tx.set(b"a", b"")).await;
    assert_eq!(code(write(Options::default().retry_limit(3)).await), 1020);
    assert_eq!(faults.count(Fault::Conflict), 4);

    let start = Instant::now();
    let error = write(Options::default()).await.unwrap_err();
    assert_eq!((error.kind(), start.elapsed().as_secs()), (ErrorKind::TimedOut, 60));
    assert!(error.to_string().contains("another transaction"), "{error}");
    // Delays level off at half a second on average.
    assert!((100..160).contains(&faults.count(Fault::Conflict)));
}

#[tokio::test(start_paused = true)]
async fn a_manual_transaction_retries_within_the_same_limits() {
    let (db, faults) = Faulty::wrap(
        &create_simulated_database(0).with_options(Options::default().retry_limit(1)),
        0,
    );
    faults.set_rate(Fault::Conflict, 1.0);
    let mut tx = db.begin();
    tx.set(b"a", b"").unwrap();
    let conflict = tx.commit().await.unwrap_err();
    tx.on_error(conflict.clone()).await.unwrap();
    assert_eq!((tx.attempt(), tx.get(b"a").await.unwrap()), (1, None));
    assert_eq!(code(tx.on_error(conflict).await), 1020);
    assert_eq!(code(tx.get(b"a").await), 1025);

    tx.reset();
    assert_eq!(code(tx.on_error(Error::coded(2102, "not retryable")).await), 2102);
    tx.reset();
    tx.set(b"a", b"").unwrap();
    sleep(Duration::from_secs(61)).await;
    assert_eq!(code(tx.commit().await), 1031);
}

#[tokio::test(start_paused = true)]
async fn a_closure_that_keeps_exceeding_five_seconds_fails_early() {
    let (db, start) = (create_simulated_database(0), Instant::now());
    let slow = db.write(async |tx| {
        add(tx, b"key", 1).await?;
        sleep(Duration::from_secs(6)).await;
        Ok(())
    });
    let error = slow.await.unwrap_err();
    assert_eq!((error.kind(), start.elapsed().as_secs()), (ErrorKind::TooOld, 18));
    assert!(error.to_string().contains("`scan` or a job"));

    let (db, faults) = Faulty::wrap(&db, 0);
    (0..10).for_each(|_| faults.inject(Fault::TooOld));
    assert_eq!(get(&db, b"key").await, None, "a quick closure is not to blame");
}

#[tokio::test]
async fn a_busy_closure_yields_and_meets_its_deadline() {
    let db = database().await.with_options(Options::default().timeout(Duration::from_millis(50)));
    let other_task = tokio::spawn(async {});
    let endless = db.read::<(), _>(async |tx| {
        loop {
            tx.get(b"key").await?;
        }
    });
    assert_eq!(code(endless.await), 1031);
    assert!(other_task.is_finished());
}

#[tokio::test]
async fn cancelling_stops_a_closure_before_its_commit() {
    let (db, token) = (database().await, CancellationToken::new());
    let stoppable = db.with_options(Options::default().cancel_on(token.clone()));
    let stuck = stoppable.write(async |tx| {
        tx.set(b"key", b"")?;
        std::future::pending::<kv_core::Result<()>>().await
    });
    let finishing = stoppable.write(async |tx| {
        token.cancel();
        tx.set(b"key", b"")
    });
    let (stuck, finishing) = tokio::join!(biased; stuck, finishing);
    assert_eq!((code(stuck), code(finishing)), (1025, 1025));
    assert_eq!(code(stoppable.read(async |tx| tx.get(b"key").await).await), 1025);
    assert_eq!(get(&db, b"key").await, None);
}

#[tokio::test(flavor = "multi_thread")]
async fn sixty_four_writers_of_one_key_all_finish_with_few_retries() {
    let db = RoundTrips::wrap(&database().await).0;
    let writers = (0..64).map(|_| {
        let db = db.clone();
        tokio::spawn(async move {
            for _ in 0..10 {
                db.write(async |tx| add(tx, b"hot", 1).await).await.unwrap();
            }
        })
    });
    join_all(writers).await.into_iter().for_each(Result::unwrap);
    assert_eq!(get_stored_number(&db, b"hot").await, 640);
    assert!(db.stats().retries < 3 * 640, "{:?}", db.stats());
}

#[tokio::test(start_paused = true)]
async fn quick_writers_do_not_starve_a_slow_one() {
    let (db, done, commits) =
        (create_simulated_database(0), AtomicBool::new(false), AtomicU32::new(0));
    let quick = async |key: &[u8]| {
        while !done.load(Relaxed) {
            db.write(async |tx| tx.atomic(Atomic::Add, key, &1i64.to_le_bytes())).await.unwrap();
            commits.fetch_add(1, Relaxed);
            sleep(Duration::from_millis(1)).await;
        }
    };
    let slow = async {
        let attempt = db.write(async |tx| {
            tx.get_many(&[b"a", b"b"]).await?;
            sleep(Duration::from_millis(100)).await;
            tx.set(b"c", b"").map(|()| tx.attempt())
        });
        let attempt = attempt.await;
        done.store(true, Relaxed);
        attempt
    };
    let (attempt, (), ()) = tokio::join!(slow, quick(b"a"), quick(b"b"));
    assert_eq!(attempt.unwrap(), 3);
    let total = get_stored_number(&db, b"a").await + get_stored_number(&db, b"b").await;
    assert_eq!(total, commits.into_inner().into());
}

#[tokio::test(start_paused = true)]
async fn a_stuck_transaction_blocks_others_only_briefly() {
    let db = create_simulated_database(0);
    let stuck = db.write(async |tx| {
        add(tx, b"key", 1).await?;
        match tx.attempt() {
            0 | 1 => set(&db, b"key", &[0; 8]).await,
            _ => std::future::pending().await,
        }
        Ok(())
    });
    let start = Instant::now();
    tokio::select! {
        biased;
        _ = stuck => panic!("the closure never returns"),
        () = set(&db, b"key", b"") => assert_eq!(start.elapsed().as_secs(), 1),
    }
}
