//! The rows that one operator hands to the next.

use kv_core::{Bytes, Pairs};

use crate::codec::row::Encoder;
use crate::error::Result;
use crate::metadata::index::Index;
use crate::metadata::table::Table;
use crate::query_core::row_reader::RowContent;
use crate::storage::split::is_split_header;

/// Consecutive rows in order. Operators add to it and narrow its selection, and copy no row.
#[derive(Clone, Default)]
pub(crate) struct RowBatch<'p> {
    /// The keys and values as they were read: entries of `index`, or else records or their keys.
    pub entries: Pairs,
    pub index: Option<&'p Index>,
    /// How many bytes of an entry's key come before its position.
    pub position_offset: usize,
    /// The position of each row, where that is not the end of its entry's key.
    pub positions: Option<Pairs>,
    /// For entries of an index, the record key of each selected row, once it is resolved.
    pub keys: Option<Pairs>,
    /// What stands in place of each row's value: its whole record, or its projection.
    pub values: Vec<Option<Bytes>>,
    /// The rows that are results, ascending.
    pub selection: Vec<u32>,
    /// How many entries were read for this batch, and how many matches an offset dropped.
    pub scanned_count: usize,
    pub skipped_count: usize,
    pub has_more: bool,
}

impl<'p> RowBatch<'p> {
    /// A batch in which all of `entries` are selected.
    pub fn new(
        entries: Pairs,
        index: Option<&'p Index>,
        position_offset: usize,
        has_more: bool,
    ) -> Self {
        let (selection, scanned_count) = ((0..entries.len() as u32).collect(), entries.len());
        Self {
            entries,
            index,
            position_offset,
            selection,
            scanned_count,
            has_more,
            ..Self::default()
        }
    }

    /// The indexes of the selected rows.
    #[inline]
    pub fn iter_rows(&self) -> impl ExactSizeIterator<Item = usize> {
        self.selection.iter().map(|&row| row as usize)
    }

    #[inline(always)]
    pub fn get_position(&self, row: usize) -> &[u8] {
        match &self.positions {
            Some(positions) => positions.at(row).0,
            None => &self.entries.at(row).0[self.position_offset..],
        }
    }

    /// The record's key and the row's value. Entries of an index need [`Self::resolve_keys`] first.
    #[inline(always)]
    pub fn get_record(&self, row: usize) -> (&[u8], &[u8]) {
        let (key, value) = self.entries.at(row);
        let key = self.keys.as_ref().map_or(key, |keys| keys.at(row).0);
        (key, self.values.get(row).and_then(Option::as_deref).unwrap_or(value))
    }

    /// The key and value that a [`RowReader`] of `content` opens.
    #[inline(always)]
    pub fn get_row(&self, row: usize, content: RowContent<'_>) -> (&[u8], &[u8]) {
        match content {
            RowContent::Record => self.get_record(row),
            RowContent::Key | RowContent::IndexEntry(_) => self.entries.at(row),
        }
    }

    pub fn resolve_keys(&mut self, table: &Table) -> Result<()> {
        let (Some(index), None) = (self.index, &self.keys) else { return Ok(()) };
        let mut keys = Pairs::with_capacity(self.entries.len(), self.selection.len() * 16);
        for row in self.iter_rows() {
            (keys.len()..row).for_each(|_| keys.push(&[], &[]));
            let (key, value) = self.entries.at(row);
            keys.push_joined(&[&table.prefix, index.parse_entry(key, value)?.primary_key], &[]);
        }
        self.keys = Some(keys);
        Ok(())
    }

    /// Keeps the selected rows that pass `test`.
    #[inline]
    pub fn retain_rows(
        &mut self,
        mut test: impl FnMut(&Self, usize) -> Result<bool>,
    ) -> Result<()> {
        let mut kept_count = 0;
        for index in 0..self.selection.len() {
            let row = self.selection[index];
            if test(self, row as usize)? {
                self.selection[kept_count] = row;
                kept_count += 1;
            }
        }
        self.selection.truncate(kept_count);
        Ok(())
    }

    /// Replaces the value of each selected row with what `write` encodes, given the row's index in
    /// the selection and in the batch.
    pub fn replace_values(
        &mut self,
        mut write: impl FnMut(&Self, (usize, usize), &mut Encoder) -> Result<()>,
    ) -> Result<()> {
        let (mut out, mut ends) = (
            Encoder::with_capacity(32 * self.selection.len()),
            Vec::with_capacity(self.selection.len()),
        );
        for row in self.iter_rows().enumerate() {
            write(self, row, &mut out)?;
            ends.push(out.bytes.len());
        }
        let (bytes, mut start) = (Bytes::from(out.bytes), 0);
        self.values.resize(self.entries.len(), None);
        for (&row, end) in self.selection.iter().zip(ends) {
            self.values[row as usize] = Some(bytes.slice(std::mem::replace(&mut start, end)..end));
        }
        Ok(())
    }

    /// Whether some row's value is only the header of a split record.
    pub fn has_split_record(&self) -> bool {
        match self.values.is_empty() {
            true => self.entries.iter().any(|(_, value)| is_split_header(value)),
            false => self.iter_rows().any(|row| is_split_header(self.get_record(row).1)),
        }
    }

    /// Whether `entries` are exactly the records of the selected rows.
    pub fn is_plain(&self) -> bool {
        self.index.is_none() && self.values.is_empty() && self.selection.len() == self.entries.len()
    }
}
