//! The index of open work. It only makes some listings faster, so building it must never hold up
//! writes for long: a step whose write times out runs again.

use idempotency::store::{Finding, Severity};

use super::{Addition, Relational};
use crate::own::Work;
use crate::protocol::execute;
use crate::{Fault, Params, SqlError};

impl Relational {
    /// Adds the index to a table that may be in use, unless the server would have to block writes.
    pub(super) async fn add_open_index(&self) -> Result<(), SqlError> {
        if !self.lacks_open_index().await? {
            return Ok(());
        }
        if !self.selects("is_unsafe_to_lock").await? {
            let plain = self.sql().additions().skip(Addition::OpenIndex as usize);
            return self.apply(plain.flatten().collect()).await;
        }
        // Each is tried once. Two processes that build at once deadlock, and the loser must leave.
        let online = ["online_index_1", "online_index_2"];
        for sql in online.into_iter().filter_map(|name| self.sql().optional(name)) {
            match execute(&mut self.link(Work::Other), sql, &Params::default()).await {
                Err(error) if error.fault() != Fault::Duplicate => {
                    tracing::warn!("the index of open work was not built: {error}");
                    break;
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) async fn open_index_finding(&self) -> Result<Option<Finding>, SqlError> {
        let problem =
            "The index of open work is missing, so finding stuck work reads every record.";
        let fix = "`idempotency-admin migrate` builds it while the service runs, and can be run again \
            if it was interrupted. It cannot on a partitioned table in PostgreSQL, or a large one \
            in SQLite or in MariaDB before 11.2. There, stop the service and apply the index's \
            statements from `idempotency-admin schema`.";
        let finding = || Finding::new(Severity::Warning, "open_index", problem, fix);
        Ok(self.lacks_open_index().await?.then(finding))
    }

    async fn lacks_open_index(&self) -> Result<bool, SqlError> {
        Ok(self.sql().optional("list_open").is_some()
            && !self.look_for(Addition::OpenIndex).await?)
    }

    pub(super) async fn selects(&self, section: &str) -> Result<bool, SqlError> {
        let sql = self.sql().section(section);
        Ok(!self.select(Work::Other, sql, &Params::default()).await?.is_empty())
    }
}
