//! The start-up check, on every master.

use std::collections::HashMap;

use idempotency::store::{Finding, Severity};
use redis::{Cmd, FromRedisValue, InfoDict, RedisResult, cmd};

use crate::error::is_refusal;
use crate::link::{Link, Master};

/// A setting that must have one value.
struct Expectation {
    check: &'static str,
    setting: &'static str,
    wanted: &'static str,
    severity: Severity,
    otherwise: &'static str,
}

const EVICTION: Expectation = Expectation {
    check: "eviction",
    setting: "maxmemory-policy",
    wanted: "noeviction",
    severity: Severity::Danger,
    otherwise: "a full server drops live records, and their requests can run again",
};

const PERSISTENCE: Expectation = Expectation {
    check: "persistence",
    setting: "appendonly",
    wanted: "yes",
    severity: Severity::Warning,
    otherwise: "a crash loses every record since the last snapshot, if there is one",
};

const FSYNC: Expectation = Expectation {
    check: "fsync",
    setting: "appendfsync",
    wanted: "always",
    severity: Severity::Warning,
    otherwise: "a crash can lose the latest records",
};

const FSYNC_IN_REWRITE: Expectation = Expectation {
    check: "fsync",
    setting: "no-appendfsync-on-rewrite",
    wanted: "no",
    severity: Severity::Warning,
    otherwise: "a crash during a rewrite of the log can lose the latest records",
};

const EXPECTED: [Expectation; 4] = [EVICTION, PERSISTENCE, FSYNC, FSYNC_IN_REWRITE];

pub(crate) async fn findings(link: &Link) -> RedisResult<Vec<Finding>> {
    let mut findings = Vec::new();
    for master in link.masters().await? {
        let server = master.address.as_deref().unwrap_or("the server");
        let info = if_shown::<InfoDict>(link, &master, &cmd("INFO")).await?;
        let config = cmd("CONFIG").arg("GET").arg(&EXPECTED.map(|one| one.setting)).take();
        let mut settings = info.as_ref().map(settings_in).unwrap_or_default();
        settings
            .extend(if_shown::<HashMap<_, _>>(link, &master, &config).await?.unwrap_or_default());

        // How the log is synced does not matter where there is none.
        let has_no_log = settings.get(PERSISTENCE.setting).is_some_and(|value| value == "no");
        let expected = EXPECTED.iter().filter(|one| !(has_no_log && one.check == FSYNC.check));
        findings.extend(expected.filter_map(|one| one.judge(server, settings.get(one.setting))));

        if info.and_then(|info| info.get::<u32>("connected_slaves")).is_some_and(|count| count > 0)
        {
            findings.push(replication(server));
        }
    }
    Ok(findings)
}

async fn if_shown<T: FromRedisValue>(
    link: &Link,
    master: &Master,
    command: &Cmd,
) -> RedisResult<Option<T>> {
    match link.query_at(master, command).await {
        Err(error) if is_refusal(&error) => Ok(None),
        reply => reply.map(Some),
    }
}

/// Managed servers hide `CONFIG` and commonly evict, but `INFO` gives two settings away.
fn settings_in(info: &InfoDict) -> HashMap<String, String> {
    let logs =
        info.get::<u8>("aof_enabled").map(|on| if on == 1 { "yes" } else { "no" }.to_owned());
    [(EVICTION.setting, info.get("maxmemory_policy")), (PERSISTENCE.setting, logs)]
        .into_iter()
        .filter_map(|(setting, value)| Some((setting.to_owned(), value?)))
        .collect()
}

fn replication(server: &str) -> Finding {
    Finding::new(
        Severity::Warning,
        "replication",
        format!(
            "The replicas of {server} lag behind it, so a failover can lose the latest records."
        ),
        "Pass the downstream key to what a handler calls, or use a SQL store with a synchronous replica.",
    )
}

impl Expectation {
    fn judge(&self, server: &str, value: Option<&String>) -> Option<Finding> {
        let Self { check, setting, wanted, severity, otherwise } = *self;
        match value {
            Some(value) if value == wanted => None,
            Some(value) => Some(Finding::new(
                severity,
                check,
                format!("On {server}, {setting} is {}: {otherwise}.", value.escape_debug()),
                format!("Set {setting} to {wanted}."),
            )),
            None => Some(Finding::new(
                Severity::Unknown,
                check,
                format!("On {server}, {setting} is hidden. Unless it is {wanted}, {otherwise}."),
                format!("Confirm with whoever runs the server that {setting} is {wanted}."),
            )),
        }
    }
}
