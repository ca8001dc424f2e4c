//! Lets calls that arrive while a statement is in flight share the next one, and its commit.
//!
//! Nothing waits for a batch to fill. In quiet times a lone call runs on its own task. Any other
//! joins a queue, which is served by the *lane*: a task that runs batches until it is empty.

use std::collections::VecDeque;
use std::fmt;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::{Either, select};
use idempotency_relational::{Fault, SqlError};
use sqlx::{PgConnection, Postgres};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::connections::Connections;

/// Each claim takes an advisory lock, and the server's table of locks is not large.
const MAX_BATCH: usize = 128;

/// Calls beyond this go alone, and so wait for a connection like any other query.
const MAX_QUEUED: usize = 4096;

/// This many queued calls are worth a statement at once, so they replace a lane that is busy.
const WORTH_A_LANE: usize = 32;

/// With this many lanes at work the queue grows instead. A second keeps the server busy while
/// the first one's reply is read, and a third measured no faster.
const MAX_LANES: usize = 2;

/// A call that has queued this long replaces the lane with a new one, so that a statement stuck
/// on a dead connection holds up only its own calls.
const PATIENCE: Duration = Duration::from_millis(25);

/// A statement for many calls.
pub(super) trait Batch: Send + Sync + 'static {
    type Call: Send + Sync + 'static;
    type Answer: Send + 'static;

    /// An answer for each call, in order. `None` sends the call on alone.
    fn run(
        &self,
        connection: &mut PgConnection,
        calls: &[Self::Call],
    ) -> impl Future<Output = sqlx::Result<Vec<Option<Self::Answer>>>> + Send;
}

type Reply<B> = Result<Option<<B as Batch>::Answer>, SqlError>;
type Queued<B> = (<B as Batch>::Call, oneshot::Sender<Reply<B>>);

pub(super) struct Coalescer<B: Batch> {
    connections: Arc<Connections<Postgres>>,
    batch: B,
    queue: Mutex<Queue<B>>,
}

struct Queue<B: Batch> {
    calls: VecDeque<Queued<B>>,
    /// How many calls have ever left the queue.
    served: u64,
    is_lone_call_out: bool,
    /// The last batch had several calls, so the next call is likely the first of a burst.
    was_crowded: bool,
    /// The number of the newest lane. Earlier ones finish their statement and stop.
    lane: u64,
    is_lane_open: bool,
    /// How many lanes have not stopped.
    lanes: usize,
}

impl<B: Batch> Queue<B> {
    fn open_lane(&mut self) -> u64 {
        self.is_lane_open = true;
        self.lanes += 1;
        self.lane += 1;
        self.lane
    }

    fn needs_a_lane(&self) -> bool {
        !self.is_lane_open || (self.calls.len() == WORTH_A_LANE && self.lanes < MAX_LANES)
    }

    /// The next batch for `lane`, which closes if there is none.
    fn next_for(&mut self, lane: u64) -> Option<Vec<Queued<B>>> {
        if lane != self.lane {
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
            self.is_lane_open = false;
            return None;
        }
        self.was_crowded = batch.len() > 1;
        Some(batch)
    }
}

impl<B: Batch> Coalescer<B> {
    pub(super) fn new(connections: Arc<Connections<Postgres>>, batch: B) -> Arc<Self> {
        let queue = Queue {
            calls: VecDeque::new(),
            served: 0,
            is_lone_call_out: false,
            was_crowded: false,
            lane: 0,
            is_lane_open: false,
            lanes: 0,
        };
        Arc::new(Self { connections, batch, queue: Mutex::new(queue) })
    }

    pub(super) fn batch(&self) -> &B {
        &self.batch
    }

    /// The call's answer, or `None` if it must go alone.
    pub(super) async fn submit(self: &Arc<Self>, call: B::Call) -> Reply<B> {
        let (mut reply, number) = match self.join(call) {
            Joined::Alone(call, _alone) => {
                return Ok(Box::pin(self.run(&[call])).await?.pop().flatten());
            }
            Joined::Queued(reply, number) => (reply, number),
            Joined::Refused => return Ok(None),
        };
        loop {
            if let Ok(reply) = timeout(PATIENCE, &mut reply).await {
                return reply.unwrap_or(Ok(None));
            }
            if !self.replace_lane_ahead_of(number) {
                return reply.await.unwrap_or(Ok(None));
            }
        }
    }

    fn join(self: &Arc<Self>, call: B::Call) -> Joined<'_, B> {
        let mut queue = self.queue();
        if !(queue.is_lane_open || queue.is_lone_call_out || queue.was_crowded) {
            queue.is_lone_call_out = true;
            return Joined::Alone(call, Alone(self));
        } else if queue.calls.len() >= MAX_QUEUED {
            return Joined::Refused;
        }
        let (sender, reply) = oneshot::channel();
        queue.calls.push_back((call, sender));
        let number = queue.served + queue.calls.len() as u64;
        if queue.needs_a_lane() {
            let lane = queue.open_lane();
            drop(queue);
            self.start(lane, None);
        }
        Joined::Queued(reply, number)
    }

    /// Does nothing, and says so, if the call with this number has left the queue.
    fn replace_lane_ahead_of(self: &Arc<Self>, number: u64) -> bool {
        let mut queue = self.queue();
        if queue.served >= number {
            return false;
        }
        let lane = queue.open_lane();
        // Taken now, or each call in it would go on to replace the lane again.
        let overdue = queue.next_for(lane);
        drop(queue);
        self.start(lane, overdue);
        true
    }

    fn start(self: &Arc<Self>, lane: u64, first: Option<Vec<Queued<B>>>) {
        let coalescer = Arc::clone(self);
        tokio::spawn(async move {
            match first {
                Some(batch) => coalescer.serve(batch).await,
                // Calls come in bursts, as another batch is answered. This lets the rest join.
                None => tokio::task::yield_now().await,
            }
            loop {
                let Some(batch) = coalescer.queue().next_for(lane) else { break };
                coalescer.serve(batch).await;
            }
            coalescer.queue().lanes -= 1;
        });
    }

    async fn serve(&self, batch: Vec<Queued<B>>) {
        let (calls, mut senders): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        // The callers' own timeouts bound the statement: it is dropped when the last has left.
        let deserted = async {
            for sender in &mut senders {
                sender.closed().await;
            }
        };
        let answers = match select(pin!(self.run(&calls)), pin!(deserted)).await {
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

    /// Only a lost connection is everyone's failure. After any other error each call goes alone,
    /// and the one that caused it finds out.
    async fn run(&self, calls: &[B::Call]) -> Result<Vec<Option<B::Answer>>, SqlError> {
        let mut held = self.connections.for_call().await?;
        let answers = self.batch.run(held.start(), calls).await;
        match held.finish(answers) {
            Err(error) if error.fault() != Fault::Transient => {
                Ok(calls.iter().map(|_| None).collect())
            }
            answers => answers,
        }
    }

    fn queue(&self) -> MutexGuard<'_, Queue<B>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

enum Joined<'a, B: Batch> {
    Alone(B::Call, Alone<'a, B>),
    /// Where the answer will arrive, and how many calls will have been served once this one is.
    Queued(oneshot::Receiver<Reply<B>>, u64),
    Refused,
}

/// Sends other calls to the queue while a lone one is out. They never wait for it.
struct Alone<'a, B: Batch>(&'a Coalescer<B>);

impl<B: Batch> Drop for Alone<'_, B> {
    fn drop(&mut self) {
        self.0.queue().is_lone_call_out = false;
    }
}

impl<B: Batch> fmt::Debug for Coalescer<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Coalescer").finish_non_exhaustive()
    }
}
