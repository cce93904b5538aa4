//! The one wrapper that forwards [`Engine`] and [`Snapshot`], through an [`Interceptor`].

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;

use super::reply::Reply;
use super::{Batch, Commit, Engine, Priority, RangeCount, RangeRequest, Snapshot, StorageStats};
use crate::env::Env;
use crate::error::Result;
use crate::mutation::Versionstamp;

/// Hooks into the requests to an inner engine. Each default forwards its request unchanged.
pub(crate) trait Interceptor: Clone + Send + Sync + 'static {
    /// Whether to offer [`Engine::accept`] and [`Engine::snapshot_ahead`], which bypass
    /// `send_commit` and `map_snapshot_reply`. An imitation of a cluster offers neither.
    const ALLOWS_SPECULATION: bool;

    /// Whether the interceptor itself loses replies to commits.
    const LOSES_REPLIES: bool = false;

    /// Translates a key or range bound for the inner engine.
    fn map_key<'a>(&self, key: &'a [u8]) -> Cow<'a, [u8]> {
        key.into()
    }

    /// Translates a commit's mutations and conflict ranges for the inner engine.
    fn map_commit(&self, commit: Cow<'_, Commit>) -> Result<Commit> {
        Ok(commit.into_owned())
    }

    /// Translates the result of a commit back.
    fn map_commit_result<T>(&self, result: Result<T>) -> Result<T> {
        result
    }

    /// Translates a stored key back.
    fn unmap_key<'a>(&self, key: &'a [u8]) -> &'a [u8] {
        key
    }

    fn map_snapshot_reply(&self, reply: Reply<Arc<dyn Snapshot>>) -> Reply<Arc<dyn Snapshot>> {
        reply
    }

    fn map_read_reply<T: Send + 'static>(&self, reply: Reply<T>) -> Reply<T> {
        reply
    }

    /// Reads `request`, whose bounds are already translated.
    fn read_range(&self, inner: &dyn Snapshot, request: RangeRequest<'_>) -> Reply<Batch> {
        inner.range(request)
    }

    /// Sends `commit`, which is already translated.
    fn send_commit(&self, inner: &dyn Engine, commit: Commit) -> Reply<Versionstamp> {
        inner.commit(commit)
    }
}

/// An engine, or one of its snapshots, behind an interceptor.
pub(crate) struct Intercepted<T: ?Sized, I> {
    inner: Arc<T>,
    interceptor: I,
}

impl<I: Interceptor> Intercepted<dyn Engine, I> {
    pub fn new(inner: Arc<dyn Engine>, interceptor: I) -> Self {
        Self { inner, interceptor }
    }

    fn wrap_snapshot(&self, reply: Reply<Arc<dyn Snapshot>>) -> Reply<Arc<dyn Snapshot>> {
        let interceptor = self.interceptor.clone();
        let reply = self.interceptor.map_snapshot_reply(reply);
        reply.map(|inner| Ok(Arc::new(Intercepted { inner: inner?, interceptor }) as _))
    }

    fn unwrap_commit(&self, commit: Cow<'_, Commit>) -> Result<Commit> {
        let wrapper = commit.own_snapshot::<Intercepted<dyn Snapshot, I>>();
        let snapshot = wrapper.map(|wrapper| wrapper.inner.clone());
        Ok(Commit { snapshot, ..self.interceptor.map_commit(commit)? })
    }

    fn wrap_commit_reply(&self, reply: Reply<Versionstamp>) -> Reply<Versionstamp> {
        let interceptor = self.interceptor.clone();
        reply.map(move |result| interceptor.map_commit_result(result))
    }
}

impl<I: Interceptor> Engine for Intercepted<dyn Engine, I> {
    fn env(&self) -> &Env {
        self.inner.env()
    }

    fn snapshot(&self, priority: Priority) -> Reply<Arc<dyn Snapshot>> {
        self.wrap_snapshot(self.inner.snapshot(priority))
    }

    fn pin(&self) -> Reply<Arc<dyn Snapshot>> {
        self.wrap_snapshot(self.inner.pin())
    }

    fn commit(&self, commit: Commit) -> Reply<Versionstamp> {
        match self.unwrap_commit(Cow::Owned(commit)) {
            Ok(commit) => {
                self.wrap_commit_reply(self.interceptor.send_commit(&*self.inner, commit))
            }
            Err(error) => Err(error).into(),
        }
    }

    fn snapshot_ahead(&self) -> Option<Arc<dyn Snapshot>> {
        let inner = I::ALLOWS_SPECULATION.then(|| self.inner.snapshot_ahead())??;
        Some(Arc::new(Intercepted { inner, interceptor: self.interceptor.clone() }))
    }

    fn accept(&self, commit: &Commit) -> Option<Result<Reply<Versionstamp>>> {
        let result =
            match I::ALLOWS_SPECULATION.then(|| self.unwrap_commit(Cow::Borrowed(commit)))? {
                Ok(commit) => self.interceptor.map_commit_result(self.inner.accept(&commit)?),
                Err(error) => Err(error),
            };
        Some(result.map(|reply| self.wrap_commit_reply(reply)))
    }

    fn loses_replies(&self) -> bool {
        I::LOSES_REPLIES || self.inner.loses_replies()
    }

    fn watch(&self, key: &[u8], baseline: Option<Bytes>) -> Reply<()> {
        self.inner.watch(&self.interceptor.map_key(key), baseline)
    }

    fn split_points(&self, begin: &[u8], end: &[u8], chunk_bytes: u64) -> Reply<Vec<Bytes>> {
        let interceptor = self.interceptor.clone();
        let (begin, end) = (interceptor.map_key(begin), interceptor.map_key(end));
        let reply = self.inner.split_points(&begin, &end, chunk_bytes);
        reply.map(move |points| {
            Ok(points?.iter().map(|point| point.slice_ref(interceptor.unmap_key(point))).collect())
        })
    }

    fn estimated_size(&self, begin: &[u8], end: &[u8]) -> Reply<u64> {
        self.inner.estimated_size(&self.interceptor.map_key(begin), &self.interceptor.map_key(end))
    }

    fn compact(&self) -> Reply<()> {
        self.inner.compact()
    }

    fn stats(&self) -> StorageStats {
        self.inner.stats()
    }

    fn close(&self) -> Reply<()> {
        self.inner.close()
    }
}

impl<I: Interceptor> Snapshot for Intercepted<dyn Snapshot, I> {
    fn version(&self) -> u64 {
        self.inner.version()
    }

    fn metadata_version(&self) -> Option<Versionstamp> {
        self.inner.metadata_version()
    }

    fn get(&self, key: &[u8]) -> Reply<Option<Bytes>> {
        self.interceptor.map_read_reply(self.inner.get(&self.interceptor.map_key(key)))
    }

    fn get_many(&self, keys: &[&[u8]]) -> Reply<Vec<Option<Bytes>>> {
        let keys: Vec<_> = keys.iter().map(|key| self.interceptor.map_key(key)).collect();
        let keys: Vec<_> = keys.iter().map(|key| &**key).collect();
        self.interceptor.map_read_reply(self.inner.get_many(&keys))
    }

    fn range(&self, range: RangeRequest<'_>) -> Reply<Batch> {
        let Self { inner, interceptor } = self;
        let (begin, end) = (interceptor.map_key(range.begin), interceptor.map_key(range.end));
        let request = RangeRequest { begin: &begin, end: &end, ..range };
        interceptor.map_read_reply(interceptor.read_range(&**inner, request))
    }

    fn count_range(&self, range: RangeRequest<'_>) -> Reply<RangeCount> {
        let interceptor = self.interceptor.clone();
        let (begin, end) = (interceptor.map_key(range.begin), interceptor.map_key(range.end));
        let reply = self.inner.count_range(RangeRequest { begin: &begin, end: &end, ..range });
        self.interceptor.map_read_reply(reply).map(move |count| {
            let RangeCount { row_count, last_key } = count?;
            Ok(RangeCount {
                row_count,
                last_key: last_key.map(|key| interceptor.unmap_key(&key).into()),
            })
        })
    }
}
