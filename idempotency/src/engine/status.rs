//! How far a request has got, as anyone who knows its key can ask.

use serde::Serialize;

use super::Idempotency;
use crate::attempt::history::{self, Event};
use crate::seal::Place;
use crate::store::{Cause, Record, State};
use crate::{IdempotencyError, RecordKey, Wait, attempt};

/// How far a command has got.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Where it is.
    pub stage: Stage,
    /// How many attempts have begun.
    pub attempts: u32,
    /// The error of its last try, if the command has yet to complete. It is not written for
    /// clients.
    pub last_error: Option<String>,
    /// The signals and times that it is waiting for.
    pub waits: Vec<Wait>,
    /// What has happened to it, oldest first. It holds the command, its steps' results and its
    /// errors, so it is for your own staff.
    pub history: Vec<Event>,
}

/// Where a command is, for its application. It groups records differently from the [`State`] that
/// operators see.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// A worker will run it, or try it again.
    Queued,
    /// An attempt is running.
    Running,
    /// It, or a request that it sent, is waiting for a signal or a time.
    Waiting,
    /// Its last attempt failed, and only its caller's retry will run it.
    Failed,
    /// Nothing runs until an operator acts.
    Parked,
    /// It has completed with an output.
    Succeeded,
    /// It has completed with a final error.
    Refused,
    /// It has been cancelled, or its deadline has passed.
    Cancelled,
    /// It has completed with an output or a final error, but its result is no longer stored or
    /// never was.
    Completed,
}

impl Idempotency {
    /// How far the request `key` has got. It fails with `NotFound` if that has no record.
    pub async fn status(&self, key: &RecordKey) -> Result<Status, IdempotencyError> {
        let (runtime, id) = (self.runtime(), key.id());
        let record = runtime
            .get(id, runtime.defaults.store_timeout)
            .await?
            .ok_or(IdempotencyError::NotFound)?;
        let (stage, waits) = (self.stage(&record)?, attempt::awaited(runtime, &record).await?);
        let history = history::load(runtime, &record).await?;
        let message = record
            .entry
            .last_error
            .filter(|it| it.cause != Cause::InLine)
            .and_then(|failure| failure.message);
        let opened = message.and_then(|it| runtime.open(id, Place::LastError, it).ok());
        let last_error = opened.and_then(|it| it.parts().ok()?.decode());
        Ok(Status { stage, attempts: record.entry.attempt, last_error, waits, history })
    }

    pub(crate) fn stage(&self, record: &Record) -> Result<Stage, IdempotencyError> {
        Ok(match record.state() {
            State::Running => Stage::Running,
            State::Parked => Stage::Parked,
            State::Completed => {
                match self.runtime().open_result(record.key.id(), record.entry.result.clone()) {
                    Err(IdempotencyError::Cancelled) => Stage::Cancelled,
                    Ok(Some(result)) if result.is_final_error() => Stage::Refused,
                    Ok(None) => Stage::Completed,
                    result => result.map(|_| Stage::Succeeded)?,
                }
            }
            _ if record.waits_until().is_some()
                || (record.entry.marks.has_job && record.entry.failed_by(Cause::ChildWaiting)) =>
            {
                Stage::Waiting
            }
            _ if record.entry.marks.has_job => Stage::Queued,
            _ => Stage::Failed,
        })
    }
}
