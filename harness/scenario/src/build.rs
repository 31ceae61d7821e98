//! From a file's keys to a scenario: checks how its parts refer to one another.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use atmostonce_links::table::{At, Command, Context, Flaw, Tables, Word};
use atmostonce_links::{Counted, Registry};
use atmostonce_model::{Accept, Case, Fault, FaultKind, Offers, Rules, Selection, Settings, words};

use crate::document::LinkTable;
use crate::names::{name, variable};
use crate::sandbox::{Automatic, Sandbox};
use crate::scenario::{Extent, Job, Link, Query, Readings, Scenario, Service};
use crate::{links, secrets, syntax};

/// The time that a cancelled run has to end.
const GRACE: Duration = Duration::from_secs(5);

/// The bytes for the details of all trials. Writing the reports takes as much again.
const ROOM: usize = 48 << 20;

pub(super) fn scenario(
    mut file: syntax::File,
    (tables, registry): (Vec<LinkTable>, &Registry),
    name: &str,
    dir: PathBuf,
    digest: String,
    allow_remote: bool,
) -> Result<Scenario, Flaw> {
    let mut offers = Offers::default();
    let folders = file.files.iter().flatten();
    let folders = folders
        .map(|(name, table)| (name.to_string(), table.path.to_string()))
        .collect();
    let mut jobs = jobs(file.job.take().unwrap_or_default(), &mut offers)?;
    let mut services = services(file.service.take().unwrap_or_default(), &jobs)?;
    let context = Context {
        dir: &dir,
        services: services.iter().map(|service| &*service.name).collect(),
        allow_remote,
        stands_in_for: None,
    };
    let actions = actions(file.action.take().unwrap_or_default())?;
    let action_names: Vec<String> = actions.keys().cloned().collect();
    let selection = selection(&file, &tables, &action_names)?;
    let links = links::all(tables, &file, &context, &mut offers)?;
    let sandbox = sandbox(&file, registry, &context)?;
    let has_automatic = file.automatic.is_some();

    let mut effects = None;
    if let Some(table) = &file.effects {
        let keys = (&table.sql, &table.command, &table.db);
        effects = query(table, keys, &links, registry, has_automatic)?;
        if effects.is_none() && table.limit.is_none() {
            return Err(table.flaw("[effects] needs `sql` or `command`"));
        }
    }
    let mut claims = None;
    if let Some(table) = &file.claims {
        let keys = (&table.sql, &table.command, &table.db);
        claims = query(table, keys, &links, registry, has_automatic)?;
    }
    let checks = file.checks.take().unwrap_or_default();
    let mut rules = rules(&file, &checks, &jobs, claims.is_some())?;
    rules.harmless = links::harmless(&links, &file)?;
    if let Some(Query::Sql { link, sql }) = &effects {
        rules.effects_sql = Some((link.clone(), sql.clone()));
    }
    let order = jobs.iter().map(|job| (&*job.name, job.after.as_deref()));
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
        offers: offers.with_races(&order.collect()),
        selection,
        keep_stories: true,
        room: Some(ROOM),
        ..Settings::new(file.name.as_deref().unwrap_or(name), rules)
    };
    let secrets = secrets::declared(file.secrets.unwrap_or_default(), &jobs, &services)?;
    // No `env` may lead a program past a link to the real thing.
    for env in jobs
        .iter_mut()
        .map(|job| &mut job.env)
        .chain(services.iter_mut().map(|service| &mut service.env))
    {
        env.retain(|name, _| links.iter().all(|link| link.env.as_ref() != Some(name)));
    }
    let map = file.claims.as_ref().and_then(|claims| claims.map.as_ref());
    let declares_effects = effects.is_some() || links.iter().any(|link| link.spec.names_effects);
    let mut scenario = Scenario {
        counted: Counted::Inferred,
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
        parallel: file.parallel.unwrap_or(!links.iter().any(Link::is_shared)),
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
        sandbox: Some(sandbox),
        effects,
        claims,
        actions,
    };
    if declares_effects {
        scenario.infer_no_effects();
    }
    Ok(scenario)
}

fn sandbox(file: &syntax::File, registry: &Registry, context: &Context) -> Result<Sandbox, Flaw> {
    let table = file.automatic.as_ref();
    let schema = table.and_then(|table| table.schema.as_ref());
    let mut sandbox = Sandbox::new(Automatic {
        registry: registry.with_addresses(),
        schema: schema.map(|file| context.existing_file(file)).transpose()?,
        migrate: table.and_then(|table| table.migrate.clone()),
        harmless: table
            .and_then(|table| table.harmless.clone())
            .unwrap_or_default(),
    });
    sandbox
        .ignore
        .extend(file.ignore.iter().flat_map(|hosts| hosts.0.clone()));
    if let Some(hosts) = &file.allow {
        let allowed = sandbox.allow(&hosts.0, context.allow_remote);
        allowed.map_err(|why| hosts.flaw(why))?;
    }
    Ok(sandbox)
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
            cwd: job.cwd.map(|cwd| cwd.0),
            after: job.after.map(|after| after.to_string()),
            deadline: job.deadline.map(|length| length.0),
            grace: job.grace.map_or(GRACE, |length| length.0),
            pause: job.pause.map(|length| length.0),
            mocks: job.mocks == Some(true),
            must_pass: job.must_pass == Some(true),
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
        let env = environment(service.env)?;
        let grace = service.grace.map_or(GRACE, |length| length.0);
        Ok(Service {
            name: name(&key)?,
            command: service.command,
            env,
            cwd: service.cwd.map(|cwd| cwd.0),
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
    (sql, command, db): (&Option<String>, &Option<Command>, &Option<At<String>>),
    links: &[Link],
    registry: &Registry,
    has_automatic: bool,
) -> Result<Option<Query>, Flaw> {
    let sql = match (sql, command) {
        (Some(_), Some(_)) => return Err(table.flaw("give `sql` or `command`, not both")),
        (None, command) => return Ok(command.clone().map(Query::Command)),
        (Some(sql), None) => sql.clone(),
    };
    let taking_sql = links.iter().filter(|link| link.about.takes_sql);
    let names: Vec<&str> = taking_sql.map(|link| link.name.as_str()).collect();
    let link = match (db, names.as_slice()) {
        (db, []) if has_automatic => db.as_deref().cloned().unwrap_or_default(),
        (_, []) => {
            let titles = registry.taking_sql(|about| about.title.to_owned());
            return Err(table.flaw(format!(
                "SQL needs a {titles} link to run on; add one, or use `command`"
            )));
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
    let must_pass = jobs.iter().filter(|job| job.must_pass);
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
        harmless: Vec::new(),
        at_least_once: checks.at_least_once.unwrap_or(false),
        no_false_unknown: checks.no_false_unknown.unwrap_or(false),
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
        must_pass: must_pass.map(|job| job.name.clone()).collect(),
        skip: checks.skip.iter().flatten().map(|check| check.0).collect(),
    })
}

fn selection(
    file: &syntax::File,
    tables: &[LinkTable],
    actions: &[String],
) -> Result<Selection, Flaw> {
    if let Some(only) = file.only.as_ref().filter(|only| only.0.is_empty()) {
        return Err(only.flaw("`only` names no point; list some, or take it out"));
    }
    let of_links = tables.iter().map(|it| (&it.name, &it.address.faults));
    let folders = file.files.iter().flatten();
    let mut link_kinds = BTreeMap::new();
    for (link, list) in of_links.chain(folders.map(|(name, table)| (name, &table.faults))) {
        if list.is_some() {
            link_kinds.insert(link.to_string(), kinds(list.as_ref(), actions)?);
        }
    }
    Ok(Selection {
        only: file.only.iter().flat_map(|it| it.0.clone()).collect(),
        skip: file.skip.iter().flat_map(|it| it.0.clone()).collect(),
        link_kinds,
    })
}

fn kinds(list: Option<&syntax::KindList>, actions: &[String]) -> Result<Vec<FaultKind>, Flaw> {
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
