//! The line in which handlers wait for a transaction, in order and holding no connection.
//!
//! A *seat* is the right to one open transaction. Workers hold at most half of the seats, so their
//! backlog leaves the rest to callers. And a worker stands in line for only so long, so a flood of
//! callers leaves some to workers.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;
use idempotency::store::transaction::Terms;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

use crate::own::{Own, outliving};
use crate::{DriverTransaction, SqlError, lock};

/// A worker goes to the front after waiting this many times as long as the last worker's
/// transaction took. Even with one seat, a line of callers thus keeps three quarters of the time.
const WORKER_PATIENCE: u32 = 3;

pub(crate) struct Seats {
    own: Arc<Own>,
    each: usize,
    /// A room for each depth, so that a child never waits behind the parents that wait for it.
    rooms: Mutex<HashMap<u32, Arc<Room>>>,
}

struct Room {
    /// Callers wait here and not for `seats`, so that a worker can pass them.
    line: Arc<Semaphore>,
    seats: Arc<Semaphore>,
    for_workers: Arc<Semaphore>,
    last_worker_took: Mutex<Duration>,
}

/// A connection on which nothing has begun.
pub(crate) struct Seat {
    pub(crate) connection: Box<dyn DriverTransaction>,
    pub(crate) ticket: Ticket,
}

/// Dropping it frees the seat.
pub(crate) struct Ticket {
    _permits: [Option<OwnedSemaphorePermit>; 3],
    worker_since: Option<(Arc<Room>, Instant)>,
}

impl Seats {
    pub(crate) fn new(own: &Arc<Own>) -> Self {
        let each = match own.sql.dialect.single_writer {
            true => 1,
            false => own.driver().limits().transactions().min(Semaphore::MAX_PERMITS),
        };
        Self { own: Arc::clone(own), each, rooms: Mutex::default() }
    }

    pub(crate) async fn wait(
        &self,
        Terms { depth, is_for_worker, .. }: Terms,
    ) -> Result<Seat, SqlError> {
        let room =
            Arc::clone(lock(&self.rooms).entry(depth).or_insert_with(|| Room::new(self.each)));
        let ticket =
            if is_for_worker { room.seat_worker().await } else { room.seat_caller().await };
        let driver = Arc::clone(self.own.driver());
        outliving(async move { Ok(Seat { connection: driver.lend(depth).await?, ticket }) }).await
    }
}

impl Room {
    fn new(seats: usize) -> Arc<Self> {
        let permits = |count| Arc::new(Semaphore::new(count));
        Arc::new(Self {
            line: permits(seats),
            seats: permits(seats),
            for_workers: permits(seats.div_ceil(2)),
            last_worker_took: Mutex::default(),
        })
    }

    async fn seat_caller(&self) -> Ticket {
        let turn = permit(&self.line).await;
        Ticket { _permits: [permit(&self.seats).await, turn, None], worker_since: None }
    }

    async fn seat_worker(self: Arc<Self>) -> Ticket {
        let share = permit(&self.for_workers).await;
        let patience = *lock(&self.last_worker_took) * WORKER_PATIENCE;
        let turn = timeout(patience, permit(&self.line)).await.ok().flatten();
        let seat = permit(&self.seats).await;
        Ticket { _permits: [seat, turn, share], worker_since: Some((self, Instant::now())) }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some((room, since)) = &self.worker_since {
            *lock(&room.last_worker_took) = since.elapsed();
        }
    }
}

async fn permit(semaphore: &Arc<Semaphore>) -> Option<OwnedSemaphorePermit> {
    Arc::clone(semaphore).acquire_owned().await.ok()
}
