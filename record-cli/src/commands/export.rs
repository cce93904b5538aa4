//! Writing all records of a type.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use record_layer::dynamic::{Query, RecordType};
use tempfile::NamedTempFile;

use crate::exit::ExitStatus;
use crate::global_options::{Access, GlobalOptions, TypeName};
use crate::output::{Format, Header, RowWriter};
use crate::terminal::{self, Confirmation, format_count};

#[derive(clap::Args)]
pub struct Export {
    #[command(flatten)]
    name: TypeName,
    /// The file to write, which appears only once it is complete [default: stdout]
    file: Option<PathBuf>,
    #[command(flatten)]
    confirmation: Confirmation,
}

impl Export {
    pub async fn run(self, globals: &GlobalOptions) -> Result<()> {
        let record_type = globals.record_type(&self.name, Access::Scan).await?;
        let Some(path) = self.file.as_deref().filter(|&path| path != "-") else {
            let format = globals.format.unwrap_or(Format::Jsonl);
            let writer = RowWriter::stdout(Some(format), Header::of(&record_type))?;
            return export(&record_type, writer, !std::io::stdout().is_terminal()).await.map(drop);
        };
        let written = self.write_file(globals, &record_type, path).await;
        let count = written.with_context(|| path.display().to_string())?;
        terminal::print_status(format_args!("exported {}", format_count(count, "record")));
        Ok(())
    }

    async fn write_file(
        &self,
        globals: &GlobalOptions,
        record_type: &RecordType,
        path: &Path,
    ) -> Result<u64> {
        let format = globals.format.or(Format::of(path));
        let format = format.ok_or_else(|| {
            ExitStatus::Usage.with_message("end the name with .csv or .jsonl, or pass --format")
        })?;
        let is_tabbed = path.extension().is_some_and(|extension| {
            ["tsv", "tab"].iter().any(|tabbed| extension.eq_ignore_ascii_case(tabbed))
        });
        let path = match path.canonicalize() {
            Ok(existing) if existing.is_file() => {
                self.confirmation.confirm("replace the file")?;
                existing
            }
            Ok(_) => {
                return Err(ExitStatus::Usage
                    .with_message("the path is not a regular file; redirect stdout instead"));
            }
            Err(_) => std::path::absolute(path)?,
        };
        let file = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        let delimiter = if is_tabbed { b'\t' } else { b',' };
        let writer = RowWriter::new(format, delimiter, Header::of(record_type), file.as_file())?;
        let count = export(record_type, writer, true).await?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        Ok(count)
    }
}

async fn export(
    record_type: &RecordType,
    mut writer: RowWriter<'_>,
    show_progress: bool,
) -> Result<u64> {
    let bar = if show_progress {
        terminal::create_progress_bar("exporting", None)
    } else {
        ProgressBar::hidden()
    };
    write_all(record_type.all(), &mut writer, |records| bar.inc(records)).await?;
    writer.finish()?;
    Ok(bar.position())
}

/// Lists all that `query` yields, and calls `advance` with the size of each batch.
pub async fn write_all(
    query: Query,
    writer: &mut RowWriter<'_>,
    advance: impl Fn(u64),
) -> Result<()> {
    let mut scan = query.scan().await?;
    while let Some(chunk) = scan.next().await? {
        chunk.records().try_for_each(|record| writer.record(&record?))?;
        advance(chunk.records().len() as u64);
    }
    Ok(())
}
