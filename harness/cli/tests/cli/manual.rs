//! The manual's sessions are run, and print what it says they do.

use std::path::Path;
use std::process::Command;

use crate::project::*;

/// Whether `text` is `pattern` with something in place of each `...`.
fn fits(pattern: &str, mut text: &str) -> bool {
    pattern.split("...").map(str::trim).all(|part| text.split_once(part).map(|(_, rest)| text = rest).is_some())
}

/// Runs each `$ command` of a page's `console` blocks, in one folder.
fn follow(page: &str) {
    let (project, page) = (Project::new(), std::fs::read_to_string(fixture(&format!("../{page}"))).unwrap());
    let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let blocks = page.split("```console").skip(1).map(|rest| rest.split("```").next().unwrap());
    let steps: Vec<&str> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(!steps.is_empty());
    for step in steps {
        let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
        let ran =
            project.finish(Command::new("sh").args(["-c", command]).current_dir(project.path("")).env("PATH", &path));
        assert!(fits(expected, &ran.text), "$ {command}\n{}", ran.text);
        ran.exits(i32::from(ran.text.contains("FAIL")));
    }
}

#[test]
fn getting_started_works_as_written() {
    follow("docs/getting-started.md");
}

#[test]
fn reproducing_a_failure_works_as_written() {
    follow("docs/reproducing.md");
}

#[test]
fn sharding_works_as_written() {
    follow("docs/ci.md");
}
