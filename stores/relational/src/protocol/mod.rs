//! The steps of the protocol, each on one session. They know nothing of pools or retries.

mod change;
mod claim;
mod write;

use base16ct::lower::encode_string as hex;
use idempotency::RecordId;
use idempotency::store::port::{JobChange, StepChange};

pub(crate) use self::claim::{ClaimPlan, locked_if_held, plain_answer};
pub(crate) use self::write::{Written, probe};
use crate::{Params, Rows, Session, Sighting, Sql, SqlError, Statements};

pub(crate) async fn execute(
    session: &mut dyn Session,
    sql: &Sql,
    params: &Params<'_>,
) -> Result<u64, SqlError> {
    session.execute(sql, &sql.bind(params)).await
}

pub(crate) async fn query(
    session: &mut dyn Session,
    sql: &Sql,
    params: &Params<'_>,
) -> Result<Rows, SqlError> {
    session.query(sql, &sql.bind(params)).await
}

pub(crate) async fn read(
    session: &mut dyn Session,
    sql: &Sql,
    id: &RecordId,
) -> Result<Option<Sighting>, SqlError> {
    let rows = query(session, sql, &Params::id(id)).await?;
    rows.first().map(|row| Sighting::from_row(&**row)).transpose()
}

/// Runs the statement `name` for each of `ids`, or once for them all if the dialect can.
pub(crate) async fn for_each(
    session: &mut dyn Session,
    sql: &Statements,
    name: &str,
    ids: &[&[u8]],
    job: Option<&JobChange>,
) -> Result<(), SqlError> {
    if let Some(statement) = sql.optional(&format!("{name}_many")).filter(|_| !ids.is_empty()) {
        let calls: Vec<_> = ids.iter().map(|id| format!(r#"["{}"]"#, hex(id))).collect();
        let json = format!("[{}]", calls.join(","));
        return execute(
            session,
            statement,
            &Params { calls: Some(&json), job, ..Params::default() },
        )
        .await
        .map(drop);
    }
    for id in ids {
        execute(session, sql.section(name), &Params { job, ..Params::raw_id(id) }).await?;
    }
    Ok(())
}

/// Changes the steps and the job of the record `id`, which the session's transaction has locked.
pub(crate) async fn attach(
    session: &mut dyn Session,
    sql: &Statements,
    id: &[u8],
    steps: &StepChange,
    job: &JobChange,
) -> Result<(), SqlError> {
    let (params, mut statements) =
        (|| Params { job: Some(job), ..Params::raw_id(id) }, Vec::<(&[_], _)>::new());
    let put_step = [&sql.put_step, &sql.insert_step];
    let delete_steps = [&sql.delete_steps];
    match steps {
        StepChange::Keep => {}
        StepChange::Put(steps) => {
            statements.extend(steps.iter().map(|step| (&put_step[..], Some(step))));
        }
        StepChange::Delete => statements.push((&delete_steps, None)),
    }
    let for_job: &[_] = match job {
        JobChange::Keep => &[],
        JobChange::Put(..) => &[&sql.put_job, &sql.insert_job],
        JobChange::Amend { .. } => &[&sql.schedule_job],
        JobChange::Delete => &[&sql.delete_job],
    };
    for (alternatives, step) in statements.into_iter().chain([(for_job, None)]) {
        let params = Params { step, ..params() };
        for statement in alternatives {
            if execute(session, statement, &params).await? > 0 {
                break;
            }
        }
    }
    Ok(())
}
