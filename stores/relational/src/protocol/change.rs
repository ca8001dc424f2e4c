//! Writes an owner's change to its running record.

use idempotency::store::port::packing;

use super::{attach, execute};
use crate::{Change, Params, Session, Sql, SqlError, Statements, Write};

impl Change {
    /// Inserts the record as `claimed` and this change together would leave it, in a transaction
    /// that has reserved its key.
    pub(crate) async fn insert(
        &self,
        session: &mut dyn Session,
        sql: &Statements,
        claimed: &Write,
    ) -> Result<bool, SqlError> {
        let (entry, own) =
            (Params::entry(&claimed.key, &claimed.entry, claimed.now), self.params());
        let params = Params {
            texts: entry.texts,
            fingerprint: entry.fingerprint,
            attempt: entry.attempt,
            flags: entry.flags & own.kept_flags | own.flags,
            retention: Some(
                entry.purge_in + if own.keeps == Some(true) { packing::KEPT } else { 0 },
            ),
            purge_in: entry.purge_in,
            ..own
        };
        self.run(session, sql, sql.section("insert_reserved"), &params).await
    }

    /// Says whether `statement` matched. If this [attaches](Self::attaches), the session must be
    /// in a transaction.
    pub(crate) async fn apply(
        &self,
        session: &mut dyn Session,
        sql: &Statements,
        statement: &Sql,
    ) -> Result<bool, SqlError> {
        self.run(session, sql, statement, &self.params()).await
    }

    async fn run(
        &self,
        session: &mut dyn Session,
        sql: &Statements,
        statement: &Sql,
        params: &Params<'_>,
    ) -> Result<bool, SqlError> {
        let has_matched = execute(session, statement, params).await? > 0;
        if has_matched {
            attach(session, sql, self.update.holder.id.as_bytes(), &self.steps, &self.job).await?;
        }
        Ok(has_matched)
    }
}
