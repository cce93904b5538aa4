//! Values at the edge of what a type, or the store, can hold.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, Utc};
use jiff::{SignedDuration, civil};
use record_layer::prelude::*;
use record_layer::{Result, limits};

use crate::{fetch_all, holder, open, put};

/// Stores a value as one type, and reads it as another.
macro_rules! reread {
    ($value:expr, $old:ty => $new:ty) => {{
        holder!(Earlier: $old);
        holder!(Later: $new);

        let db = Database::memory();
        put(&open::<Earlier>(&db).await?, &Earlier::new(0, $value)).await?;
        let rows = async { fetch_all::<Later>(&open::<Later>(&db).await?).await }.await;
        rows.map(|mut rows| rows.remove(0).value).map_err(|error| error.kind())
    }};
}

#[tokio::test]
async fn the_time_crates_agree() -> Result<()> {
    let text = "1969-07-20T20:17:40.25Z";
    let (chrono, jiff): (DateTime<Utc>, jiff::Timestamp) =
        (text.parse().unwrap(), text.parse().unwrap());
    let civil = civil::date(1969, 7, 20).at(20, 17, 40, 250_000_000);
    assert_eq!(reread!(chrono, DateTime<Utc> => jiff::Timestamp), Ok(jiff));
    assert_eq!(reread!(jiff, jiff::Timestamp => SystemTime), Ok(jiff.try_into().unwrap()));
    assert_eq!(reread!(chrono.naive_utc(), chrono::NaiveDateTime => civil::DateTime), Ok(civil));
    assert_eq!(reread!(chrono.date_naive(), NaiveDate => civil::Date), Ok(civil.date()));
    assert_eq!(reread!(chrono.time(), NaiveTime => civil::Time), Ok(civil.time()));
    let back = reread!(TimeDelta::milliseconds(-1500), TimeDelta => SignedDuration);
    assert_eq!(back, Ok(SignedDuration::from_millis(-1500)));
    Ok(())
}

/// Equal if both are odd or both are even.
#[derive(Field, Debug, Eq)]
struct Parity(u16);

impl Ord for Parity {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        (self.0 % 2).cmp(&(other.0 % 2))
    }
}

impl PartialOrd for Parity {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Parity {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

#[tokio::test]
async fn a_value_that_the_type_cannot_hold_is_a_mismatch() -> Result<()> {
    let far = UNIX_EPOCH + Duration::from_secs(1 << 39);
    let errors = [
        reread!(far, SystemTime => jiff::Timestamp).err(),
        reread!(NaiveDate::MAX, NaiveDate => civil::Date).err(),
        reread!(chrono::NaiveDateTime::MIN, chrono::NaiveDateTime => civil::DateTime).err(),
        reread!(Duration::MAX, Duration => SignedDuration).err(),
        reread!(SignedDuration::MAX, SignedDuration => TimeDelta).err(),
        reread!(SignedDuration::from_nanos(-1), SignedDuration => Duration).err(),
        reread!(0, u32 => NonZero<u32>).err(),
        reread!(vec![1, 2, 3], Vec<u8> => [u8; 4]).err(),
        reread!([1, 3].into(), BTreeSet<u16> => BTreeSet<Parity>).err(),
    ];
    assert_eq!(errors, [Some(ErrorKind::SchemaMismatch); 9]);
    Ok(())
}

/// The kind of error that storing a value gives.
macro_rules! refusal {
    ($value:expr, $type:ty) => {{
        holder!(Holder: $type);
        let store = open::<Holder>(&Database::memory()).await?;
        let error = put(&store, &Holder::new(0, $value)).await.unwrap_err();
        assert_eq!(fetch_all::<Holder>(&store).await?, []);
        error.kind()
    }};
}

#[tokio::test]
async fn a_value_that_could_not_be_read_back_is_rejected() -> Result<()> {
    let leap: DateTime<Utc> = "2016-12-31T23:59:60.5Z".parse().unwrap();
    let kinds = [
        refusal!(leap, DateTime<Utc>),
        refusal!(leap.naive_utc(), chrono::NaiveDateTime),
        refusal!(leap.time(), NaiveTime),
    ];
    assert_eq!(kinds, [ErrorKind::InvalidInput; 3]);
    Ok(())
}

/// Reading bounds a list's length by its bytes, which such a list would not have.
#[tokio::test]
async fn a_list_of_empty_values_is_rejected_at_open() {
    holder!(Holder: Vec<((), [u8; 0])>);
    holder!(Empty: Vec<((), ())>);

    open::<Holder>(&Database::memory()).await.expect("an empty array has a length");
    let error = open::<Empty>(&Database::memory()).await.expect_err("a list of nothing");
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

/// Each link is one pointer to Rust, and four levels of the stored shape.
#[derive(Field, Debug, PartialEq)]
enum Chain {
    End,
    Link((u8, Option<Box<Chain>>)),
}

#[tokio::test]
async fn any_depth_that_can_be_written_can_be_read() -> Result<()> {
    holder!(Holder: Chain);
    let store = open::<Holder>(&Database::memory()).await?;
    let mut deepest = 0;
    for links in (1..2 * limits::NESTING).step_by(17) {
        let link = |rest, _| Chain::Link((0, Some(Box::new(rest))));
        let row = Holder::new(0, (0..links).fold(Chain::End, link));
        match put(&store, &row).await {
            Ok(()) => {
                assert_eq!(fetch_all::<Holder>(&store).await?, [row]);
                deepest = links;
            }
            Err(error) => assert_eq!(error.kind(), ErrorKind::TooLarge, "{error}"),
        }
    }
    assert!((limits::NESTING / 5..=limits::NESTING).contains(&deepest), "{deepest}");
    Ok(())
}
