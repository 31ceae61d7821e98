//! The blocks that are not sessions are read by the parser that they are meant for.

use std::path::Path;

use atmostonce_scenario::Loader;

use super::{Block, blocks, files};
use crate::project::{BINARY, Project};

#[test]
fn every_scenario_and_guards_file_loads() {
    for Block { page, text } in blocks("toml") {
        let table: toml::Table = text
            .parse()
            .unwrap_or_else(|error| panic!("{}: {error}", page.display()));
        let has_any = |keys: &[&str]| keys.iter().any(|key| table.contains_key(*key));
        let loaded = if has_any(&["package", "dependencies", "dev-dependencies"]) {
            Ok(())
        } else if has_any(&["guard", "mutants", "root"]) {
            load_guards(&text)
        } else {
            load_scenario(&text)
        };
        loaded.unwrap_or_else(|error| panic!("{}: {error}", page.display()));
    }
}

/// A job is added, since a part of a scenario may have none.
fn load_scenario(text: &str) -> Result<(), String> {
    let project = Project::new();
    project
        .write("schema.sql", "")
        .write("a.toml", format!("{text}[job.added]\ncommand = 'true'"));
    Loader::new(false)
        .file(&project.path("a.toml"))
        .map(drop)
        .map_err(|error| error.to_string())
}

/// The whole file is read, but only a guard that is added to it has to apply.
fn load_guards(text: &str) -> Result<(), String> {
    let project = Project::new();
    let added =
        "[[guard]]\nname = 'added'\nfile = 'note'\nfind = 'a'\nreplace = 'b'\ntest = 'true'";
    project
        .write("mutants/guards.toml", format!("{text}{added}"))
        .write("note", "a")
        .write("mutants/note", "a");
    let ran = project.run(&["audit", "--check", "--only", "added"]);
    if ran.code == 0 { Ok(()) } else { Err(ran.text) }
}

/// What follows `atmostonce` in each line that runs it, with a number for each of a workflow's
/// expressions.
fn arguments(block: &str) -> Vec<String> {
    let of_line = |line: &str| {
        // The action's input.
        let line = &line.replace("args: run", "run: atmostonce run");
        let starts_command = |before: &str| {
            before.is_empty()
                || ["run:", ";", "&", "|"]
                    .iter()
                    .any(|end| before.ends_with(end))
        };
        let (at, name) = line
            .match_indices("atmostonce ")
            .find(|(at, _)| starts_command(line[..*at].trim()))?;
        let mut parts = line[at + name.len()..].trim_end_matches("']").split("${{");
        let first = parts.next()?.to_owned();
        parts.try_fold(first, |done, part| {
            Some(format!("{done}1{}", part.split_once("}}")?.1))
        })
    };
    block
        .replace("\\\n", "")
        .lines()
        .filter_map(of_line)
        .collect()
}

/// With no programs on the `PATH`, no `TMPDIR` and no absolute path, a command ends soon after it
/// has been parsed.
fn is_understood(arguments: &str) -> Result<(), String> {
    let project = Project::new();
    project.write("schema.sql", "");
    let relative = r#"parse() { for word; do shift; set -- "$@" "${word#/}"; done; "$0" "$@"; }"#;
    let mut shell = project.shell(&format!("{relative}; parse {arguments}"));
    shell
        .arg(BINARY)
        .env("PATH", project.path("none"))
        .env("TMPDIR", project.path("none"))
        .env("k", "1");
    let ran = project.finish(&mut shell);
    let stopped_later = [
        "cannot prepare a run",
        "there is no",
        "cannot read",
        "cannot write",
    ];
    let got_further = stopped_later.iter().any(|why| ran.text.contains(why));
    if ran.code == 0 || (ran.text.contains("ERROR") && got_further) {
        Ok(())
    } else {
        Err(ran.text)
    }
}

#[test]
fn every_command_in_a_script_or_a_workflow_is_understood() {
    for all in ["sh", "yaml"].map(blocks) {
        assert!(all.iter().any(|block| !arguments(&block.text).is_empty()));
        for Block { page, text } in all {
            for each in arguments(&text) {
                is_understood(&each)
                    .unwrap_or_else(|why| panic!("{}: atmostonce {each}\n{why}", page.display()));
            }
        }
    }
}

#[test]
fn a_mistake_in_an_example_is_noticed() {
    for arguments in [
        "run --shards 1/4",
        "run --shard 5/4",
        "run --http API_URL",
        "run --faults drop -- true",
    ] {
        assert!(is_understood(arguments).is_err(), "{arguments}");
    }
    assert!(load_scenario("[[case]]\nname = 'a'\nfault = []\n").is_err());
    assert!(load_guards("[[mutants]]\ntests = 'true'\n").is_err());
}

#[test]
fn every_rust_example_is_part_of_a_test() {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let tests = files(Path::new("harness/sim/tests"), "rs");
    for Block { page, text } in blocks("rust") {
        let is_tested = tests
            .iter()
            .any(|(_, test)| words(test).contains(&words(&text)));
        assert!(
            is_tested,
            "{}: no file in harness/sim/tests has this:\n{text}",
            page.display()
        );
    }
}
