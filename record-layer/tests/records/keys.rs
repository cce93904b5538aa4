//! Keys and columns sort as their values do, and no two values share one.

use std::fmt::Debug;

use record_layer::prelude::*;

use crate::support::{create_store_with, delete, fetch, fetch_all, get};

/// Stores `values`, which ascend, as a key, a column and a `desc` column, and tries every range.
macro_rules! sorts {
    ($($test:ident: $type:ty = $values:expr;)*) => {$(
        #[tokio::test]
        async fn $test() {
            #[record(index(desc(value), name = down))]
            struct Row {
                #[key]
                value: $type,
                #[index]
                optional: Option<$type>,
                place: usize,
            }
            let values: Vec<$type> = $values.into_iter().map(Into::into).collect();
            let row = |(place, value): (usize, &$type)| {
                Row { value: value.to_owned(), optional: Some(value.to_owned()), place }
            };
            let store = create_store_with(values.iter().enumerate().map(row).rev()).await;
            let places = async |query: Query<'static, Row>| {
                Vec::from_iter(fetch(&store, query).await.iter().map(|row| row.place))
            };
            for (low, start) in values.iter().enumerate() {
                assert_eq!(places(Row::all().eq(start).boxed()).await, [low]);
                assert_same(places(Row::by_optional().range(..start)).await, 0..low);
                assert_same(places(Row::down().range(start..)).await, (low..values.len()).rev());
                for (high, end) in values.iter().enumerate() {
                    assert_same(places(Row::all().range(start..end)).await, low..high);
                    assert_same(places(Row::down().range(start..=end)).await, (low..=high).rev());
                }
            }
        }
    )*};
}

#[track_caller]
fn assert_same<T: Debug + PartialEq>(found: Vec<T>, expected: impl Iterator<Item = T>) {
    assert_eq!(found, Vec::from_iter(expected));
}

const TWO_TO_64: i128 = 1 << 64;

sorts! {
    small_integers_sort: i8 = [i8::MIN, -5, 0, 5, i8::MAX];
    wide_integers_sort: i128 =
        [i128::MIN, -TWO_TO_64, 1 - TWO_TO_64, -256, -1, 0, 255, TWO_TO_64 - 1, TWO_TO_64, i128::MAX];
    unsigned_integers_sort: u128 = [0, 1, u128::from(u64::MAX), u128::MAX / 2, 1 << 127, u128::MAX];
    floats_sort: f64 = [f64::NEG_INFINITY, -1.5, -5e-324, 0.0, 5e-324, f64::INFINITY, -f64::NAN];
    strings_sort: String = ["", "\0", "\0\0", "foo", "foo\0", "foo\0bar", "foo\u{1}", "\u{10FFFF}"];
    bytes_sort: Vec<u8> = [&b""[..], b"\0", b"\0\xFF", b"\x01", b"\xFF", b"\xFF\0", b"\xFF\xFF"];
}

#[record]
#[derive(Clone, Debug, PartialEq)]
struct Pair {
    #[key]
    left: String,
    #[key]
    right: String,
    #[unique]
    note: Option<String>,
}

fn create_pair(left: &str, right: &str, note: Option<&str>) -> Pair {
    Pair { left: left.into(), right: right.into(), note: note.map(Into::into) }
}

#[tokio::test]
async fn parts_of_a_compound_key_stay_apart() {
    let pairs = [("", "abc"), ("a", "\0bc"), ("a", "bc"), ("a\0", "bc"), ("ab", "c"), ("abc", "")];
    let pairs = pairs.map(|(left, right)| create_pair(left, right, None));
    let store = create_store_with(pairs.clone()).await;
    assert_eq!(fetch_all::<Pair>(&store).await, pairs);
    assert_eq!(fetch(&store, Pair::all().eq("a")).await, pairs[1..3]);
    assert!(delete::<Pair>(&store, ("a", "bc")).await.unwrap());
    assert_eq!(get::<Pair>(&store, ("a", "bc")).await, None);
    assert_eq!(fetch_all::<Pair>(&store).await.len(), 5);
}

#[tokio::test]
async fn none_is_first_in_no_range_and_never_a_duplicate() {
    let pairs =
        [create_pair("b", "", None), create_pair("c", "", None), create_pair("a", "", Some(""))];
    let store = create_store_with(pairs.clone()).await;
    assert_eq!(fetch(&store, Pair::by_note()).await, pairs);
    assert_eq!(fetch(&store, Pair::by_note().is_none()).await, pairs[..2]);
    assert_eq!(fetch(&store, Pair::by_note().eq("")).await, pairs[2..]);
    assert_eq!(fetch(&store, Pair::by_note().range(..)).await, pairs[2..]);
    assert_eq!(fetch(&store, Pair::by_note().starts_with("")).await, pairs[2..]);
}

#[tokio::test]
async fn both_zeros_are_one_key_and_so_are_all_nans() {
    #[record]
    struct Reading {
        #[key]
        value: f32,
    }
    let store =
        create_store_with([0.0, -0.0, f32::NAN, -f32::NAN].map(|value| Reading { value })).await;
    let found = fetch_all::<Reading>(&store).await;
    let bits: Vec<_> = found.iter().map(|reading| reading.value.to_bits()).collect();
    assert_eq!(bits, [-0.0, -f32::NAN].map(f32::to_bits));
}

#[tokio::test]
async fn byte_prefixes_may_end_in_the_greatest_byte() {
    #[record(index(desc(bytes), name = down))]
    struct Blob {
        #[key]
        bytes: Vec<u8>,
    }
    let digits = [&[][..], &[0], &[1], &[0xFE], &[0xFF]];
    let mut values: Vec<_> = digits.iter().flat_map(|a| digits.map(|b| [a, b].concat())).collect();
    values.sort();
    values.dedup();
    let store = create_store_with(values.iter().map(|bytes| Blob { bytes: bytes.clone() })).await;
    for prefix in &values {
        let expected = values.iter().filter(|value| value.starts_with(prefix));
        for query in [Blob::all().starts_with(prefix), Blob::down().starts_with(prefix).reverse()] {
            let found = fetch(&store, query).await.into_iter().map(|blob| blob.bytes);
            assert_same(found.collect(), expected.clone().cloned());
        }
    }
}

#[tokio::test]
async fn enums_are_keys_across_reordering_and_renaming() {
    #[derive(Field, Debug, PartialEq)]
    enum Colour {
        Red,
        Green,
    }
    #[derive(Field, Debug, PartialEq)]
    enum Hue {
        Blue,
        Green,
        #[field(was = "Red")]
        Crimson,
    }
    #[record]
    struct Paint {
        #[key]
        colour: Colour,
        #[index]
        base: Colour,
    }
    #[record(name = "Paint")]
    #[derive(Debug, PartialEq)]
    struct Later {
        #[key]
        colour: Hue,
        #[index]
        base: Hue,
    }
    let old = create_store_with([Paint { colour: Colour::Red, base: Colour::Green }]).await;
    let new = crate::support::open::<Later>(old.database()).await;
    let expected = [Later { colour: Hue::Crimson, base: Hue::Green }];
    assert_eq!(fetch(&new, Later::all().eq(Hue::Crimson)).await, expected);
    assert_eq!(fetch(&new, Later::by_base().eq(Hue::Green)).await, expected);
    assert_eq!(fetch(&new, Later::all().any_of([Hue::Blue, Hue::Green])).await, []);
}
