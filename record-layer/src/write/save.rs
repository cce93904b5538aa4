//! Inserting and replacing rows.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashSet;
use futures_util::FutureExt;
use futures_util::future::join;
use kv_core::{Atomic, Bytes, Mutations, Op};
use smallvec::SmallVec;

use crate::context::{WriteContext, WrittenKey};
use crate::error::{Error, Result, error};
use crate::index::update;
use crate::index::update::RecordChange;
use crate::metadata::row::Row;
use crate::metadata::table::Table;
use crate::storage::split;

/// What to do about a record that has the key of a new one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnConflict {
    Fail,
    Replace,
}

impl WriteContext {
    /// Stores `rows` in order. A key may come more than once.
    pub(crate) async fn save_all(
        &self,
        table: &Table,
        mut rows: &[Row],
        on_conflict: OnConflict,
    ) -> Result<()> {
        let mut keys = HashSet::with_capacity_and_hasher(rows.len(), Default::default());
        while !rows.is_empty() {
            let distinct = rows.iter().take_while(|row| keys.insert(&row.key[..])).count();
            let run;
            (run, rows) = rows.split_at(distinct);
            self.save(table, run, on_conflict).await?;
            keys = HashSet::default();
        }
        Ok(())
    }

    /// Stores `rows`, whose keys all differ, as one operation.
    pub(crate) async fn save(
        &self,
        table: &Table,
        rows: &[Row],
        on_conflict: OnConflict,
    ) -> Result<()> {
        rows.iter().try_for_each(|row| table.check_stamp(row))?;
        let keys: SmallVec<&[u8], 1> = rows.iter().map(|row| &row.key[..]).collect();
        let _write_lock = self.acquire_write_lock(table, &keys, rows).await;
        let is_loaded = AtomicBool::new(false);
        let load = self.load_old(table, &keys).inspect(|_| is_loaded.store(true, Relaxed));
        // Where reads take a round trip, those of the checks share it.
        let prefetch = async {
            if !is_loaded.load(Relaxed) {
                Box::pin(self.prefetch(table, &[], rows)).await;
            }
        };
        let old = join(load, prefetch).await.0?;
        if on_conflict == OnConflict::Fail
            && let Some(taken) = old.iter().position(Option::is_some)
        {
            return Err(error!(
                AlreadyExists for table,
                "{} already exists",
                table.describe(table.get_primary_key(keys[taken]))
            ));
        }
        if table.has_stamp_key() {
            Box::pin(self.raise_epoch(table, rows)).await?;
        }
        self.replace(table, rows, &old).await
    }

    /// Replaces the record at `key` with what `update` makes of its stored value, and returns whether
    /// it was there.
    pub(crate) async fn update<E: From<Error>>(
        &self,
        table: &Table,
        key: &[u8],
        update: impl FnOnce(&[u8]) -> Result<Row, E>,
    ) -> Result<bool, E> {
        let _write_lock = self.acquire_write_lock(table, &[key], &[]).await;
        let Some(old) = self.load_old(table, &[key]).await?.remove(0) else { return Ok(false) };
        let row = update(&old)?;
        if row.key != key {
            let (from, to) = (
                table.describe(table.get_primary_key(key)),
                table.describe(table.get_primary_key(&row.key)),
            );
            return Err(error!(
                InvalidInput for table,
                "an update cannot turn {from} into {to}: delete one and insert the other"
            )
            .into());
        }
        self.replace(table, &[row], &[Some(old)]).await?;
        Ok(true)
    }

    /// The stored values at `keys`, for an operation that holds the write lock.
    pub(super) async fn load_old(
        &self,
        table: &Table,
        keys: &[&[u8]],
    ) -> Result<SmallVec<Option<Bytes>, 1>> {
        Ok(match keys {
            [key] if let Some(value) = self.tracked_value(key) => [Some(value)].into(),
            [key] => [table.load(self.raw(), key).await?].into(),
            _ => Box::pin(table.load_many(self.raw(), keys)).await?.into(),
        })
    }

    /// Waits until no other operation of this transaction is writing. Reading ahead meanwhile lets
    /// many joined operations share their round trips.
    pub(super) async fn acquire_write_lock(
        &self,
        table: &Table,
        keys: &[&[u8]],
        rows: &[Row],
    ) -> tokio::sync::MutexGuard<'_, ()> {
        match self.state.write_lock.try_lock() {
            Ok(guard) => guard,
            Err(_) => {
                Box::pin(join(self.state.write_lock.lock(), self.prefetch(table, keys, rows)))
                    .await
                    .0
            }
        }
    }

    /// Reads `keys`, and what the checks of `rows` need, into the transaction's cache. Any error
    /// recurs in the reads that follow.
    async fn prefetch(&self, table: &Table, keys: &[&[u8]], rows: &[Row]) {
        let mut prefetch_keys = Vec::new();
        for row in rows {
            if let Ok(fields) = table.latest_fields(&row.key, &row.value) {
                _ = update::list_prefetch_keys(self, table, &row.key, &fields, &mut prefetch_keys);
            }
        }
        let keys: Vec<&[u8]> =
            keys.iter().copied().chain(prefetch_keys.iter().map(Vec::as_slice)).collect();
        _ = self.raw().snapshot().get_many(&keys).await;
    }

    /// Replaces the stored values `old` with `rows`. The caller holds the write lock.
    pub(super) async fn replace(
        &self,
        table: &Table,
        rows: &[Row],
        old: &[Option<Bytes>],
    ) -> Result<()> {
        let mut out = Mutations::with_capacity(
            rows.len() * 8,
            rows.iter().map(|row| row.value.len() + 256).sum(),
        );
        let changes = self.plan_replace(table, rows, old, &mut out).await?;
        self.apply(&out).map_err(|error| match rows {
            [row] => table.add_record_context(&row.key, error),
            _ => table.attach_names(error),
        })?;
        self.record_written_keys(table, &changes, false);
        Ok(())
    }

    pub(super) async fn plan_replace<'a>(
        &self,
        table: &Table,
        rows: &'a [Row],
        old: &'a [Option<Bytes>],
        out: &mut Mutations,
    ) -> Result<Vec<RecordChange<'a>>> {
        let mut changes = Vec::with_capacity(rows.len());
        for (row, stored) in rows.iter().zip(old) {
            let (key, stored) = (&row.key[..], stored.as_deref());
            let old = stored.map(|stored| table.latest_fields(key, stored)).transpose()?;
            let (value, new) = table
                .prepare_update(row, old.as_deref())
                .map_err(|error| table.add_record_context(key, error))?;
            split::set(
                key,
                (&table.segments_prefix, table.get_primary_key(key)),
                stored,
                &value,
                out,
            );
            changes.push(RecordChange { key, old, new: Some(new) });
        }
        self.plan_effects(table, &changes, out).await?;
        Ok(changes)
    }

    /// Plans all that follows from `changes` besides the rows themselves.
    pub(super) async fn plan_effects(
        &self,
        table: &Table,
        changes: &[RecordChange<'_>],
        out: &mut Mutations,
    ) -> Result<()> {
        table.check_writable()?;
        if table.definition.watched {
            out.push(
                Op::Atomic(Atomic::Add),
                &self.schema.store.subspace.get_change_counter_key(&table.definition.name),
                &1_u64.to_le_bytes(),
            );
        }
        update::update_indexes(self, table, changes, out).await
    }

    pub(super) fn record_written_keys(
        &self,
        table: &Table,
        changes: &[RecordChange<'_>],
        is_appended: bool,
    ) {
        if let Some(tracked) = &mut self.state.effects.lock().tracked
            && tracked.table == (self.schema.store.subspace.store, table.definition.id)
        {
            for RecordChange { key, old, .. } in changes {
                if tracked.own == *key {
                    tracked.own_value = None;
                } else {
                    let (key, is_new) = (key.to_vec(), old.is_none());
                    tracked.written.push(WrittenKey { key, is_new, is_appended });
                }
            }
        }
    }
}
