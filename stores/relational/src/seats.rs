//! The line in which handlers wait for a transaction, in order and holding no connection.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use idempotency::store::transaction::Terms;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::own::{Own, outliving};
use crate::{DriverTransaction, SqlError, lock};

/// A line for each depth, so that a child never waits behind the parents that wait for it.
pub(crate) struct Seats {
    own: Arc<Own>,
    each: usize,
    /// By depth, and by whether it is the line in which workers wait first.
    lines: Mutex<HashMap<(u32, bool), Arc<Semaphore>>>,
}

/// A connection on which nothing has begun.
pub(crate) struct Seat {
    pub(crate) connection: Box<dyn DriverTransaction>,
    pub(crate) place: [Option<OwnedSemaphorePermit>; 2],
}

impl Seats {
    pub(crate) fn new(own: &Arc<Own>) -> Self {
        let each = match own.sql.dialect.single_writer {
            true => 1,
            false => own.driver().limits().transactions().min(Semaphore::MAX_PERMITS),
        };
        Self { own: Arc::clone(own), each, lines: Mutex::default() }
    }

    /// Workers get at most half of the seats, so that a backlog leaves the rest to callers.
    pub(crate) async fn wait(
        &self,
        Terms { depth, is_for_worker, .. }: Terms,
    ) -> Result<Seat, SqlError> {
        let join = |is_for_worker, size| {
            let mut lines = lock(&self.lines);
            let line = lines
                .entry((depth, is_for_worker))
                .or_insert_with(|| Arc::new(Semaphore::new(size)));
            Arc::clone(line).acquire_owned()
        };
        let share = if is_for_worker { join(true, self.each.div_ceil(2)).await.ok() } else { None };
        let place = [join(false, self.each).await.ok(), share];
        let driver = Arc::clone(self.own.driver());
        outliving(async move { Ok(Seat { connection: driver.lend(depth).await?, place }) }).await
    }
}
