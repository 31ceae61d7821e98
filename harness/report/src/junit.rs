//! `junit.xml`: a suite for each scenario, and a test case for each trial.

use std::io::{self, Write};
use std::time::Duration;

use atmostonce_model::{Outcome, Trial, TrialVerdict, Violation};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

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
    out.write_all(
        xml.replacen(&format!(" skipped=\"{}\"", report.skipped), "", 1)
            .as_bytes(),
    )
}

pub(crate) fn suite(outcome: &Outcome) -> TestSuite {
    let name = text::line(&outcome.name);
    let findings = outcome.findings();
    let news = unaccepted(&findings);
    let mut cases: Vec<TestCase> = outcome
        .trials
        .iter()
        .map(|each| case(each, news.get(&each.plan).copied()))
        .collect();

    // Whatever fails the run must fail here too, or a CI page would show green.
    if let Some(problem) = &outcome.problem {
        let story = problem
            .story
            .as_ref()
            .map(terminal::plain_story)
            .unwrap_or_default();
        cases.push(TestCase::new(
            "scenario",
            not_passed(NonSuccessKind::Error, "scenario", &problem.message, &story),
        ));
    }
    for accept in outcome.stale_accepts() {
        let status = not_passed(
            NonSuccessKind::Failure,
            "accept",
            "no finding needs this accept any more",
            "",
        );
        cases.push(TestCase::new(
            text::line(&format!("accept {}", summary::accept(accept))),
            status,
        ));
    }
    if let Some(why) = summary::stop(outcome) {
        cases.push(TestCase::new(
            "the run is complete",
            not_passed(NonSuccessKind::Error, "incomplete", &why, ""),
        ));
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
    let story = trial
        .story
        .as_deref()
        .map(terminal::plain_story)
        .unwrap_or_default();
    let unjudged = trial.error.as_ref().or(trial.doubt.as_ref());
    let status = match (
        unaccepted,
        trial.mismatches.first(),
        unjudged,
        trial.violations.first(),
    ) {
        (Some(violation), ..) => not_passed(
            NonSuccessKind::Failure,
            &violation.check.to_string(),
            &violation.message,
            &story,
        ),
        (_, Some((name, why)), ..) => not_passed(
            NonSuccessKind::Failure,
            "case",
            &format!("{name}: {why}"),
            &story,
        ),
        (_, _, Some(why), _) => not_passed(NonSuccessKind::Error, "error", why, &story),
        (.., Some(accepted)) => skipped(&format!("accepted: {}", accepted.message)),
        _ if trial.verdict == TrialVerdict::Unreached => skipped("the fault never fired"),
        _ => TestCaseStatus::success(),
    };
    let name = if trial.plan.depth() == 0 {
        "baseline".to_owned()
    } else {
        text::line(&trial.plan.to_string())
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
