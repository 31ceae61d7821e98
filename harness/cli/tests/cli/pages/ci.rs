//! `junit.xml`, as a validating XML parser reads it, and the summary for GitHub.

use std::process::Command;

use super::{MARKUP, marked_up};
use crate::project::{Project, fixture};

/// Fails unless the file is valid.
fn xpath(project: &Project, expression: &str) -> String {
    let xmllint = |options: &[&str]| {
        let output = Command::new("xmllint")
            .args(options)
            .arg(project.path("reports/latest/junit.xml"))
            .output();
        let output = output.unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout)
            .unwrap()
            .trim_end()
            .to_owned()
    };
    xmllint(&["--noout", "--schema", &fixture("junit.xsd")]);
    xmllint(&["--xpath", expression])
}

/// The totals that the file states, and then those of its elements.
fn totals(project: &Project) -> String {
    let stated =
        "/testsuites/@tests, ' ', /testsuites/testsuite/@failures, ' ', /testsuites/@errors";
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
        xpath(
            &project,
            "string(//testcase[failure/@type='at-most-once']/@name)"
        ),
        "drop-reply at api POST /<i> #1"
    );
    assert!(xpath(&project, "string(//failure)").contains(&format!("| {MARKUP}")));
}

#[test]
fn junit_is_valid_and_agrees_with_the_exit_code_whatever_the_verdict() {
    let project = marked_up();
    let run = |options: &[&str], code| {
        project
            .run(&[&["run", "pay.toml"], options].concat())
            .exits(code);
        totals(&project)
    };
    assert_eq!(run(&["--faults", "drop-request"], 0), "3 0 0 = 3 0 0");
    assert_eq!(
        run(&["--fault", "crash at script point start #2"], 3),
        "2 0 1 = 2 0 1"
    );
    assert_eq!(run(&["--budget", "1ns"], 3), "2 0 2 = 2 0 2");

    let accept = |check| format!("[[accept]]\ncheck = '{check}'\nreason = '{MARKUP}'\n");
    project.write(
        "pay.toml",
        project.read("pay.toml") + &accept("at-most-once") + &accept("intact"),
    );
    assert_eq!(run(&[], 1), "6 1 0 = 6 1 0");
    assert_eq!(
        xpath(
            &project,
            "concat(//testsuite/@skipped, count(//skipped), //failure/@type)"
        ),
        "11accept"
    );

    project.write("pay.sh", r"printf 'a\tb\000\357\277\277'; exit 1");
    assert_eq!(run(&[], 2), "1 0 1 = 1 0 1");
    assert!(xpath(&project, "string(//error)").contains(r"| a    b\u{0}\u{ffff}"));
}

#[test]
fn junit_names_the_check_that_fails_a_trial_and_not_one_that_is_accepted() {
    let scenario = "faults = ['drop-reply']\n\
                    [job.a]\ncommand = 'atmostonce effect a || { atmostonce effect a; touch $TRIAL_DIR/again; }'\n\
                    [checks]\ncommand = 'test ! -e $TRIAL_DIR/again'\n\
                    [[accept]]\ncheck = 'at-most-once'\nreason = 'refunded'";
    let project = Project::new();
    project
        .write("pay.toml", scenario)
        .run(&["run", "pay.toml"])
        .exits(1);
    assert_eq!(xpath(&project, "string(//failure/@type)"), "custom");
}

#[test]
fn junit_has_a_case_for_each_guard() {
    let project = marked_up();
    project.run(&["audit", "guards.toml"]).exits(1);
    assert_eq!(totals(&project), "2 1 0 = 2 1 0");
    assert_eq!(
        xpath(
            &project,
            "string(//testcase[failure/@type='survived']/@name)"
        ),
        format!("missed {MARKUP}")
    );

    project
        .write("note", "changed since")
        .run(&["audit", "guards.toml"])
        .exits(2);
    assert_eq!(totals(&project), "2 0 2 = 2 0 2");
}

#[test]
fn the_step_summary_is_added_to_and_has_markup_only_in_code_spans() {
    let project = marked_up();
    project.write("summary.md", "earlier");
    for args in [["run", "pay.toml"], ["audit", "guards.toml"]] {
        project
            .finish(
                project
                    .command(&args)
                    .env("GITHUB_STEP_SUMMARY", project.path("summary.md")),
            )
            .exits(1);
    }
    let summary = project.read("summary.md");
    assert!(
        summary.starts_with("earlier\n### atmostonce: 0 of 1 scenario held\n"),
        "{summary}"
    );
    assert!(
        summary.contains("  - at-most-once with `drop-reply at api POST /<i> #1`: "),
        "{summary}"
    );
    assert!(
        summary.contains(&format!(
            "- **survived**: `` missed {MARKUP} `` at `note:1`"
        )),
        "{summary}"
    );
    assert!(
        summary
            .split("``")
            .step_by(2)
            .all(|outside| !outside.contains("<img")),
        "{summary}"
    );

    let mut unwritable = project.command(&["run", "pay.toml"]);
    project
        .finish(unwritable.env("GITHUB_STEP_SUMMARY", project.path("no/such")))
        .exits(1)
        .says("cannot write to GITHUB");
}
