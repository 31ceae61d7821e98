//! Mutants that share one build, and samples of them.

use super::*;

const MUTANTS: &[&str] = &["--cargo-mutants"];

/// Has mutants that are caught, survive, do not build or are never called, in a function and
/// outside one. Its lines end as on Windows, after a byte order mark.
const LIBRARY: &str = r#"pub const MOST: u32 = 4 - 1;
pub struct Order;
pub fn order() -> Order { Order }
pub fn is_due(tries: u32) -> bool { let _ = "é"; tries < MOST }
pub fn waits() -> impl Iterator<Item = u32> { [5].into_iter() }
pub fn unused() { println!("unused") }
"#;

const TESTS: &str = r#"
fn log(name: &str) {
    use std::io::Write;
    assert_eq!(std::env::var("CARGO_PKG_NAME").unwrap(), "pay");
    let log = std::fs::File::options().append(true).open(std::env::var("LOG").unwrap());
    write!(log.unwrap(), "{name} ").unwrap();
}
#[test] fn due() { log("due"); assert!(pay::is_due(2) && !pay::is_due(4)); pay::order(); }
#[test] fn waits() { assert_eq!(Vec::from_iter(pay::waits()), [5]); }
"#;

fn library(table: &str) -> Project {
    let tests = "cargo_tests.commands = ['cargo test --test all']";
    let project = shop(&format!("[[mutants]]\n{tests}\n{table}\n"));
    let manifest = "[package]\nname = 'pay'\nedition = '2021'\n[workspace]\n";
    project.write("shop/Cargo.toml", manifest);
    let library = format!("\u{feff}{}", LIBRARY.replace('\n', "\r\n"));
    project.write("shop/src/lib.rs", library);
    project.write("shop/tests/all.rs", TESTS).write("log", "");
    project
}

fn verdicts(project: &Project) -> Vec<(String, String)> {
    let names = each(project, "name").into_iter();
    names.zip(each(project, "verdict")).collect()
}

#[test]
fn one_build_gives_the_verdicts_that_a_build_for_each_mutant_gives() {
    let [apart, together] = ["", "cargo_tests.one_build = true"].map(library);
    audit_with(&apart, MUTANTS, "LOG", "log").exits(1);
    let ran = audit_with(&together, MUTANTS, "LOG", "log");
    ran.exits(1).says("No test calls its function");
    assert_eq!(verdicts(&together), verdicts(&apart));
    for (change, verdict) in [
        ("replace - with +", "caught"),
        ("replace order", "invalid"),
        ("replace < with >", "caught"),
        ("replace < with <=", "survived"),
        ("empty()", "caught"),
        ("replace unused", "survived"),
    ] {
        let is_it = |(name, given): &(String, String)| name.contains(change) && given == verdict;
        assert!(verdicts(&together).iter().any(is_it), "{change}");
    }
}

#[test]
fn a_test_that_does_not_call_a_mutants_function_is_not_run_for_it() {
    let project = library("cargo_tests.one_build = true\nargs = ['--re', 'unused']");
    audit_with(&project, MUTANTS, "LOG", "log").exits(1);
    assert_eq!(project.read("log"), "due ");
}

#[test]
fn code_that_does_not_build_unchanged_is_an_error_and_no_mutant_is_blamed() {
    let project = library("cargo_tests.one_build = true");
    project.write("shop/src/lib.rs", "pub fn f(a: u8) -> u8 { a + nonsense }");
    let ran = audit(&project, MUTANTS);
    ran.exits(2).says("cannot find value `nonsense`");
}

#[test]
fn a_sample_is_all_that_is_tried_and_the_report_says_how_many_others_there_are() {
    let project = library("sample = 2\nargs = ['--re', 'is_due']");
    let others = "Not in the sample, and not tried: 3 other mutants";
    audit_with(&project, MUTANTS, "LOG", "log").says(others);
    assert_eq!(guards(&project).len(), 2);
    assert!(project.read("reports/latest/audit.md").contains(others));
}
