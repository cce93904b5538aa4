//! The options that all commands share, and opening what they name.

use std::path::{Path, PathBuf};

use anyhow::Result;
use record_layer::dynamic::RecordType;
use record_layer::{Database, EmbeddedOptions, ErrorKind, Store, kv};

use crate::exit::ExitStatus;
use crate::output::{Format, Header, RowWriter};

/// The maximum number of store names in a message.
const MAX_LISTED_STORES: usize = 20;

const SCAN_MEMORY: usize = 8 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Options of all commands")]
pub struct GlobalOptions {
    /// The directory of an embedded database
    #[arg(long, global = true, value_name = "PATH", conflicts_with = "cluster")]
    db: Option<PathBuf>,
    /// The cluster file of a FoundationDB cluster
    #[arg(long, global = true, value_name = "FILE")]
    cluster: Option<PathBuf>,
    /// [default: by a file's extension; else a table on a terminal, and JSON Lines in a pipe]
    #[arg(long, global = true)]
    pub format: Option<Format>,
    /// The memory budget of an embedded database, in MiB
    #[arg(long, global = true, value_name = "MIB", default_value_t = 256)]
    memory: u16,
}

/// What a command does to an embedded database.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Reading needs no lock, so it works while an application owns the database.
    Read,
    /// Reading each block once, which no cache helps.
    Scan,
    Write,
    Create,
}

/// A store and one of its record types.
#[derive(clap::Args)]
pub struct TypeName {
    /// The name of a store
    pub store: String,
    /// The stored name of a record type
    #[arg(value_name = "TYPE")]
    pub record_type: String,
}

impl GlobalOptions {
    pub fn memory_bytes(&self) -> usize {
        usize::from(self.memory.max(1)).saturating_mul(1 << 20)
    }

    /// The path of the database, for the commands that only an embedded one has.
    pub fn path(&self) -> Result<&Path> {
        self.db
            .as_deref()
            .ok_or_else(|| ExitStatus::Usage.with_message("this command needs --db PATH"))
    }

    pub async fn database(&self, access: Access) -> Result<Database> {
        self.open(self.db.as_deref(), self.cluster.as_deref(), access).await
    }

    pub async fn open(
        &self,
        db: Option<&Path>,
        cluster: Option<&Path>,
        access: Access,
    ) -> Result<Database> {
        let path = match (db, cluster) {
            (Some(path), None) => path,
            (None, Some(cluster)) => return connect(cluster).await,
            _ => {
                return Err(ExitStatus::Usage
                    .with_message("name one database, with --db PATH or --cluster FILE"));
            }
        };
        let max_memory_bytes = if access == Access::Scan { SCAN_MEMORY } else { usize::MAX };
        let options =
            EmbeddedOptions::default().memory_budget(self.memory_bytes().min(max_memory_bytes));
        if let Access::Read | Access::Scan = access {
            let raw = kv::Database::open_read_only_with(path, options).await;
            return Ok(Database::from_raw(raw.map_err(record_layer::Error::from)?));
        }
        match Database::open_with(path, options.create(access == Access::Create)).await {
            Err(error) if error.kind() == ErrorKind::Locked => Err(ExitStatus::Busy.with_message(format!(
                "a running program owns {}; stop it to write there (commands that only read work meanwhile)",
                path.display()
            ))),
            opened => Ok(opened?),
        }
    }

    pub async fn store(&self, name: &str, access: Access) -> Result<Store> {
        open_store(&self.database(access).await?, name).await
    }

    pub async fn record_type(&self, name: &TypeName, access: Access) -> Result<RecordType> {
        Ok(self.store(&name.store, access).await?.record_type(&name.record_type).await?)
    }

    /// A writer to stdout with these columns.
    pub fn create_row_writer<'a>(
        &self,
        columns: impl IntoIterator<Item = &'a str>,
    ) -> Result<RowWriter<'static>> {
        RowWriter::stdout(self.format, Header::new(columns))
    }
}

/// Opens a store that exists. The error for a wrong name lists right ones.
pub async fn open_store(db: &Database, name: &str) -> Result<Store> {
    match db.store(name).existing().open().await {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let stores = db.stores().await?;
            let shown = &stores[..stores.len().min(MAX_LISTED_STORES)];
            Err(ExitStatus::NotFound.with_message(match stores.len() - shown.len() {
                _ if stores.is_empty() => format!("{error}, nor any other"),
                0 => format!("{error}; there are: {}", shown.join(", ")),
                more => format!("{error}; there are: {} and {more} more", shown.join(", ")),
            }))
        }
        opened => Ok(opened?),
    }
}

/// The name given, or else those of all stores.
pub async fn store_names(db: &Database, name: Option<String>) -> Result<Vec<String>> {
    match name {
        Some(name) => Ok(vec![name]),
        None => Ok(db.stores().await?),
    }
}

#[cfg(feature = "fdb")]
async fn connect(cluster_file: &Path) -> Result<Database> {
    Ok(Database::connect(cluster_file).await?)
}

#[cfg(not(feature = "fdb"))]
async fn connect(_: &Path) -> Result<Database> {
    Err(ExitStatus::Usage
        .with_message("this build has no FoundationDB client; install it with `--features fdb`"))
}
