//! Tasks on one thread and a clock of their own, in an order that a seed determines.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::mem::DropGuard;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::{BoxFuture, LocalBoxFuture};
use kv_core::Clock;
use parking_lot::Mutex;

/// A clock that moves only through [`Self::advance`].
#[derive(Clone, Default)]
pub struct SimulatedClock(Arc<Mutex<Timers>>);

#[derive(Default)]
struct Timers {
    now: Duration,
    next_id: u64,
    wakers: BTreeMap<(Duration, u64), Waker>,
}

impl SimulatedClock {
    pub fn advance(&self, duration: Duration) {
        let timers = &mut *self.0.lock();
        timers.now += duration;
        let due = timers.wakers.extract_if(..=(timers.now, u64::MAX), |_, _| true);
        due.for_each(|(_, waker)| waker.wake());
    }

    pub fn get_next_timer_delay(&self) -> Option<Duration> {
        let timers = self.0.lock();
        timers.wakers.keys().next().map(|(due, _)| *due - timers.now)
    }
}

impl Clock for SimulatedClock {
    fn now(&self) -> Duration {
        self.0.lock().now
    }

    fn unix_time(&self) -> Duration {
        Duration::from_secs(1_800_000_000) + self.now()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let mut timers = self.0.lock();
        timers.next_id += 1;
        let key = (timers.now + duration, timers.next_id);
        let clock =
            DropGuard::new(self.clone(), move |clock| _ = clock.0.lock().wakers.remove(&key));
        Box::pin(poll_fn(move |context| {
            let mut timers = clock.0.lock();
            if timers.now >= key.0 {
                return Poll::Ready(());
            }
            timers.wakers.insert(key, context.waker().clone());
            Poll::Pending
        }))
    }
}

struct WakeFlag(AtomicBool);

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// Dropping it drops the unfinished tasks, as the end of a process would.
#[derive(Default)]
pub struct Executor<'a>(Vec<(Arc<WakeFlag>, LocalBoxFuture<'a, ()>)>);

impl<'a> Executor<'a> {
    pub fn spawn(&mut self, task: impl Future<Output = ()> + 'a) {
        self.0.push((Arc::new(WakeFlag(true.into())), Box::pin(task)));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Polls one of the tasks that have been woken, and returns false if there is none.
    pub fn poll_one(&mut self, random: &mut Rng) -> bool {
        let woken = || (0..self.0.len()).filter(|&task| self.0[task].0.0.load(Relaxed));
        let task_index = woken().nth(random.usize(..woken().count().max(1)));
        let Some(task_index) = task_index else { return false };
        let (woken, task) = &mut self.0[task_index];
        woken.0.store(false, Relaxed);
        if task.as_mut().poll(&mut Context::from_waker(&woken.clone().into())).is_ready() {
            drop(self.0.swap_remove(task_index));
        }
        true
    }
}

/// Runs `future`, but drops it if it is still pending after `max_polls` polls.
pub async fn cancel_after_polls<T>(
    mut max_polls: u32,
    future: impl Future<Output = T>,
) -> Option<T> {
    let mut future = Box::pin(future);
    poll_fn(|context| match future.as_mut().poll(context) {
        Poll::Pending if max_polls <= 1 => Poll::Ready(None),
        poll => {
            max_polls -= 1;
            poll.map(Some)
        }
    })
    .await
}
