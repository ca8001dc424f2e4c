//! The start-up check.

use idempotency::store::{Finding, Severity};

use crate::{Fault, Row, Session, SqlError, Statements};

/// Something that must hold for the guarantee to.
#[derive(Debug, Clone, Copy)]
pub struct Rule {
    check: &'static str,
    problem: &'static str,
    fix: &'static str,
}

impl Rule {
    /// A rule that is broken if the dialect's section `check` selects 0, and hidden if it is refused
    /// or selects no row.
    pub const fn new(check: &'static str, problem: &'static str, fix: &'static str) -> Self {
        Self { check, problem, fix }
    }

    /// The name of the check and of its section.
    pub const fn check(&self) -> &'static str {
        self.check
    }

    pub(super) async fn judge(
        &self,
        session: &mut impl Session,
        sql: &Statements,
    ) -> Result<Option<Finding>, SqlError> {
        let Self { check, problem, fix } = *self;
        let rows = session.query(&sql.section(check), &[]).await;
        Ok(match rows.and_then(|rows| rows.first().map(|row| row.int(0)).transpose()) {
            Ok(Some(0)) => Some(Finding::new(Severity::Danger, check, problem, fix)),
            Ok(Some(_)) => None,
            Err(error) if error.fault() == Fault::Transient => return Err(error),
            Ok(None) | Err(_) => Some(Finding::new(
                Severity::Unknown,
                check,
                "The server would not show this setting.",
                format!("Ask your administrator, and if need be: {fix}"),
            )),
        })
    }
}
