//! Claims a key inside the transaction that its handler will write in.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use idempotency::store::port::{Answer, Claim, Grant, Holder, async_trait};
use idempotency::store::transaction::{Opened, Terms, Transaction, Transactions};
use idempotency::store::{Record, Store, StoreError};
use tokio::time::timeout;

use super::HandlerTransaction;
use super::begin::begin_on;
use super::leak::Key;
use crate::own::{Work, outliving};
use crate::protocol::{ClaimPlan, execute, locked_if_held, query};
use crate::retry::{Tries, retry_on_conflict};
use crate::seats::Seat;
use crate::{Fault, Finish, Isolation, Opening, Params, Relational, SqlError, Write};

/// How long a claim waits for a connection before it looks whether it is a duplicate, which needs none.
const UNREAD_WAIT: Duration = Duration::from_millis(50);

/// After a duplicate, this many claims read their record before they begin a transaction.
/// That costs a new key one round trip, and saves a duplicate about four.
const EARLY_READS: u32 = 4;

/// What the statement `reservation` selects.
const RESERVED: i64 = 0;
const IN_USE: i64 = 1;
const CANNOT_RESERVE: i64 = 2;

/// What came of one try to claim a key in a transaction.
enum Claiming {
    Acquired(Box<HandlerTransaction>, Grant),
    Answered(Answer),
    /// The record has changed since it was read, or someone holds it.
    Contended,
}

impl Relational {
    /// Whether the key of `write` can be held without writing its record until the end.
    fn can_reserve(&self, write: &Write) -> bool {
        write.seen.is_none() && !write.attaches() && self.0.can_reserve.load(Relaxed)
    }

    /// Takes the key's lock, and then checks that it has no record. In that order, no winner can
    /// commit in between, so the handler never starts for a key that is done.
    async fn begin_reserving(
        self,
        seat: Seat,
        terms: Terms,
        write: Box<Write>,
        grant: Grant,
    ) -> Result<Claiming, SqlError> {
        let (holder, isolation) =
            (Holder::new(*write.key.id(), write.entry.owner), Isolation::Default);
        let key = Key::Reserved(write.into());
        let mut transaction = Box::new(HandlerTransaction::new(&self, seat, key, isolation).await);
        let reservation = async {
            transaction.begin(&begin_on(terms, isolation, Opening::Reserve(&holder))).await?;
            let (ask, params) = (self.sql().section("reservation"), Params::id(&holder.id));
            let rows = query(transaction.start_call(), ask, &params).await?;
            transaction.finish_call();
            rows.first().map_or(Ok(CANNOT_RESERVE), |row| row.int(0))
        };
        match reservation.await {
            Ok(RESERVED) => return Ok(Claiming::Acquired(transaction, grant)),
            Ok(IN_USE) => {}
            Err(error) if error.fault() != Fault::Permanent => return Err(error),
            _ => self.0.can_reserve.store(false, Relaxed),
        }
        let _ = transaction.rollback().await;
        Ok(Claiming::Contended)
    }

    /// Writes the record at once, parked until its ending replaces that.
    ///
    /// The write is what settles a race. Unlike a read, it meets a winner that committed after the
    /// transaction's snapshot, at every isolation level.
    async fn begin_claiming(
        self,
        seat: Seat,
        terms: Terms,
        plan: ClaimPlan,
    ) -> Result<Claiming, SqlError> {
        let mut key = Key::None;
        if let ClaimPlan::Write(write, _) = &plan {
            key = Key::Claimed(Arc::from(write.clone()));
        }
        let (sql, isolation) = (self.sql(), Isolation::Default);
        let mut transaction = HandlerTransaction::new(&self, seat, key, isolation).await;
        transaction.begin(&begin_on(terms, isolation, Opening::Claim)).await?;
        let answer = match plan.carry_out(transaction.start_call(), sql).await {
            Ok(Some(Answer::Acquired(grant))) => {
                execute(transaction.start_call(), &sql.save_start, &Params::default()).await?;
                transaction.finish_call();
                return Ok(Claiming::Acquired(Box::new(transaction), grant));
            }
            Err(error) if error.fault() == Fault::Conflict => Ok(None),
            answer => answer,
        };
        let _ = Box::new(transaction).rollback().await;
        Ok(answer?.map_or(Claiming::Contended, Claiming::Answered))
    }

    /// While duplicates are rare, begins at once and saves a read. `None` means that the record must
    /// be read after all.
    async fn open_unread(&self, claim: &Claim, terms: Terms) -> Result<Option<Opened>, SqlError> {
        let reads_early =
            self.0.early_reads.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok();
        if !reads_early
            && let ClaimPlan::Write(write, grant) = ClaimPlan::in_transaction(claim, None)
            && self.can_reserve(&write)
            && let (note, true) = self.0.locks.note(*claim.key.id())
            && let Ok(Ok(seat)) = timeout(UNREAD_WAIT, self.0.seats.wait(terms)).await
            && let Claiming::Acquired(mut transaction, grant) =
                outliving(self.clone().begin_reserving(seat, terms, write, grant)).await?
        {
            transaction.note = Some(note);
            return Ok(Some(Opened::Acquired(transaction, grant)));
        }
        Ok(None)
    }

    async fn open(&self, claim: &Claim, terms: Terms) -> Result<Opened, SqlError> {
        if let Some(opened) = self.open_unread(claim, terms).await? {
            return Ok(opened);
        }
        let (id, mut note, mut tries) = (claim.key.id(), None, Tries::for_contention());
        loop {
            // Outside the transaction, so that a replay needs none and waits for none.
            let plan = ClaimPlan::in_transaction(claim, self.read(id).await?.as_ref());
            if let ClaimPlan::Answer(answer) = plan {
                self.0.early_reads.store(EARLY_READS, Relaxed);
                return Ok(Opened::Answered(answer));
            }
            let is_first_try = note.is_none();
            if is_first_try {
                let (noted, true) = self.0.locks.note(*id) else { break };
                note = Some(noted);
            }
            let seat = self.0.seats.wait(terms).await?;
            let claiming = match plan {
                ClaimPlan::Write(write, grant) if is_first_try && self.can_reserve(&write) => {
                    outliving(self.clone().begin_reserving(seat, terms, write, grant)).await
                }
                plan => outliving(self.clone().begin_claiming(seat, terms, plan)).await,
            };
            match claiming? {
                Claiming::Acquired(mut transaction, grant) => {
                    transaction.note = note;
                    return Ok(Opened::Acquired(transaction, grant));
                }
                Claiming::Answered(answer) => return Ok(Opened::Answered(answer)),
                Claiming::Contended if tries.again().await => {}
                Claiming::Contended => break,
            }
        }
        Ok(Opened::Answered(Answer::Locked))
    }

    async fn await_key(&self, claim: &Claim) -> Result<(), SqlError> {
        let (sql, mut link) = (self.sql(), self.link(Work::Started));
        let mut plain = claim.clone();
        plain.resumes = None;
        link.begin().await?;
        query(&mut link, &sql.await_row, &Params::id(claim.key.id())).await?;
        if let ClaimPlan::Write(write, _) = ClaimPlan::new(&plain, None) {
            match execute(&mut link, &sql.await_insert, &write.params()).await {
                Err(error) if error.fault() != Fault::Duplicate => return Err(error),
                _ => {}
            }
        }
        link.finish(Finish::Rollback).await
    }
}

#[async_trait]
impl Transactions for Relational {
    async fn claim(&self, claim: &Claim, terms: Terms) -> Result<Opened, StoreError> {
        self.check_may_claim(claim).await?;
        self.open(claim, terms).await.or_else(|error| locked_if_held(error).map(Opened::Answered))
    }

    async fn outcome(&self, claim: &Claim) -> Result<Option<Record>, StoreError> {
        retry_on_conflict(|| self.await_key(claim)).await?;
        self.get(claim.key.id()).await
    }

    /// A server that will not say leaves it to the nested transaction's own limit.
    async fn is_blocked(&self, waiter: u64, holders: &[u64]) -> Result<bool, StoreError> {
        let questions =
            ["is_blocked", "is_blocked_otherwise"].map(|name| self.sql().optional(name));
        for &holder in holders {
            let params = Params { sessions: [waiter, holder], ..Params::default() };
            for question in questions.into_iter().flatten() {
                match self.select(Work::Other, question, &params).await {
                    Ok(rows) if rows.is_empty() => break,
                    Ok(_) => return Ok(true),
                    Err(error) if error.fault() == Fault::Transient => return Err(error.into()),
                    Err(_) => {}
                }
            }
        }
        Ok(false)
    }
}
