//! Accumulates the rows of a plan in groups.

use foldhash::HashMap;
use kv_core::keys::load_prefix_u128;

use super::accumulator::Accumulator;
use super::{AggregateGroup, BoundTerm, encode_group};
use crate::error::Result;
use crate::expression::bound_predicate::PredicateInput;
use crate::expression::key::Column;
use crate::query_core::bound_query::BoundQuery;
use crate::query_core::row_reader::{RowReader, RowView};
use crate::query_core::run::QueryRun;

/// A hash table of groups. A group is the index of its first accumulator.
struct Groups<'a> {
    query: &'a BoundQuery<'a>,
    slots: &'a [usize],
    terms: &'a [BoundTerm],
    accumulators: Vec<Accumulator<'a>>,
    by_elements: HashMap<Vec<u8>, usize>,
    /// The same groups again, if they are by one integer, which is quicker to hash than to encode.
    by_integer: HashMap<Option<i128>, usize>,
    scratch: Vec<u8>,
}

impl Groups<'_> {
    /// The group with the elements in `scratch`, which is added if it is new.
    fn find_by_elements(&mut self) -> usize {
        if let Some(&group) = self.by_elements.get(&self.scratch) {
            return group;
        }
        let (group, columns) = (self.accumulators.len(), &self.query.columns);
        self.by_elements.insert(self.scratch.clone(), group);
        let create = |&(function, slot): &BoundTerm| {
            Accumulator::new(function, slot.map(|slot| &columns[slot]))
        };
        self.accumulators.extend(self.terms.iter().map(create));
        group
    }

    #[inline]
    fn find_group(&mut self, row: &RowView<'_>) -> Result<usize> {
        let integer = match *self.slots {
            [] => return Ok(0),
            [slot] if row.has_integer(slot) => Some(row.read_integer(slot)?),
            _ => None,
        };
        if let Some(&group) = integer.and_then(|integer| self.by_integer.get(&integer)) {
            return Ok(group);
        }
        self.scratch.clear();
        for &slot in self.slots {
            row.append_element(slot, &mut self.scratch)?;
        }
        let group = self.find_by_elements();
        self.by_integer.extend(integer.map(|integer| (integer, group)));
        Ok(group)
    }

    #[inline]
    fn add_row(&mut self, group: usize, row: &RowView<'_>) -> Result<()> {
        for (accumulator, &(_, slot)) in self.accumulators[group..].iter_mut().zip(self.terms) {
            match slot {
                None => accumulator.add_records(1),
                Some(slot) if accumulator.is_additive() && row.has_integer(slot) => {
                    row.read_integer(slot)?.into_iter().for_each(|n| accumulator.add_integer(n));
                }
                Some(slot) => {
                    if let Some(value) = row.get_value(slot)? {
                        accumulator.add_value(value, &mut self.scratch);
                    }
                }
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<AggregateGroup>> {
        let (shape, columns) = (self.query.table.shape(), &self.query.columns);
        let columns =
            self.slots.iter().map(|&slot| Column::for_any_type(shape, columns[slot].spec.clone()));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let mut groups = Vec::from_iter(self.by_elements);
        groups.sort_by_cached_key(|(elements, _)| load_prefix_u128(elements));
        // That leaves only long elements out of order.
        groups.sort();
        let finish_group = |(elements, group): (Vec<u8>, usize)| {
            let accumulators = &mut self.accumulators[group..][..self.terms.len()];
            Ok(AggregateGroup {
                key: encode_group(&columns, &elements)?,
                values: accumulators.iter_mut().map(Accumulator::finish).collect::<Result<_>>()?,
            })
        };
        groups.into_iter().map(finish_group).collect()
    }
}

/// The groups of the results of `run` by the columns in `slots`, in their order.
pub(super) async fn accumulate(
    run: &QueryRun<'_>,
    slots: &[usize],
    terms: &[BoundTerm],
) -> Result<Vec<AggregateGroup>> {
    let (query, content) = (&run.plan.get_planned().query, run.plan.root.get_content());
    let (accumulators, by_elements, by_integer, scratch) = Default::default();
    let mut groups = Groups { query, slots, terms, accumulators, by_elements, by_integer, scratch };
    if slots.is_empty() {
        groups.find_by_elements();
    }
    let (reader, mut execution) = (RowReader::for_query(query, content), run.start());
    if query.aggregated_slots.is_empty() {
        let row_count = execution.count_rows().await?;
        groups.accumulators.iter_mut().for_each(|count| count.add_records(row_count));
        return groups.finish();
    }
    let only_counts = terms.iter().all(|(_, slot)| slot.is_none());
    while let Some(mut batch) = execution.next_batch().await? {
        execution.accept_rows(&mut batch, |_, _| Ok(true))?;
        let mut rows = batch.iter_rows().map(|row| batch.get_row(row, content)).peekable();
        while let Some(row) = rows.next() {
            let view = reader.open(row)?;
            let group = groups.find_group(&view)?;
            groups.add_row(group, &view)?;
            // The following entries with the same columns are in the same group.
            let Some(prefix) = view.find_entry_prefix(slots)? else { continue };
            let same_group =
                std::iter::from_fn(|| rows.next_if(|(key, _)| starts_with_elements(key, prefix)));
            if only_counts {
                let row_count = same_group.count();
                groups.accumulators[group..][..terms.len()]
                    .iter_mut()
                    .for_each(|count| count.add_records(row_count));
            } else {
                for row in same_group {
                    groups.add_row(group, &reader.open(row)?)?;
                }
            }
        }
    }
    groups.finish()
}

#[inline(always)]
fn starts_with_elements(key: &[u8], prefix: &[u8]) -> bool {
    // A string goes on if its terminator turns out to be an escaped zero.
    key.starts_with(prefix) && key.get(prefix.len()) != Some(&0xFF)
}
