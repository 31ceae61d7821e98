//! `audit`, on a script whose one guard is that it does not try again.

mod copy;
mod input;
mod mutants;
mod one_build;
mod selection;
mod verdict_cache;
mod verdicts;

use std::process::Command;

use serde_json::Value;

use crate::project::{Project, Ran};

const SCRIPT: &str = "set -e\necho charging\natmostonce effect charge || exit 1\n";
/// The script without its guard.
const RETRIES: &str =
    "set -e\necho charging\natmostonce effect charge || atmostonce effect charge\n";
const SCENARIO: &str =
    "faults = ['drop-request', 'drop-reply']\n[job.pay]\ncommand = 'sh pay.sh'\n";
const PLAN: &str = "drop-reply at script effect charge #1";

const NO_RETRY: &str = "
[[guard]]
name = 'no retry'
file = 'pay.sh'
find = 'exit 1'
replace = 'atmostonce effect charge'
scenarios = ['pay.toml']
";

const LOGGED: &str = "
[[guard]]
name = 'it is logged'
file = 'pay.sh'
find = 'echo charging'
replace = ''
scenarios = ['pay.toml']
";

/// The project is in `shop`, so that reports and caches are outside it.
fn shop(guards: &str) -> Project {
    let project = Project::new();
    project.write("shop/pay.sh", SCRIPT);
    project.write("shop/pay.toml", SCENARIO);
    project.write("mutants/guards.toml", format!("root = '../shop'\n{guards}"));
    std::fs::create_dir(project.path("tmp")).unwrap();
    project
}

fn command(project: &Project, more: &[&str]) -> Command {
    let mut command = project.command(&[&["audit"], more].concat());
    command.env("XDG_CACHE_HOME", project.path("cache"));
    command.env("TMPDIR", project.path("tmp"));
    command.env_remove("PYTHONDONTWRITEBYTECODE");
    command.env_remove("CARGO_TARGET_DIR");
    command
}

fn audit(project: &Project, more: &[&str]) -> Ran {
    project.finish(&mut command(project, more))
}

/// Audits with a variable that names a path in the project.
fn audit_with(project: &Project, more: &[&str], variable: &str, path: &str) -> Ran {
    project.finish(command(project, more).env(variable, project.path(path)))
}

fn guards_in(project: &Project, folder: &str) -> Vec<Value> {
    let report: Value =
        serde_json::from_str(&project.read(&format!("{folder}/audit.json"))).unwrap();
    assert_eq!(report["format"], 1);
    report["guards"].as_array().unwrap().clone()
}

fn guards(project: &Project) -> Vec<Value> {
    guards_in(project, "reports/latest")
}

/// One field of each guard of the last audit.
fn each(project: &Project, field: &str) -> Vec<String> {
    let text = |guard: &Value| guard[field].as_str().unwrap_or_default().to_owned();
    guards(project).iter().map(text).collect()
}

/// A guard that takes the script's log line out, and is judged by this test.
fn logged(test: &str) -> String {
    tested("logged", "pay.sh", ["charging", ""], test)
}

/// A guard that is judged by a test.
fn tested(name: &str, file: &str, [find, replace]: [&str; 2], test: &str) -> String {
    format!(
        "[[guard]]\nname = {name:?}\nfile = {file:?}\nfind = {find:?}\n\
         replace = {replace:?}\ntest = {test:?}\n"
    )
}
