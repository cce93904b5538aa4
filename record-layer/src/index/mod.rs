//! The kinds of index, a file each. A new kind is an [`IndexMaintainer`], an [`IndexKind`] and a
//! line in [`Index::get_maintainer`].

pub(crate) mod aggregate;
pub(crate) mod footprint;
pub(crate) mod foreign_key;
pub(crate) mod maintainer;
mod min_max;
pub(crate) mod rank;
mod text;
pub(crate) mod unique;
pub(crate) mod update;

use kv_core::Pairs;

use self::maintainer::{AggregateFunction, IndexMaintainer, ValueMaintainer};
use crate::catalog::index_spec::IndexKind;
use crate::error::{Result, error};
use crate::metadata::index::{Index, IndexedRecord};
use crate::metadata::table::Table;

impl Index {
    #[inline]
    pub fn get_maintainer(&self) -> &'static dyn IndexMaintainer {
        match self.definition.spec.kind {
            IndexKind::Value => &ValueMaintainer,
            IndexKind::Unique => &unique::UniqueMaintainer,
            IndexKind::Text => &text::TextMaintainer,
            IndexKind::Rank => &rank::RankMaintainer,
            IndexKind::Reference { .. } => &foreign_key::ForeignKeyMaintainer,
            IndexKind::Count => &aggregate::AdditiveMaintainer::Count,
            IndexKind::Sum => &aggregate::AdditiveMaintainer::Sum,
            IndexKind::Min => &min_max::MinMaxMaintainer(AggregateFunction::Min),
            IndexKind::Max => &min_max::MinMaxMaintainer(AggregateFunction::Max),
        }
    }

    /// The column in which one record can have several values.
    #[inline]
    pub fn get_fan_out_column(&self) -> Option<usize> {
        self.get_maintainer().get_fan_out_column(self)
    }

    /// Appends the entries of `record`, ascending and without repeats.
    pub fn append_entries(&self, record: &IndexedRecord<'_>, out: &mut Pairs) -> Result<()> {
        if !self.condition.evaluate(
            &(&self.condition_columns[..], &record.fields),
            &[],
            &mut Vec::new(),
        )? {
            return Ok(());
        }
        if self.get_fan_out_column().is_none() {
            return self.get_maintainer().append_entries(self, record, out);
        }
        let mut found = Pairs::with_capacity(32, 1024);
        self.get_maintainer().append_entries(self, record, &mut found)?;
        let mut sorted: Vec<_> = found.iter().collect();
        sorted.sort_unstable();
        sorted.dedup();
        sorted.into_iter().for_each(|(key, value)| out.push(key, value));
        Ok(())
    }
}

/// Checks that each index of `table` has columns that its kind can maintain.
///
/// A table that requires a missing feature only loses such an index, whose rules may have changed.
pub(crate) fn validate_indexes(table: &mut Table) -> Result<()> {
    let validate = |index: &Index| {
        index
            .get_maintainer()
            .check_definition(index)
            .map_err(|rule| error!(InvalidInput for index, "index {index}: {rule}"))
    };
    for position in (0..table.indexes.len()).rev() {
        match validate(&table.indexes[position]) {
            Err(_) if !table.definition.is_supported() => table.hide_index(position),
            result => result?,
        }
    }
    Ok(())
}
