//! The two statements that take many calls at once. A call that they pass over is left to the
//! ordinary protocol, alone, which is safe because every call can be resent.

use std::sync::Arc;
use std::time::Duration;

use idempotency::store::{Claim, Holder, State, StoredResult, millis};
use idempotency_relational::{Reserved, Row, Sighting, SqlError, Statements, fingerprint_column};
use sqlx::{AssertSqlSafe, PgConnection, Postgres};

use super::coalesce::{Batch, Coalescer};
use crate::connections::Connections;
use crate::driver::{SqlxRow, wrap};
use crate::error::classify;

/// A larger result travels alone, so that it delays nobody else.
const MAX_SHARED_RESULT: u16 = 32 * 1024;

#[derive(Debug)]
pub struct Shortcuts {
    reserve: Arc<Coalescer<Reserve>>,
    advance: Arc<Coalescer<Advance>>,
}

impl Shortcuts {
    pub(super) fn new(connections: &Arc<Connections<Postgres>>, sql: &Statements) -> Self {
        let text = |name| Arc::clone(sql.section(name).text());
        Self {
            reserve: Coalescer::new(
                Arc::clone(connections),
                Reserve { one: text("reserve_one"), many: text("reserve") },
            ),
            advance: Coalescer::new(
                Arc::clone(connections),
                Advance { one: text("advance_one"), many: text("advance") },
            ),
        }
    }

    pub(super) async fn reserve(
        &self,
        connection: Option<&mut PgConnection>,
        claim: &Claim,
    ) -> Result<Reserved, SqlError> {
        let reserved = match connection {
            None => self.reserve.submit(claim.clone()).await?,
            Some(connection) => {
                self.reserve.batch().one(connection, claim).await.map_err(classify::<Postgres>)?
            }
        };
        Ok(reserved.unwrap_or(Reserved::Undecided))
    }

    pub(super) async fn advance(
        &self,
        holder: &Holder,
        state: State,
        ends_in: Duration,
        result: Option<&StoredResult>,
    ) -> Result<bool, SqlError> {
        if result.is_some_and(|result| result.as_bytes().len() > MAX_SHARED_RESULT.into()) {
            return Ok(false);
        }
        let step = Step { holder: *holder, state, ends_in, result: result.cloned() };
        Ok(self.advance.submit(step).await?.is_some())
    }
}

struct Reserve {
    one: Arc<str>,
    many: Arc<str>,
}

impl Reserve {
    async fn one(
        &self,
        connection: &mut PgConnection,
        claim: &Claim,
    ) -> sqlx::Result<Option<Reserved>> {
        let (id, [scope, tenant, key]) = (claim.key.id().as_bytes(), claim.key.to_stored());
        // The number that `try_lock` makes of an id.
        let lock = i64::from_be_bytes(std::array::from_fn(|n| id[n]));
        let rows = sqlx::query(AssertSqlSafe(Arc::clone(&self.one)))
            .bind(id)
            .bind(scope)
            .bind(tenant)
            .bind(key)
            .bind(fingerprint_column(&claim.fingerprint))
            .bind(claim.owner.as_bytes())
            .bind(bigint(claim.lease))
            .bind(bigint(claim.retention))
            .bind(lock)
            .bind(i32::from(MAX_SHARED_RESULT))
            .fetch_all(connection)
            .await?;
        Ok(wrap(rows).first().and_then(reserved))
    }
}

fn reserved(row: &SqlxRow<Postgres>) -> Option<Reserved> {
    match row.int(2).ok()? {
        0 => Some(Reserved::Inserted),
        _ => Sighting::from_row(row).ok().map(Reserved::Found),
    }
}

impl Batch for Reserve {
    type Call = Claim;
    type Answer = Reserved;

    async fn run(
        &self,
        connection: &mut PgConnection,
        claims: &[Claim],
    ) -> sqlx::Result<Vec<Option<Reserved>>> {
        if let [claim] = claims {
            return Ok(vec![self.one(connection, claim).await?]);
        }
        let texts = column(claims, |claim| claim.key.to_stored());
        let rows = sqlx::query(AssertSqlSafe(Arc::clone(&self.many)))
            .bind(column(claims, |claim| *claim.key.id().as_bytes()))
            .bind(column(&texts, |texts| texts[0]))
            .bind(column(&texts, |texts| texts[1]))
            .bind(column(&texts, |texts| texts[2]))
            .bind(column(claims, |claim| fingerprint_column(&claim.fingerprint)))
            .bind(column(claims, |claim| *claim.owner.as_bytes()))
            .bind(column(claims, |claim| bigint(claim.lease)))
            .bind(column(claims, |claim| bigint(claim.retention)))
            .bind(i32::from(MAX_SHARED_RESULT))
            .fetch_all(connection)
            .await?;
        Ok(by_position(claims.len(), wrap(rows), 10, reserved))
    }
}

struct Advance {
    one: Arc<str>,
    many: Arc<str>,
}

struct Step {
    holder: Holder,
    state: State,
    ends_in: Duration,
    result: Option<StoredResult>,
}

impl Batch for Advance {
    type Call = Step;
    type Answer = ();

    async fn run(
        &self,
        connection: &mut PgConnection,
        steps: &[Step],
    ) -> sqlx::Result<Vec<Option<()>>> {
        if let [step] = steps {
            let done = sqlx::query(AssertSqlSafe(Arc::clone(&self.one)))
                .bind(step.holder.id.as_bytes())
                .bind(step.holder.owner.as_bytes())
                .bind(i16::from(step.state.code()))
                .bind(bigint(step.ends_in))
                .bind(step.result.as_ref().map(StoredResult::as_bytes))
                .execute(connection)
                .await?;
            return Ok(vec![(done.rows_affected() > 0).then_some(())]);
        }
        let rows = sqlx::query(AssertSqlSafe(Arc::clone(&self.many)))
            .bind(column(steps, |step| *step.holder.id.as_bytes()))
            .bind(column(steps, |step| *step.holder.owner.as_bytes()))
            .bind(column(steps, |step| i16::from(step.state.code())))
            .bind(column(steps, |step| bigint(step.ends_in)))
            .bind(column(steps, |step| step.result.as_ref().map(StoredResult::as_bytes)))
            .fetch_all(connection)
            .await?;
        Ok(by_position(steps.len(), wrap(rows), 0, |_| Some(())))
    }
}

fn column<'a, C, T>(calls: &'a [C], value: impl Fn(&'a C) -> T) -> Vec<T> {
    calls.iter().map(value).collect()
}

fn bigint(duration: Duration) -> i64 {
    millis(duration).try_into().unwrap_or(i64::MAX)
}

/// Each call's answer, from the row whose column `position` names it, counting from 1.
fn by_position<A>(
    calls: usize,
    rows: Vec<SqlxRow<Postgres>>,
    position: usize,
    answer: impl Fn(&SqlxRow<Postgres>) -> Option<A>,
) -> Vec<Option<A>> {
    let mut answers: Vec<_> = (0..calls).map(|_| None).collect();
    for row in rows {
        let index = row.int(position).ok().and_then(|n| usize::try_from(n).ok()?.checked_sub(1));
        if let Some(slot) = index.and_then(|index| answers.get_mut(index)) {
            *slot = answer(&row);
        }
    }
    answers
}
