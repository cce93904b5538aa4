//! Taking one record from a queue without conflicting with other workers.
//!
//! Correctness rests on the conflict on the chosen record alone. The rest only makes conflicts
//! rare: workers of one process know what each other has chosen, and workers of several spread
//! their choices over more of the queue's head after each conflict.

use kv_core::Bytes;

use crate::context::{WriteContext, retry_on_concurrent_write};
use crate::error::Result;
use crate::query_core::execute::driver::{ScanLimits, ScanRow};
use crate::query_core::logical::LogicalQuery;
use crate::query_core::planner::Output;
use crate::query_core::run::{QueryRun, START};

impl WriteContext {
    /// The key and stored value of a match of `query` that no other transaction has claimed.
    pub async fn claim(&self, query: &LogicalQuery<'_>) -> Result<Option<(Vec<u8>, Bytes)>> {
        let (table, dequeue_locks, start_sequence) = (
            self.schema.resolve_table(query.table)?,
            &self.state.dequeue_locks,
            self.state.start_sequence,
        );
        let random = self.raw().env().random();
        let has_conflicted = self
            .raw()
            .last_error()
            .is_some_and(|error| error.kind() == kv_core::ErrorKind::Conflict);
        let (limits, snapshot) = (
            ScanLimits::for_rows(dequeue_locks.update_candidate_count(has_conflicted, random)),
            self.snapshot(),
        );
        loop {
            let (mut free, mut skipped) = (Vec::new(), Vec::new());
            retry_on_concurrent_write!(self, async {
                free.clear();
                skipped.clear();
                let mut visit = |row: ScanRow<'_>| {
                    let is_unlocked = dequeue_locks.is_unlocked(row.key, start_sequence);
                    if is_unlocked { &mut free } else { &mut skipped }.push(row.key.to_vec());
                    Ok(is_unlocked)
                };
                QueryRun::prepare(&snapshot, query, &START, limits, Output::Keys)
                    .await?
                    .visit_rows(&mut visit)
                    .await
            })?;
            let Some(start) = ((random >> 8) as usize).checked_rem(free.len()) else {
                // Waking on its own release would make a worker that keeps failing spin.
                let held_locks = &self.state.effects.lock().held_locks;
                skipped.retain(|key| held_locks.iter().all(|claim| claim.key != *key));
                if !skipped.is_empty() {
                    let counter_key =
                        self.schema.store.subspace.get_change_counter_key(&table.definition.name);
                    dequeue_locks.notify_on_release(&skipped, &counter_key);
                }
                return Ok(None);
            };
            free.rotate_left(start);
            if let Some(claim) =
                free.iter().find_map(|key| dequeue_locks.try_lock(key, start_sequence))
            {
                let key = claim.key.clone();
                self.state.effects.lock().held_locks.push(claim);
                if let Some(value) = table.load(self.raw(), &key).await? {
                    return Ok(Some((key, value)));
                }
            }
        }
    }
}
