use idempotency::store::{Finding, Severity};
use idempotency_relational::{Rule, SqlError, Statements};
use sqlx::{AssertSqlSafe, PgConnection, Postgres};

use crate::error::classify;

const LOGGED: Rule = Rule {
    check: "logged",
    severity: Severity::Danger,
    problem: "The table or a partition is unlogged, so a crash empties it.",
    fix: "Run ALTER TABLE .. SET LOGGED.",
};

const SETTINGS: [Rule; 2] = [
    Rule {
        check: "fsync",
        severity: Severity::Danger,
        problem: "fsync is off, so a power cut can lose or corrupt records.",
        fix: "Set fsync = on.",
    },
    Rule {
        check: "synchronous_commit",
        severity: Severity::Danger,
        problem: "synchronous_commit is off, so a crash loses the latest records.",
        fix: "Set synchronous_commit = on, at least for this service's role.",
    },
];

pub(super) async fn run(
    connection: &mut PgConnection,
    sql: &Statements,
) -> Result<Vec<Finding>, SqlError> {
    let mut findings = Vec::new();
    for (rule, section) in [(Rule::PRIMARY_KEY, "has_primary_key"), (LOGGED, "is_logged")] {
        let holds = sqlx::query_scalar(AssertSqlSafe(sql.section(section).text().clone()));
        let holds = holds.fetch_one(&mut *connection).await;
        findings.extend(rule.judge(holds.map_err(classify::<Postgres>))?);
    }
    for rule in SETTINGS {
        let holds =
            sqlx::query_scalar("SELECT current_setting($1, true) <> 'off'").bind(rule.check);
        let holds = holds.fetch_one(&mut *connection).await;
        findings.extend(rule.judge(holds.map_err(classify::<Postgres>))?);
    }
    Ok(findings)
}
