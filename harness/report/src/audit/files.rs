//! An audit's files in the folder that `--out` names.

use std::fs;
use std::path::Path;

use super::guard::Guard;
use super::report::Audit;
use super::{html, junit, markdown};
use crate::folder::{DETAILS, JUNIT, PAGE};
use crate::{Error, Folder, Replay, stored};

const AUDIT: &str = "audit.json";
const RESULTS: &str = "audit.md";

/// Whether the latest thing that was written to this folder is an audit, and not a run.
pub fn is_in(folder: &Path) -> bool {
    let written = |name| fs::metadata(folder.join(name)).ok()?.modified().ok();
    written(AUDIT) > written(DETAILS)
}

/// Whether [`write()`] makes a file with this path from its folder.
pub fn wrote(path: &str) -> bool {
    [AUDIT, RESULTS, PAGE, JUNIT].contains(&path) || path.starts_with("replays/guard.")
}

/// The audit in a folder, if there is one. Its replay files are read too.
pub fn read(folder: &Path) -> Result<Option<Audit>, Error> {
    if !folder.join(AUDIT).exists() {
        return Ok(None);
    }
    let mut audit: Audit = stored::read(&folder.join(AUDIT), "the report of an audit", u64::MAX)?;
    for guard in audit.guards.iter_mut().filter(|it| it.replay.is_some()) {
        let path = Guard::replay_path(guard.number);
        guard.judgement.trial = Replay::read(&folder.join(&path)).ok();
        guard.replay = guard.judgement.trial.is_some().then_some(path);
    }
    Ok(Some(audit))
}

pub fn write(audit: &Audit, folder: &Folder) -> Result<(), Error> {
    let earlier = read(folder.path()).ok().flatten();
    for guard in earlier.iter().flat_map(|earlier| &earlier.guards) {
        if let Some(path) = &guard.replay {
            // One that stays behind does no harm.
            let _ = fs::remove_file(folder.path().join(path));
        }
    }
    for guard in &audit.guards {
        if let Some((path, trial)) = guard.replay.as_ref().zip(guard.judgement.trial.as_ref()) {
            folder.put_json(path, trial)?;
        }
    }
    folder.put_json(AUDIT, audit)?;
    folder.put(PAGE, |out| html::write(out, audit, folder.path()))?;
    folder.put(JUNIT, |out| crate::junit::write(out, [junit::suite(audit)]))?;
    folder.put(RESULTS, |out| {
        out.write_all(markdown::results(audit).as_bytes())
    })
}
