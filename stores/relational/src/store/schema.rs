//! Start-up: brings the schema up to date, and checks it and the server's settings.
//!
//! Migrations take no lock, since every step is safe to repeat.

use std::sync::atomic::Ordering::Relaxed;

use idempotency::RecordId;
use idempotency::store::{Finding, StoreError};

use super::{Addition, Relational};
use crate::error::MIGRATE;
use crate::own::{Work, outliving};
use crate::protocol::execute;
use crate::retry::{Tries, retry_on_conflict};
use crate::{Fault, Params, Sql, SqlError};

/// What a store does when it is made from a URL.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// It migrates as far as its login may, and must pass the start-up check.
    Connect,
    /// It creates nothing, and needs the table of records.
    Open,
    /// It migrates all the way, whatever the start-up check would find.
    Migrate,
}

impl Relational {
    /// Does what `start` says.
    pub async fn start(&self, start: Start) -> Result<(), StoreError> {
        match start {
            Start::Connect => {
                self.migrate_as_allowed().await?;
                self.pass_start_up().await
            }
            Start::Open => self.check_schema().await,
            Start::Migrate => {
                let additions = self.additions_to_apply().await?;
                self.apply_migrations().await?;
                self.apply_additions(additions).await?;
                for addition in Addition::TABLES {
                    self.require(addition).await?;
                }
                Ok(self.add_open_index().await?)
            }
        }
    }

    /// The check takes many round trips, so it goes on if its caller leaves. On a slow link, each
    /// call would otherwise start it afresh and time out.
    pub(crate) async fn pass_start_up(&self) -> Result<(), StoreError> {
        if self.0.has_started.load(Relaxed) {
            return Ok(());
        }
        let store = self.clone();
        outliving(async move { store.0.start_up.pass(|| store.findings()).await }).await?;
        self.0.has_started.store(true, Relaxed);
        Ok(())
    }

    pub(super) async fn findings(&self) -> Result<Vec<Finding>, StoreError> {
        self.check_schema().await?;
        let (sql, params, mut findings) = (self.sql(), Params::default(), Vec::new());
        for rule in sql.dialect.rules {
            let rows = self.select(Work::Other, sql.section(rule.question), &params).await;
            let answer = rows.and_then(|rows| rows.first().map(|row| row.int(0)).transpose());
            findings.extend(rule.judge(answer.map(|answer| answer.map(|holds| holds != 0)))?);
        }
        findings.extend(self.link(Work::Other).findings().await?);
        findings.extend(crate::postgres::pooler::finding(&self.0.own).await?);
        findings.extend(self.open_index_finding().await?);
        Ok(findings)
    }

    /// A new table gets every addition. One that may be in use gets only the tables.
    async fn additions_to_apply(&self) -> Result<usize, StoreError> {
        Ok(if self.schema_version().await? == 0 { usize::MAX } else { Addition::TABLES.len() })
    }

    /// A login that may not add tables can still use every feature that needs none. Building the
    /// index on an older table can take minutes, so a start-up leaves that to an operator.
    pub(super) async fn migrate_as_allowed(&self) -> Result<(), StoreError> {
        let additions = self.additions_to_apply().await?;
        self.apply_migrations().await?;
        match self.apply_additions(additions).await {
            Err(error) if error.fault() == Fault::Denied => tracing::info!(
                "features whose tables are missing are off until `idempotency-admin migrate` has run: {error}"
            ),
            applied => applied?,
        }
        for addition in Addition::TABLES {
            self.look_for(addition).await?;
        }
        Ok(())
    }

    async fn check_schema(&self) -> Result<(), StoreError> {
        let table = self.sql().table();
        let problem = match self.schema_version().await? {
            0 => "has not been created".to_owned(),
            version if version < self.sql().dialect.migrations.len() => {
                format!("is at the old version {version}")
            }
            _ => {
                self.check_table_is_there().await?;
                for addition in Addition::TABLES {
                    self.has(addition).await?;
                }
                return Ok(());
            }
        };
        Err(StoreError::permanent(format!("the table `{table}` {problem}; {MIGRATE}")))
    }

    async fn apply_migrations(&self) -> Result<(), StoreError> {
        let applied = self.schema_version().await?;
        self.apply(self.sql().migrations().skip(applied).flatten().collect()).await?;
        self.check_table_is_there().await
    }

    async fn apply_additions(&self, count: usize) -> Result<(), SqlError> {
        let applied = self.additions_version().await?;
        self.apply(self.sql().additions().take(count).skip(applied).flatten().collect()).await
    }

    pub(super) async fn apply(&self, statements: Vec<Sql>) -> Result<(), SqlError> {
        let params = Params::default();
        for sql in &statements {
            let step = || async { execute(&mut self.link(Work::Other), sql, &params).await };
            let mut tries = Tries::for_contention();
            loop {
                match retry_on_conflict(step).await {
                    // Another process is at it, or got there first.
                    Err(error) if error.fault() == Fault::Busy && tries.again().await => {}
                    Err(error) if error.fault() != Fault::Duplicate => return Err(error),
                    _ => break,
                }
            }
        }
        Ok(())
    }

    /// To make a dropped table again unasked would let every request that it held run again.
    async fn check_table_is_there(&self) -> Result<(), StoreError> {
        let (sql, id) = (self.sql(), RecordId::from_bytes([0; 32]));
        match self.select(Work::Other, &sql.read, &Params::id(&id)).await {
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
        let known = self.sql().dialect.migrations.len();
        match self.version_in(&self.sql().version).await {
            Err(error) if error.fault() == Fault::MissingTable => Ok(0),
            Ok(version) if version > known => Err(StoreError::permanent(format!(
                "the table `{}` is at version {version}, and this library knows only up to {known}; upgrade it",
                self.sql().table()
            ))),
            version => Ok(version?),
        }
    }

    pub(super) async fn version_in(&self, ledger: &Sql) -> Result<usize, SqlError> {
        let rows = self.select(Work::Started, ledger, &Params::default()).await?;
        let version = rows.first().map_or(Ok(0), |row| row.int(0))?;
        Ok(version.try_into().unwrap_or(usize::MAX))
    }
}
