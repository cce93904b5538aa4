//! LMDB, through heed. It has no cache but the operating system's.

use std::path::Path;

use anyhow::Result;
use heed::types::Bytes;
use heed::{CommitOrAbort, Database, Env, EnvOpenOptions, MdbError, PutFlags, RoTxn, RwTxn};

use super::Settings;
use super::manual_indexes::{
    KeyRange, KeyValueStore, Order, Reader, TREES, Tree, Visit, Writer, visit_entries,
};

#[derive(Clone)]
pub struct Lmdb {
    env: Env,
    trees: Vec<Database<'static, Bytes, Bytes>>,
}

struct Tx<'a, T> {
    trees: &'a [Database<'static, Bytes, Bytes>],
    tx: T,
}

impl KeyValueStore for Lmdb {
    #[expect(unsafe_code)]
    fn open(directory: &Path, _: Settings) -> Result<Self> {
        let mut options = EnvOpenOptions::new();
        options.map_size(64 << 30).max_dbs(TREES.len() as u32);
        // SAFETY: the directory is this benchmark's own, so nothing else changes the mapped file.
        let env = unsafe { options.open(directory) }?;
        let trees = env.create_databases_and_commit(env.write_txn()?, |opener, tx| {
            let trees = TREES.map(|tree| opener.create_database(tx, Some(tree.get_name())));
            heed::Result::Ok(CommitOrAbort::<_, ()>::Commit(trees))
        });
        let trees = trees?.unwrap_commit().into_iter().collect::<Result<_, _>>()?;
        Ok(Self { env, trees })
    }

    fn read<T>(&self, body: impl FnOnce(&dyn Reader) -> Result<T>) -> Result<T> {
        body(&Tx { trees: &self.trees, tx: &*self.env.read_txn()? })
    }

    fn write<T>(&self, body: impl FnOnce(&mut dyn Writer) -> Result<T>) -> Result<T> {
        let mut writer = Tx { trees: &self.trees, tx: self.env.write_txn()? };
        let output = body(&mut writer)?;
        writer.tx.commit()?;
        Ok(output)
    }
}

impl Reader for Tx<'_, &RoTxn<'_>> {
    fn get(&self, tree: Tree, key: &[u8], visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.trees[tree as usize].get(self.tx, key)?.map(visit);
        Ok(())
    }

    fn scan(&self, tree: Tree, range: KeyRange<'_>, order: Order, visit: Visit<'_>) -> Result<()> {
        let (tree, visit) = (self.trees[tree as usize], |(key, value)| visit(key, value));
        match order {
            Order::Ascending => visit_entries(tree.range(self.tx, &range)?, visit),
            Order::Descending => visit_entries(tree.rev_range(self.tx, &range)?, visit),
        }
    }
}

impl Tx<'_, RwTxn<'_>> {
    fn reader(&self) -> Tx<'_, &RoTxn<'_>> {
        Tx { trees: self.trees, tx: &self.tx }
    }
}

impl Reader for Tx<'_, RwTxn<'_>> {
    fn get(&self, tree: Tree, key: &[u8], visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.reader().get(tree, key, visit)
    }

    fn scan(&self, tree: Tree, range: KeyRange<'_>, order: Order, visit: Visit<'_>) -> Result<()> {
        self.reader().scan(tree, range, order, visit)
    }
}

impl Writer for Tx<'_, RwTxn<'_>> {
    fn insert(&mut self, tree: Tree, key: &[u8], value: &[u8]) -> Result<bool> {
        let tree = self.trees[tree as usize];
        match tree.put_with_flags(&mut self.tx, PutFlags::NO_OVERWRITE, key, value) {
            Err(heed::Error::Mdb(MdbError::KeyExist)) => Ok(false),
            output => Ok(output.map(|()| true)?),
        }
    }

    fn put(&mut self, tree: Tree, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.trees[tree as usize].put(&mut self.tx, key, value)?)
    }

    fn remove(&mut self, tree: Tree, key: &[u8]) -> Result<()> {
        Ok(self.trees[tree as usize].delete(&mut self.tx, key).map(drop)?)
    }
}
