//! Transcoding the input to UTF-8 without replacement characters.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

use super::BUFFER_BYTES;

/// Stands for a malformed sequence. It is invalid in UTF-8, so the parser reports its line.
const MALFORMED_MARKER: u8 = 0xFE;

/// A reader of UTF-8 from text in `encoding`, or in the encoding of its byte-order mark.
pub struct Utf8Reader<R> {
    source: BufReader<R>,
    /// `None` after the end of the input.
    decoder: Option<Decoder>,
    decoded: Cursor<Vec<u8>>,
}

impl<R: Read> Utf8Reader<R> {
    pub fn new(source: R, encoding: &'static Encoding) -> Self {
        let source = BufReader::with_capacity(BUFFER_BYTES, source);
        Self { source, decoder: Some(encoding.new_decoder()), decoded: Cursor::default() }
    }
}

impl<R: Read> Read for Utf8Reader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let (input, output) = (self.source.fill_buf()?, self.decoded.get_mut());
            let is_last = input.is_empty();
            output.resize(BUFFER_BYTES, 0);
            let (result, read_bytes, written_bytes) =
                decoder.decode_to_utf8_without_replacement(input, output, is_last);
            output.truncate(written_bytes);
            match result {
                DecoderResult::Malformed(..) => output.push(MALFORMED_MARKER),
                DecoderResult::InputEmpty if is_last => self.decoder = None,
                DecoderResult::InputEmpty | DecoderResult::OutputFull => {}
            }
            self.source.consume(read_bytes);
            self.decoded.set_position(0);
        }
        self.decoded.read(buffer)
    }
}
