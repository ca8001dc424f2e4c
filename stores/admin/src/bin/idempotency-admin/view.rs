//! Records, results and counts as they are printed. The JSON names are promised in the manual.

use std::time::{Duration, UNIX_EPOCH};

use idempotency::store::{Record, ResultKind, State, StoredResult};
use idempotency_admin::{Counts, Stats, result_to_json};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::table::Table;
use crate::text;

#[derive(Serialize)]
pub(crate) struct RecordView<'a> {
    id: String,
    scope: &'a str,
    tenant: Vec<&'a str>,
    key: Vec<&'a str>,
    state: &'static str,
    expired: bool,
    attempt: u32,
    recovering: bool,
    created_at: String,
    ends_at: String,
    expires_at: String,
    fingerprint: String,
    fingerprint_version: u8,
    #[serde(flatten)]
    result: Option<ResultView<'a>>,
    #[serde(skip)]
    record: &'a Record,
}

impl<'a> RecordView<'a> {
    pub(crate) fn new(record: &'a Record) -> Self {
        let Record { key, entry, .. } = record;
        Self {
            id: key.id().to_string(),
            scope: key.scope(),
            tenant: key.tenant_parts().collect(),
            key: key.key_parts().collect(),
            state: record.state().name(),
            expired: record.is_expired(),
            attempt: entry.attempt,
            recovering: entry.recovering,
            created_at: time(entry.created_at),
            ends_at: time(entry.ends_at),
            expires_at: time(entry.expires_at()),
            fingerprint: entry.fingerprint.to_string(),
            fingerprint_version: entry.fingerprint.version(),
            result: None,
            record,
        }
    }

    pub(crate) fn with_result(self) -> Self {
        Self { result: Some(ResultView::new(self.record.entry.result.as_ref())), ..self }
    }

    pub(crate) fn table() -> Table<7> {
        Table::new(["SCOPE", "TENANT", "KEY", "STATE", "ATTEMPT", "CREATED", "ID"])
    }

    pub(crate) fn row(&self) -> [String; 7] {
        [
            text::parts([self.scope]),
            text::parts(self.record.key.tenant_parts()),
            text::parts(self.record.key.key_parts()),
            if self.expired { "expired" } else { self.state }.to_owned(),
            self.attempt.to_string(),
            self.created_at.clone(),
            self.id.clone(),
        ]
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        let [scope, tenant, key, ..] = self.row();
        let Record { entry, read_at, .. } = self.record;
        let doubt = if self.recovering { ", after one that ended in doubt" } else { "" };
        let ending = if entry.state == State::Running { "lease ends" } else { "ended" };
        let mut fields = vec![
            ("scope", scope),
            ("tenant", tenant),
            ("key", key),
            ("id", self.id.clone()),
            ("state", format!("{}{}", self.state, meaning(self.record.state()))),
            ("attempt", format!("{}{doubt}", self.attempt)),
            ("created", moment(entry.created_at, *read_at)),
            (ending, moment(entry.ends_at, *read_at)),
            ("expires", moment(entry.expires_at(), *read_at)),
            ("fingerprint", format!("{} (version {})", self.fingerprint, self.fingerprint_version)),
        ];
        match (&self.result, &entry.result) {
            (Some(result), _) => fields.push(result.field()),
            (None, Some(_)) => fields.push(("result", "stored; `show --result` prints it".into())),
            (None, None) if entry.state == State::Completed => {
                fields.push(ResultView::new(None).field());
            }
            (None, None) => {}
        }
        fields.iter().map(|(name, value)| format!("{name:<13}{value}")).collect()
    }
}

fn meaning(state: State) -> &'static str {
    match state {
        State::Running => ": its lease is live",
        State::Released => ": the last attempt did not take effect, and a retry runs",
        State::Abandoned => ": the last attempt may or may not have taken effect",
        State::Completed => ": it ran, and no retry runs",
        _ => "",
    }
}

#[derive(Serialize)]
pub(crate) struct ResultView<'a> {
    result_kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    result_codec: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result_hex: Option<String>,
}

impl<'a> ResultView<'a> {
    pub(crate) fn new(stored: Option<&'a StoredResult>) -> Self {
        let parts = stored.and_then(|stored| stored.parts().ok());
        let json = stored.and_then(result_to_json);
        let bytes = parts.map(|parts| parts.body).or(stored.map(StoredResult::as_bytes));
        let hex = |bytes| format!("{:x}", base16ct::HexDisplay(bytes));
        Self {
            result_kind: match parts.map(|parts| parts.kind) {
                Some(ResultKind::Output) => "output",
                Some(ResultKind::FinalError) => "final_error",
                _ if stored.is_some() => "unknown",
                _ => "none",
            },
            result_codec: parts.map(|parts| parts.codec),
            result_hex: bytes.filter(|_| json.is_none()).map(hex),
            result: json.and_then(|json| RawValue::from_string(json).ok()),
        }
    }

    /// A name and a value, for people.
    pub(crate) fn field(&self) -> (&'static str, String) {
        let name = if self.result_kind == "final_error" { "final error" } else { "result" };
        let value = match (&self.result, &self.result_hex) {
            (Some(json), _) => text::json(json.get()).into_owned(),
            (None, Some(hex)) => {
                format!("not readable as JSON; codec {}, hex {hex}", text::parts(self.result_codec))
            }
            (None, None) => "none stored".into(),
        };
        (name, value)
    }
}

#[derive(Serialize)]
pub(crate) struct CountsView<'a> {
    scope: &'a str,
    running: u64,
    released: u64,
    abandoned: u64,
    completed: u64,
    expired: u64,
    total: u64,
}

impl<'a> CountsView<'a> {
    pub(crate) fn new((scope, counts): (&'a str, Counts)) -> Self {
        let Counts { running, released, abandoned, completed, expired, total, .. } = counts;
        Self { scope, running, released, abandoned, completed, expired, total }
    }
}

pub(crate) fn stats_lines(stats: &Stats) -> Vec<String> {
    let row = |(label, counts): (String, Counts)| {
        let Counts { running, released, abandoned, completed, expired, total, .. } = counts;
        let numbers = [running, released, abandoned, completed, expired, total];
        std::array::from_fn(|n| if n == 0 { label.clone() } else { numbers[n - 1].to_string() })
    };
    let scopes = stats.scopes().map(|(scope, counts)| (text::parts([scope]), counts));
    Table::new(["SCOPE", "RUNNING", "RELEASED", "ABANDONED", "COMPLETED", "EXPIRED", "TOTAL"])
        .lines(scopes.chain([("all scopes".into(), stats.all())]).map(row))
}

fn time(millis: u64) -> String {
    /// RFC 3339 ends with the year 9999, and a retention need not.
    const LATEST: u64 = 253_402_300_799_999;
    let time = UNIX_EPOCH + Duration::from_millis(millis.min(LATEST));
    humantime::format_rfc3339_millis(time).to_string()
}

/// A time, and its distance from `now` by the store's clock.
fn moment(millis: u64, now: u64) -> String {
    let distance = humantime::format_duration(Duration::from_secs(millis.abs_diff(now) / 1000));
    if millis > now {
        format!("{} (in {distance})", time(millis))
    } else {
        format!("{} ({distance} ago)", time(millis))
    }
}
