//! A transaction that writes records.

use std::ops::Deref;

use super::bulk::Loadable;
use super::read_tx::ReadTx;
use super::store::Store;
use super::typed::index_query::Query;
use super::typed::record::Record;
use super::typed::typed_query::IntoQuery;
use crate::context::{ReadContext, WriteContext};
use crate::error::{Error, Result};
use crate::field::key::{Arg, IntegerKey};
use crate::query_core::outline::QueryOutline;
use crate::types::stamp::Stamp;
use crate::write::append::Appended;
use crate::write::batch::RowSet;
use crate::write::save::OnConflict;

/// A transaction that reads and writes. It is usable as a [`ReadTx`], which sees its own writes.
#[derive(Clone)]
pub struct WriteTx {
    read: ReadTx,
    pub(super) context: WriteContext,
}

impl WriteTx {
    #[inline]
    pub(super) fn new(store: &Store, context: WriteContext) -> Self {
        Self { read: ReadTx::new(store, ReadContext::clone(&context)), context }
    }

    /// The same transaction on raw keys. Those that start with `0xFC` or `0xFD` are the library's.
    #[inline]
    pub fn raw(&self) -> &kv_core::WriteTx {
        self.context.raw()
    }

    /// The same transaction on another store of the same database. Both commit together.
    pub async fn on(&self, store: &Store) -> Result<WriteTx> {
        self.check_same_database(store)?;
        store.context().check_visible(self.raw(), true).await?;
        Ok(Self::new(
            store,
            store.context().start_write(self.raw().clone(), self.context.state.clone()).await?,
        ))
    }

    /// Stores a new record. If its key is taken, fails with `AlreadyExists`.
    pub async fn insert<T: Record>(&self, record: &T) -> Result<()> {
        let table = self.context.schema.table::<T>()?;
        self.context.save(table, &[table.row(|out| record.encode(out))?], OnConflict::Fail).await
    }

    /// Stores a record, and replaces any that has its key.
    pub async fn put<T: Record>(&self, record: &T) -> Result<()> {
        let table = self.context.schema.table::<T>()?;
        self.context.save(table, &[table.row(|out| record.encode(out))?], OnConflict::Replace).await
    }

    /// Stores new records as one operation. See [`put_many`](Self::put_many).
    ///
    /// If a key is taken, or repeats among `records`, fails with `AlreadyExists` and stores none.
    pub fn insert_many<T: Record>(
        &self,
        records: impl IntoIterator<Item: Loadable<T>>,
    ) -> impl Future<Output = Result<()>> + Send {
        let rows = self.encode_rows(records, OnConflict::Fail);
        async move { self.context.save_set(rows?).await }
    }

    /// Stores records as one operation, whose reads share a round trip. If it fails, it stores none.
    ///
    /// Constraints are checked on the final state, so records can swap unique values and reference
    /// each other in any order. Of records with the same key, the last is stored. For more than a
    /// transaction holds, use [`Store::load`].
    pub fn put_many<T: Record>(
        &self,
        records: impl IntoIterator<Item: Loadable<T>>,
    ) -> impl Future<Output = Result<()>> + Send {
        let rows = self.encode_rows(records, OnConflict::Replace);
        async move { self.context.save_set(rows?).await }
    }

    fn encode_rows<T: Record>(
        &self,
        records: impl IntoIterator<Item: Loadable<T>>,
        on_conflict: OnConflict,
    ) -> Result<RowSet<'_>> {
        let table = self.context.schema.table::<T>()?;
        let rows = records.into_iter().map(|item| table.row(|out| item.record().encode(out)));
        RowSet::collect(table, rows, on_conflict)
    }

    /// Changes the record at `key`, and returns whether it was there. Changing its key is an error.
    pub async fn update<T: Record>(
        &self,
        key: impl Arg<T::Key>,
        change: impl FnOnce(&mut T),
    ) -> Result<bool> {
        let (table, key) = self.context.schema.locate::<T>(key)?;
        let update = |old: &[u8]| {
            let mut record: T = table.decode(&key, old)?;
            change(&mut record);
            table.row(move |out| record.encode(out))
        };
        self.context.update(table, &key, update).await
    }

    /// Like [`update`](Self::update), with a `change` that can fail, which leaves the record as it
    /// was. Returns the new record, or `None` if there is none at `key`.
    pub async fn try_update<T: Record, E: From<Error>>(
        &self,
        key: impl Arg<T::Key>,
        change: impl FnOnce(&mut T) -> Result<(), E>,
    ) -> Result<Option<T>, E> {
        let (table, key) = self.context.schema.locate::<T>(key)?;
        let mut updated = None;
        let update = |old: &[u8]| -> Result<_, E> {
            let record = updated.insert(table.decode::<T>(&key, old)?);
            change(record)?;
            Ok(table.row(|out| record.encode(out))?)
        };
        self.context.update(table, &key, update).await?;
        Ok(updated)
    }

    /// Deletes the record at `key`, and returns whether it was there.
    ///
    /// Fails with `TooLarge` if its cascade does not fit in the transaction or exceeds
    /// [`CASCADE_BYTES`](crate::limits::CASCADE_BYTES). `Store::delete_all` has neither limit.
    pub async fn delete<T: Record>(&self, key: impl Arg<T::Key>) -> Result<bool> {
        let (table, key) = self.context.schema.locate::<T>(key)?;
        self.context.delete_key(table, &key).await
    }

    /// Deletes all that `query` yields as one operation, and returns how many, not counting cascades.
    ///
    /// If it fails, it deletes none. For more than a transaction holds, use [`Store::delete_all`].
    pub fn delete_all<'q, T: Record>(
        &self,
        query: impl IntoQuery<'q, Record = T, Item = T>,
    ) -> impl Future<Output = Result<u64>> + Send {
        let query = query.into_typed().into_logical();
        async move { self.context.remove_matches(&query).await }
    }

    /// Inserts a record whose last key field is a [`Stamp`], which the commit fills in.
    ///
    /// Appenders never conflict on the key, and a reader that asks for the keys after the last one
    /// it saw misses nothing. The record, its index entries and its share of totals are invisible
    /// to this transaction. Return the handle from the closure and await it outside: it has no
    /// value before the commit.
    pub async fn append<T: Record<Key: EndsInStamp>>(&self, record: &T) -> Result<Appended> {
        let table = self.context.schema.table::<T>()?;
        self.context.append_row(table, table.row(|out| record.encode(out))?).await
    }

    /// Picks a record that matches `query`, and conflicts on that record alone.
    ///
    /// Delete it, or change it so that it no longer matches, in this transaction. It is the first
    /// match that no other transaction of this process is claiming, or one near the front if
    /// workers of other processes have been colliding. `None` means that every match is taken; an
    /// earlier [`Store::watch`] then fires when one of them is released.
    pub fn claim<'q, T: Record>(
        &self,
        query: impl IntoQuery<'q, Record = T, Item = T>,
    ) -> impl Future<Output = Result<Option<T>>> + Send {
        let query = query.into_typed().into_logical();
        async move {
            let claimed = self.context.claim(&query).await?;
            claimed
                .map(|(key, value)| self.context.schema.table::<T>()?.decode(&key, &value))
                .transpose()
        }
    }

    /// A key that no other call returns. See [`Store::next_key`](crate::Store::next_key).
    pub async fn next_key<T: Record<Key: IntegerKey>>(&self) -> Result<T::Key> {
        // The `put` that follows reads the same key, so this read adds no round trip to it.
        let is_stored = |key: Vec<u8>| async move { Ok(self.raw().get(&key).await?.is_some()) };
        self.read.store.generate_key::<T, _>(is_stored).await
    }

    /// Makes this transaction conflict with writers of the record at `key`, as if it had read it.
    pub fn add_read_conflict<T: Record>(&self, key: impl Arg<T::Key>) -> Result<()> {
        self.context.add_key_read_conflict(&self.context.schema.locate::<T>(key)?.1)
    }

    /// Makes readers of the record at `key` conflict with this transaction, as if it had written it.
    pub fn add_write_conflict<T: Record>(&self, key: impl Arg<T::Key>) -> Result<()> {
        self.context.add_key_write_conflict(&self.context.schema.locate::<T>(key)?.1)
    }

    /// Makes this transaction conflict with those that add a record to the bounds of `query` or
    /// take one out, as if it had counted them. Filters and limits do not narrow that.
    pub fn add_query_conflict<T: Record, C, I>(&self, query: Query<'_, T, C, I>) -> Result<()> {
        let ranges = QueryOutline::new(&self.context.schema, &query.typed.logical)?.list_ranges();
        ranges.iter().try_for_each(|(begin, end)| Ok(self.raw().add_read_conflict(begin, end)?))
    }
}

impl Deref for WriteTx {
    type Target = ReadTx;

    #[inline]
    fn deref(&self) -> &ReadTx {
        &self.read
    }
}

/// A key whose last field is a [`Stamp`].
#[diagnostic::on_unimplemented(
    message = "a record with the key `{Self}` cannot be appended",
    note = "make its last `#[key]` field a `Stamp`"
)]
pub trait EndsInStamp {}

impl EndsInStamp for Stamp {}
impl<A> EndsInStamp for (A, Stamp) {}
impl<A, B> EndsInStamp for (A, B, Stamp) {}
impl<A, B, C> EndsInStamp for (A, B, C, Stamp) {}

debug_as_name!(WriteTx);
