//! An engine's response, which needs no allocation when it is ready immediately.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;

use crate::error::Result;

/// A future that may hold its result from the start.
#[must_use = "a reply may be an error"]
pub enum Reply<T> {
    /// The result, until it has been taken.
    Ready(Option<Result<T>>),
    /// The result is not yet available.
    Pending(BoxFuture<'static, Result<T>>),
}

impl<T> Reply<T> {
    /// A reply that `future` will give.
    pub fn later(future: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self::Pending(Box::pin(future))
    }

    /// A reply with the result passed through `convert`, which is ready if this one is.
    pub fn map<U>(self, convert: impl FnOnce(Result<T>) -> Result<U> + Send + 'static) -> Reply<U>
    where
        T: 'static,
    {
        match self {
            Self::Ready(result) => Reply::Ready(result.map(convert)),
            Self::Pending(future) => Reply::later(async { convert(future.await) }),
        }
    }
}

impl<T> From<Result<T>> for Reply<T> {
    #[inline]
    fn from(result: Result<T>) -> Self {
        Self::Ready(Some(result))
    }
}

// The result is only ever moved out, never pinned.
impl<T> Unpin for Reply<T> {}

impl<T> Future for Reply<T> {
    type Output = Result<T>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        match self.get_mut() {
            Self::Ready(result) => Poll::Ready(result.take().expect("polled after completion")),
            Self::Pending(future) => future.as_mut().poll(context),
        }
    }
}
