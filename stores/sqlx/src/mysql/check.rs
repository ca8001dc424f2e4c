use idempotency::store::{Finding, Severity};
use idempotency_relational::{Rule, SqlError, Statements};
use sqlx::{AssertSqlSafe, MySql, MySqlConnection, Row};

use crate::error::classify;

const ENGINE: Rule = Rule {
    check: "engine",
    severity: Severity::Danger,
    problem: "The table is not InnoDB, so it has no transactions and no row locks.",
    fix: "Run ALTER TABLE .. ENGINE = InnoDB.",
};

const AUTOCOMMIT: Rule = Rule {
    check: "autocommit",
    severity: Severity::Danger,
    problem: "The pool's sessions have autocommit off, so claims are never committed.",
    fix: "Run SET autocommit = 1 in the pool's `after_connect`.",
};

const FLUSH: Rule = Rule {
    check: "innodb_flush_log_at_trx_commit",
    severity: Severity::Danger,
    problem: "Commits are not flushed to disk, so a crash loses the latest records.",
    fix: "Set innodb_flush_log_at_trx_commit = 1.",
};

const BINLOG: Rule = Rule {
    check: "sync_binlog",
    severity: Severity::Warning,
    problem: "The binary log is not synced, so after a crash a replica can lack records.",
    fix: "Set sync_binlog = 1.",
};

pub(super) async fn run(
    connection: &mut MySqlConnection,
    sql: &Statements,
) -> Result<Vec<Finding>, SqlError> {
    let section = |name| sql.section(name).text().clone();
    let rules = [
        (Rule::PRIMARY_KEY, section("has_primary_key")),
        (ENGINE, section("is_innodb")),
        (AUTOCOMMIT, "SELECT @@session.autocommit = 1".into()),
        // 3 is MariaDB's, and flushes more.
        (FLUSH, "SELECT @@innodb_flush_log_at_trx_commit IN (1, 3)".into()),
        (BINLOG, "SELECT @@log_bin = 0 OR @@sync_binlog = 1".into()),
    ];
    let mut findings = Vec::new();
    for (rule, question) in rules {
        let row = sqlx::query(AssertSqlSafe(question)).fetch_one(&mut *connection).await;
        let holds = row.and_then(|row| row.try_get(0));
        findings.extend(rule.judge(holds.map_err(classify::<MySql>))?);
    }
    Ok(findings)
}
