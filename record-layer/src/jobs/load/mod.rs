//! Loading any number of records.
//!
//! A load stores the longest prefix of its input that satisfies the constraints, whatever the batch
//! size. `pipeline` stores rows in order until one violates a unique index or a reference. Later
//! rows may resolve that, so `segment` takes over until they have.

mod constraints;
pub(crate) mod detach;
mod graph;
mod key_table;
mod key_usage;
mod pipeline;
pub(crate) mod report;
mod segment;
pub(crate) mod validator;

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;

use futures_util::future::BoxFuture;

use super::{JobContext, JobOptions};
use crate::context::WriteContext;
use crate::error::{Error, ErrorKind, Result};
use crate::expression::predicate::TableRef;
use crate::metadata::row::Row;
use crate::storage::batch_size::BATCH_BYTE_LIMIT;
use crate::store::StoreContext;
use crate::write::save::OnConflict;

type RowSource<'a> = dyn Iterator<Item = Result<Row>> + Send + 'a;

/// Puts `rows` into `table`, and returns their number.
pub(crate) async fn load_rows(
    store: &StoreContext,
    job_options: &JobOptions<'_>,
    table: TableRef,
    name: &str,
    rows: &mut RowSource<'_>,
) -> Result<u64> {
    let job = JobContext::new(store, job_options, format!("load {name}"));
    let committed_count = AtomicU64::new(0);
    let loader =
        Loader { job: &job, table, committed_count: &committed_count, phase: Phase::Input };
    let result = loader.load_rows(rows).await;
    let committed_count = committed_count.into_inner();
    result.map(|()| committed_count).map_err(|error| error.after_committing(committed_count))
}

/// Which rows a [`Loader`] stores. A reference cycle that exceeds a transaction is loaded twice.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Input,
    Detached,
    Reattached,
}

#[derive(Clone, Copy)]
struct Loader<'a> {
    job: &'a JobContext<'a>,
    table: TableRef,
    /// The length of the prefix of the rows that is stored.
    committed_count: &'a AtomicU64,
    phase: Phase,
}

impl<'a> Loader<'a> {
    /// The future is boxed because a segment loads some of its rows through this method.
    fn load_rows(self, source: &'a mut RowSource<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let mut input = Input { buffered: VecDeque::new(), source: Some(source), error: None };
            while let Err(error) = pipeline::load_in_order(self, &mut input).await {
                match error.kind() {
                    ErrorKind::UniqueViolation | ErrorKind::ReferenceViolation => {
                        segment::load_segment(self, &mut input).await?
                    }
                    _ => return Err(error),
                }
            }
            input.take_error().map_or(Ok(()), Err)
        })
    }

    async fn report_progress(self, row_count: u64) {
        self.job.advance(if self.phase == Phase::Detached { 0 } else { row_count }).await;
    }
}

/// The rows that remain to be loaded, up to the first error.
struct Input<'a> {
    buffered: VecDeque<Row>,
    source: Option<&'a mut RowSource<'a>>,
    error: Option<Error>,
}

impl Input<'_> {
    fn take_batch(&mut self, max_rows: usize) -> Vec<Row> {
        let (mut rows, mut byte_count) = (Vec::new(), 0);
        while rows.len() < max_rows && byte_count < BATCH_BYTE_LIMIT {
            match self.buffered.pop_front().map(Ok).or_else(|| self.source.as_mut()?.next()) {
                Some(Ok(row)) => {
                    byte_count += estimate_row_bytes(&row);
                    rows.push(row);
                }
                end => {
                    self.error = self.error.take().or(end.and_then(Result::err));
                    self.source = None;
                    break;
                }
            }
        }
        rows
    }

    fn push_front(&mut self, rows: impl Iterator<Item = Row>) {
        self.buffered = rows.chain(self.buffered.drain(..)).collect();
    }

    /// Ends the input with `error`, in place of its remaining rows.
    fn fail(&mut self, error: Error) {
        *self = Self { buffered: VecDeque::new(), source: None, error: Some(error) };
    }

    fn is_exhausted(&self) -> bool {
        self.buffered.is_empty() && self.source.is_none()
    }

    fn take_error(&mut self) -> Option<Error> {
        self.error.take()
    }
}

/// The approximate share of a transaction that `row` takes, with its conflict ranges.
fn estimate_row_bytes(row: &Row) -> usize {
    row.value.len() + 4 * row.key.len() + 100
}

async fn save_rows(tx: &WriteContext, table: TableRef, rows: &[Row]) -> Result<()> {
    tx.save_all(tx.schema.resolve_table(table)?, rows, OnConflict::Replace).await
}

/// Lets other tasks run during a long loop that never waits. `step` counts its iterations.
async fn yield_periodically(step: u64) {
    if step % 256 == 255 {
        kv_core::runtime::yield_now().await;
    }
}
