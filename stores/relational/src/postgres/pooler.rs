//! Finds a pooler that shares the server's sessions, and does not track prepared statements.
//!
//! A driver only numbers its statements, so two clients use the same names. Behind such a pooler
//! one can run the other's statement, with its own values.

use std::sync::Arc;

use idempotency::store::{Finding, Severity};

use crate::error::CHANGE_POOLER;
use crate::own::{Own, OwnSession, Work};
use crate::protocol::query;
use crate::{Fault, Finish, Params, Sql, SqlError};

/// A pooler that picks among busy sessions may keep to the same two for a moment.
const ROUNDS: usize = 3;

/// A number that no other client's statement would give back.
const ECHO: u32 = 1_234_567_891;

pub(crate) async fn finding(own: &Arc<Own>) -> Result<Option<Finding>, SqlError> {
    let Some(session) = own.sql.optional("session_number") else { return Ok(None) };
    let (mut first, mut second) = (own.link(Work::Other), own.link(Work::Started));
    let is_safe = async {
        let is_shared = are_sessions_shared(session, &mut first, &mut second).await?;
        Ok::<_, SqlError>(
            !is_shared || is_tracked(own.sql.section("is_renamed"), &mut first).await?,
        )
    };
    match is_safe.await {
        Ok(true) => return Ok(None),
        Err(error) if error.fault() != Fault::WrongStatement => return Err(error),
        _ => {}
    }
    let problem = "A pooler shares the server's sessions and does not track prepared statements, so \
        a call can run another client's statement in place of its own.";
    Ok(Some(Finding::new(Severity::Danger, "pooler", problem, CHANGE_POOLER)))
}

/// A pooler that reuses the latest session gives it to both connections. One that takes sessions in
/// turn changes it between two calls on the same connection.
async fn are_sessions_shared(
    session: &Sql,
    first: &mut OwnSession<'_>,
    second: &mut OwnSession<'_>,
) -> Result<bool, SqlError> {
    let none = Params::default();
    let own = number(first, session, &none).await?;
    for _ in 0..ROUNDS {
        if number(first, session, &none).await? != own
            || number(second, session, &none).await? == own
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The transaction keeps one session, and undoes another client's statement if that is what runs.
async fn is_tracked(is_renamed: &Sql, link: &mut OwnSession<'_>) -> Result<bool, SqlError> {
    link.begin().await?;
    let echo = number(link, is_renamed, &Params::limit(ECHO)).await;
    link.finish(Finish::Rollback).await?;
    Ok(echo? == Some(ECHO.into()))
}

async fn number(
    link: &mut OwnSession<'_>,
    sql: &Sql,
    params: &Params<'_>,
) -> Result<Option<i64>, SqlError> {
    Ok(query(link, sql, params).await?.first().and_then(|row| row.int(0).ok()))
}
