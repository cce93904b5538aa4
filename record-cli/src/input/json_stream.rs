//! JSON objects that are not one per line: an array of them, or a pretty-printed sequence.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::Result;
use record_layer::schema::Shape;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{BUFFER_BYTES, MAX_ROW_BYTES, NOT_UTF8, Options, Row, RowReader};
use crate::exit::ExitStatus;
use crate::format::json;

pub struct JsonStreamReader<'a, R> {
    reader: BufReader<R>,
    shape: &'a Shape,
    options: &'a Options,
    is_array: bool,
    object: Box<RawValue>,
    record_count: u64,
}

impl<'a, R: Read> JsonStreamReader<'a, R> {
    pub fn new(text: R, shape: &'a Shape, options: &'a Options) -> Result<Self> {
        let (reader, object) = (BufReader::with_capacity(BUFFER_BYTES, text), Box::default());
        let mut stream = Self { reader, shape, options, is_array: false, object, record_count: 0 };
        stream.is_array = stream.consume_token(b'[')?;
        Ok(stream)
    }

    /// Skips whitespace, and returns the next byte without consuming it.
    fn peek_token(&mut self) -> io::Result<Option<u8>> {
        loop {
            match self.reader.fill_buf()?.first() {
                Some(byte) if byte.is_ascii_whitespace() => self.reader.consume(1),
                byte => return Ok(byte.copied()),
            }
        }
    }

    fn consume_token(&mut self, token: u8) -> io::Result<bool> {
        let is_present = self.peek_token()? == Some(token);
        self.reader.consume(is_present.into());
        Ok(is_present)
    }
}

impl<R: Read + Send> RowReader for JsonStreamReader<'_, R> {
    fn next(&mut self) -> Result<Option<Row<'_>>> {
        let number = self.record_count + 1;
        let reject = |cause: &str| {
            ExitStatus::InvalidInput.with_message(format_args!("record {number}: {cause}"))
        };
        if self.is_array && self.consume_token(b']')? {
            return match self.peek_token()? {
                None => Ok(None),
                Some(_) => Err(reject("unexpected text after the array")),
            };
        } else if self.is_array && number > 1 && !self.consume_token(b',')? {
            return Err(reject("expected `,` or `]`; the file may be truncated"));
        }
        match self.peek_token()? {
            Some(b'{') => {}
            None if !self.is_array => return Ok(None),
            _ => return Err(reject("expected a JSON object")),
        }
        // serde_json reads no byte past an object's closing brace.
        let mut limited = self.reader.by_ref().take(MAX_ROW_BYTES);
        let object = Box::deserialize(&mut serde_json::Deserializer::from_reader(&mut limited));
        self.object = object.map_err(|error| match json::describe_error(&error) {
            _ if error.is_io() => error.into(),
            _ if limited.limit() == 0 => {
                reject(&format!("the object exceeds {MAX_ROW_BYTES} bytes"))
            }
            cause if cause.contains("unicode") => reject(NOT_UTF8),
            cause => reject(&format!("invalid JSON: {cause}")),
        })?;
        self.record_count = number;
        Ok(Some((number, self.options.parse_json_record(self.shape, self.object.get()))))
    }

    fn get_position_unit(&self) -> &'static str {
        "record"
    }
}
