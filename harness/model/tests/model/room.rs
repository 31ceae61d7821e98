//! What a trial keeps when the run has little room.

use atmostonce_model::FaultKind::*;
use atmostonce_model::*;

use crate::toy::*;

/// Under a fault at one of its four writes, it charges and mails twice.
fn program(plan: &Plan) -> Trace {
    let mut tape = job_under(plan);
    tape.cause("charge 1")
        .cause("charge 2")
        .cause("mail")
        .cause("other");
    if plan.depth() > 0 {
        tape.effect("charge 1").effect("charge 2").effect("mail");
    }
    tape.succeed()
}

fn within(room: usize) -> Outcome {
    run(
        program,
        &settings(1, &[DropReply]).with(|it| it.room = Some(room)),
    )
}

fn wrong(trial: &Trial) -> Vec<&str> {
    let effects = trial.violations.iter();
    effects.flat_map(|it| it.effect.as_deref()).collect()
}

#[test]
fn with_no_room_a_trial_keeps_each_broken_check_and_what_a_finding_is_shown_with() {
    let mut settings = settings(1, &[DropReply]).with(|it| it.room = Some(0));
    settings.selection.only = vec!["api POST /mail".parse().unwrap()];
    let trial = &run(program, &settings).trials[1];
    assert_eq!(wrong(trial), ["charge 1", "mail"]);
    assert_eq!(trial.effects, [("charge 1".into(), 2), ("mail".into(), 2)]);
    assert_eq!(trial.claims.len(), 2);
    assert!(trial.abridged && trial.story.is_some());
}

#[test]
fn with_no_room_a_trial_that_is_not_the_simplest_so_far_has_no_timeline() {
    let after_a_read = |plan: &Plan| {
        let mut tape = job_under(plan);
        tape.cause("x").call("GET /x");
        if plan.depth() > 0 {
            tape.effect("x");
        }
        tape.succeed()
    };
    let settings = settings(1, &[Cancel, DropReply]).with(|it| it.room = Some(0));
    let trials = run(after_a_read, &settings).trials;
    let told = Vec::from_iter(trials[1..].iter().map(|it| it.story.is_some()));
    assert_eq!(told, [true, false, true, false]);
    assert!(trials[1..].iter().all(|it| wrong(it) == ["x"]));
}

/// How many trials that held keep their timelines, and their lists. The job has one effect with a
/// name of this length, and prints as much.
fn kept(length: usize, room: usize) -> [usize; 2] {
    let text = "x".repeat(length);
    let program = |plan: &Plan| {
        let mut tape = job_under(plan);
        tape.call("POST /x").effect(&text);
        tape.trace.output = vec![Printed {
            source: "job".into(),
            text: text.clone(),
        }];
        tape.succeed()
    };
    let mut settings = settings(1, &FaultKind::defaults(&[]));
    settings.keep_stories = true;
    settings.room = Some(room);
    let trials = run(program, &settings).trials.split_off(1);
    let count = |test: fn(&&Trial) -> bool| trials.iter().filter(test).count();
    [count(|it| it.story.is_some()), count(|it| !it.abridged)]
}

#[test]
fn timelines_and_lists_each_get_a_third_of_the_room() {
    assert_eq!(kept(100_000, 3 * 650_000), [6, 3]);
    // Short texts still have their handles.
    assert_eq!(kept(1, 3 * 500), [1, 5]);
    assert!(within(1 << 20).trials.iter().all(|it| !it.abridged));
}

#[test]
fn a_finding_keeps_its_first_timeline_or_with_no_room_gets_that_of_its_second_run() {
    let printed = |room| {
        let mut seen = std::collections::HashSet::new();
        let program = |plan: &Plan| {
            let mut tape = job_under(plan);
            let is_first_struck = tape.call("GET /a").fault().is_some();
            let is_second_struck = tape
                .call("POST /b")
                .effect("x 1")
                .effect("x 2")
                .fault()
                .is_some();
            for (is_struck, name) in [(is_first_struck, "x 1"), (is_second_struck, "x 2")] {
                if is_struck {
                    tape.effect(name);
                }
            }
            let text = if seen.insert(plan.clone()) {
                "first"
            } else {
                "again"
            };
            tape.trace.output = vec![Printed {
                source: "job".into(),
                text: text.into(),
            }];
            tape.succeed()
        };
        let outcome = run(
            program,
            &settings(1, &[DropReply]).with(|it| it.room = room),
        );
        let stories = outcome
            .findings()
            .into_iter()
            .map(|it| it.trial.story.clone());
        Vec::from_iter(stories.map(|story| story.unwrap().output.remove(0).text))
    };
    assert_eq!(printed(None), ["first", "first"]);
    assert_eq!(printed(Some(0)), ["first", "again"]);
}

#[test]
fn trials_that_held_leave_the_others_their_room() {
    let program = |plan: &Plan| {
        let mut tape = job_under(plan);
        let is_lost = |kind: FaultKind| kind.describe().request == RequestFate::Lost;
        let error = tape
            .cause("x")
            .fault()
            .is_some_and(is_lost)
            .then(|| Event::Error("no".into()));
        tape.trace.output = vec![Printed {
            source: "job".into(),
            text: "x".repeat(100_000),
        }];
        tape.add_all(error).succeed()
    };
    let mut settings = settings(1, &FaultKind::defaults(&[]));
    (settings.keep_stories, settings.room) = (true, Some(3 * 250_000));
    let trials = run(program, &settings).trials.split_off(1);
    let told = |verdict| {
        trials
            .iter()
            .filter(|it| it.verdict == verdict && it.story.is_some())
            .count()
    };
    assert_eq!([TrialVerdict::Held, TrialVerdict::Error].map(told), [2, 2]);
}
