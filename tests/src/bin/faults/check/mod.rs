//! Holds what happened against the guarantee.

mod accounts;
mod checkouts;
mod parking;
mod payments;

use crate::history::{History, Sent};
use crate::messages::{Family, Reply, Run};

/// The only errors that faults and the handlers' own failures may cause.
const EXPECTED_ERRORS: [&str; 8] =
    ["handler", "closed", "sql", "store", "in_progress", "overloaded", "not_found", "pending"];

/// Each broken rule, with what happened to its key.
pub(crate) fn violations(history: &History) -> Vec<String> {
    if !history.overdue.is_empty() {
        // The round was cut short, so nothing else can be judged.
        return history
            .overdue
            .iter()
            .map(|it| format!("not taken over in time: {it:?}"))
            .collect();
    }
    let mut by_key = vec![Vec::new(); history.families.len()];
    for sent in &history.sent {
        by_key[sent.order.key as usize].push(sent);
    }
    let mut violations = history.records.complaints.clone();
    violations.extend(parking::untried(history));
    violations.extend(accounts::overlaps(history));
    for ((key, sends), family) in (0..).zip(by_key).zip(&history.families) {
        let verdict = check_service(history, key, &sends).and_then(|()| match family {
            Family::Posting => payments::check_posting(history, key, &sends),
            Family::Call => payments::check_call(history, key, &sends),
            Family::Transfer => accounts::check(history, key, &sends),
            Family::Checkout => checkouts::check(history, key, &sends)
                .and_then(|()| parking::check_checkout(history, key)),
        });
        if let Err(rule) = verdict {
            violations.push(format!("key {key}: {rule}{}", story(history, key, &sends)));
        }
    }
    violations
}

type Verdict = Result<(), &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// However slow, flooded or absent the store was, each caller was told the truth and served in the end.
fn check_service(history: &History, key: u32, sends: &[&Sent]) -> Verdict {
    require(!history.stuck.contains(&key), "the key is stuck")?;
    for Sent { reply, is_last_word, .. } in sends {
        require(*reply != Reply::ShedLate, "a request was shed after its work had begun")?;
        if let Reply::Failed(code) = reply {
            require(EXPECTED_ERRORS.contains(&code.as_str()), "an error that no fault explains")?;
        }
        let has_run = matches!(reply, Reply::Fresh | Reply::Ended { is_replayed: false, .. });
        require(!(*is_last_word && has_run), "a completed record did not replay")?;
        require(
            !reply.is_answer() || history.is_completed(key),
            "an acknowledged request was lost",
        )?;
    }
    Ok(())
}

/// An effect outside the store is repeated only by an attempt that is told, under the same key.
fn check_repeats(earlier: &Run, later: &Run) -> Verdict {
    require(earlier.attempt < later.attempt, "two runs with one attempt number")?;
    require(later.is_recovering, "a second run that was not told")?;
    require(earlier.downstream == later.downstream, "a second run with another downstream key")
}

fn story(history: &History, key: u32, sends: &[&Sent]) -> String {
    let sends = sends.iter().map(|Sent { order, reply, run, .. }| {
        let rows = payments::rows_of(history, order.send);
        format!("\n  {} {:?}: {reply:?}, {rows} rows, {run:?}", order.send, order.mode)
    });
    let deeds = checkouts::DEEDS
        .iter()
        .filter_map(|&deed| Some(format!("\n  {deed:?}: {:?}", history.deeds.get(&(key, deed))?)));
    let starts = history.starts.get(&key).map(|starts| format!("\n  {starts:?}"));
    sends.chain(starts).chain(deeds).chain([format!("\n  {:?}", history.entry(key))]).collect()
}
