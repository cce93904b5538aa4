//! The interface without Rust types, against the typed one.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZero;
use std::time::Duration;

use record_layer::dynamic::{Query, RecordType, Value};
use record_layer::prelude::*;
use record_layer::schema::IndexKind;
use rust_decimal::Decimal;

use crate::database;

#[derive(Field, Clone, Copy, Debug, PartialEq)]
enum Size {
    Small,
    Large,
}

#[record(index(size, desc(weight)), sum(weight, by(size)), min(weight))]
#[derive(Clone, Debug, PartialEq)]
struct Parcel {
    #[key]
    id: u32,
    size: Size,
    weight: Option<i16>,
    #[unique(lowercase)]
    label: String,
}

fn create_small_size() -> Value<'static> {
    Value::Variant("Small".into(), Vec::new())
}

fn to_untyped(parcel: &Parcel) -> Value<'static> {
    Value::from_fields([
        ("id", parcel.id.into()),
        ("size", Value::Variant(format!("{:?}", parcel.size).into(), Vec::new())),
        ("weight", parcel.weight.into()),
        ("label", parcel.label.clone().into()),
    ])
}

fn create_parcels(count: u32) -> Vec<Parcel> {
    let mut random = fastrand::Rng::with_seed(3);
    let parcel = |id| Parcel {
        id,
        size: if random.bool() { Size::Small } else { Size::Large },
        weight: (random.u8(..5) > 0).then(|| random.i16(-20..20)),
        label: format!("P{id}"),
    };
    (0..count).map(parcel).collect()
}

/// The store as a client that declares `T` has it, and `T` as one that does not.
async fn open<T: Record>() -> (Store, RecordType) {
    let db = database().await;
    let typed = db.store("s").with::<T>().open().await.unwrap();
    let untyped = db.store("s").open().await.unwrap();
    (typed, untyped.record_type(T::NAME).await.unwrap())
}

async fn scan_values(query: Query) -> record_layer::Result<Vec<Value<'static>>> {
    let (mut scan, mut all) = (query.scan().await?, Vec::new());
    while let Some(chunk) = scan.next().await? {
        all.extend(chunk.records().map(|record| record.unwrap().into_owned()));
    }
    Ok(all)
}

#[tokio::test]
async fn loaded_records_answer_queries_as_typed_ones_do() {
    let ((store, kind), all) = (open::<Parcel>().await, create_parcels(5000));
    // Spawned, to show that the futures are `Send`.
    let task = tokio::spawn(async move {
        let rows = all.iter().map(|parcel| kind.encode(&to_untyped(parcel)));
        assert_eq!(kind.store().bulk().load_encoded(&kind, rows).await.unwrap(), 5000);
        assert_eq!(store.scan(Parcel::all()).try_collect::<Vec<_>>().await.unwrap(), all);

        let (by_size, typed) = (
            kind.query("by_size_weight").unwrap().eq(create_small_size()),
            Parcel::by_size_weight().eq(Size::Small),
        );
        for (query, typed) in [
            (kind.all().reverse().limit(4500), Parcel::all().reverse().limit(4500).boxed()),
            (by_size.clone().eq(Value::None), typed.clone().is_none().boxed()),
            (by_size.clone().range(Value::from(-3)..Value::from(4)), typed.clone().range(-3..4)),
            (by_size.any_of(&[7.into(), 1.into()]), typed.any_of([7, 1]).boxed()),
            (
                kind.query("by_label").unwrap().starts_with("p12"),
                Parcel::by_label().starts_with("P12"),
            ),
        ] {
            let expected: Vec<_> = store
                .scan(typed.clone())
                .map_ok(|parcel| to_untyped(&parcel))
                .try_collect()
                .await
                .unwrap();
            assert_eq!(scan_values(query.clone()).await.unwrap(), expected);
            let cursor = store.read(async |tx| tx.page(typed, 10, None).await).await.unwrap().next;
            let page =
                store.read(async |tx| query.page(tx, 10, cursor.as_ref()).await).await.unwrap();
            assert_eq!(page.items, expected[10..20]);
        }

        let weights = |size| {
            all.iter().filter(move |parcel| parcel.size == size).flat_map(|parcel| parcel.weight)
        };
        let totals = async |index| {
            let query = kind.query(index).unwrap();
            store.read(async |tx| query.totals(tx).await).await.unwrap()
        };
        assert_eq!(
            totals("sum_weight_by_size").await[0],
            (vec![create_small_size()], weights(Size::Small).sum::<i16>().into())
        );
        assert_eq!(totals("min_weight").await, [(vec![], (-20).into())]);
        let usage = kind.usage().await.unwrap();
        let rows = |index| usage.iter().find(|usage| usage.index.as_deref() == index).unwrap().rows;
        assert_eq!(
            [rows(None), rows(Some("by_label")), rows(Some("sum_weight_by_size"))],
            [5000, 5000, 2]
        );
    });
    task.await.unwrap();
}

#[tokio::test]
async fn what_would_not_compile_is_invalid_input() {
    let (_store, kind) = open::<Parcel>().await;
    let by_size = kind.query("by_size_weight").unwrap();
    for query in [
        kind.all().eq("seven"),
        kind.all().eq(-1),
        kind.all().eq(Value::None),
        kind.all().eq(1).eq(2),
        kind.all().starts_with(1),
        kind.all().range(..).eq(1),
        by_size.clone().range(create_small_size()..),
        by_size.clone().eq(create_small_size()).range(Value::None..),
        by_size.all_words("small"),
        kind.query("min_weight").unwrap(),
    ] {
        assert_eq!(scan_values(query).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    let indexes = kind.indexes().unwrap();
    let label = indexes.iter().find(|index| index.name == "by_label").unwrap();
    assert!(label.kind == IndexKind::Unique && label.columns[0].lowercase);
}

#[tokio::test]
async fn a_write_is_rejected_exactly_when_the_type_could_not_hold_it() {
    #[record]
    struct Strict {
        #[key]
        id: u8,
        hash: Option<[u8; 2]>,
        pair: Option<[i8; 2]>,
        positive: Option<NonZero<u32>>,
        letter: Option<char>,
        elapsed: Option<Duration>,
        day: Option<jiff::civil::Date>,
        far_day: Option<chrono::NaiveDate>,
        time: Option<jiff::civil::Time>,
        price: Option<Decimal>,
        zoned: Option<jiff::ZonedDateTime>,
        prices: Option<BTreeSet<Decimal>>,
        by_set: Option<BTreeMap<BTreeSet<u8>, u8>>,
        #[field(self_describing)]
        any: Option<Vec<u8>>,
    }
    use Value::{Cbor, Date, Decimal as Digits, Duration as Nanos, List, Map, Time, Timestamp};
    let list = |items: &[u8]| List(items.iter().map(|&item| item.into()).collect());
    let zoned =
        |zone| Value::from_fields([("timestamp", Timestamp(0)), ("time_zone", Value::from(zone))]);
    let map = |other| Map(vec![(list(&[1, 2]), 0.into()), (list(other), 1.into())]);
    let (store, kind) = open::<Strict>().await;
    for (field, good, bad) in [
        ("hash", vec![1, 2].into(), vec![1].into()),
        ("pair", list(&[1, 2]), list(&[1, 2, 3])),
        ("positive", 1.into(), 0.into()),
        ("letter", "é".into(), "ab".into()),
        ("elapsed", Nanos(0), Nanos(-1)),
        ("day", Date(2_932_896), Date(2_932_897)),
        ("day", Date(0), Timestamp(0)),
        ("far_day", Date(2_932_897), Date(i32::MAX.into())),
        ("time", Time(86_400_000_000_000 - 1), Time(86_400_000_000_000)),
        ("price", Digits((1 << 96) - 1, 28), Digits(1 << 96, 0)),
        ("price", Digits(1, 28), Digits(1, 29)),
        ("zoned", zoned("UTC"), zoned("Atlantis/Capital")),
        (
            "prices",
            List(vec![Digits(15, 1), Digits(15, 2)]),
            List(vec![Digits(15, 1), Digits(150, 2)]),
        ),
        ("by_set", map(&[2]), map(&[2, 1])),
        ("any", Cbor(vec![0x81, 1].into()), Cbor(vec![0x82, 1].into())),
    ] {
        let put = async |value| {
            let record = Value::from_fields([(field, value), ("id", 1.into())]);
            kind.store().write(async |tx| kind.put(tx, &record).await).await
        };
        put(good.clone()).await.unwrap();
        let error = put(bad).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.to_string().contains(field),
            "{error:?}"
        );
        store.read(async |tx| tx.get::<Strict>(1).await).await.unwrap();
        let stored = kind.store().read(async |tx| kind.get(tx, &[1.into()]).await).await.unwrap();
        assert_eq!(stored.unwrap().field(field), Some(&good));
    }
}

#[tokio::test]
async fn older_rows_come_in_the_latest_version_and_a_stale_handle_is_rejected() {
    #[record(name = "Day")]
    struct Old {
        #[key]
        id: u8,
        day: chrono::NaiveDate,
    }
    #[record(name = "Day")]
    struct New {
        #[key]
        id: u8,
        day: jiff::civil::Date,
    }
    let (store, stale) = open::<Old>().await;
    store.load([Old { id: 1, day: Default::default() }]).await.unwrap();
    let far = Value::from_fields([("id", 2.into()), ("day", Value::Date(3_000_000))]);
    stale.encode(&far).unwrap();

    store.database().store("s").with::<New>().open().await.unwrap();
    let refusal = stale.store().write(async |tx| stale.put(tx, &far).await).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::SchemaMismatch);
    let fresh = stale.store().record_type("Day").await.unwrap();
    assert_eq!(fresh.encode(&far).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(scan_values(fresh.all()).await.unwrap()[0].field("day"), Some(&Value::Date(0)));
}

#[tokio::test]
async fn a_load_check_finds_repeats_at_any_memory_budget() {
    let ((_store, kind), all) = (open::<Parcel>().await, create_parcels(10));
    // The smaller budgets spill to a temporary file.
    for memory in [1 << 10, 11 * 32, 0] {
        let mut check = kind.check_load(false, memory).await.unwrap();
        for (number, parcel) in (0..).zip(all.iter().chain(&all[..2])) {
            check.add(number, &kind.encode(&to_untyped(parcel)).unwrap()).await.unwrap();
        }
        let found = check.finish().await.unwrap();
        assert_eq!((found.objection_count, found.partial_from), (4, None));
        assert_eq!((found.objections[0].number, found.objections[0].other), (10, Some(0)));
    }
}
