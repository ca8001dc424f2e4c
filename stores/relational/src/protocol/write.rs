//! Makes or replaces a whole record, on condition that it is as it was seen.

use idempotency::RecordId;
use idempotency::store::State;

use super::{attach, execute, query};
use crate::{Fault, Params, Session, Sighting, SqlError, Statements, Write};

/// How a conditional write went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Written {
    Done,
    /// The record changed since it was read, or someone holds it. Another look may tell which.
    Contended,
    /// The server waited for a lock and gave up, so another look would only wait again.
    Locked,
}

impl Written {
    pub(crate) fn if_matched(rows: Result<u64, SqlError>) -> Result<Self, SqlError> {
        Ok(if rows? > 0 { Self::Done } else { Self::Contended })
    }
}

impl Write {
    /// If this [attaches](Self::attaches), the session must be in a transaction.
    pub(crate) async fn apply(
        &self,
        session: &mut dyn Session,
        sql: &Statements,
    ) -> Result<Written, SqlError> {
        let written = match &self.seen {
            None => match execute(session, &sql.insert, &self.params()).await {
                Err(error) if error.fault() == Fault::Duplicate => Written::Contended,
                // With one writer, the lock that was not granted may be for any other key.
                Err(error) if error.fault() == Fault::Busy && !sql.dialect.single_writer => {
                    Written::Locked
                }
                rows => Written::if_matched(rows)?,
            },
            // With one writer there are no row locks, and only a running record can be held.
            Some(seen) if sql.dialect.single_writer && seen.entry.state != State::Running => {
                self.replace(session, sql).await?
            }
            Some(seen) => match probe(session, sql, self.key.id(), seen).await? {
                Written::Done => self.replace(session, sql).await?,
                held => held,
            },
        };
        if written == Written::Done {
            attach(session, sql, self.key.id().as_bytes(), &self.steps, &self.job).await?;
        }
        Ok(written)
    }

    async fn replace(
        &self,
        session: &mut dyn Session,
        sql: &Statements,
    ) -> Result<Written, SqlError> {
        Written::if_matched(execute(session, &sql.replace, &self.params()).await)
    }
}

/// `Done` if the record is as it was `seen` and no transaction holds it. Inside a transaction it
/// is then locked.
pub(crate) async fn probe(
    session: &mut dyn Session,
    sql: &Statements,
    id: &RecordId,
    seen: &Sighting,
) -> Result<Written, SqlError> {
    let params = Params { seen: Some(seen), ..Params::id(id) };
    let rows = match sql.dialect.single_writer {
        true => execute(session, &sql.probe, &params).await,
        false => query(session, &sql.probe, &params).await.map(|rows| rows.len() as u64),
    };
    match rows {
        Err(error) if error.fault() == Fault::Busy => Ok(Written::Locked),
        rows => Written::if_matched(rows),
    }
}
