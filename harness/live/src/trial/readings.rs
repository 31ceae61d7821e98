//! Reads `[claims]` and `[effects]`, or the databases from which effects are inferred.

use std::future::pending;

use atmostonce_model::Collection;
use atmostonce_scenario::Query;
use atmostonce_trial::{Broken, StoredClaims};
use futures_util::stream::{FuturesUnordered, StreamExt};

use super::launcher::{Launcher, Setting};

type Row = Vec<Option<String>>;

pub(super) async fn claims(launcher: &Launcher) -> Result<StoredClaims, Broken> {
    let scenario = launcher.scenario();
    let mut claims = StoredClaims::new();
    for row in rows(launcher, "[claims]", &scenario.claims, split_claim).await? {
        let [name, state] = row.as_slice() else {
            return Err(format!(
                "[claims] must give two columns, an effect's name and its state, not {}",
                row.len()
            ));
        };
        let state = text(state);
        let claim = match &scenario.claim_map {
            Some(map) => map.get(state).copied(),
            None => state.parse().ok(),
        };
        let name = launcher.context.injector.redactor().name(text(name));
        claims.insert(name, claim.ok_or_else(|| state.to_owned()));
    }
    Ok(claims)
}

pub(super) async fn effects(launcher: &Launcher) -> Result<Vec<String>, Broken> {
    let whole = |line: &str| vec![Some(line.to_owned())];
    let rows = rows(launcher, "[effects]", &launcher.scenario().effects, whole).await?;
    let redactor = launcher.context.injector.redactor();
    let name = |row: &Row| redactor.name(&Vec::from_iter(row.iter().map(text)).join(" "));
    Ok(rows.iter().map(name).collect())
}

pub(super) async fn contents(launcher: &Launcher) -> Result<Vec<Collection>, Broken> {
    let scenario = launcher.scenario();
    let databases = &launcher.place.databases;
    let mut all = Vec::new();
    for link in scenario.links_to_read() {
        let what = format!("a reading of `{}`", link.name);
        let read = databases.contents(&link.name, &scenario.readings);
        all.extend(launcher.outside(&what, read).await.map_err(|why| {
            format!("{what} failed: {why}\nDeclare [effects] to have only those read.")
        })?);
    }
    let redactor = launcher.context.injector.redactor();
    for collection in &mut all {
        collection.adding = collection.adding.as_ref().map(|name| redactor.name(name));
        collection.moving = redactor.name(&collection.moving);
    }
    Ok(all)
}

/// Ends if a database that is being read is blocked while a request is late.
pub(super) async fn until_locked_out(launcher: &Launcher) {
    let scenario = launcher.scenario();
    let injector = &launcher.context.injector;
    let tables = scenario.links_to_read().filter(|link| link.about.takes_sql);
    let mut links: Vec<&str> = tables.map(|link| link.name.as_str()).collect();
    for query in [&scenario.effects, &scenario.claims] {
        if let Some(Query::Sql { link, .. }) = query {
            links.push(link);
        }
    }
    let blocked = async |link| {
        if injector.has_late_requests() {
            launcher.until_blocked(link).await;
        }
        if !injector.has_late_requests() {
            pending::<()>().await;
        }
    };
    let mut blocked: FuturesUnordered<_> = links.into_iter().map(blocked).collect();
    if blocked.next().await.is_none() {
        pending().await
    }
}

async fn rows(
    launcher: &Launcher,
    table: &str,
    query: &Option<Query>,
    split: fn(&str) -> Row,
) -> Result<Vec<Row>, Broken> {
    match query {
        None => Ok(Vec::new()),
        Some(Query::Sql { link, sql }) => {
            let what = format!("the {table} query");
            let rows = launcher.place.databases.query(link, sql);
            let rows = launcher.outside(&what, rows).await;
            rows.map_err(|why| format!("{what} failed: {why}"))
        }
        Some(Query::Command(command)) => {
            let what = format!("the {table} command");
            let finished = launcher.help(&what, command, &Setting::default()).await?;
            if !finished.succeeded() {
                let hint = "\nIt must exit 0 even when there is nothing to list yet.";
                return Err(finished.complaint() + hint);
            }
            let lines = finished.stdout.split(['\r', '\n']);
            let lines = lines.map(|line| line.trim_start_matches('\u{feff}').trim_matches(' '));
            let filled = lines.filter(|line| !line.trim().is_empty());
            Ok(filled.map(split).collect())
        }
    }
}

fn text(value: &Option<String>) -> &str {
    value.as_deref().unwrap_or("NULL").trim()
}

/// A tab divides the name from the state. Without one, so does a `|`, as database shells print it,
/// or the last space.
fn split_claim(line: &str) -> Row {
    let (name, state) = ['\t', '|', ' ']
        .iter()
        .find_map(|divider| line.rsplit_once(*divider))
        .unwrap_or((line, ""));
    vec![Some(name.to_owned()), Some(state.to_owned())]
}
