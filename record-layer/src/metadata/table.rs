//! One record type, as a client sees it: its keys, its rows and its indexes.
//!
//! Nothing here knows a Rust type. Typed calls encode their record or key and come down to these
//! methods, as do the calls of [`dynamic`](crate::dynamic).

use std::fmt;
use std::sync::OnceLock;

use kv_core::Bytes;
use smallvec::SmallVec;

use super::constraints::UnenforcedConstraint;
use super::index::Index;
use super::plan_cache::PlanCache;
use crate::catalog::definition::{TableDefinition, TableState};
use crate::codec::key::describe_elements;
use crate::codec::row::{Decoder, Encoder};
use crate::codec::transcode::Transcoder;
use crate::error::{Error, Result, error};
use crate::expression::key::{Column, ColumnSpec};
use crate::expression::predicate::IndexRef;
use crate::keyspace::{Id, StoreSubspace};
use crate::storage::split;
use crate::types::descriptor::Shape;

pub(crate) struct Table {
    pub definition: TableDefinition,
    pub prefix: Vec<u8>,
    pub segments_prefix: Vec<u8>,
    /// The version that this client reads and writes: the latest, unless the client is older.
    pub version: usize,
    /// The key's columns, in this client's version.
    pub key: Vec<Column>,
    pub indexes: Vec<Index>,
    /// If this client declares the type: each of its indexes, with its position in `indexes`.
    pub declared: Option<Vec<(&'static str, Option<usize>)>>,
    /// The constraints that this client declares and the store does not enforce.
    pub unenforced: Vec<UnenforcedConstraint>,
    pub plan_cache: PlanCache,
    /// From each version: to the latest, and to this client's.
    pub(super) transcoders: Vec<[OnceLock<Transcoder>; 2]>,
}

impl Table {
    pub fn new(
        definition: TableDefinition,
        subspace: StoreSubspace,
        version: usize,
    ) -> Result<Self> {
        let shape = &definition.versions[version];
        let key = definition
            .list_key_paths(shape)
            .into_iter()
            .map(|path| Column::new(shape, &ColumnSpec::plain(path)));
        let indexes = definition
            .indexes
            .iter()
            .map(|index| Index::new(index, &definition, subspace, version))
            // An index over a later release's type may not compile, and read-only use can omit it.
            .filter(|index| index.is_ok() || definition.is_supported());
        Ok(Self {
            prefix: subspace.get_data_prefix(definition.id),
            segments_prefix: subspace.get_secondary_prefix(definition.id),
            version,
            key: key.collect::<Result<_>>()?,
            indexes: indexes.collect::<Result<_>>()?,
            declared: None,
            plan_cache: PlanCache::default(),
            unenforced: Vec::new(),
            transcoders: definition.versions.iter().map(|_| Default::default()).collect(),
            definition,
        })
    }

    /// Makes the index at `position` invisible to this client. The stored definition keeps it.
    pub fn hide_index(&mut self, position: usize) {
        self.indexes.remove(position);
        for (_, declared) in self.declared.iter_mut().flatten() {
            *declared = declared
                .filter(|&other| other != position)
                .map(|other| other - usize::from(other > position));
        }
    }

    /// This client's shape.
    #[inline]
    pub fn shape(&self) -> &Shape {
        &self.definition.versions[self.version]
    }

    #[inline]
    pub fn latest(&self) -> usize {
        self.definition.versions.len() - 1
    }

    /// The index `id`, if it can answer queries.
    fn ready_index(&self, id: Id) -> Result<&Index> {
        let index = self.indexes.iter().find(|index| index.definition.id == id);
        let index = index.ok_or_else(
            || error!(IndexNotReady for self, "an index of {self} was dropped or rebuilt"),
        )?;
        index.check_ready().map(|()| index)
    }

    /// The index that this client declares at `position`, if it can answer queries.
    #[inline]
    fn declared_index(&self, position: usize) -> Result<&Index> {
        match self.declared.as_ref().expect("typed queries reach only declared types")[position] {
            (_, Some(index)) => self.indexes[index].check_ready().map(|()| &self.indexes[index]),
            (name, None) => self.definition.check_supported().and(Err(error!(
                IndexNotReady,
                "index {self}::{name} was dropped; `Store::restore_index` builds it again"
            )
            .with_index(&self.definition.name, name))),
        }
    }

    /// The index, if it can answer queries, or `None` for the primary key.
    #[inline]
    pub fn resolve_index(&self, index: IndexRef) -> Result<Option<&Index>> {
        match index {
            IndexRef::PrimaryKey => Ok(None),
            IndexRef::Declared(position) => self.declared_index(position).map(Some),
            IndexRef::Stored(id) => self.ready_index(id).map(Some),
        }
    }

    /// The stored indexes that this client declares.
    pub fn declared_indexes(&self) -> impl Iterator<Item = &Index> {
        self.declared.iter().flatten().filter_map(|&(_, position)| Some(&self.indexes[position?]))
    }

    /// Whether this client declares the type without `index`.
    pub fn is_undeclared(&self, index: &Index) -> bool {
        self.declared.is_some()
            && !self
                .declared_indexes()
                .any(|declared| declared.definition.spec == index.definition.spec)
    }

    /// Whether the cascading reference `index` may be left over from an earlier client, which is no
    /// ground for deleting records. It then only restricts.
    pub fn is_cascade_disabled(&self, index: &Index) -> bool {
        let restricts = |other: &Index| {
            other.definition.spec.kind.is_foreign_key()
                && !other.definition.spec.kind.is_cascading()
                && other.definition.spec.columns == index.definition.spec.columns
        };
        match self.declared {
            Some(_) => self.is_undeclared(index),
            None => self.indexes.iter().any(restricts),
        }
    }

    pub fn check_writable(&self) -> Result<()> {
        self.definition.check_supported()?;
        match self.definition.role {
            TableState::ReadOnly => Err(error!(
                SchemaMismatch for self,
                "{self} is being migrated to a new shape, and takes no writes; if the migration was \
                 interrupted, open the store with its `.migrate(..)` or call `Store::abandon_migration`"
            )),
            TableState::Active | TableState::Shadow => Ok(()),
        }
    }

    #[inline]
    pub(super) fn new_key(&self) -> Vec<u8> {
        let mut key = Vec::with_capacity(48);
        key.extend_from_slice(&self.prefix);
        key
    }

    /// The key of the record whose key columns `write` encodes as arguments.
    #[inline]
    pub fn key_of(&self, write: impl FnOnce(&mut Encoder) -> Result<()>) -> Result<Vec<u8>> {
        self.pack_key(Encoder::collect(write)?)
    }

    /// The key takes over the allocation of its arguments.
    fn pack_key(&self, mut key: Vec<u8>) -> Result<Vec<u8>> {
        let args = SmallVec::<u8, 64>::from(&key[..]);
        let mut args = Decoder::new(&args);
        self.prefix.clone_into(&mut key);
        for column in &self.key {
            column.codec.pack_arg(&mut args, &mut key)?;
        }
        Ok(key)
    }

    /// A record's key without the table's prefix: the tuple that index entries hold.
    #[inline]
    pub fn get_primary_key<'a>(&self, key: &'a [u8]) -> &'a [u8] {
        &key[self.prefix.len()..]
    }

    /// The complete stored value of a record.
    #[inline]
    pub async fn load(&self, tx: &kv_core::ReadTx, key: &[u8]) -> Result<Option<Bytes>> {
        match tx.get(key).await? {
            Some(head) if split::is_split_header(&head) => {
                Box::pin(self.join(tx, key, head)).await.map(Some)
            }
            stored => Ok(stored),
        }
    }

    pub async fn load_many(
        &self,
        tx: &kv_core::ReadTx,
        keys: &[&[u8]],
    ) -> Result<Vec<Option<Bytes>>> {
        let mut values = tx.get_many(keys).await?;
        for (key, value) in keys.iter().zip(&mut values) {
            if let Some(head) = value.take_if(|stored| split::is_split_header(stored)) {
                *value = Some(Box::pin(self.join(tx, key, head)).await?);
            }
        }
        Ok(values)
    }

    pub async fn join(&self, tx: &kv_core::ReadTx, key: &[u8], head: Bytes) -> Result<Bytes> {
        let joined =
            split::load_split_value(tx, &self.segments_prefix, self.get_primary_key(key), head)
                .await;
        joined.map_err(|error| self.add_record_context(key, error))
    }

    /// A human-readable name for a record, such as `User 7`, from the tuple of its key.
    pub fn describe(&self, primary_key: &[u8]) -> String {
        format!(
            "{self} {}",
            describe_elements(self.key.iter().map(|column| &column.codec), primary_key)
        )
    }

    #[cold]
    pub fn report_dangling_entry(&self, key: &[u8]) -> Error {
        self.add_record_context(
            key,
            error!(Corrupt, "an index points to the record, but it is missing; run `repair`"),
        )
    }

    /// Names the record at `key` as the cause of `error`.
    #[cold]
    pub fn add_record_context(&self, key: &[u8], error: Error) -> Error {
        self.attach_names(error).context(self.describe(self.get_primary_key(key)))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.definition.name)
    }
}
