//! The names of a database's stores, each of which leads to an id.

use foundationdb_tuple::unpack;
use kv_core::Mutations;

use crate::error::{Result, error, report_corruption};
use crate::keyspace::StoreSubspace;
use crate::storage::batch_reader::BatchReader;
use crate::storage::range_scan::RangeScan;
use crate::{keyspace, limits};

pub(crate) async fn find(tx: &kv_core::ReadTx, name: &str) -> Result<Option<StoreSubspace>> {
    if name.len() > limits::NAME_BYTES {
        return Err(error!(
            TooLarge,
            "the store name has {} bytes, and can have at most {} bytes",
            name.len(),
            limits::NAME_BYTES
        ));
    }
    let mut values = tx
        .get_many(&[
            &StoreSubspace::get_directory_key(name),
            &StoreSubspace::get_copy_in_progress_key(),
        ])
        .await?;
    check_copy_complete(values.pop().flatten())?;
    values.pop().flatten().map(|id| decode_subspace(&id)).transpose()
}

fn decode_subspace(id: &[u8]) -> Result<StoreSubspace> {
    Ok(StoreSubspace { store: unpack(id).map_err(report_corruption)? })
}

/// Rejects a database that has a value at [`StoreSubspace::get_copy_in_progress_key`].
pub(crate) fn check_copy_complete(in_progress_marker: Option<kv_core::Bytes>) -> Result<()> {
    in_progress_marker.map_or(Ok(()), |_| {
        Err(error!(Locked, "a copy to this database has not finished; run it again"))
    })
}

/// Gives `name` an id that no store has.
///
/// Ids are drawn at random, so that creating stores has no key to contend for. The smallest range
/// with room is used, because the id starts every key.
pub(crate) async fn create(
    tx: &kv_core::WriteTx,
    env: &kv_core::Env,
    name: &str,
    out: &mut Mutations,
) -> Result<StoreSubspace> {
    for bits in [8, 16, 16, 24, 24, 32].into_iter().chain(std::iter::repeat(63)) {
        let subspace = StoreSubspace { store: (env.random() >> (64 - bits)).max(1) };
        if tx.get(&subspace.get_catalog_key()).await?.is_none() {
            out.push(
                kv_core::Op::Set,
                &StoreSubspace::get_directory_key(name),
                &foundationdb_tuple::pack(&subspace.store),
            );
            return Ok(subspace);
        }
    }
    unreachable!("the widths never end")
}

/// The first `max_count` stores, by name.
pub(crate) async fn list(
    db: &kv_core::Database,
    max_count: usize,
) -> Result<Vec<(String, StoreSubspace)>> {
    let (prefix, reader) =
        (StoreSubspace::get_directory_prefix(), BatchReader::without_snapshot(db));
    let mut scan = RangeScan::over_prefix(&reader, &prefix).with_max_batch_size(max_count);
    let mut stores = Vec::new();
    while stores.len() < max_count
        && let Some(batch) = scan.read_next().await?
    {
        for (key, id) in batch.rows.iter().take(max_count - stores.len()) {
            let name = unpack(&key[prefix.len()..]).map_err(report_corruption)?;
            stores.push((name, decode_subspace(id)?));
        }
    }
    Ok(stores)
}

pub(crate) async fn remove(db: &kv_core::Database, name: &str) -> Result<bool> {
    db.retry_write(|tx| async move {
        let Some(subspace) = find(&tx, name).await? else { return Ok(false) };
        tx.clear(&StoreSubspace::get_directory_key(name))?;
        tx.clear_range(&subspace.get_prefix(), &keyspace::get_range_end(&subspace.get_prefix()))?;
        tx.bump_metadata_version()?;
        Ok(true)
    })
    .await
}
