//! Repairing the problems that a verification finds.

use super::check::load_valid_record;
use super::copy::{build_copy, has_index};
use super::report::Verification;
use super::verify;
use crate::context::WriteContext;
use crate::error::Result;
use crate::jobs::JobOptions;
use crate::keyspace::{Id, derive_key};
use crate::store::StoreContext;

pub(crate) async fn repair(
    store: &StoreContext,
    job_options: &JobOptions<'_>,
) -> Result<Verification> {
    let report = verify(store, job_options).await?;
    let mut corrupt_indexes = report.corrupt_indexes.clone();
    if !report.unreadable.is_empty() {
        for (table, key) in &report.unreadable {
            store.write(async |tx| quarantine_record(tx, *table, key).await).await?;
        }
        // The entries of those records cannot be computed, so another pass has to find them.
        corrupt_indexes = verify(store, job_options).await?.corrupt_indexes;
    }
    let mut outcome = Ok(());
    for id in corrupt_indexes {
        outcome = outcome.and(rebuild_index(store, id, job_options).await);
    }
    outcome.map(|()| report)
}

/// Takes a record that cannot be read out of its table, where it stops every scan and cannot be
/// replaced or deleted. Its bytes are kept until its type is dropped or migrated.
async fn quarantine_record(tx: &WriteContext, table: Id, key: &[u8]) -> Result<()> {
    if let Some(table) = tx.schema.tables.iter().find(|other| other.definition.id == table)
        && let Some(stored) = tx.raw().get(key).await?
        && load_valid_record(tx, table, key, &stored).await?.is_err()
    {
        table.definition.check_supported()?;
        // No key starts with a null, so this prefix holds no segment of a split record.
        let prefix = [&table.segments_prefix[..], &[0]].concat();
        tx.raw().set(&derive_key(&prefix, table.get_primary_key(key), 0), &stored)?;
        tx.raw().clear(key)?;
    }
    Ok(())
}

/// Replaces an index with a fresh copy. The original stays readable until the swap.
async fn rebuild_index(store: &StoreContext, id: Id, job_options: &JobOptions<'_>) -> Result<()> {
    // Another verifier may remove the copy before it is swapped in.
    while has_index(store, id).await? {
        let copy = build_copy(store, id, job_options).await?;
        let swap = store.update_catalog(|catalog, out| {
            catalog.promote_copy(copy, store.get_subspace(), out);
            Ok(())
        });
        swap.await?;
    }
    Ok(())
}
