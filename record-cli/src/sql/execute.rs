//! Runs one statement, and prints its result.

use anyhow::Result;
use record_layer::dynamic::{Select, Value};
use record_layer::{ErrorKind, ReadTx, Store};

use super::parse::parse_statement;
use super::scope::Scope;
use super::select::{Translation, translate_select};
use super::syntax::SelectSyntax;
use crate::format::ParseOptions;
use crate::global_options::GlobalOptions;
use crate::output::{Format, Header, RowWriter};

pub async fn run_statement(
    store: &Store,
    text: &str,
    parse_options: &ParseOptions,
    globals: &GlobalOptions,
) -> Result<()> {
    let statement = parse_statement(text)?;
    let syntax = SelectSyntax::extract(&statement.query)?;
    let scope = Scope::open(store, (syntax.table, syntax.table_alias), parse_options).await?;
    let (translation, header) = translate_select(&scope, &syntax)?;
    if statement.is_explain {
        let explain = async |tx: &ReadTx| match &translation {
            Translation::Rows(query) => query.explain(tx).await,
            Translation::Groups(query) => query.explain(tx).await,
        };
        let plan = read_consistently(store, explain).await?;
        let mut writer = globals.create_row_writer(["plan"])?;
        plan.lines().try_for_each(|line| writer.row([line.into()]))?;
        return writer.finish();
    }
    match translation {
        Translation::Rows(query) => print_rows(query, globals.format, header).await,
        Translation::Groups(query) => {
            let rows = read_consistently(store, async |tx| query.read_rows(tx).await).await?;
            let mut writer = RowWriter::stdout(globals.format, header)?;
            rows.into_iter().try_for_each(|row| writer.row(row))?;
            writer.finish()
        }
    }
}

async fn print_rows(query: Select, format: Option<Format>, header: Header) -> Result<()> {
    let mut scan = query.scan().await?;
    // The first read validates the query, and a rejected one must not print a header.
    let mut next_chunk = scan.next().await?;
    let mut writer = RowWriter::stdout(format, header)?;
    while let Some(chunk) = next_chunk {
        for row in chunk.records() {
            let Value::Struct(fields) = row? else { unreachable!("each result is a struct") };
            writer.row(fields.into_iter().map(|(_, value)| value))?;
        }
        drop(chunk);
        next_chunk = scan.next().await?;
    }
    writer.finish()
}

/// Runs `body` on a snapshot, which has no time limit, or on a cluster in one transaction.
async fn read_consistently<T>(
    store: &Store,
    body: impl AsyncFnOnce(&ReadTx) -> record_layer::Result<T> + Clone,
) -> record_layer::Result<T> {
    match store.snapshot().await {
        Err(error) if error.kind() == ErrorKind::Unsupported => store.read(body).await,
        snapshot => body(&snapshot?).await,
    }
}
