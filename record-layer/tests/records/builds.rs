//! Adding and dropping indexes, types and stores.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use record_layer::prelude::*;
use record_layer::{Result, limits};

use crate::index_model::{self, IndexModel};
use crate::support::{
    assert_fails, assert_verifies, cancel_after_records, create_store_with, delete, dump_rows,
    fetch, fetch_all, open, put, try_open,
};

/// Versions of one type that differ only in their indexes.
macro_rules! versions {
    ($($name:ident($($indexes:tt)*);)*) => {$(
        #[record(name = "Book", $($indexes)*)]
        #[derive(Clone, Debug, PartialEq)]
        struct $name {
            #[key]
            id: u32,
            #[index]
            shelf: u32,
            pages: u32,
        }
    )*};
}

versions! {
    Book();
    Counted(count, sum(pages), index(pages));
    Descending(index(desc(pages)));
    Distinct(unique(pages));
    Chained(references(Self, by(pages)));
}

fn create_book(id: u32) -> Book {
    Book { id, shelf: id % 3, pages: id }
}

async fn count_indexed_books(store: &Store) -> Result<u64> {
    store.read(async |tx| tx.total(Counted::count_all()).await).await
}

/// Opens the store as `T`, and cancels that after `chunks` chunks of ten records.
async fn start_build<T: Record>(db: &Database, chunks: u64) {
    let token = CancellationToken::new();
    let builder = db.store("test").with::<T>().chunk_records(10);
    let builder = builder.on_progress(cancel_after_records(chunks * 10, &token));
    assert_fails(builder.cancel_on(token).open().await, ErrorKind::Cancelled, &[]);
}

#[tokio::test]
async fn a_stopped_build_rejects_queries_follows_writers_and_resumes() {
    let old = create_store_with((0..50).map(create_book)).await;
    let db = old.database();
    start_build::<Counted>(db, 2).await;
    let jobs = old.jobs().await.unwrap();
    assert_eq!((&*jobs[0].name, jobs[0].processed), ("build Book::count_all", 20));

    let stopped = CancellationToken::new();
    stopped.cancel();
    let builder = db.store("test").with::<Counted>().build_in_background();
    let new = builder.cancel_on(stopped).open().await.unwrap();
    assert_fails(
        count_indexed_books(&new).await,
        ErrorKind::IndexNotReady,
        &["Book::count_all", "being built"],
    );
    assert_eq!(fetch(&new, Counted::by_shelf().eq(0)).await.len(), 17);
    for id in [0, 19, 20, 49] {
        delete::<Book>(&old, id).await.unwrap();
    }
    old.load([19, 20, 70].map(create_book)).await.unwrap();

    let reported = Arc::new(Mutex::new(Vec::new()));
    let log = reported.clone();
    let builder =
        db.store("test").with::<Counted>().chunk_records(20).on_progress(move |progress| {
            log.lock()
                .unwrap()
                .extend((progress.task == "build Book::count_all").then_some(progress.processed));
        });
    builder.open().await.unwrap();
    assert_eq!(*reported.lock().unwrap(), [40, 50]);
    assert_eq!(count_indexed_books(&new).await.unwrap(), 49);
    assert_verifies(&new).await;
}

#[tokio::test]
async fn a_writer_that_a_build_overtakes_runs_again() {
    let old = create_store_with((0..50).map(create_book)).await;
    start_build::<Counted>(old.database(), 1).await;
    let mut writers = Vec::new();
    for id in [5, 15, 45] {
        writers.push(old.begin().await.unwrap());
        writers.last().unwrap().delete::<Book>(id).await.unwrap();
    }
    start_build::<Counted>(old.database(), 2).await;
    let mut outcomes = Vec::new();
    for mut writer in writers {
        outcomes.push(writer.commit().await.map_err(|error| error.kind()));
    }
    assert_eq!(outcomes, [Ok(()), Err(ErrorKind::Conflict), Ok(())]);
    assert_eq!(count_indexed_books(&open::<Counted>(old.database()).await).await.unwrap(), 48);
}

#[tokio::test]
async fn a_schema_change_aborts_its_own_stores_writers_alone() {
    let store = create_store_with([create_book(1)]).await;
    let other = store.database().store("other").with::<Book>().open().await.unwrap();
    let (mut own, mut foreign) = (store.begin().await.unwrap(), other.begin().await.unwrap());
    own.put(&create_book(2)).await.unwrap();
    foreign.put(&create_book(2)).await.unwrap();
    open::<Counted>(store.database()).await;
    assert_fails(own.commit().await, ErrorKind::Conflict, &[]);
    foreign.commit().await.unwrap();
}

#[tokio::test]
async fn duplicates_fail_a_unique_build_until_one_is_deleted() {
    let old = create_store_with((0..600).map(create_book)).await;
    let (db, twin) = (old.database(), Book { pages: 7, ..create_book(555) });
    put(&old, twin.clone()).await.unwrap();
    let words = ["Book 7", "Book 555", "Book::by_pages"];
    assert_fails(try_open::<Distinct>(db).await, ErrorKind::UniqueViolation, &words);
    put(&old, Book { pages: 8, ..create_book(556) }).await.unwrap();
    delete::<Book>(&old, 556).await.unwrap();

    let new = db.store("test").with::<Distinct>().build_in_background().open().await.unwrap();
    for _ in 0..2 {
        let error = new.build_indexes().await.unwrap_err();
        assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
    }
    let query = new.read(async |tx| tx.count(Distinct::by_pages()).await).await;
    assert_fails(query, ErrorKind::IndexNotReady, &words);
    delete::<Distinct>(&new, 555).await.unwrap();
    new.build_indexes().await.unwrap();
    assert_eq!(fetch(&new, Distinct::by_pages()).await.len(), 598);
    assert_fails(put(&old, twin).await, ErrorKind::UniqueViolation, &["does not declare"]);
}

#[tokio::test]
async fn a_missing_target_fails_the_build_of_a_reference() {
    let old = create_store_with([create_book(1), Book { pages: 9, ..create_book(2) }]).await;
    let refused = try_open::<Chained>(old.database()).await;
    assert_fails(refused, ErrorKind::ReferenceViolation, &["Book 2", "Book 9"]);
    assert!(delete::<Book>(&old, 1).await.unwrap());
    put(&old, create_book(9)).await.unwrap();
    open::<Chained>(old.database()).await;
    assert_fails(delete::<Book>(&old, 9).await, ErrorKind::ReferenceViolation, &["Book 2"]);
}

#[tokio::test]
async fn a_dropped_index_stays_dropped_and_its_successor_starts_empty() {
    let old = create_store_with((0..9).map(create_book)).await;
    let (db, keys) = (old.database(), dump_rows(old.database()).await.len());
    let counted = open::<Counted>(db).await;
    open::<Book>(db).await;
    assert_eq!(count_indexed_books(&counted).await.unwrap(), 9);
    for index in ["count_all", "sum_pages", "by_pages"] {
        old.drop_index("Book", index).await.unwrap();
    }
    let reopened = open::<Counted>(db).await;
    assert_fails(
        count_indexed_books(&reopened).await,
        ErrorKind::IndexNotReady,
        &["count_all", "dropped"],
    );
    assert_eq!(dump_rows(db).await.len(), keys);
    delete::<Counted>(&counted, 8).await.unwrap();

    let descending = open::<Descending>(db).await;
    assert_eq!(fetch(&descending, Descending::by_pages()).await[0].id, 7);
    counted.restore_index("Book", "count_all").await.unwrap();
    assert_eq!(count_indexed_books(&reopened).await.unwrap(), 8);
    assert_fails(old.drop_index("Book", "by_page").await, ErrorKind::NotFound, &["by_pages"]);
    assert_fails(old.drop_index("Boo", "by_pages").await, ErrorKind::NotFound, &["Book"]);
}

#[tokio::test]
async fn two_definitions_of_one_name_each_serve_their_client() {
    let db = create_store_with((0..3).map(create_book)).await.database().clone();
    let (up, down) = (open::<Counted>(&db).await, open::<Descending>(&db).await);
    put(&open::<Book>(&db).await, create_book(3)).await.unwrap();
    assert_eq!(fetch(&up, Counted::by_pages()).await[3].id, 3);
    assert_eq!(fetch(&down, Descending::by_pages()).await[0].id, 3);
}

#[tokio::test]
async fn dropping_an_index_in_the_middle_of_its_build_leaves_no_key() {
    let old = create_store_with((0..50).map(create_book)).await;
    let keys = dump_rows(old.database()).await.len();
    start_build::<Descending>(old.database(), 2).await;
    old.drop_index("Book", "by_pages").await.unwrap();
    assert_eq!(dump_rows(old.database()).await.len(), keys);
}

#[tokio::test]
async fn dropping_types_and_stores_leaves_no_key() {
    let db = crate::database().await;
    let neighbour = db.store("test\0").with::<Book>().open().await.unwrap();
    put(&neighbour, create_book(1)).await.unwrap();
    let (before, rng) = (dump_rows(&db).await, &mut Rng::with_seed(1));
    let fill = async |rng: &mut Rng| {
        let store = IndexModel::new(40, rng).store(&db).await;
        drop(store.watch::<index_model::Player>().await.unwrap());
        let id = store.next_key::<index_model::Player>().await.unwrap();
        let player = index_model::Player::generate_valid(id, rng);
        let large = index_model::Player {
            tags: vec!["x".repeat(9000); 10],
            bio: " ".repeat(50_000),
            ..player
        };
        put(&store, large).await.unwrap();
        store
    };
    let store = fill(rng).await;
    assert_fails(
        store.drop_type("Team").await,
        ErrorKind::ReferenceViolation,
        &["Player::by_team"],
    );
    store.drop_type("Player").await.unwrap();
    store.drop_type("Team").await.unwrap();
    assert_fails(put(&store, index_model::Team { id: 1 }).await, ErrorKind::NotFound, &["Team"]);
    // Its name and its catalog are left.
    assert_eq!(dump_rows(&db).await.len(), before.len() + 2);

    let store = fill(rng).await;
    store.job("visit").for_each(index_model::Team::all(), async |_, _| Ok(())).await.unwrap();
    assert_eq!(db.stores().await.unwrap(), ["test", "test\0"]);
    assert_eq!(
        [db.drop_store("test").await.unwrap(), db.drop_store("test").await.unwrap()],
        [true, false]
    );
    assert_eq!(dump_rows(&db).await, before);
    let namesake = index_model::open(&db).await;
    assert_fails(put(&store, index_model::Team { id: 1 }).await, ErrorKind::NotFound, &["dropped"]);
    assert_eq!(fetch_all::<index_model::Team>(&namesake).await, []);
}

#[tokio::test]
async fn any_string_names_a_store_of_its_own() {
    let db = crate::database().await;
    let names = ["", "\0", "a", "a\0", "a/b", &"z".repeat(limits::NAME_BYTES), "é"];
    for (id, name) in (0..).zip(names) {
        let store = db.store(name).with::<Book>().open().await.unwrap();
        put(&store, create_book(id)).await.unwrap();
        assert_eq!(fetch_all::<Book>(&store).await, [create_book(id)]);
    }
    assert_eq!(db.stores().await.unwrap(), names);
    let long = db.store("z".repeat(limits::NAME_BYTES + 1)).open().await;
    assert_fails(long, ErrorKind::TooLarge, &["4096"]);
    assert_fails(db.store("b").existing().open().await, ErrorKind::NotFound, &["\"b\""]);
    let twice = db.store("b").with::<Book>().with::<Counted>().open().await;
    assert_fails(twice, ErrorKind::InvalidInput, &["Book", "name = "]);
    let alone = db.store("b").with::<index_model::Player>().open().await;
    assert_fails(alone, ErrorKind::InvalidInput, &[".with::<Team>()"]);
    assert_eq!(db.stores().await.unwrap(), names);
}

#[tokio::test]
async fn a_background_build_releases_the_file_and_resumes_after_reopening() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("db");
    {
        let db = Database::open(&path).await.unwrap();
        open::<Book>(&db).await.load((0..300).map(create_book)).await.unwrap();
        assert_fails(Database::open(&path).await, ErrorKind::Locked, &[]);
        let (sender, mut progress) = tokio::sync::mpsc::unbounded_channel();
        let builder = db.store("test").with::<Counted>().build_in_background().throttle(10);
        let store =
            builder.on_progress(move |step| _ = sender.send(step.processed)).open().await.unwrap();
        assert_eq!(progress.recv().await, Some(1));
        assert_fails(count_indexed_books(&store).await, ErrorKind::IndexNotReady, &[]);
    }
    let db = Database::open(&path).await.unwrap();
    let store = db.store("test").with::<Counted>().build_in_background().open().await.unwrap();
    store.build_indexes().await.unwrap();
    assert_eq!(count_indexed_books(&store).await.unwrap(), 300);
    db.close().await.unwrap();
    assert_fails(count_indexed_books(&store).await, ErrorKind::Closed, &[]);
    assert_verifies(&open::<Counted>(&Database::open(&path).await.unwrap()).await).await;
}
