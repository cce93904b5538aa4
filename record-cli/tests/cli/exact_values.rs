//! Import gives the exact value or an error, never a similar value.

use jiff::{SignedDuration, Timestamp, civil};
use record_layer::prelude::*;

use crate::support::Fixture;

#[record]
struct Sample {
    #[key]
    id: u32,
    text: Option<String>,
    count: Option<i64>,
    ratio: Option<f64>,
    at: Option<Timestamp>,
    local: Option<civil::DateTime>,
    day: Option<civil::Date>,
    time: Option<civil::Time>,
    span: Option<SignedDuration>,
    grid: Option<Vec<Vec<i32>>>,
    #[field(self_describing)]
    wide: Option<Vec<i128>>,
}

async fn open_store(fixture: &Fixture) -> Store {
    fixture.store("s").await.with::<Sample>().open().await.unwrap()
}

async fn create_fixture() -> Fixture {
    let fixture = Fixture::new();
    open_store(&fixture).await;
    fixture
}

#[tokio::test]
async fn alternative_notations_give_the_exact_value() {
    let fixture = create_fixture().await;
    for (column, text, expected) in [
        ("count", "3.6E+01", "36"),
        ("count", "-1e+05", "-100000"),
        ("ratio", "-1e999", r#""-Infinity""#),
        ("at", "2027-01-31T13:45:00[America/New_York]", r#""2027-01-31T18:45:00Z""#),
        ("at", "2027-01-31T13:45:00Z[America/New_York]", r#""2027-01-31T13:45:00Z""#),
        ("at", "1960-01-31T13:45:59.60Z", r#""1960-01-31T13:45:59.6Z""#),
        ("day", "0044-03-15 BC", r#""-000043-03-15""#),
        ("span", "2 days", r#""PT48H""#),
        ("grid", "{{1,2},{3,4}}", "[[1,2],[3,4]]"),
    ] {
        let file = format!("id,{column}\n1,\"{text}\"");
        fixture.run_with_stdin("import s Sample - --replace --time-zone UTC", file).ok();
        assert_eq!(fixture.run("export s Sample").column(column)[0].to_string(), expected);
    }
    fixture
        .run_with_stdin("import s Sample - --replace", r#"{"id":1,"wide":[18446744073709551617]}"#)
        .ok();
    let stored: Vec<_> =
        open_store(&fixture).await.scan(Sample::all()).try_collect().await.unwrap();
    assert_eq!(stored[0].wide, Some(vec![(1 << 64) + 1]));
}

#[tokio::test]
async fn a_value_that_would_change_is_rejected() {
    let fixture = create_fixture().await;
    for (column, text, expected) in [
        ("count", "1.23457E+11", "rounded"),
        ("count", "3.65E+01", "whole number"),
        ("ratio", "1e-400", "out of range"),
        ("at", "2016-12-31T23:59:60Z", "leap second"),
        ("local", "20161231T235960", "leap second"),
        ("time", "23:59:60", "leap second"),
        ("at", "2027-01-31T13:45:00+01:00[America/New_York]", "does not match"),
        ("local", "2027-01-31T13:45:00[America/New_York]", "would be lost"),
        ("span", "1 mon 2 days", "months"),
        ("grid", "{{1,2},{3", "array"),
        ("wide", &format!("[{}]", "9".repeat(40)), "128 bits"),
    ] {
        let file = format!("id,{column}\n1,\"{text}\"");
        fixture
            .run_with_stdin("import s Sample - --time-zone UTC", file)
            .assert_failure(4, expected);
    }
}

#[tokio::test]
async fn malformed_text_is_rejected_in_every_encoding() {
    let fixture = create_fixture().await;
    let utf16: Vec<u8> = "\u{feff}id,text\n1,a".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (options, file) in [
        ("", [&utf16[..], b"\x00\xD8b\x00"].concat()),
        ("", [&utf16[..], b"b"].concat()),
        (" --encoding shift_jis", b"id,text\n1,\x81\n".into()),
        (" --encoding shift_jis", b"\n{\"id\":1,\"text\":\"\xFF\"}".into()),
    ] {
        fixture
            .run_with_stdin(&format!("import s Sample -{options}"), file)
            .assert_failure(4, "line 2: the text");
    }
    fixture.run_with_stdin("import s Sample -", [&utf16[..], b"\xFD\xFF"].concat()).ok();
    assert_eq!(fixture.run("export s Sample").column("text"), ["a\u{FFFD}"]);
}

#[tokio::test]
async fn a_repeated_key_is_found_beyond_the_memory_budget() {
    let rows: String = (0..40_000).chain([39_000]).map(|id| format!("{id}\n")).collect();
    create_fixture()
        .await
        .run_with_stdin("import s Sample - --dry-run --memory 1", format!("id\n{rows}"))
        .assert_failure(4, "line 40002: column `id`: the key is repeated (see line 39002)");
}

#[tokio::test]
async fn a_tab_file_is_exported_with_tabs() {
    let fixture = create_fixture().await;
    fixture.run("export s Sample out.tab").ok();
    assert!(std::fs::read_to_string(fixture.path("out.tab")).unwrap().starts_with("id\ttext\t"));
}
