//! Reading.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::try_join_all;

use super::attempt::Attempt;
use super::estimate::estimate_size;
use super::range::RangeRead;
use super::validate::{validate_bound, validate_key, validate_range};
use crate::engine::reply::Reply;
use crate::engine::{Batch, METADATA_VERSION_KEY, RangeCount, RangeRequest, Snapshot};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::limits;
use crate::mutation::Versionstamp;
use crate::pairs::Pairs;
use crate::time_slice::{yield_after_point_read, yield_if_expired};
use crate::write_buffer::scan_range::ScanRange;
use crate::write_buffer::{Atomics, Lookup};

/// A handle that reads within one attempt of a transaction.
///
/// Reads see one version of the database, overlaid with the transaction's earlier writes. Clones
/// belong to the same attempt, and fail once it is over.
#[derive(Clone)]
pub struct ReadTx {
    pub(super) attempt: Arc<Attempt>,
    /// Whether reads through this handle add conflicts.
    conflicts: bool,
}

impl ReadTx {
    #[inline]
    pub(crate) fn new(attempt: Arc<Attempt>) -> Self {
        Self { conflicts: attempt.writable, attempt }
    }

    /// A handle to the same transaction whose reads add no conflicts.
    pub fn snapshot(&self) -> ReadTx {
        Self { attempt: self.attempt.clone(), conflicts: false }
    }

    /// The database's clock and random numbers.
    #[inline]
    pub fn env(&self) -> &Env {
        self.attempt.client.env()
    }

    /// How many attempts came before this one.
    pub fn attempt(&self) -> u32 {
        self.attempt.number
    }

    /// What ended the previous attempt.
    pub fn last_error(&self) -> Option<Error> {
        self.attempt.last_error.clone()
    }

    /// Makes this attempt fail as if a read had given `error`, which it returns. With a retryable
    /// error, the loop runs the closure again whatever that returns.
    pub fn fail(&self, error: Error) -> Error {
        self.attempt.fail(error)
    }

    /// Sets text to append to the error message if the retry loop ends with
    /// [`TooOld`](crate::ErrorKind::TooOld) or [`TimedOut`](crate::ErrorKind::TimedOut), such as
    /// the plan of a slow query. The last call of any attempt wins.
    pub fn set_failure_context(&self, context: &str) {
        *self.attempt.failure_context.lock() = Some(context.into());
    }

    /// Roughly how many bytes are stored from `begin` up to `end`, as
    /// [`Database::estimated_size`](crate::Database::estimated_size) reports. It ignores this
    /// transaction's writes, and adds no conflict.
    pub async fn estimate_size(&self, begin: &[u8], end: &[u8]) -> Result<u64> {
        self.attempt.check_open()?;
        // An invalid range is the caller's error, which must not count as a failed read.
        validate_range(begin, end)?;
        self.attempt
            .await_reply(estimate_size(self.attempt.client.engine().as_ref(), begin, end))
            .await
    }

    /// The version that reads see. The five-second limit starts when it is first needed.
    pub async fn read_version(&self) -> Result<u64> {
        self.attempt.check_open()?;
        Ok(self.attempt.get_snapshot().await?.version())
    }

    /// The stamp of the last [bump](crate::WriteTx::bump_metadata_version) before the read version.
    /// It comes with that version, and adds no conflict.
    pub async fn metadata_version(&self) -> Result<Option<Versionstamp>> {
        self.attempt.check_open()?;
        Ok(self.attempt.get_snapshot().await?.metadata_version())
    }

    /// The value of `key`.
    pub async fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let value = match self.look_up(key)? {
            Lookup::Known(value) => value,
            Lookup::Stored(atomics) => {
                let snapshot = self.attempt.get_snapshot().await?;
                let reply = match key {
                    METADATA_VERSION_KEY => Ok(encode_metadata_version(snapshot.as_ref())).into(),
                    _ => snapshot.get(key),
                };
                match reply {
                    Reply::Ready(Some(Ok(stored))) => atomics.apply(stored),
                    other => {
                        let stored = self.attempt.wait(other).await?;
                        self.attempt.state().cache_value(key, &stored);
                        return Ok(atomics.apply(stored));
                    }
                }
            }
        };
        yield_after_point_read(self.env()).await;
        Ok(value)
    }

    /// The values of `keys`, in one round trip. Reading one of them again then costs none.
    pub async fn get_many(&self, keys: &[&[u8]]) -> Result<Vec<Option<Bytes>>> {
        let is_plain = |key: &&[u8]| key.first() < Some(&0xFF) && key.len() <= limits::KEY_BYTES;
        if !self.attempt.writable && !self.attempt.has_state() && keys.iter().all(is_plain) {
            self.attempt.check_open()?;
            return self.read_stored_values(keys).await;
        }
        // The few keys whose result is not simply the stored value.
        let (mut known, mut dependent) = (Vec::new(), Vec::new());
        let mut unresolved_keys = Vec::with_capacity(keys.len());
        for (index, &key) in keys.iter().enumerate() {
            match self.look_up(key)? {
                Lookup::Known(value) => known.push((index, value)),
                Lookup::Stored(_) if key == METADATA_VERSION_KEY => {
                    known.push((
                        index,
                        encode_metadata_version(self.attempt.get_snapshot().await?.as_ref()),
                    ));
                }
                Lookup::Stored(atomics) => {
                    dependent.extend((!atomics.is_empty()).then_some((index, atomics)));
                    unresolved_keys.push(key);
                }
            }
        }
        let mut values = self.read_stored_values(&unresolved_keys).await?;
        if !known.is_empty() {
            let (mut known, mut stored) = (known.into_iter().peekable(), values.into_iter());
            let value = |index| match known.next_if(|(at, _)| *at == index) {
                Some((_, value)) => value,
                None => stored.next().expect("the other keys were read"),
            };
            values = (0..keys.len()).map(value).collect();
        }
        for (index, atomics) in dependent {
            values[index] = atomics.apply(values[index].take());
        }
        Ok(values)
    }

    /// Starts a read of the keys from `begin` up to `end`. An inverted range is empty.
    pub fn range(&self, begin: &[u8], end: &[u8]) -> RangeRead {
        RangeRead::new(self.clone(), begin, end)
    }

    /// The first rows of a range, which may be fewer than were asked for. With `more`, the read
    /// conflict ends at the last row. An empty or inverted range has no rows.
    pub async fn batch(&self, request: RangeRequest<'_>) -> Result<Batch> {
        let request = self.validate_request(request)?;
        if request.begin >= request.end {
            Ok(Batch::default())
        } else if self.attempt.writable {
            self.read_batch_with_writes(request).await
        } else {
            self.read_stored_batch(request).await
        }
    }

    /// A [`batch`](Self::batch) for each of `requests`, in one round trip.
    pub async fn batch_many(&self, requests: &[RangeRequest<'_>]) -> Result<Vec<Batch>> {
        if self.attempt.writable {
            return Box::pin(try_join_all(requests.iter().map(|&request| self.batch(request))))
                .await;
        }
        let (snapshot, mut replies) =
            (self.attempt.get_snapshot().await?, Vec::with_capacity(requests.len()));
        for &request in requests {
            let request = self.validate_request(request)?;
            replies.push(match request.begin < request.end {
                true => snapshot.range(request),
                false => Ok(Batch::default()).into(),
            });
            yield_after_point_read(self.env()).await;
        }
        if replies.iter().all(|reply| matches!(reply, Reply::Ready(Some(Ok(_))))) {
            return replies
                .into_iter()
                .map(|reply| reply.now_or_never().expect("the reply is ready"))
                .collect();
        }
        self.attempt.wait(Reply::later(try_join_all(replies))).await
    }

    /// Like [`batch`](Self::batch), for a caller that needs only the number of rows. In a read-only
    /// transaction the embedded engine copies none of them.
    pub async fn count_batch(&self, request: RangeRequest<'_>) -> Result<RangeCount> {
        let request = self.validate_request(request)?;
        if self.attempt.writable || request.begin >= request.end {
            return Ok(self.batch(request).await?.to_count());
        }
        let reply = self.attempt.get_snapshot().await?.count_range(request);
        self.attempt.await_reply(reply).await
    }

    #[inline]
    fn validate_request<'r>(&self, request: RangeRequest<'r>) -> Result<RangeRequest<'r>> {
        self.attempt.check_open()?;
        let (begin, end) = (validate_bound(request.begin)?, validate_bound(request.end)?);
        Ok(RangeRequest { begin, end, limit: request.limit.max(1), ..request })
    }

    /// Makes the commit conflict with later writes to the range, as a read of it would. It does
    /// nothing in a read-only transaction or on a [snapshot](Self::snapshot) handle.
    pub fn add_read_conflict(&self, begin: &[u8], end: &[u8]) -> Result<()> {
        let (begin, end) = validate_range(begin, end)?;
        if self.conflicts {
            self.attempt.open_state()?.buffer.add_read_conflict(begin, end);
        }
        Ok(())
    }

    /// Looks `key` up in the write buffer and the cache of values, and records the read.
    #[inline]
    fn look_up(&self, key: &[u8]) -> Result<Lookup> {
        let attempt = &*self.attempt;
        attempt.check_open()?;
        validate_key(key)?;
        if key.len() > limits::KEY_BYTES {
            return Ok(Lookup::Known(None));
        }
        if attempt.writable || attempt.has_state() {
            self.look_up_in_state(key)
        } else {
            Ok(Lookup::Stored(Atomics::default()))
        }
    }

    fn look_up_in_state(&self, key: &[u8]) -> Result<Lookup> {
        let mut state = self.attempt.state();
        match state.buffer.get(key, self.conflicts) {
            Ok(Lookup::Stored(atomics)) if let Some(stored) = state.get_cached_value(key) => {
                Ok(Lookup::Known(atomics.apply(stored)))
            }
            Ok(lookup) => Ok(lookup),
            Err(error) => {
                drop(state);
                Err(self.attempt.fail(error))
            }
        }
    }

    async fn read_stored_values(&self, keys: &[&[u8]]) -> Result<Vec<Option<Bytes>>> {
        if keys.is_empty() {
            yield_after_point_read(self.env()).await;
            return Ok(Vec::new());
        }
        let reply = self.attempt.get_snapshot().await?.get_many(keys);
        let remote = matches!(reply, Reply::Pending(_));
        let values = self.attempt.await_reply(reply).await?;
        if remote {
            let mut state = self.attempt.state();
            keys.iter().zip(&values).for_each(|(key, value)| state.cache_value(key, value));
        }
        Ok(values)
    }

    async fn read_stored_batch(&self, request: RangeRequest<'_>) -> Result<Batch> {
        let reply = self.attempt.get_snapshot().await?.range(request);
        self.attempt.await_reply(reply).await
    }

    async fn read_batch_with_writes(&self, request: RangeRequest<'_>) -> Result<Batch> {
        let mut remaining = ScanRange::new(request.begin, request.end, request.reverse);
        let mut limit = request.limit;
        loop {
            let cleared =
                self.attempt.open_state()?.buffer.skip_known_empty(&mut remaining, self.conflicts);
            if remaining.is_empty() {
                return Ok(Batch::default());
            }
            let (range, stored) = if let Some(range) = cleared {
                yield_if_expired(self.env()).await;
                (range, Pairs::default())
            } else {
                let batch =
                    self.read_stored_batch(remaining.request(limit, request.target_bytes)).await?;
                let mut range = remaining.clone();
                if batch.more
                    && let Some((last, _)) = batch.rows.last()
                {
                    range.stop_after(last);
                }
                (range, batch.rows)
            };
            let overlaid = {
                let buffer = &mut self.attempt.open_state()?.buffer;
                buffer.overlay(&mut remaining, range, stored, &request, self.conflicts)
            };
            if let Some(batch) = overlaid.map_err(|error| self.attempt.fail(error))? {
                return Ok(batch);
            }
            // The transaction has cleared all of those rows, and perhaps many more.
            limit = limit.saturating_mul(4);
        }
    }
}

impl fmt::Debug for ReadTx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadTx").field("attempt", &self.attempt()).finish_non_exhaustive()
    }
}

fn encode_metadata_version(snapshot: &dyn Snapshot) -> Option<Bytes> {
    snapshot.metadata_version().map(|stamp| Bytes::copy_from_slice(&stamp))
}
