//! Commits whose replies are lost.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use kv_core::testing::{Fault, Faulty, RoundTrips, Trips, database};
use kv_core::{Atomic, Database, ErrorKind, Options};

use crate::support::{create_simulated_database, get, get_stored_number, rows, set, stamped};

/// A blind `balance += 10`, which no conflict would stop from being applied twice. Returns its
/// attempt count.
async fn deposit(db: &Database) -> kv_core::Result<u32> {
    let runs = AtomicU32::new(0);
    let stamp = db.write(async |tx| {
        runs.fetch_add(1, Relaxed);
        tx.atomic(Atomic::Add, b"balance", &10i64.to_le_bytes())?;
        tx.set_stamped_value(b"stamp", &stamped(b""))?;
        Ok(tx.versionstamp())
    });
    assert_eq!(stamp.await?.await?[..], get(db, b"stamp").await.unwrap());
    Ok(runs.into_inner())
}

#[tokio::test]
async fn every_sequence_of_losses_applies_a_closure_once() {
    let losses = [Fault::LostReply, Fault::LostRequest, Fault::LateLanding];
    let plain = database().await;
    let mut expected = 0;
    for seed in 0..45 {
        let (db, faults) = Faulty::wrap(&plain, seed as u64);
        // The second loss affects the fence.
        let first = losses[seed % 3];
        faults.inject(first);
        faults.inject(losses[seed / 3 % 3]);
        let runs = deposit(&db).await.unwrap();
        match first {
            Fault::LostReply => assert_eq!(runs, 1),
            Fault::LostRequest => assert_eq!(runs, 2),
            _ => assert!(runs <= 2),
        }
        // Late commits arrive beside later ones.
        for _ in 0..5 {
            set(&db, b"other", b"").await;
        }
        expected += 10;
        assert_eq!(get_stored_number(&plain, b"balance").await, expected, "seed {seed}");
    }
}

#[tokio::test]
async fn a_manual_commit_resolves_a_lost_reply() {
    let (db, faults) = Faulty::wrap(&database().await, 0);
    faults.inject(Fault::LostReply);
    let mut tx = db.begin();
    tx.set_stamped_value(b"stamp", &stamped(b"")).unwrap();
    assert_eq!(tx.commit().await.unwrap().unwrap()[..], get(&db, b"stamp").await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn an_outcome_unresolved_by_the_deadline_is_unknown() {
    let plain = create_simulated_database(0);
    let (db, faults) = Faulty::wrap(&plain, 0);
    faults.set_rate(Fault::LostReply, 1.0);
    let start = tokio::time::Instant::now();
    let error = deposit(&db).await.unwrap_err();
    assert_eq!((error.kind(), error.is_retryable()), (ErrorKind::OutcomeUnknown, false));
    assert_eq!(start.elapsed().as_secs(), 60);
    assert_eq!(get_stored_number(&plain, b"balance").await, 10);
}

#[tokio::test]
async fn without_idempotency_ids_a_lost_reply_is_not_retried() {
    let db = database().await.with_options(Options::default().no_commit_markers());
    let (db, faults) = Faulty::wrap(&db, 0);
    faults.inject(Fault::LostReply);
    assert_eq!(deposit(&db).await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    assert_eq!(get_stored_number(&db, b"balance").await, 10);
}

#[tokio::test(start_paused = true)]
async fn idempotency_ids_cost_no_round_trip_and_do_not_accumulate() {
    let (db, trips) = RoundTrips::wrap(&Faulty::wrap(&create_simulated_database(0), 0).0);
    for _ in 0..100 {
        set(&db, b"key", b"").await;
    }
    assert_eq!(trips.take(), Trips { read_versions: 100, reads: 0, commits: 100 });
    assert_eq!(rows(&db, b"\xfc", b"\xfd").await.len(), 2);
    for _ in 0..20 {
        tokio::time::sleep(Duration::from_hours(25)).await;
        set(&db, b"key", b"").await;
        assert_eq!(rows(&db, b"\xfc", b"\xfd").await.len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn an_expired_idempotency_id_is_never_taken_for_a_missing_one() {
    let plain = create_simulated_database(0).with_options(Options::default().no_timeout());
    let (db, faults) = Faulty::wrap(&plain, 0);
    let db = db.with_options(db.options().clone().max_retry_delay(Duration::from_hours(1)));
    faults.set_rate(Fault::LostReply, 1.0);
    let (outcome, ()) = tokio::join!(deposit(&db), async {
        tokio::time::sleep(Duration::from_hours(25)).await;
        set(&Faulty::wrap(&plain, 1).0, b"sweeper", b"").await;
        faults.set_all_rates(0.0);
    });
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    assert_eq!(get_stored_number(&plain, b"balance").await, 10);
}
