use idempotency::store::{Finding, Severity};
use idempotency_relational::{Rule, SqlError, Statements};
use sqlx::{AssertSqlSafe, Sqlite, SqliteConnection};

use crate::error::classify;

const ON_DISK: Rule = Rule {
    check: "persistence",
    severity: Severity::Danger,
    problem: "The database or its journal is not on disk, so a crash loses or corrupts records.",
    fix: "Use a file, with journal_mode = WAL.",
};

const WAL: Rule = Rule {
    check: "journal_mode",
    severity: Severity::Warning,
    problem: "The journal is not a write-ahead log, so a commit makes every reader wait.",
    fix: "Set journal_mode = WAL.",
};

const SYNCHRONOUS: Rule = Rule {
    check: "synchronous",
    severity: Severity::Danger,
    problem: "Commits are not synced, so a power cut loses the latest records.",
    fix: "Set synchronous = FULL.",
};

pub(super) async fn run(
    connection: &mut SqliteConnection,
    sql: &Statements,
) -> Result<Vec<Finding>, SqlError> {
    let rules = [
        (Rule::PRIMARY_KEY, sql.section("has_primary_key").text().clone()),
        (ON_DISK, "SELECT journal_mode NOT IN ('off', 'memory') FROM pragma_journal_mode".into()),
        (WAL, "SELECT journal_mode IN ('wal', 'off', 'memory') FROM pragma_journal_mode".into()),
        (SYNCHRONOUS, "SELECT synchronous >= 2 FROM pragma_synchronous".into()),
    ];
    let mut findings = Vec::new();
    for (rule, question) in rules {
        let holds = sqlx::query_scalar(AssertSqlSafe(question)).fetch_one(&mut *connection).await;
        findings.extend(rule.judge(holds.map_err(classify::<Sqlite>))?);
    }
    Ok(findings)
}
