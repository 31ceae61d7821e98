//! Deletes old answers and task files, and keeps the names that stop a task from running again.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use crate::claim::Claim;
use crate::folders::{Folders, PRIVATE, Places, exists, failed, move_durably, write_durably};
use crate::outcome::{Header, Outcome};

/// Prunes the results that are at least `age` old, and returns their number. An `unknown` is never
/// pruned. A result that cannot be pruned goes to `report`, and holds up no other.
pub fn prune(root: &Path, age: Duration, mut report: impl FnMut(&io::Error)) -> io::Result<usize> {
    Folders::existing(root)?;
    let folders = Folders::create(root)?;
    let mut count = 0;
    for name in folders.names("results")? {
        match prune_task(&folders.places(&name), age) {
            Ok(pruned) => count += usize::from(pruned),
            Err(error) => report(&error),
        }
    }
    Ok(count)
}

fn prune_task(places: &Places, age: Duration) -> io::Result<bool> {
    if due(&places.result, age)?.is_none() {
        return Ok(false);
    }
    // A journal with an entry belongs to a run that is not settled.
    let Some(claim) = Claim::acquire(&places.claim)?.filter(|claim| claim.last().is_none()) else {
        return Ok(false);
    };
    // Until the claim was ours, the name could have been freed and used again.
    let pruned = due(&places.result, age)
        .and_then(|due| due.map(|header| empty(places, &header)).transpose());
    claim.release()?;
    Ok(pruned?.is_some())
}

fn due(result: &Path, age: Duration) -> io::Result<Option<Header>> {
    let Some(header) = Header::read(result)? else {
        return Ok(None);
    };
    let published = result
        .metadata()
        .and_then(|file| file.modified())
        .map_err(failed("inspect", result))?;
    let old = published.elapsed().unwrap_or_default() >= age;
    let settled = !matches!(header.outcome, Outcome::Unknown | Outcome::Pruned);
    Ok((old && settled).then_some(header))
}

/// Both files are replaced and never rewritten, so a reader sees each whole. The result goes last,
/// so that the next pass finishes an interrupted one.
fn empty(places: &Places, header: &Header) -> io::Result<()> {
    if exists(&places.taken)? {
        write_durably(&places.draft, io::empty(), PRIVATE)?;
        move_durably(&places.draft, &places.taken)?;
    }
    let mode = places
        .result
        .metadata()
        .map_err(failed("inspect", &places.result))?
        .permissions()
        .mode()
        & 0o777;
    let pruned = Header {
        was: Some(header.outcome),
        ..Header::new(Outcome::Pruned, header.run)
    };
    write_durably(&places.draft, pruned.line()?.as_bytes(), mode)?;
    move_durably(&places.draft, &places.result)
}
