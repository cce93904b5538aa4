//! PostgreSQL's array literals, such as `{1,NULL,"a b"}`.

use std::borrow::Cow;

use anyhow::{Context, Result};

use super::quote_excerpt;

/// PostgreSQL's own limit, which also bounds the caller's recursion.
const MAX_DIMENSIONS: usize = 6;

/// Splits the outermost array into its elements, with `None` for NULL. A nested array stays text.
pub fn split_array(text: &str) -> Result<Vec<Option<Cow<'_, str>>>> {
    split_elements(text).with_context(|| format!("{} is not a valid array", quote_excerpt(text)))
}

fn split_elements(text: &str) -> Option<Vec<Option<Cow<'_, str>>>> {
    let content = text.trim().strip_prefix('{')?.strip_suffix('}')?;
    let mut elements = Vec::new();
    if content.trim().is_empty() {
        return Some(elements);
    }
    let (mut start, mut depth, mut is_quoted) = (0, 0_usize, false);
    let mut bytes = content.bytes().enumerate();
    while let Some((offset, byte)) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next()?,
            b'"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            b'{' if depth + 1 == MAX_DIMENSIONS => return None,
            b'{' => depth += 1,
            b'}' => depth = depth.checked_sub(1)?,
            b',' if depth == 0 => {
                elements.push(decode_element(&content[start..offset])?);
                start = offset + 1;
            }
            _ => {}
        }
    }
    elements.push(decode_element(&content[start..])?);
    (depth == 0 && !is_quoted).then_some(elements)
}

/// The outer `None` means that the element is malformed.
fn decode_element(element: &str) -> Option<Option<Cow<'_, str>>> {
    let element = element.trim_ascii();
    let Some(content) = element.strip_prefix('"') else {
        let is_valid = element.starts_with('{') || !element.contains(['"', '\\']);
        let text = (!element.eq_ignore_ascii_case("NULL")).then_some(element.into());
        return (is_valid && !element.is_empty()).then_some(text);
    };
    let (mut text, mut chars) = (String::new(), content.chars());
    loop {
        match chars.next()? {
            '\\' => text.push(chars.next()?),
            '"' => return chars.as_str().is_empty().then_some(Some(text.into())),
            c => text.push(c),
        }
    }
}
