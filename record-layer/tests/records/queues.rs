//! Appending, claiming, watching and generating keys.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::{join, join_all, try_join_all};
use record_layer::prelude::*;
use record_layer::{Result, Watch};
use tokio::time::timeout;

use crate::support::{
    assert_fails, assert_verifies, create_store_with, delete, fetch, fetch_all, get, open, put,
    wrap_with_latency,
};

#[record]
#[derive(Clone, Debug, PartialEq)]
struct Task {
    #[key]
    id: u8,
    #[index]
    is_done: bool,
}

fn create_task(id: u8) -> Task {
    Task { id, is_done: false }
}

#[record(count, max(number))]
#[derive(Clone, Debug, Default, PartialEq)]
struct Event {
    topic_note: String,
    #[key]
    topic: String,
    #[key]
    stamp: Stamp,
    #[unique(covering(topic_note))]
    number: Option<u32>,
    #[references(Task)]
    task: Option<u8>,
    body: Vec<u8>,
}

fn create_event(number: u32) -> Event {
    Event { stamp: Stamp::from_bytes([1; 16]), number: Some(number), ..Event::default() }
}

async fn open_event_log(db: &Database) -> Store {
    db.store("test").with::<Task>().with::<Event>().open().await.unwrap()
}

#[tokio::test]
async fn a_reader_that_follows_the_key_misses_nothing_and_appenders_never_conflict() {
    let db = wrap_with_latency(&crate::database().await);
    let store = open_event_log(&db).await;
    let append = async |writer: u32| {
        let mut appended = Vec::new();
        for number in (writer * 10..).step_by(2).take(5) {
            let events = [create_event(number), create_event(number + 1)];
            let handles =
                store.write(async |tx| try_join_all(events.iter().map(|e| tx.append(e))).await);
            for (event, handle) in events.iter().zip(handles.await.unwrap()) {
                appended.push(Event { stamp: handle.await.unwrap(), ..event.clone() });
            }
        }
        assert!(appended.is_sorted_by_key(|event| event.stamp));
        appended
    };
    // The first watch changes the catalog, on which writers conflict.
    drop(store.watch::<Event>().await.unwrap());
    let follow = async {
        let mut seen = Vec::<Event>::new();
        loop {
            let changed = store.watch::<Event>().await.unwrap();
            let last = seen.last().map_or(Stamp::default(), |event| event.stamp);
            let after = (std::ops::Bound::Excluded(last), std::ops::Bound::Unbounded);
            seen.extend(fetch(&store, Event::all().eq("").range(after)).await);
            if seen.len() == 80 {
                return seen;
            }
            changed.await.unwrap();
        }
    };
    let (appended, seen) = join(join_all((0..8).map(append)), follow).await;
    let mut appended = appended.concat();
    appended.sort_by_key(|event| event.stamp);
    assert_eq!((seen, db.stats().conflicts), (appended, 0));
    assert_verifies(&store).await;
}

#[tokio::test]
async fn an_appended_record_is_unseen_by_its_transaction_yet_keeps_the_rules() {
    let store = open_event_log(&crate::database().await).await;
    let large =
        Event { task: Some(1), body: vec![7; 250_000], topic_note: "hi".into(), ..create_event(1) };
    let handle = store.write(async |tx| {
        tx.put(&create_task(1)).await?;
        let handle = tx.append(&large).await?;
        assert_eq!(tx.fetch(Event::all()).await?, []);
        assert_eq!(tx.fetch(Event::by_number()).await?, []);
        assert_eq!(tx.total(Event::count_all()).await?, 0);
        assert_fails(
            tx.append(&create_event(1)).await.map(drop),
            ErrorKind::UniqueViolation,
            &["by_number"],
        );
        assert_fails(tx.put(&create_event(1)).await, ErrorKind::UniqueViolation, &["appended"]);
        assert_fails(tx.delete::<Task>(1).await, ErrorKind::ReferenceViolation, &["appended"]);
        let orphan = Event { task: Some(2), ..create_event(2) };
        assert_fails(
            tx.append(&orphan).await.map(drop),
            ErrorKind::ReferenceViolation,
            &["Task 2"],
        );
        Ok(handle)
    });
    let stamp = handle.await.unwrap().await.unwrap();
    assert!(fetch(&store, Event::by_number().eq(1)).await == [Event { stamp, ..large }]);
    assert_eq!(fetch(&store, Event::covered_by_number()).await, [("hi".into(),)]);
    store
        .write(async |tx| tx.update::<Event>(("", stamp), |e| e.body.clear()).await)
        .await
        .unwrap();
    assert_eq!(get::<Event>(&store, ("", stamp)).await.map(|event| event.stamp), Some(stamp));
    assert_verifies(&store).await;

    let abandoned = store.begin().await.unwrap();
    let handle = abandoned.append(&create_event(5)).await.unwrap();
    drop(abandoned);
    assert_fails(handle.await, ErrorKind::Cancelled, &[]);
}

#[tokio::test]
async fn an_index_is_built_under_appenders() {
    #[record(name = "Entry")]
    struct Old {
        #[key]
        topic: u8,
        #[key]
        stamp: Stamp,
    }
    #[record(count(by(topic)))]
    struct Entry {
        #[key]
        topic: u8,
        #[key]
        stamp: Stamp,
    }
    let db = wrap_with_latency(&crate::database().await);
    let old = open::<Old>(&db).await;
    let append = async |topic| {
        for _ in 0..40 {
            old.write(async |tx| tx.append(&Old { topic, stamp: Stamp::default() }).await)
                .await
                .unwrap();
        }
    };
    join_all([0, 1, 2].map(append)).await;
    let build = db.store("test").with::<Entry>().chunk_records(7).open();
    let new = join(build, join_all([0, 1, 2].map(append))).await.0.unwrap();
    let counts = new.read(async |tx| tx.groups(Entry::count_by_topic()).await).await;
    assert_eq!(counts.unwrap(), [(0, 80), (1, 80), (2, 80)]);
}

/// Marks tasks as done until none is left, and returns their ids.
async fn run_worker(store: &Store) -> Vec<u8> {
    let mut done = Vec::new();
    let take = async |tx: &WriteTx| {
        let Some(task) = tx.claim(Task::by_is_done().eq(false)).await? else { return Ok(None) };
        tx.put(&Task { is_done: true, ..task }).await.map(|()| Some(task.id))
    };
    while let Some(id) = store.write(take).await.unwrap() {
        done.push(id);
    }
    done
}

#[tokio::test]
async fn workers_claim_each_task_once() {
    for processes in [1, 4] {
        let db = create_store_with((0..200).map(create_task)).await.database().clone();
        let stores =
            join_all((0..processes).map(async |_| open::<Task>(&wrap_with_latency(&db)).await))
                .await;
        let mut done = join_all(stores.iter().cycle().take(16).map(run_worker)).await.concat();
        done.sort_unstable();
        assert_eq!(done, Vec::from_iter(0..200));
        if let [only] = &stores[..] {
            assert!(only.database().stats().retries < 10);
        }
    }
}

#[tokio::test]
async fn a_claim_conflicts_on_its_record_alone_and_ends_with_its_transaction() {
    let store = create_store_with([1, 2].map(create_task)).await;
    let (mut first, second) = (store.begin().await.unwrap(), store.begin().await.unwrap());
    assert_eq!(first.claim(Task::all()).await.unwrap(), Some(create_task(1)));
    assert_eq!(second.claim(Task::all()).await.unwrap(), Some(create_task(2)));
    assert_eq!(second.claim(Task::all()).await.unwrap(), None);
    drop(second);
    put(&store, create_task(0)).await.unwrap();
    first.delete::<Task>(1).await.unwrap();
    first.commit().await.unwrap();
    assert_eq!(run_worker(&store).await, [0, 2]);
}

async fn assert_fires(watch: &mut Watch, expected: bool) {
    let patience = Duration::from_millis(if expected { 20_000 } else { 30 });
    assert_eq!(timeout(patience, watch).await.map(Result::unwrap).is_ok(), expected);
}

#[tokio::test]
async fn a_watch_fires_for_its_own_record_or_type() {
    let store = open_event_log(&crate::database().await).await;
    let writer = open_event_log(store.database()).await;
    let mut record = store.watch_record::<Task>(1).await.unwrap();
    let mut events = store.watch::<Event>().await.unwrap();
    let mut tasks = store.watch::<Task>().await.unwrap();
    put(&writer, create_task(2)).await.unwrap();
    assert_fires(&mut tasks, true).await;
    assert_fires(&mut record, false).await;
    put(&writer, create_task(1)).await.unwrap();
    assert_fires(&mut record, true).await;
    assert_fires(&mut events, false).await;
    let mut tasks = store.watch::<Task>().await.unwrap();
    delete::<Task>(&writer, 1).await.unwrap();
    assert_fires(&mut tasks, true).await;

    // A type that is dropped and made again is still watched through the first handle.
    writer.drop_type("Event").await.unwrap();
    let writer = open_event_log(store.database()).await;
    let mut events = store.watch::<Event>().await.unwrap();
    put(&writer, create_event(1)).await.unwrap();
    assert_fires(&mut events, true).await;
}

#[tokio::test]
async fn generated_keys_are_distinct_across_handles_and_run_out_with_an_error() {
    let db = wrap_with_latency(create_store_with([create_task(9)]).await.database());
    let insert = async |_| {
        let store = open::<Task>(&db).await;
        for _ in 0..10 {
            store
                .write(async |tx| tx.insert(&create_task(tx.next_key::<Task>().await?)).await)
                .await
                .unwrap();
        }
    };
    join_all((0..4).map(insert)).await;
    let store = open::<Task>(&db).await;
    let ids = BTreeSet::from_iter(fetch_all::<Task>(&store).await.iter().map(|task| task.id));
    assert_eq!((ids.len(), ids.first()), (41, Some(&9)));
    put(&store, create_task(254)).await.unwrap();
    assert_eq!(store.next_key::<Task>().await.unwrap(), 255);
    assert_fails(store.next_key::<Task>().await, ErrorKind::Overflow, &["Task"]);
}

#[tokio::test]
async fn generated_keys_stay_distinct_when_a_type_is_dropped_and_made_again() {
    let (first, mut keys) = (create_store_with::<Task>([]).await, BTreeSet::new());
    for _ in 0..2 {
        first.next_key::<Task>().await.unwrap();
    }
    first.drop_type("Task").await.unwrap();
    let second = open::<Task>(first.database()).await;
    for store in [&second, &second, &second, &first, &first] {
        let key = store.write(async |tx| tx.next_key::<Task>().await).await.unwrap();
        assert!(keys.insert(key), "{key} came twice");
    }
}
