//! Runs single-table cases from sqllogictest through the typed interface and through `records sql`.
//!
//! The cases are JSON Lines files in the directory `SQLLOGICTEST_DIRECTORY`. The first line of each
//! has the rows, and the indexes of five tables that must all give the expected keys.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use record_layer::dynamic::IndexInfo;
use record_layer::prelude::*;
use record_layer::schema::IndexKind;
use serde::Deserialize;
use serde_json::{Value as Json, json};

type Row = (u32, Option<i64>, Option<f64>, String, Option<i64>, Option<f64>, String);

#[derive(Deserialize)]
struct FileHeader {
    rows: Vec<Row>,
    indexes: Json,
}

#[derive(Deserialize)]
struct Case {
    sql: String,
    #[serde(rename = "where")]
    condition: Json,
    order_by: Vec<(String, String)>,
    limit: Option<usize>,
    expected: Vec<u32>,
}

trait TestTable: Record + Send + Sync {
    fn from_row(row: Row) -> Self;
    fn get_pk(&self) -> u32;
    /// The predicate for a `[operator, column, operand, ..]` node.
    fn create_test(node: &[Json]) -> Predicate<Self>;
    fn create_order(column: &str, is_descending: bool) -> Order<Self>;
}

macro_rules! test_column {
    ($field:expr, $node:expr, $convert:ident) => {{
        let get_operand = |index: usize| $node[index].$convert().unwrap();
        match $node[0].as_str().unwrap() {
            "eq" => $field.eq(get_operand(2)),
            "lt" => $field.lt(get_operand(2)),
            "le" => $field.le(get_operand(2)),
            "gt" => $field.gt(get_operand(2)),
            "ge" => $field.ge(get_operand(2)),
            "between" => $field.range(get_operand(2)..=get_operand(3)),
            "in" => $field.any_of($node[2].as_array().unwrap().iter().filter_map(Json::$convert)),
            "is_null" => $field.is_none(),
            operator => panic!("unknown operator {operator}"),
        }
    }};
}

macro_rules! define_tables {
    ($($name:ident($($index:tt)*);)*) => {$(
        #[record($($index)*)]
        struct $name {
            #[key]
            pk: u32,
            col0: Option<i64>,
            col1: Option<f64>,
            col2: String,
            col3: Option<i64>,
            col4: Option<f64>,
            col5: String,
        }

        impl TestTable for $name {
            fn from_row((pk, col0, col1, col2, col3, col4, col5): Row) -> Self {
                Self { pk, col0, col1, col2, col3, col4, col5 }
            }

            fn get_pk(&self) -> u32 {
                self.pk
            }

            fn create_test(node: &[Json]) -> Predicate<Self> {
                let fields = Self::fields();
                match node[1].as_str().unwrap() {
                    "col0" => test_column!(fields.col0(), node, as_i64),
                    "col1" => test_column!(fields.col1(), node, as_f64),
                    "col3" => test_column!(fields.col3(), node, as_i64),
                    "col4" => test_column!(fields.col4(), node, as_f64),
                    column => panic!("unknown column {column}"),
                }
            }

            fn create_order(column: &str, is_descending: bool) -> Order<Self> {
                let fields = Self::fields();
                let (ascending, descending) = match column {
                    "pk" => (fields.pk().asc(), fields.pk().desc()),
                    "col0" => (fields.col0().asc(), fields.col0().desc()),
                    "col1" => (fields.col1().asc(), fields.col1().desc()),
                    "col3" => (fields.col3().asc(), fields.col3().desc()),
                    "col4" => (fields.col4().asc(), fields.col4().desc()),
                    column => panic!("unknown column {column}"),
                };
                if is_descending { descending } else { ascending }
            }
        }
    )*};
}

define_tables! {
    Unindexed();
    SingleColumnIndexes(index(col0), index(col1), index(col3), index(col4));
    Between2(
        unique(desc(col1), desc(col4)), index(col1, col0),
        index(col4, col0), index(desc(col3))
    );
    Between3(
        index(col0, desc(col3)), unique(desc(col1), desc(col4)),
        unique(desc(col0), col1, col3), unique(col4)
    );
    Between4(unique(desc(col3), col1), unique(col1));
    Commute2(unique(desc(col3)), index(col4));
    Commute3(unique(desc(col1), col0), index(col4), unique(col3));
    Commute4(index(desc(col3)), index(col1), unique(desc(col0)), unique(desc(col4)));
    In2(unique(col1), unique(col4), index(desc(col0)));
    In3(index(col4, col3), unique(desc(col1)), unique(desc(col3), col0));
    In4(
        unique(desc(col0), desc(col1)), index(desc(col1), col4),
        index(desc(col0), desc(col3)), index(desc(col3))
    );
    Nulls2(unique(col0), unique(desc(col3), col1), unique(desc(col1)));
    Nulls3(unique(col4), unique(col1, desc(col0)));
    Nulls4(
        unique(desc(col0), desc(col3), col1), index(desc(col3), desc(col0), col1),
        unique(col0, desc(col1), col4)
    );
    OrderBy2(index(desc(col1), desc(col3), desc(col0)), index(col3, col4), unique(desc(col0)));
    OrderBy3(
        index(desc(col4), desc(col1)), unique(col4, col0, desc(col1)),
        index(col0, col1, desc(col4)), index(desc(col3))
    );
    OrderBy4(index(desc(col0), desc(col3)), index(col1), unique(desc(col4)));
}

fn create_predicate<T: TestTable>(node: &Json) -> Predicate<T> {
    let node = node.as_array().unwrap();
    match node[0].as_str().unwrap() {
        "and" => Predicate::all(node[1..].iter().map(create_predicate)),
        "or" => Predicate::any(node[1..].iter().map(create_predicate)),
        _ => T::create_test(node),
    }
}

/// An index in the format of a file's header.
fn describe_index(index: &IndexInfo) -> Json {
    let columns = index.columns.iter();
    let columns =
        columns.map(|column| column.name.clone() + if column.desc { " DESC" } else { "" });
    json!({ "unique": index.kind == IndexKind::Unique, "columns": Vec::from_iter(columns) })
}

/// The keys of each case, from one run of `records sql`.
fn run_sql(database_path: &Path, table: &str, cases: &[Case]) -> Vec<Vec<u32>> {
    let mut script = tempfile::tempfile().unwrap();
    for (index, case) in cases.iter().enumerate() {
        writeln!(script, "SELECT pk AS case{index} FROM {table} {};", case.sql).unwrap();
    }
    script.rewind().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_records"));
    command.args(["sql", table, "--db"]).arg(database_path).stdin(script);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{table}: {}", String::from_utf8_lossy(&output.stderr));
    let mut keys = vec![Vec::new(); cases.len()];
    for line in str::from_utf8(&output.stdout).unwrap().lines() {
        let (index, key) = line.strip_circumfix("{\"case", '}').unwrap().split_once("\":").unwrap();
        keys[index.parse::<usize>().unwrap()].push(key.parse().unwrap());
    }
    keys
}

async fn check_table<T: TestTable>(header: &FileHeader, table_index: usize, cases: &[Case]) {
    let directory = tempfile::tempdir().unwrap();
    let database = Database::open(directory.path()).await.unwrap();
    let store = database.store(T::NAME).with::<T>().open().await.unwrap();
    store.load(Vec::from_iter(header.rows.iter().cloned().map(T::from_row))).await.unwrap();

    let indexes = store.record_type(T::NAME).await.unwrap().indexes().unwrap();
    let indexes = Json::from_iter(indexes.iter().map(describe_index));
    assert_eq!(indexes, header.indexes[format!("tab{table_index}")], "indexes of {}", T::NAME);

    for (case, sql_keys) in cases.iter().zip(run_sql(directory.path(), T::NAME, cases)) {
        let mut query = T::find().filter(create_predicate(&case.condition));
        for (column, direction) in &case.order_by {
            query = query.order_by(T::create_order(column, direction == "desc"));
        }
        if let Some(limit) = case.limit {
            query = query.limit(limit);
        }
        let records = store.read(async |tx| tx.fetch(query.clone()).await).await.unwrap();
        let typed_keys = Vec::from_iter(records.iter().map(T::get_pk));
        assert_eq!(typed_keys, case.expected, "typed query of {}: {}", T::NAME, case.sql);
        assert_eq!(sql_keys, case.expected, "SELECT pk FROM {} {}", T::NAME, case.sql);
    }
}

fn read_cases(file_name: &str) -> (FileHeader, Vec<Case>) {
    let directory = std::env::var_os("SQLLOGICTEST_DIRECTORY").expect("set SQLLOGICTEST_DIRECTORY");
    let text = std::fs::read_to_string(Path::new(&directory).join(file_name)).unwrap();
    let (header, cases) = text.split_once('\n').unwrap();
    let cases = cases.lines().map(|line| serde_json::from_str(line).unwrap());
    (serde_json::from_str(header).unwrap(), cases.collect())
}

macro_rules! define_tests {
    ($($test:ident: $file_name:literal, $case_count:literal, $tab2:ty, $tab3:ty, $tab4:ty;)*) => {$(
        #[tokio::test]
        #[ignore = "needs the cases in SQLLOGICTEST_DIRECTORY"]
        async fn $test() {
            let (header, cases) = read_cases($file_name);
            assert_eq!(cases.len(), $case_count);
            check_table::<Unindexed>(&header, 0, &cases).await;
            check_table::<SingleColumnIndexes>(&header, 1, &cases).await;
            check_table::<$tab2>(&header, 2, &cases).await;
            check_table::<$tab3>(&header, 3, &cases).await;
            check_table::<$tab4>(&header, 4, &cases).await;
        }
    )*};
}

define_tests! {
    between_cases_agree: "between.jsonl", 500, Between2, Between3, Between4;
    commute_cases_agree: "commute.jsonl", 500, Commute2, Commute3, Commute4;
    in_cases_agree: "in.jsonl", 500, In2, In3, In4;
    null_cases_agree: "nulls.jsonl", 300, Nulls2, Nulls3, Nulls4;
    order_by_cases_agree: "orderby_nosort.jsonl", 500, OrderBy2, OrderBy3, OrderBy4;
}
