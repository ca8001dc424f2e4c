//! The record inside the handler's transaction, and inside the caller's.

use std::fmt;
use std::sync::Arc;

use idempotency::store::transaction::{CallerTransaction, Lent, Terms, Transaction};
use idempotency::store::{
    Answer, Claim, Fenced, Holder, StoreError, StoreIdentity, StoredResult, async_trait,
};
use idempotency::{Context, IdempotencyError};

use crate::claim::{acquire, locked_if_held, plain_answer, read, reserve};
use crate::params::Params;
use crate::retry::Tries;
use crate::turns::LockNote;
use crate::{Driver, DriverTransaction, Isolation, Relational, Session, SqlError, Statements};

/// A driver's transaction that holds the lock on its handler's record.
pub struct HandlerTransaction<D: Driver> {
    transaction: D::Transaction,
    isolation: Isolation,
    store: Arc<Relational<D>>,
    _lock: Option<LockNote>,
}

impl<D: Driver> Relational<D> {
    /// The transaction of the handler that was given `cx`, begun now if this is the first call.
    pub async fn transaction(
        self: &Arc<Self>,
        cx: &Context,
        isolation: Isolation,
    ) -> Result<Lent<HandlerTransaction<D>>, IdempotencyError> {
        let lent = Lent::borrow(cx, self.identity, |terms| self.begin(terms, isolation)).await?;
        if isolation != Isolation::Default && isolation != lent.isolation {
            return Err(StoreError::misuse(
                "the transaction has already begun at another isolation level",
            )
            .into());
        }
        Ok(lent)
    }

    /// This store's records, as `session` sees them inside a transaction that the caller began.
    pub fn enlist<S: Session>(&self, session: S) -> Enlisted<'_, S> {
        Enlisted { session, sql: self.sql(), store: self.identity }
    }

    async fn begin(
        self: &Arc<Self>,
        terms: Terms,
        isolation: Isolation,
    ) -> Result<Option<HandlerTransaction<D>>, StoreError> {
        let mut transaction = self.driver().begin(isolation, terms.idle_limit).await?;
        if let Some(holder) = &terms.holder {
            let (lock, params) = (&self.sql().lock, Params::holder(holder, None));
            let locked =
                transaction.query(lock, &lock.bind(&params)).await.map(|rows| !rows.is_empty());
            if !matches!(locked, Ok(true)) {
                let _ = transaction.rollback().await;
                return locked.map(|_| None).map_err(Into::into);
            }
        }
        let lock = terms.holder.map(|holder| self.locks.note(holder.id));
        Ok(Some(HandlerTransaction {
            transaction,
            isolation,
            store: Arc::clone(self),
            _lock: lock,
        }))
    }
}

impl<D: Driver> HandlerTransaction<D> {
    /// The driver's transaction.
    pub fn get(&self) -> &D::Transaction {
        &self.transaction
    }

    /// The driver's transaction, to run the handler's statements on.
    pub fn get_mut(&mut self) -> &mut D::Transaction {
        &mut self.transaction
    }
}

#[async_trait]
impl<D: Driver> Transaction for HandlerTransaction<D> {
    async fn complete(
        &mut self,
        holder: Option<&Holder>,
        result: Option<&StoredResult>,
    ) -> Result<Fenced, StoreError> {
        self.transaction.check_is_whole().await?;
        let Some(holder) = holder else { return Ok(Fenced::Applied) };
        Ok(complete_held(&mut self.transaction, self.store.sql(), holder, result).await?)
    }

    async fn commit(self: Box<Self>) -> Result<(), StoreError> {
        Ok(self.transaction.commit().await?)
    }

    async fn rollback(self: Box<Self>) -> Result<(), StoreError> {
        Ok(self.transaction.rollback().await?)
    }

    fn may_have_leaked(&self) -> bool {
        self.transaction.may_have_leaked()
    }

    fn is_exclusive(&self) -> bool {
        self.store.sql().dialect.single_writer
    }
}

/// A caller's transaction, from [`Relational::enlist`].
///
/// Nothing in it is tried again after a deadlock, which has undone the caller's work too.
pub struct Enlisted<'a, S> {
    session: S,
    sql: &'a Statements,
    store: StoreIdentity,
}

impl<S: Session> Enlisted<'_, S> {
    async fn try_claim(&mut self, claim: &Claim) -> Result<Answer, SqlError> {
        let Self { session, sql, .. } = self;
        if let Some(answer) = reserve(session, claim).await? {
            return Ok(answer);
        }
        let (mut tries, mut statement) = (Tries::for_contention(), &sql.read);
        loop {
            let seen = read(session, statement, claim.key.id()).await?;
            if let Some(answer) = plain_answer(claim, seen.as_ref()) {
                return Ok(answer);
            }
            match acquire(session, sql, claim, seen.as_ref()).await? {
                Some(answer) => return Ok(answer),
                None if !tries.again().await => return Ok(Answer::Locked),
                // Only a lost insert calls for a read that may lock. A record that was seen may be
                // a handler's, and that read would wait for as long as the handler runs.
                None if seen.is_none() => statement = &sql.read_latest,
                None => {}
            }
        }
    }
}

#[async_trait]
impl<S: Session> CallerTransaction for Enlisted<'_, S> {
    fn store(&self) -> StoreIdentity {
        self.store
    }

    async fn claim(&mut self, claim: &Claim) -> Result<Answer, StoreError> {
        self.try_claim(claim).await.or_else(locked_if_held)
    }

    async fn complete(
        &mut self,
        holder: &Holder,
        result: Option<&StoredResult>,
    ) -> Result<Fenced, StoreError> {
        Ok(complete_held(&mut self.session, self.sql, holder, result).await?)
    }
}

async fn complete_held(
    session: &mut impl Session,
    sql: &Statements,
    holder: &Holder,
    result: Option<&StoredResult>,
) -> Result<Fenced, SqlError> {
    let params = Params::holder(holder, result);
    let rows = session.execute(&sql.complete_held, &sql.complete_held.bind(&params)).await?;
    Ok(Fenced::applied_if(rows > 0))
}

impl<D: Driver> fmt::Debug for HandlerTransaction<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HandlerTransaction")
            .field("isolation", &self.isolation)
            .finish_non_exhaustive()
    }
}

impl<S> fmt::Debug for Enlisted<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Enlisted").finish_non_exhaustive()
    }
}
