//! Timers, tasks and blocking calls that work under any executor, or none.
//!
//! Timers always run on a private tokio runtime, which starts its one thread on first use: the
//! caller's runtime may have no time driver, or a paused clock that skips ahead while a commit
//! waits for the disk. Tasks run on the caller's tokio runtime if there is one, so that a
//! single-threaded test schedules them deterministically, and otherwise on the private runtime.

use std::future::poll_fn;
use std::sync::LazyLock;
use std::task::Poll;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;

use crate::error::{Error, ErrorKind, Result};

static PRIVATE_RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(1).thread_name("kv-runtime").enable_time();
    builder.build().expect("a runtime without an I/O driver opens no file descriptor")
});

tokio::task_local! {
    /// Set while [`block_on`] polls its future.
    static IN_BLOCK_ON: ();
}

fn current_handle() -> Handle {
    Handle::try_current().unwrap_or_else(|_| PRIVATE_RUNTIME.handle().clone())
}

/// Completes after `duration` of real time. Other modules sleep through their `Env`.
pub(crate) fn sleep(duration: Duration) -> impl Future<Output = ()> + Send {
    let _context = PRIVATE_RUNTIME.enter();
    tokio::time::sleep(duration)
}

/// Runs `task` in the background. Dropping the handle detaches the task.
pub fn spawn<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    current_handle().spawn(task)
}

/// Runs `work` on a thread that may block, and propagates its panic. Fails with
/// [`Cancelled`](ErrorKind::Cancelled) if the caller's runtime shuts down before `work` starts.
pub async fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    match current_handle().spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_)) => Err(Error::new(ErrorKind::Cancelled, "the runtime is shutting down")),
    }
}

/// Lets the executor run its other tasks and its timers.
pub async fn yield_now() {
    if IN_BLOCK_ON.try_get().is_err() {
        // Unlike a task that wakes itself, this makes a tokio worker poll its timers first.
        return tokio::task::yield_now().await;
    }
    // tokio would defer the wake-up to the worker that `block_on` may be blocking.
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Blocks this thread until `future` completes. It may be called inside a tokio runtime: tasks that
/// `future` spawns run on the private runtime, and nothing waits for the blocked worker.
pub fn block_on<F: Future>(future: F) -> F::Output {
    let _context = PRIVATE_RUNTIME.enter();
    IN_BLOCK_ON.sync_scope((), || pollster::block_on(tokio::task::coop::unconstrained(future)))
}
