//! Export and then import gives the typed program the same records.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::time::Duration;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use record_layer::prelude::*;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use crate::support::Fixture;

/// Moves `records` through each format into a new database, and returns the exported files.
async fn round_trip<T: Record + Debug + Send + Sync>(records: &[T]) -> [String; 2] {
    // Unlike `==`, this distinguishes -0.0 from 0.0 and 1.5 from 1.50, and takes NaN for NaN.
    let contents = async |fixture: &Fixture, records: &[T]| {
        let store = fixture.store("s").await.with::<T>().open().await.unwrap();
        store.load::<T>(records).await.unwrap();
        assert!(store.verify().await.unwrap().is_clean());
        let all: Vec<T> = store.scan(T::all()).try_collect().await.unwrap();
        all.iter().map(|record| format!("{record:?}")).collect::<Vec<_>>()
    };
    let source = Fixture::new();
    let expected = contents(&source, records).await;
    let files = ["jsonl", "csv"]
        .map(|format| source.run(&format!("export s {} --format {format}", T::NAME)).ok());
    for file in &files {
        let target = Fixture::new();
        contents(&target, &[]).await;
        target.run_with_stdin(&format!("import s {} -", T::NAME), file).ok();
        let found = contents(&target, &[]).await;
        assert_eq!(found.len(), expected.len());
        found.iter().zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected));
    }
    files
}

#[derive(Field, Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Tree {
    Leaf,
    Label(String),
    Maybe(Option<u8>),
    Pair(Box<Tree>, Box<Tree>),
    Named { children: Vec<Tree>, unit: () },
}

#[derive(Serialize, Deserialize, Clone, Debug)]
struct Foreign {
    z: f64,
    a: BTreeMap<i8, u128>,
}

#[record]
#[derive(Clone, Debug)]
struct Everything {
    #[key]
    id: u32,
    flag: bool,
    huge: u128,
    wide: i128,
    single: f32,
    double: Option<f64>,
    letter: Option<char>,
    text: String,
    optional: Option<String>,
    twice: Option<Option<String>>,
    bytes: Option<Vec<u8>>,
    hash: [u8; 2],
    uuid: Uuid,
    instant: Timestamp,
    day: Date,
    time: Time,
    moment: DateTime,
    span: SignedDuration,
    age: Duration,
    far_day: chrono::NaiveDate,
    far_instant: chrono::DateTime<chrono::Utc>,
    zoned: ZonedDateTime,
    decimal: Decimal,
    tuple: (i8, (String,)),
    set: BTreeSet<String>,
    by_text: BTreeMap<String, f64>,
    by_number: BTreeMap<Option<i64>, Vec<Option<bool>>>,
    by_tree: BTreeMap<Tree, [u16; 2]>,
    tree: Option<Tree>,
    #[field(self_describing)]
    json: Option<serde_json::Value>,
    #[field(self_describing)]
    foreign: Foreign,
}

struct Generator(fastrand::Rng);

impl Generator {
    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.0.choice(choices).unwrap()
    }

    fn text(&mut self) -> String {
        let pieces = [
            "'", "'", "=", "-", "+", "@", "＝", " ", "\t", "\r", "\n", "\"", ",", ";", "\\", "\0",
            "\x1b", "\u{9b}", "\u{feff}", "é", "null", "{", "1", "a",
        ];
        (0..self.0.usize(..4)).map(|_| self.pick(pieces)).collect()
    }

    fn float(&mut self) -> f64 {
        let any = f64::from_bits(self.0.u64(..));
        self.pick([any, any, -0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 5e-324, 0.1])
    }

    fn maybe<T>(&mut self, generator: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.0.u8(..4) > 0).then(|| generator(self))
    }

    fn some<T, C: FromIterator<T>>(&mut self, mut generator: impl FnMut(&mut Self) -> T) -> C {
        (0..self.0.usize(..3)).map(|_| generator(self)).collect()
    }

    fn tree(&mut self) -> Tree {
        match self.0.u8(..6) {
            0 => Tree::Label(self.text()),
            1 => Tree::Maybe(self.pick([None, Some(0)])),
            2 => Tree::Pair(self.tree().into(), self.tree().into()),
            3 => Tree::Named { children: self.some(Self::tree), unit: () },
            _ => Tree::Leaf,
        }
    }

    fn record(&mut self, id: u32) -> Everything {
        let instant = Timestamp::from_nanosecond(self.0.i64(..).into()).unwrap();
        let (civil, text, float) = (Offset::UTC.to_datetime(instant), self.text(), self.float());
        let decimal = Decimal::new(self.0.i64(..), self.0.u32(..=28));
        let (far_day, far_instant) =
            (chrono::NaiveDate::MAX, chrono::DateTime::<chrono::Utc>::MIN_UTC);
        Everything {
            id,
            flag: self.0.bool(),
            huge: self.pick([0, u128::MAX, 1 << 127, (1 << 53) + 1]),
            wide: self.pick([i128::MIN, i128::MAX, -1]),
            single: self.float() as f32,
            double: self.maybe(Self::float),
            letter: self.text().chars().next(),
            text: self.text(),
            optional: self.maybe(Self::text),
            twice: self.maybe(|generator| generator.maybe(Self::text)),
            bytes: self.maybe(|generator| generator.some(|generator| generator.0.u8(..))),
            hash: self.0.u16(..).to_le_bytes(),
            uuid: Uuid::from_u128(self.0.u128(..)),
            instant: self.pick([instant, Timestamp::MIN, Timestamp::MAX]),
            day: self.pick([civil.date(), Date::MIN, Date::MAX]),
            time: self.pick([civil.time(), Time::MIN, Time::MAX]),
            moment: self.pick([civil, DateTime::MIN, DateTime::MAX]),
            span: self.pick([instant.as_duration(), SignedDuration::MIN, SignedDuration::MAX]),
            age: self.pick([Duration::ZERO, Duration::MAX, Duration::from_nanos(1)]),
            far_day: self.pick([far_day, Default::default()]),
            far_instant: self.pick([far_instant, Default::default()]),
            zoned: ZonedDateTime::new(
                instant,
                self.pick([TimeZone::UTC, TimeZone::fixed(jiff::tz::offset(-3))]),
            ),
            decimal: self.pick([decimal, Decimal::MIN, Decimal::new(150, 2), Decimal::new(0, 28)]),
            tuple: (self.0.i8(..), (self.text(),)),
            set: self.some(Self::text),
            by_text: self.some(|generator| (generator.text(), generator.float())),
            by_number: self.some(|generator| {
                (generator.maybe(|generator| generator.0.i64(..)), vec![generator.maybe(|_| true)])
            }),
            by_tree: self.some(|generator| (generator.tree(), [1, 2])),
            tree: self.maybe(Self::tree),
            json: self.maybe(|generator| {
                generator.pick([
                    json!(null),
                    json!(-1),
                    json!(text),
                    json!({"$cbor": "00"}),
                    json!([float, {"k": 1}]),
                ])
            }),
            foreign: Foreign {
                z: self.float(),
                a: self.some(|generator| (generator.0.i8(..), generator.0.u128(..))),
            },
        }
    }
}

#[tokio::test]
async fn every_field_type_round_trips_and_no_cell_is_a_formula() {
    let mut generator = Generator(fastrand::Rng::with_seed(8));
    let [jsonl, csv] =
        round_trip(&(0..400).map(|id| generator.record(id)).collect::<Vec<_>>()).await;
    for line in jsonl.lines() {
        serde_json::from_str::<serde_json::Value>(line).unwrap();
    }
    for row in csv::Reader::from_reader(csv.as_bytes()).records() {
        for cell in &row.unwrap() {
            let is_number = cell.parse::<f64>().is_ok_and(f64::is_finite) && !cell.starts_with('+');
            let is_active = cell.trim_start().starts_with(['=', '+', '-', '@'])
                || cell.starts_with(['\t', '\r']);
            assert!(is_number || !is_active, "{cell:?}");
        }
    }
}

#[tokio::test]
async fn a_record_of_blank_text_is_no_empty_row() {
    #[record]
    #[derive(Debug)]
    struct Word {
        #[key]
        word: String,
        meaning: String,
    }
    let word = |word: &str| Word { word: word.into(), meaning: String::new() };
    let [_, csv] = round_trip(&["", " ", "'", "'tis", "=1"].map(word)).await;
    assert_eq!(csv, "word,meaning\n',\n' ,\n'',\n'tis,\n'=1,\n");
}

#[tokio::test]
async fn the_maximum_depth_round_trips_and_a_deeper_value_is_rejected() {
    #[derive(Field, Debug)]
    struct Nest(Vec<Nest>);
    #[record]
    #[derive(Debug)]
    struct Deep {
        #[key]
        id: u8,
        nest: Nest,
    }
    let nest =
        (1..record_layer::limits::NESTING).fold(Nest(Vec::new()), |inner, _| Nest(vec![inner]));
    round_trip(&[Deep { id: 1, nest }]).await;

    let fixture = Fixture::new();
    fixture.store("s").await.with::<Deep>().open().await.unwrap();
    let file = format!("{{\"id\":1,\"nest\":{}{}}}", "[".repeat(5000), "]".repeat(5000));
    fixture.run_with_stdin("import s Deep -", file).assert_failure(4, "levels deep");
}

#[tokio::test]
async fn references_may_point_to_later_rows_and_form_cycles() {
    #[record]
    #[derive(Debug)]
    struct Employee {
        #[key]
        id: u32,
        #[references(Self)]
        boss: u32,
        #[references(Self)]
        mentor: Option<u32>,
        bio: String,
    }
    // Large records make the load take several transactions.
    let employee =
        |id| Employee { id, boss: (id + 1) % 40, mentor: Some(39 - id), bio: "x".repeat(50_000) };
    let fixture = Fixture::new();
    fixture.store("s").await.with::<Employee>().open().await.unwrap();
    let rows = (0..40)
        .map(employee)
        .map(|e| format!("{},{},{},{}\n", e.id, e.boss, e.mentor.unwrap(), e.bio));
    let file = format!("id,boss,mentor,bio\n{}", rows.collect::<String>());

    let dangling = file.replace("\n5,6,", "\n5,77,");
    fixture
        .run_with_stdin("import s Employee -", dangling)
        .assert_failure(4, "line 7: column `boss`: the value refers to a record that is neither");
    fixture.run_with_stdin("import s Employee -", &file).ok();
    assert!(fixture.run("export s Employee --format csv").ok() == file);
    fixture.run("verify").ok();
}

#[tokio::test]
async fn appends_come_after_imported_stamps() {
    #[record]
    #[derive(Clone)]
    struct Entry {
        #[key]
        stamp: Stamp,
        text: String,
    }
    for (command, input) in [
        ("import s Entry -", "stamp,text\n00007fffffffffffffff000000000000,old"),
        ("put s Entry -", r#"{"stamp": "00057fffffffffffffff000000000000", "text": "old"}"#),
    ] {
        let fixture = Fixture::new();
        let open = async || fixture.store("s").await.with::<Entry>().open().await.unwrap();
        open().await;
        fixture.run_with_stdin(command, input).ok();
        let new = Entry { stamp: Stamp::default(), text: "new".into() };
        open().await.write(async |tx| tx.append(&new).await).await.unwrap();
        assert_eq!(fixture.run("export s Entry").column("text"), ["old", "new"]);
    }
}
