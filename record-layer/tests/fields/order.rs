//! Every key type comes back as it was stored, and sorts as Rust sorts it.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::num::NonZero;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fastrand::Rng;
use jiff::{SignedDuration, civil};
use record_layer::prelude::*;
use record_layer::{Result, Stamp};
use rust_decimal::Decimal;

use crate::{fetch_all, open, put};

const RANDOM_VALUES: usize = 60;

/// Checks a type as a key, as an optional descending column, and in `eq` and `range`.
macro_rules! key_types {
    ($($name:ident: $type:ty = $edges:expr, $random:expr;)*) => {$(
        #[tokio::test]
        async fn $name() -> Result<()> {
            #[record]
            #[derive(Clone, Debug, PartialEq)]
            struct Row {
                #[key]
                key: $type,
                #[index(desc)]
                column: Option<$type>,
                #[key]
                serial: usize,
            }

            let values = generate_sample::<$type>($edges.into(), $random);
            let mut rows: Vec<_> = (values.iter().cloned().enumerate())
                .map(|(serial, key)| {
                    Row { column: (serial % 9 != 8).then(|| key.to_owned()), key, serial }
                })
                .collect();
            let store = open::<Row>(&Database::memory()).await?;
            store.load(rows.clone()).await?;

            rows.sort_by(|a, b| compare(&a.key, &b.key));
            assert_eq!(fetch_all::<Row>(&store).await?, rows);
            let mut descending = rows.clone();
            descending.sort_by(|a, b| compare(&b.column, &a.column));
            store.read(async |tx| {
                assert_eq!(tx.fetch(Row::by_column()).await?, descending);
                for [low, high] in values.as_chunks().0.iter().take(8) {
                    let found = tx.fetch(Row::all().eq(low)).await?;
                    assert_eq!(found, filter_rows(&rows, |row| row.key == *low));
                    let found = tx.fetch(Row::by_column().range(low..high)).await?;
                    let within = |row: &Row| row.column.as_ref().is_some_and(|value| (low..high).contains(&value));
                    assert_eq!(found, filter_rows(&descending, within));
                }
                Ok(())
            }).await
        }
    )*};
}

fn generate_sample<T>(mut edges: Vec<T>, random: fn(&mut Rng) -> T) -> Vec<T> {
    let mut rng = Rng::with_seed(7);
    edges.extend((0..RANDOM_VALUES).map(|_| random(&mut rng)));
    edges
}

fn compare<T: PartialOrd>(a: &T, b: &T) -> Ordering {
    a.partial_cmp(b).expect("NaN has a test of its own")
}

fn filter_rows<T: Clone>(rows: &[T], keep: impl Fn(&T) -> bool) -> Vec<T> {
    rows.iter().filter(|row| keep(row)).cloned().collect()
}

/// A number of up to `bits` bits, sign included. Every length is as likely as any other.
fn generate_number(rng: &mut Rng, bits: u32) -> i128 {
    rng.i128(..) >> (128 - rng.u32(1..=bits))
}

/// Bytes that an encoding has to escape, in strings that are often prefixes of one another.
fn generate_bytes(rng: &mut Rng) -> Vec<u8> {
    (0..rng.usize(..5)).map(|_| [0, 1, 0xFE, 0xFF][rng.usize(..4)]).collect()
}

fn generate_text(rng: &mut Rng) -> String {
    (0..rng.usize(..5)).map(|_| ['\0', 'a', 'B', 'é', char::MAX][rng.usize(..5)]).collect()
}

/// Up to some thousands of years either way.
fn generate_offset(rng: &mut Rng) -> SignedDuration {
    SignedDuration::from_nanos_i128(generate_number(rng, 68))
}

fn generate_civil_time(rng: &mut Rng) -> civil::DateTime {
    civil::date(1970, 1, 1).at(0, 0, 0, 0) + generate_offset(rng)
}

fn generate_delta(rng: &mut Rng) -> chrono::TimeDelta {
    chrono::TimeDelta::new(generate_number(rng, 40) as i64, rng.u32(..1_000_000_000)).unwrap()
}

fn generate_utc_time(rng: &mut Rng) -> chrono::DateTime<chrono::Utc> {
    chrono::DateTime::UNIX_EPOCH + generate_delta(rng)
}

#[derive(Field, Clone, Debug, PartialEq, PartialOrd)]
struct Name(String);

key_types! {
    u8s: u8 = [0, u8::MAX], |rng| rng.u8(..);
    u16s: u16 = [0, u16::MAX], |rng| generate_number(rng, 16) as u16;
    u32s: u32 = [0, u32::MAX], |rng| generate_number(rng, 32) as u32;
    u64s: u64 = [0, u64::MAX], |rng| generate_number(rng, 64) as u64;
    u128s: u128 = [0, u128::MAX, 1 << 127, (1 << 127) - 1], |rng| generate_number(rng, 128) as u128;
    usizes: usize = [0, usize::MAX], |rng| generate_number(rng, 64) as usize;
    i8s: i8 = [i8::MIN, i8::MAX], |rng| rng.i8(..);
    i16s: i16 = [i16::MIN, i16::MAX], |rng| generate_number(rng, 16) as i16;
    i32s: i32 = [-10, 10, -5, 0, 5, i32::MIN, i32::MAX], |rng| generate_number(rng, 32) as i32;
    i64s: i64 = [i64::MIN, i64::MAX], |rng| generate_number(rng, 64) as i64;
    i128s: i128 = [i128::MIN, i128::MAX, -(1 << 64), 1 - (1 << 64)], |rng| generate_number(rng, 128);
    isizes: isize = [isize::MIN, isize::MAX], |rng| generate_number(rng, 64) as isize;
    non_zero: NonZero<i32> = [NonZero::<i32>::MIN], |rng| NonZero::new(rng.i32(..) | 1).unwrap();
    bools: bool = [false, true], Rng::bool;
    chars: char = ['\0', char::MAX, 'a', 'é'], |rng| rng.char(..);
    f32s: f32 = [0.0, f32::INFINITY, -0.0, f32::MIN, -f32::INFINITY, 1e-45], |rng| rng.f32() - 0.5;
    f64s: f64 = [-0.0, f64::INFINITY, 0.0, f64::MAX, -f64::INFINITY, -5e-324],
        |rng| generate_number(rng, 128) as f64 * rng.f64();

    strings: String = ["foo", "foo\0bar", ""].map(String::from), generate_text;
    boxed_strings: Box<str> = [], |rng| generate_text(rng).into();
    shared_strings: Arc<str> = [], |rng| generate_text(rng).into();
    cow_strings: Cow<'static, str> = ["a".into()], |rng| generate_text(rng).into();
    newtypes: Name = [], |rng| Name(generate_text(rng));
    byte_vectors: Vec<u8> = [], generate_bytes;
    byte_slices: Box<[u8]> = [], |rng| generate_bytes(rng).into();
    byte_arrays: [u8; 2] = [[0, 0], [0, 255], [255, 0]], |rng| rng.u16(..).to_be_bytes();
    shared_bytes: bytes::Bytes = [], |rng| generate_bytes(rng).into();
    uuids: uuid::Uuid = [uuid::Uuid::nil(), uuid::Uuid::max()],
        |rng| uuid::Uuid::from_u128(generate_number(rng, 128) as u128);
    stamps: Stamp = [Stamp::from_bytes([0xFF; 16])], |rng| Stamp::from_bytes(generate_number(rng, 128).max(1).to_be_bytes());
    decimals: Decimal = [Decimal::new(15, 1), Decimal::MAX, Decimal::MIN, Decimal::new(150, 2)],
        |rng| Decimal::from_i128_with_scale(generate_number(rng, 96), rng.u32(..=28));

    durations: Duration = [Duration::ZERO, Duration::MAX], |rng| generate_offset(rng).unsigned_abs();
    system_times: SystemTime = [UNIX_EPOCH - Duration::from_millis(1), UNIX_EPOCH],
        |rng| UNIX_EPOCH - Duration::from_secs(1 << 30) + generate_offset(rng).unsigned_abs();
    jiff_timestamps: jiff::Timestamp = [jiff::Timestamp::MIN, jiff::Timestamp::MAX],
        |rng| jiff::Timestamp::UNIX_EPOCH + generate_offset(rng);
    jiff_dates: civil::Date = [civil::Date::MIN, civil::Date::MAX], |rng| generate_civil_time(rng).date();
    jiff_times: civil::Time = [civil::Time::MIN, civil::Time::MAX], |rng| generate_civil_time(rng).time();
    jiff_date_times: civil::DateTime = [civil::DateTime::MIN, civil::DateTime::MAX], generate_civil_time;
    jiff_durations: SignedDuration = [SignedDuration::MIN, SignedDuration::MAX], generate_offset;
    chrono_instants: chrono::DateTime<chrono::Utc> =
        [chrono::DateTime::<chrono::Utc>::MIN_UTC, chrono::DateTime::<chrono::Utc>::MAX_UTC], generate_utc_time;
    chrono_dates: chrono::NaiveDate = [chrono::NaiveDate::MIN, chrono::NaiveDate::MAX],
        |rng| generate_utc_time(rng).date_naive();
    chrono_times: chrono::NaiveTime = [chrono::NaiveTime::MIN], |rng| generate_utc_time(rng).time();
    chrono_date_times: chrono::NaiveDateTime =
        [chrono::NaiveDateTime::MIN, chrono::NaiveDateTime::MAX], |rng| generate_utc_time(rng).naive_utc();
    chrono_deltas: chrono::TimeDelta = [chrono::TimeDelta::MIN, chrono::TimeDelta::MAX], generate_delta;
}

#[tokio::test]
async fn every_nan_is_one_key_after_infinity() -> Result<()> {
    #[record]
    struct Row {
        #[key]
        key: f64,
    }
    let store = open::<Row>(&Database::memory()).await?;
    for key in [-f64::NAN, f64::INFINITY, f64::NAN, f64::NEG_INFINITY] {
        put(&store, &Row { key }).await?;
    }
    let keys: Vec<_> =
        fetch_all::<Row>(&store).await?.iter().map(|row| row.key.to_string()).collect();
    assert_eq!(keys, ["-inf", "inf", "NaN"]);
    Ok(())
}

#[tokio::test]
async fn similar_keys_stay_apart() -> Result<()> {
    #[record]
    #[derive(Debug, PartialEq)]
    struct Row {
        #[key]
        first: String,
        #[key]
        second: String,
        #[index]
        note: Option<String>,
    }
    let keys = [("a", "bc", None), ("ab", "c", Some("")), ("ab", "c\0d", Some("\0"))];
    let rows = keys.map(|(first, second, note)| Row {
        first: first.into(),
        second: second.into(),
        note: note.map(String::from),
    });
    let store = open::<Row>(&Database::memory()).await?;
    for row in &rows {
        store.write(async |tx| tx.insert(row).await).await?;
    }
    store
        .read(async |tx| {
            assert_eq!(tx.get::<Row>(("ab", "c")).await?.as_ref(), Some(&rows[1]));
            assert_eq!(tx.fetch(Row::all().eq("ab").eq("c")).await?, rows[1..2]);
            assert_eq!(tx.fetch(Row::by_note().is_none()).await?, rows[..1]);
            assert_eq!(tx.fetch(Row::by_note().eq("")).await?, rows[1..2]);
            Ok(())
        })
        .await
}
