//! What a claim does about the record that it has read.

use idempotency::RecordId;
use idempotency::store::port::{Answer, Claim, Decision, Grant};
use idempotency::store::{State, StoreError};

use super::{Written, probe};
use crate::{Fault, Session, Sighting, SqlError, Statements, Write};

/// The answer, if it needs neither a write nor a probe.
pub(crate) fn plain_answer(claim: &Claim, seen: Option<&Sighting>) -> Option<Answer> {
    match ClaimPlan::new(claim, seen) {
        ClaimPlan::Answer(answer) => Some(answer),
        ClaimPlan::Probe(..) | ClaimPlan::Write(..) => None,
    }
}

pub(crate) enum ClaimPlan {
    Answer(Answer),
    /// The record is in doubt, unless a handler holds its lock in place of the lease that ran out.
    Probe(RecordId, Box<Sighting>),
    Write(Box<Write>, Grant),
}

impl ClaimPlan {
    pub(crate) fn new(claim: &Claim, seen: Option<&Sighting>) -> Self {
        let (found, now) = (seen.map(|seen| &seen.entry), seen.map_or(0, |seen| seen.now));
        match (claim.decide(found, now), seen) {
            (Decision::Answer(Answer::InDoubt), Some(seen))
                if seen.entry.state == State::Running =>
            {
                Self::Probe(*claim.key.id(), Box::new(seen.clone()))
            }
            (Decision::Answer(answer), _) => Self::Answer(answer),
            (Decision::Write(entry, job, grant), _) => {
                Self::Write(Box::new(Write::new(&claim.key, |_| entry, job, seen)), grant)
            }
        }
    }

    /// The same, with the record written as parked until its ending replaces that. So a commit that
    /// comes without the ending parks the key.
    pub(crate) fn in_transaction(claim: &Claim, seen: Option<&Sighting>) -> Self {
        let mut plan = Self::new(claim, seen);
        if let Self::Write(write, _) = &mut plan {
            write.is_locked = true;
        }
        plan
    }

    /// `None` means that another look is needed.
    pub(crate) async fn carry_out(
        &self,
        session: &mut dyn Session,
        sql: &Statements,
    ) -> Result<Option<Answer>, SqlError> {
        let written = match self {
            Self::Answer(_) => Written::Done,
            Self::Probe(id, found) => probe(session, sql, id, found).await?,
            Self::Write(write, _) => write.apply(session, sql).await?,
        };
        Ok(self.answer(written))
    }

    pub(crate) fn answer(&self, written: Written) -> Option<Answer> {
        match (written, self) {
            (Written::Contended, _) => None,
            (Written::Locked, _) => Some(Answer::Locked),
            (Written::Done, Self::Answer(answer)) => Some(answer.clone()),
            (Written::Done, Self::Probe(..)) => Some(Answer::InDoubt),
            (Written::Done, Self::Write(_, grant)) => Some(Answer::Acquired(*grant)),
        }
    }
}

/// Makes an answer of a statement's refusal to wait for another transaction's write.
pub(crate) fn locked_if_held(error: SqlError) -> Result<Answer, StoreError> {
    match error.fault() {
        Fault::Held => Ok(Answer::Locked),
        _ => Err(error.into()),
    }
}
