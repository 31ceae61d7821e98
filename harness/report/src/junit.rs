//! `junit.xml`: a suite for each scenario, and a test case for each trial.

use std::collections::HashSet;
use std::time::Duration;

use atmostonce_model::{Outcome, Plan, Trial, TrialVerdict};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::stored::GENERATOR;
use crate::{summary, terminal, text};

pub(crate) fn report<'a>(outcomes: impl Iterator<Item = &'a Outcome>) -> Report {
    let mut report = Report::new(GENERATOR);
    report.add_test_suites(outcomes.map(suite));
    report
}

fn suite(outcome: &Outcome) -> TestSuite {
    let name = text::line(&outcome.name);
    let findings = outcome.findings();
    let unaccepted: HashSet<&Plan> =
        findings.iter().filter(|each| each.accepted.is_none()).flat_map(|each| each.plans()).collect();
    let mut cases: Vec<TestCase> =
        outcome.trials.iter().map(|each| case(each, unaccepted.contains(&each.plan))).collect();

    // Whatever fails the run must fail here too, or a CI page would show green.
    if let Some(problem) = &outcome.problem {
        let story = problem.story.as_ref().map(terminal::plain_story).unwrap_or_default();
        cases.push(TestCase::new("scenario", not_passed(NonSuccessKind::Error, "scenario", &problem.message, &story)));
    }
    for accept in outcome.stale_accepts() {
        let status = not_passed(NonSuccessKind::Failure, "accept", "no finding needs this accept any more", "");
        cases.push(TestCase::new(text::line(&format!("accept {}", summary::accept(accept))), status));
    }
    if let Some(why) = summary::stop(outcome) {
        cases.push(TestCase::new("the run is complete", not_passed(NonSuccessKind::Error, "incomplete", &why, "")));
    }

    let mut suite = TestSuite::new(name.as_str());
    suite.set_time(seconds(outcome.seconds));
    for mut case in cases {
        case.set_classname(name.as_str());
        suite.add_test_case(case);
    }
    suite
}

fn case(trial: &Trial, unaccepted: bool) -> TestCase {
    let story = trial.story.as_deref().map(terminal::plain_story).unwrap_or_default();
    let skipped = |why: &str| {
        let mut status = TestCaseStatus::skipped();
        status.set_message(text::line(why));
        status
    };
    let status =
        match (trial.violations.first(), trial.mismatches.first(), trial.error.as_ref().or(trial.doubt.as_ref())) {
            (Some(violation), ..) if unaccepted => {
                not_passed(NonSuccessKind::Failure, &violation.check.to_string(), &violation.message, &story)
            }
            (_, Some((name, why)), _) => not_passed(NonSuccessKind::Failure, "case", &format!("{name}: {why}"), &story),
            (_, _, Some(why)) => not_passed(NonSuccessKind::Error, "error", why, &story),
            (Some(violation), ..) => skipped(&format!("accepted: {}", violation.message)),
            _ if trial.verdict == TrialVerdict::Unreached => skipped("the fault never fired"),
            _ => TestCaseStatus::success(),
        };
    let name = if trial.plan.depth() == 0 { "baseline".to_owned() } else { text::line(&trial.plan.to_string()) };
    let mut case = TestCase::new(name, status);
    case.set_time(seconds(trial.seconds));
    case
}

pub(crate) fn not_passed(kind: NonSuccessKind, what: &str, message: &str, details: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status.set_type(what).set_message(text::line(message)).set_description(details);
    status
}

pub(crate) fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}
