//! Writing.

use std::ops::Deref;
use std::sync::Arc;

use super::attempt::Attempt;
use super::outcome::{PendingStamp, Watch};
use super::read::ReadTx;
use super::validate::{
    METADATA_BUMP, normalize_mutation, validate_key_length, validate_mutation, validate_range,
};
use crate::error::{Error, Result, code};
use crate::limits;
use crate::mutation::{Atomic, Mutation, Mutations, Op};
use crate::write_buffer::size;

/// A handle that reads and writes within one attempt of a transaction.
///
/// Writes are buffered until the commit. One that fails changes nothing, and the transaction can
/// continue without it.
#[derive(Clone, Debug)]
pub struct WriteTx(ReadTx);

impl Deref for WriteTx {
    type Target = ReadTx;

    #[inline]
    fn deref(&self) -> &ReadTx {
        &self.0
    }
}

impl WriteTx {
    pub(crate) fn new(attempt: Arc<Attempt>) -> Self {
        Self(ReadTx::new(attempt))
    }

    /// Stores `value` under `key`.
    pub fn set(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.write(Mutation { op: Op::Set, key, param: value })
    }

    /// Removes `key`.
    pub fn clear(&self, key: &[u8]) -> Result<()> {
        self.write(Mutation { op: Op::Clear, key, param: &[] })
    }

    /// Removes the keys from `begin` up to `end`, at a cost that does not depend on their number.
    pub fn clear_range(&self, begin: &[u8], end: &[u8]) -> Result<()> {
        self.write(Mutation { op: Op::ClearRange, key: begin, param: end })
    }

    /// Changes the value of `key` without reading it, and so without a conflict.
    pub fn atomic(&self, op: Atomic, key: &[u8], operand: &[u8]) -> Result<()> {
        self.write(Mutation { op: Op::Atomic(op), key, param: operand })
    }

    /// Stores `value` under a key that holds the commit's versionstamp. `key` ends in the 4-byte
    /// little-endian offset of the ten bytes to replace, as `pack_with_versionstamp` makes it.
    ///
    /// The range of keys that it may get becomes unreadable to this transaction.
    pub fn set_stamped_key(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.write(Mutation { op: Op::SetStampedKey, key, param: value })
    }

    /// Like [`set_stamped_key`](Self::set_stamped_key), with the stamp and its offset in the value.
    /// The key becomes unreadable to this transaction.
    pub fn set_stamped_value(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.write(Mutation { op: Op::SetStampedValue, key, param: value })
    }

    /// Makes this commit's stamp the database's [metadata version](ReadTx::metadata_version).
    pub fn bump_metadata_version(&self) -> Result<()> {
        self.write(METADATA_BUMP)
    }

    /// Makes readers of the range conflict with this commit, as a write to it would.
    pub fn add_write_conflict(&self, begin: &[u8], end: &[u8]) -> Result<()> {
        let (begin, end) = validate_range(begin, end)?;
        let buffer = &mut self.attempt.open_state()?.buffer;
        buffer.check_capacity(size::conflicts(1, begin.len() + end.len()))?;
        buffer.add_write_conflict(begin, end);
        Ok(())
    }

    /// Makes all of these writes in order, or none if one is invalid or they do not fit.
    pub fn apply(&self, mutations: &Mutations) -> Result<()> {
        self.write_all(|| mutations.iter(), std::iter::empty)
    }

    /// Like [`apply`](Self::apply), but the writes take effect at the commit, after all others.
    /// The transaction's reads do not see them, so stamped ones make nothing unreadable.
    pub fn defer(&self, mutations: &Mutations) -> Result<()> {
        self.write_all(std::iter::empty, || mutations.iter())
    }

    /// [`apply`](Self::apply) and [`defer`](Self::defer) together: all of both, or none.
    pub fn apply_with_deferred(&self, now: &Mutations, deferred: &Mutations) -> Result<()> {
        self.write_all(|| now.iter(), || deferred.iter())
    }

    /// Delays this attempt's commit until `dependency` completes, and fails it if `dependency`
    /// fails.
    ///
    /// The commit is prepared meanwhile, which it is not while the closure itself waits.
    /// `dependency` should not wait for a write of the same keys, which may be queued behind this
    /// one.
    pub fn commit_after(
        &self,
        dependency: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Result<()> {
        self.attempt
            .open_state()
            .map(|mut state| state.commit_dependencies.push(Box::pin(dependency)))
    }

    /// About how much of [`TRANSACTION_BYTES`](crate::limits::TRANSACTION_BYTES) is used.
    pub fn approximate_size(&self) -> usize {
        self.attempt.state().buffer.approximate_size()
    }

    /// The stamp that this attempt's commit will have.
    pub fn versionstamp(&self) -> PendingStamp {
        let state = self.attempt.open_state();
        state.map_or_else(PendingStamp::failed, |mut state| state.waiters.stamp())
    }

    /// Reads `key`, and returns a future that completes once its value has changed. Return that
    /// from the closure and await it after the commit.
    pub async fn watch(&self, key: &[u8]) -> Result<Watch> {
        validate_key_length(key)?;
        let baseline = self.get(key).await?;
        let permit =
            self.attempt.client.core().watches.clone().try_acquire_owned().map_err(|_| {
                let message =
                    format!("{} watches are waiting, which is the limit", limits::WATCHES);
                Error::coded(code::TOO_MANY_WATCHES, message)
            })?;
        Ok(self.attempt.open_state()?.waiters.watch(key, baseline, permit))
    }

    fn write(&self, mutation: Mutation<'_>) -> Result<()> {
        self.write_all(|| std::iter::once(mutation), std::iter::empty)
    }

    #[inline]
    fn write_all<'a, Now, Deferred>(
        &self,
        now: impl Fn() -> Now,
        deferred: impl Fn() -> Deferred,
    ) -> Result<()>
    where
        Now: Iterator<Item = Mutation<'a>>,
        Deferred: Iterator<Item = Mutation<'a>>,
    {
        let (mut count, mut bytes, mut payload) = (0, 0, 0);
        for mutation in now().chain(deferred()) {
            validate_mutation(mutation)?;
            bytes += normalize_mutation(mutation).map_or(0, size::write);
            (count, payload) = (count + 1, payload + mutation.key.len() + mutation.param.len());
        }
        let read_version =
            self.attempt.existing_snapshot().map_or(0, |snapshot| snapshot.version());
        let buffer = &mut self.attempt.open_state()?.buffer;
        buffer.check_capacity(bytes)?;
        buffer.reserve(count, payload.min(bytes));
        now()
            .filter_map(normalize_mutation)
            .for_each(|mutation| buffer.write(mutation, read_version));
        deferred().filter_map(normalize_mutation).for_each(|mutation| buffer.defer(mutation));
        Ok(())
    }
}
