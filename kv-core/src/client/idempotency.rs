//! Idempotency IDs, which determine whether a commit was applied when its reply was lost.
//!
//! A commit writes its ID and versionstamp to a slot, a key that no concurrent commit uses, and
//! adds a read conflict on a unique fence key. After a lost reply, a second commit writes a
//! conflict on the fence, so that the first can no longer be applied. The slot then shows whether
//! it was.
//!
//! | Key | Value |
//! |---|---|
//! | `\xfc` | The expiry watermark: older slots may have been garbage-collected |
//! | `\xfc`, time (8 bytes), random (8) | Versionstamp (10) and ID (16) of the last commit to use the slot |
//! | A slot's key, then an ID | None: the fence is only ever a conflict range |
//!
//! A slot is reused once its commit's outcome is known, so there are about as many as there are
//! concurrent commits. The first commit in a new slot garbage-collects the expired ones.

use std::time::Duration;

use parking_lot::Mutex;

use super::Client;
use super::backoff::Backoff;
use crate::engine::{Commit, Engine, Priority};
use crate::env::Env;
use crate::error::{Error, ErrorKind, Result};
use crate::keys::successor;
use crate::mutation::{Atomic, Op, Versionstamp};
use crate::pairs::Pairs;
use crate::write_buffer::read_set::merge_ranges;

const PREFIX: &[u8] = b"\xfc";
const WATERMARK_KEY: &[u8] = PREFIX;
/// How long a slot is reused.
const SLOT_LIFETIME: Duration = Duration::from_hours(1);
/// How long a slot is kept. The difference allows for long outages and for clocks that disagree.
const RETENTION: Duration = Duration::from_hours(24);

/// The slots that no commit is using.
#[derive(Default)]
pub(crate) struct IdempotencyKeyPool(Mutex<Vec<Slot>>);

struct Slot {
    key: Vec<u8>,
    created: Duration,
    has_collected_garbage: bool,
}

/// The ID of one commit. Dropping it abandons its slot permanently, since the commit may still be
/// applied.
pub(crate) struct IdempotencyId {
    slot: Slot,
    id: [u8; 16],
}

impl IdempotencyKeyPool {
    /// Adds an idempotency ID to `commit`, which reads at `read_version`.
    pub(crate) fn attach_id(
        &self,
        commit: &mut Commit,
        read_version: u64,
        env: &Env,
    ) -> IdempotencyId {
        let now = env.clock().unix_time();
        let reusable = std::iter::from_fn(|| self.0.lock().pop())
            .find(|slot| now.abs_diff(slot.created) < SLOT_LIFETIME);
        let slot = reusable.unwrap_or_else(|| {
            let key = [PREFIX, &encode(now), &env.random().to_be_bytes()].concat();
            Slot { key, created: now, has_collected_garbage: false }
        });
        if !slot.has_collected_garbage {
            let watermark = encode(slot.created.saturating_sub(RETENTION));
            commit.mutations.push_joined(Op::ClearRange, &[PREFIX, &[0]], &[PREFIX, &watermark]);
            commit.mutations.push(Op::Atomic(Atomic::ByteMax), WATERMARK_KEY, &watermark);
        }
        let id = (u128::from(read_version) << 64 | u128::from(env.random())).to_be_bytes();
        let stamp_then_id: [&[u8]; 3] = [&Versionstamp::default(), &id, &0u32.to_le_bytes()];
        commit.mutations.push_joined(Op::SetStampedValue, &[&slot.key], &stamp_then_id);

        let idempotency_id = IdempotencyId { slot, id };
        idempotency_id.push_fence(&mut commit.read_conflicts);
        commit.read_conflicts = merge_ranges(&commit.read_conflicts);
        // FoundationDB would add a range of its own to a commit that does not conflict with itself.
        idempotency_id.push_fence(&mut commit.write_conflicts);
        idempotency_id
    }

    /// Returns the slot of a commit whose outcome is known to the pool.
    pub(crate) fn release(
        &self,
        IdempotencyId { mut slot, .. }: IdempotencyId,
        has_committed: bool,
    ) {
        slot.has_collected_garbage |= has_committed;
        self.0.lock().push(slot);
    }
}

impl IdempotencyId {
    /// Returns the commit's versionstamp, or `None` if it was not applied and never will be.
    pub async fn resolve(&self, client: &Client) -> Result<Option<Versionstamp>> {
        let mut backoff = Backoff::default();
        loop {
            match self.fence_and_read(client.engine().as_ref()).await {
                Err(error) if error.is_retryable() => backoff.sleep(client, &error).await,
                result => return result,
            }
        }
    }

    async fn fence_and_read(&self, engine: &dyn Engine) -> Result<Option<Versionstamp>> {
        let mut fence = Commit::default();
        self.push_fence(&mut fence.write_conflicts);
        engine.commit(fence).await?;

        let snapshot = engine.snapshot(Priority::Normal).await?;
        let found = snapshot.get_many(&[&self.slot.key, WATERMARK_KEY]).await?;
        let (slot, watermark) = (found[0].as_deref(), found[1].as_deref());
        if let Some((stamp, id)) = slot.and_then(<[u8]>::split_first_chunk)
            && id == self.id
        {
            return Ok(Some(*stamp));
        }
        if watermark.is_some_and(|watermark| *watermark > encode(self.slot.created)[..]) {
            let message = "the commit's idempotency ID may have expired; check the clients' clocks";
            return Err(Error::new(ErrorKind::OutcomeUnknown, message));
        }
        Ok(None)
    }

    fn push_fence(&self, ranges: &mut Pairs) {
        let fence = [&self.slot.key[..], &self.id].concat();
        ranges.push(&fence, &successor(&fence));
    }
}

fn encode(unix_time: Duration) -> [u8; 8] {
    unix_time.as_secs().to_be_bytes()
}
