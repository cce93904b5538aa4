//! Every type that is no key comes back as it was stored. `order` covers the key types.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::marker::PhantomData;
use std::sync::Arc;

use jiff::tz::{TimeZone, offset};
use record_layer::Result;
use record_layer::prelude::*;
use rust_decimal::Decimal;
use serde_json::json;

use crate::{fetch_all, holder, open, put};

macro_rules! round_trips {
    ($($name:ident: $(#[$attribute:meta])* $type:ty = $values:expr;)*) => {$(
        #[tokio::test]
        async fn $name() -> Result<()> {
            holder!(Holder: $(#[$attribute])* $type);
            let store = open::<Holder>(&Database::memory()).await?;
            let rows = $values.into_iter().enumerate().map(|(id, value)| Holder::new(id, value));
            let rows: Vec<_> = rows.collect();
            for row in &rows {
                put(&store, row).await?;
            }
            let indexed = Holder::by_after().eq(rows[0].after);
            assert_eq!(store.read(async |tx| tx.fetch(indexed.clone()).await).await?, rows);
            Ok(())
        }
    )*};
}

#[derive(Field, Debug, PartialEq)]
enum Expression {
    Zero,
    Number(i64),
    Negate(Box<Expression>),
    Call { name: String, arguments: Vec<Expression> },
    Pair(Arc<Expression>, Option<u8>),
}

#[derive(Field, Debug, PartialEq, serde::Serialize)]
struct ForJson {
    #[serde(skip)]
    secret: String,
    #[serde(flatten)]
    extra: BTreeMap<String, u8>,
}

type Twelve = (u8, i8, u16, i16, u32, i32, u64, i64, bool, char, String, f64);

round_trips! {
    options: Option<Option<String>> = [None, Some(None), Some(Some(String::new()))];
    vectors: Vec<Vec<u16>> = [vec![], vec![vec![], vec![0, 251, u16::MAX]]];
    slices: Box<[String]> = [Box::default(), Box::from(["a".into(), "b".into()])];
    deques: (VecDeque<u8>, VecDeque<i32>) = [(create_wrapped_deque(), create_wrapped_deque()), Default::default()];
    arrays: ([u32; 3], [String; 0]) = [([1, 300, 70_000], [])];
    sets: (BTreeSet<u8>, HashSet<String>) = [
        Default::default(),
        ([255, 0].into(), (0..50).map(|n| "x".repeat(n)).collect()),
    ];
    maps: (BTreeMap<i8, ()>, HashMap<u32, HashSet<u16>>) = [
        Default::default(),
        ([(-1, ()), (1, ())].into(), (0..30).map(|n| (n * 999, (0..n as u16).collect())).collect()),
    ];
    tuples: ((), (u8,), PhantomData<str>, Twelve) =
        [((), (1,), PhantomData, (1, -2, 3, -4, 5, -6, 7, -8, true, 'é', "x".into(), 0.5))];
    enums: Expression = [
        Expression::Zero,
        Expression::Negate(Box::new(Expression::Number(i64::MIN))),
        Expression::Call {
            name: "f".into(),
            arguments: vec![Expression::Pair(Arc::new(Expression::Zero), Some(1))],
        },
    ];
    serde_attributes: ForJson = [ForJson { secret: "kept".into(), extra: [("a".into(), 1)].into() }];
    self_describing: #[field(self_describing)] serde_json::Value =
        [json!(null), json!({ "a": [1, -2, 0.5, "x", { "b": null }] })];
    optional_self_describing: #[field(self_describing)] Option<serde_json::Value> =
        [None, Some(json!(null)), Some(json!([true]))];
}

/// A deque whose items do not lie in one piece.
fn create_wrapped_deque<T: From<u8>>() -> VecDeque<T> {
    let mut deque = VecDeque::from([2, 255].map(T::from));
    deque.push_front(1.into());
    deque
}

/// These have parts that `==` ignores, so their text is compared.
#[tokio::test]
async fn zones_scales_and_signs_of_zero_are_kept() -> Result<()> {
    holder!(Holder: (Vec<jiff::ZonedDateTime>, Decimal, f64));
    let zones = [
        TimeZone::UTC,
        TimeZone::get("Europe/Oslo").unwrap(),
        TimeZone::fixed(offset(-3)),
        TimeZone::fixed(jiff::tz::Offset::from_seconds(3_723).unwrap()),
        TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap(),
    ];
    let instant: jiff::Timestamp = "2025-10-26T01:30:00.5Z".parse().unwrap();
    let times = zones.map(|zone| instant.to_zoned_datetime(zone));
    let row = Holder::new(0, (times.into(), Decimal::new(1500, 3), -0.0));
    let store = open::<Holder>(&Database::memory()).await?;
    put(&store, &row).await?;
    let read = fetch_all::<Holder>(&store).await?.remove(0);
    assert_eq!(format!("{read:?}"), format!("{row:?}"));
    assert!(read.value.0.iter().zip(&row.value.0).all(|(a, b)| a.offset() == b.offset()));
    Ok(())
}

#[test]
fn equal_hash_tables_are_stored_alike() -> Result<()> {
    let encoded = |keys: Vec<u32>| {
        let table: HashMap<_, HashSet<_>> =
            keys.into_iter().map(|key| (key, (0..key).collect())).collect();
        let mut out = record_layer::Encoder::default();
        table.encode(&mut out).map(|()| format!("{out:?}"))
    };
    assert_eq!(encoded((0..40).collect())?, encoded((0..40).rev().collect())?);
    Ok(())
}
