//! Begins a handler's transaction on a key that is already claimed, or for a request with no key.

use std::time::Duration;

use idempotency::store::StoreError;
use idempotency::store::transaction::{Lent, Terms, Transaction};
use idempotency::{Context, IdempotencyError};

use super::HandlerTransaction;
use super::leak::Key;
use crate::own::outliving;
use crate::seats::Seat;
use crate::{Begin, Isolation, Opening, Relational};

/// How long a nested transaction may wait for a lock. The server cannot see that a parent is
/// waiting for its child, so it finds no deadlock between them.
const NESTED_LOCK_LIMIT: Duration = Duration::from_secs(5);

impl Relational {
    /// The transaction of the handler that was given `cx`, begun now if this is the first call.
    pub async fn transaction(
        &self,
        cx: &Context,
        isolation: Isolation,
    ) -> Result<Lent<HandlerTransaction>, IdempotencyError> {
        let wait = |terms: Terms| async move {
            if terms.holder.is_none() {
                self.pass_start_up().await?;
            }
            Ok(self.0.seats.wait(terms).await?)
        };
        let begin = |seat, terms| outliving(self.clone().begin_held(seat, terms, isolation));
        let lent = Lent::borrow_after(cx, self.0.identity, wait, begin).await?;
        if isolation != Isolation::Default && isolation != lent.isolation {
            let refusal = "the transaction has already begun at another isolation level";
            return Err(StoreError::misuse(refusal).into());
        }
        Ok(lent)
    }

    async fn begin_held(
        self,
        seat: Seat,
        terms: Terms,
        isolation: Isolation,
    ) -> Result<Option<HandlerTransaction>, StoreError> {
        let opening = terms.holder.as_ref().map_or(Opening::Keyless, Opening::Lock);
        let key = terms.holder.map_or(Key::None, Key::Locked);
        let mut transaction = HandlerTransaction::new(&self, seat, key, isolation).await;
        if !transaction.begin(&begin_on(terms, isolation, opening)).await? {
            let _ = Box::new(transaction).rollback().await;
            return Ok(None);
        }
        transaction.note = terms.holder.map(|holder| self.0.locks.note(holder.id).0);
        Ok(Some(transaction))
    }
}

pub(super) fn begin_on(terms: Terms, isolation: Isolation, opening: Opening<'_>) -> Begin<'_> {
    let lock_limit = (terms.depth > 0).then_some(NESTED_LOCK_LIMIT);
    Begin { isolation, idle_limit: terms.idle_limit, lock_limit, opening }
}
