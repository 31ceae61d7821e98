//! What a scenario's links that are programs need of a run, before and after its baseline.

use atmostonce_links::program::Program;
use atmostonce_model::Trace;
use atmostonce_sandbox::MOST_PROGRAMS;
use atmostonce_scenario::{Link, Scenario};

pub(crate) fn of(scenario: &Scenario) -> impl Iterator<Item = (&Link, &Program)> {
    let links = scenario.links.iter();
    links.filter_map(|link| Some((link, link.spec.program.as_ref()?)))
}

/// Only the sandbox sees a program start.
pub(crate) fn refuse_unseen(scenario: &Scenario) -> Result<(), String> {
    match of(scenario).next() {
        Some((link, program)) if scenario.sandbox.is_none() => Err(format!(
            "with --no-sandbox, `{}` would really run, unseen; leave out the flag, or the link `{}`",
            program.name, link.name
        )),
        _ if of(scenario).count() > MOST_PROGRAMS => Err(format!(
            "over {MOST_PROGRAMS} links have a `program`; split the scenario"
        )),
        _ => Ok(()),
    }
}

/// With a slip in its name, a program would run for real, and pass for one that was tested.
pub(crate) fn refuse_idle(scenario: &Scenario, baseline: &Trace) -> Result<(), String> {
    let is_used = |link: &Link| (baseline.visits()).any(|(_, visit)| visit.point.link == link.name);
    match of(scenario).find(|(link, program)| !program.is_optional && !is_used(link)) {
        Some((link, program)) => Err(format!(
            "no job or service started and used `{}` in the baseline. Name it as its file, script \
             or package is called. If only a fault leads to it, put `optional = true` under \
             [{}.{}]",
            program.name, link.about.table, link.name
        )),
        None => Ok(()),
    }
}
