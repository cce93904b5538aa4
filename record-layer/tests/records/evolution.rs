//! Each kind of change to a type, as the newer and the older client see it.

use std::collections::BTreeMap;

use record_layer::Result;
use record_layer::prelude::*;

use crate::support::{
    assert_fails, assert_verifies, create_store_with, dump_rows, fetch, fetch_all, get, open, put,
    try_open,
};

/// A record with a `T` inside one of every kind of container.
#[derive(Field, Clone, Debug, PartialEq)]
enum Deep<T> {
    Nothing,
    Lists(Option<BTreeMap<u8, Vec<(bool, T)>>>),
}

fn create_deep<T>(value: T) -> Deep<T> {
    Deep::Lists(Some([(1, vec![(true, value)])].into()))
}

/// Declares a module with a record `Row` that holds this type both directly and deep inside.
macro_rules! holding {
    ($module:ident, $type:ty) => {
        mod $module {
            #[allow(unused_imports, reason = "some types need none of it")]
            use super::*;

            #[record_layer::record]
            #[derive(Clone, Debug, PartialEq)]
            pub struct Row {
                #[key]
                pub id: u8,
                pub near: $type,
                pub far: super::Deep<$type>,
            }

            #[allow(dead_code, reason = "a refused type is never written")]
            pub fn row(id: u8, value: $type) -> Row {
                Row { id, near: value.to_owned(), far: super::create_deep(value) }
            }
        }
    };
}

#[derive(Field, Clone, Debug, PartialEq)]
pub struct Point {
    x: u8,
    y: String,
}

fn create_point(x: u8) -> Point {
    Point { x, y: "y".into() }
}

#[derive(Field, Clone, Debug, PartialEq)]
pub enum Signal {
    Stop,
    Go(u8),
}

holding!(points, Point);
holding!(signals, Signal);
holding!(numbers, u32);

/// Checks that `old` and `new` are one value to their clients, whichever of them writes it.
async fn assert_equivalent<Old, New>(old: Old, new: New) -> (Store, Store)
where
    Old: Record + Clone + PartialEq + std::fmt::Debug,
    New: Record + Clone + PartialEq + std::fmt::Debug,
{
    let older = create_store_with([old.clone()]).await;
    let (db, before) = (older.database(), dump_rows(older.database()).await);
    let newer = open::<New>(db).await;
    let rewritten = dump_rows(db).await.into_iter().filter(|(key, value)| before[key] != *value);
    assert_eq!(rewritten.count(), 1, "only the catalog changes");
    assert_eq!(fetch_all::<New>(&newer).await, std::slice::from_ref(&new));
    put(&newer, new).await.unwrap();
    assert_eq!(fetch_all::<Old>(&open::<Old>(db).await).await, [old]);
    (older, newer)
}

async fn read_record<T: Record<Key = u8>>(store: &Store, id: u8) -> Result<Option<T>> {
    store.read(async |tx| tx.get::<T>(id).await).await
}

#[derive(Field, Clone, Debug, PartialEq)]
pub struct Moved {
    #[field(was = "y")]
    label: String,
    x: u8,
}
holding!(moved, Moved);

#[tokio::test]
async fn fields_are_reordered_and_renamed() {
    assert_equivalent(
        points::row(1, create_point(5)),
        moved::row(1, Moved { label: "y".into(), x: 5 }),
    )
    .await;
}

#[derive(Field, Clone, Debug, PartialEq)]
pub enum Light {
    Wait,
    #[field(was = "Go")]
    Drive(u8),
    Stop,
}
holding!(lights, Light);

#[tokio::test]
async fn variants_are_reordered_renamed_and_added() {
    let (old, new) =
        assert_equivalent(signals::row(1, Signal::Go(3)), lights::row(1, Light::Drive(3))).await;
    put(&new, lights::row(2, Light::Wait)).await.unwrap();
    let unknown = read_record::<signals::Row>(&old, 2).await;
    assert_fails(unknown, ErrorKind::SchemaMismatch, &["Row 2", "`near`", "`Wait`"]);
}

holding!(wider, Option<i64>);

#[tokio::test]
async fn integers_widen_and_values_become_optional() {
    let (old, new) =
        assert_equivalent(numbers::row(1, u32::MAX), wider::row(1, Some(u32::MAX.into()))).await;
    for (value, word) in [(Some(-1), "-1"), (Some(1 << 32), "4294967296"), (None, "`None`")] {
        put(&new, wider::Row { far: create_deep(value), ..wider::row(2, Some(0)) }).await.unwrap();
        let unfit = read_record::<numbers::Row>(&old, 2).await;
        assert_fails(unfit, ErrorKind::SchemaMismatch, &["Row 2", "`far`", word]);
    }
}

holding!(bytes, Vec<u8>);
holding!(widened_bytes, Vec<Option<u16>>);

#[tokio::test]
async fn a_list_of_bytes_widens_like_any_other() {
    let wide = widened_bytes::row(1, vec![Some(0), Some(255)]);
    let (old, new) = assert_equivalent(bytes::row(1, vec![0, 255]), wide).await;
    put(&new, widened_bytes::row(2, vec![Some(256)])).await.unwrap();
    assert_fails(read_record::<bytes::Row>(&old, 2).await, ErrorKind::SchemaMismatch, &["256"]);
}

#[derive(Field, Clone, Debug, PartialEq)]
pub struct Grown {
    #[field(default = 7)]
    z: u16,
    x: u8,
    y: String,
    note: Option<String>,
}
holding!(grown, Grown);

fn create_grown(x: u8, z: u16) -> Grown {
    Grown { z, x, y: "y".into(), note: None }
}

#[derive(Field, Clone, Debug, PartialEq)]
pub struct Regrown {
    #[field(default = 8)]
    z: u64,
    x: u8,
    y: String,
    note: Option<String>,
}
holding!(regrown, Regrown);

#[tokio::test]
async fn added_fields_keep_their_first_default() {
    let (old, _) =
        assert_equivalent(points::row(1, create_point(5)), grown::row(1, create_grown(5, 7))).await;
    put(&old, points::row(2, create_point(6))).await.unwrap();
    let later = open::<regrown::Row>(old.database()).await;
    let expected = regrown::row(2, Regrown { z: 7, x: 6, y: "y".into(), note: None });
    assert_eq!(read_record(&later, 2).await.unwrap(), Some(expected));
}

#[derive(Field, Clone, Debug, PartialEq)]
#[field(retired(y))]
pub struct Shrunk {
    x: u8,
}
holding!(shrunk, Shrunk);

#[tokio::test]
async fn a_retired_field_is_missed_by_the_older_client() {
    let old = create_store_with([points::row(1, create_point(5))]).await;
    let new = open::<shrunk::Row>(old.database()).await;
    assert_eq!(fetch_all::<shrunk::Row>(&new).await, [shrunk::row(1, Shrunk { x: 5 })]);
    put(&new, shrunk::row(1, Shrunk { x: 6 })).await.unwrap();
    let missed = read_record::<points::Row>(&old, 1).await;
    assert_fails(missed, ErrorKind::SchemaMismatch, &["Row 1", "`y`", "retired"]);
}

holding!(point_lists, Vec<Point>);
holding!(grown_lists, Vec<Grown>);

#[tokio::test]
async fn an_older_client_preserves_unknown_fields() {
    let old = create_store_with([point_lists::row(1, vec![])]).await;
    let new = open::<grown_lists::Row>(old.database()).await;
    let row = |items: &[(u8, u16)]| {
        grown_lists::row(1, items.iter().map(|&(x, z)| create_grown(x, z)).collect())
    };
    let stored = row(&[(1, 10), (1, 11), (2, 20)]);
    let rewrite = async |xs: &[u8]| {
        put(&new, stored.clone()).await.unwrap();
        put(&old, point_lists::row(1, xs.iter().copied().map(create_point).collect())).await
    };
    for (what, xs, expected) in [
        ("nothing", &[1, 1, 2][..], &[(1, 10), (1, 11), (2, 20)][..]),
        ("an edit", &[1, 1, 3], &[(1, 10), (1, 11), (3, 20)]),
        ("an edit to the first of twins", &[3, 1, 2], &[(3, 10), (1, 11), (2, 20)]),
        ("an edit that makes twins", &[2, 1, 2], &[(2, 10), (1, 11), (2, 20)]),
        ("a move", &[2, 1, 1], &[(2, 20), (1, 11), (1, 10)]),
        ("a removal", &[2], &[(2, 20)]),
        ("an insertion", &[4, 1, 1, 2], &[(4, 7), (1, 10), (1, 11), (2, 20)]),
    ] {
        rewrite(xs).await.unwrap();
        assert_eq!(fetch_all::<grown_lists::Row>(&new).await, [row(expected)], "{what}");
    }
    assert_fails(rewrite(&[5, 6]).await, ErrorKind::SchemaMismatch, &["Row 1", "`near`"]);
    assert_eq!(fetch_all::<grown_lists::Row>(&new).await, std::slice::from_ref(&stored));
}

#[tokio::test]
async fn keys_and_indexes_outlive_changes_to_their_fields() {
    #[record(sum(score), index(score, when(level = 1), name = novices))]
    #[derive(Debug, PartialEq)]
    struct Player {
        #[key]
        id: u8,
        #[unique(covering(level))]
        score: u8,
        level: u8,
    }
    #[record(name = "Player", sum(points), index(points, when(level = 1), name = novices))]
    #[derive(Debug, PartialEq)]
    struct Later {
        #[field(default = "NO")]
        #[index]
        country: String,
        level: u32,
        #[unique(covering(level))]
        #[field(was = "score")]
        points: Option<i64>,
        #[key]
        #[field(was = "id")]
        number: u64,
    }
    let old = create_store_with([Player { id: 1, score: 255, level: 1 }]).await;
    let new = open::<Later>(old.database()).await;
    let later = |number, points| Later { country: "SE".into(), level: 1, points, number };
    assert_fails(put(&new, later(2, Some(255))).await, ErrorKind::UniqueViolation, &["by_points"]);
    put(&new, later(2, Some(3))).await.unwrap();
    old.write(async |tx| tx.update::<Player>(2, |player| player.level = 2).await).await.unwrap();
    put(&old, Player { id: 3, score: 4, level: 1 }).await.unwrap();
    let numbers = async |query| {
        Vec::from_iter(fetch::<Later, _, Later>(&new, query).await.iter().map(|p| p.number))
    };
    assert_eq!(numbers(Later::by_country().eq("NO").boxed()).await, [1, 3]);
    assert_eq!(numbers(Later::novices().boxed()).await, [3, 1]);
    assert_eq!(fetch(&new, Later::covered_by_points()).await, [(2,), (1,), (1,)]);
    assert_eq!(new.read(async |tx| tx.total(Later::sum_points()).await).await.unwrap(), 262);
    assert_verifies(&old).await;
}

/// Checks that a store of `Old` rejects `New` with these words, and stays as it was.
async fn assert_rejected<Old: Record, New: Record>(words: &[&str]) {
    let db = crate::database().await;
    open::<Old>(&db).await;
    let before = dump_rows(&db).await;
    assert_fails(try_open::<New>(&db).await, ErrorKind::SchemaMismatch, words);
    assert_eq!(dump_rows(&db).await, before);
}

#[derive(Field, Clone, Debug, PartialEq)]
pub struct Misnamed {
    x: u8,
    label: String,
}
holding!(misnamed, Misnamed);

#[derive(Field, Clone, Debug, PartialEq)]
pub struct Swapped {
    #[field(was = "z")]
    x: u8,
    #[field(was = "x")]
    z: u8,
}
holding!(swapped, Swapped);

#[derive(Field, Clone, Debug, PartialEq)]
pub struct Plane {
    x: u8,
    z: u8,
}
holding!(planes, Plane);
holding!(signed, i32);
holding!(texts, String);

#[tokio::test]
async fn other_changes_are_rejected_with_the_field_and_the_remedy() {
    let words =
        ["`near.y` is gone", "was = \"y\"", "retired(y)", "`near.label` is new", "default = "];
    assert_rejected::<points::Row, misnamed::Row>(&words).await;
    assert_rejected::<numbers::Row, signed::Row>(&["`near` changed from u32 to i32", ".migrate("])
        .await;
    assert_rejected::<numbers::Row, texts::Row>(&["`near` changed from u32 to String"]).await;
    assert_rejected::<wider::Row, numbers::Row>(&["from Option<i64> to u32"]).await;
    assert_rejected::<lights::Row, signals::Row>(&["variant `Wait` of `near`", "was = "]).await;
    // A client from before the swap could not be told from one that has dropped the attributes.
    assert_rejected::<planes::Row, swapped::Row>(&["`x`", "another name"]).await;

    #[record]
    struct Note {
        #[key]
        id: u8,
        #[index]
        topic: u8,
    }
    #[record(name = "Note")]
    struct Rekeyed {
        #[key]
        id: u8,
        #[key]
        topic: u8,
    }
    #[record(name = "Note", retired(topic))]
    struct Retired {
        #[key]
        id: u8,
    }
    #[record(name = "Note")]
    struct Forgetful {
        #[key]
        id: u8,
    }
    assert_rejected::<Note, Rekeyed>(&["Note", "key", ".migrate("]).await;
    assert_rejected::<Note, Retired>(&["by_topic", "drop_index"]).await;
    assert_rejected::<Note, Forgetful>(&["#[record(retired(topic))]"]).await;
}

#[tokio::test]
async fn a_name_that_one_field_released_can_serve_another() {
    #[record]
    struct Row {
        #[key]
        id: u8,
        a: u8,
    }
    #[record(name = "Row")]
    struct Second {
        #[key]
        id: u8,
        #[field(was = "a")]
        b: u8,
        #[field(default = 9)]
        a: u8,
    }
    #[record(name = "Row")]
    #[derive(Debug, PartialEq)]
    struct Third {
        #[key]
        id: u8,
        #[field(was = "a", was = "b")]
        c: u8,
        #[field(default = 9)]
        a: u8,
    }
    for has_every_release in [true, false] {
        let db = create_store_with([Row { id: 1, a: 5 }]).await.database().clone();
        if has_every_release {
            open::<Second>(&db).await;
        }
        assert_eq!(
            fetch_all::<Third>(&open::<Third>(&db).await).await,
            [Third { id: 1, c: 5, a: 9 }]
        );
    }
}

#[tokio::test]
async fn unknown_fields_count_toward_the_size_of_a_record() {
    #[record(name = "Film")]
    struct Old {
        #[key]
        id: u32,
        trailer: Vec<u8>,
    }
    #[record(name = "Film")]
    struct New {
        #[key]
        id: u32,
        feature: Option<Vec<u8>>,
        trailer: Vec<u8>,
    }
    let old = create_store_with::<Old>([]).await;
    let new = open::<New>(old.database()).await;
    put(&new, New { id: 1, feature: Some(vec![1; 6_000_000]), trailer: Vec::new() }).await.unwrap();
    let outcome = put(&old, Old { id: 1, trailer: vec![2; 5_000_000] }).await;
    assert_fails(outcome, ErrorKind::TooLarge, &["Film 1"]);
    assert!(get::<New>(&new, 1).await.unwrap().trailer.is_empty());
}
