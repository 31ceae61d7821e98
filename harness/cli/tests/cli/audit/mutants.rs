//! Rust projects, and the real cargo-mutants.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::project::fixture;

const MUTANTS: &[&str] = &["--cargo-mutants"];
const ONLY_MAY_RETRY: &[&str] = &["--cargo-mutants", "--only", "may_retry"];
const NO_GREETING: [&str; 2] = ["\"charging\"", "\"\""];

fn crate_with(guards: &str) -> Project {
    let project = shop(guards);
    for file in ["Cargo.toml", "src/main.rs", "pay.toml"] {
        let contents = std::fs::read(fixture(&format!("audit/{file}"))).unwrap();
        project.write(&format!("shop/{file}"), contents);
    }
    project
}

#[test]
fn cargo_mutants_outcomes_become_the_same_report() {
    let args = "args = ['--re', 'may_retry|greet|order']";
    let table = format!("[[mutants]]\n{args}\nscenarios = ['pay.toml']\n");
    let project = crate_with(&format!("verdict_cache = 'verdicts'\n{table}"));
    let ran = audit(&project, MUTANTS);
    ran.exits(1).says("of the viable were caught");
    let guards = guards(&project);
    let names = each(&project, "name");
    let named = |text| &guards[names.iter().position(|name| name.contains(text)).unwrap()];
    let caught = named("may_retry -> bool with true");
    assert_eq!(caught["verdict"], "caught");
    assert_eq!(caught["check"], "at-most-once");
    assert_eq!(caught["faults"][0], PLAN);
    assert_eq!(caught["change"]["find"], "never_sent");
    assert_eq!(caught["change"]["replace"], "true");
    assert_eq!(named("replace greet")["verdict"], "survived");
    assert_eq!(named("replace order")["verdict"], "invalid");
    let cached = project.read("shop/verdicts/mutants.json");
    assert!(cached.contains("\"caught\"") && !cached.contains("\"invalid\""));
    assert!(!project.path("shop/mutants.out").exists() && !project.path("shop/target").exists());
}

#[test]
fn a_mutant_that_hangs_is_a_timeout() {
    let project = crate_with(
        "[[mutants]]\nargs = ['--re', 'ready -> bool with false']\n\
         test = 'cargo test'\ntimeout = '10s'\n",
    );
    audit(&project, MUTANTS).exits(3);
    assert_eq!(each(&project, "verdict"), ["timeout"]);
}

#[test]
fn a_cargo_test_that_does_not_compile_catches_nothing() {
    let guard = |name, new| tested(name, "src/main.rs", ["    never_sent\n", new], "cargo test");
    let project = crate_with(&(guard("broken", "    nonsense\n") + &guard("wrong", "    true\n")));
    audit(&project, &[])
        .exits(2)
        .says("it does not build")
        .says("a_lost_reply_is_not_retried failed");
    assert_eq!(each(&project, "verdict"), ["invalid", "caught"]);
}

#[test]
fn a_missing_or_old_cargo_mutants_is_named_with_the_way_to_get_it() {
    let project = crate_with("");
    let refused = |why| {
        _ = audit_with(&project, MUTANTS, "PATH", "bin")
            .exits(2)
            .says(why)
    };
    refused("cargo install --locked cargo-mutants");
    let old = "bin/cargo-mutants";
    project.write(old, "#!/bin/sh\necho cargo-mutants 24.11.2\n");
    std::fs::set_permissions(project.path(old), PermissionsExt::from_mode(0o755)).unwrap();
    refused("26.1 or later");
}

#[test]
fn the_projects_own_target_folder_saves_building_dependencies_and_is_not_touched() {
    let test = "cargo test --test program 2>&1 | tee -a \"$LOG\" | grep -q 'result: ok'";
    let project = crate_with(&tested("greets", "src/main.rs", NO_GREETING, test));
    // The path of the program is compiled into this test, and must be that of the copy's.
    let reads_program = r#"#[test] fn greets() {
        let output = std::process::Command::new(env!("CARGO_BIN_EXE_pay")).output();
        assert!(output.unwrap().stdout.starts_with(b"charging"));
    }"#;
    project.write("shop/tests/program.rs", reads_program);
    project.write("dependency/src/lib.rs", "");
    let manifest = "[package]\nname = 'dependency'\nedition = '2021'\n";
    project.write("dependency/Cargo.toml", manifest);
    let path = project.path("dependency");
    let dependency = format!("[dependencies]\ndependency.path = '{}'\n", path.display());
    let manifest = project.read("shop/Cargo.toml") + &dependency;
    project.write("shop/Cargo.toml", manifest);
    let mut cargo = Command::new("cargo");
    cargo.args("test --no-run --test program --target-dir target".split(' '));
    cargo.current_dir(project.path("shop"));
    assert!(cargo.output().unwrap().status.success());
    let program = || std::fs::read(project.path("shop/target/debug/pay")).unwrap();
    let before = program();

    // The second audit starts from output that has the change in it.
    for _ in 0..2 {
        audit_with(&project, &[], "LOG", "log").exits(0);
    }
    let log = project.read("log");
    assert!(log.contains("Compiling pay"), "{log}");
    assert!(!log.contains("Compiling dependency"), "{log}");
    assert!(program() == before);
}

#[test]
fn only_the_chosen_mutants_are_tried_whatever_their_order() {
    let project = crate_with(
        "[[mutants]]\nargs = ['--re', 'may_retry|greet', '--shuffle', '--iterate']\nbuild = ''\n\
         test = 'grep changed src/main.rs >>\"$LOG\"; \
         ! grep -q \"true /. ~ changed\" src/main.rs'\n",
    );
    audit_with(&project, ONLY_MAY_RETRY, "LOG", "log").exits(1);
    assert_eq!(each(&project, "verdict"), ["caught", "survived"]);
    // The catch is run twice.
    assert_eq!(project.read("log").matches("by cargo-mutants").count(), 3);
}

#[test]
fn the_test_that_caught_the_last_mutant_runs_first_although_it_is_slower() {
    let guard = |name, test: &str| {
        let test = format!("echo {name} >>\"$LOG\"; {test}");
        tested(name, "src/main.rs", NO_GREETING, &test)
    };
    let guards = guard("slow", "sleep 1; ! grep -q changed src/main.rs") + &guard("blind", "true");
    let project = crate_with(&format!("build = 'true'\n{guards}"));
    audit_with(&project, ONLY_MAY_RETRY, "LOG", "log").exits(0);
    let log = project.read("log");
    assert!(log.ends_with(&"slow\n".repeat(4)), "{log}");
}

#[test]
fn the_features_and_the_profile_that_cargo_mutants_is_given_reach_the_build_whatever_its_jobs() {
    let project = crate_with(
        "[[mutants]]\nargs = ['--re', 'may_retry.*true', '--features', 'retry']\n\
         scenarios = ['pay.toml']\n",
    );
    let manifest = project.read("shop/Cargo.toml")
        + "[features]\nretry = []\n[profile.quick]\ninherits = 'dev'\ndebug-assertions = false\n";
    let only_then =
        "cfg!(all(feature = \"retry\", not(debug_assertions))) && may_retry(false) && send";
    project.write("shop/Cargo.toml", manifest);
    project.write("shop/.cargo/mutants.toml", "profile = 'quick'");
    let main = project.read("shop/src/main.rs");
    let main = main.replace("may_retry(false) && send", only_then);
    project.write("shop/src/main.rs", main);
    let ran = project.finish(command(&project, MUTANTS).env("CARGO_MUTANTS_JOBS", "4"));
    ran.exits(0);
    assert_eq!(each(&project, "check"), ["at-most-once"]);
}

#[test]
fn arguments_that_an_audit_cannot_follow_are_refused_and_the_project_is_not_mutated() {
    let table =
        |args: &str| format!("root = '../shop'\n[[mutants]]\nargs = [{args}]\ntest = 'true'\n");
    let project = crate_with("");
    let outside = format!("'--dir', '{}'", project.path("shop").display());
    for (args, why) in [
        ("'-j4'", "take -j out"),
        ("'--shard', '0/2'", "to the audit"),
        (&outside, "outside the copy"),
    ] {
        project.write("mutants/guards.toml", table(args));
        audit(&project, MUTANTS).exits(2).says(why);
    }
}

#[test]
fn single_tests_run_likeliest_first_and_one_that_hangs_keeps_no_other_from_failing() {
    let project = crate_with(
        "[[mutants]]\nargs = ['--re', 'may_retry']\n\
         cargo_tests = { commands = ['cargo test --test all'], skip = ['skipped'] }\n",
    );
    let tests = r#"
        fn is_mutated(name: &str) -> bool {
            use std::io::Write;
            let log = std::fs::File::options().append(true).open(std::env::var("LOG").unwrap());
            let is_mutated = std::fs::read_to_string("src/main.rs").unwrap().contains("~ changed");
            if is_mutated { write!(log.unwrap(), "{name} ").unwrap() }
            is_mutated
        }
        #[test] fn hangs() { while is_mutated("hangs") { std::thread::park() } }
        #[test] fn skipped() { panic!() }
        #[test] fn slow() {
            assert!(!is_mutated("slow"));
            std::thread::sleep(std::time::Duration::from_secs(2));
        }"#;
    project.write("shop/tests/all.rs", tests).write("log", "");
    audit_with(&project, MUTANTS, "LOG", "log")
        .exits(0)
        .says("By the test `cargo test --test all -- --exact slow`");
    assert_eq!(project.read("log"), "hangs slow slow slow slow ");
}

#[test]
fn a_mutant_that_makes_every_test_wait_is_caught_before_all_have_been_hurried() {
    let project = crate_with(
        "[[mutants]]\nargs = ['--re', 'may_retry.*true']\n\
         cargo_tests.commands = ['cargo test --test all']\n",
    );
    // The first four runs on changed code are slow, and then each fails.
    let mut tests = r#"
        fn wait() {
            let source = std::fs::read_to_string("src/main.rs").unwrap();
            if !source.contains("~ changed") { return }
            let path = std::env::var("LOG").unwrap();
            let log = std::fs::read_to_string(&path).unwrap();
            std::fs::write(path, log.clone() + std::thread::current().name().unwrap()).unwrap();
            assert!(log.len() < 4);
            loop { std::thread::park() }
        }"#
    .to_owned();
    tests.extend(('a'..='f').map(|name| format!("#[test] fn {name}() {{ wait() }}")));
    project.write("shop/tests/all.rs", tests).write("log", "");
    audit_with(&project, MUTANTS, "LOG", "log").exits(0);
    let log = project.read("log");
    assert_eq!(log[3..], log[3..4].repeat(3), "{log}");
}

#[test]
fn shards_pass_with_an_accepted_survivor_and_their_merge_judges_the_threshold() {
    let project = crate_with(
        "survivors = 'survivors.toml'\nthreshold = 60\n[[mutants]]\nargs = ['--re', 'may_retry']\n\
         test = '! grep -q \"true /. ~ changed\" src/main.rs'\n",
    );
    let mutants = "['src/main.rs: replace may_retry -> bool with false']";
    let survivors = format!("[[survivors]]\nreason = 'same'\nmutants = {mutants}");
    project.write("shop/survivors.toml", survivors);
    let shard = |shard, out| audit(&project, &[MUTANTS[0], "--shard", shard, "--out", out]);
    shard("1/2", "a").exits(0);
    shard("2/2", "b").exits(0).says("Accepted: same");
    let objection = "50.0% were caught, and the threshold is 60%";
    project.run(&["merge", "a", "b"]).exits(1).says(objection);
    assert_eq!(each(&project, "accepted"), ["", "same"]);
    let page = project.read("reports/latest/audit.md");
    assert!(page.contains("| All | 2 | 1 | 1 | 0 | 0 | 0 | 50.0% |"));
}
