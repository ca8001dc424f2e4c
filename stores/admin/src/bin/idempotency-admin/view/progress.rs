//! One record in full, as `show` and every ruling print it.

use idempotency::store::{Cause, Entity, Place, ResultKind, State, Step, StoredResult};
use idempotency_admin::Progress;
use serde::Serialize;

use super::job::JobView;
use super::last_error::LastErrorView;
use super::timeline::TimelineView;
use super::unaccounted::UnaccountedView;
use super::undo::UndoView;
use super::waits::WaitView;
use super::{RecordView, ResultView, Reveal, time};

#[derive(Serialize)]
pub(crate) struct ProgressView<'a> {
    #[serde(flatten)]
    record: RecordView<'a>,
    steps: Vec<StepView<'a>>,
    #[serde(rename = "history")]
    pub(crate) timeline: TimelineView<'a>,
    undos: Vec<UndoView>,
    waits: Vec<WaitView>,
    cancel_requested: bool,
    job: Option<JobView>,
    last_error: Option<LastErrorView>,
    unaccounted: Option<UnaccountedView>,
    #[serde(flatten)]
    result: Option<ResultView>,
    #[serde(skip)]
    progress: &'a Progress,
    #[serde(skip)]
    meaning: String,
}

#[derive(Serialize)]
struct StepView<'a> {
    name: &'a str,
    recorded_at: String,
    #[serde(flatten)]
    result: Option<ResultView>,
}

impl<'a> ProgressView<'a> {
    pub(crate) fn new(progress: &'a Progress, reveal: Reveal<'a>) -> Self {
        let (record, id) = (&progress.record, progress.record.key.id());
        let open =
            |place, value| reveal.results.then(|| ResultView::open(id, place, value, reveal));
        let step = |step: &'a Step| StepView {
            name: &step.name,
            recorded_at: time(step.recorded_at),
            result: open(Place::Step(&step.name), Some(&step.result)),
        };
        Self {
            record: RecordView::new(&progress.record),
            steps: progress.steps.iter().map(step).collect(),
            timeline: TimelineView::new(progress, reveal),
            undos: progress.undos().map(|note| UndoView::new(id, note, reveal)).collect(),
            waits: WaitView::all(progress, reveal),
            cancel_requested: record.entry.state != State::Completed
                && progress.notes.iter().any(|note| note.name == Step::CANCEL),
            job: progress.job.as_ref().map(|queued| JobView::new(queued, reveal)),
            last_error: record
                .entry
                .last_error
                .as_ref()
                .map(|it| LastErrorView::new(record, it, reveal)),
            unaccounted: progress.unaccounted().map(|note| UnaccountedView::new(id, note, reveal)),
            result: open(Place::Result, progress.record.entry.result.as_ref()),
            progress,
            meaning: meaning(progress, reveal),
        }
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        let entry = &self.progress.record.entry;
        let mut fields = self.record.fields(&self.meaning);

        fields.extend(self.undos.iter().map(|undo| ("undo", undo.line())));
        fields.extend(self.waits.iter().map(|wait| ("waits for", wait.line.clone())));
        fields.extend(self.cancel_requested.then(|| ("cancel", "has been requested".to_owned())));
        fields.extend(self.job.iter().flat_map(|job| job.fields.clone()));
        fields.extend(self.last_error.iter().flat_map(|it| it.fields.clone()));
        fields.extend(self.unaccounted.iter().flat_map(|it| it.fields.clone()));
        match (&self.result, &entry.result) {
            (Some(result), _) => fields.push(result.field()),
            (None, Some(result)) if result.is_cancellation() => {}
            (None, Some(result)) => {
                let how =
                    result.key_id().map_or("stored".into(), |id| format!("sealed with key {id}"));
                fields.push(("result", format!("{how}; `show --result` prints it")));
            }
            (None, None) if entry.is_result_over_at(self.progress.record.read_at) => {
                fields.push((
                    "result",
                    "gone, with its history, after its `result_retention`".into(),
                ));
            }
            (None, None) if entry.state == State::Completed => {
                fields.push(ResultView::new(None).field());
            }
            (None, None) => {}
        }
        let fields = fields.iter().map(|(name, value)| format!("{name:<13}{value}"));
        fields.chain([String::new()]).chain(self.timeline.lines()).collect()
    }
}

/// What the state says about the request's effects. It says that there were none only if no mark
/// and no step says otherwise.
fn meaning(progress: &Progress, reveal: Reveal<'_>) -> String {
    let Progress { record, steps, job, .. } = progress;
    let entry = &record.entry;
    let is_partly_done = entry.marks.unresolved || !steps.is_empty();
    let so_far = match (is_partly_done, entry.recovering) {
        (true, true) => "part of it took effect, and more may have",
        (true, false) => "part of it took effect",
        (false, true) => "an earlier attempt may have taken effect",
        (false, false) if entry.attempt == 0 => "it has not run",
        (false, false) => "the last attempt did not take effect",
    };
    let is_job_parked = job.as_ref().is_some_and(|job| job.due_at.is_none());
    match record.state() {
        State::Running
            if let Some(holder) = Entity::of(&record.key).and(Entity::holder(record)) =>
        {
            format!("this entity is held by {holder}")
        }
        State::Running => "its lease is live".into(),
        State::Released => format!("{so_far}, and a retry runs"),
        State::Waiting if record.waits_until().is_some() => {
            "a worker will run it after a signal or a timeout".into()
        }
        State::Waiting if entry.last_error.as_ref().is_some_and(|it| it.cause == Cause::InLine) => {
            "it is in line for the entity that the message below names".into()
        }
        State::Waiting => format!("{so_far}, and a worker will run it"),
        State::Abandoned if is_partly_done => "part of it took effect, and more may have".into(),
        State::Abandoned => "the last attempt may or may not have taken effect".into(),
        State::Parked if is_partly_done || entry.recovering => {
            format!("{so_far}; nothing runs until an operator acts")
        }
        State::Parked => "nothing runs until an operator acts".into(),
        State::Completed if entry.result.as_ref().is_some_and(StoredResult::is_cancellation) => {
            match (entry.marks.unresolved, progress.unaccounted()) {
                (false, _) => "it was cancelled, and no retry runs".into(),
                (true, Some(_)) => {
                    "it was cancelled, and what is named below was not undone".into()
                }
                (true, None) if is_job_parked => {
                    "it was cancelled, but the key of an undo is taken".into()
                }
                (true, None) => {
                    "it was enqueued, and no caller was told that its deadline passed".into()
                }
            }
        }
        State::Completed if !entry.marks.unresolved => "it ran, and no retry runs".into(),
        State::Completed if is_job_parked => {
            "it ran, but a command that it enqueued has a key that is bound to other content, parked, cancelled or refused".into()
        }
        State::Completed if progress.unaccounted().is_some() => {
            "it ran, and may have left effects that its result does not show, named below".into()
        }
        State::Completed if entry.marks.only_history && may_be_final_error(progress, reveal) => {
            "it was enqueued, and no caller was told of its final error".into()
        }
        State::Completed if steps.is_empty() && may_be_final_error(progress, reveal) => {
            "version 0.2 completed it: either it was enqueued, and no caller was told of its final \
             error, or it may have left an effect that its result does not show"
                .into()
        }
        State::Completed => {
            "it ran, and may have left an effect that its result does not show".into()
        }
        _ => "this version does not know the state".into(),
    }
}

/// A result that cannot be opened may be one.
fn may_be_final_error(Progress { record, .. }: &Progress, reveal: Reveal<'_>) -> bool {
    record.entry.result.as_ref().is_some_and(|result| {
        match reveal.open(record.key.id(), Place::Result, result) {
            Ok(result) => result.parts().is_ok_and(|parts| parts.kind == ResultKind::FinalError),
            Err(_) => true,
        }
    })
}
