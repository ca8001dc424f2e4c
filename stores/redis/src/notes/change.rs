//! Writes a record together with its steps and its job, and then updates the index.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use idempotency::RecordId;
use idempotency::store::port::{JobChange, StepChange, Wake, millis};
use idempotency::store::{Fenced, Owner, StoreError};

use super::unpublished::Unpublished;
use crate::RedisStore;
use crate::error::classify;
use crate::format::MAX_SPAN;
use crate::index::Update;
use crate::script::Script;

/// What a write changes beside the record.
#[derive(Clone, Copy)]
pub(crate) struct Change<'a> {
    pub(crate) steps: &'a StepChange,
    pub(crate) job: &'a JobChange,
    /// Whether the record has no notes and needs none. The write then names one key, which a cluster
    /// accepts even while it moves the slot.
    pub(crate) is_plain: bool,
}

impl Change<'_> {
    pub(crate) const NONE: Self =
        Self { steps: &StepChange::Keep, job: &JobChange::Keep, is_plain: false };
}

/// The answer of a script built on `lua/change.lua`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Refused,
    Written,
    /// An earlier send of the same call wrote it.
    AlreadyWritten,
}

impl Outcome {
    pub(crate) fn fenced(self) -> Fenced {
        Fenced::applied_if(self != Self::Refused)
    }
}

impl RedisStore {
    /// Runs a script built on `lua/change.lua`, whose own arguments are `args`.
    ///
    /// Boxed, so that it does not swell the futures of plain claims and completions.
    pub(crate) fn change<'a>(
        &'a self,
        script: &'a Script,
        id: &'a RecordId,
        change: Change<'a>,
        args: &'a [&'a [u8]],
    ) -> BoxFuture<'a, Result<Outcome, StoreError>> {
        async move {
            let mut token = [0; 8];
            token.copy_from_slice(&Owner::random().as_bytes()[..8]);
            let (announcement, deadline) = match change.job {
                JobChange::Put(..) | JobChange::Amend { wake: Some(_), .. } => {
                    Some(self.announce(id, &token).await?).unzip()
                }
                _ => (None, None),
            };
            let unpublished = deadline.map(|_| Unpublished { store: self, id: *id, token });

            let (deadline, job) = (text(deadline), JobArgs::of(change.job));
            let (step_change, steps) = step_args(change.steps);
            let args =
                [&[deadline.as_bytes(), &token, step_change, &steps][..], &job.words(), args];
            let reply = if change.is_plain {
                let key = self.keys.record(id);
                self.link.run(script, &[&key], &args.concat()).await.map_err(classify)
            } else {
                self.on_family(script, id, &args.concat()).await
            };
            let (code, current, mut outdated): (u8, _, Vec<_>) = match reply {
                Err(error) if !error.is_transient() => {
                    unpublished.into_iter().for_each(Unpublished::dismiss);
                    return Err(error);
                }
                reply => reply?,
            };

            // The write stands even if this fails. The guard then publishes its job, and the scan
            // makes up for any other hint.
            outdated.extend(announcement);
            if self.publish(&Update { current, outdated }).await.is_ok() {
                unpublished.into_iter().for_each(Unpublished::dismiss);
            }
            Ok(match code {
                1 => Outcome::Written,
                2 => Outcome::AlreadyWritten,
                _ => Outcome::Refused,
            })
        }
        .boxed()
    }
}

/// The steps to put are names and results, each after its length.
fn step_args(change: &StepChange) -> (&[u8], Vec<u8>) {
    let mut packed = Vec::new();
    match change {
        StepChange::Keep => (b"keep", packed),
        StepChange::Delete => (b"delete", packed),
        StepChange::Put(steps) => {
            for part in steps.iter().flat_map(|step| [step.name.as_bytes(), step.result.as_bytes()])
            {
                packed.extend(u32::try_from(part.len()).unwrap_or(u32::MAX).to_be_bytes());
                packed.extend_from_slice(part);
            }
            (b"put", packed)
        }
    }
}

#[derive(Default)]
struct JobArgs<'a> {
    change: &'static str,
    kind: [u8; 1],
    tries: String,
    payload: &'a [u8],
    wake: String,
}

impl<'a> JobArgs<'a> {
    fn of(change: &'a JobChange) -> Self {
        let words = |wake: Option<Wake>| match wake {
            Some(Wake::After(time)) => millis(time).min(MAX_SPAN).to_string(),
            Some(Wake::Never) => "never".to_owned(),
            None => "keep".to_owned(),
        };
        match change {
            JobChange::Keep => Self { change: "keep", ..Self::default() },
            JobChange::Delete => Self { change: "delete", ..Self::default() },
            JobChange::Amend { wake, tries } => Self {
                change: "amend",
                tries: text(tries.map(u64::from)),
                wake: words(*wake),
                ..Self::default()
            },
            JobChange::Put(job, wake) => Self {
                change: "put",
                kind: [job.kind.code()],
                tries: job.tries.to_string(),
                payload: job.payload.as_bytes(),
                wake: words(Some(*wake)),
            },
        }
    }

    fn words(&self) -> [&[u8]; 5] {
        [
            self.change.as_bytes(),
            &self.kind,
            self.tries.as_bytes(),
            self.payload,
            self.wake.as_bytes(),
        ]
    }
}

/// Scripts read an empty argument as no number.
fn text(number: Option<u64>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}
