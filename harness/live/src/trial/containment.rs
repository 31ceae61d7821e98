//! Whether all that a trial's programs left behind went through their links. Only then is a crash
//! at one point the same as a crash at the next, so any doubt here counts against it.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use super::launcher::Workplace;
use crate::views::CACHES;

/// When a name in this folder was last made or removed.
pub(super) fn last_change(folder: &Path) -> Option<SystemTime> {
    fs::metadata(folder).ok()?.modified().ok()
}

/// `made` is the [`last_change`] of `$TRIAL_DIR` before the trial.
pub(super) fn is_self_contained(place: &Workplace, made: Option<SystemTime>) -> bool {
    let scenario = &place.config.scenario;
    let (Some(sandbox), Some(view), Some(network)) =
        (&scenario.sandbox, &place.view, &place.network)
    else {
        return false;
    };
    let hosts = || scenario.links.iter().flat_map(|link| &link.hosts);
    let has_a_link = |port| hosts().any(|it| it.is_on_this_machine() && it.port == Some(port));
    let is_empty = fs::read_dir(&place.dir).is_ok_and(|mut names| names.next().is_none());
    // Trials that must take turns share something that the harness does not see.
    scenario.parallel
        && sandbox.allowed().is_empty()
        && network.fixed_ports().into_iter().all(has_a_link)
        && is_empty
        && last_change(&place.dir) == made
        && view.is_unchanged(&CACHES)
}
