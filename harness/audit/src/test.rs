//! Runs a test. Its failure counts only if the changed code ran and was found wrong. Simulations
//! say so in result files; for compilers and test runners there is only what they print.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use atmostonce_model::words;
use atmostonce_report::audit::{Catcher, Ending, Judgement, Simulated, Verdict};
use atmostonce_sandbox::Exit;

use crate::command::{End, Ran, Running, in_shell};
use crate::context::Context;
use crate::test_command::Test;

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

pub fn judge(context: &Context, test: &Test, limit: Duration) -> io::Result<Judgement> {
    let results = tempfile::tempdir_in(&context.copy.scratch)?;
    let env = [Simulated::VARIABLE, "ATMOSTONCE_OUT"].map(|name| (name, results.path().to_owned()));
    let ran = Running::start(context, in_shell(&test.command), &env, limit)?.finish()?;
    if let Some(judgement) = ran.cut_short(&test.shown) {
        return Ok(judgement);
    }
    if !ran.passed() {
        let simulations = simulations(results.path())?;
        return Ok(judge_failure(&ran, &test.shown, &simulations));
    }
    let mut judgement = Judgement::new(Verdict::Survived, "");
    judgement.missed_by = vec![test.label()];
    let ran_none =
        ran.output.contains("test result: ok. 0 passed") && !ran.output.contains("... ok");
    if ran_none && test.part_of.is_none() {
        judgement.message = "The command ran no test: check its filter".into();
    }
    Ok(judgement)
}

fn simulations(folder: &Path) -> io::Result<Vec<Simulated>> {
    let mut all = Vec::new();
    for entry in fs::read_dir(folder)? {
        // Replay files are here too, in folders.
        all.extend(Simulated::read(&entry?.path()).ok());
    }
    all.sort_by(|a, b| a.test.cmp(&b.test));
    Ok(all)
}

fn judge_failure(ran: &Ran, test: &str, simulations: &[Simulated]) -> Judgement {
    let failed = failed_tests(&ran.output);
    // A test that passed may have expected its simulation to fail.
    let ending_of = |name: &&str| {
        let simulation = simulations.iter().find(|it| it.test == *name);
        simulation.map_or(&Ending::Held, |simulation| &simulation.ending)
    };
    let endings: Vec<&Ending> = failed.iter().map(ending_of).collect();
    if let Some((verdict, why)) = excuse(ran, &endings) {
        return ran.judgement(verdict, test, why);
    }
    let mut caught = ran.judgement(Verdict::Caught, test, "");
    caught.check = Some("test".into());
    caught.caught_by = Some(Catcher::Test);
    if !failed.is_empty() {
        caught.message = format!("{} failed", words::list(&failed));
    }
    let found = endings.into_iter().filter_map(|ending| match ending {
        Ending::Found {
            replay,
            message,
            explored,
        } => Some((replay, message, *explored)),
        _ => None,
    });
    let shortest = found.min_by_key(|(replay, ..)| (replay.check.is_none(), replay.faults.depth()));
    let Some((replay, message, explored)) = shortest else {
        return caught;
    };
    let check = replay.check.map(|check| check.to_string());
    Judgement {
        caught_by: Some(if explored {
            Catcher::Exploration
        } else {
            Catcher::Case
        }),
        check: check.or(Some("case".into())),
        faults: replay.faults.clone(),
        message: message.as_ref().unwrap_or(&caught.message).clone(),
        trial: Some(*replay.clone()),
        ..caught
    }
}

/// Why a failure is no sign that the guard was missed. There is an ending for each failed test.
fn excuse(ran: &Ran, endings: &[&Ending]) -> Option<(Verdict, &'static str)> {
    if matches!(ran.end, End::Exited(Exit::Code(126 | 127))) {
        return Some((Verdict::Invalid, "a command could not be started"));
    }
    if endings.is_empty() && ran.output.lines().any(is_compile_error) {
        return Some((Verdict::Invalid, "it does not build"));
    }
    let excuses = endings.iter().map(|ending| match ending {
        Ending::Held | Ending::Found { .. } => None,
        Ending::Error => Some((Verdict::Invalid, "the simulation proves nothing")),
        Ending::Inconclusive => Some((Verdict::Inconclusive, "the simulation was inconclusive")),
        Ending::StaleAccept => Some((
            Verdict::Survived,
            "the test fails only for an accept that is no longer needed",
        )),
    });
    excuses.collect::<Option<Vec<_>>>()?.into_iter().max()
}

fn is_compile_error(line: &str) -> bool {
    // `pay.c:3:7: error: ...` from C and C++, and `Pay.java:3: error: ...`.
    let at_a_line = [": error: ", ": fatal error: "].iter().any(|word| {
        let (place, _) = line.split_once(word).unwrap_or_default();
        let (_, number) = place.rsplit_once(':').unwrap_or_default();
        !place.contains(' ') && number.parse::<u32>().is_ok()
    });
    // JavaScript has one name for bad code and bad JSON.
    at_a_line || (DOES_NOT_COMPILE.iter().any(|sign| line.contains(sign)) && !line.contains("JSON"))
}

/// The names that Rust's test runner gives as failed, in either of the two places where it may.
fn failed_tests(output: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for line in output.lines().map(str::trim) {
        let between = |start, end| line.strip_prefix(start)?.strip_suffix(end);
        let name = between("---- ", " stdout ----").or_else(|| between("test ", " ... FAILED"));
        let name = name.map(|name| name.trim_end_matches(" - should panic"));
        names.extend(name.filter(|name| !names.contains(name)));
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn excused(output: &str, endings: &[&Ending]) -> Option<Verdict> {
        let ran = Ran {
            end: End::Exited(Exit::Code(1)),
            output: output.into(),
        };
        excuse(&ran, endings).map(|(verdict, _)| verdict)
    }

    #[test]
    fn compilers_errors_are_told_from_failed_assertions() {
        for broken in [
            "pay.c:3:7: error: expected ';'",
            "FAIL\tpay [build failed]",
            "E   SyntaxError: invalid syntax",
        ] {
            assert_eq!(excused(broken, &[]), Some(Verdict::Invalid), "{broken}");
        }
        for caught in [
            "SyntaxError: \"x\" is not valid JSON",
            "AssertionError: 2 != 1",
            "pay: error: charged twice",
        ] {
            assert_eq!(excused(caught, &[]), None, "{caught}");
        }
    }

    #[test]
    fn a_simulation_without_a_finding_catches_nothing_but_another_test_may() {
        for (ending, verdict) in [
            (Ending::Error, Verdict::Invalid),
            (Ending::Inconclusive, Verdict::Inconclusive),
            (Ending::StaleAccept, Verdict::Survived),
        ] {
            assert_eq!(excused("", &[&ending]), Some(verdict));
            assert_eq!(excused("", &[&ending, &Ending::Held]), None);
        }
    }
}
