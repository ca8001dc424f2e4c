//! One entry for each effect of a request, in this attempt and in those before it.
//!
//! Effects that overlap in time form a *group*, as the arms of a `try_join!` do. When one of them
//! fails, the handler may never see the results of the others.

mod reversal;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use self::reversal::Standing;
use super::Doubt;
use crate::jobs::Grant;

/// Something that a request does to the world outside its record. Its serde form is stored, so it
/// must not change.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Effect {
    Step(Arc<str>),
    /// A guarded request that the handler sent, by its scope and its record's id.
    Child(Arc<str>),
    /// A call for which the handler took the downstream key of this name.
    Call(Arc<str>),
    /// The handler's own work, after it called `mark_outcome_unknown`.
    Handler,
    /// Requests that the handler sent with no record of their own.
    Unguarded,
    /// Requests sent inside a step. Once the step is stored, it accounts for them.
    InStep,
    /// Whatever an earlier attempt did without leaving notes.
    Earlier,
    /// A signal that was accepted, and that no run has read. It is reported, but has no ledger
    /// entry.
    Signal(Arc<str>),
}

/// What a stored note says about an effect. Its serde form is stored, so it must not change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Note {
    Begun,
    Happened,
    Nothing,
    /// A step that needs no undo has begun.
    Harmless,
}

/// How one try at a step or a child ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    NotRun,
    Done,
    /// A child is suspended, and a worker will finish it.
    Waiting,
    Failed {
        took_effect: bool,
        doubt: Doubt,
    },
}

#[derive(Debug, Clone, Default)]
pub(super) struct Ledger {
    entries: BTreeMap<Effect, Entry>,
    past: Past,
    group: u32,
    /// How many effects of the current group have yet to end.
    open: u32,
    /// The effects of the current group that have no undo yet, latest last.
    uncompensated: Vec<Effect>,
    /// Effects that began before their note was stored.
    unnoted: Vec<Effect>,
}

/// What is known of earlier attempts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Past {
    /// The ledger's entries are complete.
    #[default]
    Known,
    /// The record has notes or steps that have not been read.
    Unread,
    /// An attempt was abandoned before it stored any note, so it got no further than its first
    /// effect.
    Blank,
}

#[derive(Debug, Clone, Default)]
struct Entry {
    running: u32,
    /// How likely it is that a try in this run took effect without being stored.
    doubt: Doubt,
    has_failed: bool,
    /// An earlier run or attempt left its outcome unknown, and no try has succeeded since.
    may_have_happened: bool,
    has_happened: bool,
    /// The handler has received its result, and so has had the chance to register an undo.
    is_seen: bool,
    is_compensated: bool,
    is_harmless: bool,

    group: u32,
    note: Option<Note>,
}

impl Ledger {
    pub(super) fn new(grant: Grant) -> Self {
        let mut ledger = Self { past: Past::Unread, ..Self::default() };
        if !grant.marks.has_steps {
            ledger.recall(Vec::new(), Vec::new(), grant);
        }
        ledger
    }

    /// Loads the stored notes and the names of the stored steps.
    pub(super) fn recall(
        &mut self,
        notes: Vec<(Effect, Note)>,
        steps: Vec<Arc<str>>,
        grant: Grant,
    ) {
        let has_own_calls = !self.unnoted.is_empty();
        let (is_blank, mut is_whole) = (notes.is_empty() && steps.is_empty(), true);
        for (effect, note) in notes {
            // A child's note stays `Begun` when it succeeds, so it counts even after a clean
            // failure.
            let counts = grant.recovering || matches!(effect, Effect::Child(_));
            let entry = self.entry(effect);
            entry.may_have_happened |= note == Note::Begun && counts;
            entry.has_happened |= note == Note::Happened;
            entry.is_harmless |= note == Note::Harmless;
            entry.note = Some(note);
        }
        for step in steps {
            let entry = self.entry(Effect::Step(step));
            is_whole &= entry.note.is_some() || entry.is_compensated;
            (entry.may_have_happened, entry.has_happened) = (false, true);
            entry.note = entry.note.filter(|note| *note == Note::Harmless).or(Some(Note::Happened));
        }
        self.past = if is_blank && grant.recovering { Past::Blank } else { Past::Known };
        if !is_whole
            || (is_blank && grant.marks.unresolved)
            || (self.past == Past::Blank && has_own_calls)
        {
            self.lose_the_past();
        }
    }

    pub(super) fn lose_the_past(&mut self) {
        self.entry(Effect::Earlier).has_happened = true;
        self.unnoted.push(Effect::Earlier);
        self.past = if self.past == Past::Unread { Past::Unread } else { Past::Known };
    }

    /// Adds a member to the current group, or starts a new group if none is open.
    pub(super) fn open(&mut self) {
        if self.open == 0 {
            self.group += 1;
            self.uncompensated.clear();
        }
        self.open += 1;
    }

    pub(super) fn close(&mut self) {
        self.open = self.open.saturating_sub(1);
    }

    pub(super) fn begin(&mut self, effect: Effect) {
        self.open();
        let group = self.group;
        let entry = self.entry(effect);
        (entry.running, entry.group) = (entry.running + 1, group);
    }

    /// Remembers that `effect` has no note, so that it gets one if the attempt starts storing notes
    /// later.
    pub(super) fn skip_note(&mut self, effect: Effect) {
        self.unnoted.push(effect);
    }

    /// For a request that stores no notes: their absence does not show how far an earlier attempt
    /// got, so treat its effects as unknown.
    pub(super) fn distrust_a_blank(&mut self) {
        if self.past == Past::Blank {
            self.lose_the_past();
        }
    }

    pub(super) fn end(&mut self, effect: Effect, end: End) {
        self.close();
        let is_part = matches!(effect, Effect::Step(_) | Effect::Child(_));
        let inherits = is_part && end != End::NotRun && self.past == Past::Blank;
        self.past = if inherits { Past::Known } else { self.past };
        let entry = self.entry(effect.clone());
        entry.running = entry.running.saturating_sub(1);
        entry.may_have_happened |= inherits;
        match end {
            End::NotRun => {}
            End::Waiting => (entry.has_failed, entry.may_have_happened) = (true, true),
            End::Done => {
                (entry.has_failed, entry.may_have_happened, entry.has_happened) =
                    (false, false, true);
                entry.is_seen |= !matches!(effect, Effect::Step(_));
                if is_part {
                    entry.doubt = Doubt::None;
                }
                let is_open =
                    effect != Effect::InStep && !entry.is_harmless && !entry.is_compensated;
                self.uncompensated.extend(is_open.then_some(effect));
            }
            End::Failed { took_effect, doubt } => {
                (entry.has_failed, entry.doubt) = (true, entry.doubt.max(doubt));
                entry.has_happened |= took_effect;
                // A child's own record already covers its earlier tries.
                entry.may_have_happened &=
                    !matches!(effect, Effect::Child(_)) || doubt > Doubt::None;
            }
        }
    }

    /// Records an effect whose end the library cannot see.
    pub(super) fn suspect(&mut self, effect: Effect, doubt: Doubt) {
        if self.past == Past::Blank && effect != Effect::InStep {
            self.lose_the_past();
        }
        self.begin(effect.clone());
        self.end(effect.clone(), End::Failed { took_effect: false, doubt });
        if matches!(effect, Effect::Call(_) | Effect::Unguarded) {
            self.uncompensated.push(effect.clone());
        }
        self.unnoted.push(effect);
    }

    /// Records that a child of the step `name` has taken effect, even if the step then fails.
    pub(super) fn touch(&mut self, name: Arc<str>) {
        self.entry(Effect::Step(name)).has_happened = true;
    }

    pub(super) fn see(&mut self, step: Arc<str>) {
        self.entry(Effect::Step(step)).is_seen = true;
    }

    /// Applies `mark_no_effect`: the handler's own calls, and the steps that returned an error, had
    /// no effect.
    pub(super) fn deny(&mut self) {
        for (effect, entry) in &mut self.entries {
            match (effect, entry.doubt) {
                (Effect::Call(_) | Effect::Handler, _) => {
                    (entry.doubt, entry.has_failed) = (Doubt::None, false);
                }
                (Effect::Step(_), Doubt::Suspected) => entry.doubt = Doubt::None,
                _ => {}
            }
        }
    }

    /// Treats the handler's own calls as done, since it went on to wait.
    pub(super) fn finish_calls(&mut self) {
        for (effect, entry) in &mut self.entries {
            if matches!(effect, Effect::Call(_) | Effect::Unguarded)
                && entry.doubt == Doubt::Suspected
            {
                (entry.doubt, entry.has_happened, entry.is_seen) = (Doubt::None, true, false);
            }
        }
    }

    pub(super) fn has_a_step_in_doubt(&self) -> bool {
        let is_in_doubt = |it: &Entry| it.may_have_happened && !it.is_harmless;
        self.entries.iter().any(|(effect, it)| matches!(effect, Effect::Step(_)) && is_in_doubt(it))
    }

    pub(super) fn has_an_earlier_child(&self) -> bool {
        self.entries
            .iter()
            .any(|(effect, it)| matches!(effect, Effect::Child(_)) && it.may_have_happened)
    }

    pub(super) fn is_any_running(&self) -> bool {
        self.entries.values().any(|it| it.running > 0)
    }

    /// Starts another run of the handler. Whatever the last run left unknown may have happened.
    pub(super) fn run_again(&mut self) {
        let cut_short = self.last_failures().1;
        for entry in self.entries.values_mut() {
            entry.may_have_happened |= std::mem::take(&mut entry.doubt) > Doubt::None;
            entry.is_seen &= Some(entry.group) != cut_short;
            entry.has_failed = false;
        }
    }

    pub(super) fn doubt(&self) -> Doubt {
        let of = |it: &Entry| if it.running > 0 { Doubt::Unknown } else { it.doubt };
        self.entries.values().map(of).max().unwrap_or_default()
    }

    pub(super) fn is_in_doubt(&self, effect: &Effect) -> bool {
        self.entries.get(effect).is_some_and(|it| it.doubt > Doubt::None)
    }

    /// Whether a step or a child is known to have taken effect.
    pub(super) fn has_done_a_part(&self) -> bool {
        self.entries
            .iter()
            .any(|(effect, it)| it.has_happened && !it.is_harmless && *effect != Effect::Earlier)
    }

    pub(super) fn is_past_unread(&self) -> bool {
        self.past == Past::Unread
    }

    /// The effects that could have caused the handler's error, and the current group if they belong
    /// to it.
    fn last_failures(&self) -> (Vec<&Effect>, Option<u32>) {
        let failed = || {
            self.entries.iter().filter(|(effect, it)| match effect {
                Effect::Step(_) | Effect::Child(_) => it.has_failed,
                // A call's end is not seen. If a later group has begun, the call is taken to have
                // succeeded.
                Effect::Call(_) | Effect::Unguarded => it.has_failed && it.group == self.group,
                _ => false,
            })
        };
        let group = failed().map(|(_, it)| it.group).max();
        let last = failed().filter(|(_, it)| Some(it.group) == group).map(|(effect, _)| effect);
        (last.collect(), group.filter(|group| *group == self.group))
    }

    /// The effects that a final error would leave unaccounted for. The handler's own error accounts
    /// for the effect that caused it, provided that there is only one candidate.
    pub(super) fn unaccounted(&self, is_handlers_error: bool) -> Vec<Effect> {
        let (failures, cut_short) = self.last_failures();
        let is_unaccounted = |effect: &Effect, it: &Entry| match effect {
            _ if it.is_harmless => false,
            _ if it.doubt > Doubt::Suspected => true,
            Effect::InStep => false,
            _ if it.is_compensated => false,
            // A retried step is told to check its earlier try, so its error covers that try too.
            // Other effects are not told.
            Effect::Step(_) if is_handlers_error && failures == [effect] => false,
            _ if is_handlers_error && failures == [effect] => {
                it.may_have_happened || (it.has_happened && *effect != Effect::Unguarded)
            }
            _ if it.doubt > Doubt::None || it.may_have_happened => true,
            _ => it.has_happened && (!it.is_seen || Some(it.group) == cut_short),
        };
        let entries = self.entries.iter().filter(|(effect, it)| is_unaccounted(effect, it));
        self.with_unknown_past(entries.map(|(effect, _)| effect.clone()).collect())
    }

    fn with_unknown_past(&self, mut effects: Vec<Effect>) -> Vec<Effect> {
        if self.past != Past::Known && !effects.contains(&Effect::Earlier) {
            effects.push(Effect::Earlier);
        }
        effects
    }

    /// The notes to store before `next` may begin. With `None`, those to store when the attempt
    /// ends without completing.
    pub(super) fn notes_due(&self, next: Option<&Effect>) -> Vec<(Effect, Note)> {
        let mut effects: Vec<_> = match next {
            Some(next) => self.unnoted.iter().chain([next]).collect(),
            None => self.entries.keys().collect(),
        };
        effects.sort_unstable();
        effects.dedup();
        let due = effects.into_iter().filter_map(|effect| {
            let entry = self.entries.get(effect).filter(|_| *effect != Effect::InStep)?;
            let is_open = entry.running > 0 || entry.doubt > Doubt::None || entry.may_have_happened;
            let note = match (effect, entry.note) {
                _ if entry.is_harmless => Note::Harmless,
                (_, Some(Note::Happened)) => return None,
                (Effect::Child(_), _) if entry.has_happened => Note::Begun,
                _ if entry.has_happened && !entry.is_seen => Note::Happened,
                _ if is_open || entry.has_happened => Note::Begun,
                (_, None) => return None,
                _ => Note::Nothing,
            };
            (entry.note != Some(note)).then(|| (effect.clone(), note))
        });
        due.collect()
    }

    pub(super) fn noted(&mut self, notes: Vec<(Effect, Note)>) {
        for (effect, note) in notes {
            self.unnoted.retain(|unnoted| *unnoted != effect);
            self.entry(effect).note = Some(note);
        }
    }

    fn entry(&mut self, effect: Effect) -> &mut Entry {
        self.entries.entry(effect).or_default()
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Step(name) => write!(f, "the step {name:?}"),
            Self::Child(name) => write!(f, "the child request {name}"),
            Self::Call(name) => write!(f, "the call {name:?}"),
            Self::Signal(name) => {
                write!(f, "the signal {name:?}, which was accepted and never read")
            }
            Self::Handler => f.write_str("the handler's own work"),
            Self::Unguarded => f.write_str("an unguarded request that the handler sent"),
            Self::InStep => f.write_str("a request that a step sent"),
            Self::Earlier => f.write_str("whatever an earlier attempt did"),
        }
    }
}
