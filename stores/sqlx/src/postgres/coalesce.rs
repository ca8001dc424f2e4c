//! Lets calls that arrive while a statement is in flight share the next one, and its commit.
//!
//! Nothing waits for a batch to fill: a lone call runs at once, on its own task. Whoever runs the
//! current statement holds the *lane*, and passes it to a task for as long as calls keep coming.

use std::collections::VecDeque;
use std::fmt;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::{Either, select};
use idempotency_relational::{Fault, SqlError};
use sqlx::{PgConnection, PgPool, Postgres};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::held::Held;

/// Each claim takes an advisory lock, and the server's table of locks is not large.
const MAX_BATCH: usize = 128;

/// Calls beyond this go alone, and so wait for a connection like any other query.
const MAX_QUEUED: usize = 4096;

/// A call that has queued this long takes the lane for itself, so that a statement stuck on a
/// dead connection holds up only its own calls.
const PATIENCE: Duration = Duration::from_millis(25);

/// The pool pings each connection that it gets back, so a busy lane keeps its own while the pool
/// has others. It lets go now and then, so that the pool can retire an old one.
const BATCHES_PER_CONNECTION: u64 = 256;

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
    pool: PgPool,
    batch: B,
    queue: Mutex<Queue<B>>,
}

struct Queue<B: Batch> {
    calls: VecDeque<Queued<B>>,
    /// How many calls have ever left the queue.
    served: u64,
    /// The number of the lane's holder. Earlier holders finish their statement and stop.
    lane: u64,
    is_lane_held: bool,
}

impl<B: Batch> Queue<B> {
    fn take_lane(&mut self) -> u64 {
        self.is_lane_held = true;
        self.lane += 1;
        self.lane
    }

    /// The next batch for the holder of `lane`, who gives it up if there is none.
    fn next_for(&mut self, lane: u64) -> Option<Vec<Queued<B>>> {
        if lane != self.lane {
            return None;
        }
        let mut batch = Vec::new();
        while batch.len() < MAX_BATCH
            && let Some(queued) = self.calls.pop_front()
        {
            self.served += 1;
            if !queued.1.is_closed() {
                batch.push(queued);
            }
        }
        self.is_lane_held = !batch.is_empty();
        self.is_lane_held.then_some(batch)
    }
}

impl<B: Batch> Coalescer<B> {
    pub(super) fn new(pool: PgPool, batch: B) -> Arc<Self> {
        let queue = Queue { calls: VecDeque::new(), served: 0, lane: 0, is_lane_held: false };
        Arc::new(Self { pool, batch, queue: Mutex::new(queue) })
    }

    pub(super) fn batch(&self) -> &B {
        &self.batch
    }

    /// The call's answer, or `None` if it must go alone.
    pub(super) async fn submit(self: &Arc<Self>, call: B::Call) -> Reply<B> {
        let joined = {
            let mut queue = self.queue();
            if !queue.is_lane_held {
                Either::Left((call, InPlace { coalescer: self, lane: queue.take_lane() }))
            } else if queue.calls.len() < MAX_QUEUED {
                let (sender, reply) = oneshot::channel();
                queue.calls.push_back((call, sender));
                Either::Right((reply, queue.served + queue.calls.len() as u64))
            } else {
                return Ok(None);
            }
        };
        match joined {
            Either::Left((call, _lane)) => Ok(self.run(&mut None, &[call]).await?.pop().flatten()),
            Either::Right((mut reply, number)) => loop {
                if let Ok(reply) = timeout(PATIENCE, &mut reply).await {
                    break reply.unwrap_or(Ok(None));
                }
                let lane = Some(self.queue())
                    .filter(|queue| queue.served < number)
                    .map(|mut queue| queue.take_lane());
                match lane {
                    Some(lane) => self.pass_on(lane),
                    None => break reply.await.unwrap_or(Ok(None)),
                }
            },
        }
    }

    /// Gives `lane` to a task if calls are waiting.
    fn pass_on(self: &Arc<Self>, lane: u64) {
        let first = self.queue().next_for(lane);
        if let (Some(mut batch), Ok(runtime)) = (first, Handle::try_current()) {
            let coalescer = Arc::clone(self);
            runtime.spawn(async move {
                let mut held = None;
                for served in 1_u64.. {
                    coalescer.serve(&mut held, batch).await;
                    if served % BATCHES_PER_CONNECTION == 0 || !coalescer.has_spare_connection() {
                        held = None;
                    }
                    let Some(next) = coalescer.queue().next_for(lane) else { break };
                    batch = next;
                }
            });
        }
    }

    fn has_spare_connection(&self) -> bool {
        self.pool.num_idle() > 0 || self.pool.size() < self.pool.options().get_max_connections()
    }

    async fn serve(&self, held: &mut Option<Held<Postgres>>, batch: Vec<Queued<B>>) {
        let (calls, mut senders): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        // The callers' own timeouts bound the statement: it is dropped when the last has left.
        let deserted = async {
            for sender in &mut senders {
                sender.closed().await;
            }
        };
        let answers = match select(pin!(self.run(held, &calls)), pin!(deserted)).await {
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
    ///
    /// `kept` gives and gets back the connection, unless the statement fails or is dropped.
    async fn run(
        &self,
        kept: &mut Option<Held<Postgres>>,
        calls: &[B::Call],
    ) -> Result<Vec<Option<B::Answer>>, SqlError> {
        let mut held = match kept.take() {
            Some(held) => held,
            None => Held::acquire(&self.pool).await?,
        };
        let answers = self.batch.run(held.start(), calls).await;
        let answers = held.finish(answers);
        *kept = answers.is_ok().then_some(held);
        match answers {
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

/// The lane, while a lone call holds it.
struct InPlace<'a, B: Batch> {
    coalescer: &'a Arc<Coalescer<B>>,
    lane: u64,
}

impl<B: Batch> Drop for InPlace<'_, B> {
    fn drop(&mut self) {
        self.coalescer.pass_on(self.lane);
    }
}

impl<B: Batch> fmt::Debug for Coalescer<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Coalescer").finish_non_exhaustive()
    }
}
