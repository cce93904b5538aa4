//! Which of a client's migrations `open` runs, skips or rejects.

use record_layer::Error;
use record_layer::prelude::*;

use crate::support::{assert_fails, create_store_with, dump_rows, fetch_all, open};

/// Versions of one record type.
macro_rules! declare_versions {
    ($($name:ident { $($fields:tt)* })*) => {$(
        #[record(name = "Item")]
        #[derive(Debug, PartialEq)]
        struct $name { $($fields)* }
    )*};
}

declare_versions! {
    Dollars { #[key] id: u32, price: i32, stock: u32 }
    NotedDollars { #[key] id: u32, price: i32, stock: u32, note: Option<u8> }
    MissingField { #[key] id: u32, price: i32 }
    MisspelledField { #[key] id: u32, prize: i32, stock: u32 }
    Cents { #[key] id: u32, price: i64, stock: u32 }
    NotedCents { #[key] id: u32, price: i64, stock: u32, note: Option<u8> }
    KeyedByPrice { id: u32, #[key] price: i32, stock: u32 }
    KeyedByStock { id: u32, price: i32, #[key] stock: u32 }
}

const DOLLARS: Dollars = Dollars { id: 1, price: 5, stock: 7 };
const CENTS: Cents = Cents { id: 1, price: 500, stock: 7 };
const NOTED_CENTS: NotedCents = NotedCents { id: 1, price: 500, stock: 7, note: None };

fn convert_to_cents(id: u32, price: i32, stock: u32) -> Cents {
    Cents { id, price: i64::from(price) * 100, stock }
}

/// Increments `stock`, which counts how often the conversion was applied.
fn rekey_by_price(Dollars { id, price, stock }: Dollars) -> KeyedByPrice {
    KeyedByPrice { id, price, stock: stock + 1 }
}

#[tokio::test]
async fn an_old_type_that_differs_from_the_stored_type_is_rejected() {
    let db = create_store_with([DOLLARS]).await.database().clone();
    let before = dump_rows(&db).await;
    let missing = db.store("test").migrate(|old: MissingField| convert_to_cents(1, old.price, 0));
    assert_fails(missing.open().await, ErrorKind::SchemaMismatch, &["`stock`", "old type"]);
    let misspelled =
        db.store("test").migrate(|old: MisspelledField| convert_to_cents(1, old.prize, 0));
    assert_fails(misspelled.open().await, ErrorKind::SchemaMismatch, &["`price`", "`prize`"]);
    let computed = db.store("test").migrate(|MissingField { id, price }| NotedDollars {
        id,
        price,
        stock: 0,
        note: Some(1),
    });
    assert_fails(computed.open().await, ErrorKind::SchemaMismatch, &["`stock`"]);
    assert_eq!(dump_rows(&db).await, before);

    // `Dollars` is a stored version, but no longer the latest.
    open::<NotedDollars>(&db).await;
    let outdated = db.store("test").migrate(|_: Dollars| NOTED_CENTS);
    assert_fails(outdated.open().await, ErrorKind::SchemaMismatch, &["`note`"]);
}

#[tokio::test]
async fn a_store_that_missed_a_release_is_converted_instead_of_widened() {
    let db = create_store_with([DOLLARS]).await.database().clone();
    let store = db.store("test").migrate(|_: NotedDollars| NOTED_CENTS).open().await.unwrap();
    assert_eq!(fetch_all::<NotedCents>(&store).await, [NOTED_CENTS]);
}

#[tokio::test]
async fn a_store_created_after_the_migration_opens_without_converting() {
    let db = create_store_with([CENTS]).await.database().clone();
    let store = db.store("test").migrate(|_: Dollars| -> Cents { unreachable!() }).open().await;
    assert_eq!(fetch_all::<Cents>(&store.unwrap()).await, [CENTS]);
    let extended = db.store("test").migrate(|_: Dollars| -> NotedCents { unreachable!() });
    assert_eq!(fetch_all::<NotedCents>(&extended.open().await.unwrap()).await, [NOTED_CENTS]);
}

#[tokio::test]
async fn the_migration_after_a_key_change_runs_once() {
    for (is_rekeyed, keeps_first_step) in [(false, true), (true, true), (true, false)] {
        let db = create_store_with([DOLLARS]).await.database().clone();
        if is_rekeyed {
            db.store("test").migrate(rekey_by_price).open().await.unwrap();
        }
        for _ in 0..2 {
            let mut builder = db.store("test");
            if keeps_first_step {
                builder = builder.migrate(rekey_by_price);
            }
            let builder =
                builder.migrate(|old: KeyedByPrice| convert_to_cents(old.id, old.price, old.stock));
            let store = builder.open().await.unwrap();
            assert_eq!(fetch_all::<Cents>(&store).await, [Cents { stock: 8, ..CENTS }]);
        }
    }
}

#[tokio::test]
async fn consecutive_key_changes_run_once_and_an_older_client_does_not_revert_them() {
    let original = create_store_with([DOLLARS]).await;
    let rekeyed = create_store_with([rekey_by_price(DOLLARS)]).await;
    for db in [original.database(), rekeyed.database()] {
        for _ in 0..2 {
            let builder = db.store("test").migrate(rekey_by_price).migrate(
                |KeyedByPrice { id, price, stock }| KeyedByStock { id, price, stock: stock * 10 },
            );
            let store = builder.open().await.unwrap();
            assert_eq!(
                fetch_all::<KeyedByStock>(&store).await,
                [KeyedByStock { id: 1, price: 5, stock: 80 }]
            );
        }
        let older = db.store("test").migrate(rekey_by_price).open().await;
        assert_fails(older, ErrorKind::SchemaMismatch, &["migrated"]);
    }
}

#[tokio::test]
async fn a_key_change_runs_after_the_client_has_removed_the_previous_one() {
    let db = create_store_with([DOLLARS]).await.database().clone();
    db.store("test").migrate(rekey_by_price).open().await.unwrap();
    for _ in 0..2 {
        let builder = db.store("test").migrate(|KeyedByPrice { id, price, stock }| KeyedByStock {
            id,
            price,
            stock: stock * 10,
        });
        let items = fetch_all::<KeyedByStock>(&builder.open().await.unwrap()).await;
        assert_eq!(items, [KeyedByStock { id: 1, price: 5, stock: 80 }]);
    }
    let older = db.store("test").migrate(rekey_by_price).open().await;
    assert_fails(older, ErrorKind::SchemaMismatch, &["migrated"]);
}

#[tokio::test]
async fn an_unfinished_job_blocks_only_the_migration_of_its_own_type() {
    #[record(name = "Item::Part")]
    struct Part {
        #[key]
        id: u32,
    }
    let db = create_store_with([DOLLARS]).await.database().clone();
    let store = db.store("test").with::<Part>().open().await.unwrap();
    store.load([Part { id: 1 }]).await.unwrap();
    let job = store.job("parts").for_each(Part::all(), async |_, _| Err(Error::custom("stop")));
    assert_fails(job.await, ErrorKind::Custom, &["stop"]);
    db.store("test").migrate(rekey_by_price).open().await.unwrap();
}

#[tokio::test]
async fn one_rust_type_can_be_both_sides_of_a_key_change() {
    let db = create_store_with([DOLLARS]).await.database().clone();
    for _ in 0..2 {
        let store = db.store("test").migrate(|item: KeyedByPrice| item).open().await.unwrap();
        let item = crate::support::get::<KeyedByPrice>(&store, 5).await;
        assert_eq!(item, Some(KeyedByPrice { id: 1, price: 5, stock: 7 }));
    }
}
