//! Which plans a user chooses, and which are run first.

use atmostonce_model::FaultKind::*;
use atmostonce_model::*;

use crate::links::*;
use crate::toy::*;

/// A worker with much to do on its queue, before and after it charges and marks an order.
fn worker(plan: &Plan) -> Trace {
    let mut tape = job_under(plan);
    tape.named().on(&REDIS).link = "queue";
    tape.call("GET hello").call("HSET a").call("HSET b");
    tape.on(&HTTP).link = "api";
    tape.cause("charge").on(&SQL).link = "db";
    tape.call("GET order").call("UPDATE orders");
    tape.on(&REDIS).link = "queue";
    tape.call("HSET c").call("HSET d").succeed()
}

fn globs(texts: &[&str]) -> Vec<PointGlob> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

fn choosing(only: &[&str], skip: &[&str]) -> Settings {
    settings(1, &[Crash]).with(|it| {
        it.selection.only = globs(only);
        it.selection.skip = globs(skip);
    })
}

#[test]
fn a_search_starts_at_the_effect_and_the_write_after_it_and_ends_with_the_reads() {
    let mut order = Vec::new();
    let program = |plan: &Plan| {
        order.extend(plan.texts());
        worker(plan)
    };
    let outcome = run(program, &settings(1, &[DropRequest, DropReply, Crash]));
    // The toy world runs the last plan first.
    order.reverse();
    assert_eq!(
        order[..4],
        [
            "drop-reply at job:api POST /charge #1",
            "drop-request at job:db UPDATE orders #1",
            "drop-reply at job:db UPDATE orders #1",
            "crash at job:db UPDATE orders #1",
        ]
    );
    assert!(order[18..].iter().all(|plan| plan.contains(" GET ")));
    assert_eq!(texts(&outcome)[0], "drop-request at job:queue GET hello #1");
}

#[test]
fn a_glob_matches_a_name_or_its_first_words_with_or_without_the_process() {
    for (glob, points) in [
        ("queue *", 5),
        ("job:queue", 5),
        ("QUEUE hset", 4),
        ("* GET *", 2),
        ("job:db UPDATE orders #1", 1),
    ] {
        let only = run(worker, &choosing(&[glob], &[]));
        assert_eq!(texts(&only).len(), points, "{glob}");
        assert_eq!(only.omitted(), [(Omission::Unchosen, 8 - points)].into());
        let skip = run(worker, &choosing(&[], &[glob]));
        assert_eq!(texts(&skip).len(), 8 - points, "{glob}");
    }
}

#[test]
fn a_glob_that_matches_nothing_or_a_choice_that_leaves_nothing_is_an_error() {
    let problem = |settings| run(worker, &settings).problem.unwrap().message;
    assert!(
        problem(choosing(&["db", "dv"], &[])).starts_with("`only` has \"dv\", which matches no")
    );
    assert!(problem(choosing(&[], &["que"])).starts_with("`skip` has \"que\""));
    assert!(problem(choosing(&["db"], &["db *"])).ends_with("leave no fault to try"));
}

#[test]
fn in_a_deeper_search_a_glob_may_match_a_point_that_only_a_fault_brings_about() {
    let verdict = |glob| {
        let mut settings = settings(2, &[DropRequest]);
        settings.selection.skip = globs(&[glob]);
        run(blind_retry, &settings).verdict()
    };
    assert_eq!(verdict("api POST /charge #2"), Verdict::Holds);
    assert_eq!(verdict("api POST /refund"), Verdict::Error);
}

#[test]
fn a_chosen_point_in_the_middle_of_a_repetition_is_tried() {
    let program = |plan: &Plan| job_under(plan).cause("x").repeat(9, "GET /x").succeed();
    let outcome = run(program, &choosing(&["api GET /x #5"], &[]));
    assert_eq!(texts(&outcome), ["crash at api GET /x #5"]);
}

#[test]
fn a_links_own_kinds_take_the_place_of_the_scenarios() {
    let mut settings = settings(1, &[Crash]);
    let kinds = [("queue".into(), vec![]), ("db".into(), vec![Abort])];
    settings.selection.link_kinds = kinds.into();
    let outcome = run(worker, &settings);
    assert_eq!(
        texts(&outcome),
        [
            "crash at job:api POST /charge #1",
            "abort at job:db GET order #1",
            "abort at job:db UPDATE orders #1"
        ]
    );
    assert_eq!(outcome.omitted(), [(Omission::NotOnLink, 7)].into());
}

#[test]
fn a_glob_that_matched_nothing_is_no_error_in_a_part_of_a_search_or_beside_a_finding() {
    let problem = |change: fn(&mut Settings)| {
        let mut settings = settings(2, &[DropRequest]).with(change);
        settings.selection.skip = globs(&["api POST /refund"]);
        run(blind_retry, &settings).problem
    };
    assert_eq!(problem(|it| it.shard = "1/2".parse().ok()), None);
    assert_eq!(problem(|it| it.kinds = vec![DropReply]), None);
    assert_eq!(
        problem(|it| it.search = Search::Random { plans: 2, seed: 0 }),
        None
    );
}

#[test]
fn polls_past_the_first_that_is_not_planned_are_not_counted_as_left_out() {
    let mut settings = settings(1, &[Crash]);
    settings.selection.link_kinds = [("api".into(), vec![DropIdle])].into();
    let outcome = run(|plan| beside_a_service(9, plan), &settings);
    assert_eq!(outcome.omitted(), [(Omission::NotOnLink, 5)].into());
}
