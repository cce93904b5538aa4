//! Keeps the records that satisfy conjuncts with tests of related records.

use futures_util::future::{BoxFuture, try_join_all};

use super::batch::RowBatch;
use super::related::{filter_keys, read_sources_of_batch};
use super::{BoxedOperator, Operator, OperatorContext};
use crate::error::Result;
use crate::expression::predicate::RelationDirection;
use crate::query_core::bound_query::BoundRelation;
use crate::query_core::planner::Output;
use crate::query_core::row_reader::{RowContent, RowReader};

pub(super) struct SemiJoin<'p> {
    context: OperatorContext<'p>,
    input: BoxedOperator<'p>,
    conjuncts: &'p [usize],
}

impl<'p> SemiJoin<'p> {
    pub fn new(
        context: OperatorContext<'p>,
        input: BoxedOperator<'p>,
        conjuncts: &'p [usize],
    ) -> Self {
        Self { context, input, conjuncts }
    }

    async fn filter(&mut self, row_count: usize) -> Result<RowBatch<'p>> {
        let (tx, planned) = (self.context.tx, self.context.plan.get_planned());
        let mut batch = self.input.next_batch(row_count).await?;
        let mut relations = Vec::new();
        for &conjunct in self.conjuncts {
            planned.conjuncts[conjunct].check_leaves(&mut |_| true, &mut |relation| {
                relations.push(relation);
                true
            });
        }
        let mut tests = Vec::with_capacity(relations.len());
        for &relation in &relations {
            tests.push(test_relation(tx, &planned.query.relations[relation], &batch));
        }
        let outcomes = try_join_all(tests).await?;
        let reader = RowReader::for_query(&planned.query, RowContent::Record);
        let (mut results, mut scratch, mut index) =
            (vec![false; planned.query.relations.len()], Vec::new(), 0);
        batch.retain_rows(|batch, row| {
            relations
                .iter()
                .zip(&outcomes)
                .for_each(|(&relation, outcomes)| results[relation] = outcomes[index]);
            index += 1;
            planned.evaluate(
                self.conjuncts,
                &reader.open(batch.get_record(row))?,
                &results,
                &mut scratch,
            )
        })?;
        Ok(batch)
    }
}

/// For each selected record of `batch`, whether some related record satisfies the relation's query.
async fn test_relation(
    tx: &kv_core::ReadTx,
    relation: &BoundRelation<'_>,
    batch: &RowBatch<'_>,
) -> Result<Vec<bool>> {
    if relation.direction == RelationDirection::ToSources {
        let sources = read_sources_of_batch(tx, relation, batch, (Output::Keys, 1)).await?;
        return Ok(sources.iter().map(|sources| !sources.is_empty()).collect());
    }
    let (keys, counts) = relation.reference.list_targets(batch)?;
    let matching = filter_keys(tx, &relation.query, &keys).await?;
    let mut outcomes = keys.iter().map(|(key, _)| matching.contains(key));
    Ok(counts
        .into_iter()
        .map(|count| outcomes.by_ref().take(count).filter(|&matches| matches).count() > 0)
        .collect())
}

impl<'p> Operator<'p> for SemiJoin<'p> {
    fn next_batch(&mut self, row_count: usize) -> BoxFuture<'_, Result<RowBatch<'p>>> {
        Box::pin(self.filter(row_count))
    }

    fn get_boundary(&self) -> Vec<u8> {
        self.input.get_boundary()
    }
}
