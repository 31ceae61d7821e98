//! An audit's `junit.xml`: one suite, with a test case for each guard.

use quick_junit::NonSuccessKind::{Error, Failure};
use quick_junit::{TestCase, TestCaseStatus, TestSuite};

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
        let status = not_passed(Failure, "objection", objection, "");
        suite.add_test_case(TestCase::new(text::line(objection), status));
    }
    suite
}

fn case(guard: &Guard, invalid_fails: bool) -> TestCase {
    let verdict = guard.judgement.verdict;
    let reasons = guard.reasons().join(". ");
    let story = terminal::plain_story(guard.judgement.story.as_ref());
    let change = &guard.change;
    let details = text::block(&format!("{}\n{}\n{story}", change.place(), change.diff()));
    let status = match verdict {
        Verdict::Caught => TestCaseStatus::success(),
        _ if guard.accepted.is_some() => skipped(&reasons),
        Verdict::Survived => not_passed(Failure, "survived", &reasons, &details),
        Verdict::Invalid if !invalid_fails => skipped(&reasons),
        _ => not_passed(Error, &verdict.to_string(), &reasons, &details),
    };
    let mut case = TestCase::new(text::line(&guard.name), status);
    case.set_classname(text::line(&guard.change.file))
        .set_time(seconds(guard.duration_s));
    case
}
