//! Which orders of two runs are tried.

use atmostonce_model::FaultKind::*;
use atmostonce_model::*;

use crate::toy::*;

/// The operations of the jobs `a` and `b`, each given whether it starts before the other.
type Operations = fn(&str, bool) -> Vec<&'static str>;

fn points(job: &str, operations: Vec<&str>) -> Vec<Point> {
    let mut tape = Tape::new();
    tape.named().start(job, Role::Job);
    operations.iter().for_each(|it| _ = tape.call(it));
    Vec::from_iter(tape.trace.visits().map(|(_, visit)| visit.point.clone()))
}

/// `a` and then `b`, unless the plan has a race. A job `seed` comes before both.
fn two_jobs(operations: Operations, plan: &Plan) -> Trace {
    let race = plan.faults().find(|fault| fault.kind == Race);
    let is_bs = race.is_some_and(|it| it.at.process.as_deref() == Some("b"));
    let [own, rival] = if is_bs { ["b", "a"] } else { ["a", "b"] };
    let place = |all: &[Point], wanted| {
        all.iter()
            .position(|it| Some(it) == wanted)
            .unwrap_or(all.len())
    };
    let own = points(own, operations(own, true));
    let held = place(&own, race.map(|it| &it.at));
    let rival = points(rival, operations(rival, held == 0));
    let stopped = place(&rival, race.and_then(|it| it.until.as_ref()));

    let mut tape = Tape::under(plan);
    tape.named().add_all(race.map(|_| Event::Reordered));
    tape.start("seed", Role::Job).cause("seed").exit(0);
    tape.start("a", Role::Job).start("b", Role::Job);
    for point in [
        &own[..held],
        &rival[..stopped],
        &own[held..],
        &rival[stopped..],
    ]
    .concat()
    {
        let ahead = tape.trace.events.len() - 1;
        tape.process = point.process.unwrap();
        let visit = tape.call(&point.operation).last_visit();
        match &*point.operation {
            "MULTI" => visit.footprint = Footprint::Queued,
            "EXEC" => visit.sent_with = Some(ahead),
            _ => {}
        }
    }
    tape.done()
}

fn racing(depth: usize, kinds: &[FaultKind]) -> Settings {
    let jobs = [("seed", None), ("a", Some("seed")), ("b", Some("seed"))];
    settings(depth, kinds).with(|it| {
        it.rules.jobs = Vec::from_iter(jobs.map(|(job, _)| job.to_owned()));
        it.offers = Offers::default().with_races(&jobs.into_iter().collect());
    })
}

fn tried(outcome: &Outcome) -> Vec<String> {
    let short = |plan: &String| {
        plan.replace("race at ", "")
            .replace(":api", "")
            .replace(" #1", "")
    };
    texts(outcome).iter().map(short).collect()
}

fn plain(job: &str, _: bool) -> Vec<&'static str> {
    if job == "a" {
        vec!["A1", "A2"]
    } else {
        vec!["B1", "B2", "B3"]
    }
}

#[test]
fn each_point_of_a_job_is_raced_with_each_later_point_of_its_rival() {
    let outcome = run(|plan| two_jobs(plain, plan), &racing(1, &[Race]));
    assert_eq!(outcome.verdict(), Verdict::Holds);
    assert_eq!(
        tried(&outcome).join(", "),
        "a A1, a A1 until b B2, a A1 until b B3, a A2, a A2 until b B2, a A2 until b B3, \
         b B1, b B1 until a A2, b B2, b B2 until a A2, b B3, b B3 until a A2"
    );
}

#[test]
fn a_rival_is_not_stopped_where_that_would_change_nothing_or_was_not_chosen() {
    let operations: Operations = |job, _| match job {
        "a" => vec!["A"],
        _ => vec![
            "B", "connect", "MULTI", "EXEC", "SKIPPED", "GET", "GET", "GET", "GET", "GET",
        ],
    };
    let search = |prune| {
        let mut settings = racing(1, &[Race]).with(|it| it.prune = prune);
        settings.selection.skip = vec!["* SKIPPED".parse().unwrap()];
        let outcome = run(|plan| two_jobs(operations, plan), &settings);
        let tried = tried(&outcome);
        let stops = tried
            .iter()
            .filter_map(|it| it.strip_prefix("a A until b "));
        let first = &outcome.trials[1];
        (
            Vec::from_iter(stops).join(", "),
            first.pruned,
            first.omitted.clone(),
        )
    };
    let all = [Omission::Unchosen, Omission::Queued, Omission::NoFootprint].map(|why| (why, 1));
    assert_eq!(
        search(true),
        ("MULTI, GET, GET #2, GET #5".into(), 2, all.into())
    );
    let stops = "connect, MULTI, EXEC, GET, GET #2, GET #3, GET #4, GET #5";
    assert_eq!(search(false), (stops.into(), 0, [all[0]].into()));
}

#[test]
fn a_point_that_a_rival_has_only_when_it_goes_first_is_raced_too_and_only_once() {
    let operations: Operations = |job, is_first| match (job, is_first) {
        ("a", _) => vec!["A1", "A2", "SKIPPED"],
        (_, true) => vec!["B", "FIRST", "SKIPPED"],
        _ => vec!["B"],
    };
    let mut settings = racing(1, &[Race]);
    settings.selection.skip = vec!["* SKIPPED".parse().unwrap()];
    let mut tried = tried(&run(|plan| two_jobs(operations, plan), &settings));
    tried.retain(|plan| plan.starts_with("b ") && !plan.contains("until"));
    assert_eq!(tried, ["b FIRST", "b B"]);
}

#[test]
fn a_race_may_follow_another_fault_unless_that_started_a_second_run() {
    let mut settings = racing(2, &[DropIdle, Overlap, Race]);
    settings.offers.overlap = vec!["seed".into()];
    let tried = texts(&run(|plan| two_jobs(plain, plan), &settings));
    let mut with_later_race = Vec::from_iter(tried.iter().filter(|it| it.contains("; race")));
    let after_a_drop = "drop-idle at a:api A1 #1; race at a:api A2 #1 until b:api B2 #1";
    assert!(with_later_race.contains(&&after_a_drop.to_owned()));
    with_later_race.retain(|plan| !plan.starts_with("drop-idle"));
    assert_eq!(with_later_race, [""; 0]);
}

#[test]
fn a_job_that_may_overlap_races_its_own_copy() {
    let program = |plan: &Plan| {
        let mut tape = job_under(plan);
        tape.cause("x");
        if plan.depth() > 0 {
            tape.start("job", Role::Copy).call("PUT /a").call("PUT /b");
        }
        tape.call("PUT /end").succeed()
    };
    let mut settings = settings(1, &[Race]);
    settings.offers.overlap = vec!["job".into()];
    settings.offers = settings
        .offers
        .with_races(&[("job", None)].into_iter().collect());
    let mut tried = texts(&run(program, &settings));
    tried.retain(|plan| plan.contains("until"));
    assert_eq!(tried, ["race at api PUT /end #1 until api PUT /b #1"]);
}

#[test]
fn exit_zero_claims_nothing_in_another_order() {
    let baseline = learn(&job().cause("x").succeed(), &rules());
    let raced = job().add(Event::Reordered).succeed();
    assert_eq!(checks(&judge(&raced, &baseline, &rules())), []);
}
