//! Reads single columns from an encoded record or an index entry, without decoding the rest.

use std::borrow::Cow;
use std::cell::Cell;

use smallvec::SmallVec;

use super::bound_query::{BoundQuery, OrderColumn};
use crate::codec::key::{append_ascending, make_descending, split_elements};
use crate::codec::row::Encoder;
use crate::codec::skip::{FieldSkipper, get_rest};
use crate::error::Result;
use crate::expression::bound_predicate::PredicateInput;
use crate::expression::interval_set::IntervalSet;
use crate::expression::key::Column;
use crate::metadata::index::Index;
use crate::metadata::table::Table;
use crate::types::descriptor::Shape;
use crate::types::scalar::Scalar;
use crate::types::value::Value;

/// What the rows of a batch hold.
#[derive(Clone, Copy)]
pub(crate) enum RowContent<'p> {
    /// Only the key of a record.
    Key,
    IndexEntry(&'p Index),
    /// A stored record or, above a projection, its output.
    Record,
}

/// Where a column is in a row.
#[derive(Clone, Copy)]
pub(crate) enum ColumnSource {
    /// This element of an entry's columns.
    IndexColumn { position: usize, is_descending: bool },
    /// This element of the primary key.
    KeyColumn(usize),
    /// This field of the record, or of those that the index covers.
    Field(usize),
}

impl<'p> RowContent<'p> {
    /// Where rows of this kind hold `column`, which is compiled in `version`. An element has the
    /// value only as it compares, so `is_exact` admits one only if it also has its representation.
    pub fn find_source(
        self,
        table: &Table,
        version: usize,
        column: &Column,
        is_exact: bool,
    ) -> Option<ColumnSource> {
        let index = match self {
            Self::Record => return Some(ColumnSource::Field(column.field)),
            _ if version != table.latest() => return None,
            Self::IndexEntry(index) => Some(index),
            Self::Key => None,
        };
        let is_usable = !column.is_each() && (!is_exact || column.is_restorable_from_element());
        let find_in = |columns: &[Column]| {
            columns.iter().position(|other| is_usable && other.has_same_values(column))
        };
        let in_index = index.and_then(|index| {
            let position = find_in(&index.columns)?;
            Some(ColumnSource::IndexColumn {
                position,
                is_descending: index.columns[position].codec.desc,
            })
        });
        let in_covered = || index?.covering.iter().position(|&field| field == column.field);
        in_index
            .or_else(|| find_in(&table.key).map(ColumnSource::KeyColumn))
            .or_else(|| in_covered().map(ColumnSource::Field))
    }
}

/// Reads some columns from rows of one kind.
pub(crate) struct RowReader<'p> {
    table: &'p Table,
    version: usize,
    shape: &'p Shape,
    content: RowContent<'p>,
    /// Each slot's column, and its source if these rows hold it.
    columns: SmallVec<(&'p Column, Option<ColumnSource>), 8>,
    /// For each slot that is an integer among the encoded fields, its type and its field.
    integer_fields: SmallVec<Option<(Scalar, usize)>, 8>,
    /// One for each of a row's encoded fields, unless no column is among them.
    skippers: SmallVec<FieldSkipper, 16>,
}

/// One row, open for reading.
pub(crate) struct RowView<'r> {
    reader: &'r RowReader<'r>,
    key: &'r [u8],
    value: &'r [u8],
    fields: Cow<'r, [u8]>,
    /// The last field that was located, and its offset, since columns are often read in order.
    cursor: Cell<(usize, usize)>,
}

impl<'p> RowReader<'p> {
    pub fn for_query(query: &'p BoundQuery<'p>, content: RowContent<'p>) -> Self {
        let is_exact = |slot: usize| query.aggregated_slots.contains(&slot);
        let columns =
            query.columns.iter().enumerate().map(|(slot, column)| (column, is_exact(slot)));
        Self::new(query.table, query.row_version, content, columns)
    }

    /// A reader of `columns`, each with whether its exact representation is needed.
    pub fn new(
        table: &'p Table,
        version: usize,
        content: RowContent<'p>,
        columns: impl Iterator<Item = (&'p Column, bool)>,
    ) -> Self {
        let shape = &table.definition.versions[version];
        let columns: SmallVec<_, 8> = columns
            .map(|(column, is_exact)| {
                (column, content.find_source(table, version, column, is_exact))
            })
            .collect();
        let fields = &shape.fields().list;
        let reads_fields =
            columns.iter().any(|(_, source)| matches!(source, Some(ColumnSource::Field(_))));
        let get_skipper = |node| FieldSkipper::new(shape, node);
        let skippers = match content {
            RowContent::Record if reads_fields => {
                fields.iter().map(|field| get_skipper(field.node)).collect()
            }
            RowContent::IndexEntry(index) if reads_fields => {
                index.covering.iter().map(|&field| get_skipper(fields[field].node)).collect()
            }
            _ => SmallVec::new(),
        };
        let get_integer_field = |&(column, source): &(&Column, _)| match source {
            Some(ColumnSource::Field(field)) => Some((column.get_integer_type()?, field)),
            _ => None,
        };
        let integer_fields = columns.iter().map(get_integer_field).collect();
        Self { table, version, shape, content, columns, integer_fields, skippers }
    }

    #[inline(always)]
    pub fn open<'r>(&'r self, (key, value): (&'r [u8], &'r [u8])) -> Result<RowView<'r>> {
        let fields = match self.content {
            _ if self.skippers.is_empty() => Cow::default(),
            RowContent::IndexEntry(index) => index.convert_covered_fields(
                self.version,
                self.table,
                &index.parse_entry(key, value)?,
            )?,
            _ => self.table.fields_in(self.version, key, value)?,
        };
        Ok(RowView { reader: self, key, value, fields, cursor: Cell::new((0, 0)) })
    }
}

/// A column's value in a row.
enum Location<'r> {
    Element {
        element: &'r [u8],
        is_descending: bool,
    },
    /// The encoded fields from the column's own on.
    Field(&'r [u8]),
}

impl RowView<'_> {
    /// The encoded fields from `field` on.
    #[inline(always)]
    fn seek_field(&self, field: usize) -> Result<&[u8]> {
        let (start, mut offset) =
            Some(self.cursor.get()).filter(|&(start, _)| start <= field).unwrap_or((0, 0));
        let (fields, shape) = (&*self.fields, self.reader.shape);
        for skipper in &self.reader.skippers[start..field] {
            offset = skipper.find_end(shape, fields, offset)?;
        }
        self.cursor.set((field, offset));
        get_rest(fields, offset)
    }

    /// Whether [`Self::read_integer`] can read the column, which is far quicker than the general ways.
    #[inline]
    pub fn has_integer(&self, slot: usize) -> bool {
        self.reader.integer_fields[slot].is_some()
    }

    #[inline(always)]
    pub fn read_integer(&self, slot: usize) -> Result<Option<i128>> {
        let RowReader { shape, columns, integer_fields, .. } = self.reader;
        let (scalar, field) = integer_fields[slot].expect("the caller checked `has_integer`");
        columns[slot].0.read_integer(scalar, shape, self.seek_field(field)?)
    }

    /// The start of an entry's key that holds all the columns in `slots`, if it does.
    #[inline]
    pub fn find_entry_prefix(&self, slots: &[usize]) -> Result<Option<&[u8]>> {
        let (RowContent::IndexEntry(index), mut column_count) = (self.reader.content, 0) else {
            return Ok(None);
        };
        for &slot in slots {
            let Some(ColumnSource::IndexColumn { position, .. }) = self.reader.columns[slot].1
            else {
                return Ok(None);
            };
            column_count = column_count.max(position + 1);
        }
        let rest = split_elements(&self.key[index.prefix.len()..], column_count)?.1;
        Ok(Some(&self.key[..self.key.len() - rest.len()]))
    }

    #[inline]
    fn locate(&self, slot: usize) -> Result<(&Column, Location<'_>)> {
        let RowReader { table, content, columns, .. } = self.reader;
        let (column, source) = columns[slot];
        let get_element = |primary_key, position| {
            Result::<_>::Ok(split_elements(split_elements(primary_key, position)?.1, 1)?.0)
        };
        let location =
            match (source.expect("the planner checked that these rows hold the column"), content) {
                (ColumnSource::Field(field), _) => Location::Field(self.seek_field(field)?),
                (
                    ColumnSource::IndexColumn { position, is_descending },
                    RowContent::IndexEntry(index),
                ) => Location::Element {
                    element: get_element(&self.key[index.prefix.len()..], position)?,
                    is_descending,
                },
                (ColumnSource::KeyColumn(position), RowContent::IndexEntry(index)) => {
                    let primary_key = index.parse_entry(self.key, self.value)?.primary_key;
                    Location::Element {
                        element: get_element(primary_key, position)?,
                        is_descending: false,
                    }
                }
                (
                    ColumnSource::KeyColumn(position) | ColumnSource::IndexColumn { position, .. },
                    _,
                ) => Location::Element {
                    element: get_element(table.get_primary_key(self.key), position)?,
                    is_descending: false,
                },
            };
        Ok((column, location))
    }

    /// Appends the ascending element of a column.
    #[inline]
    pub fn append_element(&self, slot: usize, out: &mut Vec<u8>) -> Result<()> {
        match self.locate(slot)? {
            (_, Location::Element { element, is_descending: false }) => {
                out.extend_from_slice(element)
            }
            (_, Location::Element { element, .. }) => append_ascending(element, out)?,
            (column, Location::Field(field)) => {
                column.codec.pack(column.read_value(self.reader.shape, field)?, out)
            }
        }
        Ok(())
    }

    /// Appends the row's position in the order of `columns`.
    #[inline]
    pub fn append_position(&self, columns: &[OrderColumn], out: &mut Vec<u8>) -> Result<()> {
        for &OrderColumn { slot, is_descending } in columns {
            let start = out.len();
            self.append_element(slot, out)?;
            if is_descending {
                make_descending(out, start);
            }
        }
        out.extend_from_slice(match self.reader.content {
            RowContent::IndexEntry(index) => index.parse_entry(self.key, self.value)?.primary_key,
            RowContent::Key | RowContent::Record => self.reader.table.get_primary_key(self.key),
        });
        Ok(())
    }

    /// Appends a column as the field that it is. See [`ProjectionItem::Field`].
    pub fn write_field(&self, slot: usize, adds_option: bool, out: &mut Encoder) -> Result<()> {
        match self.locate(slot)? {
            (column, Location::Field(field)) => match column.read_span(self.reader.shape, field)? {
                Some(span) => {
                    if adds_option {
                        out.put(true);
                    }
                    out.put_raw(span);
                }
                None => out.put(false),
            },
            (column, _) => column.codec.write(self.get_value(slot)?.as_ref(), out)?,
        }
        Ok(())
    }
}

impl PredicateInput for RowView<'_> {
    #[inline]
    fn is_in(&self, slot: usize, values: &IntervalSet, scratch: &mut Vec<u8>) -> Result<bool> {
        match self.locate(slot)? {
            (_, Location::Element { element, is_descending: false }) => {
                Ok(values.contains(element))
            }
            (_, Location::Element { element, .. }) => {
                scratch.clear();
                append_ascending(element, scratch).map(|()| values.contains(scratch))
            }
            (column, Location::Field(field)) => {
                column.is_in(self.reader.shape, field, values, scratch)
            }
        }
    }

    #[inline]
    fn get_value(&self, slot: usize) -> Result<Option<Value<'_>>> {
        match self.locate(slot)? {
            (column, Location::Element { mut element, is_descending }) => {
                column.codec.unpack_as(&mut element, is_descending)
            }
            (column, Location::Field(field)) => column.read_value(self.reader.shape, field),
        }
    }
}
