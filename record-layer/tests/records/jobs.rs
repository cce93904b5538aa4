//! Named jobs handle each record exactly once, whatever happens around them.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::task::Poll;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::{join, join_all};
use record_layer::kv::testing::Fault;
use record_layer::prelude::*;
use record_layer::{Error, Report, Result, limits};

use crate::support::{
    ManualClock, assert_fails, assert_verifies, cancel_after_records, create_store_with, dump_rows,
    fetch_all, open, wrap_with_faults, wrap_with_latency,
};

#[record(sum(visits))]
#[derive(Clone, Debug, Default, PartialEq)]
struct Row {
    #[key]
    id: u32,
    #[index]
    place: i32,
    #[index(each)]
    tags: Vec<i32>,
    visits: u32,
    padding: Vec<u8>,
}

fn create_row(id: u32) -> Row {
    Row { id, place: id as i32, tags: vec![id as i32, 50 - id as i32], ..Row::default() }
}

async fn create_row_store(count: u32) -> Store {
    create_store_with((0..count).map(create_row)).await
}

/// Counts a visit, and moves the record ahead in its index.
async fn visit_row(tx: &WriteTx, row: Row) -> Result<()> {
    tx.put(&Row { visits: row.visits + 1, place: row.place + 7, ..row }).await
}

async fn list_visit_counts(store: &Store) -> Vec<u32> {
    fetch_all::<Row>(store).await.iter().map(|row| row.visits).collect()
}

fn list_queries() -> [Query<'static, Row>; 6] {
    [
        Row::all().boxed(),
        Row::all().reverse().boxed(),
        Row::by_place().boxed(),
        Row::by_place().reverse().boxed(),
        Row::by_tags().boxed(),
        Row::by_tags().any_of(-200..200).or(Row::by_place().eq(0)).boxed(),
    ]
}

#[tokio::test]
async fn competing_runners_with_faults_handle_each_record_once() {
    for (seed, query) in (0_u64..).zip(list_queries()) {
        let db = wrap_with_latency(create_row_store(40).await.database());
        let run = async |runner| {
            let (db, faults) = wrap_with_faults(&db, seed * 10 + runner);
            let store = open::<Row>(&db).await;
            for fault in Fault::ALL {
                faults.set_rate(fault, if fault == Fault::TooOld { 0.002 } else { 0.08 });
            }
            store.job("visit").chunk_records(6).for_each(query.clone(), visit_row).await.unwrap()
        };
        let reports = join_all([0, 1, 2].map(run)).await;
        assert_eq!(reports.iter().map(|report| report.processed).sum::<u64>(), 40, "{query:?}");
        assert!(reports.iter().all(|report| report.total == 40));
        assert_eq!(list_visit_counts(&open::<Row>(&db).await).await, [1; 40], "{query:?}");
    }
}

#[tokio::test]
async fn a_job_that_keeps_being_dropped_handles_each_record_once() {
    let rng = &mut Rng::with_seed(1);
    for query in list_queries().into_iter().step_by(2) {
        let store = open::<Row>(&wrap_with_latency(create_row_store(20).await.database())).await;
        for drops in 0.. {
            let mut job = std::pin::pin!(
                store.job("visit").chunk_records(2).for_each(query.clone(), visit_row)
            );
            let mut polls = rng.usize(1..30 + drops);
            let outcome = std::future::poll_fn(|context| {
                polls -= 1;
                if polls == 0 { Poll::Ready(None) } else { job.as_mut().poll(context).map(Some) }
            });
            if let Some(report) = outcome.await {
                assert!(report.unwrap().total == 20 && drops > 1);
                break;
            }
        }
        assert_eq!(list_visit_counts(&store).await, [1; 20], "{query:?}");
    }
}

#[tokio::test]
async fn a_cancelled_job_resumes_and_a_finished_one_stays_finished() {
    let store = create_row_store(30).await;
    let (job, keys) =
        (|| store.job("visit").chunk_records(10), dump_rows(store.database()).await.len());
    let counts = |report: Report| (report.processed, report.total, report.already_finished);
    let token = CancellationToken::new();
    let stopped = job().on_progress(cancel_after_records(10, &token)).cancel_on(token);
    assert_fails(
        stopped.for_each(Row::by_place(), visit_row).await,
        ErrorKind::Cancelled,
        &["\"visit\""],
    );
    let status = job().status().await.unwrap().unwrap();
    assert_eq!((status.processed, status.finished, status.failure), (10, false, None));

    for other in [Row::all().boxed(), Row::by_place().range(1..), Row::by_place().limit(9).boxed()]
    {
        let refused = job().for_each(other, visit_row).await;
        assert_fails(refused, ErrorKind::InvalidInput, &["Row::by_place", "forget"]);
    }
    let reported = Mutex::new(Vec::new());
    let resumed = job().on_progress(|progress| reported.lock().unwrap().push(progress.processed));
    assert_eq!(
        counts(resumed.for_each(Row::by_place(), visit_row).await.unwrap()),
        (20, 30, false)
    );
    let mut reported = reported.into_inner().unwrap();
    reported.dedup();
    assert!(reported.is_sorted() && reported[0] > 10 && reported.ends_with(&[30]), "{reported:?}");
    assert_eq!(counts(job().for_each(Row::by_place(), visit_row).await.unwrap()), (0, 30, true));
    assert_eq!(list_visit_counts(&store).await, [1; 30]);

    let other = store.database().store("other").with::<Row>().open().await.unwrap();
    assert_eq!(other.job("visit").status().await.unwrap(), None);
    store.database().drop_store("other").await.unwrap();
    assert_eq!([job().forget().await.unwrap(), job().forget().await.unwrap()], [true, false]);
    assert_eq!(dump_rows(store.database()).await.len(), keys);
    assert_eq!(counts(job().for_each(Row::all(), visit_row).await.unwrap()), (30, 30, false));
    let long = store.job("x".repeat(limits::NAME_BYTES + 1)).for_each(Row::all(), visit_row).await;
    assert_fails(long, ErrorKind::TooLarge, &["4096"]);
}

#[tokio::test]
async fn a_record_that_fails_stops_the_job_right_there() {
    let store = create_row_store(50).await;
    let picky = async |tx: &WriteTx, row: Row| {
        let is_bad = row.id == 37;
        visit_row(tx, row).await?;
        if is_bad { Err(Error::custom("no postcode")) } else { Ok(()) }
    };
    let words = ["\"visit\"", "Row 37", "no postcode"];
    assert_fails(store.job("visit").for_each(Row::all(), picky).await, ErrorKind::Custom, &words);
    assert_eq!(
        list_visit_counts(&store).await,
        Vec::from_iter((0..50).map(|id| u32::from(id < 37)))
    );
    let status = store.jobs().await.unwrap().remove(0);
    assert!(status.processed == 37 && status.failure.unwrap().contains("Row 37"));
    assert_eq!(store.job("visit").for_each(Row::all(), visit_row).await.unwrap().processed, 13);
    assert_eq!(store.jobs().await.unwrap()[0].failure, None);
}

#[tokio::test]
async fn a_limit_counts_across_runs() {
    for query in list_queries() {
        let (store, token) = (create_row_store(20).await, CancellationToken::new());
        let job = || store.job("visit").chunk_records(4);
        let stopped = job().on_progress(cancel_after_records(4, &token)).cancel_on(token);
        stopped.for_each(query.clone().limit(9), visit_row).await.unwrap_err();
        assert_eq!(job().for_each(query.limit(9), visit_row).await.unwrap().total, 9);
        assert_eq!(list_visit_counts(&store).await.iter().sum::<u32>(), 9);
    }
}

/// Visits a record, and moves, inserts and deletes others, with its id as the random seed.
async fn mutate_other_records(tx: &WriteTx, own: Row, seed: u64) -> Result<()> {
    assert_eq!(tx.get::<Row>(own.id).await?.as_ref(), Some(&own), "it is as it is now");
    let rng = &mut Rng::with_seed(seed + u64::from(own.id));
    let (newcomer, other) = (create_row(own.id + 1), 2 * rng.u32(..40));
    visit_row(tx, own).await?;
    let place = rng.i32(-100..200);
    match rng.u8(..8) {
        0 => tx.delete::<Row>(other).await.map(drop),
        1 | 2 => tx.insert(&Row { place, ..newcomer }).await,
        _ => {
            let relocate = |row: &mut Row| (row.place, row.tags) = (place, vec![place, -place]);
            tx.update::<Row>(other, relocate).await.map(drop)
        }
    }
}

#[tokio::test]
async fn handlers_may_move_insert_and_delete_other_records() {
    for (seed, query) in (0..18).zip(list_queries().into_iter().cycle()) {
        let store = create_store_with((0..40).map(|half| create_row(2 * half))).await;
        let job = store.job("meddle").chunk_records([1, 7, 1000][seed as usize / 6]);
        job.for_each(query.clone(), async |tx, row| {
            mutate_other_records(tx, row, seed * 100).await
        })
        .await
        .unwrap();
        // Even ids were there from the start, and odd ones were inserted by a handler.
        let found = BTreeMap::from_iter(
            fetch_all::<Row>(&store).await.iter().map(|row| (row.id, row.visits)),
        );
        assert!(found.iter().all(|(id, visits)| *visits == 1 - id % 2), "{query:?}: {found:?}");
        assert_verifies(&store).await;
    }
}

#[tokio::test]
async fn records_that_a_handler_appends_are_left_out() {
    #[record]
    struct Entry {
        #[key]
        stamp: Stamp,
        #[index]
        generation: u8,
    }
    for query in [Entry::all().boxed(), Entry::by_generation().boxed()] {
        let store = create_store_with(
            (1..10)
                .map(|n| Entry { stamp: Stamp::from_bytes(u128::to_be_bytes(n)), generation: 0 }),
        )
        .await;
        let echo = async |tx: &WriteTx, entry: Entry| {
            assert_eq!(entry.generation, 0);
            tx.append(&Entry { generation: 1, ..entry }).await.map(drop)
        };
        assert_eq!(
            store.job("echo").chunk_records(2).for_each(query, echo).await.unwrap().total,
            9
        );
        assert_eq!(fetch_all::<Entry>(&store).await.len(), 18);
    }
}

#[tokio::test]
async fn other_writers_cause_no_second_visit() {
    let store = open::<Row>(&wrap_with_latency(create_row_store(30).await.database())).await;
    let job = store.job("visit").chunk_records(4).for_each(Row::by_place(), visit_row);
    let push_ahead = async {
        let rng = &mut Rng::with_seed(1);
        for _ in 0..60 {
            let id = rng.u32(..30);
            store.write(async |tx| tx.update::<Row>(id, |row| row.place += 9).await).await.unwrap();
        }
    };
    assert_eq!(join(job, push_ahead).await.0.unwrap().total, 30);
    assert_eq!(list_visit_counts(&store).await, [1; 30]);
}

#[tokio::test]
async fn a_large_type_is_split_among_workers_and_runners() {
    #[record(name = "Row", count)]
    struct Counted {
        #[key]
        id: u32,
        place: i32,
        tags: Vec<i32>,
        visits: u32,
        padding: Vec<u8>,
    }
    let noise = Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(60_000));
    let store =
        create_store_with((0..230).map(|id| Row { padding: noise.clone(), ..create_row(id) }))
            .await;
    store.database().compact().await.unwrap();
    let (db, order) = (wrap_with_latency(store.database()), Mutex::new(Vec::new()));
    let store = open::<Row>(&db).await;
    // The job runs downward, so it has to leave out what its handlers insert in the first part.
    let handler = async |tx: &WriteTx, own: Row| {
        order.lock().unwrap().push(own.id);
        tx.insert(&create_row(1000 + own.id)).await?;
        visit_row(tx, Row { padding: own.padding[1..].into(), ..own }).await
    };
    let run = || store.job("visit").for_each(Row::all().reverse(), handler);
    let build = db.store("test").with::<Counted>().open();
    let (reports, counted) = join(join_all([run(), run()]), build).await;
    assert_eq!(reports.into_iter().map(|report| report.unwrap().processed).sum::<u64>(), 230);
    assert_eq!(list_visit_counts(&store).await, [[1; 230], [0; 230]].concat());
    let count = counted.unwrap().read(async |tx| tx.total(Counted::count_all()).await).await;
    assert_eq!(count.unwrap(), 460);
    // A cluster's estimates of size lag, so it may not have split yet.
    if store.snapshot().await.is_ok() {
        let (mut order, mut met) = (order.into_inner().unwrap(), [false; 230]);
        order.retain(|&id| !std::mem::replace(&mut met[id as usize], true));
        assert!(!order.iter().rev().is_sorted(), "the parts ran one after another");
    }
}

#[tokio::test]
async fn a_batch_shrinks_to_fit_what_its_handlers_write() {
    let store = create_row_store(4).await;
    let inflate = async |tx: &WriteTx, row: Row| {
        let size = [900_000, 9_500_000, 0, limits::TRANSACTION_BYTES][row.id as usize];
        visit_row(tx, Row { padding: vec![0; size], ..row }).await
    };
    let outcome = store.job("inflate").for_each(Row::all(), inflate).await;
    assert_fails(outcome, ErrorKind::TooLarge, &["Row 3"]);
    assert_eq!(list_visit_counts(&store).await, [1, 1, 1, 0]);
}

#[tokio::test]
async fn batches_end_in_time_and_a_record_that_exceeds_the_time_limit_is_named() {
    let (db, clock) = ManualClock::database();
    let store = open::<Row>(&db).await;
    store.load((0..30).map(create_row)).await.unwrap();
    let slow = async |tx: &WriteTx, row: Row| {
        clock.advance(Duration::from_millis(if row.id == 25 { 6000 } else { 400 }));
        visit_row(tx, row).await
    };
    let reported = Mutex::new(Vec::new());
    let job = store.job("slow").on_progress(|step| reported.lock().unwrap().push(step.processed));
    assert_fails(job.for_each(Row::all(), slow).await, ErrorKind::TooOld, &["Row 25"]);
    assert_eq!(reported.into_inner().unwrap(), [3, 6, 9, 12, 15, 18, 21, 24, 25]);
}

#[tokio::test]
async fn a_throttle_limits_the_rate_of_a_job() {
    let (store, began) = (create_row_store(30).await, Instant::now());
    store.job("visit").throttle(100).for_each(Row::all(), visit_row).await.unwrap();
    assert!(began.elapsed() >= Duration::from_millis(200));
    assert_eq!(list_visit_counts(&store).await, [1; 30]);
}

#[tokio::test]
async fn a_handler_sees_its_own_writes_to_its_record() {
    let store = create_row_store(20).await;
    let job = store.job("thrice").for_each(Row::all(), async |tx, row| {
        visit_row(tx, row.clone()).await?;
        tx.update::<Row>(row.id, |row| row.visits += 1).await?;
        let now = tx.get::<Row>(row.id).await?.unwrap();
        assert!(tx.delete::<Row>(row.id).await?);
        tx.insert(&Row { visits: now.visits + 1, ..now }).await
    });
    job.await.unwrap();
    assert_eq!(list_visit_counts(&store).await, [3; 20]);
    assert_verifies(&store).await;
}
