//! Work that outlives its caller, and the count of all work that `drain` waits on.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};
use tracing::Instrument;

use super::Idempotency;

/// Every request writes here, so it shares no cache line with what they only read.
#[repr(align(128))]
pub(super) struct Tasks {
    running: AtomicUsize,
    /// Spares each request the lock inside `Notify` until someone drains.
    watched: AtomicBool,
    idle: Notify,
    /// How many unanswered claims are being released.
    pub(super) releasing: AtomicUsize,
    /// Few of those call the store at once. Each claim that an overloaded store times out adds
    /// one, and together they would keep it overloaded.
    pub(super) release_turns: Semaphore,
}

impl Default for Tasks {
    fn default() -> Self {
        Self {
            running: AtomicUsize::new(0),
            watched: AtomicBool::new(false),
            idle: Notify::new(),
            releasing: AtomicUsize::new(0),
            release_turns: Semaphore::new(2),
        }
    }
}

impl Tasks {
    pub(super) async fn idle(&self) {
        self.watched.store(true, SeqCst);
        loop {
            let idle = self.idle.notified();
            if self.running.load(SeqCst) == 0 {
                return;
            }
            idle.await;
        }
    }
}

/// Holds `drain` back while it lives. `E` is the engine or a reference to it.
pub(super) struct Busy<E: std::borrow::Borrow<Idempotency>>(E);

impl<E: std::borrow::Borrow<Idempotency>> Busy<E> {
    pub(super) fn new(engine: E) -> Self {
        engine.borrow().0.tasks.running.fetch_add(1, SeqCst);
        Self(engine)
    }
}

impl<E: std::borrow::Borrow<Idempotency>> Drop for Busy<E> {
    fn drop(&mut self) {
        let tasks = &self.0.borrow().0.tasks;
        if tasks.running.fetch_sub(1, SeqCst) == 1 && tasks.watched.load(SeqCst) {
            tasks.idle.notify_waiters();
        }
    }
}

impl Idempotency {
    /// Starts `work` now, and finishes it on a task if it has to wait. It is safe in a `Drop`.
    ///
    /// With no runtime the work is dropped, and the record's lease runs out instead.
    pub(super) fn in_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        if Handle::try_current().is_ok() {
            // A second panic, during an unwind, would abort the process.
            let start = || Detached::new(Box::pin(work), Some(self)).now_or_never();
            let _ = catch_unwind(AssertUnwindSafe(start));
        }
    }
}

/// A future that is polled in place, and moves to a task of its own if it is dropped midway.
///
/// It hides the future's type, or Tokio's task would be compiled again for each type of request.
pub(crate) struct Detached<'a, T: 'static> {
    future: Option<BoxFuture<'static, T>>,
    engine: Option<&'a Idempotency>,
    /// Set only between polls, so that a future which panicked or never started is not resumed.
    runtime: Option<Handle>,
}

impl<'a, T> Detached<'a, T> {
    pub(crate) fn new(future: BoxFuture<'static, T>, engine: Option<&'a Idempotency>) -> Self {
        Self { future: Some(future), engine, runtime: None }
    }
}

impl<T> Future for Detached<'_, T> {
    type Output = T;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let runtime = self.runtime.take();
        let poll = self.future.as_mut().expect("only `drop` takes the future").as_mut().poll(cx);
        if poll.is_pending() {
            self.runtime = runtime.or_else(|| Handle::try_current().ok());
        }
        poll
    }
}

impl<T> Drop for Detached<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take()
            && let Some(future) = self.future.take()
        {
            hand_over(Box::pin(async { _ = future.await }), self.engine, &runtime);
        }
    }
}

#[cold]
fn hand_over(future: BoxFuture<'static, ()>, engine: Option<&Idempotency>, runtime: &Handle) {
    let busy = engine.cloned().map(Busy::new);
    let finish = async move {
        let _busy = busy;
        future.await;
    };
    runtime.spawn(finish.in_current_span());
}
