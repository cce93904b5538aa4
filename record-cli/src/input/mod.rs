//! Reading a file of records.

mod csv;
mod decode;
mod json_stream;
mod jsonl;
mod layout;
mod quoting;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, bail};
use encoding_rs::Encoding;
use record_layer::dynamic::Value;
use record_layer::schema::Shape;

use self::decode::Utf8Reader;
use self::json_stream::JsonStreamReader;
use self::quoting::Quoting;
use crate::exit::ExitStatus;
use crate::format::{ParseOptions, json};
use crate::output::Format;

/// The maximum text size of one record: the largest that can be stored, with every byte escaped.
const MAX_ROW_BYTES: u64 = 6 * record_layer::limits::TRANSACTION_BYTES as u64;

const BUFFER_BYTES: usize = 64 << 10;

const NOT_UTF8: &str = "the text is not UTF-8, or is malformed in the given encoding; name its encoding, as in --encoding windows-1252 or --encoding utf-16le";

/// How to read a file.
#[derive(clap::Args)]
pub struct Options {
    /// The encoding of a file that is not UTF-8 and has no byte-order mark, such as windows-1252
    #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
    encoding: Option<&'static Encoding>,
    /// Skip the CSV columns and JSON keys that are not fields of the type
    #[arg(long)]
    ignore_unknown: bool,
    /// The file has no header, and its columns are the type's fields in order
    #[arg(long, conflicts_with = "columns")]
    no_header: bool,
    /// The file has no header, and these are its columns
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,
    /// The character between cells, or `tab` [default: detected]
    #[arg(long, value_name = "CHARACTER", value_parser = parse_delimiter)]
    delimiter: Option<u8>,
    /// How cells are quoted or escaped [default: csv]
    #[arg(long, value_name = "STYLE")]
    quoting: Option<Quoting>,
    #[command(flatten)]
    parse_options: ParseOptions,
}

impl Options {
    fn parse_json_record<'a>(&self, shape: &'a Shape, text: &'a str) -> Result<Value<'a>> {
        json::parse_record(shape, text, &self.parse_options, self.ignore_unknown)
    }

    fn is_headerless(&self) -> bool {
        self.no_header || !self.columns.is_empty()
    }

    fn decode_file<R: Read + Seek>(&self, mut file: R) -> io::Result<Utf8Reader<R>> {
        file.rewind()?;
        Ok(Utf8Reader::new(file, self.encoding.unwrap_or(encoding_rs::UTF_8)))
    }
}

fn parse_delimiter(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => bail!("expected `tab` or one ASCII character other than a quote"),
    }
}

fn parse_encoding(name: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(name.as_bytes()).context("there is no such encoding")
}

/// A row's position, in the unit of its reader, and its record or parse error.
pub type Row<'r> = (u64, Result<Value<'r>>);

/// The rows of a file, in order.
pub trait RowReader: Send {
    /// The next row. An outer error means that the rest cannot be read.
    fn next(&mut self) -> Result<Option<Row<'_>>>;

    /// What the position of a row counts.
    fn get_position_unit(&self) -> &'static str {
        "line"
    }

    /// What the reader assumed or left out, for the user to check.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Opens a file to be read several times. A pipe, or `-` for stdin, is first copied to a file.
pub fn open(path: &Path) -> Result<File> {
    let mut pipe: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        let file = File::open(path)?;
        if file.metadata()?.is_file() {
            return Ok(file);
        }
        Box::new(file)
    };
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut pipe, &mut copy)?;
    Ok(copy)
}

/// Reads `file` from its start. Without a `format`, it is JSON if it starts with `{` or `[{`.
pub fn create_row_reader<'a>(
    mut file: impl Read + Seek + Send + 'a,
    format: Option<Format>,
    shape: &'a Shape,
    options: &'a Options,
) -> Result<Box<dyn RowReader + 'a>> {
    let start = read_start(options.decode_file(&mut file)?, options)?;
    let mut tokens = start.iter().filter(|byte| !byte.is_ascii_whitespace());
    let (first, second) = (tokens.next(), tokens.next());
    let is_json =
        matches!((first, second), (None | Some(b'{'), _) | (Some(b'['), Some(b'{' | b']')))
            && !options.is_headerless();
    let first_line = start.trim_ascii_start().split(|&byte| byte == b'\n').next();
    // Objects are not separated by LF if they are pretty-printed, or if lines end in CR.
    let is_stream = first_line
        .map(<[u8]>::trim_ascii)
        .is_some_and(|line| line == b"{" || line.contains(&b'\r'));
    match format.unwrap_or(if is_json { Format::Jsonl } else { Format::Csv }) {
        Format::Jsonl if first == Some(&b'[') || is_stream => {
            Ok(Box::new(JsonStreamReader::new(options.decode_file(file)?, shape, options)?))
        }
        Format::Jsonl => {
            Ok(Box::new(jsonl::JsonLinesReader::new(options.decode_file(file)?, shape, options)))
        }
        Format::Csv => {
            let layout = layout::detect_layout(&start, shape, options)
                .map_err(|cause| ExitStatus::InvalidInput.with_message(cause))?;
            let probe =
                csv::CsvReader::new(options.decode_file(&mut file)?, &layout, shape, options)?;
            let quotes_nulls = probe.detect_quoted_nulls()?;
            let reader = csv::CsvReader::new(options.decode_file(file)?, &layout, shape, options)?;
            Ok(Box::new(reader.with_quoted_nulls(quotes_nulls)))
        }
        Format::Table => Err(ExitStatus::Usage.with_message("a table cannot be imported")),
    }
}

/// Reads the prefix from which the format is detected. Without a header, that needs a complete row.
fn read_start(text: impl Read, options: &Options) -> io::Result<Vec<u8>> {
    let (mut text, mut start) = (BufReader::new(text), Vec::new());
    text.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut start)?;
    if options.is_headerless() {
        text.take(MAX_ROW_BYTES).read_until(b'\n', &mut start)?;
    }
    Ok(start)
}

fn create_row_limit_error(line: u64) -> anyhow::Error {
    ExitStatus::InvalidInput
        .with_message(format_args!("line {line}: the row is longer than {MAX_ROW_BYTES} bytes"))
}
