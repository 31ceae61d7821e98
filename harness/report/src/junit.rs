//! `junit.xml`: a suite for each scenario, and a test case for each trial.

use std::io::{self, Write};
use std::time::Duration;

use atmostonce_model::{Outcome, Trial, TrialVerdict, Violation};
use quick_junit::NonSuccessKind::{self, Error, Failure};
use quick_junit::{Report, TestCase, TestCaseStatus, TestSuite};

use crate::record::unaccepted;
use crate::stored::GENERATOR;
use crate::{summary, terminal, text};

/// Writes what both Jenkins' xUnit schema and Surefire's allow.
pub(crate) fn write(
    out: &mut dyn Write,
    suites: impl IntoIterator<Item = TestSuite>,
) -> io::Result<()> {
    let mut report = Report::new(GENERATOR);
    report.add_test_suites(suites);
    // quick-junit always counts the skipped on the root element too, where xUnit refuses the
    // attribute.
    let xml = report.to_string().map_err(io::Error::other)?;
    let skipped = format!(" skipped=\"{}\"", report.skipped);
    out.write_all(xml.replacen(&skipped, "", 1).as_bytes())
}

pub(crate) fn suite(outcome: &Outcome) -> TestSuite {
    let name = text::line(&outcome.name);
    let findings = outcome.findings();
    let news = unaccepted(&findings);
    let of_trial = |trial: &Trial| case(trial, news.get(&trial.plan).copied());
    let mut cases = Vec::from_iter(outcome.trials.iter().map(of_trial));

    // Whatever fails the run must fail here too, or a CI page would show green.
    if let Some(problem) = &outcome.problem {
        let story = terminal::plain_story(problem.story.as_ref());
        let status = not_passed(Error, "scenario", &problem.message, &story);
        cases.push(TestCase::new("scenario", status));
    }
    for accept in outcome.stale_accepts() {
        let name = text::line(&format!("accept {}", summary::accept(accept)));
        let why = "no finding needs this accept any more";
        cases.push(TestCase::new(name, not_passed(Failure, "accept", why, "")));
    }
    if let Some(why) = summary::stop(outcome) {
        let status = not_passed(Error, "incomplete", &why, "");
        cases.push(TestCase::new("the run is complete", status));
    }

    let mut suite = TestSuite::new(name.as_str());
    suite.set_time(seconds(outcome.seconds));
    for mut case in cases {
        case.set_classname(name.as_str());
        // Surefire requires a time of every case.
        case.time.get_or_insert_default();
        suite.add_test_case(case);
    }
    suite
}

fn case(trial: &Trial, unaccepted: Option<&Violation>) -> TestCase {
    let story = terminal::plain_story(trial.story.as_deref());
    let status = if let Some(Violation { check, message, .. }) = unaccepted {
        not_passed(Failure, &check.to_string(), message, &story)
    } else if let Some((name, why)) = trial.mismatches.first() {
        not_passed(Failure, "case", &format!("{name}: {why}"), &story)
    } else if let Some(why) = trial.error.as_ref().or(trial.doubt.as_ref()) {
        not_passed(Error, "error", why, &story)
    } else if let Some(accepted) = trial.violations.first() {
        skipped(&format!("accepted: {}", accepted.message))
    } else if trial.verdict == TrialVerdict::Unreached {
        skipped("the fault never fired")
    } else if trial.verdict == TrialVerdict::Untried {
        skipped("the stall ended before any timeout of the caller's")
    } else {
        TestCaseStatus::success()
    };
    let name = match trial.plan.depth() {
        0 => "baseline".to_owned(),
        _ => text::line(&trial.plan.to_string()),
    };
    let mut case = TestCase::new(name, status);
    case.set_time(seconds(trial.seconds));
    case
}

pub(crate) fn not_passed(
    kind: NonSuccessKind,
    what: &str,
    message: &str,
    details: &str,
) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    // quick-junit drops tabs, which would join the words on either side.
    status
        .set_type(what)
        .set_message(text::line(message))
        .set_description(details.replace('\t', "    "));
    status
}

pub(crate) fn skipped(why: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_message(text::line(why));
    status
}

pub(crate) fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}
