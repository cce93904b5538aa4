//! Minimums and maximums. Every value has an entry, so a delete needs no scan to find the next.

use kv_core::Pairs;

use super::maintainer::{AggregateFunction, AggregateIndex, IndexMaintainer, ValueMaintainer};
use crate::error::Result;
use crate::metadata::index::{Index, IndexedRecord};
use crate::types::value::Value;

pub(super) struct MinMaxMaintainer(pub AggregateFunction);

impl IndexMaintainer for MinMaxMaintainer {
    fn check_definition(&self, index: &Index) -> Result<(), &'static str> {
        let measured = index.columns.last().filter(|last| !last.is_each() && !last.codec.desc);
        measured.map(drop).ok_or("a minimum or maximum needs one plain value from each record")
    }

    fn append_entries(
        &self,
        index: &Index,
        record: &IndexedRecord<'_>,
        out: &mut Pairs,
    ) -> Result<()> {
        if index.columns[self.get_group_column_count(index)].value(&record.fields)?.is_none() {
            return Ok(());
        }
        ValueMaintainer.append_entries(index, record, out)
    }

    fn as_aggregate_index(&self) -> Option<&dyn AggregateIndex> {
        Some(self)
    }
}

impl AggregateIndex for MinMaxMaintainer {
    fn get_function(&self) -> AggregateFunction {
        self.0
    }

    fn decode_aggregate(
        &self,
        index: &Index,
        mut rest: &[u8],
        _: &[u8],
    ) -> Result<Option<Value<'static>>> {
        index.columns[self.get_group_column_count(index)].codec.unpack(&mut rest)
    }
}
