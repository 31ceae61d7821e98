//! `junit.xml`, as an XML parser reads it, and the summary for GitHub.

use std::process::Command;

use super::{MARKUP, marked_up};
use crate::project::Project;

/// Fails unless the file is well formed.
fn xpath(project: &Project, expression: &str) -> String {
    let mut xmllint = Command::new("xmllint");
    let output = xmllint.args(["--xpath", expression]).arg(project.path("reports/latest/junit.xml")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

/// The totals that the file states, and then those of its elements.
fn totals(project: &Project) -> String {
    let stated = "/testsuites/@tests, ' ', /testsuites/testsuite/@failures, ' ', /testsuites/@errors";
    let cases = "/testsuites/testsuite/testcase[@name and @classname]";
    let found = format!("count({cases}), ' ', count({cases}/failure), ' ', count({cases}/error)");
    xpath(project, &format!("concat({stated}, ' = ', {found})"))
}

#[test]
fn junit_has_a_case_for_each_trial_and_keeps_markup_as_text() {
    let project = marked_up();
    project.run(&["run", "pay.toml"]).exits(1);
    assert_eq!(totals(&project), "5 1 0 = 5 1 0");
    assert_eq!(xpath(&project, "string(//testsuite/@name)"), MARKUP);
    assert_eq!(
        xpath(&project, "string(//testcase[failure/@type='at-most-once']/@name)"),
        "drop-reply at api POST /<i> #1"
    );
    assert!(xpath(&project, "string(//failure)").contains(&format!("| {MARKUP}")));

    project.write("pay.sh", "exit 1").run(&["run", "pay.toml"]).exits(2);
    assert_eq!(totals(&project), "1 0 1 = 1 0 1");
}

#[test]
fn junit_has_a_case_for_each_guard() {
    let project = marked_up();
    project.run(&["audit", "guards.toml"]).exits(1);
    assert_eq!(totals(&project), "2 1 0 = 2 1 0");
    assert_eq!(xpath(&project, "string(//testcase[failure/@type='survived']/@name)"), format!("missed {MARKUP}"));
}

#[test]
fn the_step_summary_is_added_to_and_has_markup_only_in_code_spans() {
    let project = marked_up();
    project.write("summary.md", "earlier");
    for args in [["run", "pay.toml"], ["audit", "guards.toml"]] {
        project.finish(project.command(&args).env("GITHUB_STEP_SUMMARY", project.path("summary.md"))).exits(1);
    }
    let summary = project.read("summary.md");
    assert!(summary.starts_with("earlier\n### atmostonce: 0 of 1 scenario held\n"), "{summary}");
    assert!(summary.contains("  - at-most-once with `drop-reply at api POST /<i> #1`: "), "{summary}");
    assert!(summary.contains(&format!("- **survived**: `` missed {MARKUP} `` at `note:1`")), "{summary}");
    assert!(summary.split("``").step_by(2).all(|outside| !outside.contains("<img")), "{summary}");

    let mut unwritable = project.command(&["run", "pay.toml"]);
    project
        .finish(unwritable.env("GITHUB_STEP_SUMMARY", project.path("no/such")))
        .exits(1)
        .says("cannot write to GITHUB");
}
