//! The steps of the protocol, each on one session.

use idempotency::store::{Answer, Claim, Decision, Entry, Grant, State, StoreError};
use idempotency::{RecordId, RecordKey};

use crate::params::Params;
use crate::{Fault, Reserved, Session, Sighting, Sql, SqlError, Statements};

/// How a conditional write went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Write {
    Done,
    /// The record changed since it was read, or someone holds it. Another look may tell which.
    Contended,
    /// The server waited for a lock and gave up, so another look would only wait again.
    Locked,
}

pub(crate) async fn read(
    session: &mut impl Session,
    sql: &Sql,
    id: &RecordId,
) -> Result<Option<Sighting>, SqlError> {
    let rows = session.query(sql, &sql.bind(&Params::id(id))).await?;
    rows.first().map(Sighting::from_row).transpose()
}

/// The answer from the driver's shortcut, if that is enough.
pub(crate) async fn reserve(
    session: &mut impl Session,
    claim: &Claim,
) -> Result<Option<Answer>, SqlError> {
    Ok(match session.reserve(claim).await? {
        Reserved::Inserted => Some(Answer::Acquired(Grant::FIRST)),
        Reserved::Found(seen) => plain_answer(claim, Some(&seen)),
        Reserved::Undecided => None,
    })
}

/// The answer, if it needs neither a write nor a probe.
pub(crate) fn plain_answer(claim: &Claim, seen: Option<&Sighting>) -> Option<Answer> {
    let seen = seen?;
    match claim.decide(Some(&seen.entry), seen.now) {
        // A lease that looks run out may belong to a handler that holds the row's lock.
        Decision::Answer(Answer::InDoubt) if seen.entry.state == State::Running => None,
        Decision::Answer(answer) => Some(answer),
        Decision::Write(..) => None,
    }
}

/// Acts on a read that had no [`plain_answer`]. `None` means that another look is needed.
pub(crate) async fn acquire(
    session: &mut impl Session,
    sql: &Statements,
    claim: &Claim,
    seen: Option<&Sighting>,
) -> Result<Option<Answer>, SqlError> {
    let (found, now) = (seen.map(|seen| &seen.entry), seen.map_or(0, |seen| seen.now));
    let (outcome, answer) = match (claim.decide(found, now), found) {
        (Decision::Write(entry, grant), _) => {
            (write(session, sql, &claim.key, &entry, now, found).await?, Answer::Acquired(grant))
        }
        (Decision::Answer(answer), Some(found)) => {
            (probe(session, sql, claim.key.id(), found).await?, answer)
        }
        (Decision::Answer(answer), None) => (Write::Done, answer),
    };
    Ok(match outcome {
        Write::Done => Some(answer),
        Write::Contended => None,
        Write::Locked => Some(Answer::Locked),
    })
}

/// Writes `entry`, which was made for the time `now`, if the record is still as it was `seen`.
pub(crate) async fn write(
    session: &mut impl Session,
    sql: &Statements,
    key: &RecordKey,
    entry: &Entry,
    now: u64,
    seen: Option<&Entry>,
) -> Result<Write, SqlError> {
    let params = Params::entry(key, entry, now);
    let Some(seen) = seen else {
        return match session.execute(&sql.insert, &sql.insert.bind(&params)).await {
            Err(error) if error.fault() == Fault::Duplicate => Ok(Write::Contended),
            rows => rows.map(matched),
        };
    };
    change(session, sql, &sql.replace, key.id(), params, seen).await
}

/// Runs `statement`, which replaces or deletes the record, unless that would wait for a lock.
pub(crate) async fn change<'a>(
    session: &mut impl Session,
    sql: &Statements,
    statement: &Sql,
    id: &RecordId,
    params: Params<'a>,
    seen: &'a Entry,
) -> Result<Write, SqlError> {
    // With one writer there are no row locks, and only a running record can be in a transaction.
    if !sql.dialect.single_writer || seen.state == State::Running {
        match probe(session, sql, id, seen).await? {
            Write::Done => {}
            held => return Ok(held),
        }
    }
    session.execute(statement, &statement.bind(&params.seen(seen))).await.map(matched)
}

/// `Done` if the record is as it was `seen` and no transaction holds it.
async fn probe(
    session: &mut impl Session,
    sql: &Statements,
    id: &RecordId,
    seen: &Entry,
) -> Result<Write, SqlError> {
    let params = Params::id(id).seen(seen);
    let params = sql.probe.bind(&params);
    let rows = match sql.dialect.single_writer {
        true => session.execute(&sql.probe, &params).await,
        false => session.query(&sql.probe, &params).await.map(|rows| rows.len() as u64),
    };
    match rows {
        Err(error) if error.fault() == Fault::Busy => Ok(Write::Locked),
        rows => rows.map(matched),
    }
}

/// Makes an answer of a statement's refusal to wait for another transaction's write.
pub(crate) fn locked_if_held(error: SqlError) -> Result<Answer, StoreError> {
    match error.fault() {
        Fault::Held => Ok(Answer::Locked),
        _ => Err(error.into()),
    }
}

fn matched(rows: u64) -> Write {
    if rows > 0 { Write::Done } else { Write::Contended }
}
