//! Whether it is safe to deploy now.

use crate::{
    Id, Journal, Remote, Unsettled,
    protocol::{REGISTRY_FORMAT, Registry},
};

/// A reason not to deploy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("run `{0}` is unresolved; let it end, or end it with `runs resolve`")]
    Run(Id),
    #[error("write `{request}` of run `{run}` is unknown; settle it with `runs close`")]
    Write { run: Id, request: Id },
    #[error("write `{request}` of run `{run}` is damaged in its journal; restore it from a backup")]
    DamagedWrite { run: Id, request: Id },
    #[error("the store's registry could not be read")]
    UnreadableRegistry,
    #[error("the store's registry lists no run, and does not say that it is empty")]
    SilentRegistry,
    #[error("journal {0} could not be read")]
    UnreadableJournal(usize),
    #[error(
        "journal {0} has no write at all; check its URL, or pass --allow-empty if the worker is new"
    )]
    EmptyJournal(usize),
}

/// Everything that stands in the way of a deployment. Journals are numbered from 1.
pub async fn preflight(
    store: &Remote,
    journals: &[Journal],
    allow_empty_journals: bool,
) -> Vec<Obstacle> {
    let mut obstacles = store
        .registry()
        .await
        .map_or_else(|_| vec![Obstacle::UnreadableRegistry], in_registry);
    for (number, journal) in (1..).zip(journals) {
        match (journal.is_empty().await, journal.unsettled(None).await) {
            (Ok(true), Ok(_)) if !allow_empty_journals => {
                obstacles.push(Obstacle::EmptyJournal(number))
            }
            (Ok(_), Ok(Unsettled { unknown, damaged })) => {
                obstacles.extend(unknown.into_iter().map(|write| Obstacle::Write {
                    run: write.run,
                    request: write.request,
                }));
                obstacles.extend(
                    damaged
                        .into_iter()
                        .map(|(run, request)| Obstacle::DamagedWrite { run, request }),
                );
            }
            _ => obstacles.push(Obstacle::UnreadableJournal(number)),
        }
    }
    obstacles
}

fn in_registry(registry: Registry) -> Vec<Obstacle> {
    if registry.format != REGISTRY_FORMAT {
        return vec![Obstacle::UnreadableRegistry];
    }
    if registry.runs <= 0 && !registry.empty {
        return vec![Obstacle::SilentRegistry];
    }
    registry.unresolved.into_iter().map(Obstacle::Run).collect()
}
