//! A lookup by key or by unique value, which is frequent enough to be worth doing without a plan.

use smallvec::SmallVec;

use super::driver::{RowVisitor, ScanRow};
use crate::codec::key::KeyCodec;
use crate::codec::row::Decoder;
use crate::error::Result;
use crate::metadata::index::Index;
use crate::metadata::table::Table;
use crate::query_core::index_query::{ColumnBound, IndexQuery};
use crate::query_core::planner::trivial::TrivialScan;
use crate::types::value::Value;

pub(crate) struct PointLookup<'p> {
    index: Option<&'p Index>,
    key: Vec<u8>,
}

impl<'p> PointLookup<'p> {
    /// The lookup that a query which names its index is, if it asks for one whole key.
    #[inline]
    pub fn from_index_query(table: &'p Table, node: &IndexQuery<'_>) -> Result<Option<Self>> {
        let IndexQuery::Scan(scan) = node else { return Ok(None) };
        if scan.bound != ColumnBound::None || scan.value_counts.iter().any(|&count| count != 1) {
            return Ok(None);
        }
        let mut arguments = Decoder::new(&scan.arguments.bytes);
        let index = table.resolve_index(scan.index)?;
        Self::new(table, index, scan.value_counts.len(), |_, codec| codec.read_arg(&mut arguments))
    }

    /// The lookup that `scan` is, if it asks for one whole key.
    #[inline]
    pub fn from_trivial_scan(table: &'p Table, scan: &TrivialScan<'p>) -> Result<Option<Self>> {
        Self::new(table, scan.index, scan.equalities.len(), |column, codec| {
            codec.read_arg(&mut Decoder::new(scan.equalities[column]))
        })
    }

    #[inline]
    fn new<'v>(
        table: &'p Table,
        index: Option<&'p Index>,
        value_count: usize,
        mut read_value: impl FnMut(usize, &KeyCodec) -> Result<Option<Value<'v>>>,
    ) -> Result<Option<Self>> {
        let (prefix, columns) =
            index.map_or((&table.prefix, &table.key), |index| (&index.prefix, &index.args));
        if value_count != columns.len()
            || index.is_some_and(|index| !index.get_maintainer().is_unique())
        {
            return Ok(None);
        }
        let mut key = Vec::with_capacity(64);
        key.extend_from_slice(prefix);
        for (position, column) in columns.iter().enumerate() {
            // Any number of records may be `None` in a unique index.
            let Some(value) = read_value(position, &column.codec)? else { return Ok(None) };
            column.codec.pack(Some(value), &mut key);
        }
        Ok(Some(Self { index, key }))
    }

    #[inline]
    pub async fn run(
        &self,
        tx: &kv_core::ReadTx,
        table: &Table,
        visit: &mut RowVisitor<'_>,
    ) -> Result<()> {
        let Some(index) = self.index else {
            let Some(value) = table.load(tx, &self.key).await? else { return Ok(()) };
            return visit(ScanRow {
                position: table.get_primary_key(&self.key),
                key: &self.key,
                value: &value,
            })
            .map(drop);
        };
        let Some(entry) = tx.get(&self.key).await? else { return Ok(()) };
        let mut key = SmallVec::<u8, 48>::from(&table.prefix[..]);
        key.extend(index.parse_entry(&self.key, &entry)?.primary_key);
        let value = table.load(tx, &key).await?.ok_or_else(|| table.report_dangling_entry(&key))?;
        visit(ScanRow { position: &self.key[index.prefix.len()..], key: &key, value: &value })
            .map(drop)
    }
}
