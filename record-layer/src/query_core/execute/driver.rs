//! Pulls batches from a plan until its limits are reached, and says where to resume.

use std::time::Duration;

use kv_core::Pairs;

use super::batch::RowBatch;
use super::fetch::FIRST_LOOKUP_COUNT;
use super::{BoxedOperator, Operator, OperatorContext, open_operator};
use crate::error::{Error, ErrorKind, Result};
use crate::query_core::plan::Plan;
use crate::storage::key_range::KeyRange;

/// How long an execution that may stop early goes on, so that it ends within the five seconds on a
/// slow engine.
const BOUNDED_TIME: Duration = Duration::from_millis(1500);

/// When an execution stops.
#[derive(Clone, Copy)]
pub(crate) struct ScanLimits {
    /// After this many results.
    pub row_count: usize,
    /// After about this many entries, results or not. If that is a limit, so is [`BOUNDED_TIME`].
    pub entry_count: usize,
    /// After about this many bytes of results.
    pub byte_count: usize,
    /// How many matches the plan's offset has yet to drop.
    pub skip_count: usize,
    /// How many records the first batch may look up.
    pub first_lookup_count: usize,
}

impl ScanLimits {
    #[inline]
    pub fn for_rows(row_count: usize) -> Self {
        Self {
            row_count,
            entry_count: usize::MAX,
            byte_count: usize::MAX,
            skip_count: 0,
            first_lookup_count: FIRST_LOOKUP_COUNT,
        }
    }

    /// The same, within what one transaction reads with time to spare.
    pub fn bound_to_transaction(self) -> Self {
        Self { entry_count: self.row_count.saturating_add(50_000), byte_count: 16 << 20, ..self }
    }
}

/// One result.
#[derive(Clone, Copy)]
pub(crate) struct ScanRow<'a> {
    pub position: &'a [u8],
    pub key: &'a [u8],
    /// The stored record, or the encoded projection.
    pub value: &'a [u8],
}

pub(crate) struct Execution<'p> {
    context: OperatorContext<'p>,
    root: BoxedOperator<'p>,
    /// What is left of the limits.
    remaining: ScanLimits,
    deadline: Option<Duration>,
    /// How many rows were read and were no result, by which later batches grow.
    rejected_count: usize,
    scanned_count: usize,
    /// The matches so far, those of the offset included.
    pub consumed_count: usize,
    /// Whether the results are only counted, and have no limit.
    skips_all: bool,
    /// Once it has stopped: the boundary to resume from, unless it reached the end.
    outcome: Option<Option<Vec<u8>>>,
}

impl<'p> Execution<'p> {
    pub fn new(
        tx: &'p kv_core::ReadTx,
        plan: &'p Plan<'p>,
        range: &KeyRange,
        limits: ScanLimits,
    ) -> Self {
        let context = OperatorContext { tx, plan, limits, is_reversed: plan.is_reversed };
        Self {
            context,
            root: open_operator(context, &plan.root, range),
            remaining: limits,
            deadline: (limits.entry_count < usize::MAX)
                .then(|| tx.env().clock().now() + BOUNDED_TIME),
            rejected_count: 0,
            scanned_count: 0,
            consumed_count: 0,
            skips_all: false,
            outcome: (limits.row_count == 0).then_some(None),
        }
    }

    /// The next batch, which the caller passes to one of the methods that accept rows.
    pub async fn next_batch(&mut self) -> Result<Option<RowBatch<'p>>> {
        let plan = self.context.plan;
        if self.outcome.is_some() {
            if let Some(key) = plan.planned.as_ref().and_then(|planned| planned.choice_key) {
                plan.table.plan_cache.record_execution(key, self.scanned_count);
            }
            return Ok(None);
        }
        let row_count = self.remaining.row_count.saturating_add(self.rejected_count);
        let batch = match self.skips_all {
            true => self.root.skip_batch(row_count).await,
            false => self.root.next_batch(row_count).await,
        };
        match batch {
            Ok(batch) => Ok(Some(batch)),
            Err(error) if error.kind() == ErrorKind::TooOld => Err(self.explain_timeout(error)),
            Err(error) => Err(error),
        }
    }

    /// Runs to the end, and returns the number of results.
    pub async fn count_rows(&mut self) -> Result<usize> {
        let ScanLimits { row_count, skip_count, .. } = self.remaining;
        self.skips_all = row_count == usize::MAX;
        while let Some(mut batch) = self.next_batch().await? {
            self.accept_rows(&mut batch, |_, _| Ok(true))?;
        }
        Ok(self.consumed_count.saturating_sub(skip_count))
    }

    /// Offers each row to `accept`, by its index, and leaves in the batch those that were offered.
    #[inline]
    pub fn accept_rows(
        &mut self,
        batch: &mut RowBatch<'p>,
        mut accept: impl FnMut(&RowBatch<'p>, usize) -> Result<bool>,
    ) -> Result<()> {
        let before = self.remaining;
        self.scanned_count += batch.scanned_count;
        self.consumed_count += batch.skipped_count;
        if before.byte_count == usize::MAX && before.row_count > batch.selection.len() {
            // No limit is within reach, so a constant `accept` compiles this loop away.
            let mut accepted_count = 0;
            for row in batch.iter_rows() {
                accepted_count += usize::from(accept(batch, row)?);
            }
            self.consumed_count += accepted_count;
            self.remaining.row_count -= accepted_count;
        } else if self.accept_rows_to_limit(batch, accept)? {
            return Ok(());
        }
        // The rows of an offset are no sign that later ones will be rejected, and do not end a page.
        let examined_count = batch.scanned_count.saturating_sub(batch.skipped_count);
        self.rejected_count +=
            examined_count.saturating_sub(before.row_count - self.remaining.row_count);
        if !self.context.plan.has_full_sort() {
            self.remaining.entry_count = self.remaining.entry_count.saturating_sub(examined_count);
        }
        // Another batch like this one would be read, and then mostly dropped.
        let is_full =
            self.remaining.byte_count < (before.byte_count - self.remaining.byte_count) / 2;
        let is_late =
            self.deadline.is_some_and(|deadline| self.context.tx.env().clock().now() >= deadline);
        if !batch.has_more || self.remaining.entry_count == 0 || is_full || is_late {
            self.outcome = Some(batch.has_more.then(|| self.root.get_boundary()));
        }
        Ok(())
    }

    /// Offers rows until a limit is reached, and returns whether one was.
    #[inline]
    fn accept_rows_to_limit(
        &mut self,
        batch: &mut RowBatch<'p>,
        mut accept: impl FnMut(&RowBatch<'p>, usize) -> Result<bool>,
    ) -> Result<bool> {
        for index in 0..batch.selection.len() {
            let row = batch.selection[index] as usize;
            let accepted_count = usize::from(accept(batch, row)?);
            self.consumed_count += accepted_count;
            self.remaining.row_count -= accepted_count;
            if self.remaining.byte_count < usize::MAX {
                let value = batch
                    .values
                    .get(row)
                    .and_then(Option::as_deref)
                    .unwrap_or(batch.entries.at(row).1);
                self.remaining.byte_count = self.remaining.byte_count.saturating_sub(value.len());
            }
            if self.remaining.row_count == 0 || self.remaining.byte_count == 0 {
                let has_more = batch.has_more || index + 1 < batch.selection.len();
                self.outcome = Some(
                    has_more.then(|| self.context.plan.get_boundary_past(batch.get_position(row))),
                );
                batch.selection.truncate(index + 1);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Offers each row of `batch` to `visit`, which says whether it counts as a result.
    #[inline]
    pub fn visit_rows(
        &mut self,
        mut batch: RowBatch<'p>,
        visit: &mut RowVisitor<'_>,
    ) -> Result<()> {
        batch.resolve_keys(self.context.plan.table)?;
        self.accept_rows(&mut batch, |batch, row| {
            let (key, value) = batch.get_record(row);
            visit(ScanRow { position: batch.get_position(row), key, value })
        })
    }

    /// Accepts the rows of `batch`, and appends their keys and values to `rows`.
    pub fn append_rows(&mut self, mut batch: RowBatch<'p>, rows: &mut Pairs) -> Result<()> {
        batch.resolve_keys(self.context.plan.table)?;
        self.accept_rows(&mut batch, |_, _| Ok(true))?;
        if rows.is_empty() && batch.is_plain() {
            *rows = batch.entries;
            return Ok(());
        }
        let records = || batch.iter_rows().map(|row| batch.get_record(row));
        if rows.is_empty() {
            *rows = Pairs::with_capacity(
                batch.selection.len(),
                records().map(|(key, value)| key.len() + value.len()).sum(),
            );
        }
        records().for_each(|(key, value)| rows.push(key, value));
        Ok(())
    }

    /// Stops after the batch that was just accepted.
    pub fn stop(&mut self) {
        self.outcome.get_or_insert_with(|| Some(self.root.get_boundary()));
    }

    /// The boundary to resume from, unless the plan was read to its end.
    pub fn into_boundary(self) -> Option<Vec<u8>> {
        self.outcome.flatten()
    }

    #[cold]
    fn explain_timeout(&self, error: Error) -> Error {
        let advice = format!(
            "a query of {} did not finish within its transaction's five seconds. Its plan was:\n{}\nAdd an index on the fields \
             that it filters or orders by, or read it with `page`, `Store::scan` or a job",
            self.context.plan.table, self.context.plan
        );
        self.context.tx.set_failure_context(&advice);
        self.context.plan.table.attach_names(error).context(advice)
    }
}

/// Says whether a row counts as a result.
pub(crate) type RowVisitor<'v> = dyn FnMut(ScanRow<'_>) -> Result<bool> + Send + 'v;
