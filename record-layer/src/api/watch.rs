//! Waiting for a change without polling.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use tokio::sync::futures::OwnedNotified;

use crate::error::Result;

/// Completes once something has changed since the watch was made. Dropping it ends the watch.
///
/// Make the watch first, then look at the data, then await it: that way no change is missed.
#[must_use = "a watch does nothing unless it is awaited"]
pub struct Watch {
    pub(super) changed: Pin<Box<kv_core::Watch>>,
    /// For a watch on a type: the release of a record that `claim` skipped.
    pub(super) released: Option<Pin<Box<OwnedNotified>>>,
}

impl Future for Watch {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        if self.released.as_mut().is_some_and(|released| released.poll_unpin(context).is_ready()) {
            return Poll::Ready(Ok(()));
        }
        self.changed.poll_unpin(context).map_err(Into::into)
    }
}

debug_as_name!(Watch);
