//! Generated keys. A process reserves them in blocks, so that using one touches no shared key.

use std::ops::Range;

use foldhash::HashMap;

use super::StoreContext;
use crate::context::WriteContext;
use crate::error::{Result, error, report_corruption};
use crate::expression::predicate::TableRef;
use crate::keyspace;
use crate::keyspace::Id;
use crate::metadata::table::Table;
use crate::types::value::Value;

/// Blocks double up to this size, so a short-lived handle wastes few keys and a busy one few commits.
const MAX_BLOCK_SIZE: u64 = 16_384;

/// For each table, the unused keys of its last block and that block's size. A type that is dropped
/// and made again is another table, and counts from 1 again.
#[derive(Default)]
pub(super) struct ReservedKeys(tokio::sync::Mutex<HashMap<Id, (Range<u64>, u64)>>);

impl StoreContext {
    /// The next reserved key of `table` for whose encoding `is_stored` returns `false`, as `convert`
    /// makes it the application's type.
    pub(crate) async fn generate_key<K, F: Future<Output = Result<bool>>>(
        &self,
        table: TableRef,
        convert: fn(u64) -> Option<K>,
        is_stored: impl Fn(Vec<u8>) -> F,
    ) -> Result<K> {
        loop {
            let schema = self.get_cached_schema();
            let stored = schema.resolve_table(table)?;
            let report_overflow =
                || error!(Overflow for stored, "{stored} has run out of keys; widen its key");
            let number = self
                .take_reserved_key(table, stored.definition.id)
                .await?
                .ok_or_else(report_overflow)?;
            let mut key = stored.prefix.clone();
            stored.key[0].codec.pack(Some(number.into()), &mut key);
            if !is_stored(key).await? {
                return convert(number).ok_or_else(report_overflow);
            }
            // Explicit keys overlap the block. The next block starts above all that are committed.
            if let Some((unused, _)) =
                self.shared.keys.0.lock().await.get_mut(&stored.definition.id)
            {
                *unused = 0..0;
            }
        }
    }

    /// The next reserved key of the table `id`, or `None` on overflow. Reserves a new block if needed.
    async fn take_reserved_key(&self, table: TableRef, id: Id) -> Result<Option<u64>> {
        let mut reserved = self.shared.keys.0.lock().await;
        let (unused, size) = reserved.entry(id).or_default();
        if unused.is_empty() {
            let next = (*size * 2).clamp(1, MAX_BLOCK_SIZE);
            let block = self
                .write(async move |tx| {
                    reserve_block(tx, tx.schema.resolve_table(table)?, next).await
                })
                .await?;
            (*unused, *size) = (block, next);
        }
        Ok(unused.next())
    }
}

async fn reserve_block(tx: &WriteContext, table: &Table, size: u64) -> Result<Range<u64>> {
    let counter = tx.schema.store.subspace.get_sequence_key(&table.definition.name);
    let highest = tx
        .raw()
        .snapshot()
        .range(&table.prefix, &keyspace::get_range_end(&table.prefix))
        .reverse()
        .limit(1)
        .fetch();
    let (counted, highest) =
        futures_util::future::try_join(tx.raw().get(&counter), highest).await?;
    let counted = counted.map_or(Ok(1), |counted| {
        counted[..].try_into().map(u64::from_le_bytes).map_err(report_corruption)
    })?;
    let highest = highest
        .last()
        .map(|(key, _)| table.key[0].codec.unpack(&mut table.get_primary_key(key)))
        .transpose()?;
    let start = match highest.flatten() {
        Some(Value::Integer(key)) => {
            key.saturating_add(1).clamp(counted.into(), u64::MAX.into()) as u64
        }
        Some(_) => u64::MAX,
        None => counted,
    };
    let end = start.saturating_add(size);
    tx.raw().set(&counter, &end.to_le_bytes())?;
    Ok(start..end)
}
