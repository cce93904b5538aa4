//! The one interface through which an index is maintained and read.

use futures_util::future::BoxFuture;
use kv_core::limits::get_write_bytes;
use kv_core::{Mutations, Op, Pairs};

use super::update::IndexDelta;
use crate::error::Result;
use crate::expression::key::Column;
use crate::metadata::index::{Index, IndexedRecord};
use crate::metadata::schema::Schema;
use crate::types::value::Value;

/// The reads of a maintainer, or `None` if it needs none.
pub(crate) type PendingRead<'a, T = ()> = Option<BoxFuture<'a, Result<T>>>;

/// What one kind of index does. The defaults are those of a plain value index.
pub(crate) trait IndexMaintainer: Sync {
    /// Returns the rule that the definition violates, if any.
    fn check_definition(&self, _: &Index) -> Result<(), &'static str> {
        Ok(())
    }

    /// Appends the keys and values that `record` contributes, in any order.
    fn append_entries(
        &self,
        index: &Index,
        record: &IndexedRecord<'_>,
        out: &mut Pairs,
    ) -> Result<()> {
        let covered = index.encode_covered_fields(record);
        index.for_each_key(index.columns.len(), record, &mut |key, _| {
            out.push_joined(&[key, record.primary_key], &[&covered]);
            Ok(())
        })
    }

    /// The key that [`Self::prepare`] reads for an added entry, so that it can be fetched early.
    fn get_prefetch_key(
        &self,
        _: &Schema,
        _: &Index,
        _key: &[u8],
        _value: &[u8],
    ) -> Option<Vec<u8>> {
        None
    }

    /// Checks an update against what is stored, and plans any writes that depend on it.
    fn prepare<'a>(&self, _: &'a IndexDelta<'a>, _: &'a mut Mutations) -> PendingRead<'a> {
        None
    }

    /// Plans the writes that remove and add entries.
    fn write(&self, update: &IndexDelta<'_>, out: &mut Mutations) {
        update.removed.iter().for_each(|(key, _)| out.push(Op::Clear, key, &[]));
        update.added.iter().for_each(|(key, value)| out.push(Op::Set, key, value));
    }

    /// The transaction bytes for adding or for removing one entry, whichever is larger.
    fn measure_entry(&self, key_length: usize, value_length: usize) -> usize {
        get_write_bytes(key_length, value_length)
    }

    /// Whether each combination of the columns' values has an entry that points to its record, so
    /// that the planner can scan it for any predicate or order on them.
    fn has_entry_per_value(&self) -> bool {
        self.as_aggregate_index().is_none()
    }

    /// Whether the columns alone are the key of an entry that has no `None` among them.
    fn is_unique(&self) -> bool {
        false
    }

    /// The column in which one record can have several values.
    fn get_fan_out_column(&self, index: &Index) -> Option<usize> {
        index.columns.iter().position(Column::is_each)
    }

    /// Whether a record can be indexed before the commit has filled in the stamp in its key.
    fn supports_append(&self) -> bool {
        true
    }

    /// The interface for reading aggregates, if the index stores them.
    fn as_aggregate_index(&self) -> Option<&dyn AggregateIndex> {
        None
    }

    /// Whether entries are added together, so that none points to a record.
    fn is_additive(&self) -> bool {
        self.as_aggregate_index().is_some_and(|totals| {
            matches!(totals.get_function(), AggregateFunction::Count | AggregateFunction::Sum)
        })
    }

    /// The problems with these stored entries, other than a mismatch with their records.
    fn scrub<'a>(
        &self,
        _: &'a kv_core::ReadTx,
        _: &'a Schema,
        _: &'a Index,
        _: &'a Pairs,
    ) -> PendingRead<'a, Vec<String>> {
        None
    }
}

/// An index that holds one aggregate for each group of records.
pub(crate) trait AggregateIndex: Sync {
    /// The number of leading columns that form the group.
    fn get_group_column_count(&self, index: &Index) -> usize {
        index.columns.len() - 1
    }

    fn get_function(&self) -> AggregateFunction;

    /// The aggregate of a group without records.
    fn get_empty_aggregate(&self, _: &Index) -> Option<Value<'static>> {
        None
    }

    /// The aggregate in an entry, whose key continues with `rest` after the group.
    fn decode_aggregate(
        &self,
        index: &Index,
        rest: &[u8],
        value: &[u8],
    ) -> Result<Option<Value<'static>>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AggregateFunction {
    Count,
    Sum,
    Min,
    Max,
    Average,
}

pub(super) struct ValueMaintainer;

impl IndexMaintainer for ValueMaintainer {}
