//! One attempt of a transaction on one store: the key-value transaction, and the schema that it sees.
//!
//! A record operation reads what it needs, plans its writes, and applies them in one step. So
//! one that fails or is dropped changes nothing. Writing operations hold a lock, and a reading one
//! restarts if a write came between its reads; operations that are joined therefore behave as if
//! run in some order.

pub(crate) mod dequeue_locks;

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use foldhash::{HashMap, HashSet};
use kv_core::{Bytes, Mutations, Versionstamp};
use parking_lot::Mutex;

use self::dequeue_locks::{DequeueLock, DequeueLocks};
use crate::catalog::definition::Catalog;
use crate::error::Result;
use crate::keyspace;
use crate::keyspace::Id;
use crate::metadata::schema::Schema;

/// A transaction that reads. It sees a consistent snapshot.
#[derive(Clone)]
pub(crate) struct ReadContext {
    raw: kv_core::ReadTx,

    pub(crate) schema: Arc<Schema>,
    /// Present if the transaction also writes.
    state: Option<Arc<TransactionState>>,
}

/// A transaction that reads and writes. It is usable as a [`ReadContext`], which sees its own writes.
#[derive(Clone)]
pub(crate) struct WriteContext {
    read: ReadContext,
    raw: kv_core::WriteTx,
    pub state: Arc<TransactionState>,
}

/// What all the handles to one writing attempt share, across stores.
pub(crate) struct TransactionState {
    pub write_lock: tokio::sync::Mutex<()>,
    /// Grows by one before an operation applies its writes, and by one after.
    write_sequence: AtomicU64,
    /// The sequence number of [`DequeueLocks`] from before this attempt took its snapshot.
    pub start_sequence: u64,
    pub dequeue_locks: Arc<DequeueLocks>,
    pub is_in_closure: AtomicBool,
    pub effects: Mutex<PendingEffects>,
}

#[derive(Default)]
pub(crate) struct PendingEffects {
    /// The placeholder for the commit's versionstamp in appended records, and how many there are.
    pub appended: Option<(Versionstamp, u32)>,
    /// The unique values and reference targets of appended records, whose entries no read sees.
    pub needed_by_appends: HashSet<Vec<u8>>,
    /// The epochs that this attempt has raised, by store id. Its schemas predate them.
    pub raised_epochs: HashMap<u64, u16>,
    pub held_locks: Vec<DequeueLock>,
    pub tracked: Option<TrackedWrites>,
}

/// The writes to one table, recorded for a job that is scanning it.
pub(crate) struct TrackedWrites {
    pub table: (u64, Id),
    /// The key of the record that the handler has, whose writes are not recorded.
    pub own: Bytes,
    /// That record's stored value until it is written, so that replacing it takes no read.
    pub own_value: Option<Bytes>,
    pub written: Vec<WrittenKey>,
}

/// A record that was inserted, replaced or deleted.
pub(crate) struct WrittenKey {
    pub key: Vec<u8>,
    pub is_new: bool,
    /// Whether the key holds a placeholder for the commit's stamp.
    pub is_appended: bool,
}

impl ReadContext {
    #[inline]
    pub fn new(raw: kv_core::ReadTx, schema: Arc<Schema>) -> Self {
        Self { raw, schema, state: None }
    }

    /// The same attempt on the store that has `schema`.
    pub fn with_schema(&self, schema: Arc<Schema>) -> Self {
        Self { schema, ..self.clone() }
    }

    /// The same attempt, with reads that add no conflicts.
    pub fn snapshot(&self) -> Self {
        Self { raw: self.raw.snapshot(), ..self.clone() }
    }

    #[inline]
    pub fn raw(&self) -> &kv_core::ReadTx {
        &self.raw
    }

    #[inline]
    pub(crate) fn can_write(&self) -> bool {
        self.state.is_some()
    }

    /// A number that stays the same, and even, while no operation applies its writes.
    #[inline]
    pub(crate) fn get_write_sequence(&self) -> u64 {
        self.state.as_ref().map_or(0, |state| state.write_sequence.load(Ordering::SeqCst))
    }
}

/// Awaits a reading operation, again if this transaction wrote in the middle of it.
macro_rules! retry_on_concurrent_write {
    ($tx:expr, $reading:expr) => {
        loop {
            let before = $tx.get_write_sequence();
            let result = $reading.await;
            if before % 2 == 0 && $tx.get_write_sequence() == before {
                break result;
            }
        }
    };
}
pub(crate) use retry_on_concurrent_write;

impl TransactionState {
    pub fn new(dequeue_locks: &Arc<DequeueLocks>) -> Arc<Self> {
        let (write_lock, write_sequence, is_in_closure, effects) = Default::default();
        Arc::new(Self {
            write_lock,
            write_sequence,
            start_sequence: dequeue_locks.get_sequence(),
            dequeue_locks: dequeue_locks.clone(),
            is_in_closure,
            effects,
        })
    }
}

impl WriteContext {
    pub fn new(raw: kv_core::WriteTx, schema: Arc<Schema>, state: Arc<TransactionState>) -> Self {
        let read =
            ReadContext { raw: kv_core::ReadTx::clone(&raw), schema, state: Some(state.clone()) };
        Self { read, raw, state }
    }

    /// Changes the store's catalog, along with any other writes that `change` plans.
    pub async fn update_catalog<T>(
        &self,
        change: impl FnOnce(&mut Catalog, &mut Mutations) -> Result<T>,
    ) -> Result<T> {
        self.schema.store.update_catalog(&self.raw, change).await
    }

    #[inline]
    pub fn raw(&self) -> &kv_core::WriteTx {
        &self.raw
    }

    /// Applies one operation's writes, all or none.
    pub(crate) fn apply(&self, writes: &kv_core::Mutations) -> Result<()> {
        self.state.write_sequence.fetch_add(1, Ordering::SeqCst);
        let result = self.raw.apply(writes);
        self.state.write_sequence.fetch_add(1, Ordering::SeqCst);
        Ok(result?)
    }

    /// Conflicts with writers of `key`.
    pub(crate) fn add_key_read_conflict(&self, key: &[u8]) -> Result<()> {
        Ok(self.raw.add_read_conflict(key, &keyspace::get_key_after(key))?)
    }

    /// Conflicts with readers of `key`.
    pub(crate) fn add_key_write_conflict(&self, key: &[u8]) -> Result<()> {
        Ok(self.raw.add_write_conflict(key, &keyspace::get_key_after(key))?)
    }

    pub(crate) fn has_appends(&self) -> bool {
        self.state.effects.lock().appended.is_some()
    }

    pub(crate) fn is_needed_by_append(&self, key: &[u8]) -> bool {
        self.state.effects.lock().needed_by_appends.contains(key)
    }

    /// Starts to record the writes to the table `id` by the handler of a record that this transaction
    /// has read, with a conflict, and not written since.
    pub(crate) fn track(&self, id: Id, key: Bytes, value: Bytes) {
        let table = (self.schema.store.subspace.store, id);
        self.state.effects.lock().tracked =
            Some(TrackedWrites { table, own: key, own_value: Some(value), written: Vec::new() });
    }

    /// Ends [`Self::track`], and returns the writes to other records.
    pub(crate) fn take_written(&self) -> Vec<WrittenKey> {
        self.state.effects.lock().tracked.take().map_or_else(Vec::new, |tracked| tracked.written)
    }

    /// The stored value at `key`, if that is the tracked record and it is unchanged.
    pub fn tracked_value(&self, key: &[u8]) -> Option<Bytes> {
        let effects = self.state.effects.lock();
        effects.tracked.as_ref().filter(|tracked| tracked.own == key)?.own_value.clone()
    }
}

impl Deref for WriteContext {
    type Target = ReadContext;

    #[inline]
    fn deref(&self) -> &ReadContext {
        &self.read
    }
}
