//! Serializing values as text, and parsing them.
//!
//! `scalar`, `number` and `time` handle scalars. `json` builds on them, and `cell` on both, for
//! CSV files and arguments.

pub mod cell;
mod extended_json;
pub mod json;
mod number;
mod postgres_array;
pub mod scalar;
pub mod time;

use anyhow::{Result, bail};
use jiff::tz::TimeZone;
use record_layer::dynamic::Value;
use record_layer::schema::{Member, Members, Node, Shape};

/// The conventions of the input, where a reader could otherwise only guess.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Reading values")]
pub struct ParseOptions {
    /// Also read dates in this strptime format, such as '%d.%m.%Y %H:%M'; may be repeated
    #[arg(long, value_name = "FORMAT")]
    date_format: Vec<String>,
    /// The zone of timestamps that have no offset, such as UTC or Europe/Oslo
    #[arg(long, value_name = "ZONE", value_parser = time::parse_time_zone)]
    time_zone: Option<TimeZone>,
    /// Read 1,5 as one and a half
    #[arg(long)]
    decimal_comma: bool,
    /// Also read a cell with this text as None, such as NULL; may be repeated
    #[arg(long, value_name = "TEXT")]
    null: Vec<String>,
}

impl ParseOptions {
    /// The options for text that follows no convention but those of its dates.
    pub fn for_dates(date_format: Vec<String>, time_zone: TimeZone) -> Self {
        Self { date_format, time_zone: Some(time_zone), ..Self::default() }
    }
}

/// A name without its letter case, spaces and punctuation, so that `E-Mail` finds `email`.
fn normalize_name(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
}

/// The position of the field or variant that `name` stands for: the one with exactly that name, or
/// else the only one that differs just in case and punctuation.
pub fn find_member_index(members: &Members, name: &str) -> Option<usize> {
    members.list.iter().position(|member| member.name == name).or_else(|| {
        let mut alike = (0..members.list.len())
            .filter(|&i| normalize_name(&members.list[i].name).eq(normalize_name(name)));
        alike.next().filter(|_| alike.next().is_none())
    })
}

/// The members' names, for a message.
pub fn format_member_names(members: &Members) -> String {
    members.list.iter().map(|member| &member.name[..]).collect::<Vec<_>>().join(", ")
}

pub fn find_member<'s>(what: &str, members: &'s Members, name: &str) -> Result<&'s Member> {
    match find_member_index(members, name) {
        Some(position) => Ok(&members.list[position]),
        None => bail!(
            "there is no {what} {}; there are: {}",
            quote_excerpt(name),
            format_member_names(members)
        ),
    }
}

/// The variant called `name`, which must have no fields.
fn parse_unit_variant<'s>(shape: &Shape, variants: &'s Members, name: &str) -> Result<Value<'s>> {
    let Member { name, node, .. } = find_member("variant", variants, name)?;
    if matches!(&shape[*node], Node::Struct(fields) if !fields.list.is_empty()) {
        bail!("the variant {name} has fields, so write it as {{\"{name}\": ..}}");
    }
    Ok(Value::Variant(name.into(), Vec::new()))
}

/// The start of some input, for a message.
pub fn quote_excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((cut, _)) => format!("{:?}…", &text[..cut]),
        None => format!("{text:?}"),
    }
}

/// Appends to a buffer in memory, which cannot fail.
fn append(out: &mut Vec<u8>, text: impl std::fmt::Display) {
    std::io::Write::write_fmt(out, format_args!("{text}")).expect("memory takes any write");
}

fn append_json(out: &mut Vec<u8>, value: &(impl serde::Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("numbers and strings are JSON");
}
