//! Delimited text, as spreadsheets save it and databases export it.

use std::io::{self, Read};

use anyhow::{Context, Result, bail, ensure};
use csv::{ByteRecord, StringRecord};
use record_layer::dynamic::Value;
use record_layer::schema::{Member, Node, NodeId, Shape};

use super::layout::{HeaderSource, Layout, create_reader};
use super::quoting::{Quoting, find_quoted_cells, unescape_postgres};
use super::{MAX_ROW_BYTES, NOT_UTF8, Options, Row, RowReader, create_row_limit_error};
use crate::exit::ExitStatus;
use crate::format::{self, cell, quote_excerpt};
use crate::output::io_error;
use crate::terminal::format_count;

/// Follows the input. It is a row of its own unless a quote was left open, which the parser would
/// otherwise close in silence, with the rest of the file in one cell. No text has the byte 0xFF.
const END: &[u8] = b"\n\xFF\xFF\xFF";

type WithEnd<R> = io::Chain<R, &'static [u8]>;

pub struct CsvReader<'a, R> {
    reader: csv::Reader<io::Take<OffsetTrackingReader<WithEnd<R>>>>,
    row: Option<StringRecord>,
    delimiter: u8,
    /// Whether each cell of `row` is quoted. Empty unless the raw row has a quote.
    quoted_cells: Vec<bool>,
    /// Whether the file quotes every cell, so that `""` also stands for NULL.
    quotes_nulls: bool,
    shape: &'a Shape,
    options: &'a Options,
    columns: Vec<Column<'a>>,
    /// Whether spaces around the header's names show that the cells are padded too.
    is_padded: bool,
    warnings: Vec<String>,
}

enum Column<'a> {
    Field(&'a Member),
    Unnamed,
    Ignored,
}

/// A reader that retains its output from the start of the parser's current row.
struct OffsetTrackingReader<R> {
    inner: R,
    /// The input offset of `retained`.
    offset: u64,
    row_offset: u64,
    retained: Vec<u8>,
}

impl<R: Read> Read for OffsetTrackingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.retained.drain(..(self.row_offset - self.offset) as usize);
        self.offset = self.row_offset;
        self.retained.extend_from_slice(&buffer[..length]);
        Ok(length)
    }
}

impl<'a, R: Read> CsvReader<'a, R> {
    /// Reads `text` up to and including its header.
    pub fn new(text: R, layout: &Layout, shape: &'a Shape, options: &'a Options) -> Result<Self> {
        let input = OffsetTrackingReader {
            inner: text.chain(END),
            offset: 0,
            row_offset: 0,
            retained: Vec::new(),
        };
        let mut csv = Self {
            reader: create_reader(layout.delimiter, layout.quoting, input.take(MAX_ROW_BYTES)),
            row: None,
            delimiter: layout.delimiter,
            quoted_cells: Vec::new(),
            quotes_nulls: false,
            shape,
            options,
            columns: Vec::new(),
            is_padded: false,
            warnings: Vec::new(),
        };
        let (header, source) = match layout.header {
            HeaderSource::Names(ref names) => (names[..].into(), "--columns".into()),
            HeaderSource::Row(row_index) => {
                let mut line = 0;
                for _ in 0..=row_index {
                    line = csv.read_row()?.context("the file changed while it was read")?;
                }
                if row_index > 0 {
                    let rows = format_count(row_index as u64, "row");
                    csv.warnings.push(format!("skipped {rows} above the header"));
                }
                (csv.row.take().expect("a row was read"), format!("line {line}"))
            }
        };
        csv.map_columns(&header)
            .map_err(|cause| ExitStatus::InvalidInput.with_message(format!("{source}: {cause}")))?;
        Ok(csv)
    }

    /// Returns whether the writer quoted its NULLs too. That is assumed if the header is quoted
    /// throughout and no empty cell is unquoted or, without a header, if no cell is unquoted.
    pub fn detect_quoted_nulls(mut self) -> Result<bool> {
        let has_header = !self.options.is_headerless();
        if has_header && !(0..self.columns.len()).all(|index| self.is_quoted(index)) {
            return Ok(false);
        }
        while self.read_row()?.is_some() {
            let mut cells = self.row.iter().flatten().enumerate();
            if !self.is_row_blank()
                && cells
                    .any(|(index, cell)| !self.is_quoted(index) && (cell.is_empty() || !has_header))
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn with_quoted_nulls(self, quotes_nulls: bool) -> Self {
        Self { quotes_nulls, ..self }
    }

    fn is_quoted(&self, index: usize) -> bool {
        self.quoted_cells.get(index) == Some(&true)
    }

    /// Whether the current row is padding, or the end marker of `COPY`, and not a record.
    fn is_row_blank(&self) -> bool {
        self.row.as_ref().is_none_or(|row| match self.options.quoting {
            Some(Quoting::Postgres) => row.as_slice() == r"\.",
            _ if self.options.is_headerless() && row.len() == self.columns.len() => false,
            _ => {
                row.as_slice().trim_start().is_empty()
                    && (self.quotes_nulls || !self.quoted_cells.contains(&true))
            }
        })
    }

    /// The unparsed bytes of the latest row.
    fn get_raw_row(&self) -> &[u8] {
        let input = self.reader.get_ref().get_ref();
        let end = self.reader.position().byte();
        &input.retained[(input.row_offset - input.offset) as usize..(end - input.offset) as usize]
    }

    fn map_columns(&mut self, header: &StringRecord) -> Result<()> {
        let (shape, fields) = (self.shape, self.shape.fields());
        let mut is_present = vec![false; fields.list.len()];
        for name in header {
            self.columns.push(match format::find_member_index(fields, name) {
                Some(position) => {
                    let field = &fields.list[position];
                    let is_repeat = std::mem::replace(&mut is_present[position], true);
                    ensure!(!is_repeat, "two columns are for the field `{}`", field.name);
                    Column::Field(field)
                }
                None if self.options.ignore_unknown => Column::Ignored,
                None if name.trim().is_empty() => Column::Unnamed,
                None => bail!(
                    "the column {} is none of the fields ({}); rename it, or pass --ignore-unknown",
                    quote_excerpt(name),
                    format::format_member_names(fields)
                ),
            });
        }
        for (Member { name, node, .. }, _) in
            fields.list.iter().zip(is_present).filter(|(_, is)| !is)
        {
            ensure!(matches!(shape[*node], Node::Option(_)), "the header has no column `{name}`");
            self.warnings.push(format!("there is no column `{name}`, so that field is None"));
        }
        self.is_padded =
            header.len() > 1 && header.iter().skip(1).all(|name| name.starts_with(' '));
        if self.is_padded {
            self.warnings.push("the header is padded, so spaces around cells are removed".into());
        }
        Ok(())
    }

    /// Reads the next row into `self.row`, and returns the number of its first line.
    fn read_row(&mut self) -> Result<Option<u64>> {
        let mut row = self.row.take().map_or_else(ByteRecord::new, StringRecord::into_byte_record);
        self.reader.get_mut().set_limit(MAX_ROW_BYTES);
        self.reader.get_mut().get_mut().row_offset = self.reader.position().byte();
        if !self.reader.read_byte_record(&mut row).map_err(io_error)? || row.as_slice() == &END[1..]
        {
            return Ok(None);
        }
        let line = self.get_first_line(&row);
        let reject =
            |cause| ExitStatus::InvalidInput.with_message(format_args!("line {line}: {cause}"));
        if self.reader.get_ref().limit() == 0 {
            return Err(create_row_limit_error(line).context("a quote may have been left open"));
        } else if row.as_slice().ends_with(END) {
            return Err(reject("a quote is opened and never closed"));
        }
        let raw = self.get_raw_row();
        let has_quotes = matches!(self.options.quoting, None | Some(Quoting::Csv))
            && memchr::memchr(b'"', raw).is_some();
        self.quoted_cells =
            if has_quotes { find_quoted_cells(raw, self.delimiter) } else { Vec::new() };
        self.row = Some(StringRecord::from_byte_record(row).map_err(|_| reject(NOT_UTF8))?);
        Ok(Some(line))
    }

    /// The line on which the latest row starts. The parser's own position is before any empty lines,
    /// and before the second half of a CRLF, so this counts back from the row's end.
    fn get_first_line(&self, row: &ByteRecord) -> u64 {
        let (end, last) = (self.reader.position(), self.get_raw_row().last());
        let breaks =
            memchr::memchr_iter(b'\n', row.as_slice()).count() + usize::from(last == Some(&b'\n'));
        // Where lines end in CR alone, the parser counts only rows.
        (end.line() - breaks as u64).max(end.record())
    }

    fn record<'r>(&'r self, row: &'r StringRecord) -> Result<Value<'r>> {
        let (cells, columns) = (row.len(), self.columns.len());
        let mut fields = Vec::with_capacity(columns);
        if row.iter().skip(columns).any(|cell| !cell.trim().is_empty())
            || self.columns.iter().skip(cells).any(|column| matches!(column, Column::Field(_)))
        {
            bail!("the row has {}, and the header {columns}", format_count(cells as u64, "cell"));
        }
        for (index, (column, text)) in self.columns.iter().zip(row).enumerate() {
            match column {
                Column::Field(Member { name, node, .. }) => {
                    let value = self.parse_cell(*node, text, self.is_quoted(index));
                    fields.push((name.into(), value.with_context(|| format!("column `{name}`"))?));
                }
                Column::Unnamed if !text.trim().is_empty() => {
                    bail!(
                        "column {} has a value and no name; name it, or pass --ignore-unknown",
                        index + 1
                    )
                }
                Column::Unnamed | Column::Ignored => {}
            }
        }
        Ok(Value::Struct(fields))
    }

    fn parse_cell<'r>(&'r self, id: NodeId, text: &'r str, is_quoted: bool) -> Result<Value<'r>> {
        let (shape, Options { parse_options, quoting, .. }) = (self.shape, self.options);
        let is_headerless = self.options.is_headerless();
        // Without a header, tabs suggest `COPY` and pipes sqlite3, and neither quotes as CSV does.
        if is_headerless && quoting.is_none() {
            let is_single = self.columns.len() == 1;
            let has_escape = (self.delimiter == b'\t' || is_single) && text.contains('\\');
            ensure!(
                !(has_escape || is_quoted && b"\t|".contains(&self.delimiter)),
                "the quoting of {} is ambiguous; pass --quoting postgres for the text format of \
                 COPY, --quoting none for the list mode of sqlite3, or --quoting csv",
                quote_excerpt(text)
            );
        }
        if *quoting == Some(Quoting::Postgres) {
            cell::parse_nullable(shape, id, unescape_postgres(text)?, parse_options)
        } else if is_quoted && text.is_empty() && !self.quotes_nulls {
            cell::parse_nullable(shape, id, Some(text.into()), parse_options)
        } else if is_headerless || *quoting == Some(Quoting::None) {
            cell::parse_verbatim(shape, id, self.trim_padding(text)?, parse_options)
        } else {
            cell::parse(shape, id, self.trim_padding(text)?, parse_options)
        }
    }

    fn trim_padding<'t>(&self, text: &'t str) -> Result<&'t str> {
        if !self.is_padded {
            return Ok(text);
        }
        let is_quoted = text.starts_with(' ') && text.trim_start().starts_with('"');
        ensure!(!is_quoted, "a space comes before the opening quote; remove it");
        Ok(text.trim_matches(' '))
    }
}

impl<R: Read + Send> RowReader for CsvReader<'_, R> {
    fn next(&mut self) -> Result<Option<Row<'_>>> {
        loop {
            let Some(line) = self.read_row()? else { return Ok(None) };
            if !self.is_row_blank() {
                return Ok(self.row.as_ref().map(|row| (line, self.record(row))));
            }
        }
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }
}
