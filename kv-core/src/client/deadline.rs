//! The timeout and the cancellation that bound every wait.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::{self, BoxFuture};
use tokio_util::sync::CancellationToken;

use super::Client;
use crate::error::{Error, Result, code};

/// When a transaction's timeout started. It starts at the first wait or check, so that a
/// transaction whose replies are all ready reads no clock and sets no timer.
#[derive(Clone, Copy, Default)]
pub(crate) struct Deadline {
    started: Option<Duration>,
}

impl Deadline {
    pub fn starting_now(client: &Client) -> Self {
        Self { started: Some(client.env().clock().now()) }
    }

    /// Fails if the timeout has expired or the transaction was cancelled.
    pub fn check(&mut self, client: &Client) -> Result<()> {
        check_cancelled(client)?;
        self.remaining_time(client).map(drop)
    }

    /// Runs `work` until the timeout expires or the transaction is cancelled.
    pub async fn run_with_timeout<F: Future>(
        &mut self,
        client: &Client,
        work: F,
    ) -> Result<F::Output> {
        let mut work = pin!(work);
        self.poll_with_timeout(client, client.options().cancellation(), |context| {
            work.as_mut().poll(context)
        })
        .await
    }

    /// Runs `work` until the timeout expires. For commits, which a cancellation cannot undo.
    pub async fn run_without_cancellation<F: Future>(
        &mut self,
        client: &Client,
        work: F,
    ) -> Result<F::Output> {
        let mut work = pin!(work);
        self.poll_with_timeout(client, None, |context| work.as_mut().poll(context)).await
    }

    /// Takes a function rather than a future, which would be copied once for each layer.
    #[inline]
    pub fn poll_with_timeout<T>(
        &mut self,
        client: &Client,
        cancellation: Option<&CancellationToken>,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> impl Future<Output = Result<T>> {
        let mut timer = None;
        poll_fn(move |context| match poll(context) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => self.poll_timer(client, cancellation, &mut timer, context).map(Err),
        })
    }

    /// Reads the clock on every poll, because timers do not fire in a task that has exhausted its
    /// tokio budget.
    fn poll_timer(
        &mut self,
        client: &Client,
        cancellation: Option<&CancellationToken>,
        timer: &mut Option<BoxFuture<'static, ()>>,
        context: &mut Context<'_>,
    ) -> Poll<Error> {
        let remaining_time = match self.remaining_time(client) {
            Ok(remaining_time) => remaining_time,
            Err(error) => return Poll::Ready(error),
        };
        let timer = timer.get_or_insert_with(|| {
            let timer = match remaining_time {
                Some(remaining_time) => client.env().clock().sleep(remaining_time),
                None => Box::pin(future::pending()),
            };
            let Some(token) = cancellation.cloned() else { return timer };
            Box::pin(async { _ = token.run_until_cancelled_owned(timer).await })
        });
        timer.as_mut().poll(context).map(|()| match cancellation {
            Some(token) if token.is_cancelled() => cancelled_error(),
            _ => timeout_error(client),
        })
    }

    fn remaining_time(&mut self, client: &Client) -> Result<Option<Duration>> {
        let Some(timeout) = client.options().timeout else { return Ok(None) };
        let now = client.env().clock().now();
        match timeout.saturating_sub(now - *self.started.get_or_insert(now)) {
            Duration::ZERO => Err(timeout_error(client)),
            remaining_time => Ok(Some(remaining_time)),
        }
    }
}

#[inline]
pub(crate) fn check_cancelled(client: &Client) -> Result<()> {
    match client.options().cancellation() {
        Some(token) if token.is_cancelled() => Err(cancelled_error()),
        _ => Ok(()),
    }
}

fn cancelled_error() -> Error {
    Error::coded(code::TRANSACTION_CANCELLED, "the transaction was cancelled")
}

fn timeout_error(client: &Client) -> Error {
    let timeout = client.options().timeout.unwrap_or_default();
    Error::coded(
        code::TRANSACTION_TIMED_OUT,
        format!("the transaction timed out after {timeout:?}"),
    )
}
