//! redb's tables, each opened only by the transactions that use it.

use std::cell::{OnceCell, RefCell};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use redb::{AccessGuard, Database, ReadableDatabase, ReadableTable, Table, TableDefinition};

use super::Settings;
use super::manual_indexes::{
    KeyRange, KeyValueStore, Order, Reader, TREES, Tree, Visit, Writer, visit_entries,
};

type Bytes = &'static [u8];
type Definition = TableDefinition<'static, Bytes, Bytes>;

#[derive(Clone)]
pub struct Redb(Arc<Database>);

struct Tables<'a, T> {
    open: &'a dyn Fn(Definition) -> Result<T, redb::TableError>,
    opened: [OnceCell<RefCell<T>>; TREES.len()],
}

impl<T> Tables<'_, T> {
    fn get_table(&self, tree: Tree) -> Result<&RefCell<T>> {
        let slot = &self.opened[tree as usize];
        if let Some(table) = slot.get() {
            return Ok(table);
        }
        let table = (self.open)(TableDefinition::new(tree.get_name()))?;
        Ok(slot.get_or_init(|| RefCell::new(table)))
    }
}

impl KeyValueStore for Redb {
    fn open(directory: &Path, settings: Settings) -> Result<Self> {
        let db = Database::builder()
            .set_cache_size(settings.budget_bytes)
            .create(directory.join("redb"))?;
        Ok(Self(Arc::new(db)))
    }

    fn read<T>(&self, body: impl FnOnce(&dyn Reader) -> Result<T>) -> Result<T> {
        let tx = self.0.begin_read()?;
        body(&Tables { open: &|table| tx.open_table(table), opened: Default::default() })
    }

    fn write<T>(&self, body: impl FnOnce(&mut dyn Writer) -> Result<T>) -> Result<T> {
        let tx = self.0.begin_write()?;
        let output =
            body(&mut Tables { open: &|table| tx.open_table(table), opened: Default::default() })?;
        tx.commit()?;
        Ok(output)
    }
}

impl<T: ReadableTable<Bytes, Bytes>> Reader for Tables<'_, T> {
    fn get(&self, tree: Tree, key: &[u8], visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        if let Some(value) = self.get_table(tree)?.borrow().get(key)? {
            visit(value.value());
        }
        Ok(())
    }

    fn scan(&self, tree: Tree, range: KeyRange<'_>, order: Order, visit: Visit<'_>) -> Result<()> {
        let table = self.get_table(tree)?.borrow();
        let entries = table.range(range)?;
        let visit = |(key, value): (AccessGuard<'_, Bytes>, AccessGuard<'_, Bytes>)| {
            visit(key.value(), value.value())
        };
        match order {
            Order::Ascending => visit_entries(entries, visit),
            Order::Descending => visit_entries(entries.rev(), visit),
        }
    }
}

impl Writer for Tables<'_, Table<'_, Bytes, Bytes>> {
    fn insert(&mut self, tree: Tree, key: &[u8], value: &[u8]) -> Result<bool> {
        Ok(self.get_table(tree)?.borrow_mut().insert(key, value)?.is_none())
    }

    fn put(&mut self, tree: Tree, key: &[u8], value: &[u8]) -> Result<()> {
        self.insert(tree, key, value).map(drop)
    }

    fn remove(&mut self, tree: Tree, key: &[u8]) -> Result<()> {
        self.get_table(tree)?.borrow_mut().remove(key)?;
        Ok(())
    }
}
