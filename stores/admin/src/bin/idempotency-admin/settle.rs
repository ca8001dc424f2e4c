//! `release`, `complete` and `forget`: a ruling on one record, as it was shown.

use std::fs;

use idempotency::store::{Record, ResultKind, Settlement, State, StoredResult};
use idempotency_admin::result_from_json;
use idempotency_stores::open;
use serde_json::json;

use crate::console::Console;
use crate::failure::Failure;
use crate::options::Ruling;
use crate::view::{RecordView, ResultView};

pub(crate) async fn run(
    url: &str,
    Ruling { name, consent }: Ruling,
    settlement: Settlement,
    console: Console,
) -> Result<(), Failure> {
    let id = name.id()?;
    let store = open(url).await?;
    let record = store.get(&id).await?.ok_or(Failure::Absent)?;
    RecordView::new(&record).lines().iter().for_each(|line| console.tell(line));
    console.tell("");

    if !settlement.is_allowed(&record.entry, record.read_at) {
        return refuse("a completed record never changes; only `forget` removes it");
    }
    if record.state() == State::Running {
        if !consent.force {
            return refuse("the lease is live; wait for it to run out, or pass --force");
        }
        console.tell("Its handler may still be running. This cuts it off, but cannot stop it.");
    }
    let (what_happens, done) = describe(&settlement, &record);
    console.confirm(what_happens, consent.yes)?;

    if !store.settle(&record, &settlement).await.map_err(Failure::Unconfirmed)?.is_applied() {
        return refuse(
            "the record has changed since it was shown, or an open transaction holds it; nothing \
             was done, so look again",
        );
    }
    let object = json!({ "id": id.to_string(), "outcome": done });
    Ok(console.answer([object], || [format!("{done} {id}")])?)
}

fn refuse(reason: &str) -> Result<(), Failure> {
    Err(Failure::Refused(reason.into()))
}

/// What will happen, and the word for when it has.
fn describe(settlement: &Settlement, record: &Record) -> (String, &'static str) {
    const HAPPENED: &str = "This records that the request happened. No retry will run it";
    match settlement {
        Settlement::Release => (
            "This records that the request did not happen. The next retry will run it.".into(),
            "released",
        ),
        Settlement::Complete(None) => {
            (format!("{HAPPENED}; each gets the error `result_unavailable`."), "completed")
        }
        Settlement::Complete(result) => {
            let (name, value) = ResultView::new(result.as_ref()).field();
            (format!("{HAPPENED}; each gets the {name} {value}"), "completed")
        }
        _ if record.state() == State::Completed => (
            "This deletes the record of a request that ran. A retry will run it A SECOND TIME."
                .into(),
            "forgotten",
        ),
        _ => ("This deletes the record. A retry will run as a new request.".into(), "forgotten"),
    }
}

/// Reads the value of `--result`. No JSON starts with `@`, so that can name a file.
pub(crate) fn read_result(argument: &str, is_error: bool) -> Result<StoredResult, Failure> {
    let json = match argument.strip_prefix('@') {
        Some(path) => fs::read_to_string(path)
            .map_err(|error| Failure::Usage(format!("cannot read {path}: {error}")))?,
        None => argument.to_owned(),
    };
    let kind = if is_error { ResultKind::FinalError } else { ResultKind::Output };
    result_from_json(kind, json.trim_start_matches('\u{feff}'))
        .map_err(|error| Failure::Usage(format!("the result is not JSON: {error}")))
}
