//! The commands that look at the store and keep it in order.

use std::time::Duration;

use serde_json::json;
use subject_runs::{Clock, JOURNAL_SCHEMA, Journal, Obstacle, STORE_SCHEMA, preflight};
use subject_store::{OpenError, Store, sqlite_url};

use crate::{
    arguments::{Database, Reader, StoreUrl},
    exit::Exit,
    print, remote, state,
};

pub async fn log(Reader { run, store }: Reader) -> Result<(), Exit> {
    let state = state(&store, &run).await?;
    if state.pruned {
        return Err(Exit::failed(format!(
            "the log of run `{run}` has been pruned"
        )));
    }
    let store = remote(&store)?;
    let mut after = 0;
    let mut whole = 0;
    while after < state.entries {
        let page = store.entries(&run, after).await.map_err(Exit::failed)?;
        page.iter().try_for_each(print)?;
        let last = page
            .last()
            .map(|entry| entry.position)
            .filter(|last| *last > after);
        after =
            last.ok_or_else(|| Exit::failed("the store's log ends before its stated length"))?;
        whole += page.iter().filter(|entry| !entry.damaged).count() as i64;
    }
    match after - whole {
        0 => Ok(()),
        lost => Err(Exit::failed(format!(
            "damaged or missing entries: {lost}; restore them from a backup"
        ))),
    }
}

pub async fn check(store: &StoreUrl, mut urls: Vec<String>, allow_empty: bool) -> Result<(), Exit> {
    if urls.is_empty() {
        urls.push(sqlite_url(&store.default_journal()?));
    }
    let mut journals = Vec::new();
    for (number, url) in (1..).zip(&urls) {
        let opened = match Store::open_existing(url, &JOURNAL_SCHEMA).await {
            Err(OpenError::Missing { .. }) if allow_empty => {
                Store::open("sqlite::memory:", &JOURNAL_SCHEMA).await
            }
            Err(OpenError::Missing { .. }) => return refuse(&[Obstacle::EmptyJournal(number)]),
            opened => opened,
        };
        journals.push(Journal::new(
            opened.map_err(|error| Exit::usage(format!("journal {number}: {error}")))?,
        ));
    }
    let obstacles = preflight(&remote(store)?, &journals, allow_empty).await;
    if obstacles.is_empty() {
        Ok(())
    } else {
        refuse(&obstacles)
    }
}

fn refuse(obstacles: &[Obstacle]) -> Result<(), Exit> {
    let lines: Vec<_> = obstacles.iter().map(ToString::to_string).collect();
    Err(Exit::failed(format!(
        "do not deploy:\n  {}",
        lines.join("\n  ")
    )))
}

/// The journals come first, since they can be read while the store is down.
pub async fn attention(store: &StoreUrl, mut urls: Vec<String>) -> Result<(), Exit> {
    if urls.is_empty() {
        urls.extend(
            store
                .default_journal()
                .ok()
                .filter(|path| path.exists())
                .map(|path| sqlite_url(&path)),
        );
    }
    for (number, url) in (1..).zip(&urls) {
        let opened = Store::open_existing(url, &JOURNAL_SCHEMA).await;
        let journal = Journal::new(
            opened.map_err(|error| Exit::usage(format!("journal {number}: {error}")))?,
        );
        let unsettled = journal.unsettled(None).await;
        let unsettled = unsettled.map_err(|_| Exit::failed(Obstacle::UnreadableJournal(number)))?;
        for write in unsettled.unknown {
            print(
                &json!({ "why": "unknown_write", "journal": number, "run": write.run, "request": write.request }),
            )?;
        }
        for (run, request) in unsettled.damaged {
            print(
                &json!({ "why": "damaged_write", "journal": number, "run": run, "request": request }),
            )?;
        }
    }
    for stuck in remote(store)?.stuck().await.map_err(Exit::failed)? {
        let why = match &stuck.state {
            Some(state) if state.ending.is_some() => "in_doubt",
            Some(_) => "abandoned",
            None => "damaged_run",
        };
        print(&json!({ "why": why, "run": stuck.run, "state": stuck.state }))?;
    }
    Ok(())
}

pub async fn prune(database: &Database, age: Duration) -> Result<(), Exit> {
    let store = Store::open_existing(database.url()?, &STORE_SCHEMA)
        .await
        .map_err(Exit::usage)?;
    let pruned = subject_runs::prune(&store, &Clock::system(), age).await;
    print(
        &json!({ "pruned": pruned.map_err(|_| Exit::unknown("storage failure: prune again to finish"))? }),
    )
}
