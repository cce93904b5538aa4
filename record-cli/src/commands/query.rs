//! Listing records and totals by index.

use std::ops::Bound;

use anyhow::Result;
use record_layer::dynamic::{self, RecordType};
use record_layer::{Cursor, ErrorKind};

use super::export::write_all;
use super::record::{argument, arguments};
use crate::exit::ExitStatus;
use crate::format::ParseOptions;
use crate::global_options::{Access, GlobalOptions, TypeName};
use crate::output::{Header, RowWriter};
use crate::terminal;

/// The maximum number of records that one transaction reads.
const PAGE_RECORDS: usize = 1000;

/// The limit on a terminal, unless another is given.
const DEFAULT_TTY_LIMIT: usize = 100;

#[derive(clap::Args)]
pub struct Query {
    #[command(flatten)]
    name: TypeName,
    /// The name of an index, or `all` for the key
    #[arg(default_value = "all")]
    index: String,
    /// Values that fix the first columns; an empty one is None
    #[arg(allow_negative_numbers = true)]
    values: Vec<String>,
    /// The next column is at least this
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true, group = "lower")]
    from: Option<String>,
    /// The next column is greater than this
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true, group = "lower")]
    after: Option<String>,
    /// The next column is at most this
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true, group = "upper")]
    to: Option<String>,
    /// The next column is less than this
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true, group = "upper")]
    before: Option<String>,
    /// The next column starts with this
    #[arg(long, value_name = "VALUE", conflicts_with_all = ["lower", "upper"])]
    prefix: Option<String>,
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    parse_options: ParseOptions,
}

#[derive(clap::Args)]
pub struct Search {
    #[command(flatten)]
    name: TypeName,
    /// The name of a text index
    index: String,
    /// The words, all of which a record must have
    #[arg(required = true)]
    words: Vec<String>,
    /// One of the words is enough
    #[arg(long)]
    any: bool,
    /// Find the words that start with the one given
    #[arg(long, conflicts_with = "any")]
    prefix: bool,
    #[command(flatten)]
    paging: Paging,
}

#[derive(clap::Args)]
struct Paging {
    /// Turn the order around
    #[arg(long)]
    reverse: bool,
    /// List at most this many, and print the cursor of the rest on stderr [default: 100 on a terminal]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Go on where an earlier run of the same query stopped
    #[arg(long, allow_hyphen_values = true)]
    cursor: Option<Cursor>,
    /// Print only how many there are
    #[arg(long, conflicts_with_all = ["limit", "cursor"])]
    count: bool,
}

impl Query {
    pub async fn run(self, globals: &GlobalOptions) -> Result<()> {
        let record_type = globals.record_type(&self.name, Access::Read).await?;
        let mut query = match record_type.query(&self.index) {
            Err(error) if error.kind() == ErrorKind::NotFound && self.index == "all" => {
                record_type.all()
            }
            found => found?,
        };
        if query.open_columns().is_empty() && !query.has_totals() {
            return Err(ExitStatus::Usage
                .with_message(format!("{} is a text index; use `search`", self.index)));
        }
        let columns = query.open_columns().to_vec();
        for value in arguments(&columns, &self.values, true, &self.parse_options)? {
            query = query.eq(value);
        }
        let read = |text| match columns.get(self.values.len()) {
            Some(column) => argument(column, text, &self.parse_options),
            None => Err(ExitStatus::Usage
                .with_message("every column has a value, so none is left to bound")),
        };
        let [lower, upper] =
            [(&self.from, &self.after), (&self.to, &self.before)].map(|bound| match bound {
                (Some(text), _) => read(text).map(Bound::Included),
                (_, Some(text)) => read(text).map(Bound::Excluded),
                _ => Ok(Bound::Unbounded),
            });
        query = match (lower?, upper?, &self.prefix) {
            (.., Some(prefix)) => query.starts_with(read(prefix)?),
            (Bound::Unbounded, Bound::Unbounded, None) => query,
            (lower, upper, None) => query.range((lower, upper)),
        };
        self.paging.list(globals, &record_type, query).await
    }
}

impl Search {
    pub async fn run(self, globals: &GlobalOptions) -> Result<()> {
        let record_type = globals.record_type(&self.name, Access::Read).await?;
        let (index, text) = (record_type.query(&self.index)?, self.words.join(" "));
        let query = match (self.any, self.prefix) {
            (true, _) => index.any_word(&text),
            (_, true) => index.word_prefix(&text),
            _ => index.all_words(&text),
        };
        self.paging.list(globals, &record_type, query).await
    }
}

impl Paging {
    async fn list(
        &self,
        globals: &GlobalOptions,
        record_type: &RecordType,
        query: dynamic::Query,
    ) -> Result<()> {
        let query = if self.reverse { query.reverse() } else { query };
        if query.has_totals() {
            return self.list_totals(globals, record_type, query).await;
        } else if self.count {
            return count(globals, query).await;
        }
        let is_terminal = std::io::IsTerminal::is_terminal(&std::io::stdout());
        let limit = self.limit.or(is_terminal.then_some(DEFAULT_TTY_LIMIT));
        let mut writer = RowWriter::stdout(globals.format, Header::of(record_type))?;
        if limit.is_none() && self.cursor.is_none() {
            write_all(query, &mut writer, |_| {}).await?;
            return writer.finish();
        }
        let (mut left, mut cursor) = (limit.unwrap_or(usize::MAX), self.cursor.clone());
        while left > 0 {
            let (size, from) = (left.min(PAGE_RECORDS), cursor.as_ref());
            let page =
                record_type.store().read(async |tx| query.page(tx, size, from).await).await?;
            page.items.iter().try_for_each(|record| writer.record(record))?;
            left = if page.next.is_some() { left - page.items.len() } else { 0 };
            cursor = page.next;
        }
        writer.finish()?;
        cursor.inspect(|cursor| terminal::print_status(format_args!("more: --cursor {cursor}")));
        Ok(())
    }

    async fn list_totals(
        &self,
        globals: &GlobalOptions,
        record_type: &RecordType,
        query: dynamic::Query,
    ) -> Result<()> {
        if self.count || self.cursor.is_some() {
            return Err(ExitStatus::Usage.with_message("totals take neither --count nor --cursor"));
        }
        let query = query.limit(self.limit.unwrap_or(usize::MAX));
        let groups = record_type.store().read(async |tx| query.totals(tx).await).await?;
        let names: Vec<_> = query.open_columns().iter().map(|column| &column.name[..]).collect();
        let total = if names.contains(&"total") { "(total)" } else { "total" };
        let mut writer = globals.create_row_writer(names.into_iter().chain([total]))?;
        groups
            .into_iter()
            .try_for_each(|(group, total)| writer.row(group.into_iter().chain([total])))?;
        writer.finish()
    }
}

async fn count(globals: &GlobalOptions, query: dynamic::Query) -> Result<()> {
    let (mut scan, mut count) = (query.scan().await?, 0);
    while let Some(chunk) = scan.next().await? {
        count += chunk.records().len() as u64;
    }
    let mut writer = globals.create_row_writer(["count"])?;
    writer.row([count.into()])?;
    writer.finish()
}
