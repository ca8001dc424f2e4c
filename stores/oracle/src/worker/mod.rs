//! A thread that owns one connection from its login to its close, all of which block.
//!
//! Tokio's blocking pool would not do: its threads hold up the runtime's shutdown for as long as a
//! server stays silent, and a connection could still be closed wherever it was dropped.

#[cfg(test)]
mod tests;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Weak, mpsc};
use std::{io, thread};

use tokio::sync::oneshot;

use crate::error::unavailable;

/// What a [`Worker`] needs of its connection.
pub(crate) trait Blocking: Send + Sync + 'static {
    /// Asks the call that another thread is making to stop.
    fn interrupt(&self);

    /// Undoes whatever is not committed, before the connection is dropped.
    fn abandon(&self);
}

impl Blocking for oracle::Connection {
    fn interrupt(&self) {
        let _ = self.break_execution();
    }

    fn abandon(&self) {
        // Oracle commits at an orderly logoff.
        let _ = self.rollback();
        let _ = self.close();
    }
}

type Job<C> = Box<dyn FnOnce(&C) + Send>;

pub(crate) struct Worker<C: Blocking = oracle::Connection> {
    /// Away while a call is under way, so a call that is dropped or panics ends the thread.
    jobs: Option<mpsc::Sender<Job<C>>>,
    connection: Weak<C>,
}

impl<C: Blocking> Worker<C> {
    pub(crate) async fn start(
        connect: impl FnOnce() -> oracle::Result<C> + Send + 'static,
    ) -> oracle::Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job<C>>();
        let (reply, connected) = oneshot::channel();
        spawn(move || match connect().map(Arc::new) {
            Ok(connection) => {
                let _ = reply.send(Ok(Arc::downgrade(&connection)));
                queue.into_iter().for_each(|job| job(&connection));
                let_go(connection);
            }
            Err(error) => _ = reply.send(Err(error)),
        })
        .map_err(unavailable)?;
        Ok(Self { jobs: Some(jobs), connection: connected.await.map_err(|_| closed())?? })
    }

    /// Runs `work` on the thread. Nobody knows how far a dropped call got, so none may follow it.
    pub(crate) async fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&C) -> oracle::Result<T> + Send + 'static,
    ) -> oracle::Result<T> {
        let jobs = self.jobs.take().ok_or_else(closed)?;
        let (reply, done) = oneshot::channel();
        let job = move |connection: &C| {
            let _ = reply.send(catch_unwind(AssertUnwindSafe(|| work(connection))));
        };
        jobs.send(Box::new(job)).map_err(|_| closed())?;

        let mut call = InterruptOnDrop(Some(&self.connection));
        let done = done.await;
        call.0 = None;
        let result = done.map_err(|_| closed())?.unwrap_or_else(|panic| resume_unwind(panic));
        self.jobs = Some(jobs);
        result
    }

    pub(crate) fn close(&mut self) {
        self.jobs = None;
    }

    pub(crate) fn is_usable(&self) -> bool {
        self.jobs.is_some()
    }
}

/// A statement that waits for a lock would otherwise keep its thread and its session until it won.
struct InterruptOnDrop<'a, C: Blocking>(Option<&'a Weak<C>>);

impl<C: Blocking> Drop for InterruptOnDrop<'_, C> {
    fn drop(&mut self) {
        if let Some(connection) = self.0.cloned() {
            let _ = spawn(move || {
                if let Some(connection) = connection.upgrade() {
                    connection.interrupt();
                    let_go(connection);
                }
            });
        }
    }
}

/// The last thread to hold a connection closes it, since closing frees the handle that an interrupt
/// uses, and the driver guards that with no lock.
fn let_go<C: Blocking>(connection: Arc<C>) {
    if let Some(connection) = Arc::into_inner(connection) {
        connection.abandon();
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("idempotency-oracle".to_owned()).spawn(work).map(drop)
}

fn closed() -> oracle::Error {
    unavailable(io::Error::other("the connection was closed, since a call on it did not finish"))
}
