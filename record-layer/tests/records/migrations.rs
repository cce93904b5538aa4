//! Migrations: chained, interrupted, failing and shared.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::task::Poll;
use std::time::Duration;

use futures_util::future::join;
use record_layer::kv::testing::Fault;
use record_layer::prelude::*;
use record_layer::{Result, StoreBuilder};

use crate::support::{
    ManualClock, assert_fails, assert_verifies, cancel_after_records, create_store_with, delete,
    dump_rows, fetch, fetch_all, open, put, try_open, wrap_with_faults, wrap_with_latency,
};

#[record(name = "Product", count)]
#[derive(Clone, Debug, PartialEq)]
struct First {
    #[key]
    id: u32,
    #[index]
    price: String,
}

#[record(name = "Product", sum(price))]
#[derive(Debug, PartialEq)]
struct Second {
    #[key]
    id: u32,
    #[unique]
    price: u64,
}

#[record(name = "Product", count)]
#[derive(Debug, PartialEq)]
struct Third {
    #[key]
    code: String,
    #[index(rank)]
    cents: u64,
}

const PRODUCT_COUNT: u32 = 12;

fn create_first(id: u32) -> First {
    First { id, price: id.to_string() }
}

fn convert_to_second(old: First) -> Second {
    Second { id: old.id, price: old.price.parse().unwrap() }
}

fn convert_to_third(old: Second) -> Third {
    Third { code: format!("p{:02}", old.id), cents: old.price * 100 }
}

async fn create_product_store() -> Store {
    create_store_with((0..PRODUCT_COUNT).map(create_first)).await
}

fn declare_migrations(db: &Database) -> StoreBuilder<'static> {
    db.store("test")
        .with::<Third>()
        .migrate(convert_to_second)
        .migrate(convert_to_third)
        .chunk_records(4)
}

async fn assert_migrated(store: &Store) {
    let expected = Vec::from_iter(
        (0..PRODUCT_COUNT).map(create_first).map(convert_to_second).map(convert_to_third),
    );
    assert_eq!(fetch(store, Third::by_cents()).await, expected);
    assert_verifies(store).await;
    let fresh = create_store_with(expected).await;
    // Fences go by hashes of keys, so a store that was never anything else has the same ones.
    assert_eq!(dump_rows(store.database()).await.len(), dump_rows(fresh.database()).await.len());
}

#[tokio::test]
async fn a_chain_runs_once_from_wherever_the_store_is() {
    let old = create_product_store().await;
    assert_fails(
        try_open::<Third>(old.database()).await,
        ErrorKind::SchemaMismatch,
        &[".migrate("],
    );
    let halfway = create_product_store().await;
    halfway.database().store("test").migrate(convert_to_second).open().await.unwrap();
    let born_halfway =
        create_store_with((0..PRODUCT_COUNT).map(create_first).map(convert_to_second)).await;
    for db in [old.database(), halfway.database(), born_halfway.database()] {
        assert_migrated(&declare_migrations(db).open().await.unwrap()).await;
        assert_migrated(&declare_migrations(db).open().await.unwrap()).await;
        assert_migrated(&open::<Third>(db).await).await;
        assert_fails(try_open::<Second>(db).await, ErrorKind::SchemaMismatch, &["migrated"]);
    }
    assert_fails(put(&old, create_first(1)).await, ErrorKind::SchemaMismatch, &["migrated"]);
    let new = declare_migrations(&crate::database().await).open().await.unwrap();
    assert_eq!(fetch_all::<Third>(&new).await, []);
}

#[tokio::test]
async fn a_migration_survives_an_interruption_after_any_transaction() {
    for commits in 1.. {
        let db = wrap_with_latency(create_product_store().await.database());
        let mut opening = std::pin::pin!(declare_migrations(&db).open());
        let is_finished = std::future::poll_fn(|context| match db.stats().commits >= commits {
            true => Poll::Ready(false),
            false => opening.as_mut().poll(context).map(|store| store.map(|_| true).unwrap()),
        });
        let is_finished = is_finished.await;
        assert_migrated(&declare_migrations(&wrap_with_latency(&db)).open().await.unwrap()).await;
        if is_finished {
            return assert!(commits > 10);
        }
    }
}

#[tokio::test]
async fn two_clients_share_a_migration_through_lost_replies() {
    for seed in 0..4 {
        let db = wrap_with_latency(create_product_store().await.database());
        let run = async |seed| {
            let (db, faults) = wrap_with_faults(&db, seed);
            for fault in [Fault::LostReply, Fault::LostRequest, Fault::Conflict] {
                faults.set_rate(fault, 0.1);
            }
            declare_migrations(&db).open().await.unwrap()
        };
        assert_migrated(&join(run(seed), run(seed + 10)).await.1).await;
    }
}

async fn start_migration(db: &Database) {
    let token = CancellationToken::new();
    let stopped = declare_migrations(db)
        .on_progress(cancel_after_records(4, &token))
        .cancel_on(token)
        .open()
        .await;
    assert_fails(stopped, ErrorKind::Cancelled, &["migrating Product"]);
}

#[tokio::test]
async fn an_unfinished_migration_can_be_read_around_and_abandoned() {
    let db = create_product_store().await.database().clone();
    let keys = dump_rows(&db).await.len();
    start_migration(&db).await;
    let old = open::<First>(&db).await;
    assert_eq!(fetch(&old, First::by_price().eq("3")).await, [create_first(3)]);
    assert_fails(put(&old, create_first(1)).await, ErrorKind::SchemaMismatch, &["being migrated"]);
    assert_fails(delete::<First>(&old, 1).await, ErrorKind::SchemaMismatch, &["being migrated"]);
    assert_fails(try_open::<Second>(&db).await, ErrorKind::SchemaMismatch, &["abandon_migration"]);
    assert!(old.abandon_migration("Product").await.unwrap());
    assert_eq!(dump_rows(&db).await.len(), keys);
    put(&old, create_first(1)).await.unwrap();

    start_migration(&db).await;
    let conversions = AtomicU32::new(0);
    let counted = |old| {
        conversions.fetch_add(1, Ordering::Relaxed);
        convert_to_second(old)
    };
    db.store("test").migrate(counted).open().await.unwrap();
    assert_eq!(conversions.into_inner(), PRODUCT_COUNT - 4);
}

#[tokio::test]
async fn a_stall_stops_a_migration_without_undoing_it() {
    let (db, clock) = ManualClock::database();
    open::<First>(&db).await.load((0..PRODUCT_COUNT).map(create_first)).await.unwrap();
    let stalling = db.store("test").chunk_records(4).migrate(|old: First| {
        clock.advance(Duration::from_secs(if old.id == 9 { 6 } else { 0 }));
        convert_to_second(old)
    });
    assert_fails(stalling.open().await, ErrorKind::TooOld, &["migrating Product"]);
    assert_eq!(open::<First>(&db).await.jobs().await.unwrap()[0].processed, 9);
    assert_migrated(&declare_migrations(&db).open().await.unwrap()).await;
}

#[record]
struct Review {
    #[key]
    id: u32,
    stars: u8,
}

#[record(name = "Review")]
struct Worded {
    #[key]
    id: u32,
    stars: String,
}

#[tokio::test]
async fn a_failed_migration_names_its_record_and_leaves_every_type_as_it_was() {
    let db = create_product_store().await.database().clone();
    let old = db.store("test").with::<First>().with::<Review>().open().await.unwrap();
    let (keys, worded) =
        (dump_rows(&db).await.len(), |old: Review| Worded { id: old.id, stars: "*".into() });
    let builder =
        || db.store("test").with::<Second>().with::<Worded>().migrate(worded).chunk_records(4);
    let same_price = builder()
        .migrate(|old: First| Second { price: old.id.min(9).into(), ..convert_to_second(old) });
    assert_fails(same_price.open().await, ErrorKind::UniqueViolation, &["Product 9", "Product 10"]);
    let same_key =
        builder().migrate(|old: First| Second { id: old.id.min(9), ..convert_to_second(old) });
    assert_fails(same_key.open().await, ErrorKind::AlreadyExists, &["Product 9"]);
    assert_eq!(dump_rows(&db).await.len(), keys);
    put(&old, create_first(1)).await.unwrap();
    put(&old, Review { id: 1, stars: 1 }).await.unwrap();

    let new = builder().migrate(convert_to_second).open().await.unwrap();
    assert_eq!(
        (fetch_all::<Second>(&new).await.len(), fetch_all::<Worded>(&new).await.len()),
        (12, 1)
    );
}

#[tokio::test]
async fn a_migration_that_is_invalid_is_rejected() {
    let db = create_product_store().await.database().clone();
    let before = dump_rows(&db).await;
    let wrong_start = db.store("test").migrate(convert_to_third).open().await;
    assert_fails(wrong_start, ErrorKind::SchemaMismatch, &["`price`", "old type"]);
    let idle = db.store("test").migrate(|old: First| old).open().await;
    assert_fails(idle, ErrorKind::InvalidInput, &["use a job"]);
    assert_eq!(dump_rows(&db).await, before);
}

#[tokio::test]
async fn a_migration_can_change_the_key_alone() {
    #[record(name = "Product")]
    #[derive(Debug, PartialEq)]
    struct ByPrice {
        id: u32,
        #[key]
        price: String,
    }
    let db = create_product_store().await.database().clone();
    for _ in 0..2 {
        let rekeyed = db.store("test").migrate(|First { id, price }| ByPrice { id, price });
        let found = fetch(&rekeyed.open().await.unwrap(), ByPrice::all().starts_with("1")).await;
        assert_eq!(Vec::from_iter(found.iter().map(|product| product.id)), [1, 10, 11]);
    }
}

#[tokio::test]
async fn references_hold_across_a_migration_of_their_target() -> Result<()> {
    #[record]
    struct Order {
        #[key]
        id: u32,
        #[references(First)]
        product: u32,
    }
    let db = create_product_store().await.database().clone();
    put(&open::<Order>(&db).await, Order { id: 1, product: 3 }).await?;
    let shifted =
        db.store("test").migrate(|old: First| Second { id: old.id + 1, ..convert_to_second(old) });
    assert_fails(shifted.open().await, ErrorKind::ReferenceViolation, &["Product 0", "key"]);
    let new = db.store("test").migrate(convert_to_second).open().await?;
    assert_fails(delete::<Second>(&new, 3).await, ErrorKind::ReferenceViolation, &["Order 1"]);
    assert_verifies(&new).await;
    Ok(())
}

#[tokio::test]
async fn a_panic_in_the_conversion_names_its_record_and_rolls_back() {
    let old = create_product_store().await;
    put(&old, First { id: 5, price: "free".into() }).await.unwrap();
    let outcome = old.database().store("test").migrate(convert_to_second).open().await;
    assert_fails(outcome, ErrorKind::Custom, &["Product 5", "panicked", "InvalidDigit"]);
    put(&old, create_first(5)).await.unwrap();
    assert_migrated(&declare_migrations(old.database()).open().await.unwrap()).await;
}

#[tokio::test]
async fn a_failed_migration_does_not_abandon_the_migration_that_replaced_it() {
    let old = create_product_store().await;
    let (db, has_failed) = (wrap_with_latency(old.database()), AtomicBool::new(false));
    let failing = db.store("test").chunk_records(1).migrate(|old: First| {
        has_failed.store(old.id == 1, Ordering::Relaxed);
        Second { id: 0, ..convert_to_second(old) }
    });
    let mut failing = std::pin::pin!(failing.open());
    // Suspend the client in the transaction that fails, before it rolls back.
    std::future::poll_fn(|context| {
        assert!(failing.as_mut().poll(context).is_pending());
        if has_failed.load(Ordering::Relaxed) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    assert!(old.abandon_migration("Product").await.unwrap());
    start_migration(old.database()).await;
    assert_fails(failing.await, ErrorKind::AlreadyExists, &[]);
    assert_eq!(Vec::from_iter(old.jobs().await.unwrap().iter().map(|job| job.processed)), [4]);
}

#[tokio::test]
async fn an_unfinished_job_blocks_the_migration_of_its_type_only() {
    let db = create_product_store().await.database().clone();
    let old = db.store("test").with::<First>().with::<Review>().open().await.unwrap();
    let query = || First::by_price().eq("1").or(First::by_price().eq("2"));
    let token = CancellationToken::new();
    let job = old
        .job("credit")
        .chunk_records(1)
        .on_progress(cancel_after_records(1, &token))
        .cancel_on(token);
    assert_fails(job.for_each(query(), async |_, _| Ok(())).await, ErrorKind::Cancelled, &[]);

    let convert_review = |old: Review| Worded { id: old.id, stars: "*".into() };
    let before = dump_rows(&db).await;
    let both = db.store("test").with::<Worded>().migrate(convert_review).migrate(convert_to_second);
    assert_fails(both.open().await, ErrorKind::SchemaMismatch, &["Product", "\"credit\""]);
    assert_eq!(dump_rows(&db).await, before);
    db.store("test").migrate(convert_review).open().await.unwrap();

    let report = old.job("credit").for_each(query(), async |_, _| Ok(())).await.unwrap();
    assert_eq!((report.processed, report.total), (1, 2));
    declare_migrations(&db).open().await.unwrap();
}

#[tokio::test]
async fn a_job_cannot_start_during_the_migration_of_its_type() {
    let old = create_product_store().await;
    start_migration(old.database()).await;
    let outcome = old.job("credit").for_each(First::all(), async |_, _| Ok(())).await;
    assert_fails(outcome, ErrorKind::SchemaMismatch, &["being migrated", "abandon_migration"]);
    assert_migrated(&declare_migrations(old.database()).open().await.unwrap()).await;
}
