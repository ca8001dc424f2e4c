use std::fmt;
use std::time::Duration;

use idempotency::RecordId;
use idempotency::store::{
    Answer, Claim, Cursor, Fenced, Finding, Holder, Import, Page, Query, Record, Settlement, State,
    Store, StoreError, StoreIdentity, StoredResult, async_trait,
};

use crate::claim::{Write, acquire, change, locked_if_held, plain_answer, read, reserve, write};
use crate::params::Params;
use crate::retry::{Tries, past_conflicts};
use crate::turns::{Locks, Turns};
use crate::{Driver, Fault, Session, SqlError, Statements, row};

/// A [`Store`] on any SQL database, through its [`Driver`].
pub struct Relational<D> {
    driver: D,
    pub(crate) identity: StoreIdentity,
    turns: Turns,
    pub(crate) locks: Locks,
}

/// What came of one look at a record.
enum Look {
    Answered(Answer),
    Contended,
    /// A write is needed, and another claim in this process may be making it.
    OutOfTurn,
}

impl<D: Driver> Relational<D> {
    /// The store. It does not touch the database until it is used.
    pub fn new(driver: D) -> Self {
        Self {
            driver,
            identity: StoreIdentity::unique(),
            turns: Turns::default(),
            locks: Locks::default(),
        }
    }

    /// The driver.
    pub fn driver(&self) -> &D {
        &self.driver
    }

    pub(crate) fn sql(&self) -> &Statements {
        self.driver.statements()
    }

    async fn claim_alone(&self, claim: &Claim) -> Result<Answer, StoreError> {
        let mut turn = self.turns.join(*claim.key.id());
        let mut tries = Tries::for_contention();
        loop {
            let may_write = turn.is_ours();
            let look = past_conflicts(|| self.look(claim, may_write)).await;
            match look.or_else(|error| locked_if_held(error).map(Look::Answered))? {
                Look::Answered(answer) => return Ok(answer),
                Look::OutOfTurn => turn.wait().await,
                Look::Contended => {
                    // Others in line can look while this one pauses.
                    turn.pass();
                    if !tries.again().await {
                        return Ok(Answer::Locked);
                    }
                    turn.wait().await;
                }
            }
        }
    }

    async fn look(&self, claim: &Claim, may_write: bool) -> Result<Look, SqlError> {
        let mut session = self.driver.session();
        let seen = read(&mut session, &self.sql().read, claim.key.id()).await?;
        Ok(match plain_answer(claim, seen.as_ref()) {
            Some(answer) => Look::Answered(answer),
            None if self.locks.holds(claim.key.id()) => Look::Answered(Answer::Locked),
            None if !may_write => Look::OutOfTurn,
            None => acquire(&mut session, self.sql(), claim, seen.as_ref())
                .await?
                .map_or(Look::Contended, Look::Answered),
        })
    }

    async fn transition(
        &self,
        holder: &Holder,
        state: State,
        ends_in: Duration,
        result: Option<&StoredResult>,
    ) -> Result<Fenced, StoreError> {
        let shortcut = self.driver.session().try_transition(holder, state, ends_in, result).await;
        match shortcut {
            Ok(true) => Ok(Fenced::Applied),
            Err(error) if error.fault() != Fault::Conflict => Err(error.into()),
            _ => Box::pin(self.transition_alone(holder, state, ends_in, result)).await,
        }
    }

    async fn transition_alone(
        &self,
        holder: &Holder,
        state: State,
        ends_in: Duration,
        result: Option<&StoredResult>,
    ) -> Result<Fenced, StoreError> {
        let sql = self.sql();
        let params = Params::holder(holder, result).moving_to(state, ends_in);
        let step = || async {
            let mut session = self.driver.session();
            if session.execute(&sql.transition, &sql.transition.bind(&params)).await? > 0 {
                return Ok(true);
            }
            if state == State::Running {
                return Ok(false);
            }
            // It may be a resend of a call that did apply.
            let seen = read(&mut session, &sql.read, &holder.id).await?;
            Ok(seen.is_some_and(|seen| {
                (seen.entry.owner, seen.entry.state) == (holder.owner, state)
                    && !seen.entry.is_expired_at(seen.now)
            }))
        };
        Ok(Fenced::applied_if(past_conflicts(step).await?))
    }
}

#[async_trait]
impl<D: Driver> Store for Relational<D> {
    fn kind(&self) -> &'static str {
        self.sql().dialect.kind
    }

    async fn claim(&self, claim: &Claim) -> Result<Answer, StoreError> {
        let shortcut = reserve(&mut self.driver.session(), claim).await?;
        match shortcut {
            Some(answer) => Ok(answer),
            // Boxed, as is the long way to a transition, so that a shortcut's future stays small.
            None => Box::pin(self.claim_alone(claim)).await,
        }
    }

    async fn renew(&self, holder: &Holder, lease: Duration) -> Result<Fenced, StoreError> {
        self.transition(holder, State::Running, lease, None).await
    }

    async fn complete(
        &self,
        holder: &Holder,
        result: Option<&StoredResult>,
    ) -> Result<Fenced, StoreError> {
        self.transition(holder, State::Completed, Duration::ZERO, result).await
    }

    async fn release(&self, holder: &Holder) -> Result<Fenced, StoreError> {
        self.transition(holder, State::Released, Duration::ZERO, None).await
    }

    async fn abandon(&self, holder: &Holder) -> Result<Fenced, StoreError> {
        self.transition(holder, State::Abandoned, Duration::ZERO, None).await
    }

    async fn get(&self, id: &RecordId) -> Result<Option<Record>, StoreError> {
        let (get, params) = (&self.sql().get, Params::id(id));
        let rows =
            past_conflicts(|| async { self.driver.session().query(get, &get.bind(&params)).await });
        let record = rows.await?.first().map(row::record).transpose()?;
        Ok(record.filter(|record| !record.is_expired()))
    }

    async fn put(&self, import: &Import) -> Result<Fenced, StoreError> {
        let step = || async {
            let mut session = self.driver.session();
            let seen = read(&mut session, &self.sql().read, import.key.id()).await?;
            let (found, now) =
                (seen.as_ref().map(|seen| &seen.entry), seen.as_ref().map_or(0, |seen| seen.now));
            if let Some(live) = found.filter(|entry| !entry.is_expired_at(now)) {
                return Ok(Some(Fenced::applied_if(live.owner == import.owner)));
            }
            let outcome =
                write(&mut session, self.sql(), &import.key, &import.entry(now), now, found)
                    .await?;
            Ok((outcome == Write::Done).then_some(Fenced::Applied))
        };
        let mut tries = Tries::for_contention();
        loop {
            match past_conflicts(step).await? {
                Some(answer) => return Ok(answer),
                None if tries.again().await => {}
                None => return Err(StoreError::transient("an open transaction holds the key")),
            }
        }
    }

    async fn purge(&self, limit: u32) -> Result<u64, StoreError> {
        let (purge, params) = (&self.sql().purge, Params::limit(limit));
        Ok(past_conflicts(|| async {
            self.driver.session().execute(purge, &purge.bind(&params)).await
        })
        .await?)
    }

    async fn list(&self, query: &Query) -> Result<Page, StoreError> {
        // One zero byte sorts before every id, and is not null in Oracle as no bytes would be.
        let after = query.after.as_ref().map_or(&[0][..], Cursor::as_bytes);
        let (tenant, limit) = (query.stored_tenant(), query.page_size.max(1));
        let (list, params) = (
            &self.sql().list,
            Params::page(after, query.scope.as_deref(), tenant.as_deref(), limit),
        );
        let rows = past_conflicts(|| async {
            self.driver.session().query(list, &list.bind(&params)).await
        })
        .await?;

        let mut records = rows.iter().map(row::record).collect::<Result<Vec<_>, _>>()?;
        let last = records
            .get(limit as usize - 1)
            .map(|last| Cursor::from_bytes(last.key.id().as_bytes()));
        records.retain(|record| query.matches(record));
        Ok(Page::new(records, last))
    }

    async fn settle(&self, seen: &Record, settlement: &Settlement) -> Result<Fenced, StoreError> {
        let (sql, id) = (self.sql(), seen.key.id());
        let step = || async {
            let mut session = self.driver.session();
            let Some(found) = read(&mut session, &sql.read, id).await?.filter(|found| {
                found.entry.is_unchanged_since(&seen.entry)
                    && settlement.is_allowed(&found.entry, found.now)
                    && !self.locks.holds(id)
            }) else {
                return Ok(Write::Locked);
            };
            match settlement.apply(&found.entry, found.now) {
                Some(entry) => {
                    write(&mut session, sql, &seen.key, &entry, found.now, Some(&found.entry)).await
                }
                None => {
                    change(&mut session, sql, &sql.delete, id, Params::id(id), &found.entry).await
                }
            }
        };
        let mut tries = Tries::for_contention();
        loop {
            match past_conflicts(step).await? {
                Write::Contended if tries.again().await => {}
                outcome => return Ok(Fenced::applied_if(outcome == Write::Done)),
            }
        }
    }

    async fn migrate(&self) -> Result<(), StoreError> {
        self.apply_migrations().await
    }

    async fn check(&self) -> Result<Vec<Finding>, StoreError> {
        self.check_schema().await?;
        Ok(self.driver.check().await?)
    }

    fn identity(&self) -> Option<StoreIdentity> {
        Some(self.identity)
    }
}

impl<D: Driver> fmt::Debug for Relational<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relational")
            .field("kind", &self.kind())
            .field("table", &format_args!("{}", self.sql().table()))
            .finish()
    }
}
