use std::collections::BTreeSet;

use atmostonce_model::FaultKind::*;
use atmostonce_model::*;
use proptest::prelude::*;

use crate::links::*;
use crate::toy::*;

const KINDS: [FaultKind; 2] = [DropRequest, DropReply];
const OPERATIONS: [&str; 2] = ["POST /a", "POST /b"];
const STEPS: u32 = 4;

/// A program as a table. Each state makes a call, and goes on by what became of it; state 4 and
/// beyond is the end.
#[derive(Debug, Clone)]
struct Machine(Vec<(usize, [usize; 3])>);

impl Machine {
    fn run(&self, plan: &Plan) -> Trace {
        let mut tape = job_under(plan);
        let mut state = 0;
        for step in 0..STEPS {
            let Some((operation, next)) = self.0.get(state) else {
                break;
            };
            let fault = tape.send(OPERATIONS[*operation], step.into()).fault();
            if fault != Some(DropRequest) {
                tape.effect(&format!("effect {state}"));
            }
            state = if fault.is_none() {
                next[0].max(state + 1)
            } else {
                next[1 + usize::from(fault == Some(DropReply))]
            };
        }
        tape.exit(i32::from(plan.depth() > 0)).done()
    }

    fn fails(&self, plan: &Plan) -> bool {
        let baseline = learn(&self.run(&Plan::default()), &rules());
        let trial = Trial::judge(plan, &self.run(plan), &baseline, &rules());
        !trial.violations.is_empty()
    }

    /// Writes down every plan there is, and keeps those that fire in order and do not extend a
    /// failure.
    fn brute_force(&self, depth: usize) -> BTreeSet<Plan> {
        let points = OPERATIONS
            .iter()
            .flat_map(|operation| (1..=STEPS).map(move |n| format!("api {operation} #{n}")));
        let faults: Vec<Fault> = points
            .flat_map(|point| KINDS.map(|kind| Fault::new(kind, point.parse().unwrap())))
            .collect();
        let mut plans = BTreeSet::from([Plan::default()]);
        for _ in 0..depth {
            let open = plans.iter().filter(|plan| !self.fails(plan));
            let longer: Vec<Plan> = open
                .flat_map(|plan| faults.iter().map(|fault| plan.then(fault.clone())))
                .collect();
            plans.extend(longer.into_iter().filter(|plan| {
                let trace = self.run(plan);
                let fired = trace.visits().flat_map(|(_, visit)| &visit.fired);
                fired.eq(plan.faults())
            }));
        }
        plans
    }
}

fn machine() -> impl Strategy<Value = Machine> {
    prop::collection::vec((0..2_usize, [0..5_usize, 0..5, 0..5]), 4).prop_map(Machine)
}

fn plans(outcome: &Outcome) -> Vec<Plan> {
    Vec::from_iter(outcome.trials.iter().map(|trial| trial.plan.clone()))
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_explorer_tries_just_what_brute_force_does(machine in machine(), depth in 0..4_usize) {
        let outcome = run(|plan| machine.run(plan), &settings(depth, &KINDS));
        let expected = machine.brute_force(depth);
        prop_assert_eq!(outcome.trials.len(), expected.len());
        prop_assert_eq!(BTreeSet::from_iter(plans(&outcome)), expected);
        for trial in &outcome.trials {
            prop_assert_eq!(trial.verdict == TrialVerdict::Failed, machine.fails(&trial.plan));
        }
    }

    #[test]
    fn shards_add_up_to_the_whole_run(machine in machine(), of in 1..5_u32) {
        let whole = run(|plan| machine.run(plan), &settings(2, &KINDS));
        let part = |index| settings(2, &KINDS).with(|it| it.shard = Some(Shard { index, of }));
        let shard = |index| run(|plan| machine.run(plan), &part(index));
        let shards: Vec<Outcome> = (1..=of).map(shard).collect();
        let tried: usize = shards.iter().map(|shard| shard.trials.len() - 1).sum();
        prop_assert_eq!(tried, whole.trials.len() - 1);
        let mut shards = shards.into_iter();
        let mut merged = shards.next().unwrap();
        shards.for_each(|shard| merged.absorb(shard));
        prop_assert_eq!(plans(&merged), plans(&whole));
        let shown = |outcome: &Outcome| {
            let findings = outcome.findings().into_iter();
            Vec::from_iter(findings.map(|each| (each.trial.plan.clone(), each.confirmed())))
        };
        prop_assert_eq!(shown(&merged), shown(&whole));
    }

    #[test]
    fn a_shrunk_plan_still_fails_and_is_minimal(machine in machine(), seed: u64) {
        let search = Search::Random { plans: 10, seed };
        let settings = settings(4, &KINDS).with(|it| it.search = search);
        let outcome = run(|plan| machine.run(plan), &settings);
        prop_assert_eq!(&outcome, &run(|plan| machine.run(plan), &settings));
        let findings = outcome.findings();
        for finding in findings.iter().filter(|each| *each.violation == each.trial.violations[0]) {
            let plan = &finding.trial.plan;
            prop_assert!(machine.fails(plan));
            for shorter in (0..plan.depth()).map(|index| plan.without(index)) {
                let pinned = settings.clone().with(|it| it.search = Search::Pinned(shorter));
                let again = run(|plan| machine.run(plan), &pinned);
                prop_assert!(!again.trials.last().unwrap().breaks(finding.violation));
            }
        }
    }
}

#[test]
fn shrinking_renumbers_a_retry_that_the_removed_fault_brought_about() {
    let long = plan("drop-request at api POST /charge #1; drop-reply at api POST /charge #2");
    let is_effect = |event: &&Event| matches!(event, Event::Effect(_));
    let twice = |plan: &Plan| blind_retry(plan).events.iter().filter(is_effect).count() > 1;
    let short = plan("drop-reply at api POST /charge #1");
    assert_eq!(shrink(&long, twice), short);
}

#[test]
fn a_sampled_failure_names_its_shorter_plan_which_is_listed_after_the_samples_of_its_depth() {
    let short = plan("drop-reply at api POST /charge #1");
    let long = plan("drop-request at api POST /charge #1; drop-reply at api POST /charge #2");
    let other = plan("drop-request at api POST /charge #1");
    let sample = |seed| {
        let mut ran = Vec::new();
        let settings = settings(2, &KINDS).with(|it| it.search = Search::Random { plans: 2, seed });
        let program = |plan: &Plan| {
            ran.push(plan.clone());
            blind_retry(plan)
        };
        let outcome = run(program, &settings);
        let before_short = &ran[..ran.iter().position(|plan| *plan == short)?];
        (before_short.contains(&long) && before_short.contains(&other)).then_some(outcome)
    };
    let outcome = (0..100).find_map(sample).unwrap();
    let listed = outcome.trials[1..]
        .iter()
        .map(|trial| (&trial.plan, trial.shrunk_to.as_ref()));
    assert_eq!(
        Vec::from_iter(listed),
        [(&other, None), (&short, None), (&long, Some(&short))]
    );
}

#[test]
fn seeds_sample_different_plans_and_go_as_deep_as_asked() {
    let sample = |seed| {
        let mut settings = settings(2, &[DropRequest, Status(503)]);
        settings.search = Search::Random { plans: 1, seed };
        texts(&run(blind_retry, &settings))
    };
    let samples: BTreeSet<Vec<String>> = (0..40).map(sample).collect();
    assert_eq!(samples.len(), 4);
    assert!(samples.iter().all(|sample| sample.len() == 2));
}

fn one_effect(plan: &Plan) -> Trace {
    job_under(plan).cause("x").succeed()
}

#[test]
fn one_point_gets_the_default_faults_that_suit_http() {
    let outcome = run(one_effect, &Settings::new("toy", rules()));
    let faults = outcome.trials.iter().filter_map(|trial| trial.plan.last());
    let kinds = Vec::from_iter(faults.map(|fault| fault.kind.to_string()));
    let expected = "drop-request drop-reply cut-reply drop-idle 503 503-after 500-after 502-after \
        504-after stall-request stall-reply slow-reply late outage outage-after crash crash-after \
        cancel cancel-after";
    assert_eq!(kinds.join(" "), expected);
}

#[test]
fn faults_that_need_a_key_are_tried_only_where_they_are_offered() {
    let mut settings = settings(1, &[Duplicate, Overlap, Pause]);
    let message = run(one_effect, &settings).problem.unwrap().message;
    assert!(message.starts_with("none of the chosen faults applies"));
    settings.offers.duplicate = vec!["api".into()];
    settings.offers.overlap = vec!["job".into()];
    settings.offers.pause = vec!["job".into()];
    assert_eq!(run(one_effect, &settings).trials.len(), 4);
}

#[test]
fn each_kind_of_link_gets_the_faults_that_suit_it() {
    let settings = Settings::new("toy", rules()).with(|it| it.offers.restart = vec!["api".into()]);
    let kinds = |link| {
        let program = |plan: &Plan| job_under(plan).on(link).cause("x").succeed();
        let tried = texts(&run(program, &settings)).join(" ");
        let kinds = tried.replace(" at api POST /x #1", "");
        kinds.replace("crash crash-after cancel cancel-after", "*")
    };
    let common = "drop-request drop-reply drop-idle stall-request stall-reply slow-reply late \
                  outage outage-after";
    let sql = format!("{common} abort read-only * restart restart-after");
    assert_eq!(kinds(&SQL), sql);
    assert_eq!(kinds(&REDIS), format!("{common} read-only *"));
    assert_eq!(
        kinds(&TRANSACTION),
        "drop-request drop-reply stall-request stall-reply late outage outage-after abort *"
    );
    assert_eq!(kinds(&FILES), "io-error *");
    assert_eq!(kinds(&SCRIPT), "drop-request drop-reply *");
}

#[test]
fn a_fault_is_offered_only_on_its_own_link_or_job_and_only_if_the_operation_takes_it() {
    let program = |plan: &Plan| {
        let mut tape = job_under(plan);
        tape.on(&SQL).cause("x").last_visit().declines = &[Abort];
        tape.succeed()
    };
    let outcome = run(program, &settings(1, &[Restart, Abort]));
    assert!(outcome.problem.is_some());
}

#[test]
fn plans_that_leave_the_caller_in_doubt_go_first() {
    let mut order = Vec::new();
    let program = |plan: &Plan| {
        order.extend(plan.last().map(|fault| fault.kind.clone()));
        one_effect(plan)
    };
    let kinds = [DropRequest, DropReply, Crash, CrashAfter];
    run(program, &settings(1, &kinds));
    // The toy world runs the last plan first.
    assert_eq!(order, [Crash, DropRequest, CrashAfter, DropReply]);
}

#[test]
fn a_late_request_is_landed_only_before_points_of_its_own_link() {
    let program = |plan: &Plan| {
        let mut tape = Tape::under(plan);
        tape.job().call("GET /before").cause("x").link = "other";
        tape.call("GET /other").link = "api";
        tape.call("GET /after").succeed()
    };
    assert_eq!(
        texts(&run(program, &settings(1, &[Late])))[1..],
        ["late at api POST /x #1 until api GET /after #1"]
    );
}

#[test]
fn every_shard_gets_a_share_of_a_large_run() {
    let program = |plan: &Plan| {
        let cause: fn(&mut Tape, u8) -> &mut Tape = |tape, n| tape.cause(&n.to_string());
        (0..20).fold(&mut job_under(plan), cause).succeed()
    };
    for index in 1..=3 {
        let settings = settings(1, &KINDS).with(|it| it.shard = Some(Shard { index, of: 3 }));
        let trials = run(program, &settings).trials.len();
        assert!((5..25).contains(&trials), "shard {index} has {trials}");
    }
}

#[test]
fn merged_shards_keep_each_note_once_and_add_up_what_was_not_tried() {
    let stopped = |untried, notes: [&str; 2]| Outcome {
        stop: Some(Stop::Budget),
        untried,
        notes: notes.map(String::from).into(),
        ..run(blind_retry, &settings(0, &[]))
    };
    let mut merged = stopped(2, ["a", "b"]);
    merged.absorb(stopped(3, ["b", "c"]));
    assert_eq!(merged.untried, 5);
    assert_eq!(merged.notes.concat(), "abc");
    assert_eq!(merged.trials.len(), 1);
}

#[test]
fn shrinking_renumbers_only_the_faults_after_the_one_that_it_removes() {
    let long = plan(
        "crash at api A #2; crash at api B #1; crash at api B #2; crash at api C #2; crash at api \
         D #1",
    );
    for short in [
        "crash at api A #2; crash at api B #1; crash at api C #2; crash at api D #1",
        "crash at api A #2; crash at api B #1; crash at api C #1; crash at api D #1",
        "crash at api B #1; crash at api B #1; crash at api C #1; crash at api D #1",
    ] {
        let short = plan(short);
        assert_eq!(shrink(&long, |shorter| *shorter == short), short);
    }
    let retried = plan("503 at api A #1; crash at api A #2; crash at api B #2");
    let short = plan("crash at api A #1; crash at api B #2");
    assert_eq!(shrink(&retried, |shorter| *shorter == short), short);
}
