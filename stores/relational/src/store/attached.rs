//! Whether the tables of each addition are there. A service needs only those of the features it uses.

use std::sync::Mutex;
use std::time::Duration;

use idempotency::store::StoreError;
use tokio::time::Instant;

use super::Relational;
use crate::own::{Work, in_background};
use crate::{Fault, Params, SqlError, lock};

/// Tables that were missing this recently are not looked for again, unless a write needs them.
const RECHECK_AFTER: Duration = Duration::from_millis(250);

/// In the order of [`Dialect::additions`](crate::Dialect::additions).
#[derive(Clone, Copy)]
pub(crate) enum Addition {
    StepsAndJobs,
    Lines,
    /// It only makes some listings faster.
    OpenIndex,
}

impl Addition {
    pub(super) const TABLES: [Self; 2] = [Self::StepsAndJobs, Self::Lines];

    fn missing(self) -> StoreError {
        StoreError::misuse(match self {
            Self::StepsAndJobs => {
                "steps and stored commands need tables that this database lacks, or that this \
                 login may not read; run `idempotency-admin migrate` as a login that may create \
                 tables, and grant this one its rights on them"
            }
            Self::OpenIndex => "run `idempotency-admin migrate` to build the index",
            Self::Lines => {
                "entities need the table of lines, which this database lacks or this login may not \
                 read; run `idempotency-admin migrate` as a login that may create tables, and \
                 grant this one its rights on the table whose name ends in `_lines`"
            }
        })
    }
}

#[derive(Default)]
pub(super) struct Attached([Mutex<Known>; Addition::OpenIndex as usize + 1]);

#[derive(Clone, Copy, Default)]
enum Known {
    #[default]
    Unknown,
    MissingAt(Instant),
    There,
}

impl Relational {
    fn known(&self, addition: Addition) -> &Mutex<Known> {
        &self.0.attached.0[addition as usize]
    }

    /// Fails if the tables are known to be missing, and then looks for them again in the background.
    pub(super) fn unless_missing(&self, addition: Addition) -> Result<&Self, StoreError> {
        let mut known = lock(self.known(addition));
        let Known::MissingAt(at) = *known else { return Ok(self) };
        if at.elapsed() > RECHECK_AFTER {
            *known = Known::MissingAt(Instant::now());
            let store = self.clone();
            in_background(async move { store.look_for(addition).await });
        }
        Err(addition.missing())
    }

    pub(crate) async fn require(&self, addition: Addition) -> Result<(), StoreError> {
        let is_there = matches!(*lock(self.known(addition)), Known::There);
        match is_there || Box::pin(self.look_for(addition)).await? {
            true => Ok(()),
            false => Err(addition.missing()),
        }
    }

    pub(super) async fn has(&self, addition: Addition) -> Result<bool, SqlError> {
        let known = *lock(self.known(addition));
        match known {
            Known::There => Ok(true),
            Known::MissingAt(at) if at.elapsed() <= RECHECK_AFTER => Ok(false),
            _ => self.look_for(addition).await,
        }
    }

    pub(super) async fn look_for(&self, addition: Addition) -> Result<bool, SqlError> {
        let (sql, params) = (self.sql(), Params::default());
        let table_probe = match addition {
            Addition::StepsAndJobs => Some(&sql.can_attach),
            Addition::Lines => Some(&sql.has_lines),
            Addition::OpenIndex => None,
        };
        let is_there = match table_probe {
            Some(probe) => {
                self.additions_version().await? > addition as usize
                    && or_missing(self.select(Work::Started, probe, &params).await)?.is_some()
            }
            None => self.selects("has_open_index").await?,
        };
        *lock(self.known(addition)) =
            if is_there { Known::There } else { Known::MissingAt(Instant::now()) };
        Ok(is_there)
    }

    /// How many additions this login can see.
    pub(super) async fn additions_version(&self) -> Result<usize, SqlError> {
        Ok(or_missing(self.version_in(&self.sql().additions_version).await)?.unwrap_or(0))
    }
}

/// A login that is refused a table is as badly off as one whose database lacks it.
fn or_missing<T>(result: Result<T, SqlError>) -> Result<Option<T>, SqlError> {
    match result {
        Err(error) if matches!(error.fault(), Fault::MissingTable | Fault::Denied) => Ok(None),
        result => result.map(Some),
    }
}
