//! From a file's link tables to links.

use std::path::{Path, PathBuf};

use atmostonce_links::protocols::http::{self, Body, Reply, Route};
use atmostonce_links::protocols::script;
use atmostonce_model::{Offers, words};
use url::{Host, Url};

use super::build::{name, variable};
use super::error::Flaw;
use super::values::At;
use super::{Database, Engine, Link, LinkKind, Service, Upstream, syntax};

pub(super) struct Context<'a> {
    pub dir: &'a Path,
    pub services: &'a [Service],
    pub allow_remote: bool,
}

pub(super) fn all(
    file: &syntax::File,
    context: &Context,
    offers: &mut Offers,
) -> Result<Vec<Link>, Flaw> {
    let mut kinds = Vec::new();
    for (key, table) in file.http.iter().flatten() {
        offers
            .duplicate
            .extend((table.duplicate == Some(true)).then(|| key.to_string()));
        kinds.push((key, &table.env, http(table, context)?));
    }
    for (engine, tables) in [
        (Engine::Postgres, &file.postgres),
        (Engine::Mysql, &file.mysql),
    ] {
        for (key, table) in tables.iter().flatten() {
            let database = sql(engine, table, context)?;
            offers
                .restart
                .extend(database.restart.then(|| key.to_string()));
            kinds.push((key, &table.env, LinkKind::Database(database)));
        }
    }
    for (key, table) in file.redis.iter().flatten() {
        let url = table
            .upstream
            .as_ref()
            .map(|url| server_url(url, context).map(|_| url.to_string()))
            .transpose()?;
        let database = Database {
            engine: Engine::Redis,
            schema: None,
            migrate: None,
            url,
            image: None,
            restart: false,
        };
        kinds.push((key, &table.env, LinkKind::Database(database)));
    }

    let mut names = vec![script::LINK.to_owned()];
    for key in kinds
        .iter()
        .map(|(key, ..)| *key)
        .chain(file.files.iter().flatten().map(|(key, _)| key))
    {
        if names.contains(key) {
            return Err(key.flaw(format!(
                "`{}` is already the name of a link; choose another",
                **key
            )));
        }
        names.push(name(key)?);
    }
    let mut links: Vec<Link> = Vec::new();
    for (key, env, kind) in kinds {
        if links.iter().any(|other| other.env == **env)
            || ["PATH", "TRIAL_DIR"].contains(&env.as_str())
        {
            return Err(env.flaw(format!(
                "{} is already in use; give each link a variable of its own",
                **env
            )));
        }
        links.push(Link {
            name: key.to_string(),
            env: variable(env)?,
            kind,
        });
    }
    Ok(links)
}

/// What is `harmless` on the links whose operations are judged by their names alone.
pub(super) fn harmless(file: &syntax::File) -> Result<Vec<(String, String)>, Flaw> {
    let sql = [&file.postgres, &file.mysql]
        .into_iter()
        .flatten()
        .flatten()
        .map(|(key, table)| (key, &table.harmless));
    let redis = file
        .redis
        .iter()
        .flatten()
        .map(|(key, table)| (key, &table.harmless));
    let files = file
        .files
        .iter()
        .flatten()
        .map(|(key, table)| (key, &table.harmless));
    let mut all = Vec::new();
    for (link, operations) in sql.chain(redis).chain(files) {
        for operation in operations.iter().flatten() {
            if operation.trim().is_empty() {
                return Err(operation
                    .flaw("name an operation or its first words, as in \"INSERT audit_log\""));
            }
            all.push((link.to_string(), operation.to_string()));
        }
    }
    Ok(all)
}

fn http(table: &syntax::Http, context: &Context) -> Result<LinkKind, Flaw> {
    let mut config = http::Config {
        routes: table
            .route
            .iter()
            .flatten()
            .map(|each| route(each, context.dir))
            .collect::<Result<_, _>>()?,
        harmless: table
            .harmless
            .iter()
            .flatten()
            .map(|pattern| pattern.0.clone())
            .collect(),
        ..http::Config::default()
    };
    for (index, each) in table.route.iter().flatten().enumerate() {
        if config.routes[..index]
            .iter()
            .any(|earlier| earlier.request == each.request.0)
        {
            return Err(each
                .request
                .flaw("an earlier route has the same request, so this one would never match"));
        }
    }
    let Some(written) = &table.upstream else {
        return Ok(LinkKind::Http {
            config,
            upstream: None,
        });
    };
    let services: Vec<&str> = context
        .services
        .iter()
        .map(|service| service.name.as_str())
        .collect();
    if services.contains(&written.as_str()) {
        return Ok(LinkKind::Http {
            config,
            upstream: Some(Upstream::Service(written.to_string())),
        });
    }
    if !written.contains("://") {
        let of_services = words::suggest(written, &services);
        return Err(written.flaw(format!(
            "`{}` is no http:// URL and no service; of services, {of_services}",
            **written
        )));
    }
    let (url, host) = server_url(written, context)?;
    if url.scheme() != "http" || url.password().is_some() || url.query().is_some() {
        return Err(written.flaw(
            "an upstream is a plain http:// URL with no password or query; links do not speak TLS",
        ));
    }
    config.base_path = url.path().trim_end_matches('/').to_owned();
    config.host = (!is_loopback(&host))
        .then(|| url[url::Position::BeforeHost..url::Position::AfterPort].to_owned());
    Ok(LinkKind::Http {
        config,
        upstream: Some(Upstream::Server {
            host,
            port: url.port().unwrap_or(80),
        }),
    })
}

/// Refuses another machine from its name alone: a fault run repeats writes on purpose.
fn server_url(written: &At<String>, context: &Context) -> Result<(Url, Host), Flaw> {
    let url = Url::parse(written.trim())
        .map_err(|error| written.flaw(format!("this is not a URL: {error}")))?;
    let host = url.host_str().and_then(|host| Host::parse(host).ok());
    let host = host.ok_or_else(|| written.flaw("this URL needs a host, such as localhost"))?;
    if !is_loopback(&host) && !context.allow_remote {
        return Err(written.flaw(format!(
            "{host} is not this machine, and a fault run repeats writes on purpose. Pass --allow-remote if that is safe"
        )));
    }
    Ok((url, host))
}

fn is_loopback(host: &Host) -> bool {
    match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    }
}

fn route(table: &syntax::Route, dir: &Path) -> Result<Route, Flaw> {
    if let (Some(limit), None) = (&table.limit, &table.effect) {
        return Err(
            limit.flaw("`limit` needs an `effect`: a route has an effect only if it names one")
        );
    }
    let route = Route {
        request: table.request.0.clone(),
        effect: table.effect.clone().map(|template| template.0),
        limit: table.limit.as_ref().map_or(1, |limit| **limit),
        dedupe: table
            .dedupe
            .clone()
            .map(|dedupe| dedupe.0)
            .unwrap_or_default(),
        reply: table
            .reply
            .as_ref()
            .map(|each| reply(each, dir))
            .transpose()?,
        lookup: table.lookup.clone().map(|template| template.0),
        point: table.point.clone().map(|template| template.0),
    };
    route
        .templates()
        .try_for_each(|template| route.request.check(template))
        .map_err(|error| table.request.flaw(error))?;
    Ok(route)
}

fn reply(table: &At<syntax::Reply>, dir: &Path) -> Result<Reply, Flaw> {
    let body = match (&table.json, &table.text, &table.file) {
        (None, None, None) => Reply::default().body,
        (Some(json), None, None) => Body::Json(json.0.clone()),
        (None, Some(text), None) => Body::Text(text.clone()),
        (None, None, Some(file)) => Body::File(existing_file(file, dir)?),
        _ => return Err(table.flaw("a reply has one body: `json`, `text` or `file`")),
    };
    let status = match &table.status {
        Some(status) if !(200..600).contains(&**status) => {
            return Err(status.flaw("a status is from 200 to 599"));
        }
        status => status.as_ref().map_or(200, |status| **status),
    };
    let mut headers = Vec::new();
    for (name, value) in table.headers.iter().flatten() {
        Reply::check_header(name, &value.0).map_err(|error| name.flaw(error))?;
        headers.push((name.to_string(), value.0.clone()));
    }
    Ok(Reply {
        status,
        headers,
        body,
    })
}

fn sql(engine: Engine, table: &syntax::Sql, context: &Context) -> Result<Database, Flaw> {
    let restart = table.restart.as_ref().filter(|restart| ***restart);
    if let (Some(restart), Some(_)) = (restart, &table.url) {
        return Err(restart
            .flaw("a server of your own (`url`) cannot be restarted; take out one of the two"));
    }
    Ok(Database {
        engine,
        schema: table
            .schema
            .as_ref()
            .map(|schema| existing_file(schema, context.dir))
            .transpose()?,
        migrate: table.migrate.clone(),
        url: table
            .url
            .as_ref()
            .map(|url| server_url(url, context).map(|_| url.trim().to_owned()))
            .transpose()?,
        image: table.image.clone(),
        restart: restart.is_some(),
    })
}

fn existing_file(written: &At<String>, dir: &Path) -> Result<PathBuf, Flaw> {
    let path = dir.join(&**written);
    if !path.is_file() {
        return Err(written.flaw(format!(
            "there is no file {}; paths start at the scenario's folder",
            **written
        )));
    }
    Ok(path)
}
