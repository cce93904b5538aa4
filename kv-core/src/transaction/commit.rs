//! Taking an attempt from its last write to a known outcome.

use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::BoxFuture;
use tokio::sync::OwnedRwLockReadGuard;
use tracing::{debug, trace};

use super::attempt::Attempt;
use super::retry::{RetryState, is_inside_lock_holder};
use crate::client::Client;
use crate::client::range_lock::RangeLockGuard;
use crate::engine::Commit;
use crate::error::{Error, ErrorKind, Result};
use crate::mutation::Versionstamp;
use crate::time_slice::yield_if_expired;

impl RetryState {
    /// Commits the attempt. Boxed, so that it is compiled once rather than into every loop.
    pub fn commit<'a>(
        &'a mut self,
        attempt: &'a Attempt,
    ) -> BoxFuture<'a, Result<Option<Versionstamp>>> {
        Box::pin(async move {
            let outcome = self.prepare_and_send(attempt).await;
            attempt.finish(&outcome);
            yield_if_expired(attempt.client.env()).await;
            outcome.map_err(|error| self.add_retry_context(attempt, error))
        })
    }

    async fn prepare_and_send(&mut self, attempt: &Attempt) -> Result<Option<Versionstamp>> {
        let client = &attempt.client;
        let prepared = attempt.prepare_commit();
        for dependency in attempt.take_commit_dependencies() {
            self.deadline.run_with_timeout(client, dependency).await??;
        }
        let Some((mut commit, reads)) = prepared? else {
            return self.confirm_reads(attempt).await.map(|()| None);
        };
        self.wait_for_range_lock(client, &commit).await?;
        let _shared_guards = self.wait_for_reservations(client, &commit).await?;
        if self.conflict_count > 0 {
            self.read_ranges.clone_from(&commit.read_conflicts);
        }
        // A cluster takes a read version for every commit anyway. Taking it here distinguishes an
        // unreachable cluster from an unknown outcome, and orders the commit before any fence.
        if client.engine().loses_replies() || !commit.read_conflicts.is_empty() {
            self.deadline.run_with_timeout(client, attempt.get_snapshot()).await??;
        }
        commit.snapshot = attempt.existing_snapshot().cloned();
        commit.priority = client.options().priority;
        self.deadline.check(client)?;

        trace!(mutations = commit.mutations.len(), bytes = commit.mutations.byte_len(), "commit");
        let accepted =
            if self.range_locks.is_empty() { None } else { client.engine().accept(&commit) };
        let outcome = match accepted {
            None => self.deadline.run_without_cancellation(client, send(client, commit)).await,
            Some(Err(error)) => Ok(Err(error)),
            Some(Ok(durable)) => {
                // Release the locks early, so that the next holder can read this commit while it is
                // synced.
                let _lock_refs: Vec<_> =
                    self.range_locks.drain(..).map(RangeLockGuard::release).collect();
                self.deadline.run_without_cancellation(client, durable).await
            }
        };
        let outcome = outcome.unwrap_or_else(|timed_out| Err(unknown_outcome_error(timed_out)));
        let counters = &client.core().counters;
        match &outcome {
            Ok(_) => _ = counters.commits.fetch_add(1, Relaxed),
            Err(error) if error.kind() == ErrorKind::Conflict => {
                counters.conflicts.fetch_add(1, Relaxed);
                let range =
                    error.conflicting_key().and_then(|key| reads.find_range_containing(key));
                self.conflicting_range = range.map(|(begin, end)| (begin.to_vec(), end.to_vec()));
            }
            Err(_) => {}
        }
        outcome.map(Some)
    }

    /// Waits until all that the attempt has read is durable, for one that commits nothing itself.
    pub fn confirm_reads<'a>(&'a mut self, attempt: &'a Attempt) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.range_locks.clear();
            self.reservation = None;
            if attempt.has_speculative_reads() {
                let snapshot = attempt.existing_snapshot().cloned();
                let barrier =
                    attempt.client.engine().commit(Commit { snapshot, ..Commit::default() });
                self.deadline.run_with_timeout(&attempt.client, barrier).await??;
            }
            Ok(())
        })
    }

    /// Waits for the attempts that have reserved what `commit` writes. The guards keep the next
    /// such attempts from starting before `commit` has completed.
    async fn wait_for_reservations(
        &mut self,
        client: &Client,
        commit: &Commit,
    ) -> Result<Vec<OwnedRwLockReadGuard<()>>> {
        let entries =
            client.core().reservations.find_overlapping(commit, self.reservation.as_ref());
        let mut guards = Vec::new();
        if !entries.is_empty() && !self.is_manual && !is_inside_lock_holder() {
            for entry in entries {
                let lock = entry.lock_shared(client.env().clock());
                guards.extend(self.deadline.run_with_timeout(client, lock).await?);
            }
            self.attempt_started = Some(client.env().clock().now());
        }
        Ok(guards)
    }

    /// Waits for the lock on a range that `commit` writes into, if there is one.
    async fn wait_for_range_lock(&mut self, client: &Client, commit: &Commit) -> Result<()> {
        if !self.is_manual
            && self.range_locks.is_empty()
            && self.reservation.is_none()
            && let Some(lock_ref) = client.core().range_locks.find_overlapping(commit)
            && !is_inside_lock_holder()
        {
            // A commit that read the range will conflict by now, so it keeps the lock for its next
            // attempt.
            let is_conflicting = lock_ref.is_read_by(commit);
            let guard =
                self.deadline.run_with_timeout(client, lock_ref.lock(client.env().clock())).await?;
            self.range_locks.extend(guard.filter(|_| is_conflicting));
            self.has_new_range_lock = !self.range_locks.is_empty();
            // The wait may exceed the five-second limit, which must not count as a slow attempt.
            self.attempt_started = Some(client.env().clock().now());
        }
        Ok(())
    }
}

async fn send(client: &Client, mut commit: Commit) -> Result<Versionstamp> {
    let engine = client.engine();
    let read_version = match &commit.snapshot {
        Some(snapshot) if engine.loses_replies() && client.options().uses_idempotency_ids => {
            snapshot.version()
        }
        _ => return engine.commit(commit).await,
    };
    let idempotency_keys = &client.core().idempotency_keys;
    let idempotency_id = idempotency_keys.attach_id(&mut commit, read_version, client.env());
    let outcome = match engine.commit(commit).await {
        Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
            let stamp = idempotency_id.resolve(client).await.map_err(unknown_outcome_error)?;
            debug!(has_committed = stamp.is_some(), "resolved a commit whose reply was lost");
            let message = "the connection was lost before the commit was applied";
            stamp.ok_or_else(|| Error::new(ErrorKind::Unavailable, message))
        }
        outcome => outcome,
    };
    idempotency_keys.release(idempotency_id, outcome.is_ok());
    outcome
}

fn unknown_outcome_error(cause: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::OutcomeUnknown,
        format!("the commit may or may not have been applied: {cause}"),
    )
}
