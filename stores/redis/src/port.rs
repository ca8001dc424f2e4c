//! The [`Store`] calls. Each change to a record is one command or one script, in the record's slot.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use idempotency::RecordId;
use idempotency::store::port::{self, JobChange, Marking, StepChange, Update, Write, packing};
use idempotency::store::port::{Answer, Claim, async_trait};
use idempotency::store::{
    Fenced, Finding, Lines, Marks, Page, Purged, Query, Queue, Record, State, Steps, Store,
    StoreError,
};

use crate::RedisStore;
use crate::error::classify;
use crate::format::{self, HEAD_SIZE, MAX_SIZE_WITHOUT_RESULT, Read, result_bytes};
use crate::link::Source;
use crate::notes::Change;
use crate::script::{ADVANCE, GET, Script, TRANSITION};

/// The answer of `lua/transition.lua` when it has left the write to `lua/advance.lua`.
const NEEDS_NOTES: u8 = 2;

impl RedisStore {
    /// Any write by an owner. One that leaves a record with no flags first tries the shorter script.
    async fn update(&self, update: &Update, change: Change<'_>) -> Result<Fenced, StoreError> {
        let Update {
            holder, state, ends_in, result, result_retention, last_error, marking, ..
        } = update;
        let lease =
            if *state == State::Running || !ends_in.is_zero() { format::span(*ends_in) } else { 0 };
        let packed = format::transition(*state, &holder.owner, lease);
        let rest = packing::value(result.as_ref(), *result_retention, last_error.as_ref());
        let (keeps_flags, marks, recovering) = match *marking {
            Marking::Add(marks) => (true, marks, false),
            Marking::Set(marks, recovering) => (false, marks, recovering),
        };
        let needs_no_notes = match state {
            // The shorter script renews a record without clearing its flags.
            State::Running => keeps_flags,
            // The shorter script would only send a record with a copy on to the longer one.
            State::Released | State::Completed => !self.shared.leaves_copies.load(Relaxed),
            _ => false,
        };
        if change.is_plain && (marks, recovering) == (Marks::NONE, false) && needs_no_notes {
            let (key, args) =
                (self.keys.record(&holder.id), [&packed, result_bytes(rest.as_ref())]);
            match self.link.run(&TRANSITION, &[&key], &args).await.map_err(classify)? {
                NEEDS_NOTES => {}
                applied => return Ok(Fenced::applied_if(applied == 1)),
            }
        }
        let marking = [keeps_flags.into(), packing::flags(recovering, marks), marks.kept.into()];
        let args = [&packed, result_bytes(rest.as_ref()), &marking];
        Ok(self
            .change(&ADVANCE, &holder.id, Change { is_plain: false, ..change }, &args)
            .await?
            .fenced())
    }

    /// The record, and its flags as they are stored, with any bit that this release does not know.
    pub(crate) async fn read(
        &self,
        id: &RecordId,
        with_result: bool,
    ) -> Result<Option<(Record, u8)>, StoreError> {
        self.read_by(&GET, id, with_result).await
    }

    pub(crate) async fn read_by(
        &self,
        script: &Script,
        id: &RecordId,
        with_result: bool,
    ) -> Result<Option<(Record, u8)>, StoreError> {
        let limit = if with_result { "-1".to_owned() } else { MAX_SIZE_WITHOUT_RESULT.to_string() };
        let key = self.keys.record(id);
        let reply: Option<Read> =
            self.link.run(script, &[&key], &[limit.as_bytes()]).await.map_err(classify)?;
        reply
            .map(|read| Ok((format::parse_record(&read, with_result)?, read.0[HEAD_SIZE - 1])))
            .transpose()
    }
}

#[async_trait]
impl Store for RedisStore {
    fn kind(&self) -> &'static str {
        "redis"
    }

    async fn claim(&self, claim: &Claim) -> Result<Answer, StoreError> {
        self.pass_check().await?;
        self.acquire(claim).await
    }

    async fn write(&self, change: &port::Change) -> Result<Fenced, StoreError> {
        let (steps, job) = (&change.steps, &change.job);
        let attached =
            Change { steps, job, is_plain: (steps, job) == (&StepChange::Keep, &JobChange::Keep) };
        match &change.write {
            Write::Update(update) => self.update(update, attached).await,
            Write::Create(record) => {
                self.pass_check().await?;
                self.make(record, attached).await
            }
            Write::Replace(replace) => {
                self.replace_seen(&replace.0, change, Change { is_plain: false, ..attached }).await
            }
        }
    }

    async fn get(&self, id: &RecordId) -> Result<Option<Record>, StoreError> {
        Ok(self.read(id, true).await?.map(|(record, _)| record))
    }

    async fn purge_and_report(&self, limit: u32) -> Result<Purged, StoreError> {
        self.purge_notes(limit).await
    }

    async fn list(&self, query: &Query) -> Result<Page, StoreError> {
        self.page(query).await
    }

    async fn check(&self) -> Result<Vec<Finding>, StoreError> {
        self.require_version_7().await?;
        self.findings().await.map_err(classify)
    }

    /// Commands are pipelined on one connection, so this only bounds how long its queue gets.
    fn concurrency(&self) -> Option<usize> {
        Some(1024)
    }

    fn standby(&self) -> Option<Arc<dyn Store>> {
        // The application's manager has one connection, and cannot open another.
        if matches!(self.link.source(), Source::Managed(_)) {
            return None;
        }
        Some(Arc::new(self.clone().with_timeout(self.link.timeout())))
    }

    fn steps(&self) -> Result<&dyn Steps, StoreError> {
        Ok(self)
    }

    fn queue(&self) -> Result<&dyn Queue, StoreError> {
        Ok(self)
    }

    fn lines(&self) -> Result<&dyn Lines, StoreError> {
        Ok(self)
    }
}
