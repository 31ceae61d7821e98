//! Readings of the stored claims and effects, and their order.

use std::collections::BTreeMap;

use atmostonce_model::{Claim, Event, Observation};
use tracing::debug;

use crate::runtime::{Broken, RunHandle, Runtime};
use crate::trial::Trial;

/// Records what set-up has left. In the baseline it may well not be readable yet.
pub(crate) async fn seeds<R: Runtime>(trial: &Trial<R>) -> Result<(), Broken> {
    let mut seeded = Observation {
        contents: trial.runtime.read_contents().await?,
        ..Observation::default()
    };
    if trial.spec.observers.seeded_claims {
        let claims = trial.runtime.read_claims().await;
        for (name, claim) in unless_baseline(trial, claims)? {
            if claim == Ok(Claim::Done) {
                seeded.claims.insert(name, Claim::Done);
            }
        }
    }
    if trial.spec.observers.seeded_effects {
        seeded.effects = unless_baseline(trial, read_effects(trial).await)?;
    }
    trial.injector.record(Event::Seeded(seeded));
    Ok(())
}

fn unless_baseline<R: Runtime, T: Default>(
    trial: &Trial<R>,
    read: Result<T, Broken>,
) -> Result<T, Broken> {
    read.or_else(|why| trial.spec.is_baseline.then(T::default).ok_or(why))
}

pub(crate) async fn claims_and_effects<R: Runtime>(trial: &Trial<R>) -> Result<(), Broken> {
    observe(trial, trial.spec.observers.claims).await
}

pub(crate) async fn effects<R: Runtime>(trial: &Trial<R>) -> Result<(), Broken> {
    observe(trial, false).await
}

/// A late request may hold a lock on a whole table. A reading that waits for that is left out,
/// since another follows once the request has landed.
async fn observe<R: Runtime>(trial: &Trial<R>, with_claims: bool) -> Result<(), Broken> {
    let has_use = with_claims || trial.spec.observers.find_effects();
    if !has_use || !trial.phases.allow_readings() {
        return Ok(());
    }
    tokio::select! {
        biased;
        result = take_reading(trial, with_claims) => result,
        () = trial.runtime.until_locked_out() => Ok(()),
    }
}

/// Claims are read first. An effect that a `done` speaks of is then certain to be in the reading of
/// effects.
async fn take_reading<R: Runtime>(trial: &Trial<R>, with_claims: bool) -> Result<(), Broken> {
    let _turn = trial.observing.lock().await;
    let mut seen = Observation {
        since: trial.injector.events().len(),
        ..Observation::default()
    };
    if with_claims {
        seen.claims = read_claims(trial).await?;
    }
    seen.effects = read_effects(trial).await?;
    seen.contents = trial.runtime.read_contents().await?;
    // A program that is still running may have withdrawn a `failed` before it caused what was just
    // read.
    if !seen.effects.is_empty()
        && seen.claims.values().any(|claim| *claim == Claim::Failed)
        && (trial.runtime.runs().iter()).any(|run| !run.processes().is_empty())
    {
        let again = read_claims(trial).await?;
        for (name, claim) in &mut seen.claims {
            if *claim == Claim::Failed && again.get(name) != Some(claim) {
                *claim = Claim::Unknown;
            }
        }
    }
    debug!(
        claims = seen.claims.len(),
        effects = seen.effects.len(),
        "took a reading"
    );
    trial.injector.record(Event::Observed(seen));
    Ok(())
}

pub(crate) async fn read_effects<R: Runtime>(
    trial: &Trial<R>,
) -> Result<BTreeMap<String, u32>, Broken> {
    let mut counts = BTreeMap::new();
    for name in trial.runtime.read_effects().await? {
        *counts.entry(name).or_default() += 1;
    }
    Ok(counts)
}

async fn read_claims<R: Runtime>(trial: &Trial<R>) -> Result<BTreeMap<String, Claim>, Broken> {
    let unmapped = |state: String| {
        if state != "unknown" {
            let state = trial.injector.redactor().text(&state);
            trial.injector.note(format!(
                "The state \"{state:.80}\" is not in [claims] `map`, so it counts as unknown."
            ));
        }
        Claim::Unknown
    };
    let stored = trial.runtime.read_claims().await?.into_iter();
    let claims = stored.map(|(name, claim)| (name, claim.unwrap_or_else(unmapped)));
    Ok(claims.collect())
}
