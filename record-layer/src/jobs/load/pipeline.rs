//! Loading rows in input order.
//!
//! A batch does its reads and planning while the previous one commits, and commits only after it.
//! So a failure leaves a known prefix.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::{Shared, poll_immediate};
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::oneshot;

use super::{Input, Loader, save_rows};
use crate::error::Result;
use crate::jobs::batch::{BatchCommitter, is_data_error};
use crate::metadata::row::Row;

/// Completes when the previous batch has committed, and fails if it never will.
type PreviousCommit = Shared<oneshot::Receiver<()>>;

/// After a retry, this many batches run one at a time. If each reads what the previous one writes,
/// as with a rank, starting early only wastes the first attempt.
const SERIAL_BATCH_COUNT: usize = 32;

enum CommitOutcome {
    FirstAttempt,
    Retried,
}

/// Loads the rows of `input`. On an error, the uncommitted rows are returned to `input`.
pub(super) async fn load_in_order(loader: Loader<'_>, input: &mut Input<'_>) -> Result<()> {
    let options = &loader.job.job_options;
    // Under a throttle, a batch that waited for the previous one could outlive its transaction.
    let max_depth = if options.records_per_second.is_some() { 1 } else { options.workers.min(2) };
    let (sender, receiver) = oneshot::channel();
    _ = sender.send(());
    let (mut last_commit, mut commits) = (receiver.shared(), FuturesOrdered::new());
    let (mut pending_batches, mut serial_count) = (VecDeque::<Arc<Vec<Row>>>::new(), 0_usize);
    // The value of `committed_count` at the start of the first pending batch.
    let mut batch_start = loader.committed_count.load(Relaxed);
    let error = loop {
        let depth = if serial_count > 0 { 1 } else { max_depth };
        let can_start_batch = !input.is_exhausted() && commits.len() < depth;
        // The first pending batch commits while the next one is encoded.
        let finished = if can_start_batch {
            poll_immediate(commits.next()).await.flatten()
        } else {
            commits.next().await
        };
        match finished {
            Some(Ok(outcome)) => {
                batch_start += pending_batches.pop_front().map_or(0, |rows| rows.len() as u64);
                serial_count = match outcome {
                    CommitOutcome::FirstAttempt => serial_count.saturating_sub(1),
                    CommitOutcome::Retried => SERIAL_BATCH_COUNT,
                };
            }
            Some(Err(error)) => break error,
            None if can_start_batch => {
                let rows = Arc::new(input.take_batch(loader.job.get_max_batch_size()));
                pending_batches.push_back(rows.clone());
                let (sender, receiver) = oneshot::channel();
                let previous_commit = std::mem::replace(&mut last_commit, receiver.shared());
                commits.push_back(commit_batch(loader, rows, previous_commit, sender));
            }
            None => return Ok(()),
        }
    };
    drop(commits);
    let committed_count = (loader.committed_count.load(Relaxed) - batch_start) as usize;
    let pending_rows = pending_batches.into_iter().flat_map(Arc::unwrap_or_clone);
    input.push_front(pending_rows.skip(committed_count));
    Err(error)
}

async fn commit_batch(
    loader: Loader<'_>,
    rows: Arc<Vec<Row>>,
    previous_commit: PreviousCommit,
    commit_sender: oneshot::Sender<()>,
) -> Result<CommitOutcome> {
    let wait_for_previous = || {
        let create_error =
            |_| kv_core::Error::new(kv_core::ErrorKind::Cancelled, "an earlier batch failed");
        previous_commit.clone().map(move |result| result.map_err(create_error))
    };
    let (mut rows, mut committer) =
        (&rows[..], BatchCommitter::with_initial_size(loader.job, rows.len()));
    let mut is_speculative = previous_commit.peek().is_none();
    let mut outcome = CommitOutcome::FirstAttempt;
    while !rows.is_empty() {
        let commit = committer.commit(|tx, batch_limits| async move {
            let rows = &rows[..batch_limits.record_count.min(rows.len())];
            if let Err(error) = save_rows(&tx, loader.table, rows).await {
                wait_for_previous().await?;
                return Err(error);
            }
            tx.raw().commit_after(wait_for_previous())?;
            Ok(rows.len())
        });
        match commit.await {
            Ok(row_count) => {
                rows = &rows[row_count..];
                loader.committed_count.fetch_add(row_count as u64, Relaxed);
                loader.report_progress(row_count as u64).await;
            }
            // The attempt may only have missed the writes of the previous batch.
            Err(error) if is_speculative && is_data_error(&error) => wait_for_previous().await?,
            Err(error) => return Err(error),
        }
        is_speculative = false;
        if !rows.is_empty() {
            outcome = CommitOutcome::Retried;
        }
    }
    wait_for_previous().await?;
    _ = commit_sender.send(());
    Ok(outcome)
}
