//! Single cases of the attempt's machine: reruns, notes, waits and cancels.

use super::*;

fn call(name: &str) -> Effect {
    Effect::Call(name.into())
}

fn calls(name: &str) -> AttemptEvent {
    Suspected(call(name), Doubt::Suspected)
}

fn tries(effect: Effect, end: End) -> Vec<AttemptEvent> {
    vec![Began(effect.clone()), Ended(effect, end)]
}

fn finishes(name: &str) -> Vec<AttemptEvent> {
    vec![Began(step(name)), Ended(step(name), End::Done), Returned(name.into())]
}

fn recalls(notes: &[(Effect, Note)], steps: &[&str]) -> AttemptEvent {
    Recalled { notes: notes.to_vec(), steps: steps.iter().map(|&name| name.into()).collect() }
}

/// An attempt whose handler has started.
fn run(grant: Grant) -> Machine {
    Machine::new(ClaimKind::Leased, grant, false).then([RunStarted])
}

fn first() -> Machine {
    run(Grant::FIRST)
}

/// The attempt after a crash that left notes or steps.
fn resumed() -> Machine {
    let mut grant = Grant::new(2, true, true);
    grant.marks.has_steps = true;
    run(grant)
}

impl Machine {
    fn then(mut self, events: impl IntoIterator<Item = AttemptEvent>) -> Self {
        for event in events {
            self.apply(event);
        }
        self
    }

    /// What the record names if the handler now gives a final error.
    fn named(self) -> Vec<Effect> {
        let ended = self.then([DECLINED, Closed(Chain::FinalError)]);
        assert_eq!(ended.plan(), Plan::Fail { by_chain: true });
        ended.unaccounted()
    }

    fn fails(self) -> Self {
        self.then([FAILED, Closed(Chain::Error)])
    }
}

#[test]
fn a_final_error_names_the_past_if_earlier_attempts_took_effect_without_notes() {
    let replayed = |notes| resumed().then([recalls(notes, &["a"]), Returned("a".into())]);
    let noted = [(step("a"), Note::Begun)];
    assert_eq!(replayed(&noted).named(), []);
    assert_eq!(replayed(&[]).named(), [Effect::Earlier]);

    let mut unfinished = Grant::new(2, false, false);
    unfinished.marks.unresolved = true;
    assert_eq!(run(unfinished).named(), [Effect::Earlier]);
    assert_eq!(run(unfinished).fails().plan(), Plan::Release { unfinished: true });
}

#[test]
fn a_crash_that_left_no_note_is_named_if_the_handler_begins_with_a_call_of_its_own() {
    let blank = || run(Grant::new(2, true, true));
    assert_eq!(blank().then(finishes("a")).named(), []);
    let named = blank().then([calls("x")]).then(finishes("a")).named();
    assert_eq!(named, [call("x"), Effect::Earlier]);

    let read_late = |notes| resumed().then([calls("x"), recalls(notes, &[])]);
    let nothing = [(step("a"), Note::Nothing)];
    assert_eq!(read_late(&nothing).named(), []);
    assert_eq!(read_late(&[]).then(finishes("a")).named(), [call("x"), Effect::Earlier]);
}

#[test]
fn learning_that_the_work_may_have_run_does_not_change_whether_notes_must_be_read() {
    assert!(resumed().then([MayHaveRun]).is_past_unread());
    assert!(!first().then([MayHaveRun]).is_past_unread());
}

#[test]
fn a_final_error_accounts_for_the_last_call_but_not_for_one_before_a_step() {
    assert_eq!(first().then(finishes("a")).then([calls("x")]).named(), []);
    assert_eq!(first().then([calls("x")]).then(finishes("a")).named(), [call("x")]);
}

#[test]
fn a_final_error_does_not_account_for_a_step_that_was_dropped_midway() {
    assert_eq!(first().then(tries(step("a"), failed(Doubt::Suspected))).named(), []);
    assert_eq!(first().then(tries(step("a"), failed(Doubt::Interrupted))).named(), [step("a")]);
}

#[test]
fn a_stored_step_accounts_for_the_requests_that_it_sent() {
    let sends = [Began(step("a")), Suspected(Effect::InStep, Doubt::Suspected)];
    let machine = first().then(sends).then([Ended(step("a"), End::Done), Returned("a".into())]);
    assert_eq!(machine.named(), []);
}

#[test]
fn a_child_that_gave_the_final_error_is_named_if_it_may_have_taken_effect_apart_from_that() {
    let half_done = End::Failed { took_effect: true, doubt: Doubt::None };
    assert_eq!(first().then(tries(child(), half_done)).named(), [child()]);

    let begun = || resumed().then([recalls(&[(child(), Note::Begun)], &[])]);
    assert_eq!(begun().then(tries(child(), failed(Doubt::None))).named(), []);
    assert_eq!(begun().then(tries(child(), failed(Doubt::Suspected))).named(), [child()]);
}

#[test]
fn a_final_error_in_a_second_run_names_what_the_first_left_unknown_or_unseen() {
    let again = [FAILED, RunStarted];
    let after_a_call = first().then(finishes("a")).then([calls("x")]).then(again.clone());
    assert_eq!(after_a_call.named(), [call("x")]);

    let join = first().then([Began(step("b"))]).then(finishes("a"));
    let after_a_join = join.then([Ended(step("b"), failed(Doubt::None))]).then(again);
    assert_eq!(after_a_join.named(), [step("a")]);
}

#[test]
fn mark_no_effect_frees_the_key_after_a_step_that_returned_an_error() {
    let machine = first().then(tries(step("a"), failed(Doubt::Suspected)));
    assert_eq!(machine.clone().fails().plan(), Plan::Abandon);
    assert_eq!(machine.then([MarkedNoEffect]).fails().plan(), Plan::Release { unfinished: false });
}

#[test]
fn effects_that_began_without_a_note_get_one_before_the_next_step() {
    let machine = first().then(finishes("a")).then([Unnoted(step("a")), calls("x"), calls("y")]);
    let machine = machine.then([Noted(vec![(call("x"), Note::Begun)]), Began(step("b"))]);
    let due = [step("a"), step("b"), call("y")].map(|effect| (effect, Note::Begun));
    assert_eq!(machine.notes_due(Some(&step("b"))), due);
}

#[test]
fn no_note_is_written_for_a_step_that_is_stored_or_never_ran() {
    for note in [Note::Begun, Note::Harmless] {
        let machine = resumed().then([recalls(&[(step("a"), note)], &["a"])]);
        assert_eq!(machine.notes_due(None), []);
        assert_eq!(machine.then([Returned("a".into())]).notes_due(None), []);
    }
    assert_eq!(first().then(tries(step("a"), End::NotRun)).notes_due(None), []);
}

#[test]
fn a_child_is_only_noted_as_begun_since_its_own_record_says_the_rest() {
    let half_done = End::Failed { took_effect: true, doubt: Doubt::None };
    assert_eq!(first().then(tries(child(), half_done)).notes_due(None), [(child(), Note::Begun)]);
}

#[test]
fn on_final_error_undoes_the_latest_effect_that_needs_an_undo_and_has_none() {
    let join = first().then([Planned]).then(finishes("a")).then(finishes("b"));
    assert_eq!(join.last_uncompensated(), Some(step("b")));

    let join = join.then([Compensated(step("b")), Harmless(step("c"))]).then(finishes("c"));
    assert_eq!(join.last_uncompensated(), Some(step("a")));
    assert!(join.is_compensated(&step("b")) && !join.is_compensated(&step("a")));
}

#[test]
fn a_cancel_waits_for_what_is_running_or_in_doubt_and_is_too_late_after_a_call() {
    for (events, standing) in [
        (vec![Began(child())], Standing::Busy),
        (vec![Began(step("a")), Touched("a".into())], Standing::Busy),
        (tries(step("a"), failed(Doubt::None)), Standing::Reversible),
        (tries(step("a"), failed(Doubt::Suspected)), Standing::InDoubt),
        (tries(Effect::InStep, failed(Doubt::Suspected)), Standing::Reversible),
        (tries(Effect::InStep, failed(Doubt::Interrupted)), Standing::InDoubt),
        (vec![calls("x")], Standing::Irreversible),
    ] {
        assert_eq!(first().then(events.clone()).standing(), standing, "{events:?}");
    }
}

#[test]
fn a_failed_request_is_cancelled_only_if_all_that_it_did_can_be_undone() {
    let asked = first().then(finishes("a")).then([CancelRequested]);
    assert_eq!(asked.clone().fails().plan(), Plan::Release { unfinished: true });
    assert_eq!(asked.then([Compensated(step("a"))]).fails().plan(), Plan::Cancel);
}

#[test]
fn a_handler_that_was_told_of_a_cancel_is_cancelled_whatever_it_does_unless_it_leaks() {
    let told = first().then([CancelRequested, Stopped, calls("x")]);
    assert_eq!(told.clone().then([FAILED]).may_run(), Err(Refusal::Cancelled));

    let ended = told.clone().fails();
    assert_eq!((ended.plan(), ended.unaccounted()), (Plan::Cancel, vec![call("x")]));
    assert_eq!(told.then([TransactionLost(Loss::Leak)]).fails().plan(), Plan::Park);
}

#[test]
fn a_caller_hears_of_a_cancel_only_once_it_is_stored() {
    let ended = first().then([CancelRequested, Stopped]).fails();
    let stakes = Stakes { has_job: false, has_commands: false, has_caller: true };
    assert_eq!(ended.reply(Fate::Recorded, stakes), CallerAnswer::Cancelled);
    assert_eq!(ended.reply(Fate::Unconfirmed, stakes), CallerAnswer::OutcomeUnknown);
}

#[test]
fn a_request_is_overdue_only_if_nobody_has_also_asked_to_cancel_it() {
    assert!(first().then([DeadlinePassed]).is_overdue());
    assert!(!first().then([CancelRequested, DeadlinePassed]).is_overdue());
}

#[test]
fn a_command_waits_in_doubt_only_if_a_step_that_matters_may_have_happened() {
    let noted = |note| resumed().then([recalls(&[(step("a"), note)], &[])]);
    for (machine, is_in_doubt) in [
        (first().then([calls("x")]), false),
        (first().then(tries(step("a"), failed(Doubt::Suspected))), true),
        (noted(Note::Begun), true),
        (noted(Note::Begun).then([Harmless(step("a"))]), false),
    ] {
        assert_eq!(machine.then([Suspended]).fails().plan(), Plan::Wait { is_in_doubt });
    }
}

#[test]
fn a_failure_beside_a_wait_is_retried_without_the_signal_and_never_completes() {
    let in_doubt = first().then(tries(step("a"), failed(Doubt::Suspected)));
    for (machine, plan) in
        [(first(), Plan::Release { unfinished: true }), (in_doubt, Plan::Abandon)]
    {
        for end in [FAILED, DECLINED] {
            let events = [Suspended, end, MetTemporaryError { is_busy: false }];
            let machine = machine.clone().then(events);
            assert_eq!(CHAINS.map(|chain| closed(&machine, chain).plan()), [plan; 5]);
        }
    }
}

#[test]
fn a_caller_is_told_to_wait_if_the_command_was_woken_before_its_write_was_resent() {
    let ended = first().then([Suspended]).fails();
    let stakes = Stakes { has_job: true, has_commands: false, has_caller: true };
    let reply = |was_resent| ended.reply(Fate::Refused { was_resent }, stakes);
    assert_eq!((reply(true), reply(false)), (CallerAnswer::Pending, CallerAnswer::LeaseLost));
}

#[test]
fn a_signal_stays_read_once_a_run_has_had_it() {
    let signal = |is_read| Signalled { name: "paid".into(), is_read };
    assert!(!first().then([signal(false)]).has_read("paid"));
    assert!(first().then([signal(true), signal(false)]).has_read("paid"));
}

#[test]
fn what_a_run_met_is_forgotten_when_the_next_starts() {
    let met = first().then([MetPending, MetTemporaryError { is_busy: false }]);
    assert!(met.met_pending() && met.met_temporary_error());
    let again = met.then([FAILED, RunStarted]);
    assert!(!again.met_pending() && !again.met_temporary_error());
}

#[test]
fn a_behaviors_output_for_a_failed_handler_is_stored_only_if_no_call_is_left_unanswered() {
    for (events, plan) in [
        (vec![FAILED], Plan::Commit),
        (vec![calls("x"), DECLINED], Plan::Commit),
        (vec![calls("x"), FAILED], Plan::Abandon),
        (vec![MayHaveRun, calls("x"), DECLINED], Plan::Fail { by_chain: false }),
    ] {
        let machine = first().then(events.clone());
        assert_eq!(closed(&machine, Chain::Output).plan(), plan, "{events:?}");
    }
}

#[test]
fn a_behaviors_final_error_is_stored_unless_a_retry_could_cure_the_failure() {
    let plan = |machine: Machine| machine.then([FAILED, Closed(Chain::FinalError)]).plan();
    assert_eq!(plan(first()), Plan::Fail { by_chain: true });
    let curable = first().then([MetTemporaryError { is_busy: false }]);
    assert_eq!(plan(curable), Plan::Release { unfinished: false });
}

#[test]
fn under_refuse_a_handler_runs_again_only_after_a_clean_failure_in_an_open_attempt() {
    for (events, answer) in [
        (vec![RunStarted, FAILED], Ok(())),
        (vec![MayHaveRun], Err(Refusal::MayRepeat)),
        (vec![RunStarted, FAILED, TransactionLost(Loss::Commit)], Err(Refusal::MayRepeat)),
        (vec![RunStarted, FAILED, Closed(Chain::Error)], Err(Refusal::Closed)),
    ] {
        let machine = Machine::new(ClaimKind::Leased, Grant::FIRST, true).then(events.clone());
        assert_eq!(machine.may_run(), answer, "{events:?}");
    }
}

#[test]
fn a_try_is_busy_if_it_met_only_a_busy_store_or_was_cut_off_before_its_handler() {
    let busy = MetTemporaryError { is_busy: true };
    for (events, cause) in [
        (vec![RunStarted, busy, FAILED, Closed(Chain::Error)], Cause::Busy),
        (vec![Closed(Chain::Nothing)], Cause::Busy),
        (vec![Closed(Chain::Error)], Cause::Error),
        (vec![RunStarted, Closed(Chain::Nothing)], Cause::Interrupted),
    ] {
        let machine = Machine::new(ClaimKind::Leased, Grant::FIRST, false).then(events.clone());
        assert_eq!(machine.setback().cause, cause, "{events:?}");
    }
}

#[test]
fn a_caller_must_retry_after_pending_only_if_nobody_else_will() {
    let mut with_job = Grant::FIRST;
    with_job.marks.has_job = true;
    let keyless = Machine::new(ClaimKind::Keyless, Grant::FIRST, false).then([RunStarted]);
    let stakes = Stakes { has_job: false, has_commands: false, has_caller: true };
    for (machine, answer, unfinished) in [
        (first().then([MetPending]), CallerAnswer::InProgress, true),
        (first().then([MetPending, Polled]), CallerAnswer::Own, false),
        (run(with_job).then([MetPending]), CallerAnswer::Own, true),
        (keyless.then([MetPending]), CallerAnswer::Own, false),
        (first(), CallerAnswer::Own, false),
    ] {
        let ended = machine.fails();
        assert_eq!(ended.reply(Fate::Recorded, stakes), answer, "{ended:?}");
        assert_eq!(ended.plan(), Plan::Release { unfinished }, "{ended:?}");
    }
    let completed = first().then([MetPending, DECLINED, Closed(Chain::Error)]);
    assert_eq!(completed.reply(Fate::Recorded, stakes), CallerAnswer::Own);
}

#[test]
fn a_command_is_turned_away_only_if_it_has_never_run_and_never_will() {
    let (mut enqueued, mut partly_done) = (Grant::FIRST, Grant::FIRST);
    (enqueued.marks.kept, partly_done.marks.unresolved) = (true, true);
    let is_turned_away = |grant| run(grant).then([OutOfTurn(None)]).was_turned_away();
    assert!(is_turned_away(Grant::FIRST) && !first().was_turned_away());
    for grant in [enqueued, partly_done, Grant::new(2, true, true)] {
        assert!(!is_turned_away(grant), "{grant:?}");
    }
}

#[test]
fn only_the_note_of_a_begun_child_shows_an_earlier_child() {
    let child = || Effect::Child("pay".into());
    let shows = |note| resumed().then([recalls(&[note], &[])]).has_an_earlier_child();
    assert!(shows((child(), Note::Begun)));
    assert!(!shows((child(), Note::Nothing)) && !shows((step("a"), Note::Begun)));
}
