use std::sync::Arc;

use idempotency_relational::{Fault, SqlError};
use tokio::sync::OwnedSemaphorePermit;

use crate::backend::Backend;
use crate::connections::{Connections, Used};
use crate::error::classify;

/// Where a call's connection may be kept, and the call's place among those that have one.
type Keeper<DB> = (Arc<Connections<DB>>, OwnedSemaphorePermit);

/// A pooled connection that is closed, not returned, unless it is known to be sound.
///
/// sqlx would keep the connection of a dropped call until the server answered, which a server
/// behind a broken network never does. Closing also ends its transaction, once the server has
/// finished the statement in hand.
pub(crate) struct Held<DB: Backend> {
    used: Option<Used<DB>>,
    is_sound: bool,
    keeper: Option<Keeper<DB>>,
}

impl<DB: Backend> Held<DB> {
    pub(crate) fn new(used: Used<DB>, keeper: Option<Keeper<DB>>) -> Self {
        Self { used: Some(used), is_sound: true, keeper }
    }

    /// The connection, which counts as unsound until [`finish`](Self::finish).
    pub(crate) fn start(&mut self) -> &mut DB::Connection {
        self.is_sound = false;
        &mut self.used.as_mut().expect("only `drop` takes the connection").connection
    }

    pub(crate) fn finish<T>(&mut self, result: sqlx::Result<T>) -> Result<T, SqlError> {
        let result = result.map_err(classify::<DB>);
        // A server that has become read-only, for one, is only left by connecting again.
        self.is_sound = !matches!(&result, Err(error) if error.fault() == Fault::Transient);
        if result.is_err() {
            // The pool's ping is what finds out whether it still works.
            self.keeper = None;
        }
        result
    }

    pub(crate) fn peek(&self) -> &DB::Connection {
        &self.used.as_ref().expect("only `drop` takes the connection").connection
    }
}

impl<DB: Backend> Drop for Held<DB> {
    fn drop(&mut self) {
        match (self.used.take(), &self.keeper) {
            (Some(used), Some((connections, _))) if self.is_sound => connections.offer(used),
            (Some(mut used), _) if !self.is_sound && !DB::IS_EMBEDDED => {
                used.connection.close_on_drop();
            }
            _ => {}
        }
    }
}
