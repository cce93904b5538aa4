//! Keeps the rows that satisfy a predicate, or that pass the application's closures.

use super::batch::RowBatch;
use super::{BoxedOperator, Operator, OperatorContext, Transform};
use crate::error::Result;
use crate::metadata::table::Table;
use crate::query_core::logical::RowFilter;
use crate::query_core::plan::PlannedQuery;
use crate::query_core::row_reader::{RowContent, RowReader, RowView};

/// Tests the encoded rows, so a rejected one is never decoded.
pub(super) fn by_conjuncts<'p>(
    context: OperatorContext<'p>,
    input: BoxedOperator<'p>,
    content: RowContent<'p>,
    conjuncts: &'p [usize],
) -> impl Operator<'p> {
    let planned = context.plan.get_planned();
    let (reader, mut scratch) = (RowReader::for_query(&planned.query, content), Vec::new());
    let apply = move |batch: &mut RowBatch<'p>| {
        batch.retain_rows(|batch, row| {
            planned.evaluate(
                conjuncts,
                &reader.open(batch.get_row(row, content))?,
                &[],
                &mut scratch,
            )
        })
    };
    Transform { input, apply }
}

pub(super) fn by_closures<'p>(
    context: OperatorContext<'p>,
    input: BoxedOperator<'p>,
    filters: &'p [RowFilter<'p>],
) -> impl Operator<'p> {
    let table = context.plan.table;
    let apply = move |batch: &mut RowBatch<'p>| {
        batch.resolve_keys(table)?;
        batch.retain_rows(|batch, row| passes_filters(filters, table, batch.get_record(row)))
    };
    Transform { input, apply }
}

pub(crate) fn passes_filters(
    filters: &[RowFilter<'_>],
    table: &Table,
    (key, value): (&[u8], &[u8]),
) -> Result<bool> {
    filters.iter().try_fold(true, |passes, filter| Ok(passes && filter(table, key, value)?))
}

impl PlannedQuery<'_> {
    #[inline]
    pub(super) fn evaluate(
        &self,
        conjuncts: &[usize],
        row: &RowView<'_>,
        relation_results: &[bool],
        scratch: &mut Vec<u8>,
    ) -> Result<bool> {
        for &conjunct in conjuncts {
            if !self.conjuncts[conjunct].evaluate(row, relation_results, scratch)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
