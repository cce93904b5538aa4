//! Replays transactions recorded against a FoundationDB server, and compares every answer.
//!
//! ```text
//! cargo run --release --example replay -- FILE...
//! cargo run --release --example replay --features fdb -- FILE... --cluster fdb.cluster
//! ```
//!
//! Each line of a file is a [`Scenario`] in JSON, with keys and values in hexadecimal.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use kv_core::{Atomic, Bytes, Database, ErrorKind, Options, Pairs, ReadTx, Transaction};
use serde::Deserialize;

/// Replays recorded transactions and fails on any answer that differs.
#[derive(Parser)]
struct Arguments {
    /// Files with one scenario per line
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Replay on this cluster, under a temporary prefix, instead of the embedded engine
    #[arg(long, value_name = "FILE")]
    cluster: Option<PathBuf>,
}

/// Interleaved transactions on an empty database.
#[derive(Deserialize)]
struct Scenario {
    initial: Vec<(Hex, Hex)>,
    steps: Vec<Step>,
    r#final: Vec<(Hex, Hex)>,
}

#[derive(Deserialize)]
struct Step {
    tx: u32,
    #[serde(flatten)]
    action: Action,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Action {
    Begin,
    Get { key: Hex, snapshot: bool, expect: Option<Hex> },
    Range(RangeRead),
    Set(Write),
    Add(Write),
    BitAnd(Write),
    BitOr(Write),
    BitXor(Write),
    Min(Write),
    Max(Write),
    ByteMin(Write),
    ByteMax(Write),
    AppendIfFits(Write),
    CompareAndClear(Write),
    Clear { key: Hex },
    ClearRange { begin: Hex, end: Hex },
    ReadConflict { begin: Hex, end: Hex },
    WriteConflict { begin: Hex, end: Hex },
    Commit { expect: Verdict },
}

#[derive(Deserialize)]
struct RangeRead {
    begin: Hex,
    end: Hex,
    limit: Option<usize>,
    reverse: bool,
    snapshot: bool,
    expect: Vec<(Hex, Hex)>,
}

#[derive(Deserialize)]
struct Write {
    key: Hex,
    value: Hex,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Ok,
    Conflict,
}

#[derive(Deserialize)]
struct Hex(#[serde(with = "hex")] Vec<u8>);

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    // The scenarios use every key, those of commit markers included.
    let options = Options::default().no_commit_markers();
    let db = open(arguments.cluster.as_deref()).await?.with_options(options);
    let db = db.prefixed(format!("replay/{:x}/", db.env().random()).as_bytes());

    let (mut agreed, mut total) = (0, 0);
    for path in &arguments.files {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        for (number, line) in (1..).zip(BufReader::new(file).lines()) {
            let place = || format!("{}:{number}", path.display());
            let scenario = serde_json::from_str(&line.with_context(place)?).with_context(place)?;
            match replay(&db, scenario).await {
                Ok(()) => agreed += 1,
                Err(difference) => eprintln!("{}: {difference:#}", place()),
            }
            total += 1;
            db.write(async |tx| tx.clear_range(b"", b"\xff")).await?;
        }
    }
    println!("{agreed} of {total} scenarios agree");
    ensure!(total > 0, "there are no scenarios");
    ensure!(agreed == total, "{} differ", total - agreed);
    Ok(())
}

async fn open(cluster_file: Option<&Path>) -> Result<Database> {
    match cluster_file {
        None => Ok(Database::memory()),
        #[cfg(feature = "fdb")]
        Some(path) => Ok(Database::connect(path).await?),
        #[cfg(not(feature = "fdb"))]
        Some(_) => bail!("--cluster needs a build with `--features fdb`"),
    }
}

async fn replay(db: &Database, scenario: Scenario) -> Result<()> {
    let initial = pairs(scenario.initial);
    db.write(async |tx| initial.iter().try_for_each(|(key, value)| tx.set(key, value))).await?;
    let mut transactions = HashMap::new();
    for (number, step) in (1..).zip(scenario.steps) {
        let tx = transactions.entry(step.tx).or_insert_with(|| db.begin());
        perform(tx, step.action).await.with_context(|| format!("step {number}"))?;
    }
    let stored = db.read(async |tx| tx.range(b"", b"\xff").fetch().await).await?;
    compare(stored, pairs(scenario.r#final)).context("at the end")
}

async fn perform(tx: &mut Transaction, action: Action) -> Result<()> {
    let reader = |snapshot| if snapshot { tx.snapshot() } else { ReadTx::clone(tx) };
    let atomic = |op, write: Write| tx.atomic(op, &write.key.0, &write.value.0);
    match action {
        Action::Begin => _ = tx.read_version().await?,
        Action::Get { key, snapshot, expect } => {
            compare(reader(snapshot).get(&key.0).await?, expect.map(|value| Bytes::from(value.0)))?;
        }
        Action::Range(RangeRead { begin, end, limit, reverse, snapshot, expect }) => {
            let read = reader(snapshot).range(&begin.0, &end.0).limit(limit.unwrap_or(usize::MAX));
            let read = if reverse { read.reverse() } else { read };
            compare(read.fetch().await?, pairs(expect))?;
        }
        Action::Set(Write { key, value }) => tx.set(&key.0, &value.0)?,
        Action::Add(write) => atomic(Atomic::Add, write)?,
        Action::BitAnd(write) => atomic(Atomic::BitAnd, write)?,
        Action::BitOr(write) => atomic(Atomic::BitOr, write)?,
        Action::BitXor(write) => atomic(Atomic::BitXor, write)?,
        Action::Min(write) => atomic(Atomic::Min, write)?,
        Action::Max(write) => atomic(Atomic::Max, write)?,
        Action::ByteMin(write) => atomic(Atomic::ByteMin, write)?,
        Action::ByteMax(write) => atomic(Atomic::ByteMax, write)?,
        Action::AppendIfFits(write) => atomic(Atomic::AppendIfFits, write)?,
        Action::CompareAndClear(write) => atomic(Atomic::CompareAndClear, write)?,
        Action::Clear { key } => tx.clear(&key.0)?,
        Action::ClearRange { begin, end } => tx.clear_range(&begin.0, &end.0)?,
        Action::ReadConflict { begin, end } => tx.add_read_conflict(&begin.0, &end.0)?,
        Action::WriteConflict { begin, end } => tx.add_write_conflict(&begin.0, &end.0)?,
        Action::Commit { expect } => match tx.commit().await {
            Ok(_) => compare(Verdict::Ok, expect)?,
            Err(error) if error.kind() == ErrorKind::Conflict => {
                compare(Verdict::Conflict, expect)?;
            }
            Err(error) => bail!(error),
        },
    }
    Ok(())
}

fn pairs(rows: Vec<(Hex, Hex)>) -> Pairs {
    rows.into_iter().map(|(key, value)| (key.0, value.0)).collect()
}

fn compare<T: PartialEq + std::fmt::Debug>(found: T, recorded: T) -> Result<()> {
    ensure!(found == recorded, "got {found:?}, where the server gave {recorded:?}");
    Ok(())
}
