//! `load` acts as `put` on each record in order, and `delete_all` as `delete`.

use std::collections::BTreeMap;

use fastrand::Rng;
use record_layer::kv::testing::Fault;
use record_layer::limits;
use record_layer::prelude::*;

use crate::support::{
    assert_fails, assert_verifies, cancel_after_records, create_store_with, fetch_all, open,
    wrap_with_faults, wrap_with_latency,
};

#[record(count)]
#[derive(Clone, Debug, Default, PartialEq)]
struct Seat {
    #[key]
    id: u32,
    #[unique]
    holder: Option<u32>,
    #[references(Self)]
    next_to: Option<u32>,
    notes: Vec<u8>,
}

fn create_seat(id: u32) -> Seat {
    Seat { id, ..Seat::default() }
}

#[tokio::test]
async fn a_load_stops_where_puts_in_order_would() {
    let mut failures = 0;
    for seed in 0..24 {
        let rng = &mut Rng::with_seed(seed);
        let (mut seats, mut model) = (Vec::new(), BTreeMap::<u32, Seat>::new());
        // Records depend on earlier ones, which free their holders and are what they refer to.
        let is_broken = loop {
            let holder = rng.bool().then(|| rng.u32(..20));
            let next = Seat {
                holder,
                next_to: rng.bool().then(|| rng.u32(..30)),
                ..create_seat(rng.u32(..30))
            };
            let is_taken =
                model.values().any(|s| s.id != next.id && s.holder == holder && holder.is_some());
            let dangles = next.next_to.is_some_and(|id| id != next.id && !model.contains_key(&id));
            if !is_taken && !dangles {
                model.insert(next.id, next.clone());
                seats.push(next);
            } else if seats.len() >= 50 {
                let is_broken = rng.bool();
                seats.extend(is_broken.then_some(next));
                break is_broken;
            }
        };
        let good = (seats.len() - usize::from(is_broken)) as u64;
        seats.extend((100..130).map(create_seat).filter(|_| is_broken));

        let (db, faults) = wrap_with_faults(&wrap_with_latency(&crate::database().await), seed);
        let store = open::<Seat>(&db).await;
        faults.set_rate(Fault::LostReply, 0.1);
        faults.set_rate(Fault::Conflict, 0.1);
        let outcome = store.bulk().chunk_records(rng.usize(3..40)).load(&seats).await;
        let expected = if is_broken { Err(Some(good)) } else { Ok(good) };
        assert_eq!(outcome.map_err(|error| error.committed()), expected, "seed {seed}");
        assert_eq!(
            fetch_all::<Seat>(&store).await,
            Vec::from_iter(model.into_values()),
            "seed {seed}"
        );
        assert_verifies(&store).await;
        failures += u32::from(is_broken);
    }
    assert!(failures > 5);
}

#[tokio::test]
async fn a_load_takes_records_that_fill_a_transaction_and_stops_at_one_that_cannot() {
    let sizes = [900_000, 9_500_000, 0, limits::TRANSACTION_BYTES, 0];
    let store = create_store_with::<Seat>([]).await;
    let loaded = store
        .load((0..).zip(sizes).map(|(id, size)| Seat { notes: vec![0; size], ..create_seat(id) }));
    let error =
        assert_fails(loaded.await, ErrorKind::TooLarge, &["Seat 3", "committing 3 records"]);
    assert_eq!((error.committed(), fetch_all::<Seat>(&store).await.len()), (Some(3), 3));
}

#[tokio::test]
async fn a_cancelled_load_or_delete_says_how_far_it_got() {
    let store = open::<Seat>(&wrap_with_latency(&crate::database().await)).await;
    let stopping = |records| {
        let token = CancellationToken::new();
        store
            .bulk()
            .chunk_records(10)
            .on_progress(cancel_after_records(records, &token))
            .cancel_on(token)
    };
    let endless = stopping(50).load((0..).map(create_seat)).await;
    let loaded = assert_fails(endless, ErrorKind::Cancelled, &[]).committed().unwrap() as u32;
    assert_eq!(fetch_all::<Seat>(&store).await, Vec::from_iter((0..loaded).map(create_seat)));
    let error = assert_fails(stopping(20).delete_all(Seat::all()).await, ErrorKind::Cancelled, &[]);
    assert_eq!(error.committed(), Some(20));
    assert_eq!(fetch_all::<Seat>(&store).await, Vec::from_iter((20..loaded).map(create_seat)));
}

#[tokio::test]
async fn delete_all_stops_at_a_record_that_must_stay() {
    let store = create_store_with(
        (0..30).map(create_seat).chain([Seat { next_to: Some(17), ..create_seat(99) }]),
    )
    .await;
    let refused = store.delete_all(Seat::all().range(..30)).await;
    let error = assert_fails(refused, ErrorKind::ReferenceViolation, &["Seat 17", "Seat 99"]);
    assert_eq!((error.committed(), fetch_all::<Seat>(&store).await[0].id), (Some(17), 17));
}

#[tokio::test]
async fn a_ranked_load_is_exact_in_batches_of_any_size_and_seldom_retries() {
    #[record]
    struct Ranked {
        #[key]
        id: u32,
        #[index(rank)]
        score: u32,
    }
    let mut rng = fastrand::Rng::with_seed(1);
    let mut scores = Vec::from_iter(0..4000);
    let (store, mut id) = (open::<Ranked>(&wrap_with_latency(&crate::database().await)).await, 0);
    rng.shuffle(&mut scores);
    for (chunk, scores) in [(200, &scores[..3600]), (9, &scores[3600..])] {
        let records = Vec::from_iter(scores.iter().map(|&score| {
            id += 1;
            Ranked { id, score }
        }));
        store.bulk().chunk_records(chunk).load(records).await.unwrap();
    }
    assert!(store.database().stats().retries < 8, "{:?}", store.database().stats());
    for (id, &score) in (1..).zip(&scores).step_by(97) {
        let rank = store.read(async |tx| tx.rank(Ranked::rank_by_score(), id).await).await;
        assert_eq!(rank.unwrap(), Some(score.into()));
    }
    assert_verifies(&store).await;
}
