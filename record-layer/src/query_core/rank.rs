//! Positions in a rank index, in logarithmic time.

use std::ops::Range;

use futures_util::future::try_join;
use kv_core::Bytes;

use super::index_ranges::IndexRanges;
use super::logical::LogicalQuery;
use super::planner::named::build_single_scan;
use crate::context::ReadContext;
use crate::error::Result;
use crate::index::rank::SkipList;
use crate::metadata::table::Table;

/// The entries of a rank index that a query's fixed columns select.
pub(crate) struct RankedRange<'p> {
    table: &'p Table,
    ranges: IndexRanges<'p>,
    list: SkipList<'p>,
    positions: Range<Vec<u8>>,
    is_reversed: bool,
}

impl<'p> RankedRange<'p> {
    pub fn new(context: &'p ReadContext, query: &LogicalQuery<'_>) -> Result<Self> {
        let table = context.schema.resolve_table(query.table)?;
        let (ranges, is_reversed) = build_single_scan(table, query)?;
        let list =
            SkipList { tx: context.raw(), index: ranges.index.expect("a ranking has an index") };
        let [mut begin, mut end] = <[_; 2]>::from(ranges.get_range(0)).map(|bound| bound.to_vec());
        let positions =
            begin.split_off(ranges.position_offset)..end.split_off(ranges.position_offset);
        Ok(Self { table, ranges, list, positions, is_reversed })
    }

    /// How many records come before the one at `key`, if that is within the range.
    pub async fn get_rank(&self, key: &[u8]) -> Result<Option<u64>> {
        let Some(value) = self.table.load(self.list.tx, key).await? else { return Ok(None) };
        let Some(position) =
            self.ranges.find_position(self.table, self.is_reversed, key, &value)?
        else {
            return Ok(None);
        };
        let start = self.list.rank(if self.is_reversed {
            &self.positions.end
        } else {
            &self.positions.start
        });
        let (own, start) = try_join(self.list.rank(&position), start).await?;
        Ok(Some(own.abs_diff(start).saturating_sub(self.is_reversed.into())))
    }

    /// The key and stored value of the record that has `rank` others before it.
    pub async fn get_record_at(&self, rank: u64) -> Result<Option<(Vec<u8>, Bytes)>> {
        let overall_rank = match self.is_reversed {
            true => self.list.rank(&self.positions.end).await?.checked_sub(rank.saturating_add(1)),
            false => self.list.rank(&self.positions.start).await?.checked_add(rank),
        };
        let Some(overall_rank) = overall_rank else { return Ok(None) };
        let Some((entry, value)) =
            self.list.nth(overall_rank).await?.filter(|(entry, _)| self.ranges.contains(entry))
        else {
            return Ok(None);
        };
        let key =
            [&self.table.prefix, self.list.index.parse_entry(&entry, &value)?.primary_key].concat();
        let value = self
            .table
            .load(self.list.tx, &key)
            .await?
            .ok_or_else(|| self.table.report_dangling_entry(&key))?;
        Ok(Some((key, value)))
    }
}
