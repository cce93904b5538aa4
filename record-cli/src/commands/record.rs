//! Reading, storing and deleting one record.

use anyhow::Result;
use record_layer::ErrorKind;
use record_layer::dynamic::{Column, Query, Value};
use record_layer::schema::Shape;

use crate::exit::ExitStatus;
use crate::format::{ParseOptions, cell, json};
use crate::global_options::{Access, GlobalOptions, TypeName};
use crate::output::{Header, RowWriter};
use crate::terminal::Confirmation;

#[derive(clap::Args)]
pub struct Key {
    #[command(flatten)]
    name: TypeName,
    /// A value for each column of the key
    #[arg(required = true, allow_negative_numbers = true)]
    key: Vec<String>,
    #[command(flatten)]
    parse_options: ParseOptions,
}

#[derive(clap::Args)]
pub struct Put {
    #[command(flatten)]
    name: TypeName,
    /// The record as a JSON object, or - to read that from stdin
    json: String,
    /// Replace the record that has the same key, instead of failing
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    parse_options: ParseOptions,
}

/// Reads an argument as a value of `column`.
pub fn argument<'a>(
    column: &'a Column,
    text: &'a str,
    parse_options: &ParseOptions,
) -> Result<Value<'a>> {
    cell::parse(&column.shape, column.node, text, parse_options).map_err(|cause| {
        ExitStatus::InvalidInput.with_message(cause.context(format!("column `{}`", column.name)))
    })
}

/// Reads `texts` as values of the first `columns`. Unless `is_prefix`, each column needs one.
pub fn arguments<'a>(
    columns: &'a [Column],
    texts: &'a [String],
    is_prefix: bool,
    parse_options: &ParseOptions,
) -> Result<Vec<Value<'a>>> {
    if texts.len() > columns.len() || texts.len() < columns.len() && !is_prefix {
        let names: Vec<_> = columns.iter().map(|column| &column.name[..]).collect();
        let (names, given) = (names.join(", "), texts.len());
        return Err(ExitStatus::Usage
            .with_message(format!("the columns are ({names}), and the values given are {given}")));
    }
    columns.iter().zip(texts).map(|(column, text)| argument(column, text, parse_options)).collect()
}

impl Key {
    pub async fn get(self, globals: &GlobalOptions) -> Result<()> {
        let record_type = globals.record_type(&self.name, Access::Read).await?;
        let columns = record_type.key();
        let key = arguments(&columns, &self.key, false, &self.parse_options)?;
        let found = record_type.store().read(async |tx| record_type.get(tx, &key).await).await?;
        let found = found.ok_or_else(|| self.missing())?;
        let mut writer = RowWriter::stdout(globals.format, Header::of(&record_type))?;
        writer.record(&found)?;
        writer.finish()
    }

    pub async fn delete(self, globals: &GlobalOptions, confirmation: &Confirmation) -> Result<()> {
        let record_type = globals.record_type(&self.name, Access::Write).await?;
        let columns = record_type.key();
        let key = arguments(&columns, &self.key, false, &self.parse_options)?;
        confirmation
            .confirm(format_args!("delete {} and any records that it cascades to", self.label()))?;
        let query = key.into_iter().fold(record_type.all(), Query::eq);
        let deleted_count = record_type.store().bulk().delete_matches(&query).await?;
        if deleted_count > 0 { Ok(()) } else { Err(self.missing()) }
    }

    fn label(&self) -> String {
        format!("{} {}", self.name.record_type, self.key.join(", "))
    }

    fn missing(&self) -> anyhow::Error {
        ExitStatus::NotFound.with_message(format_args!("there is no {}", self.label()))
    }
}

impl Put {
    pub async fn run(self, globals: &GlobalOptions) -> Result<()> {
        let text =
            if self.json == "-" { std::io::read_to_string(std::io::stdin())? } else { self.json };
        let record_type = globals.record_type(&self.name, Access::Write).await?;
        let record = json::parse(record_type.shape(), Shape::ROOT, &text, &self.parse_options)
            .map_err(|cause| ExitStatus::InvalidInput.with_message(cause))?;
        let stored = record_type.store().write(async |tx| match self.replace {
            true => record_type.put(tx, &record).await,
            false => record_type.insert(tx, &record).await,
        });
        match stored.await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(ExitStatus::InvalidInput
                .with_message(format_args!("{error}; pass --replace to replace it"))),
            stored => Ok(stored?),
        }
    }
}
