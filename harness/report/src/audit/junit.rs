//! An audit's `junit.xml`: one suite, with a test case for each guard.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::guard::{Guard, Verdict};
use super::report::Audit;
use crate::junit::{not_passed, seconds, skipped};
use crate::{terminal, text};

pub(super) fn suite(audit: &Audit) -> TestSuite {
    let mut suite = TestSuite::new("audit");
    suite.set_time(seconds(audit.duration_s));
    let invalid_fails = audit.fails_for_invalid();
    suite.add_test_cases(audit.guards.iter().map(|guard| case(guard, invalid_fails)));
    for objection in &audit.objections {
        let status = not_passed(NonSuccessKind::Failure, "objection", objection, "");
        suite.add_test_case(TestCase::new(text::line(objection), status));
    }
    suite
}

fn case(guard: &Guard, invalid_fails: bool) -> TestCase {
    let verdict = guard.judgement.verdict;
    let reasons = guard.reasons().join(". ");
    let story = guard
        .judgement
        .story
        .as_ref()
        .map(terminal::plain_story)
        .unwrap_or_default();
    let details = text::block(&format!(
        "{}\n{}\n{story}",
        guard.change.place(),
        guard.change.diff()
    ));
    let status = match verdict {
        Verdict::Caught => TestCaseStatus::success(),
        _ if guard.accepted.is_some() => skipped(&reasons),
        Verdict::Survived => not_passed(NonSuccessKind::Failure, "survived", &reasons, &details),
        Verdict::Invalid if !invalid_fails => skipped(&reasons),
        _ => not_passed(
            NonSuccessKind::Error,
            &verdict.to_string(),
            &reasons,
            &details,
        ),
    };
    let mut case = TestCase::new(text::line(&guard.name), status);
    case.set_classname(text::line(&guard.change.file))
        .set_time(seconds(guard.duration_s));
    case
}
