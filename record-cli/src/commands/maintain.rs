//! Maintenance of a database: verification, repair, backup and compaction.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use record_layer::{Database, Store, Verification};

use crate::exit::ExitStatus;
use crate::global_options::{self, Access, GlobalOptions};
use crate::terminal::{self, format_count};

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Destination {
    /// The directory of an embedded database, which is created
    #[arg(long, value_name = "PATH")]
    to_db: Option<PathBuf>,
    /// The cluster file of a FoundationDB cluster
    #[arg(long, value_name = "FILE")]
    to_cluster: Option<PathBuf>,
}

pub async fn verify(globals: &GlobalOptions, only: Option<String>) -> Result<()> {
    let problems = check_stores(globals, Access::Read, only, async |store| {
        let found = store
            .bulk()
            .on_progress(create_store_progress_callback("verifying", store))
            .verify()
            .await?;
        Ok((found.problem_count, found))
    });
    fail_if_corrupt(problems.await?, "`records repair` rebuilds the indexes that are wrong")
}

pub async fn repair(globals: &GlobalOptions, only: Option<String>) -> Result<()> {
    let problems = check_stores(globals, Access::Write, only, async |store| {
        let found = store
            .bulk()
            .on_progress(create_store_progress_callback("repairing", store))
            .repair()
            .await?;
        if found.is_clean() {
            return Ok((0, found));
        }
        let left = store
            .bulk()
            .on_progress(create_store_progress_callback("verifying", store))
            .verify()
            .await?;
        Ok((left.problem_count, found))
    });
    fail_if_corrupt(
        problems.await?,
        "put or delete the records that `verify` names, or restore a backup",
    )
}

fn create_store_progress_callback(
    task: &str,
    store: &Store,
) -> impl Fn(record_layer::Progress<'_>) + Send + Sync + use<> {
    terminal::create_progress_callback(terminal::create_progress_bar(
        &format!("{task} {}", store.name()),
        None,
    ))
}

/// Lists what `check` finds in each store, and adds up the problems that it says remain.
async fn check_stores(
    globals: &GlobalOptions,
    access: Access,
    only: Option<String>,
    check: impl AsyncFn(&Store) -> Result<(u64, Verification)>,
) -> Result<u64> {
    let db = globals.database(access).await?;
    let (mut problems, mut remaining) = (Vec::new(), 0);
    for name in global_options::store_names(&db, only).await? {
        let (left, found) = check(&global_options::open_store(&db, &name).await?).await?;
        let (records, count) =
            (format_count(found.records, "record"), format_count(found.problem_count, "problem"));
        terminal::print_status(format_args!(
            "{name}: checked {records} and their indexes, and found {count}"
        ));
        remaining += left;
        problems.extend(found.problems.into_iter().map(|problem| (name.clone(), problem)));
    }
    if problems.is_empty() {
        return Ok(remaining);
    }
    let mut writer = globals.create_row_writer(["store", "type", "index", "problem"])?;
    let listed = problems.into_iter().try_for_each(|(store, problem)| {
        writer.row([
            store.into(),
            problem.record_type.into(),
            problem.index.into(),
            problem.description.into(),
        ])
    });
    // A closed pipe must not turn corruption into success.
    listed
        .and_then(|()| writer.finish())
        .map(|()| remaining)
        .or_else(|error| if remaining > 0 { Ok(remaining) } else { Err(error) })
}

fn fail_if_corrupt(problems: u64, advice: &str) -> Result<()> {
    match problems {
        0 => Ok(()),
        _ => Err(ExitStatus::Corrupt.with_message(format!(
            "the database has {}; {advice}",
            format_count(problems, "problem")
        ))),
    }
}

pub async fn backup(globals: &GlobalOptions, destination: &Path) -> Result<()> {
    globals.path()?;
    let db = globals.database(Access::Read).await?;
    let _spinner = terminal::create_spinner("backing up");
    Ok(db.backup(destination).await?)
}

pub async fn restore(globals: &GlobalOptions, backup: &Path) -> Result<()> {
    let _spinner = terminal::create_spinner("restoring");
    Ok(Database::restore(backup, globals.path()?).await?)
}

pub async fn copy(globals: &GlobalOptions, to: &Destination) -> Result<()> {
    let source = globals.database(Access::Read).await?;
    let destination = globals.open(to.to_db.as_deref(), to.to_cluster.as_deref(), Access::Create);
    let destination = destination.await.context("the destination")?;
    let progress =
        terminal::create_progress_callback(terminal::create_progress_bar("copying", None));
    let keys = source.copy_to(&destination).on_progress(progress).run().await?;
    destination.close().await?;
    terminal::print_status(format_args!("copied {}", format_count(keys, "key")));
    Ok(())
}

pub async fn compact(globals: &GlobalOptions) -> Result<()> {
    globals.path()?;
    let db = globals.database(Access::Write).await?;
    let _spinner = terminal::create_spinner("compacting");
    db.compact().await?;
    Ok(db.close().await?)
}
