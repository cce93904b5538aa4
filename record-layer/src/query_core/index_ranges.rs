//! The key ranges that a scan of one index, or of the records themselves, reads.

use kv_core::Pairs;
use kv_core::keys::compare_keys;
use smallvec::SmallVec;

use super::row_reader::RowContent;
use crate::codec::key::has_none;
use crate::codec::key_bounds::{Boundary, VALUES_END};
use crate::error::Result;
use crate::metadata::index::{Index, IndexedRecord};
use crate::metadata::table::Table;

/// The begin and end of a range, both relative to a prefix.
pub(crate) type Suffixes = (Boundary, Boundary);

/// A whole key, or the start of one.
pub(crate) type RangeBound = SmallVec<u8, 40>;

#[inline]
pub(crate) fn join_bound(prefix: &[u8], suffix: &[u8]) -> RangeBound {
    let mut bound = RangeBound::from(prefix);
    bound.extend(suffix);
    bound
}

/// For each prefix and each pair of suffixes, the keys between the prefix with one and the other.
#[derive(Clone)]
pub(crate) struct IndexRanges<'p> {
    /// The index, or `None` for the records themselves.
    pub index: Option<&'p Index>,
    /// The index's prefix with each combination of values of the fixed columns, ascending.
    pub prefixes: SmallVec<RangeBound, 1>,
    /// Ascending and disjoint.
    pub suffixes: SmallVec<Suffixes, 1>,
    pub fixed_column_count: usize,
    /// Whether each prefix is a whole key, so that a point read finds all there is.
    pub are_points: bool,
    /// How many bytes of a key come before its position. All the keys share them.
    pub position_offset: usize,
    /// The conjuncts of the plan that these ranges come from.
    pub conjuncts: SmallVec<usize, 4>,
}

impl<'p> IndexRanges<'p> {
    /// All of `index`, or all the records.
    #[inline]
    pub fn new(table: &Table, index: Option<&'p Index>) -> Self {
        let start = index.map_or(&table.prefix, |index| &index.prefix);

        Self {
            index,
            prefixes: [start[..].into()].into(),
            suffixes: [(Boundary::new(), VALUES_END.into())].into(),
            fixed_column_count: 0,
            are_points: false,
            position_offset: start.len(),
            conjuncts: SmallVec::new(),
        }
    }

    /// Fixes the next column to any of `elements`, which are in its encoding and in any order.
    pub fn fix_column(&mut self, mut elements: SmallVec<Boundary, 1>) {
        self.fixed_column_count += 1;
        if let [only] = &elements[..] {
            return self.prefixes.iter_mut().for_each(|prefix| prefix.extend(only));
        }
        if !elements.is_sorted_by(|a, b| compare_keys(a, b).is_lt()) {
            elements.sort_unstable();
            elements.dedup();
        }
        let mut prefixes = SmallVec::with_capacity(self.prefixes.len() * elements.len());
        for prefix in &self.prefixes {
            prefixes.extend(elements.iter().map(|element| join_bound(prefix, element)));
        }
        self.prefixes = prefixes;
    }

    /// Sets `are_points`, once the fixed columns are known.
    pub fn detect_points(&mut self, table: &Table) {
        let column_count = self.index.map_or(table.key.len(), |index| index.columns.len());
        self.are_points = self.fixed_column_count == column_count
            && self.prefixes.iter().all(|prefix| self.is_whole_key(prefix));
    }

    /// Whether `prefix`, which fixes every column, is a whole key. In a unique index, one that
    /// holds a `None` is not.
    pub fn is_whole_key(&self, prefix: &[u8]) -> bool {
        self.index.is_none_or(|index| {
            index.get_maintainer().is_unique()
                && !has_none(index.get_codecs(), &prefix[index.prefix.len()..])
        })
    }

    pub fn get_content(&self) -> RowContent<'p> {
        self.index.map_or(RowContent::Record, RowContent::IndexEntry)
    }

    #[inline]
    pub fn get_range_count(&self) -> usize {
        self.prefixes.len() * self.suffixes.len()
    }

    /// The begin and end of the range at `index`. Ranges ascend.
    #[inline]
    pub fn get_range(&self, index: usize) -> (RangeBound, RangeBound) {
        let (prefix, (begin, end)) = (
            &self.prefixes[index / self.suffixes.len()],
            &self.suffixes[index % self.suffixes.len()],
        );
        (join_bound(prefix, begin), join_bound(prefix, end))
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        // Only the last prefix that is not above the key can be one of its own.
        let candidate = self.prefixes.partition_point(|prefix| **prefix <= *key).checked_sub(1);
        let rest = candidate.and_then(|prefix| key.strip_prefix(&self.prefixes[prefix][..]));
        rest.is_some_and(|rest| {
            self.suffixes.iter().any(|(begin, end)| **begin <= *rest && *rest < **end)
        })
    }

    /// Where a scan yields the stored record at `key`: at its first entry within these ranges.
    pub fn find_position(
        &self,
        table: &Table,
        is_reversed: bool,
        key: &[u8],
        value: &[u8],
    ) -> Result<Option<Vec<u8>>> {
        let Some(index) = self.index else { return Ok(Some(table.get_primary_key(key).to_vec())) };
        let (fields, mut entries) = (table.latest_fields(key, value)?, Pairs::default());
        index.append_entries(&IndexedRecord::new(table, key, &fields)?, &mut entries)?;
        let mut within = entries.iter().map(|(key, _)| key).filter(|key| self.contains(key));
        let first = if is_reversed { within.next_back() } else { within.next() };
        Ok(first.map(|key| key[self.position_offset..].to_vec()))
    }

    pub fn describe_index(&self, table: &Table) -> String {
        self.index.map_or_else(|| format!("{table}::all"), Index::to_string)
    }
}
