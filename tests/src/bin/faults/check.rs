//! Holds what happened against the guarantee.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use crate::faults::Fault;
use crate::messages::{Order, Reply, Run, SendId};

#[derive(Default)]
pub(crate) struct History {
    pub(crate) commands: usize,
    pub(crate) keys: u32,
    pub(crate) faults: BTreeMap<Fault, usize>,
    pub(crate) sent: Vec<Sent>,
    pub(crate) stuck: BTreeSet<u32>,
    /// The business table, with the send that wrote each row. Redis has none.
    pub(crate) payments: Option<Vec<i64>>,
}

#[derive(Debug)]
pub(crate) struct Sent {
    pub(crate) order: Order,
    pub(crate) reply: Reply,
    /// The run of its handler, if that had an effect outside the store.
    pub(crate) run: Option<Run>,
    /// Whether it was sent after the last fault, to a key whose clients all had their result.
    pub(crate) is_last_word: bool,
}

impl Sent {
    fn result(&self) -> Option<SendId> {
        match self.reply {
            Reply::Fresh => Some(self.order.send),
            Reply::Replayed(result) => Some(result),
            _ => None,
        }
    }
}

/// Each broken rule, with the sends of its key.
pub(crate) fn violations(history: &History) -> Vec<String> {
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    for sent in &history.sent {
        by_key.entry(sent.order.key).or_default().push(sent);
    }
    let mut rows = HashMap::<i64, usize>::new();
    for send in history.payments.iter().flatten() {
        *rows.entry(*send).or_default() += 1;
    }

    let mut violations = Vec::new();
    for (key, sends) in by_key {
        let rows_of = |sent: &Sent| rows.get(&sent.order.send.into()).copied().unwrap_or(0);
        let effects = || match history.payments {
            Some(_) => check_rows(&sends, rows_of),
            None => check_runs(&sends),
        };
        let verdict = require(!history.stuck.contains(&key), "the key is stuck")
            .and_then(|()| effects())
            .and_then(|()| check_results(&sends));
        if let Err(rule) = verdict {
            let told = sends.iter().map(|sent| {
                let Sent { order: Order { send, mode, .. }, reply, run, .. } = sent;
                format!("\n  {send} {mode:?}: {reply:?}, {} rows, {run:?}", rows_of(sent))
            });
            violations.push(format!("key {key}: {rule}{}", told.collect::<String>()));
        }
    }
    violations
}

type Verdict = Result<(), &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn check_results(sends: &[&Sent]) -> Verdict {
    let results: BTreeSet<_> = sends.iter().filter_map(|sent| sent.result()).collect();
    require(results.len() == 1, "more than one result")?;
    let ran_again = sends.iter().any(|sent| sent.is_last_word && sent.reply == Reply::Fresh);
    require(!ran_again, "an acknowledged result was lost")
}

/// An effect in a shared transaction happens exactly once, and is the one that callers are told of.
fn check_rows(sends: &[&Sent], rows_of: impl Fn(&Sent) -> usize) -> Verdict {
    require(sends.iter().map(|sent| rows_of(sent)).sum::<usize>() < 2, "more than one effect")?;
    let author = sends.iter().find(|sent| rows_of(sent) == 1).ok_or("a result with no effect")?;
    let is_denied = !matches!(author.reply, Reply::Fresh | Reply::InDoubt(_));
    require(!is_denied, "an effect whose caller was told that there was none")?;
    require(
        author.reply != Reply::InDoubt("lease_lost".to_owned()),
        "a stale owner's writes committed",
    )?;
    let mut results = sends.iter().filter_map(|sent| sent.result());
    require(results.all(|result| result == author.order.send), "a result of another run")
}

/// An effect elsewhere is repeated only after an attempt in doubt, by an attempt that is told so.
fn check_runs(sends: &[&Sent]) -> Verdict {
    let mut runs: Vec<_> = sends.iter().filter_map(|sent| Some((sent.run?, *sent))).collect();
    runs.sort_by_key(|(run, _)| run.attempt);
    for ((earlier, sent), (later, _)) in runs.iter().zip(runs.iter().skip(1)) {
        require(earlier.attempt < later.attempt, "two runs with one attempt number")?;
        let was_in_doubt = matches!(sent.reply, Reply::InDoubt(_) | Reply::Unrecorded);
        require(was_in_doubt, "a second run after an attempt that was not in doubt")?;
        require(later.is_recovering, "a second run that was not told")?;
    }
    let (_, last) = runs.last().ok_or("a result with no effect")?;
    let mut results = sends.iter().filter_map(|sent| sent.result());
    require(results.all(|result| result == last.order.send), "a result of another run")
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { commands, keys, faults, sent, payments, .. } = self;
        let mut replies = BTreeMap::<&str, usize>::new();
        for sent in sent {
            let name = match &sent.reply {
                Reply::Fresh => "fresh",
                Reply::Replayed(_) => "replayed",
                Reply::Unrecorded => "unrecorded",
                Reply::Failed(code) | Reply::InDoubt(code) => code,
            };
            *replies.entry(name).or_default() += 1;
        }
        let runs = sent.iter().filter(|sent| sent.run.is_some()).count();
        writeln!(f, "{commands} commands on {keys} keys, in {} sends", sent.len())?;
        writeln!(f, "faults: {} {faults:?}", faults.values().sum::<usize>())?;
        writeln!(f, "replies: {replies:?}")?;
        write!(f, "effects: {}", payments.as_ref().map_or(runs, Vec::len))
    }
}
