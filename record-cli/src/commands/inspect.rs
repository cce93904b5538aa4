//! Listings of what a database holds.

use anyhow::Result;
use record_layer::dynamic::{Column, IndexInfo, RecordType, Value};
use record_layer::schema::{IndexKind, IndexState, Node, NodeId, Shape};

use crate::global_options::{self, Access, GlobalOptions};
use crate::output::RowWriter;
use crate::terminal;

pub async fn stores(globals: &GlobalOptions) -> Result<()> {
    let names = globals.database(Access::Read).await?.stores().await?;
    let mut writer = globals.create_row_writer(["store"])?;
    names.into_iter().try_for_each(|name| writer.row([name.into()]))?;
    writer.finish()
}

pub async fn stats(globals: &GlobalOptions, only: Option<String>) -> Result<()> {
    let db = globals.database(Access::Scan).await?;
    let mut writer = globals.create_row_writer(["store", "type", "index", "rows", "bytes"])?;
    for name in global_options::store_names(&db, only).await? {
        for record_type in global_options::open_store(&db, &name).await?.record_types().await? {
            let spinner = terminal::create_spinner(&format!("measuring {}", record_type.name()));
            let usage = record_type.usage().await?;
            drop(spinner);
            for usage in usage {
                let place = [name[..].into(), record_type.name().into(), usage.index.into()];
                writer.row(place.into_iter().chain([usage.rows.into(), usage.bytes.into()]))?;
            }
        }
    }
    writer.finish()
}

pub async fn jobs(globals: &GlobalOptions, only: Option<String>) -> Result<()> {
    let db = globals.database(Access::Read).await?;
    let mut writer =
        globals.create_row_writer(["store", "job", "state", "processed", "query", "failure"])?;
    for name in global_options::store_names(&db, only).await? {
        for job in global_options::open_store(&db, &name).await?.jobs().await? {
            let state = match (job.finished, &job.failure) {
                (true, _) => "finished",
                (false, Some(_)) => "failed",
                (false, None) => "unfinished",
            };
            writer.row([
                name[..].into(),
                job.name.into(),
                state.into(),
                job.processed.into(),
                job.query.into(),
                job.failure.into(),
            ])?;
        }
    }
    writer.finish()
}

pub async fn schema(globals: &GlobalOptions, store: &str, only: Option<String>) -> Result<()> {
    let store = globals.store(store, Access::Read).await?;
    let types = match only {
        Some(name) => vec![store.record_type(&name).await?],
        None => store.record_types().await?,
    };
    let mut writer = globals.create_row_writer(["type", "part", "name", "definition", "state"])?;
    types.iter().try_for_each(|record_type| describe(record_type, &mut writer))?;
    writer.finish()
}

fn describe(record_type: &RecordType, writer: &mut RowWriter<'_>) -> Result<()> {
    let mut row = |part: &str, name: Option<&str>, definition: String, state: Option<String>| {
        let cells: [Value; _] =
            [record_type.name().into(), part.into(), name.into(), definition.into(), state.into()];
        writer.row(cells)
    };
    let version = format!("version {}", record_type.versions().len());
    row("key", None, columns(&record_type.key()), Some(version))?;
    for (path, definition) in fields(record_type.shape()) {
        row("field", Some(&path), definition, None)?;
    }
    for index in record_type.indexes()? {
        let state = match &index.state {
            IndexState::Ready => "ready".into(),
            IndexState::Building => "building".into(),
            IndexState::Failed(reason) => format!("failed: {reason}"),
        };
        row("index", Some(&index.name), format_definition(&index), Some(state))?;
    }
    Ok(())
}

/// The paths and types of the fields at every depth. Those of one struct are listed only once.
fn fields(shape: &Shape) -> Vec<(String, String)> {
    let (mut found, mut seen) = (Vec::new(), Vec::<NodeId>::new());
    let mut pending = vec![(false, String::new(), Shape::ROOT)];
    while let Some((is_field, path, id)) = pending.pop() {
        found.extend(is_field.then(|| (path.clone(), shape.describe(id))));
        if seen.contains(&id) {
            continue;
        }
        seen.push(id);
        match &shape[id] {
            Node::Scalar(_) => {}
            &Node::Option(inner) | &Node::List(inner, _) => pending.push((false, path, inner)),
            &Node::Map(key, value) => {
                pending
                    .extend([(false, path.clone(), value), (false, format!("{path}[key]"), key)]);
            }
            Node::Struct(members) | Node::Enum(members) => {
                let are_fields = matches!(shape[id], Node::Struct(_));
                for member in members.list.iter().rev() {
                    let dot = if path.is_empty() { "" } else { "." };
                    pending.push((are_fields, format!("{path}{dot}{}", member.name), member.node));
                }
            }
        }
    }
    found
}

/// An index as `#[record(..)]` declares it, or nearly.
fn format_definition(index: &IndexInfo) -> String {
    let mut text = match &index.kind {
        IndexKind::Value => format!("index({})", columns(&index.columns)),
        IndexKind::Reference { target, cascade } => {
            let cascade = if *cascade { " cascade" } else { "" };
            format!("references({target}, by({})){cascade}", columns(&index.columns))
        }
        kind => format!("{}({})", format!("{kind:?}").to_lowercase(), columns(&index.columns)),
    };
    for (option, values) in [("when", &index.when), ("covering", &index.covering)] {
        if !values.is_empty() {
            text += &format!(" {option}({})", values.join(", "));
        }
    }
    text
}

fn columns(columns: &[Column]) -> String {
    let column = |column: &Column| {
        let options = [
            ("each", column.each),
            ("lowercase", column.lowercase),
            ("casefold", column.casefold),
            ("desc", column.desc),
        ];
        let options = options.into_iter().filter(|&(_, is_set)| is_set);
        options.fold(column.name.clone(), |inner, (option, _)| format!("{option}({inner})"))
    };
    columns.iter().map(column).collect::<Vec<_>>().join(", ")
}
