//! Finding the delimiter and the header of delimited text.
//!
//! The type's fields are known, so nothing is guessed from the values: the header is the row, and
//! the delimiter the one, that names the most fields.

use std::cmp::Reverse;
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use csv::ReaderBuilder;
use record_layer::schema::Shape;

use super::quoting::Quoting;
use super::{BUFFER_BYTES, Options};
use crate::format;

/// The maximum number of rows above the header.
const MAX_TITLE_ROWS: usize = 50;

const DELIMITERS: &[u8] = b",;\t|";

pub struct Layout {
    pub delimiter: u8,
    pub quoting: Option<Quoting>,
    pub header: HeaderSource,
}

pub enum HeaderSource {
    /// The index of the header row in the file.
    Row(usize),
    /// The column names of a file without a header.
    Names(Vec<String>),
}

pub fn create_reader<R: Read>(delimiter: u8, quoting: Option<Quoting>, text: R) -> csv::Reader<R> {
    ReaderBuilder::new()
        .delimiter(delimiter)
        .quoting(matches!(quoting, None | Some(Quoting::Csv)))
        .has_headers(false)
        .flexible(true)
        .buffer_capacity(BUFFER_BYTES)
        .from_reader(text)
}

/// Determines the layout from `start`, a prefix of the text that includes its first row.
pub fn detect_layout(start: &[u8], shape: &Shape, options: &Options) -> Result<Layout> {
    let (fields, quoting) = (shape.fields(), options.quoting);
    let delimiters = options.delimiter.as_ref().map_or(DELIMITERS, std::slice::from_ref);
    let read_rows = |delimiter| {
        create_reader(delimiter, quoting, start).into_byte_records().map_while(Result::ok)
    };
    if options.is_headerless() {
        let names = match options.no_header {
            true => fields.list.iter().map(|field| field.name.clone()).collect(),
            false => options.columns.clone(),
        };
        let fits = |&delimiter: &u8| {
            read_rows(delimiter).next().is_none_or(|row| row.len() == names.len())
        };
        let delimiter = match delimiters.iter().copied().filter(fits).collect::<Vec<_>>()[..] {
            [] => bail!(
                "the first row does not have {} cells ({}); pass --columns, --delimiter or --quoting",
                names.len(),
                names.join(", ")
            ),
            [only] => only,
            ref all if quoting == Some(Quoting::Postgres) && all.contains(&b'\t') => b'\t',
            [first, ..] if names.len() == 1 || start.trim_ascii().is_empty() => first,
            _ => bail!("several delimiters fit the first row; pass --delimiter"),
        };
        return Ok(Layout { delimiter, quoting, header: HeaderSource::Names(names) });
    }
    let candidates = delimiters.iter().flat_map(|&delimiter| {
        read_rows(delimiter).take(MAX_TITLE_ROWS + 1).enumerate().map(move |(row_index, row)| {
            let names = row.iter().map(String::from_utf8_lossy);
            let mut indexes: Vec<_> =
                names.filter_map(|name| format::find_member_index(fields, &name)).collect();
            indexes.sort_unstable();
            indexes.dedup();
            (indexes.len(), row_index, delimiter)
        })
    });
    let best = candidates
        .filter(|&(field_count, ..)| field_count > 0)
        .min_by_key(|&(field_count, row_index, _)| (Reverse(field_count), row_index));
    ensure!(
        best.is_some() || !start.contains(&0),
        "the file is not UTF-8 text; save it as CSV, or pass --encoding utf-16le"
    );
    let (_, row_index, delimiter) = best.with_context(|| {
        format!(
            "no header names the fields ({}), between commas, semicolons, tabs or pipes; for a \
             file without a header, pass --no-header if its columns are in that order, or --columns",
            format::format_member_names(fields)
        )
    })?;
    Ok(Layout { delimiter, quoting, header: HeaderSource::Row(row_index) })
}
