//! A guard's `test`. Its failure counts only if the changed code ran and was found wrong.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use atmostonce_report::Replay;
use atmostonce_report::audit::{Catcher, Judgement, Verdict};
use atmostonce_sandbox::Exit;

use super::bench::Bench;
use super::command::{End, Ran, Running, in_shell, quoted};

/// What compilers and interpreters say of code that they cannot read, for tests that build it
/// themselves.
const DOES_NOT_COMPILE: [&str; 14] = [
    "error: could not compile",
    "[build failed]",
    "[setup failed]",
    "SyntaxError",
    "IndentationError",
    "TabError",
    ": error TS",
    "COMPILATION ERROR",
    "Compilation failed",
    "compilation failed",
    "Parse error:",
    ": Syntax error:",
    ": syntax error near unexpected token",
    ": syntax error: unexpected end of file",
];

/// The command that only compiles a plain `cargo test`, so that compiling is neither judged nor
/// timed as the test.
pub fn build_of(test: &str) -> Option<String> {
    let rest = test
        .trim()
        .strip_prefix("cargo test")
        .filter(|rest| rest.is_empty() || rest.starts_with(' '))?;
    let plain = !rest.contains([';', '&', '|', '<', '>', '\n'])
        && !rest.contains("--doc")
        && !rest.contains("--no-run");
    plain.then(|| format!("cargo test --no-run{rest}"))
}

pub fn judge(bench: &Bench, test: &str, limit: Duration) -> io::Result<Judgement> {
    let replays = tempfile::tempdir_in(&bench.copy.scratch)?;
    let ran = Running::start(
        bench,
        in_shell(test),
        &[("ATMOSTONCE_OUT", replays.path().to_owned())],
        limit,
    )?
    .finish()?;
    if let Some(judgement) = ran.cut_short(test) {
        return Ok(judgement);
    }
    if ran.passed() {
        let ran_none =
            ran.output.contains("test result: ok. 0 passed") && !ran.output.contains("... ok");
        let note = if ran_none {
            "The command ran no test: check its filter"
        } else {
            ""
        };
        return Ok(Judgement {
            missed_by: vec![quoted(test)],
            ..Judgement::new(Verdict::Survived, note)
        });
    }
    let caught = Judgement {
        check: Some("test".into()),
        caught_by: Some(Catcher::Test),
        ..ran.judgement(Verdict::Caught, test, failed_tests(&ran.output))
    };
    if let Some(replay) = simulated_finding(replays.path(), &ran.output) {
        let pinned = [
            "Only the pinned cases were tried",
            "Only that plan was tried",
        ]
        .iter()
        .any(|it| ran.output.contains(it));
        let by = if replay.check.is_some() && !pinned {
            Catcher::Exploration
        } else {
            Catcher::Case
        };
        let check = replay
            .check
            .map_or("case".to_owned(), |check| check.to_string());
        let said = ran
            .output
            .lines()
            .find_map(|line| line.trim_start().strip_prefix(&format!("{check}: ")));
        let (message, faults) = (
            said.map_or(caught.message.clone(), str::to_owned),
            replay.faults.clone(),
        );
        return Ok(Judgement {
            caught_by: Some(by),
            check: Some(check),
            faults,
            message,
            trial: Some(replay),
            ..caught
        });
    }
    Ok(excuse(&ran).map_or(caught, |(verdict, why)| ran.judgement(verdict, test, why)))
}

/// Why a failure is no sign that the guard was missed.
fn excuse(ran: &Ran) -> Option<(Verdict, &'static str)> {
    // Rust's test runner prints the output of each failed test below a line of dashes.
    let failed: Vec<&str> = ran.output.split("\n---- ").skip(1).collect();
    if matches!(ran.end, End::Exited(Exit::Code(126 | 127))) {
        Some((Verdict::Invalid, "a command could not be started"))
    } else if failed.is_empty() {
        ran.output
            .lines()
            .any(is_compile_error)
            .then_some((Verdict::Invalid, "it does not build"))
    } else {
        failed
            .into_iter()
            .map(excuse_simulation)
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .max()
    }
}

/// A simulation fails its test for any verdict but `holds`. Its status lines say which it was.
fn excuse_simulation(output: &str) -> Option<(Verdict, &'static str)> {
    let messages = |label: &'static str| {
        output
            .lines()
            .filter_map(move |line| line.trim_start().strip_prefix(label))
    };
    if messages("Simulation  ").next().is_none()
        || messages("FAIL  ").any(|message| !message.contains("[[accept]]"))
    {
        return None;
    }
    let excuses = [
        ("ERROR  ", Verdict::Invalid, "the simulation proves nothing"),
        (
            "Inconclusive  ",
            Verdict::Inconclusive,
            "the simulation was inconclusive",
        ),
        (
            "FAIL  ",
            Verdict::Survived,
            "the test fails only for an accept that is no longer needed",
        ),
    ];
    excuses
        .into_iter()
        .find(|(label, ..)| messages(label).next().is_some())
        .map(|(_, verdict, why)| (verdict, why))
}

fn is_compile_error(line: &str) -> bool {
    // `pay.c:3:7: error: ...` from C and C++, and `Pay.java:3: error: ...`.
    let at_a_line = [": error: ", ": fatal error: "]
        .iter()
        .filter_map(|word| line.split_once(word))
        .any(|(place, _)| {
            !place.contains(' ')
                && place
                    .rsplit_once(':')
                    .is_some_and(|(_, number)| number.parse::<u32>().is_ok())
        });
    // JavaScript has one name for bad code and bad JSON.
    at_a_line || (DOES_NOT_COMPILE.iter().any(|sign| line.contains(sign)) && !line.contains("JSON"))
}

fn failed_tests(output: &str) -> String {
    let names: Vec<&str> = output
        .lines()
        .filter_map(|line| line.strip_prefix("---- ")?.strip_suffix(" stdout ----"))
        .collect();
    if names.is_empty() {
        String::new()
    } else {
        format!("{} failed", atmostonce_model::words::list(&names))
    }
}

/// The shortest plan that a failed simulation saved. A test that expects a finding saves one too,
/// and prints nothing.
fn simulated_finding(folder: &Path, output: &str) -> Option<Replay> {
    let entries = |folder: &Path| {
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    let mut saved: Vec<_> = entries(folder)
        .flat_map(|test| entries(&test.join("replays")))
        .collect();
    saved.sort();
    let printed = saved.iter().filter(|path| {
        path.strip_prefix(folder)
            .is_ok_and(|end| output.contains(&*end.to_string_lossy()))
    });
    printed
        .filter_map(|path| Replay::read(path).ok())
        // An accepted finding has another label.
        .filter(|replay| {
            replay.check.is_none() || output.contains(&format!("FAIL  {}\n", replay.faults))
        })
        .min_by_key(|replay| (replay.check.is_none(), replay.faults.depth()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn excused(output: &str) -> Option<Verdict> {
        excuse(&Ran {
            end: End::Exited(Exit::Code(1)),
            output: output.into(),
        })
        .map(|(verdict, _)| verdict)
    }

    #[test]
    fn compilers_errors_are_told_from_failed_assertions() {
        for broken in [
            "pay.c:3:7: error: expected ';'",
            "FAIL\tpay [build failed]",
            "E   SyntaxError: invalid syntax",
        ] {
            assert_eq!(excused(broken), Some(Verdict::Invalid), "{broken}");
        }
        for caught in [
            "SyntaxError: \"x\" is not valid JSON",
            "AssertionError: 2 != 1",
            "pay: error: charged twice",
        ] {
            assert_eq!(excused(caught), None, "{caught}");
        }
    }

    #[test]
    fn a_simulation_without_a_finding_catches_nothing_but_another_test_may() {
        let failed =
            |status: &str| format!("\n---- a stdout ----\n  Simulation  pay, seed 0\n{status}\n");
        assert_eq!(
            excused(&failed("       ERROR  no effect")),
            Some(Verdict::Invalid)
        );
        assert_eq!(
            excused(&failed("Inconclusive  it never fired")),
            Some(Verdict::Inconclusive)
        );
        assert_eq!(
            excused(&failed("        FAIL  no finding needs this [[accept]]")),
            Some(Verdict::Survived)
        );
        assert_eq!(
            excused(&failed(
                "        FAIL  crash at api POST / #1\n       ERROR  x"
            )),
            None
        );
        assert_eq!(
            excused(&failed(
                "       ERROR  no effect\n---- b stdout ----\nassertion failed"
            )),
            None
        );
    }

    #[test]
    fn only_a_plain_cargo_test_is_built_apart() {
        assert_eq!(
            build_of("cargo test -p pay -- --exact a").as_deref(),
            Some("cargo test --no-run -p pay -- --exact a")
        );
        assert_eq!(
            [
                build_of("cargo test --doc"),
                build_of("cargo test && x"),
                build_of("cargo tests")
            ],
            [None, None, None]
        );
    }
}
