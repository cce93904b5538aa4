//! fjall, with serializable single-writer transactions and a keyspace for each tree.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use fjall::config::HashRatioPolicy;
use fjall::{
    KeyspaceCreateOptions, KvSeparationOptions, PersistMode, Readable, SingleWriterTxDatabase,
    SingleWriterTxKeyspace, SingleWriterWriteTx,
};

use super::Settings;
use super::manual_indexes::{
    KeyRange, KeyValueStore, Order, Reader, TREES, Tree, Visit, Writer, visit_entries,
};

/// Rows of this size are stored in blob files, which compactions do not rewrite.
const MIN_BLOB_BYTES: usize = 4096;

#[derive(Clone)]
pub struct Fjall {
    keyspaces: Arc<[SingleWriterTxKeyspace]>,
    database: SingleWriterTxDatabase,
}

struct Tx<'a, T> {
    keyspaces: &'a [SingleWriterTxKeyspace],
    tx: T,
}

fn create_options(tree: Tree, settings: Settings) -> KeyspaceCreateOptions {
    let (options, budget_bytes) = (KeyspaceCreateOptions::default(), settings.budget_bytes as u64);
    if !tree.has_records() {
        return options.max_memtable_size(budget_bytes / 16);
    }
    let has_blobs = settings.row_bytes >= MIN_BLOB_BYTES;
    options
        .max_memtable_size(budget_bytes / 4)
        .data_block_hash_ratio_policy(HashRatioPolicy::all(1.33))
        .with_kv_separation(has_blobs.then(KvSeparationOptions::default))
}

impl KeyValueStore for Fjall {
    const IS_LSM: bool = true;

    fn open(directory: &Path, settings: Settings) -> Result<Self> {
        let builder = SingleWriterTxDatabase::builder(directory);
        let database = builder.cache_size(settings.budget_bytes as u64).open()?;
        let open =
            |tree: Tree| database.keyspace(tree.get_name(), || create_options(tree, settings));
        Ok(Self { keyspaces: TREES.into_iter().map(open).collect::<Result<_, _>>()?, database })
    }

    fn read<T>(&self, body: impl FnOnce(&dyn Reader) -> Result<T>) -> Result<T> {
        body(&Tx { keyspaces: &self.keyspaces, tx: self.database.read_tx() })
    }

    fn write<T>(&self, body: impl FnOnce(&mut dyn Writer) -> Result<T>) -> Result<T> {
        let tx = self.database.write_tx().durability(Some(PersistMode::SyncData));
        let mut writer = Tx { keyspaces: &self.keyspaces, tx };
        let output = body(&mut writer)?;
        writer.tx.commit()?;
        Ok(output)
    }
}

impl<T: Readable> Reader for Tx<'_, T> {
    fn get(&self, tree: Tree, key: &[u8], visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.tx.get(&self.keyspaces[tree as usize], key)?.as_deref().map(visit);
        Ok(())
    }

    fn scan(&self, tree: Tree, range: KeyRange<'_>, order: Order, visit: Visit<'_>) -> Result<()> {
        let entries = self.tx.range::<&[u8], _>(&self.keyspaces[tree as usize], range);
        let entries = entries.map(fjall::Guard::into_inner);
        match order {
            Order::Ascending => visit_entries(entries, |(key, value)| visit(&key, &value)),
            Order::Descending => visit_entries(entries.rev(), |(key, value)| visit(&key, &value)),
        }
    }
}

impl Writer for Tx<'_, SingleWriterWriteTx<'_>> {
    fn insert(&mut self, tree: Tree, key: &[u8], value: &[u8]) -> Result<bool> {
        let is_new = !self.tx.contains_key(&self.keyspaces[tree as usize], key)?;
        self.put(tree, key, value).map(|()| is_new)
    }

    fn put(&mut self, tree: Tree, key: &[u8], value: &[u8]) -> Result<()> {
        self.tx.insert(&self.keyspaces[tree as usize], key, value);
        Ok(())
    }

    fn remove(&mut self, tree: Tree, key: &[u8]) -> Result<()> {
        self.tx.remove(&self.keyspaces[tree as usize], key);
        Ok(())
    }
}
