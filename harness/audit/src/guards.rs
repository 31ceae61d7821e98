//! Audits the guards that a file names. Every suite is proved on the unchanged copy before the
//! first change is made.

use std::time::Instant;

use atmostonce_model::words::count;
use atmostonce_report::Folder;
use atmostonce_report::audit::{Audit, Change, Judgement, Verdict};
use atmostonce_report::terminal::{Tone, status};
use atmostonce_scenario::{Loader, ScenarioError, find_scenarios};

use crate::context::Context;
use crate::edit::Edit;
use crate::error::Error;
use crate::file::Project;
use crate::options::Options;
use crate::runner::Runner;
use crate::tally::{self, Candidate, Tally};

/// Returns the audit, and the folder for its reports.
pub fn audit(project: &Project, options: &Options) -> Result<(Audit, Folder), Error> {
    let mut tally = Tally::start(project, options, None)?;
    let mut chosen = tally.choose(&names(project))?;
    if chosen.is_empty() {
        return tally.finish();
    }
    // Going from one build to another costs a build.
    let build = |at: usize| &project.guards[at].suite.build;
    chosen.sort_by_cached_key(|at| (0..=*at).find(|earlier| build(*earlier) == build(*at)));

    let Some(context) = Context::set_up(project, options)? else {
        for at in chosen {
            tally.record_untried(&candidate(project, at, None));
        }
        return tally.finish();
    };
    let mut due = Vec::new();
    for at in chosen {
        let guard = &project.guards[at];
        let line = Edit::of(guard, &context.copy.dir).map(|edit| edit.line);
        let candidate = candidate(project, at, line.as_ref().ok().copied());
        let obstacle = line.err().map(|why| Judgement::new(Verdict::Invalid, why));
        if obstacle.is_some() || !tally.recall(&context, &candidate, &guard.suite)? {
            due.push((guard, candidate, obstacle));
        }
    }
    let mut runner = Runner::new(&context);
    for (guard, _, obstacle) in &mut due {
        if obstacle.is_none() && !context.is_stopped() {
            *obstacle = runner.prove(&guard.suite, &mut |_| Ok(()))?;
        }
    }
    for (guard, candidate, obstacle) in due {
        let started = Instant::now();
        let judgement = match obstacle {
            None if context.is_stopped() => Judgement::new(Verdict::Inconclusive, ""),
            None => runner.audit(guard, tally.last_time(&guard.name))?,
            Some(obstacle) => obstacle,
        };
        if judgement.verdict == Verdict::Inconclusive && context.is_stopped() {
            tally.record_untried(&candidate);
        } else {
            tally.record(&candidate, judgement, started.elapsed())?;
        }
    }
    tally.finish()
}

/// `--check`: reads the project itself, and runs nothing. Returns whether every guard is valid.
pub fn check(project: &Project, options: &Options) -> Result<bool, Error> {
    let chosen = tally::choose(&names(project), options)?;
    let loads = |place| -> Result<(), ScenarioError> {
        for path in find_scenarios(&project.root.join(place))? {
            Loader::new(options.allow_remote).file(&path)?;
        }
        Ok(())
    };
    let mut invalid = 0;
    for guard in chosen.iter().map(|at| &project.guards[*at]) {
        let mut scenarios = guard.suite.scenarios.iter();
        let unloadable = || Some(scenarios.try_for_each(loads).err()?.to_string());
        if let Some(why) = Edit::of(guard, &project.root).err().or_else(unloadable) {
            let text = format!("{}\n{}: {why}", guard.name, guard.file.display());
            options.frontend.print(&status(Tone::Bad, "INVALID", &text));
            invalid += 1;
        }
    }
    let tone = if invalid == 0 { Tone::Good } else { Tone::Bad };
    let all = count(chosen.len(), "guard");
    let valid = chosen.len() - invalid;
    let text = format!("{all}: {valid} can be taken out, {invalid} invalid. Nothing was run.");
    options.frontend.print(&status(tone, "Summary", &text));
    Ok(invalid == 0)
}

fn names(project: &Project) -> Vec<&str> {
    project.guards.iter().map(|guard| &*guard.name).collect()
}

fn candidate(project: &Project, index: usize, line: Option<usize>) -> Candidate {
    let guard = &project.guards[index];
    Candidate {
        index,
        name: guard.name.clone(),
        change: Change {
            file: guard.file.to_string_lossy().into_owned(),
            line,
            find: guard.find.clone(),
            replace: guard.replace.clone(),
        },
    }
}
