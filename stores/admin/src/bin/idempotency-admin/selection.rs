//! How a command line names one record, or picks out many.

use clap::{Args, ValueEnum};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use idempotency::store::{Entity, Query, Record, State, Store, StoreError};
use idempotency::{Keyring, RecordId, RecordKey, RecordKeyBuilder};
use idempotency_admin::pages;

use crate::failure::Failure;
use crate::text::cause_for_people;
use crate::view::Reveal;

/// How many records are read or changed at once.
pub(crate) const AT_ONCE: usize = 16;

#[derive(Args)]
pub(crate) struct Name {
    /// The record's scope
    #[arg(long, required_unless_present = "id")]
    scope: Option<String>,
    /// Its tenant, if it has one; repeat it for each part of a composite one
    #[arg(long, allow_hyphen_values = true)]
    tenant: Vec<String>,
    /// Its key; repeat it for each part of a composite one
    #[arg(long, required_unless_present = "id", allow_hyphen_values = true)]
    key: Vec<String>,
    /// Its id, as a warning or a listing gives it, in place of those three
    #[arg(long, conflicts_with_all = ["scope", "tenant", "key"])]
    id: Option<RecordId>,
}

impl Name {
    pub(crate) fn id(&self) -> Result<RecordId, Failure> {
        match self.id {
            Some(id) => Ok(id),
            None => id_of(self.scope.as_deref().unwrap_or_default(), &self.tenant, &self.key),
        }
    }
}

fn id_of(scope: &str, tenant: &[String], key: &[String]) -> Result<RecordId, Failure> {
    let builder = tenant.iter().fold(RecordKey::builder(scope), RecordKeyBuilder::tenant);
    let key = key.iter().fold(builder, RecordKeyBuilder::key).build();
    Ok(*key.map_err(|error| Failure::Usage(error.to_string()))?.id())
}

/// Refuses what no record can have, such as an unset shell variable, which would match nothing.
pub(crate) fn check_filter(scope: Option<&str>, tenant: &[String]) -> Result<(), Failure> {
    id_of(scope.unwrap_or("any"), tenant, &["any".into()]).map(drop)
}

#[derive(Args)]
pub(crate) struct Filter {
    /// Only this scope
    #[arg(long)]
    scope: Option<String>,
    /// Only this tenant; repeat it for each part of a composite one
    #[arg(long, allow_hyphen_values = true)]
    tenant: Vec<String>,
    /// Only this state; a lease that ran out counts as abandoned
    #[arg(long, ignore_case = true)]
    state: Option<StateName>,
    /// Only records that a person should look at, such as abandoned and parked ones
    #[arg(long)]
    unresolved: bool,
}

impl Filter {
    pub(crate) fn query(&self, include_expired: bool) -> Result<Query, Failure> {
        check_filter(self.scope.as_deref(), &self.tenant)?;
        let mut query = Query::default();
        query.scope = self.scope.clone();
        query.tenant = Some(self.tenant.clone()).filter(|parts| !parts.is_empty());
        query.state = self.state.map(|name| match name {
            StateName::Running => State::Running,
            StateName::Waiting => State::Waiting,
            StateName::Parked => State::Parked,
            StateName::Released => State::Released,
            StateName::Abandoned => State::Abandoned,
            StateName::Completed => State::Completed,
        });
        query.unresolved = self.unresolved;
        query.include_expired = include_expired;
        Ok(query)
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum StateName {
    Running,
    Waiting,
    Released,
    Abandoned,
    Parked,
    Completed,
}

/// A [`Filter`], and what only a look at each record can tell.
#[derive(Args)]
pub(crate) struct Search {
    #[command(flatten)]
    filter: Filter,
    /// Only this key, in any scope; repeat it for each part of a composite one
    #[arg(long, allow_hyphen_values = true)]
    key: Vec<String>,
    /// Only records whose last error has this cause, or this text in its message
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    error: Option<String>,
}

impl Search {
    pub(crate) fn query(&self, include_expired: bool) -> Result<Query, Failure> {
        let mut query = self.filter.query(include_expired)?;
        if !self.key.is_empty() {
            id_of("any", &[], &self.key)?;
            query.key = Some(self.key.clone());
        }
        Ok(query)
    }

    /// Queries that between them find all that the filters pick out of the work that is unresolved or
    /// waiting. A store can answer each from an index.
    pub(crate) fn open_queries(&self) -> Result<Vec<Query>, Failure> {
        let (mut unresolved, mut waiting) = (self.query(false)?, self.query(false)?);
        if unresolved.is_open() {
            return Ok(vec![unresolved]);
        }
        unresolved.unresolved = true;
        let has_no_state = waiting.state.replace(State::Waiting).is_none();
        Ok([unresolved].into_iter().chain(has_no_state.then_some(waiting)).collect())
    }

    /// The queries for a ruling. Only open work has a last error.
    pub(crate) fn queries(&self) -> Result<Vec<Query>, Failure> {
        if self.error.is_some() { self.open_queries() } else { Ok(vec![self.query(false)?]) }
    }

    /// Each record of any of `queries` once, with its last error.
    pub(crate) async fn gather(
        &self,
        store: &dyn Store,
        keyring: Option<&Keyring>,
        queries: Vec<Query>,
    ) -> Result<Vec<Record>, StoreError> {
        let mut found = Vec::new();
        for query in queries {
            found.extend(self.pages(store, keyring, query, true).try_concat().await?);
        }
        found.retain(|record| Entity::of(&record.key).is_none());
        found.sort_by_key(|record| *record.key.id());
        found.dedup_by_key(|record| *record.key.id());
        Ok(found)
    }

    /// The records, a page at a time. With `with_errors`, each has its last error.
    pub(crate) fn pages<'a>(
        &'a self,
        store: &'a dyn Store,
        keyring: Option<&'a Keyring>,
        query: Query,
        with_errors: bool,
    ) -> impl Stream<Item = Result<Vec<Record>, StoreError>> + Unpin {
        let has_error = move |record: &Record| {
            self.error.as_ref().is_none_or(|text| {
                let error = Reveal { keyring, ..Reveal::default() }.last_error(record);
                error.is_some_and(|(cause, message)| {
                    cause == text || cause_for_people(cause) == text || message.contains(text)
                })
            })
        };
        let narrow = move |page: Vec<Record>| async move {
            if !with_errors && self.error.is_none() {
                return Ok(page);
            }
            // A listing leaves the last error out. A record that is completed or waits for a signal has none.
            let reads = stream::iter(page).map(|record| async move {
                match record.entry.state == State::Completed || record.waits_until().is_some() {
                    true => Ok(Some(record)),
                    false => store.get(record.key.id()).await,
                }
            });
            let read: Vec<_> = reads.buffered(AT_ONCE).try_collect().await?;
            Ok(read.into_iter().flatten().filter(has_error).collect())
        };
        Box::pin(pages(store, query).and_then(narrow))
    }
}

/// One record, by its id or its key, or else all that the filters pick out.
#[derive(Args)]
pub(crate) struct Selection {
    #[command(flatten)]
    search: Search,
    /// The record's id, as a warning or a listing gives it
    #[arg(long, conflicts_with_all = ["scope", "tenant", "key", "state", "unresolved", "error"])]
    id: Option<RecordId>,
}

pub(crate) enum Selected {
    One(Name),
    Many(Search),
}

impl Selection {
    pub(crate) fn into_selected(self) -> Result<Selected, Failure> {
        let Self { search, id } = self;
        let Filter { scope, tenant, state, unresolved } = &search.filter;
        let has_filter = state.is_some() || *unresolved || search.error.is_some();
        match (id.is_some() || !search.key.is_empty(), has_filter) {
            (true, false) if id.is_some() || scope.is_some() => {
                Ok(Selected::One(Name { scope: scope.clone(), tenant: tenant.clone(), key: search.key, id }))
            }
            // A script whose key has gone missing must not change a whole scope.
            (_, false) => Err(Failure::Usage(
                "name one record with --id, or with --scope and --key; or pick many with --state, --unresolved or --error".into(),
            )),
            (_, true) => Ok(Selected::Many(search)),
        }
    }
}
