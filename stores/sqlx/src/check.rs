//! The parts of the start-up check that every database shares.

use idempotency::store::{Finding, Severity};
use idempotency_relational::Fault;

use crate::backend::Backend;
use crate::error::fault;

/// Something that must hold for the guarantee to.
pub(crate) struct Rule {
    pub(crate) check: &'static str,
    pub(crate) severity: Severity,
    pub(crate) problem: &'static str,
    pub(crate) fix: &'static str,
}

pub(crate) const PRIMARY_KEY: Rule = Rule {
    check: "primary_key",
    severity: Severity::Danger,
    problem: "The table has no primary key on `id`, which is what picks one of two racing claims.",
    fix: "Delete any duplicate rows, then add PRIMARY KEY (id).",
};

impl Rule {
    /// The finding, given the server's answer to whether the rule holds. A server that refuses the
    /// question or gives no answer is hiding the setting.
    pub(crate) fn judge<DB: Backend>(
        &self,
        holds: sqlx::Result<Option<bool>>,
    ) -> sqlx::Result<Option<Finding>> {
        Ok(match holds {
            Ok(Some(true)) => None,
            Ok(Some(false)) => {
                Some(Finding::new(self.severity, self.check, self.problem, self.fix))
            }
            Err(error) if fault::<DB>(&error) == Fault::Transient => return Err(error),
            Ok(None) | Err(_) => Some(Finding::new(
                Severity::Unknown,
                self.check,
                "The server would not show this setting.",
                format!("Ask your provider, and if need be: {}", self.fix),
            )),
        })
    }
}
