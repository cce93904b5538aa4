//! Replaces each row with what the query yields: some fields, and related records.
//!
//! The items are encoded one after another in this client's versions, so the result decodes as a tuple.

use futures_util::future::{BoxFuture, try_join_all};
use kv_core::Pairs;

use super::batch::RowBatch;
use super::related::read_sources_of_batch;
use super::{BoxedOperator, Operator, OperatorContext, Transform};
use crate::codec::row::Encoder;
use crate::error::Result;
use crate::query_core::bound_query::BoundItem;
use crate::query_core::logical::Cardinality;
use crate::query_core::planner::Output;
use crate::query_core::row_reader::{RowContent, RowReader};

/// Replaces each entry with the fields that it covers.
pub(super) fn read_covered<'p>(
    context: OperatorContext<'p>,
    input: BoxedOperator<'p>,
) -> impl Operator<'p> {
    let table = context.plan.table;
    let apply = move |batch: &mut RowBatch<'p>| {
        let index = batch.index.expect("only an index covers fields");
        batch.replace_values(|batch, (_, row), out| {
            let (key, value) = batch.entries.at(row);
            index
                .get_covered_fields(table, &index.parse_entry(key, value)?)
                .map(|fields| out.put_raw(&fields))
        })
    };
    Transform { input, apply }
}

pub(super) struct Project<'p> {
    context: OperatorContext<'p>,
    input: BoxedOperator<'p>,
    content: RowContent<'p>,
}

impl<'p> Project<'p> {
    pub fn new(
        context: OperatorContext<'p>,
        input: BoxedOperator<'p>,
        content: RowContent<'p>,
    ) -> Self {
        Self { context, input, content }
    }

    async fn project(&mut self, row_count: usize) -> Result<RowBatch<'p>> {
        let (table, items) =
            (self.context.plan.table, &self.context.plan.get_planned().query.items);
        let mut batch = self.input.next_batch(row_count).await?;
        let mut reads = Vec::with_capacity(items.len());
        for item in items {
            reads.push(read_related(self.context.tx, item, &batch));
        }
        let related = try_join_all(reads).await?;
        let columns = items.iter().filter_map(|item| {
            if let BoundItem::Field { column, .. } = item { Some((column, true)) } else { None }
        });
        let reader = RowReader::new(table, table.version, self.content, columns);
        batch.replace_values(|batch, (index, row), out| {
            let (key, value) = batch.get_row(row, self.content);
            let (view, mut slots) = (reader.open((key, value))?, 0..);
            for (item, related) in items.iter().zip(&related) {
                match item {
                    BoundItem::Record => out.put_raw(&table.fields(key, value)?),
                    BoundItem::Field { adds_option, .. } => {
                        view.write_field(slots.next().expect("it is endless"), *adds_option, out)?
                    }
                    BoundItem::Targets(..) | BoundItem::Sources(_) => {
                        out.put_raw(related.at(index).1)
                    }
                }
            }
            Ok(())
        })?;
        Ok(batch)
    }
}

/// For each selected record of `batch`, the encoded value of an item that is made of related records.
async fn read_related(
    tx: &kv_core::ReadTx,
    item: &BoundItem<'_>,
    batch: &RowBatch<'_>,
) -> Result<Pairs> {
    let (mut encoded, mut out) = (Pairs::default(), Encoder::default());
    match item {
        BoundItem::Record | BoundItem::Field { .. } => {}
        BoundItem::Targets(reference, cardinality) => {
            let (keys, counts) = reference.list_targets(batch)?;
            let keys = Vec::from_iter(keys.iter().map(|(key, _)| key));
            let mut targets = keys.iter().zip(reference.target.load_many(tx, &keys).await?);
            for count in counts {
                out.bytes.clear();
                match cardinality {
                    Cardinality::One => {}
                    Cardinality::Optional => out.put(count > 0),
                    Cardinality::Many => out.put(count as u64),
                }
                for (key, value) in targets.by_ref().take(count) {
                    let value = value.ok_or_else(|| reference.target.report_dangling_entry(key))?;
                    out.put_raw(&reference.target.fields(key, &value)?);
                }
                encoded.push(&[], &out.bytes);
            }
        }
        BoundItem::Sources(relation) => {
            for sources in
                read_sources_of_batch(tx, relation, batch, (Output::Values, usize::MAX)).await?
            {
                out.bytes.clear();
                out.put(sources.len() as u64);
                for (key, value) in sources.iter() {
                    match relation.query.logical.yields_records() {
                        true => out.put_raw(&relation.query.table.fields(key, value)?),
                        false => out.put_raw(value),
                    }
                }
                encoded.push(&[], &out.bytes);
            }
        }
    }
    Ok(encoded)
}

impl<'p> Operator<'p> for Project<'p> {
    fn next_batch(&mut self, row_count: usize) -> BoxFuture<'_, Result<RowBatch<'p>>> {
        Box::pin(self.project(row_count))
    }

    fn get_boundary(&self) -> Vec<u8> {
        self.input.get_boundary()
    }
}
