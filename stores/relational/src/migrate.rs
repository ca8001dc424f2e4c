//! Brings the schema up to date, with no lock, since every step is safe to repeat.

use std::cmp::Ordering;

use idempotency::RecordId;
use idempotency::store::StoreError;

use crate::claim::read;
use crate::error::MIGRATE;
use crate::retry::past_conflicts;
use crate::{Driver, Fault, Relational, Row, Session};

impl<D: Driver> Relational<D> {
    /// Fails unless the schema is the one that this version of the library uses.
    pub async fn check_schema(&self) -> Result<(), StoreError> {
        let table = self.sql().table();
        match self.schema_version().await? {
            0 => Err(StoreError::permanent(format!(
                "the table `{table}` has not been created; {MIGRATE}"
            ))),
            version if version < self.sql().dialect.migrations.len() => Err(StoreError::permanent(
                format!("the table `{table}` is at the old version {version}; {MIGRATE}"),
            )),
            _ => self.check_table_is_there().await,
        }
    }

    pub(crate) async fn apply_migrations(&self) -> Result<(), StoreError> {
        let applied = self.schema_version().await?;
        let statements: Vec<_> = self.sql().migrations().skip(applied).flatten().collect();
        for sql in &statements {
            match past_conflicts(|| async { self.driver().session().execute(sql, &[]).await }).await
            {
                // Another process got there first.
                Err(error) if error.fault() == Fault::Duplicate => {}
                result => _ = result?,
            }
        }
        self.check_table_is_there().await
    }

    /// To make a dropped table again unasked would let every request that it held run again.
    async fn check_table_is_there(&self) -> Result<(), StoreError> {
        let (sql, id) = (self.sql(), RecordId::from_bytes([0; 32]));
        match past_conflicts(|| async { read(&mut self.driver().session(), &sql.read, &id).await })
            .await
        {
            Err(error) if error.fault() == Fault::MissingTable => {
                Err(StoreError::permanent(format!(
                    "the table `{0}` was created and is now missing or altered; restore it, or drop \
                 `{0}_migrations` and migrate to start again with no records",
                    sql.table()
                )))
            }
            seen => Ok(seen.map(drop)?),
        }
    }

    /// The version, or an error if it is newer than this library knows.
    async fn schema_version(&self) -> Result<usize, StoreError> {
        let ask = || async { self.driver().session().query(&self.sql().version, &[]).await };
        let version = match past_conflicts(ask).await {
            Err(error) if error.fault() == Fault::MissingTable => 0,
            rows => rows?.first().map_or(Ok(0), |row| row.int(0))?,
        };
        let (version, known) =
            (usize::try_from(version).unwrap_or(usize::MAX), self.sql().dialect.migrations.len());
        match version.cmp(&known) {
            Ordering::Greater => Err(StoreError::permanent(format!(
                "the table `{}` is at version {version}, and this library knows only up to {known}; upgrade it",
                self.sql().table()
            ))),
            _ => Ok(version),
        }
    }
}
