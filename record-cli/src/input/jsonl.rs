//! JSON Lines: an object on each line.

use std::io::{BufRead, BufReader, Read};

use anyhow::Result;
use record_layer::schema::Shape;

use super::{
    BUFFER_BYTES, MAX_ROW_BYTES, NOT_UTF8, Options, Row, RowReader, create_row_limit_error,
};
use crate::exit::ExitStatus;

pub struct JsonLinesReader<'a, R> {
    reader: BufReader<R>,
    shape: &'a Shape,
    options: &'a Options,
    text: Vec<u8>,
    number: u64,
}

impl<'a, R: Read> JsonLinesReader<'a, R> {
    pub fn new(text: R, shape: &'a Shape, options: &'a Options) -> Self {
        let reader = BufReader::with_capacity(BUFFER_BYTES, text);
        Self { reader, shape, options, text: Vec::new(), number: 0 }
    }
}

impl<R: Read + Send> RowReader for JsonLinesReader<'_, R> {
    fn next(&mut self) -> Result<Option<Row<'_>>> {
        self.text.clear();
        while self.text.trim_ascii().is_empty() {
            self.text.clear();
            self.number += 1;
            match self.reader.by_ref().take(MAX_ROW_BYTES).read_until(b'\n', &mut self.text)? as u64
            {
                0 => return Ok(None),
                MAX_ROW_BYTES => return Err(create_row_limit_error(self.number)),
                _ => {}
            }
        }
        let reject = |cause| {
            ExitStatus::InvalidInput.with_message(format_args!("line {}: {cause}", self.number))
        };
        let text = str::from_utf8(&self.text).map_err(|_| reject(NOT_UTF8))?;
        Ok(Some((self.number, self.options.parse_json_record(self.shape, text))))
    }
}
