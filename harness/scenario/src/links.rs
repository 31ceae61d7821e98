//! From a file's link tables to links. Each protocol reads its own, and what is checked here holds
//! for all.

use atmostonce_links::Reach;
use atmostonce_links::protocols::script;
use atmostonce_links::table::{At, Context, Flaw};
use atmostonce_model::Offers;

use crate::document::LinkTable;
use crate::hosts::HostPattern;
use crate::names::{name, variable};
use crate::scenario::Link;
use crate::syntax::File;

pub(super) fn all(
    tables: Vec<LinkTable>,
    file: &File,
    context: &Context,
    offers: &mut Offers,
) -> Result<Vec<Link>, Flaw> {
    let mut names = vec![script::LINK.to_owned()];
    let folders = file.files.iter().flatten().map(|(key, _)| key);
    for key in tables.iter().map(|table| &table.name).chain(folders) {
        if names.contains(key) {
            let why = format!("`{}` is already the name of a link; choose another", **key);
            return Err(key.flaw(why));
        }
        names.push(name(key)?);
    }
    let mut links: Vec<Link> = Vec::new();
    for table in tables {
        let hosts = table.address.host.map(|hosts| hosts.0).unwrap_or_default();
        let has_address = table.protocol.reached_by() == Reach::Address;
        if has_address && table.address.env.is_none() && hosts.is_empty() {
            return Err(table.name.flaw(
                "a link needs `host`, the name that programs know it by, or `env`, a variable \
                 for its URL",
            ));
        }
        let is_taken = |host: &&HostPattern| links.iter().any(|other| other.hosts.contains(host));
        if let Some(host) = hosts.iter().find(is_taken) {
            return Err(table
                .name
                .flaw(format!("{host} is already the host of another link")));
        }
        let env = table.address.env.map(|env| own_variable(&env, &links));
        let link = Link {
            name: table.name.to_string(),
            about: table.protocol.about(),
            env: env.transpose()?,
            hosts,
            spec: table.protocol.read(table.keys, context)?,
        };
        if let Some(program) = program_of(&link)
            && links.iter().any(|other| program_of(other) == Some(program))
        {
            let why = format!("`{program}` is already the program of another link");
            return Err(table.name.flaw(why));
        }
        if link.spec.duplicate {
            offers.duplicate.extend([link.name.clone()]);
        }
        if link.managed().is_some_and(|server| server.restart) {
            offers.restart.extend([link.name.clone()]);
        }
        links.push(link);
    }
    Ok(links)
}

fn program_of(link: &Link) -> Option<&str> {
    Some(&link.spec.program.as_ref()?.name)
}

fn own_variable(written: &At<String>, links: &[Link]) -> Result<String, Flaw> {
    let env = variable(written)?;
    let is_taken = links.iter().any(|other| other.env.as_ref() == Some(&env));
    if is_taken || ["PATH", "TRIAL_DIR"].contains(&&*env) {
        let why = format!("{env} is already in use; give each link a variable of its own");
        return Err(written.flaw(why));
    }
    Ok(env)
}

/// What is `harmless` on the links whose operations are judged by their names alone.
pub(super) fn harmless(links: &[Link], file: &File) -> Result<Vec<(String, String)>, Flaw> {
    let of_links = links
        .iter()
        .map(|link| (&link.name, &link.spec.harmless[..]));
    let folders = file.files.iter().flatten();
    let of_folders =
        folders.map(|(key, table)| (&**key, table.harmless.as_deref().unwrap_or_default()));
    let mut all = Vec::new();
    for (link, operations) in of_links.chain(of_folders) {
        for operation in operations {
            if operation.trim().is_empty() {
                let why = "name an operation or its first words, as in \"INSERT audit_log\"";
                return Err(operation.flaw(why));
            }
            all.push((link.clone(), operation.to_string()));
        }
    }
    Ok(all)
}
