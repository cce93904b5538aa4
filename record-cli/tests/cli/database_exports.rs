//! The default output of PostgreSQL's `COPY`, `sqlite3` and `mongoexport` imports as it is.

use jiff::{SignedDuration, Timestamp};
use record_layer::prelude::*;
use rust_decimal::Decimal;

use crate::support::Fixture;

#[record]
#[derive(Debug, PartialEq)]
struct Item {
    #[key]
    id: i64,
    flag: bool,
    name: String,
    nickname: Option<String>,
    data: Vec<u8>,
    at: Timestamp,
    span: SignedDuration,
    price: Decimal,
    tags: Vec<Option<String>>,
}

fn create_expected_items() -> [Item; 2] {
    let tags = [Some("a b"), Some(""), None, Some("NULL"), Some("x\"y\\z")];
    let first = Item {
        id: 1,
        flag: true,
        name: "a\tb\\c\nd \"q\", é".into(),
        nickname: None,
        data: vec![0, 0xFF],
        at: "2027-01-31T13:45:00.5Z".parse().unwrap(),
        span: SignedDuration::from_millis(93_784_500),
        price: Decimal::new(1050, 2),
        tags: tags.map(|tag| tag.map(Into::into)).into(),
    };
    let second = Item {
        id: 2,
        flag: false,
        name: "'=1".into(),
        nickname: Some(String::new()),
        data: Vec::new(),
        at: "1800-01-01T00:00:00Z".parse().unwrap(),
        span: SignedDuration::from_hours(28),
        price: Decimal::new(1500, 0),
        tags: Vec::new(),
    };
    [first, second]
}

const POSTGRES_TEXT: &str = r#"1	t	a\tb\\c\nd "q", é	\N	\\x00ff	2027-01-31 13:45:00.5+00	1 day 02:03:04.5	10.50	{"a b","",NULL,"NULL","x\\"y\\\\z"}
2	f	'=1		\\x	1800-01-01 00:19:32+00:19:32	-3 days +100:00:00	1500	{}
"#;

const POSTGRES_CSV: &str = r#"1,t,"a	b\c
d ""q"", é",,\x00ff,2027-01-31 13:45:00.5+00,1 day 02:03:04.5,10.50,"{""a b"","""",NULL,""NULL"",""x\""y\\z""}"
2,f,'=1,"",\x,1800-01-01 00:00:00+00,-3 days +100:00:00,1500,{}
"#;

const SQLITE_JSON: &str = r#"[{"id":1,"flag":1,"name":"a\tb\\c\nd \"q\", é","nickname":null,"data":"00FF","at":"2027-01-31 13:45:00.500","span":"26:03:04.5","price":10.5,"tags":"[\"a b\",\"\",null,\"NULL\",\"x\\\"y\\\\z\"]"},
{"id":2,"flag":0,"name":"'=1","nickname":"","data":"","at":"1800-01-01 00:00:00","span":"28:00:00","price":1500.0,"tags":"[]"}]
"#;

const MONGO: [&str; 2] = [
    r#"{"_id":{"$numberLong":"1"},"flag":true,"name":"a\tb\\c\nd \"q\", é","data":{"$binary":{"base64":"AP8=","subType":"00"}},"at":{"$date":"2027-01-31T13:45:00.5Z"},"span":"PT26H3M4.5S","price":{"$numberDecimal":"10.50"},"tags":["a b","",null,"NULL","x\"y\\z"]}"#,
    r#"{"_id":2,"flag":false,"name":"'=1","nickname":"","data":{"$binary":{"base64":"","subType":"00"}},"at":{"$date":{"$numberLong":"-5364662400000"}},"span":"PT28H","price":{"$numberDecimal":"1.5E+3"},"tags":[]}"#,
];

#[record]
#[derive(Debug, PartialEq)]
struct Person {
    #[key]
    id: String,
    nickname: Option<String>,
}

/// Imports `file` into a new store, and returns the records or the error output.
async fn import_file<T: Record + Send + Sync>(options: &str, file: &str) -> Result<Vec<T>, String> {
    let fixture = Fixture::new();
    let open_store = async || fixture.store("s").await.with::<T>().open().await.unwrap();
    open_store().await;
    let result = fixture.run_with_stdin(format!("import s {} - {options}", T::NAME).trim(), file);
    let records: Vec<T> = open_store().await.scan(T::all()).try_collect().await.unwrap();
    assert!(result.code == 0 || (result.code == 4 && records.is_empty()), "{result:?}");
    if result.code == 0 { Ok(records) } else { Err(result.err) }
}

#[tokio::test]
async fn each_export_gives_the_same_records() {
    for (options, file) in [
        ("--no-header --quoting postgres", POSTGRES_TEXT),
        ("--no-header", POSTGRES_CSV),
        ("--time-zone UTC", SQLITE_JSON),
        ("", &MONGO.join("\n")),
        ("", &MONGO.join("\r")),
        ("", &format!("[{}]", MONGO.join(","))),
        ("", &MONGO.map(|document| format!("{{\n\t{}", &document[1..])).join("\n")),
    ] {
        assert_eq!(import_file(options, file).await, Ok(create_expected_items().into()), "{file}");
    }
}

#[tokio::test]
async fn null_and_empty_text_stay_distinct() {
    for (options, file, expected) in [
        ("", "id,nickname\n1,\n2,\"\"", [None, Some("")]),
        ("", "id,nickname\r\n\r\n\"1,\"\"\",\r\n2,\"\"\r\n", [None, Some("")]),
        ("", "\"id\",\"nickname\"\n\"1\",\"\"\n\"2\",\n", [Some(""), None]),
        ("", "\"id\",\"nickname\"\n\"1\",\"\"\n\"2\",\"x\"\n", [None, Some("x")]),
        ("", "id\tnickname\n1\t\\N\n2\t'\n", [Some("\\N"), Some("")]),
        ("--quoting postgres", "id\tnickname\n1\t\\N\n2\t\\\\N\n\\.\n", [None, Some("\\N")]),
        ("--columns nickname,id", "|1\na,b|2\n", [None, Some("a,b")]),
        ("--no-header --quoting none", "1|\"hi\" x\n2|\n", [Some("\"hi\" x"), None]),
        ("--ignore-unknown", r#"[{"_id":{"$oid":"0a"},"id":"1"},{"id":"2","x":0}]"#, [None; 2]),
    ] {
        let people = import_file::<Person>(options, file).await.unwrap();
        let nicknames: Vec<_> = people.iter().map(|person| person.nickname.as_deref()).collect();
        assert_eq!(nicknames, expected, "{file}");
    }
}

#[tokio::test]
async fn an_object_id_is_read_as_text() {
    let id = "65b9f0c2a1d4e5f60718293a";
    let people = import_file("", &format!(r#"{{"_id":{{"$oid":"{id}"}}}}"#)).await;
    assert_eq!(people, Ok(vec![Person { id: id.into(), nickname: None }]));
}

#[tokio::test]
async fn an_ambiguous_or_truncated_export_is_rejected_with_its_cause() {
    for (options, file, expected) in [
        ("", "1,a\n", "--no-header"),
        ("--no-header", "1\t\\N\n", "--quoting postgres"),
        ("--no-header", "1|\"hi\" x\n", "--quoting none"),
        ("--no-header", "1|a,b\n", "--delimiter"),
        ("--no-header", "1|a\n2|b|c\n", "line 2: the row has 3 cells"),
        (
            "",
            r#"[{"id":"1"},{"id":"1"}]"#,
            "record 2: column `id`: the key is repeated (see record 1)",
        ),
        ("", r#"[{"id":"1"},"#, "record 2"),
        ("", r#"[{"id":"1"}"#, "expected `,` or `]`"),
        ("", r#"[{"id":"1"}] x"#, "after the array"),
    ] {
        let message = import_file::<Person>(options, file).await.unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}
