use std::collections::BTreeSet;

use atmostonce_model::*;
use proptest::prelude::*;

use crate::toy::*;

const KINDS: [Kind; 2] = [Kind::DropRequest, Kind::DropReply];
const OPERATIONS: [&str; 2] = ["POST /a", "POST /b"];
const STEPS: u32 = 4;

/// A program as a table. Each state makes a call, and goes on by what became of it; state 4 and beyond is the end.
#[derive(Debug, Clone)]
struct Machine(Vec<(usize, [usize; 3])>);

impl Machine {
    fn run(&self, plan: &Plan) -> Trace {
        let (mut tape, mut state) = (Tape::under(plan), 0);
        tape.job();
        for step in 0..STEPS {
            let Some((operation, next)) = self.0.get(state) else { break };
            let fault = tape.call(OPERATIONS[*operation], step.into()).fault();
            if fault != Some(Kind::DropRequest) {
                tape.effect(&format!("effect {state}"));
            }
            state = if fault.is_none() {
                next[0].max(state + 1)
            } else {
                next[1 + usize::from(fault == Some(Kind::DropReply))]
            };
        }
        tape.exit(i32::from(plan.depth() > 0)).done()
    }

    fn fails(&self, plan: &Plan) -> bool {
        let baseline = Baseline::learn([self.run(&Plan::default()), self.run(&Plan::default())], &rules()).unwrap();
        !Trial::judge(plan, &self.run(plan), &baseline, &rules()).violations.is_empty()
    }

    /// Writes down every plan there is, and keeps those that fire in order and do not extend a failure.
    fn brute_force(&self, depth: usize) -> BTreeSet<Plan> {
        let points = OPERATIONS.iter().flat_map(|operation| (1..=STEPS).map(move |n| format!("api {operation} #{n}")));
        let faults: Vec<Fault> =
            points.flat_map(|point| KINDS.map(|kind| Fault::new(kind, point.parse().unwrap()))).collect();
        let mut plans = BTreeSet::from([Plan::default()]);
        for _ in 0..depth {
            let open = plans.iter().filter(|plan| !self.fails(plan));
            let longer: Vec<Plan> = open.flat_map(|plan| faults.iter().map(|fault| plan.then(fault.clone()))).collect();
            plans.extend(longer.into_iter().filter(|plan| {
                let trace = self.run(plan);
                trace.visits().flat_map(|(_, visit)| &visit.fired).eq(plan.faults())
            }));
        }
        plans
    }
}

fn machine() -> impl Strategy<Value = Machine> {
    prop::collection::vec((0..2_usize, [0..5_usize, 0..5, 0..5]), 4).prop_map(Machine)
}

fn plans(outcome: &Outcome) -> Vec<Plan> {
    outcome.trials.iter().map(|trial| trial.plan.clone()).collect()
}

fn texts(outcome: &Outcome) -> Vec<String> {
    outcome.trials.iter().skip(1).map(|trial| trial.plan.to_string()).collect()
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
        let shard = |index| run(|plan| machine.run(plan), &Settings { shard: Some(Shard { index, of }), ..settings(2, &KINDS) });
        let shards: Vec<Outcome> = (1..=of).map(shard).collect();
        prop_assert_eq!(shards.iter().map(|shard| shard.trials.len() - 1).sum::<usize>(), whole.trials.len() - 1);
        let merged = shards.into_iter().reduce(|mut all, shard| { all.absorb(shard); all }).unwrap();
        prop_assert_eq!(plans(&merged), plans(&whole));
        let shown = |outcome: &Outcome| {
            outcome.findings().iter().map(|each| (each.trial.plan.clone(), each.confirmed())).collect::<Vec<_>>()
        };
        prop_assert_eq!(shown(&merged), shown(&whole));
    }

    #[test]
    fn a_shrunk_plan_still_fails_and_is_minimal(machine in machine(), seed: u64) {
        let settings = Settings { search: Search::Random { plans: 10, seed }, ..settings(4, &KINDS) };
        let outcome = run(|plan| machine.run(plan), &settings);
        prop_assert_eq!(&outcome, &run(|plan| machine.run(plan), &settings));
        for finding in outcome.findings().iter().filter(|each| *each.violation == each.trial.violations[0]) {
            let plan = &finding.trial.plan;
            prop_assert!(machine.fails(plan));
            for shorter in (0..plan.depth()).map(|index| plan.without(index)) {
                let again = run(|plan| machine.run(plan), &Settings { search: Search::Pinned(shorter), ..settings.clone() });
                prop_assert!(!again.trials.last().unwrap().breaks(finding.violation));
            }
        }
    }
}

#[test]
fn shrinking_renumbers_a_retry_that_the_removed_fault_brought_about() {
    let long = plan("drop-request at api POST /charge #1; drop-reply at api POST /charge #2");
    let twice =
        |plan: &Plan| blind_retry(plan).events.iter().filter(|event| matches!(event, Event::Effect(_))).count() > 1;
    assert_eq!(shrink(&long, twice), plan("drop-reply at api POST /charge #1"));
}

#[test]
fn seeds_sample_different_plans_and_go_as_deep_as_asked() {
    let sample = |seed| {
        texts(&run(
            blind_retry,
            &Settings {
                search: Search::Random { plans: 1, seed },
                ..settings(2, &[Kind::DropRequest, Kind::Status(503)])
            },
        ))
    };
    let samples: BTreeSet<Vec<String>> = (0..40).map(sample).collect();
    assert_eq!(samples.len(), 4);
    assert!(samples.iter().all(|sample| sample.len() == 2));
}

#[test]
fn one_point_gets_the_fifteen_default_faults_that_suit_http() {
    let outcome = run(|plan| Tape::under(plan).job().cause("x").exit(0).done(), &Settings::new("toy", rules()));
    let kinds: Vec<String> =
        outcome.trials.iter().filter_map(|trial| Some(trial.plan.last()?.kind.to_string())).collect();
    let expected = "drop-request drop-reply cut-reply drop-idle 503 503-after stall-request stall-reply late outage \
                    outage-after crash crash-after cancel cancel-after";
    assert_eq!(kinds.join(" "), expected);
}

#[test]
fn faults_that_need_a_key_are_tried_only_where_they_are_offered() {
    let program = |plan: &Plan| Tape::under(plan).job().cause("x").exit(0).done();
    let kinds = [Kind::Duplicate, Kind::Overlap, Kind::Pause];
    let problem = run(program, &settings(1, &kinds)).problem.unwrap();
    assert!(problem.message.starts_with("none of the chosen faults applies"));
    let offers = Offers {
        duplicate: vec!["api".into()],
        overlap: vec!["job".into()],
        pause: vec!["job".into()],
        restart: vec![],
    };
    assert_eq!(run(program, &Settings { offers, ..settings(1, &kinds) }).trials.len(), 4);
}

fn poller(polls: usize, plan: &Plan) -> Trace {
    let mut tape = Tape::under(plan);
    tape.job().cause("x");
    (0..polls).fold(&mut tape, |tape, _| tape.call("GET /x", 0)).exit(0).done()
}

#[test]
fn of_a_repeated_request_the_first_two_and_the_last_are_planned() {
    let pruned = run(|plan| poller(6, plan), &settings(1, &[Kind::DropIdle]));
    assert_eq!(texts(&pruned)[1..], [1, 2, 6].map(|n| format!("drop-idle at api GET /x #{n}")));
    assert_eq!(pruned.pruned(), 3);
    assert_eq!(
        run(|plan| poller(6, plan), &Settings { prune: false, ..settings(1, &[Kind::DropIdle]) }).trials.len(),
        8
    );
}

#[test]
fn a_last_poll_that_the_baselines_disagree_on_is_not_planned() {
    let mut polls = 4;
    let program = |plan: &Plan| {
        polls += 1;
        poller(polls, plan)
    };
    assert_eq!(texts(&run(program, &settings(1, &[Kind::DropIdle]))).len(), 3);
}

#[test]
fn a_late_request_is_also_landed_before_each_of_the_next_three_points() {
    let tried = texts(&run(|plan| poller(5, plan), &settings(1, &[Kind::Late])));
    assert_eq!(tried[0], "late at api POST /x #1");
    assert_eq!(tried[1..], [1, 2, 3].map(|n| format!("late at api POST /x #1 until api GET /x #{n}")));
}

/// A service polls `polls` times before the job's write and as often after it.
fn beside_a_service(polls: usize, plan: &Plan) -> Trace {
    let mut tape = Tape::under(plan);
    tape.named = true;
    let poll = |tape: &mut Tape| {
        tape.process = "relay".into();
        (0..polls).for_each(|_| drop(tape.call("GET /queue", 0).fault()));
        tape.process = "job".into();
    };
    poll(tape.start("relay", Role::Service));
    poll(tape.job().cause("order"));
    tape.call("GET /order", 0).exit(0).done()
}

#[test]
fn plans_points_and_what_is_left_out_do_not_depend_on_how_often_a_service_polls() {
    let [slow, quick] = [3, 40].map(|polls| {
        let outcome = run(|plan| beside_a_service(polls, plan), &settings(1, &[Kind::Late, Kind::DropIdle]));
        (texts(&outcome), outcome.pruned(), outcome.points)
    });
    assert_eq!(slow, quick);
    assert!(slow.0.contains(&"late at job:api POST /order #1 until job:api GET /order #1".into()), "{slow:?}");
    assert!(slow.0.contains(&"drop-idle at relay:api GET /queue #2".into()), "{slow:?}");
}

#[test]
fn a_services_polls_take_one_line_of_a_timeline() {
    let steps = Story::of(&beside_a_service(40, &Plan::default())).steps;
    let lines: Vec<_> = steps.iter().map(|step| &*step.what).collect();
    assert_eq!(lines, ["GET /queue #1 to #80", "POST /order #1", "GET /order #1", "exit 0"]);
}
