//! From a file's keys to a scenario: checks how its parts refer to one another.

use std::collections::BTreeMap;
use std::path::PathBuf;

use atmostonce_model::{Accept, Case, Fault, FaultKind, Offers, Rules, Settings, words};

use super::error::Flaw;
use super::syntax::{self, Tables};
use super::values::{At, Word};
use super::{
    Command, Engine, GRACE, Job, Link, LinkKind, Query, Scenario, Service, Upstream, folders,
    links, secrets,
};
use crate::contents::{Extent, Readings};

pub(super) fn scenario(
    mut file: syntax::File,
    name: &str,
    dir: PathBuf,
    digest: String,
    allow_remote: bool,
) -> Result<Scenario, Flaw> {
    let mut offers = Offers::default();
    let folders = folders::all(&file)?;
    let mut jobs = jobs(file.job.take().unwrap_or_default(), &mut offers)?;
    let mut services = services(file.service.take().unwrap_or_default(), &jobs)?;
    let links = links::all(
        &file,
        &links::Context {
            dir: &dir,
            services: &services,
            allow_remote,
        },
        &mut offers,
    )?;
    let actions = actions(file.action.take().unwrap_or_default())?;
    let action_names: Vec<String> = actions.keys().cloned().collect();

    let effects = file.effects.as_ref().map(|table| {
        let query = query(
            table,
            table.sql.as_ref(),
            table.command.as_ref(),
            table.db.as_ref(),
            &links,
        )?;
        if query.is_none() && table.limit.is_none() {
            Err(table.flaw("[effects] needs `sql` or `command`"))
        } else {
            Ok(query)
        }
    });
    let claims = file.claims.as_ref().map(|table| {
        query(
            table,
            table.sql.as_ref(),
            table.command.as_ref(),
            table.db.as_ref(),
            &links,
        )
    });
    let (effects, claims) = (
        effects.transpose()?.flatten(),
        claims.transpose()?.flatten(),
    );

    let checks = file.checks.take().unwrap_or_default();
    let mut rules = rules(&file, &checks, &jobs, claims.is_some())?;
    if let Some(Query::Sql { link, sql }) = &effects {
        rules.effects_sql = Some((link.clone(), sql.clone()));
    }
    let settings = Settings {
        depth: file.depth.as_ref().map_or(1, |depth| **depth),
        kinds: kinds(file.faults.as_ref(), &action_names)?,
        cases: file
            .case
            .iter()
            .flatten()
            .map(|each| case(each, &action_names))
            .collect::<Result<_, _>>()?,
        accepts: file.accept.iter().flatten().map(accept).collect(),
        offers,
        keep_stories: true,
        ..Settings::new(file.name.as_deref().unwrap_or(name), rules)
    };
    let secrets = secrets::declared(file.secrets.unwrap_or_default(), &jobs, &services)?;
    // No `env` may lead a program past a link to the real thing.
    for env in jobs
        .iter_mut()
        .map(|job| &mut job.env)
        .chain(services.iter_mut().map(|service| &mut service.env))
    {
        env.retain(|name, _| links.iter().all(|link| link.env != *name));
    }
    let map = file.claims.as_ref().and_then(|claims| claims.map.as_ref());
    let names_effects = |link: &Link| matches!(&link.kind, LinkKind::Http { config, .. } if config.routes.iter().any(|route| route.effect.is_some()));
    let declares_effects = effects.is_some() || links.iter().any(names_effects);
    let mut scenario = Scenario {
        readings: Readings {
            seeded_claims: true,
            seeded_effects: true,
            contents: Extent::Everything,
        },
        settings,
        digest,
        timeout: file.timeout.map(|length| length.0),
        stall: file.stall.map(|length| length.0),
        clock: file.clock.map(|clock| clock.0).unwrap_or_default(),
        dir,
        setup: file.setup,
        parallel: file.parallel.unwrap_or(!links.iter().any(is_shared)),
        linger: file.linger.map(|length| length.0),
        secrets,
        folders,
        claim_map: map.map(|map| {
            map.iter()
                .map(|(state, claim)| (state.clone(), claim.0))
                .collect()
        }),
        check: checks.command,
        jobs,
        services,
        links,
        effects,
        claims,
        actions,
    };
    scenario.infer_effects(!declares_effects);
    Ok(scenario)
}

/// Whether every trial would talk to the same state.
fn is_shared(link: &Link) -> bool {
    match &link.kind {
        LinkKind::Http { upstream, .. } => matches!(upstream, Some(Upstream::Server { .. })),
        LinkKind::Database(database) => database.engine == Engine::Redis && database.url.is_some(),
    }
}

/// A name goes into points, where spaces and colons have a meaning.
pub(super) fn name(name: &At<String>) -> Result<String, Flaw> {
    if name.is_empty()
        || !name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_.".contains(c))
    {
        return Err(name.flaw(format!(
            "{:?} cannot be a name; use letters, digits, `-` and `_`",
            **name
        )));
    }
    Ok(name.to_string())
}

pub(super) fn variable(name: &At<String>) -> Result<String, Flaw> {
    if name.is_empty() || name.contains(|c: char| c.is_whitespace() || "=$/:\0".contains(c)) {
        return Err(name.flaw(format!(
            "{:?} is not the name of a variable; write it bare, as in API_URL",
            **name
        )));
    }
    Ok(name.to_string())
}

fn environment(table: Option<Tables<Word>>) -> Result<BTreeMap<String, String>, Flaw> {
    table
        .into_iter()
        .flatten()
        .map(|(name, value)| Ok((variable(&name)?, value.0)))
        .collect()
}

fn jobs(tables: Tables<syntax::Job>, offers: &mut Offers) -> Result<Vec<Job>, Flaw> {
    if tables.is_empty() {
        return Err(Flaw::general(
            "a scenario needs a job: add [job.NAME] with a `command`",
        ));
    }
    let waits: BTreeMap<&str, Option<&At<String>>> = tables
        .iter()
        .map(|(name, job)| (name.as_str(), job.after.as_ref()))
        .collect();
    for (name, after) in waits
        .iter()
        .filter_map(|(name, after)| Some((name, (*after)?)))
    {
        if !waits.contains_key(after.as_str()) {
            let names: Vec<&str> = waits.keys().copied().collect();
            return Err(after.flaw(format!(
                "there is no job `{}`; {}",
                **after,
                words::suggest(after, &names)
            )));
        }
        let chain = std::iter::successors(Some(after), |after| *waits.get(after.as_str())?);
        if chain.take(waits.len()).any(|other| other.as_str() == *name) {
            return Err(after.flaw(format!(
                "`{name}` would wait for itself; take out one `after`"
            )));
        }
    }
    let job = |(key, job): (At<String>, syntax::Job)| {
        let name = name(&key)?;
        offers
            .overlap
            .extend((job.overlap == Some(true)).then(|| name.clone()));
        offers.pause.extend(job.pause.map(|_| name.clone()));
        Ok(Job {
            name,
            command: job.command,
            recover: job.recover,
            attempts: job.attempts.map_or(3, u32::from),
            env: environment(job.env)?,
            after: job.after.map(|after| after.to_string()),
            deadline: job.deadline.map(|length| length.0),
            grace: job.grace.map_or(GRACE, |length| length.0),
            pause: job.pause.map(|length| length.0),
        })
    };
    tables.into_iter().map(job).collect()
}

fn services(tables: Tables<syntax::Service>, jobs: &[Job]) -> Result<Vec<Service>, Flaw> {
    let service = |(key, service): (At<String>, syntax::Service)| {
        if jobs.iter().any(|job| job.name == *key) {
            return Err(key.flaw(format!(
                "`{}` is already the name of a job; choose another",
                *key
            )));
        }
        let (env, grace) = (
            environment(service.env)?,
            service.grace.map_or(GRACE, |length| length.0),
        );
        Ok(Service {
            name: name(&key)?,
            command: service.command,
            env,
            ready: service.ready,
            grace,
        })
    };
    tables.into_iter().map(service).collect()
}

fn actions(tables: Tables<syntax::Action>) -> Result<BTreeMap<String, Command>, Flaw> {
    let action = |(key, action): (At<String>, syntax::Action)| {
        if FaultKind::built_in(&key).is_some() || *key == "default" {
            return Err(key.flaw(format!(
                "`{}` is already the name of a fault; choose another",
                *key
            )));
        }
        Ok((name(&key)?, action.command))
    };
    tables.into_iter().map(action).collect()
}

fn query<T>(
    table: &At<T>,
    sql: Option<&String>,
    command: Option<&Command>,
    db: Option<&At<String>>,
    links: &[Link],
) -> Result<Option<Query>, Flaw> {
    let sql = match (sql, command) {
        (Some(_), Some(_)) => return Err(table.flaw("give `sql` or `command`, not both")),
        (None, command) => return Ok(command.cloned().map(Query::Command)),
        (Some(sql), None) => sql.clone(),
    };
    let speaks_sql = |link: &&Link| matches!(&link.kind, LinkKind::Database(database) if database.engine != Engine::Redis);
    let names: Vec<&str> = links
        .iter()
        .filter(speaks_sql)
        .map(|link| link.name.as_str())
        .collect();
    let link = match (db, names.as_slice()) {
        (_, []) => {
            return Err(table
                .flaw("SQL needs a Postgres or MySQL link to run on; add one, or use `command`"));
        }
        (Some(db), _) if names.contains(&db.as_str()) => db.to_string(),
        (Some(db), _) => {
            return Err(db.flaw(format!(
                "there is no database link `{}`; {}",
                **db,
                words::suggest(db, &names)
            )));
        }
        (None, [only]) => (*only).to_owned(),
        (None, _) => {
            return Err(table.flaw(format!(
                "say with `db` which link the SQL runs on: {}",
                names.join(" or ")
            )));
        }
    };
    Ok(Some(Query::Sql { link, sql }))
}

fn rules(
    file: &syntax::File,
    checks: &syntax::Checks,
    jobs: &[Job],
    stored_claims: bool,
) -> Result<Rules, Flaw> {
    let claims = file.claims.as_ref();
    let codes = |codes: &Vec<u8>| {
        codes
            .iter()
            .map(|code| i32::from(*code))
            .collect::<Vec<_>>()
    };
    let failed = claims.and_then(|claims| claims.failed_exit.as_ref());
    let failed_exit = failed.map(|failed| codes(failed)).unwrap_or_default();
    let by_default = if stored_claims || failed_exit.contains(&0) {
        Vec::new()
    } else {
        vec![0]
    };
    let done_exit = claims
        .and_then(|claims| claims.done_exit.as_ref())
        .map_or(by_default, codes);
    if let Some((failed, code)) =
        failed.zip(failed_exit.iter().find(|code| done_exit.contains(code)))
    {
        return Err(failed.flaw(format!("exit {code} cannot claim both done and failed")));
    }
    let group = |group: &At<Vec<String>>| match group.len() {
        0 | 1 => Err(group.flaw("an `atomic` group needs two effects or more")),
        _ => Ok(group.to_vec()),
    };
    let pair = |pair: &At<Vec<String>>| {
        pair.to_vec()
            .try_into()
            .map_err(|_| pair.flaw("`before` takes pairs of effects"))
    };
    Ok(Rules {
        jobs: jobs.iter().map(|job| job.name.clone()).collect(),
        claims_given: claims.is_some() && (stored_claims || !done_exit.is_empty()),
        done_exit,
        failed_exit,
        observed_limit: file
            .effects
            .as_ref()
            .and_then(|effects| effects.limit)
            .unwrap_or(1),
        effects_sql: None,
        harmless: links::harmless(file)?,
        at_least_once: checks.at_least_once.unwrap_or(false),
        atomic: checks
            .atomic
            .iter()
            .flatten()
            .map(group)
            .collect::<Result<_, _>>()?,
        before: checks
            .before
            .iter()
            .flatten()
            .map(pair)
            .collect::<Result<_, _>>()?,
        max_attempts: checks.max_attempts.map(u32::from),
        skip: checks.skip.iter().flatten().map(|check| check.0).collect(),
    })
}

fn kinds(list: Option<&At<Vec<At<Word>>>>, actions: &[String]) -> Result<Vec<FaultKind>, Flaw> {
    let Some(list) = list else {
        return Ok(FaultKind::defaults(actions));
    };
    let mut kinds = Vec::new();
    for word in list.iter() {
        kinds.extend(
            FaultKind::parse_group(&(**word).0, actions).map_err(|error| word.flaw(error))?,
        );
    }
    kinds.sort();
    kinds.dedup();
    Ok(kinds)
}

fn case(case: &syntax::Case, actions: &[String]) -> Result<Case, Flaw> {
    let fault = |text: &At<String>| Fault::parse(text, actions).map_err(|error| text.flaw(error));
    Ok(Case {
        name: case.name.clone(),
        plan: case
            .faults
            .iter()
            .flatten()
            .map(fault)
            .collect::<Result<_, _>>()?,
        effects: case.effects.clone().unwrap_or_default(),
        claims: case
            .claims
            .iter()
            .flatten()
            .map(|(name, claim)| (name.clone(), claim.0))
            .collect(),
    })
}

fn accept(accept: &syntax::Accept) -> Accept {
    Accept {
        check: accept.check.0,
        reason: accept.reason.clone(),
        faults: accept.faults.clone(),
    }
}
