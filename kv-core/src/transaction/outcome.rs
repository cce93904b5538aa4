//! Futures that outlive a transaction and depend on how it ends.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use tokio::sync::{OwnedSemaphorePermit, SetOnce, oneshot};

use super::attempt::ended_error;
use crate::engine::Engine;
use crate::engine::reply::Reply;
use crate::error::{Error, ErrorKind, Result, code};
use crate::mutation::Versionstamp;

/// A transaction's [`Versionstamp`]. Await it after the commit: inside the transaction it would
/// wait forever.
///
/// It fails if the attempt that it came from wrote nothing or did not commit.
#[derive(Clone, Debug, Default)]
pub struct PendingStamp(Arc<SetOnce<Result<Versionstamp>>>);

impl PendingStamp {
    pub(super) fn failed(error: Error) -> Self {
        Self(Arc::new(SetOnce::new_with(Some(Err(error)))))
    }
}

impl IntoFuture for PendingStamp {
    type Output = Result<Versionstamp>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.0.wait().await.clone() })
    }
}

/// Completes once its transaction has committed and the key's stored value differs from the one
/// that the transaction saw. A change that is quickly undone may go unnoticed.
///
/// It fails if the attempt that it came from does not commit. Dropping it ends the watch.
#[must_use = "dropping a watch ends it"]
pub struct Watch(BoxFuture<'static, Result<()>>);

impl Future for Watch {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.0.as_mut().poll(context)
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}

/// The futures that wait for an attempt's outcome.
#[derive(Default)]
pub(super) struct Waiters {
    stamp: Option<PendingStamp>,
    watches: Vec<Watcher>,
}

struct Watcher {
    key: Vec<u8>,
    baseline: Option<Bytes>,
    activate: oneshot::Sender<Reply<()>>,
}

impl Waiters {
    pub fn is_empty(&self) -> bool {
        self.stamp.is_none() && self.watches.is_empty()
    }

    pub fn take(&mut self) -> Self {
        std::mem::take(self)
    }

    pub fn stamp(&mut self) -> PendingStamp {
        self.stamp.get_or_insert_default().clone()
    }

    pub fn watch(
        &mut self,
        key: &[u8],
        baseline: Option<Bytes>,
        permit: OwnedSemaphorePermit,
    ) -> Watch {
        let (activate, activated) = oneshot::channel();
        self.watches.push(Watcher { key: key.to_vec(), baseline, activate });
        Watch(Box::pin(async move {
            let _permit = permit;
            activated.await.map_err(|_| ended_error())?.await
        }))
    }

    pub fn notify(self, engine: &dyn Engine, outcome: &Result<Option<Versionstamp>>) {
        if let Some(stamp) = self.stamp {
            stamp.0.set(extract_versionstamp(outcome)).expect("`self` was its only setter");
        }
        for Watcher { key, baseline, activate } in self.watches {
            // An error here only means that the watch was dropped.
            let _ = activate.send(match outcome {
                Ok(_) => engine.watch(&key, baseline),
                Err(error) => Err(error.clone()).into(),
            });
        }
    }
}

fn extract_versionstamp(outcome: &Result<Option<Versionstamp>>) -> Result<Versionstamp> {
    match outcome {
        Ok(Some(stamp)) => Ok(*stamp),
        Ok(None) => {
            let message = "the transaction wrote nothing, so it has no versionstamp";
            Err(Error::coded(code::NO_COMMIT_VERSION, message))
        }
        Err(error) if matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::OutcomeUnknown) => {
            Err(error.clone())
        }
        Err(error) => {
            let message = format!("the transaction has no versionstamp: {error}");
            Err(Error::coded(code::TRANSACTION_INVALID_VERSION, message))
        }
    }
}
