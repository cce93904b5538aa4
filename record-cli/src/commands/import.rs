//! Storing the records of a file, which is read once to check it and again to load it.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use record_layer::dynamic::{Objection, RecordType};

use crate::exit::ExitStatus;
use crate::global_options::{Access, GlobalOptions, TypeName};
use crate::input::{self, RowReader};
use crate::output::Format;
use crate::terminal::{self, format_count};

/// The maximum number of problems that are printed.
const MAX_PRINTED_PROBLEMS: usize = 20;

#[derive(clap::Args)]
pub struct Import {
    #[command(flatten)]
    name: TypeName,
    /// The file to read, or - for stdin
    file: PathBuf,
    /// Replace stored records that have the same keys, instead of failing
    #[arg(long)]
    replace: bool,
    /// Only check the file; this works while an application owns the database
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    options: input::Options,
}

/// An import that has its file and its type.
struct Importer<'a> {
    request: &'a Import,
    record_type: RecordType,
    file: File,
    format: Option<Format>,
}

impl Import {
    pub async fn run(self, globals: &GlobalOptions) -> Result<()> {
        // The pipe comes first: its writer may be an export from the same database.
        let file = input::open(&self.file).with_context(|| self.file.display().to_string())?;
        let access = if self.dry_run { Access::Read } else { Access::Write };
        let record_type = globals.record_type(&self.name, access).await?;
        let format = globals.format.or(Format::of(&self.file));
        let importer = Importer { request: &self, record_type, file, format };
        let count = importer.check(globals.memory_bytes() / 2).await?;
        if self.dry_run {
            terminal::print_status(format_args!(
                "{} can be imported",
                format_count(count, "record")
            ));
            return Ok(());
        }
        let count = importer.load(count).await?;
        importer.record_type.store().database().close().await?;
        terminal::print_status(format_args!("imported {}", format_count(count, "record")));
        Ok(())
    }
}

impl Importer<'_> {
    fn rows<'a>(
        &'a self,
        file: impl std::io::Read + std::io::Seek + Send + 'a,
    ) -> Result<Box<dyn RowReader + 'a>> {
        input::create_row_reader(file, self.format, self.record_type.shape(), &self.request.options)
    }

    /// Counts the records, or prints what is wrong with them and fails.
    async fn check(&self, memory: usize) -> Result<u64> {
        let bar = terminal::create_progress_bar("checking", Some(self.file.metadata()?.len()));
        let mut rows = self.rows(bar.wrap_read(&self.file))?;
        bar.suspend(|| {
            rows.warnings()
                .into_iter()
                .for_each(|warning| terminal::print_status(format!("note: {warning}")))
        });
        let unit = rows.get_position_unit();
        let mut check = self.record_type.check_load(self.request.replace, memory).await?;
        let (mut count, mut unreadable, mut problems) = (0, 0, Vec::new());
        while let Some((line, record)) = rows.next()? {
            match record.and_then(|record| Ok(self.record_type.encode(&record)?)) {
                Ok(record) => check.add(line, &record).await?,
                Err(cause) => {
                    unreadable += 1;
                    problems.extend(
                        (problems.len() < MAX_PRINTED_PROBLEMS)
                            .then(|| (line, format!("{cause:#}"))),
                    );
                }
            }
            count += 1;
        }
        let checked = check.finish().await?;
        bar.finish_and_clear();
        let total = unreadable + checked.objection_count;
        if total == 0 {
            return Ok(count);
        }
        problems.extend(
            checked
                .objections
                .iter()
                .map(|objection| (objection.number, describe_objection(objection, unit))),
        );
        problems.sort();
        for (line, problem) in problems.iter().take(MAX_PRINTED_PROBLEMS) {
            terminal::print_status(format_args!("{unit} {line}: {problem}"));
        }
        let hint = match checked.objections.iter().any(|objection| objection.is_stored) {
            true => "; pass --replace to replace stored records",
            false => "",
        };
        Err(ExitStatus::InvalidInput.with_message(format!(
            "found {}, and wrote nothing{hint}",
            format_count(total, "problem")
        )))
    }

    async fn load(&self, total: u64) -> Result<u64> {
        let (record_type, mut rows) = (&self.record_type, self.rows(&self.file)?);
        let unit = rows.get_position_unit();
        let mut next = || -> Result<_> {
            let Some((line, record)) = rows.next()? else { return Ok(None) };
            let record =
                record.with_context(|| format!("{unit} {line} changed after it was checked"))?;
            Ok(Some(record_type.encode(&record)?))
        };
        let records =
            std::iter::from_fn(|| next().map_err(record_layer::Error::custom).transpose());
        let bulk = record_type.store().bulk().on_progress(terminal::create_progress_callback(
            terminal::create_progress_bar("importing", Some(total)),
        ));
        let loaded = bulk.load_encoded(record_type, records).await;
        loaded.context("the import is incomplete; fix the cause and run it again with --replace")
    }
}

fn describe_objection(Objection { columns, reason, other, .. }: &Objection, unit: &str) -> String {
    let other = other.map(|line| format!(" (see {unit} {line})")).unwrap_or_default();
    format!("column `{}`: {reason}{other}", columns.join("`, `"))
}
