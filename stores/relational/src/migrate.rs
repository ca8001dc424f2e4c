//! Brings the schema up to date, with no lock, since every step is safe to repeat.

use std::cmp::Ordering;

use idempotency::store::StoreError;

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
            _ => Ok(()),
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
        Ok(())
    }

    /// The version, or an error if it is newer than this library knows.
    async fn schema_version(&self) -> Result<usize, StoreError> {
        let read = || async { self.driver().session().query(&self.sql().version, &[]).await };
        let version = match past_conflicts(read).await {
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
