//! Splits input into statements as it arrives.

use anyhow::Result;
use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Location, Token, Tokenizer};

use super::parse::check_length;
use super::reject_input;

const BYTE_ORDER_MARK: &[u8] = "\u{FEFF}".as_bytes();

#[derive(Default)]
pub struct StatementSplitter {
    /// The input after the last complete statement.
    pending: Vec<u8>,
}

impl StatementSplitter {
    pub fn is_empty(&self) -> bool {
        self.pending.trim_ascii().is_empty()
    }

    /// Adds `bytes`, and returns the statements that they complete.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<String>> {
        check_length(self.pending.len())?;
        self.pending.extend_from_slice(bytes);
        if self.pending.starts_with(BYTE_ORDER_MARK) {
            self.pending.drain(..BYTE_ORDER_MARK.len());
        }
        if bytes.contains(&b';') { self.take_statements(false) } else { Ok(Vec::new()) }
    }

    /// Returns the last statement, which needs no semicolon.
    pub fn finish(&mut self) -> Result<Vec<String>> {
        self.take_statements(true)
    }

    fn take_statements(&mut self, is_end_of_input: bool) -> Result<Vec<String>> {
        let text = match str::from_utf8(&self.pending) {
            Ok(text) => text,
            // The rest of the last character has yet to arrive.
            Err(error) if error.error_len().is_none() && !is_end_of_input => {
                str::from_utf8(&self.pending[..error.valid_up_to()])?
            }
            Err(error) => return Err(reject_input(format_args!("the SQL is not UTF-8: {error}"))),
        };
        // An error, such as an unterminated string, keeps the tokens before it. More input may
        // resolve it, and otherwise the parser reports it.
        let mut tokens = Vec::new();
        let outcome =
            Tokenizer::new(&GenericDialect, text).tokenize_with_location_into_buf(&mut tokens);
        let (mut statements, mut start, mut has_content) = (Vec::new(), 0, false);
        let mut locations = list_locations(text);
        for token in tokens {
            match token.token {
                Token::Whitespace(_) => {}
                Token::SemiColon => {
                    let found = locations.find(|(_, location)| *location == token.span.start);
                    let (end, _) = found.expect("the token is in the text");
                    statements
                        .extend(has_content.then(|| text[start..end].trim_start().to_owned()));
                    (start, has_content) = (end + 1, false);
                }
                _ => has_content = true,
            }
        }
        if is_end_of_input && (has_content || outcome.is_err()) {
            statements.push(text[start..].trim_start().to_owned());
        }
        drop(locations);
        self.pending.drain(..start);
        Ok(statements)
    }
}

/// The byte offset of each character, and its location as the tokenizer counts.
fn list_locations(text: &str) -> impl Iterator<Item = (usize, Location)> {
    text.char_indices().scan(Location::new(1, 1), |next, (offset, character)| {
        let following = match character {
            '\n' => Location::new(next.line + 1, 1),
            _ => Location::new(next.line, next.column + 1),
        };
        Some((offset, std::mem::replace(next, following)))
    })
}
