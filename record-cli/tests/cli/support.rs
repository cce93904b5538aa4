//! A temporary database, and running the binary on it.

use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Command;

use jiff::civil::{Date, date};
use record_layer::StoreBuilder;
use record_layer::prelude::*;
use rust_decimal::Decimal;
use tempfile::TempDir;

#[record(index(city, age), count(by(city)), sum(credit, by(city)), max(born))]
#[derive(Clone, Debug, PartialEq)]
pub struct User {
    #[key]
    pub id: i64,
    #[unique]
    pub email: String,
    pub city: String,
    pub age: u8,
    pub credit: Decimal,
    pub born: Date,
    #[index]
    #[index(text)]
    pub note: Option<String>,
}

#[record]
#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    #[key]
    pub id: u32,
    #[references(User, cascade)]
    pub user: i64,
}

pub fn users() -> Vec<User> {
    let user = |id, name, city: &str, age, cents, born, note: Option<&str>| User {
        id,
        email: format!("{name}@example.com"),
        city: city.into(),
        age,
        credit: Decimal::new(cents, 2),
        born,
        note: note.map(Into::into),
    };
    vec![
        user(-1, "ada", "Oslo", 36, 1050, date(1990, 12, 10), Some("Likes tea, and engines")),
        user(2, "bo", "Tromsø", 20, -25, date(2006, 1, 2), None),
        user(3, "cy", "Oslo", 17, 0, date(2009, 3, 4), Some("likes coffee")),
    ]
}

pub struct Fixture(TempDir);

/// What one run of the binary did.
#[derive(Debug)]
pub struct CommandOutput {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Fixture {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A store `shop` of these users and no orders.
    pub async fn shop(users: Vec<User>) -> Self {
        let fixture = Self::new();
        fixture.open_shop().await.load(users).await.unwrap();
        fixture
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub async fn store(&self, name: &str) -> StoreBuilder<'static> {
        Database::open(self.path("db")).await.unwrap().store(name)
    }

    pub async fn open_shop(&self) -> Store {
        self.store("shop").await.with::<User>().with::<Order>().open().await.unwrap()
    }

    pub async fn users(&self) -> Vec<User> {
        self.open_shop().await.scan(User::all()).try_collect().await.unwrap()
    }

    /// The binary with the words of `line` as arguments, on the database `db` unless they name one.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_records"));
        command.current_dir(self.0.path()).args(line.split(' '));
        if !line.contains("--db") {
            command.args(["--db", "db"]);
        }
        command
    }

    pub fn run(&self, line: &str) -> CommandOutput {
        self.run_with_stdin(line, "")
    }

    pub fn run_with_stdin(&self, line: &str, input: impl AsRef<[u8]>) -> CommandOutput {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_ref()).and_then(|()| stdin.rewind()).unwrap();
        let output = self.command(line).stdin(stdin).output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        CommandOutput { code: output.status.code().expect(&err), out, err }
    }
}

impl CommandOutput {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.out
    }

    /// The value of `column` in each line of JSON.
    #[track_caller]
    pub fn column(self, column: &str) -> Vec<serde_json::Value> {
        let parse = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()[column].take();
        self.ok().lines().map(parse).collect()
    }

    #[track_caller]
    pub fn assert_failure(self, code: i32, cause: &str) {
        assert!(self.code == code && self.err.contains(cause), "expected {cause:?} of {self:?}");
    }
}
