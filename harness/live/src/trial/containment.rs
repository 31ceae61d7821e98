//! Whether all that a trial's programs left behind went through their links. Only then is a crash
//! at one point the same as a crash at the next, so any doubt here counts against it.

use std::cell::OnceCell;
use std::fs;
use std::path::Path;
use std::time::SystemTime;

use atmostonce_links::Injector;
use atmostonce_sandbox::Mark;

use super::launcher::Workplace;
use crate::views::CACHES;

/// How the files stood before the trial's first point.
pub(super) struct Start {
    /// The [`last_change`] of `$TRIAL_DIR`.
    made: Option<SystemTime>,
    /// What programs wrote before this, as they started, is the same for a crash at any point.
    mark: OnceCell<Option<Mark>>,
}

impl Start {
    pub fn new(dir: &Path) -> Start {
        Start {
            made: last_change(dir),
            mark: OnceCell::new(),
        }
    }
}

/// When a name in this folder was last made or removed.
fn last_change(folder: &Path) -> Option<SystemTime> {
    fs::metadata(folder).ok()?.modified().ok()
}

pub(super) fn note_connection(place: &Workplace, injector: &Injector) {
    place.start.mark.get_or_init(|| {
        let has_begun = injector.events().iter().any(|it| it.visit().is_some());
        let view = place.view.as_ref().filter(|_| !has_begun)?;
        view.mark(&place.clock.probes())
    });
}

pub(super) fn is_self_contained(place: &Workplace) -> bool {
    let scenario = &place.config.scenario;
    let (Some(sandbox), Some(view), Some(network)) =
        (&scenario.sandbox, &place.view, &place.network)
    else {
        return false;
    };
    let hosts = || scenario.links.iter().flat_map(|link| &link.hosts);
    let has_a_link = |port| hosts().any(|it| it.is_on_this_machine() && it.port == Some(port));
    let is_empty = fs::read_dir(&place.dir).is_ok_and(|mut names| names.next().is_none());
    let mark = place.start.mark.get().copied().flatten();
    // Trials that must take turns share something that the harness does not see.
    scenario.parallel
        && sandbox.allowed().is_empty()
        && network.fixed_ports().into_iter().all(has_a_link)
        && is_empty
        && last_change(&place.dir) == place.start.made
        && (view.is_unchanged(&CACHES) || mark.is_some_and(|mark| view.is_unchanged_since(mark)))
}
