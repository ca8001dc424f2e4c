//! The commands about a store as a whole.

use std::io::{self, IsTerminal};
use std::time::Duration;

use futures_util::TryStreamExt;
use idempotency::store::{Finding, Purged, Query, Severity, Store, StoreError};
use idempotency_admin::pages;
use idempotency_stores::{open, open_migrated, schema_sql};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::console::Console;
use crate::failure::Failure;
use crate::options::Purge;
use crate::text::records;
use crate::view::RecordView;

/// No request is waiting, and the batch may be a large one.
const BATCH_TIMEOUT: Duration = Duration::from_secs(120);
const RESEND_AFTER: Duration = Duration::from_secs(1);

pub(crate) async fn migrate(url: &str, console: Console) -> Result<(), Failure> {
    let store = open_migrated(url).await?;
    let (kind, findings) = (store.kind(), store.check().await.unwrap_or_default());
    let no_index = findings.into_iter().find(|finding| finding.check == "open_index");
    let object = json!({ "store": kind, "outcome": "current" });
    let line = match no_index {
        Some(Finding { problem, fix, .. }) => {
            format!("the {kind} store has all its tables. {problem} {fix}")
        }
        None => format!("the {kind} store is up to date"),
    };
    Ok(console.answer([object], || [line])?)
}

pub(crate) fn schema(dialect: &str, table: Option<&str>, console: Console) -> Result<(), Failure> {
    let sql = schema_sql(dialect, table).map_err(|error| Failure::Usage(error.to_string()))?;
    Ok(console.answer([json!({ "dialect": dialect, "sql": sql })], || sql.lines())?)
}

pub(crate) async fn check(url: &str, console: Console) -> Result<(), Failure> {
    let findings = open(url).await?.check().await?;
    let object = |Finding { severity, check, problem, fix, .. }: &Finding| {
        let severity = severity.to_string();
        json!({ "severity": severity, "check": check, "problem": problem, "fix": fix })
    };
    let lines = |Finding { severity, check, problem, fix, .. }: &Finding| {
        [format!("{severity:<9}{check}: {problem}"), format!("{:<9}Fix: {fix}", "")]
    };
    console.answer(findings.iter().map(object), || {
        let passed = findings.is_empty().then(|| "ok: nothing weakens the guarantee".to_owned());
        findings.iter().flat_map(lines).chain(passed)
    })?;
    if findings.iter().any(|finding| finding.severity >= Severity::Danger) {
        return Err(Failure::Danger);
    }
    Ok(())
}

pub(crate) async fn purge(url: &str, options: Purge, console: Console) -> Result<(), Failure> {
    let store = open(url).await?;
    console.confirm(
        "This deletes every record that is past its retention, and every result and history that is \
         past its own. They already count as absent.",
        options.yes,
    )?;
    let bar = if io::stderr().is_terminal() && !options.no_progress {
        progress_bar(count_expired(&*store).await?)
    } else {
        ProgressBar::hidden()
    };

    let (mut unresolved, mut has_more) = (0, true);
    while has_more {
        let batch = purge_batch(&*store, options.batch_size).await?;
        // Each is named at once: it is gone from the store, and a later batch may fail.
        for record in &batch.unresolved {
            let (state, name) = (record.state().name(), RecordView::new(record).name());
            bar.suspend(|| {
                console.tell(format_args!("warning: expired unresolved ({state}): {name}"));
            });
        }
        unresolved += batch.unresolved.len() as u64;
        has_more = batch.has_more;
        bar.inc(batch.records);
    }
    while store.purge_results(options.batch_size).await? == u64::from(options.batch_size) {}
    let purged = bar.position();
    bar.finish_and_clear();
    Ok(console.answer([json!({ "purged": purged, "unresolved": unresolved })], || {
        let lost =
            (unresolved > 0).then(|| format!("{} had expired unresolved", records(unresolved)));
        [format!("purged {}", records(purged))].into_iter().chain(lost)
    })?)
}

async fn purge_batch(store: &dyn Store, size: u32) -> Result<Purged, StoreError> {
    let mut failure = StoreError::transient("the store did not answer in time");
    let resend = async {
        loop {
            match store.purge_and_report(size).await {
                Err(error) if error.is_transient() => failure = error,
                answer => return answer,
            }
            sleep(RESEND_AFTER).await;
        }
    };
    let answer = timeout(BATCH_TIMEOUT, resend).await;
    answer.unwrap_or(Err(failure))
}

async fn count_expired(store: &dyn Store) -> Result<u64, Failure> {
    let spinner = ProgressBar::new_spinner()
        .with_style(style("{spinner} counting: {human_pos} records read"))
        .with_finish(ProgressFinish::AndClear);
    let mut query = Query::default();
    query.include_expired = true;
    let (mut expired, mut pages) = (0, pages(store, query));
    while let Some(page) = pages.try_next().await? {
        expired += page.iter().filter(|record| record.is_expired()).count() as u64;
        spinner.inc(page.len() as u64);
    }
    Ok(expired)
}

/// It stays on the screen after an error, to say how far the purge got.
pub(crate) fn progress_bar(length: u64) -> ProgressBar {
    ProgressBar::new(length)
        .with_style(style("{wide_bar} {human_pos}/{human_len} records, {eta} left"))
        .with_finish(ProgressFinish::Abandon)
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}
