//! Removing indexes, types, stores and jobs. Each name is checked before the user is asked.

use anyhow::Result;

use crate::exit::ExitStatus;
use crate::global_options::{Access, GlobalOptions, TypeName};
use crate::terminal::Confirmation;

pub async fn index(
    globals: &GlobalOptions,
    name: &TypeName,
    index: &str,
    confirmation: &Confirmation,
) -> Result<()> {
    let record_type = globals.record_type(name, Access::Write).await?;
    record_type.resolve_index(index)?;
    confirmation.confirm(format_args!("delete the index {}::{index}", record_type.name()))?;
    Ok(record_type.store().drop_index(record_type.name(), index).await?)
}

pub async fn record_type(
    globals: &GlobalOptions,
    name: &TypeName,
    confirmation: &Confirmation,
) -> Result<()> {
    let record_type = globals.record_type(name, Access::Write).await?;
    confirmation
        .confirm(format_args!("delete the type {} with all its records", record_type.name()))?;
    Ok(record_type.store().drop_type(record_type.name()).await?)
}

pub async fn store(globals: &GlobalOptions, name: &str, confirmation: &Confirmation) -> Result<()> {
    let store = globals.store(name, Access::Write).await?;
    confirmation.confirm(format_args!("delete the store {name:?} with all its records"))?;
    store.database().drop_store(name).await?;
    Ok(())
}

pub async fn job(
    globals: &GlobalOptions,
    store: &str,
    name: &str,
    confirmation: &Confirmation,
) -> Result<()> {
    let store = globals.store(store, Access::Write).await?;
    if store.job(name).status().await?.is_none() {
        let names: Vec<_> = store.jobs().await?.into_iter().map(|job| job.name).collect();
        return Err(ExitStatus::NotFound.with_message(match &names[..] {
            [] => format!("there is no job {name:?}, nor any other"),
            _ => format!("there is no job {name:?}; there are: {}", names.join(", ")),
        }));
    }
    confirmation
        .confirm(format_args!("forget the job {name:?}, so that its next run repeats its work"))?;
    store.job(name).forget().await?;
    Ok(())
}
