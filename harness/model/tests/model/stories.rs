//! Traces as people read them.

use std::time::Duration;

use atmostonce_model::*;

use crate::toy::*;

fn lines(story: &Story) -> Vec<String> {
    let line = |step: &Step| {
        let link = step.link.as_ref().map(|link| format!(" -> {link}"));
        let who = step.process.clone() + &link.unwrap_or_default();
        let fault = if step.fault { " !" } else { "" };
        let line = format!("{who}: {} | {}{fault}", step.what, step.result);
        line.trim_end_matches([' ', '|']).to_owned()
    };
    story.steps.iter().map(line).collect()
}

fn told(tape: &mut Tape) -> Vec<String> {
    lines(&Story::of(&tape.done()))
}

#[test]
fn a_call_shows_its_effects_and_its_fault_or_else_its_answer() {
    let faults = plan("drop-reply at api POST /x #1; vanish at api GET /y #1");
    let mut tape = job_under(&faults);
    tape.cause("x").answer("200", true);
    tape.cause("x").answer("201", true).cause("z");
    tape.call("GET /y").answer("404", false);
    tape.call("PUT /y").last_visit().remnant = true;
    assert_eq!(
        told(&mut tape),
        [
            "job -> api: POST /x #1 | effect 1, reply dropped !",
            "job -> api: POST /x #2 | effect 2, 201",
            "job -> api: POST /z #1 | effect 1",
            "job -> api: GET /y #1 | `vanish` just before, 404 !",
            "job -> api: PUT /y #1 | body cut short",
        ]
    );
}

#[test]
fn a_late_requests_effect_is_shown_where_it_lands() {
    let mut tape = job_under(&plan("late at api POST /x #1"));
    tape.call("POST /x")
        .exit(1)
        .add(Event::Landing { visit: 1 });
    tape.effect("x").add(Event::Landed);
    assert_eq!(
        told(&mut tape),
        [
            "job -> api: POST /x #1 | connection closed, request still on its way !",
            "job: exit 1",
            "job -> api: POST /x #1 | effect 1, lands now !",
        ]
    );
}

#[test]
fn tries_in_a_row_on_a_link_that_is_down_share_a_line() {
    let mut tape = job();
    tape.exit(1).refused(0).refused(0).refused(0);
    assert_eq!(
        told(tape.recover().refused(0)),
        [
            "job: exit 1",
            "job -> api: GET /x | link down, 3 attempts !",
            "job: `recover` starts",
            "job -> api: GET /x | link down, 1 attempt !",
        ]
    );
}

#[test]
fn each_way_for_a_run_to_end_has_its_words() {
    let second = Duration::from_secs(1);
    let mut tape = job();
    tape.start("job", Role::Copy)
        .end_as(Role::Copy, Exit::Code(0), Cause::Itself)
        .end(0, Cause::Crashed);
    tape.end_as(Role::Job, Exit::Signal(15), Cause::Cancelled)
        .end(0, Cause::Deadline(second));
    tape.add(Event::Leaked {
        process: "job".into(),
        programs: vec!["sleep".into()],
    });
    assert_eq!(
        told(tape.time_out(1, true)),
        [
            "job: a second copy starts",
            "job: second copy: exit 0",
            "job: killed",
            "job: cancelled, signal 15",
            "job: killed at its deadline of 1s",
            "job: left \"sleep\" running",
            "trial: timed out after 1s",
        ]
    );
}

#[test]
fn a_reading_of_the_stored_state_shows_only_what_has_changed() {
    let unknown = [("row", Claim::Unknown)];
    let done = [("row", Claim::Done)];
    let row = [("row", 1)];
    let mut tape = job();
    tape.claims(&unknown).observe(&unknown, &row);
    assert_eq!(
        told(tape.observe(&done, &row)),
        [
            "stored: \"row\" is unknown",
            "seen: \"row\" has happened 1 time",
            "stored: \"row\" is done"
        ]
    );
}

#[test]
fn an_exit_code_is_shown_with_its_claim_if_it_makes_one() {
    let ending = |rules: Rules, stated: Option<Event>| {
        let program = |_: &Plan| job().cause("x").add_all(stated.clone()).succeed();
        let mut settings = settings(0, &[]).with(|it| it.rules = rules);
        settings.keep_stories = true;
        lines(run(program, &settings).trials[0].story.as_ref().unwrap()).split_off(1)
    };
    let never_done = |rules: Rules| rules.with(|it| it.done_exit = vec![]);
    assert_eq!(ending(rules(), None), ["job: exit 0: done"]);
    let only_failure = ending(never_done(seven_fails()), None);
    assert_eq!(only_failure, ["job: exit 0: unknown"]);
    assert_eq!(ending(never_done(rules()), None), ["job: exit 0"]);
    let stated = Event::Claimed {
        process: "job".into(),
        effect: "x".into(),
        claim: Claim::Done,
    };
    let overridden = ending(rules(), Some(stated));
    assert_eq!(overridden, ["job: claims \"x\" done", "job: exit 0"]);
}

#[test]
fn only_trials_that_did_not_hold_keep_their_stories_unless_all_are_asked_for() {
    let kinds = [FaultKind::DropRequest, FaultKind::DropReply];
    let trials = run(blind_retry, &settings(1, &kinds)).trials;
    let kept = Vec::from_iter(trials.iter().map(|trial| trial.story.is_some()));
    assert_eq!(kept, [false, false, true]);
}

#[test]
fn a_services_polls_take_one_line_of_a_timeline() {
    let steps = Story::of(&beside_a_service(40, &Plan::default())).steps;
    let lines: Vec<_> = steps.iter().map(|step| &*step.what).collect();
    let expected = "GET /queue #1 to #80, POST /order #1, GET /order #1, exit 0";
    assert_eq!(lines.join(", "), expected);
}

#[test]
fn a_poll_gets_a_line_of_its_own_after_a_new_answer_a_fault_or_an_effect() {
    let mut tape = Tape::under(&plan("503 at api GET /x #5"));
    tape.start("relay", Role::Service);
    for answer in ["404", "404", "200", "200", "200", "200", "200"] {
        tape.call("GET /x").answer(answer, true);
    }
    assert_eq!(
        told(tape.call("GET /x").answer("200", true).effect("x")),
        [
            "relay -> api: GET /x #1 to #2 | 404",
            "relay -> api: GET /x #3 to #4 | 200",
            "relay -> api: GET /x #5 | not delivered, 503 !",
            "relay -> api: GET /x #6 to #7 | 200",
            "relay -> api: GET /x #8 | effect 1, 200",
        ]
    );
}

#[test]
fn a_request_that_a_service_makes_twice_is_not_yet_a_poll() {
    let mut tape = Tape::new();
    tape.start("relay", Role::Service).repeat(2, "GET /x");
    assert_eq!(told(&mut tape).len(), 2);
}

#[test]
fn a_long_timeline_keeps_the_fault_and_each_occurrence_of_the_effect_that_went_wrong() {
    let program = |plan: &Plan| {
        let mut tape = job_under(plan);
        for number in 0..50 {
            tape.cause(&format!("other {number}"));
        }
        tape.cause("mail").repeat(100, "GET /x");
        if plan.depth() > 0 {
            tape.cause("mail").repeat(100, "GET /y");
        }
        tape.succeed()
    };
    let outcome = run(program, &pinning("drop-idle at api GET /x #50"));
    let told = lines(outcome.trials[1].story.as_ref().unwrap());
    assert_eq!(
        told[told.len() - 12..],
        [
            "job -> api: POST /mail #1 | effect 1",
            ": ... 47 more steps ...",
            "job -> api: GET /x #48",
            "job -> api: GET /x #49",
            "job -> api: GET /x #50 | then the connection closed !",
            "job -> api: GET /x #51",
            "job -> api: GET /x #52",
            ": ... 48 more steps ...",
            "job -> api: POST /mail #2 | effect 2",
            ": ... 99 more steps ...",
            "job -> api: GET /y #100",
            "job: exit 0: done",
        ]
    );
    assert!(told.len() < 30, "{told:#?}");
}

#[test]
fn a_long_timeline_with_no_fault_keeps_its_end() {
    let told = told(job().repeat(1000, "GET /x"));
    assert_eq!(told[0], ": ... 985 more steps ...");
    assert_eq!(told[15..], ["job -> api: GET /x #1000"]);
}

#[test]
fn a_timeline_that_is_full_of_faults_is_still_bounded() {
    let mut tape = job();
    for _ in 0..1000 {
        tape.call("GET /x").last_visit().also_hit = Some(FaultKind::Status(503));
    }
    assert_eq!(told(&mut tape).len(), 16);
}

/// The lines of a folded timeline that are among these calls, which come long before its end.
fn kept(faults: &str, calls: impl Fn(&mut Tape)) -> Vec<String> {
    let mut tape = job_under(&plan(faults));
    calls(tape.repeat(40, "GET /dull"));
    let mut told = told(tape.repeat(40, "GET /dull"));
    told.retain(|line| !line.contains("dull") && !line.contains("more step"));
    told
}

#[test]
fn a_long_timeline_keeps_the_retry_of_a_write_a_further_hit_and_a_link_that_is_down() {
    let told = kept("503 at api PUT /a #1; 503 at api GET /b #1", |tape| {
        tape.call("PUT /a").call("GET /b");
        for operation in ["PUT /a", "GET /b", "PUT /c", "GET /hit"] {
            tape.repeat(5, "GET /dull").call(operation);
        }
        tape.last_visit().also_hit = Some(FaultKind::Status(503));
        tape.repeat(5, "GET /dull").refused(0);
    });
    assert_eq!(
        told[2..],
        [
            "job -> api: PUT /a #2",
            "job -> api: GET /hit #1 | not delivered, 503 !",
            "job -> api: GET /x | link down, 1 attempt !"
        ]
    );
}

#[test]
fn a_long_timeline_keeps_each_write_that_an_effect_that_went_wrong_is_named_after() {
    let program = |plan: &Plan| {
        let mut tape = job_under(plan);
        for operation in ["COMMIT (INSERT t)", "INSERT u", "GET (INSERT t)"] {
            tape.call(operation).repeat(40, "GET /dull");
        }
        tape.exit(0)
            .rows(&[("INSERT t", 2)])
            .repeat(40, "GET /dull")
            .done()
    };
    let outcome = run(program, &settings(1, &[]));
    let mut told = lines(outcome.trials[0].story.as_ref().unwrap());
    told.retain(|line| line.contains("INSERT"));
    assert_eq!(
        told,
        [
            "job -> api: COMMIT (INSERT t) #1",
            "seen: \"INSERT t\" has happened 2 times"
        ]
    );
}

#[test]
fn what_was_there_before_the_jobs_is_not_told_as_having_happened() {
    let mut tape = Tape::new();
    tape.rows(&[("old", 1), ("new", 1)]).job();
    let told = told(tape.rows(&[("old", 1), ("new", 2)]));
    assert_eq!(told, ["seen: \"new\" has happened 1 time"]);
}

#[test]
fn a_timeline_is_whole_if_it_is_asked_for() {
    let steps = |whole| {
        let program = |plan: &Plan| {
            job_under(plan)
                .cause("x")
                .cause("x")
                .repeat(50, "GET /x")
                .succeed()
        };
        let outcome = run(
            program,
            &settings(1, &[]).with(|it| it.whole_timeline = whole),
        );
        outcome.trials[0].story.as_ref().unwrap().steps.len()
    };
    assert_eq!([53, 52].map(steps), [53, 18]);
}
