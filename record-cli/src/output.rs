//! Rows of values as a table, JSON Lines or CSV.

use std::borrow::Cow;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use anyhow::Result;
use comfy_table::Table;
use record_layer::dynamic::{RecordType, Value};
use record_layer::schema::Node;

use crate::format::{cell, json};
use crate::terminal::escape_control_characters;

const BUFFER_BYTES: usize = 64 << 10;

/// A table is aligned in memory, so a long one is printed in parts of this many rows.
const TABLE_ROWS: usize = 1000;

/// The maximum number of characters in a table's cell.
const MAX_CELL_CHARS: usize = 200;

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Aligned columns, for people
    Table,
    /// A JSON object on each line
    Jsonl,
    /// Comma-separated values under a header
    Csv,
}

impl Format {
    /// The format that a file's extension stands for.
    pub fn of(path: &Path) -> Option<Self> {
        match &*path.extension()?.to_ascii_lowercase().to_string_lossy() {
            "jsonl" | "ndjson" | "json" => Some(Self::Jsonl),
            "csv" | "tsv" | "tab" => Some(Self::Csv),
            _ => None,
        }
    }
}

/// The columns of the output, each with whether an empty cell can mean empty text there.
#[derive(Default)]
pub struct Header(Vec<(String, bool)>);

impl Header {
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self(names.into_iter().map(|name| (name.into(), false)).collect())
    }

    /// The fields of a record. A key is never blank, so that no record looks like an empty row.
    pub fn of(record_type: &RecordType) -> Self {
        let (shape, key) = (record_type.shape(), record_type.key());
        let columns = shape.fields().list.iter().map(|field| {
            let is_key = key.iter().any(|column| column.name == field.name);
            (field.name.clone(), !is_key && !matches!(shape[field.node], Node::Option(_)))
        });
        Self(columns.collect())
    }

    /// Adds a column. If `name` is taken, it gets a suffix, so that no JSON object repeats a key.
    pub fn add_column(&mut self, name: &str, may_be_blank: bool) {
        let (mut unique_name, position) = (name.to_owned(), self.0.len() + 1);
        while self.names().any(|taken| taken == unique_name) {
            unique_name = format!("{unique_name}_{position}");
        }
        self.0.push((unique_name, may_be_blank));
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| &name[..])
    }
}

/// Writes rows in one format. [`finish`](Self::finish) must follow the last.
pub struct RowWriter<'w> {
    header: Header,
    sink: Sink<'w>,
    text: Vec<u8>,
    /// Whether the rows go to a terminal, which must get no control characters.
    is_terminal: bool,
}

type Out<'w> = Box<dyn Write + 'w>;

enum Sink<'w> {
    Table(Table, Out<'w>),
    Jsonl(BufWriter<Out<'w>>),
    Csv(Box<csv::Writer<Out<'w>>>),
}

impl<'w> RowWriter<'w> {
    /// A writer to stdout: unless `format` is given, a table on a terminal and JSON Lines otherwise.
    pub fn stdout(format: Option<Format>, header: Header) -> Result<Self> {
        let is_terminal = io::stdout().is_terminal();
        let format = format.unwrap_or(if is_terminal { Format::Table } else { Format::Jsonl });
        Ok(Self { is_terminal, ..Self::new(format, b',', header, io::stdout().lock())? })
    }

    pub fn new(
        format: Format,
        delimiter: u8,
        header: Header,
        out: impl Write + 'w,
    ) -> Result<Self> {
        let out: Out = Box::new(out);
        let sink = match format {
            Format::Table => Sink::Table(create_table(&header), out),
            Format::Jsonl => Sink::Jsonl(BufWriter::with_capacity(BUFFER_BYTES, out)),
            Format::Csv => {
                let mut builder = csv::WriterBuilder::new();
                let mut writer =
                    builder.delimiter(delimiter).buffer_capacity(BUFFER_BYTES).from_writer(out);
                writer.write_record(header.names()).map_err(io_error)?;
                Sink::Csv(Box::new(writer))
            }
        };
        Ok(Self { header, sink, text: Vec::new(), is_terminal: false })
    }

    /// Adds a row of one value for each column.
    pub fn row<'v>(&mut self, values: impl IntoIterator<Item = Value<'v>>) -> Result<()> {
        let names = self.header.names().map(|name| Cow::Owned(name.into()));
        self.record(&Value::Struct(names.zip(values).collect()))
    }

    /// Adds a struct whose fields are the columns.
    pub fn record(&mut self, record: &Value<'_>) -> Result<()> {
        let (text, values) = (&mut self.text, record.fields().iter().map(|(_, value)| value));
        match &mut self.sink {
            Sink::Jsonl(out) => {
                text.clear();
                json::write(record, text);
                text.push(b'\n');
                out.write_all(text)?;
            }
            Sink::Csv(out) => {
                for (value, &(_, may_be_blank)) in values.zip(&self.header.0) {
                    cell::write(value, may_be_blank, text);
                    if self.is_terminal {
                        *text = escape_control_characters(&String::from_utf8_lossy(text))
                            .as_bytes()
                            .into();
                    }
                    out.write_field(&text).map_err(io_error)?;
                }
                out.write_record(None::<&[u8]>).map_err(io_error)?;
            }
            Sink::Table(table, out) => {
                if table.row_count() == TABLE_ROWS {
                    writeln!(out, "{}\n", table.trim_fmt())?;
                    *table = create_table(&self.header);
                }
                table.add_row(values.map(format_table_cell));
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        Ok(match self.sink {
            Sink::Table(table, mut out) => writeln!(out, "{}", table.trim_fmt()),
            Sink::Jsonl(mut out) => out.flush(),
            Sink::Csv(mut out) => out.flush(),
        }?)
    }
}

fn create_table(header: &Header) -> Table {
    let mut table = Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(header.names().map(escape_control_characters));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table
}

fn format_table_cell(value: &Value<'_>) -> String {
    let mut text = Vec::new();
    cell::write_bare(value, &mut text);
    let text = String::from_utf8_lossy(&text);
    match text.char_indices().nth(MAX_CELL_CHARS) {
        Some((cut, _)) => format!("{}…", escape_control_characters(&text[..cut])),
        None => escape_control_characters(&text).into(),
    }
}

/// The cause of a CSV error, so that a closed pipe is recognised.
pub fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
