//! The commands. Their doc comments are the text of `--help`.

mod drop;
mod export;
mod import;
mod inspect;
mod maintain;
mod query;
mod record;
mod sql;

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::CommandFactory;

use crate::global_options::{GlobalOptions, TypeName};
use crate::terminal::Confirmation;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the stores
    Stores,
    /// Show the fields, keys and indexes of a store's types
    Schema {
        /// The name of a store
        store: String,
        /// Only this type
        #[arg(value_name = "TYPE")]
        record_type: Option<String>,
    },
    /// Count the rows and bytes of each type and index
    Stats {
        /// Only this store
        store: Option<String>,
    },
    /// List jobs, index builds and migrations, with their progress and failures
    Jobs {
        /// Only this store
        store: Option<String>,
    },
    /// Show the record that has a key
    Get(record::Key),
    /// List records by key or by an index, or the totals of an index
    Query(query::Query),
    /// Run a SELECT statement on one type, or explain its plan
    Sql(sql::Sql),
    /// Find records by the words in a text index
    Search(query::Search),
    /// Store one record, given as JSON
    Put(record::Put),
    /// Delete the record that has a key
    Delete {
        #[command(flatten)]
        key: record::Key,
        #[command(flatten)]
        confirmation: Confirmation,
    },
    /// Write all records of a type as JSON Lines or CSV
    Export(export::Export),
    /// Check a whole file of JSON Lines or CSV, and then store its records
    Import(import::Import),
    /// Check indexes against records, and back
    Verify {
        /// Only this store
        store: Option<String>,
    },
    /// Verify, and rebuild each index that is wrong
    Repair {
        /// Only this store
        store: Option<String>,
    },
    /// Write an embedded database, as it is now, to a new directory
    Backup {
        /// Where the backup goes
        destination: PathBuf,
    },
    /// Check a backup, and make a new database of it at --db
    Restore {
        /// The directory that `backup` wrote
        backup: PathBuf,
    },
    /// Copy the whole database to an empty one on either engine, or resume that
    Copy(maintain::Destination),
    /// Give the space of deleted records back to the file system
    Compact,
    /// Delete an index
    DropIndex {
        #[command(flatten)]
        name: TypeName,
        /// The name of the index, such as by_age
        index: String,
        #[command(flatten)]
        confirmation: Confirmation,
    },
    /// Delete a type with its records and indexes
    DropType {
        #[command(flatten)]
        name: TypeName,
        #[command(flatten)]
        confirmation: Confirmation,
    },
    /// Delete a store with all that is in it
    DropStore {
        /// The name of a store
        store: String,
        #[command(flatten)]
        confirmation: Confirmation,
    },
    /// Forget a job's progress, so that it starts over when it is next run
    ForgetJob {
        /// The name of a store
        store: String,
        /// The name of the job
        job: String,
        #[command(flatten)]
        confirmation: Confirmation,
    },
    /// Print a script that completes commands and options in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub async fn run(self, globals: &GlobalOptions) -> Result<()> {
        match self {
            Self::Stores => inspect::stores(globals).await,
            Self::Schema { store, record_type } => {
                inspect::schema(globals, &store, record_type).await
            }
            Self::Stats { store } => inspect::stats(globals, store).await,
            Self::Jobs { store } => inspect::jobs(globals, store).await,
            Self::Get(key) => key.get(globals).await,
            Self::Query(query) => query.run(globals).await,
            Self::Sql(sql) => sql.run(globals).await,
            Self::Search(search) => search.run(globals).await,
            Self::Put(put) => put.run(globals).await,
            Self::Delete { key, confirmation } => key.delete(globals, &confirmation).await,
            Self::Export(export) => export.run(globals).await,
            Self::Import(import) => import.run(globals).await,
            Self::Verify { store } => maintain::verify(globals, store).await,
            Self::Repair { store } => maintain::repair(globals, store).await,
            Self::Backup { destination } => maintain::backup(globals, &destination).await,
            Self::Restore { backup } => maintain::restore(globals, &backup).await,
            Self::Copy(destination) => maintain::copy(globals, &destination).await,
            Self::Compact => maintain::compact(globals).await,
            Self::DropIndex { name, index, confirmation } => {
                drop::index(globals, &name, &index, &confirmation).await
            }
            Self::DropType { name, confirmation } => {
                drop::record_type(globals, &name, &confirmation).await
            }
            Self::DropStore { store, confirmation } => {
                drop::store(globals, &store, &confirmation).await
            }
            Self::ForgetJob { store, job, confirmation } => {
                drop::job(globals, &store, &job, &confirmation).await
            }
            Self::Completions { shell } => {
                // Through a buffer, because the generator panics on a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(
                    shell,
                    &mut crate::Arguments::command(),
                    "records",
                    &mut script,
                );
                Ok(std::io::stdout().write_all(&script)?)
            }
        }
    }
}
