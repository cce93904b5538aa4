//! An index definition, compiled for one client, and the layout of its entries.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::sync::{Arc, OnceLock};

use super::condition::bind_conditions;
use super::table::Table;
use crate::catalog::definition::{IndexDefinition, IndexState, TableDefinition};
use crate::codec::key::{KeyCodec, describe_elements, split_elements};
use crate::codec::row::{Decoder, Encoder};
use crate::codec::skip::RecordFields;
use crate::codec::transcode::Transcoder;
use crate::error::{Result, error, report_corruption};
use crate::expression::bound_predicate::BoundPredicate;
use crate::expression::key::Column;
use crate::keyspace::StoreSubspace;
use crate::limits;

pub(crate) struct Index {
    pub definition: IndexDefinition,

    pub prefix: Vec<u8>,
    pub secondary_prefix: Vec<u8>,
    /// The columns in the latest version, for index maintenance.
    pub columns: Vec<Column>,
    /// The columns in this client's version, for its arguments and results.
    pub args: Vec<Column>,
    /// The positions of the record's fields that its entries depend on.
    pub inputs: Vec<usize>,
    /// What a record must satisfy to be indexed, and the columns that its slots name.
    pub condition: BoundPredicate,
    pub condition_columns: Vec<Column>,
    /// The positions of the fields that each entry holds a copy of.
    pub covering: Vec<usize>,
    /// For covered fields, from each version: to the latest, and to this client's.
    transcoders: Vec<[OnceLock<Transcoder>; 2]>,
    latest: usize,
    key_columns: usize,
    label: String,
}

/// The input of an index: the tuple of its key, and its fields in the latest version.
pub(crate) struct IndexedRecord<'a> {
    pub primary_key: &'a [u8],
    pub fields: RecordFields<'a>,
}

impl<'a> IndexedRecord<'a> {
    #[inline]
    pub fn new(table: &'a Table, key: &'a [u8], fields: &'a [u8]) -> Result<Self> {
        let fields = RecordFields::split(table.definition.latest(), Decoder::new(fields));
        Ok(Self {
            primary_key: table.get_primary_key(key),
            fields: fields.map_err(|error| table.add_record_context(key, error))?,
        })
    }
}

/// The parts of an entry that points to a record.
pub(crate) struct IndexEntry<'a> {
    pub columns: &'a [u8],
    /// The record's key.
    pub primary_key: &'a [u8],
    /// Whether the entry's key is the columns alone, so that no second record can have them.
    pub is_exclusive: bool,
    covered: &'a [u8],
}

impl Index {
    pub fn new(
        definition: &IndexDefinition,
        table: &TableDefinition,
        subspace: StoreSubspace,
        version: usize,
    ) -> Result<Self> {
        let label = format!("{}::{}", table.name, definition.name);
        Self::compile(definition, table, subspace, version, label.clone()).map_err(|error| {
            error.with_index(&table.name, &definition.name).context(format!("index {label}"))
        })
    }

    fn compile(
        definition: &IndexDefinition,
        table: &TableDefinition,
        subspace: StoreSubspace,
        version: usize,
        label: String,
    ) -> Result<Self> {
        let (spec, latest) = (&definition.spec, table.latest());
        let (mut columns, mut args) = (Vec::new(), Vec::new());
        for spec in &spec.columns {
            let column = Column::new(latest, spec)?;
            // A client that lacks one of the fields cannot have declared the index.
            args.push(
                Column::new(&table.versions[version], spec).unwrap_or_else(|_| column.clone()),
            );
            columns.push(column);
        }
        if let Some(mismatch) = definition.find_analysis_mismatch(&table.name)?.map(Arc::new) {
            let all_columns = columns.iter_mut().chain(&mut args);
            for column in all_columns.filter(|column| spec.is_column_analyzed(&column.spec)) {
                column.codec.mismatch = Some(mismatch.clone());
            }
        }
        let (condition, condition_columns) = bind_conditions(&spec.when, latest)?;
        let covering = spec.covering.iter().map(|&id| Some(latest.fields().find(id)?.0));
        let covering: Vec<_> = covering
            .collect::<Option<_>>()
            .ok_or_else(|| error!(SchemaMismatch, "a covered field was removed"))?;
        let read = columns.iter().chain(&condition_columns);
        let index = Self {
            prefix: subspace.get_data_prefix(definition.id),
            secondary_prefix: subspace.get_secondary_prefix(definition.id),
            inputs: read.map(|column| column.field).chain(covering.iter().copied()).collect(),
            transcoders: table.versions.iter().map(|_| Default::default()).collect(),
            latest: table.versions.len() - 1,
            key_columns: table.key.len(),
            definition: definition.clone(),
            columns,
            args,
            condition,
            condition_columns,
            covering,
            label,
        };
        if index.columns.iter().filter(|column| column.is_each()).count() > 1 {
            return Err(error!(InvalidInput, "only one column can be `each`"));
        }

        Ok(index)
    }

    /// Whether the planner may read it.
    #[inline]
    pub fn is_readable(&self) -> bool {
        self.definition.state == IndexState::Ready && self.definition.copy_of.is_none()
    }

    pub fn get_codecs(&self) -> impl Iterator<Item = &KeyCodec> {
        self.columns.iter().map(|column| &column.codec)
    }

    pub fn check_ready(&self) -> Result<()> {
        match &self.definition.state {
            IndexState::Ready => Ok(()),
            IndexState::Building => {
                Err(error!(IndexNotReady for self, "index {self} is still being built"))
            }
            IndexState::Failed(reason) => {
                Err(error!(IndexNotReady for self, "index {self} could not be built: {reason}"))
            }
        }
    }

    /// Calls `emit` with each key that the first `count` columns of `record` make, and whether one
    /// of them is `None`.
    #[inline]
    pub fn for_each_key(
        &self,
        count: usize,
        record: &IndexedRecord<'_>,
        emit: &mut dyn FnMut(&[u8], bool) -> Result<()>,
    ) -> Result<()> {
        thread_local! {
            /// Allocating it anew would cost as much as building a typical key.
            static KEY: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
        }
        let mut key = KEY.take();
        self.prefix.clone_into(&mut key);
        let outcome = extend_key(&self.columns[..count], &record.fields, &mut key, false, emit);
        if key.capacity() <= limits::KEY_BYTES {
            KEY.set(key);
        }
        outcome
    }

    /// The copy of fields that an entry of `record` holds, after the number of their version.
    pub fn encode_covered_fields(&self, record: &IndexedRecord<'_>) -> Vec<u8> {
        let mut out = Encoder::default();
        if !self.covering.is_empty() {
            out.put(self.latest as u64);
            self.covering.iter().for_each(|&field| out.put_raw(record.fields.spans[field]));
        }
        out.bytes
    }

    /// The covered fields of an entry, in this client's version.
    #[inline]
    pub fn get_covered_fields<'a>(
        &self,
        table: &Table,
        entry: &IndexEntry<'a>,
    ) -> Result<Cow<'a, [u8]>> {
        self.convert_covered_fields(table.version, table, entry)
    }

    /// The covered fields of an entry in version `target_version`: this client's or the latest.
    #[inline]
    pub fn convert_covered_fields<'a>(
        &self,
        target_version: usize,
        table: &Table,
        entry: &IndexEntry<'a>,
    ) -> Result<Cow<'a, [u8]>> {
        if self.covering.is_empty() {
            return Ok(Cow::default());
        }
        let mut input = Decoder::new(entry.covered);
        let version: usize = input.take()?;
        if version == target_version {
            return Ok(input.rest.into());
        }
        let (versions, fields) = (&table.definition.versions, &self.definition.spec.covering);
        let transcoders = self.transcoders.get(version).ok_or_else(|| {
            report_corruption(format_args!("an entry of {self} has the unknown version {version}"))
        })?;
        let transcoder = transcoders[usize::from(target_version == table.version)]
            .get_or_init(|| Transcoder::for_fields(versions, version, target_version, fields));
        transcoder.convert(versions, input.rest).map(Cow::Owned)
    }

    #[inline]
    pub fn parse_entry<'a>(&self, key: &'a [u8], value: &'a [u8]) -> Result<IndexEntry<'a>> {
        let (columns, primary_key) = split_elements(&key[self.prefix.len()..], self.columns.len())?;
        let is_exclusive = primary_key.is_empty();
        let (primary_key, covered) = if is_exclusive {
            split_elements(value, self.key_columns)?
        } else {
            (primary_key, value)
        };
        Ok(IndexEntry { columns, primary_key, is_exclusive, covered })
    }

    /// The values at the start of `columns`, as human-readable text.
    pub fn describe(&self, count: usize, columns: &[u8]) -> String {
        describe_elements(self.columns[..count].iter().map(|column| &column.codec), columns)
    }
}

fn extend_key(
    columns: &[Column],
    fields: &RecordFields<'_>,
    key: &mut Vec<u8>,
    has_none: bool,
    emit: &mut dyn FnMut(&[u8], bool) -> Result<()>,
) -> Result<()> {
    let Some((column, rest)) = columns.split_first() else { return emit(key, has_none) };
    let start = key.len();
    column.for_each_value(fields.shape, fields.spans[column.field], |value| {
        let has_none = has_none || value.is_none();
        key.truncate(start);
        column.codec.pack(value, key);
        extend_key(rest, fields, key, has_none, emit)
    })
}

impl fmt::Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}
