//! Runs one batch of calls, in the way that suits the dialect.

use std::sync::Arc;

use crate::own::{Own, OwnSession, Work};
use crate::protocol::{Written, execute, read};
use crate::{Call, Fault, Finish, Session, Shared, SqlError, Statements};

/// Only a lost connection is everyone's failure, or a busy database that has one writer. After any
/// other error each call goes alone, and the one that caused it finds out.
pub(super) async fn run(
    own: &Arc<Own>,
    work: Work,
    calls: Vec<Call>,
) -> Result<Vec<Option<Shared>>, SqlError> {
    let (count, single_writer) = (calls.len(), own.sql.dialect.single_writer);
    let mut link = own.link(work);
    let shares_statements = count > 1 && calls.iter().all(|call| own.driver().shares(call));
    let needs_a_transaction = own.sql.dialect.only_counts_changes
        && (matches!(calls[..], [Call::Change(_), _, ..] | [Call::Resume(_), ..])
            || calls.iter().any(Call::attaches));
    let replies = match calls[..] {
        [Call::Read(_), ..] => link.run_shared(calls).await,
        _ if single_writer && shares_statements => in_transaction(&mut link, calls).await,
        _ if single_writer => in_one_commit(&mut link, &own.sql, &calls).await,
        _ if needs_a_transaction => in_transaction(&mut link, calls).await,
        _ => link.run_shared(calls).await,
    };
    match replies.as_ref().map_err(SqlError::fault) {
        Ok(_) | Err(Fault::Transient) => replies,
        Err(Fault::Busy) if single_writer => replies,
        Err(_) => Ok(vec![None; count]),
    }
}

/// Rolls the statement back if it could not say which of its calls it applied.
///
/// A release that was applied and then sent again could find that its key has a new owner, and its
/// caller would be told that it had lost its lease.
async fn in_transaction(
    link: &mut OwnSession<'_>,
    calls: Vec<Call>,
) -> Result<Vec<Option<Shared>>, SqlError> {
    let replies = async {
        link.begin().await?;
        let replies = link.run_shared(calls).await?;
        if replies.iter().all(Option::is_none) {
            link.finish(Finish::Rollback).await?;
        }
        Ok(replies)
    };
    let replies = replies.await;
    link.conclude(replies).await
}

/// With one writer the database is in this process, so a statement is cheap and a commit is not.
async fn in_one_commit(
    link: &mut OwnSession<'_>,
    sql: &Statements,
    calls: &[Call],
) -> Result<Vec<Option<Shared>>, SqlError> {
    let replies = async {
        if calls.len() > 1 || calls.iter().any(Call::attaches) {
            link.begin().await?;
        }
        one_by_one(link, sql, calls).await
    };
    let replies = replies.await;
    link.conclude(replies).await
}

async fn one_by_one(
    session: &mut dyn Session,
    sql: &Statements,
    calls: &[Call],
) -> Result<Vec<Option<Shared>>, SqlError> {
    let mut replies = Vec::with_capacity(calls.len());
    for call in calls {
        let applied = |is_applied: bool| is_applied.then_some(Shared::Applied);
        replies.push(match call {
            Call::Read(id) => {
                Some(read(session, &sql.read, id).await?.map_or(Shared::Absent, Shared::Found))
            }
            Call::Insert(write) => applied(write.apply(session, sql).await? == Written::Done),
            Call::Resume(write) => {
                applied(execute(session, &sql.resume, &write.params()).await? > 0)
            }
            Call::Change(change) => applied(change.apply(session, sql, &sql.change).await?),
        });
    }
    Ok(replies)
}
