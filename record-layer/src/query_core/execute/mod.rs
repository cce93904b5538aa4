//! Executes plans. Each operator is a file, and yields batches of rows on demand.
//!
//! A consumer asks for no more rows than it may need. That keeps both the reads and the read
//! conflicts of a query with a limit narrow.

pub(crate) mod batch;
mod concatenate;
mod distinct;
pub(crate) mod driver;
mod fetch;
pub(super) mod filter;
mod key_merge;
mod merge_key;
mod ordered_merge;
pub(crate) mod point_lookup;
mod project;
pub(crate) mod related;
mod scan;
mod semi_join;
mod skip;
mod sort;

use futures_util::future::BoxFuture;

use self::batch::RowBatch;
use self::concatenate::Concatenate;
use self::distinct::Distinct;
use self::driver::ScanLimits;
use self::fetch::Fetch;
use self::key_merge::KeyMerge;
use self::ordered_merge::OrderedMerge;
use self::project::Project;
use self::scan::RangeScan;
use self::semi_join::SemiJoin;
use self::skip::Skip;
use self::sort::Sort;
use super::plan::{Plan, PlanNode};
use crate::error::Result;
use crate::storage::key_range::KeyRange;

/// About how many bytes one batch holds.
pub(crate) const BATCH_BYTES: usize = 256 << 10;
const MAX_BATCH_ROWS: usize = 4096;

trait Operator<'p>: Send {
    /// The next rows in order: about `row_count` at most, and perhaps none even if more follow.
    fn next_batch(&mut self, row_count: usize) -> BoxFuture<'_, Result<RowBatch<'p>>>;

    /// Like `next_batch`, for rows that will be dropped. An operator that can pass up to `row_count`
    /// of them without reading them only counts those, as skipped.
    fn skip_batch(&mut self, row_count: usize) -> BoxFuture<'_, Result<RowBatch<'p>>> {
        self.next_batch(row_count)
    }

    /// The boundary between the rows so far and the rest, after a batch that had more.
    fn get_boundary(&self) -> Vec<u8>;
}

type BoxedOperator<'p> = Box<dyn Operator<'p> + 'p>;

/// What the operators of one execution share.
#[derive(Clone, Copy)]
struct OperatorContext<'p> {
    tx: &'p kv_core::ReadTx,
    plan: &'p Plan<'p>,
    limits: ScanLimits,
    is_reversed: bool,
}

/// The operator that yields the rows of `node` with positions in `range`.
fn open_operator<'p>(
    context: OperatorContext<'p>,
    node: &'p PlanNode<'p>,
    range: &KeyRange,
) -> BoxedOperator<'p> {
    let open_input = |input| open_operator(context, input, range);
    match node {
        PlanNode::Scan(ranges) => Box::new(RangeScan::new(context, ranges, range)),
        PlanNode::DistinctScan { ranges, needs_records } => {
            Box::new(Distinct::new(context, ranges, range, *needs_records))
        }
        PlanNode::OrderedMerge { ranges, position_offsets } => {
            Box::new(OrderedMerge::new(context, (ranges, position_offsets), range))
        }
        PlanNode::KeyMerge(keys) => Box::new(KeyMerge::new(context, keys, range)),
        PlanNode::Concatenate(parts) => Box::new(Concatenate::new(context, parts)),
        PlanNode::Fetch(input) => {
            Box::new(Fetch::new(context, open_input(input), input.get_content()))
        }
        PlanNode::Filter { input, conjuncts } => Box::new(filter::by_conjuncts(
            context,
            open_input(input),
            input.get_content(),
            conjuncts,
        )),
        PlanNode::ClosureFilter { input, filters } => {
            Box::new(filter::by_closures(context, open_input(input), filters))
        }
        PlanNode::SemiJoin { input, conjuncts } => {
            Box::new(SemiJoin::new(context, open_input(input), conjuncts))
        }
        PlanNode::Sort { input, columns, is_presorted, is_input_reversed } => {
            Box::new(Sort::new(context, (input, *is_input_reversed), columns, *is_presorted, range))
        }
        PlanNode::Skip(input) => Box::new(Skip::new(open_input(input), context.limits.skip_count)),
        PlanNode::ReadCovered(input) => Box::new(project::read_covered(context, open_input(input))),
        PlanNode::Project(input) => {
            Box::new(Project::new(context, open_input(input), input.get_content()))
        }
    }
}

impl<'p> Operator<'p> for BoxedOperator<'p> {
    fn next_batch(&mut self, row_count: usize) -> BoxFuture<'_, Result<RowBatch<'p>>> {
        (**self).next_batch(row_count)
    }

    fn skip_batch(&mut self, row_count: usize) -> BoxFuture<'_, Result<RowBatch<'p>>> {
        (**self).skip_batch(row_count)
    }

    fn get_boundary(&self) -> Vec<u8> {
        (**self).get_boundary()
    }
}

/// An operator that changes each batch of its input in place, with no reads of its own.
struct Transform<'p, F> {
    input: BoxedOperator<'p>,
    apply: F,
}

impl<'p, F: FnMut(&mut RowBatch<'p>) -> Result<()> + Send> Operator<'p> for Transform<'p, F> {
    fn next_batch(&mut self, row_count: usize) -> BoxFuture<'_, Result<RowBatch<'p>>> {
        Box::pin(async move {
            let mut batch = self.input.next_batch(row_count).await?;
            (self.apply)(&mut batch).map(|()| batch)
        })
    }

    fn get_boundary(&self) -> Vec<u8> {
        self.input.get_boundary()
    }
}
