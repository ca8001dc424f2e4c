//! Lets calls that arrive while a statement is in flight share the next one, and its commit.
//!
//! Nothing waits for a batch to fill. In quiet times a lone call runs on its own task. Any other
//! joins a queue, which is served by the *batcher*: a task that runs batches until it is empty.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::{Either, select};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::batch::run;
use crate::own::{Own, Work};
use crate::{Call, Shared, SqlError, lock};

/// On PostgreSQL each claim takes an advisory lock, and the server's table of locks is not large.
const MAX_BATCH: usize = 128;

/// Calls beyond this go alone, and so wait for a connection like any other query.
const MAX_QUEUED: usize = 4096;

/// This many queued calls are worth a statement at once, so they replace a batcher that is busy.
const WORTH_A_BATCHER: usize = 32;

/// With this many batchers at work the queue grows instead. A second keeps the server busy while
/// the first one's reply is read, and a third measured no faster.
const MAX_BATCHERS: usize = 2;

/// A call that has queued this long replaces the batcher with a new one, so that a statement stuck
/// on a dead connection holds up only its own calls.
const PATIENCE: Duration = Duration::from_millis(25);

type CallResult = Result<Option<Shared>, SqlError>;
type Queued = (Call, oneshot::Sender<CallResult>);

pub(super) struct Coalescer {
    own: Arc<Own>,
    work: Work,
    queue: Mutex<PendingCalls>,
}

#[derive(Default)]
struct PendingCalls {
    calls: VecDeque<Queued>,
    /// How many calls have ever left the queue.
    served: u64,
    is_lone_call_out: bool,
    /// The last batch had several calls, so the next call is likely the first of a burst.
    was_crowded: bool,
    /// The number of the newest batcher. Earlier ones finish their statement and stop.
    batcher: u64,
    is_batcher_open: bool,
    /// How many batchers have not stopped.
    batchers: usize,
}

impl PendingCalls {
    fn open_batcher(&mut self) -> u64 {
        self.is_batcher_open = true;
        self.batchers += 1;
        self.batcher += 1;
        self.batcher
    }

    fn needs_a_batcher(&self, max_batchers: usize) -> bool {
        !self.is_batcher_open
            || (self.calls.len() == WORTH_A_BATCHER && self.batchers < max_batchers)
    }

    /// The next batch for `batcher`, which closes if there is none.
    fn next_for(&mut self, batcher: u64) -> Option<Vec<Queued>> {
        if batcher != self.batcher {
            return None;
        }
        let mut batch = Vec::with_capacity(self.calls.len().min(MAX_BATCH));
        while batch.len() < MAX_BATCH
            && let Some(queued) = self.calls.pop_front()
        {
            self.served += 1;
            if !queued.1.is_closed() {
                batch.push(queued);
            }
        }
        if batch.is_empty() {
            self.is_batcher_open = false;
            return None;
        }
        self.was_crowded = batch.len() > 1;
        Some(batch)
    }
}

impl Coalescer {
    pub(super) fn new(own: &Arc<Own>, work: Work) -> Arc<Self> {
        Arc::new(Self { own: Arc::clone(own), work, queue: Mutex::default() })
    }

    /// With one writer, a second batcher could only wait for the first.
    fn has_one_batcher(&self) -> bool {
        self.own.sql.dialect.single_writer
    }

    /// The call's answer, or `None` if it must go alone.
    pub(super) async fn submit(self: &Arc<Self>, call: Call) -> CallResult {
        let (mut reply, number) = match self.join(call) {
            Joined::Alone(call, _alone) => {
                return Ok(Box::pin(run(&self.own, self.work, vec![call])).await?.pop().flatten());
            }
            Joined::Queued(reply, number) => (reply, number),
            Joined::Refused => return Ok(None),
        };
        loop {
            if let Ok(reply) = timeout(PATIENCE, &mut reply).await {
                return reply.unwrap_or(Ok(None));
            }
            if self.has_one_batcher() || !self.replace_batcher_ahead_of(number) {
                return reply.await.unwrap_or(Ok(None));
            }
        }
    }

    fn join(self: &Arc<Self>, call: Call) -> Joined<'_> {
        let mut queue = self.queue();
        if !(queue.is_batcher_open || queue.is_lone_call_out || queue.was_crowded) {
            queue.is_lone_call_out = true;
            return Joined::Alone(call, Alone(self));
        } else if queue.calls.len() >= MAX_QUEUED {
            return Joined::Refused;
        }
        let (sender, reply) = oneshot::channel();
        queue.calls.push_back((call, sender));
        let number = queue.served + queue.calls.len() as u64;
        if queue.needs_a_batcher(if self.has_one_batcher() { 1 } else { MAX_BATCHERS }) {
            let batcher = queue.open_batcher();
            drop(queue);
            self.start(batcher, None);
        }
        Joined::Queued(reply, number)
    }

    /// Does nothing, and says so, if the call with this number has left the queue.
    fn replace_batcher_ahead_of(self: &Arc<Self>, number: u64) -> bool {
        let mut queue = self.queue();
        if queue.served >= number {
            return false;
        }
        let batcher = queue.open_batcher();
        // Taken now, or each call in it would go on to replace the batcher again.
        let overdue = queue.next_for(batcher);
        drop(queue);
        self.start(batcher, overdue);
        true
    }

    fn start(self: &Arc<Self>, batcher: u64, first: Option<Vec<Queued>>) {
        let batcher = Batcher { coalescer: Arc::clone(self), number: batcher };
        tokio::spawn(async move {
            let Batcher { coalescer, number } = &batcher;
            match first {
                Some(batch) => coalescer.serve(batch).await,
                // Calls come in bursts, as another batch is answered. This lets the rest join.
                None => tokio::task::yield_now().await,
            }
            loop {
                let Some(batch) = coalescer.queue().next_for(*number) else { break };
                coalescer.serve(batch).await;
            }
        });
    }

    async fn serve(&self, batch: Vec<Queued>) {
        let (calls, mut senders): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        // The callers' own timeouts bound the wait: the batcher moves on when the last has left.
        let deserted = async {
            for sender in &mut senders {
                sender.closed().await;
            }
        };
        let answers = match select(pin!(run(&self.own, self.work, calls)), pin!(deserted)).await {
            Either::Left((answers, _)) => answers,
            Either::Right(_) => return,
        };
        match answers {
            Ok(answers) => senders
                .into_iter()
                .zip(answers)
                .for_each(|(sender, answer)| _ = sender.send(Ok(answer))),
            Err(error) => {
                senders.into_iter().for_each(|sender| _ = sender.send(Err(error.clone())));
            }
        }
    }

    fn queue(&self) -> MutexGuard<'_, PendingCalls> {
        lock(&self.queue)
    }
}

/// A batcher's place in the count. If its runtime ends under it, the calls in the queue go alone.
struct Batcher {
    coalescer: Arc<Coalescer>,
    number: u64,
}

impl Drop for Batcher {
    fn drop(&mut self) {
        let mut queue = self.coalescer.queue();
        queue.batchers -= 1;
        if queue.batcher == self.number {
            queue.is_batcher_open = false;
            queue.served += queue.calls.drain(..).count() as u64;
        }
    }
}

enum Joined<'a> {
    Alone(Call, Alone<'a>),
    /// Where the answer will arrive, and how many calls will have been served once this one is.
    Queued(oneshot::Receiver<CallResult>, u64),
    Refused,
}

/// Sends other calls to the queue while a lone one is out. They never wait for it.
struct Alone<'a>(&'a Coalescer);

impl Drop for Alone<'_> {
    fn drop(&mut self) {
        self.0.queue().is_lone_call_out = false;
    }
}
