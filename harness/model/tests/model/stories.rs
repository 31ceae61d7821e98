//! Traces as people read them.

use std::time::Duration;

use atmostonce_model::*;

use crate::toy::*;

fn lines(story: &Story) -> Vec<String> {
    let line = |step: &Step| {
        let link = step
            .link
            .as_ref()
            .map(|link| format!(" -> {link}"))
            .unwrap_or_default();
        format!(
            "{}{link}: {} | {}{}",
            step.process,
            step.what,
            step.result,
            if step.fault { " !" } else { "" }
        )
    };
    story
        .steps
        .iter()
        .map(line)
        .map(|line| line.trim_end_matches([' ', '|']).to_owned())
        .collect()
}

fn told(tape: &mut Tape) -> Vec<String> {
    lines(&Story::of(&tape.done()))
}

#[test]
fn a_call_shows_its_effects_and_its_fault_or_else_its_answer() {
    let mut tape = Tape::under(&plan(
        "drop-reply at api POST /x #1; vanish at api GET /y #1",
    ));
    tape.job()
        .cause("x")
        .answer("200", true)
        .cause("x")
        .answer("201", true)
        .cause("z");
    tape.call("GET /y")
        .answer("404", false)
        .call("PUT /y")
        .last_visit()
        .remnant = true;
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
    let mut tape = Tape::under(&plan("late at api POST /x #1"));
    tape.job()
        .call("POST /x")
        .exit(1)
        .add(Event::Landing { visit: 1 })
        .effect("x")
        .add(Event::Landed);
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
    let refused = || Event::Refused {
        process: "job".into(),
        link: "api".into(),
        operation: "GET /x".into(),
        content: 0,
    };
    assert_eq!(
        told(
            job()
                .exit(1)
                .add(refused())
                .add(refused())
                .add(refused())
                .recover()
                .add(refused())
        ),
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
        told(tape.add(Event::TimedOut {
            after: second,
            set_by_user: true
        })),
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
    assert_eq!(
        told(
            job()
                .observe(&unknown, &[])
                .observe(&unknown, &row)
                .observe(&done, &row)
        ),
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
        let program = |_: &Plan| {
            let mut tape = job();
            tape.cause("x").trace.events.extend(stated.clone());
            tape.succeed()
        };
        let outcome = run(
            program,
            &Settings {
                rules,
                keep_stories: true,
                ..settings(0, &[])
            },
        );
        lines(outcome.trials[0].story.as_ref().unwrap()).split_off(1)
    };
    assert_eq!(ending(rules(), None), ["job: exit 0: done"]);
    assert_eq!(
        ending(
            Rules {
                done_exit: vec![],
                failed_exit: vec![7],
                ..rules()
            },
            None
        ),
        ["job: exit 0: unknown"]
    );
    assert_eq!(
        ending(rules().with(|it| it.done_exit = vec![]), None),
        ["job: exit 0"]
    );
    let stated = Event::Claimed {
        process: "job".into(),
        effect: "x".into(),
        claim: Claim::Done,
    };
    assert_eq!(
        ending(rules(), Some(stated)),
        ["job: claims \"x\" done", "job: exit 0"]
    );
}

#[test]
fn only_trials_that_did_not_hold_keep_their_stories_unless_all_are_asked_for() {
    let outcome = run(
        blind_retry,
        &settings(1, &[FaultKind::DropRequest, FaultKind::DropReply]),
    );
    assert_eq!(
        Vec::from_iter(outcome.trials.iter().map(|trial| trial.story.is_some())),
        [false, false, true]
    );
}

#[test]
fn a_services_polls_take_one_line_of_a_timeline() {
    let steps = Story::of(&beside_a_service(40, &Plan::default())).steps;
    let lines: Vec<_> = steps.iter().map(|step| &*step.what).collect();
    assert_eq!(
        lines,
        [
            "GET /queue #1 to #80",
            "POST /order #1",
            "GET /order #1",
            "exit 0"
        ]
    );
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
    assert_eq!(
        told(
            Tape::new()
                .start("relay", Role::Service)
                .call("GET /x")
                .call("GET /x")
        )
        .len(),
        2
    );
}

#[test]
fn a_long_timeline_keeps_its_ends_and_what_is_near_a_fault() {
    let mut tape = Tape::under(&plan("crash at api GET /x #500"));
    let story = Story::of(
        &(0..1000)
            .fold(tape.job(), |tape, _| tape.call("GET /x"))
            .done(),
    );
    let whats: Vec<&str> = story.steps.iter().map(|step| step.what.as_str()).collect();
    assert_eq!(whats.len(), 20 + 1 + 41 + 1 + 20);
    assert_eq!(
        [whats[0], whats[20], whats[41], whats[82]],
        [
            "GET /x #1",
            "... 459 more steps ...",
            "GET /x #500",
            "GET /x #1000"
        ]
    );
}

#[test]
fn a_timeline_that_is_full_of_faults_is_still_bounded() {
    let mut tape = job();
    for _ in 0..1000 {
        tape.call("GET /x").last_visit().also_hit = Some(FaultKind::Status(503));
    }
    assert_eq!(told(&mut tape).len(), 200 + 1 + 20);
}
