//! Audits the guards that a file names.

use std::time::Instant;

use atmostonce_model::words::count;
use atmostonce_report::audit::{Change, Judgement, Verdict};
use atmostonce_report::terminal::{Tone, status};
use atmostonce_scenario::{Loader, ScenarioError, find_scenarios};

use super::args::AuditArgs;
use super::bench::Bench;
use super::edit::Edit;
use super::file::{NamedGuard, Project};
use super::tally::{self, Tally};
use crate::exit::{Exit, Failure};
use crate::printer::print;

pub fn audit<'a>(project: &Project, args: &'a AuditArgs) -> Result<Tally<'a>, Failure> {
    let mut tally = Tally::start(args, None)?;
    let mut chosen = tally.choose(&names(project), &project.text)?;
    if chosen.is_empty() {
        return Ok(tally);
    }
    // Going from one build to another costs a build.
    let build = |at: usize| &project.guards[at].suite.build;
    chosen.sort_by_cached_key(|at| {
        (0..*at)
            .find(|earlier| build(*earlier) == build(*at))
            .unwrap_or(*at)
    });

    let Some(bench) = Bench::set_up(project, args)? else {
        for (at, guard) in chosen.into_iter().map(|at| (at, &project.guards[at])) {
            tally.record_untried(at, &guard.name, change(guard, None));
        }
        return Ok(tally);
    };
    let mut due = Vec::new();
    for at in chosen {
        let guard = &project.guards[at];
        let edit = Edit::of(guard, &bench.copy.dir).map(|edit| edit.line);
        let change = change(guard, edit.as_ref().ok().copied());
        let obstacle = match edit {
            Ok(_) if bench.session.stop().is_some() => None,
            Ok(_) => bench.prove(&guard.suite)?,
            Err(why) => Some(Judgement::new(Verdict::Invalid, why)),
        };
        due.push((at, guard, change, obstacle));
    }
    for (at, guard, change, obstacle) in due {
        let started = Instant::now();
        match obstacle {
            Some(obstacle) if obstacle.verdict == Verdict::Invalid => {
                tally.record(at, &guard.name, change, obstacle, started.elapsed())
            }
            _ if bench.session.stop().is_some() => tally.record_untried(at, &guard.name, change),
            _ => {
                let judgement = bench.audit(guard, tally.last_time(&guard.name))?;
                tally.record(at, &guard.name, change, judgement, started.elapsed());
            }
        }
    }
    Ok(tally)
}

/// `--check`: reads the project itself, and runs nothing.
pub fn check(project: &Project, args: &AuditArgs) -> Result<Exit, Failure> {
    let chosen = tally::choose(&names(project), args)?;
    let mut invalid = 0;
    for guard in chosen.iter().map(|at| &project.guards[*at]) {
        let loads = |place| -> Result<(), ScenarioError> {
            let found = find_scenarios(&project.root.join(place))?;
            found
                .iter()
                .try_for_each(|path| Loader::new(args.trial.allow_remote).file(path).map(drop))
        };
        let unloadable = || {
            guard
                .suite
                .scenarios
                .iter()
                .find_map(|place| Some(loads(place).err()?.to_string()))
        };
        if let Some(why) = Edit::of(guard, &project.root).err().or_else(unloadable) {
            print(&status(
                Tone::Bad,
                "INVALID",
                &format!("{}\n{}: {why}", guard.name, guard.file.display()),
            ));
            invalid += 1;
        }
    }
    let (tone, exit) = if invalid == 0 {
        (Tone::Good, Exit::Held)
    } else {
        (Tone::Bad, Exit::Error)
    };
    let (all, applying) = (count(chosen.len(), "guard"), chosen.len() - invalid);
    print(&status(
        tone,
        "Summary",
        &format!("{all}: {applying} can be taken out, {invalid} invalid. Nothing was run."),
    ));
    Ok(exit)
}

fn names(project: &Project) -> Vec<&str> {
    project
        .guards
        .iter()
        .map(|guard| guard.name.as_str())
        .collect()
}

fn change(guard: &NamedGuard, line: Option<usize>) -> Change {
    Change {
        file: guard.file.to_string_lossy().into_owned(),
        line,
        find: guard.find.clone(),
        replace: guard.replace.clone(),
    }
}
