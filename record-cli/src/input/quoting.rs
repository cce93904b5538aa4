//! How delimited text quotes or escapes its cells.

use std::borrow::Cow;

use anyhow::{Context, Result};

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
pub enum Quoting {
    /// Double quotes, as in RFC 4180
    Csv,
    /// Backslash escapes and \N, as in the text format of PostgreSQL's COPY
    Postgres,
    /// Every character is literal, as in the list mode of sqlite3
    None,
}

/// Whether each cell of the unparsed CSV row `raw` starts with a quote, which `csv` does not report.
pub fn find_quoted_cells(raw: &[u8], delimiter: u8) -> Vec<bool> {
    let (mut flags, mut is_inside_quotes) = (Vec::new(), false);
    // The row is preceded by any empty lines, and by the second half of a CRLF.
    let start = raw.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
    for piece in raw[start..].split(|&byte| byte == delimiter) {
        if !is_inside_quotes {
            flags.push(piece.starts_with(b"\""));
        }
        if flags.last() == Some(&true) {
            is_inside_quotes ^= memchr::memchr_iter(b'"', piece).count() % 2 == 1;
        }
    }
    flags
}

/// Decodes a cell of the text format of `COPY`. Returns `None` for NULL.
pub fn unescape_postgres(cell: &str) -> Result<Option<Cow<'_, str>>> {
    if !cell.contains('\\') || cell == r"\N" {
        return Ok((cell != r"\N").then_some(cell.into()));
    }
    let (mut text, mut chars) = (String::with_capacity(cell.len()), cell.chars());
    while let Some(c) = chars.next() {
        if c != '\\' {
            text.push(c);
            continue;
        }
        let index = chars.next().and_then(|escape| r"\bfnrtv".find(escape)).with_context(|| {
            format!(
                "{} has an escape that COPY TO does not write",
                crate::format::quote_excerpt(cell)
            )
        })?;
        text.push(b"\\\x08\x0C\n\r\t\x0B"[index].into());
    }
    Ok(Some(text.into()))
}
