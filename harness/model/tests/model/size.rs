//! Findings and memory in a large run.

use atmostonce_model::FaultKind::*;
use atmostonce_model::*;

use crate::toy::*;

/// Charges each order, and charges it again after a fault there or at either of its two marks.
fn orders(count: usize, plan: &Plan) -> Trace {
    let mut tape = job_under(plan);
    for order in 0..count {
        let effect = format!("charge {order}");
        tape.send("POST /charge", order as u64).effect(&effect);
        let mut faults = vec![tape.fault()];
        faults.extend(["PUT /a", "PUT /b"].map(|mark| tape.send(mark, order as u64).fault()));
        if faults.iter().any(Option::is_some) {
            tape.call("POST /again").effect(&effect);
        }
    }
    tape.succeed()
}

#[test]
fn one_bug_is_one_finding_at_however_many_points_and_orders() {
    let outcome = run(|plan| orders(5, plan), &settings(1, &[DropReply, Crash]));
    let [finding] = &outcome.findings()[..] else {
        panic!("{:#?}", outcome.findings())
    };
    assert_eq!(
        finding.trial.plan,
        plan("drop-reply at api POST /charge #1")
    );
    assert_eq!((finding.others.len(), finding.other_effects.len()), (29, 4));
}

#[test]
fn another_effect_or_another_process_is_another_finding() {
    let program = |plan: &Plan| {
        let mut tape = job_under(plan);
        tape.named();
        for effect in ["charge", "mail"] {
            if tape.cause(effect).fault().is_some() {
                tape.cause(effect);
            }
        }
        if tape
            .exit(0)
            .start("relay", Role::Service)
            .call("PUT /x")
            .fault()
            .is_some()
        {
            tape.cause("mail");
        }
        tape.done()
    };
    assert_eq!(run(program, &settings(1, &[DropReply])).findings().len(), 3);
}

#[test]
fn what_is_accepted_at_one_point_does_not_hide_the_same_at_another() {
    let mut settings = settings(1, &[DropReply]);
    settings.accepts = accept(Check::AtMostOnce, Some("* POST /charge *"));
    let outcome = run(|plan| orders(1, plan), &settings);
    let accepted = Vec::from_iter(outcome.findings().iter().map(|it| it.accepted.is_some()));
    assert_eq!(accepted, [true, false]);
    assert!(outcome.stale_accepts().is_empty());
}

#[test]
fn each_thing_that_goes_wrong_is_told_once_and_before_the_next_trial() {
    let settings = settings(1, &[DropReply]);
    let baseline = learn(&orders(3, &Plan::default()), &settings.rules);
    let trials = std::cell::Cell::new(0);
    let program = |plan: &Plan| {
        trials.set(trials.get() + 1);
        orders(3, plan)
    };
    let mut told = Vec::new();
    let mut world = Toy { program, fuel: 99 };
    explore_watched(&mut world, &baseline, &settings, &mut |_, check| {
        told.push((trials.get(), check));
    });
    assert_eq!(told, [(1, Check::AtMostOnce)]);
}

#[test]
fn a_run_that_is_out_of_room_keeps_its_verdicts_and_its_findings_timelines() {
    let roomy = settings(1, &[DropReply]);
    let cramped = roomy.clone().with(|it| it.room = Some(30_000));
    let [roomy, cramped] = [roomy, cramped].map(|it| run(|plan| orders(40, plan), &it));
    let listed = |outcome: &Outcome| -> usize {
        outcome.trials.iter().map(|trial| trial.effects.len()).sum()
    };
    assert_eq!(listed(&roomy), 121 * 40);
    assert!(listed(&cramped) < 300, "{}", listed(&cramped));
    assert_eq!(cramped.count(TrialVerdict::Failed), 120);
    let [roomy, cramped] = [&roomy, &cramped].map(|outcome| outcome.findings().remove(0));
    assert_eq!(cramped.trial.story, roomy.trial.story);
    assert_eq!(cramped.others.len(), roomy.others.len());
    assert!(cramped.trial.abridged && cramped.confirmed());
}
