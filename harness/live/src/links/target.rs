//! Decides what a program gets for the place that it dials. This is the sandbox's whole policy.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::Path;

use atmostonce_links::{About, Dialled};
use atmostonce_scenario::{HostPattern, Sandbox, Scenario, THIS_MACHINE};

use super::attached::Attached;
use super::mocks;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Target {
    Link(String),
    /// A stub, with no points and no effects.
    Ignored,
    /// The real thing, unseen.
    Allowed,
    /// Nothing listens there.
    Closed,
    /// An automatic link, once the client has shown what it speaks.
    Unnamed,
    /// A server that a job with `mocks` has started.
    Mock,
    /// Another port of the trial's programs, which is really at this address.
    Own(SocketAddr),
}

impl Target {
    pub fn of(attached: &Attached, dialled: &Dialled) -> Target {
        if let Some(own) = mocks::target(attached, dialled) {
            return own;
        }
        let scenario = attached.scenario();
        let is_in = |hosts: &[HostPattern]| {
            hosts
                .iter()
                .any(|host| host.matches(&dialled.host, dialled.port))
        };
        // The very host beats a glob, and then the very port beats none.
        let links = scenario.links.iter();
        let named = links.flat_map(|link| link.hosts.iter().map(move |host| (link, host)));
        let best = named
            .filter(|(_, host)| host.matches(&dialled.host, dialled.port))
            .min_by_key(|(_, host)| (host.host != dialled.host, host.port.is_none()));
        if let Some((link, _)) = best {
            return Target::Link(link.name.clone());
        }
        let Some(sandbox) = &scenario.sandbox else {
            return Target::Closed;
        };
        let discoveries = &attached.around.config.discoveries;
        if dialled.host == THIS_MACHINE && discoveries.is_own_port(dialled.port) {
            Target::Closed
        } else if is_in(&sandbox.ignore) {
            Target::Ignored
        } else if is_in(sandbox.allowed()) && !is_proxy(scenario, dialled) {
            Target::Allowed
        } else if dialled.port == 0 && !may_be_a_servers(sandbox, dialled) {
            // Most likely, one of the trial's programs has yet to make this socket.
            Target::Closed
        } else {
            Target::Unnamed
        }
    }
}

/// Whether a program's settings name this place as its proxy, which would take it to any host.
fn is_proxy(scenario: &Scenario, dialled: &Dialled) -> bool {
    let jobs = scenario.jobs.iter().map(|job| &job.env);
    let own = jobs.chain(scenario.services.iter().map(|service| &service.env));
    let text = |text: OsString| text.to_string_lossy().into_owned();
    let inherited = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
    let mut variables = own.flat_map(|env| env.clone()).chain(inherited);
    variables.any(|(name, value)| {
        let name = name.to_lowercase();
        let after_login = value.rsplit_once('@').or(value.split_once("://"));
        let place = after_login
            .map_or(&*value, |(_, rest)| rest)
            .trim_end_matches('/');
        let is_here = |host: HostPattern| host.matches(&dialled.host, dialled.port);
        name.ends_with("_proxy") && name != "no_proxy" && place.parse().is_ok_and(is_here)
    })
}

/// A server's socket may be missing only because this machine lacks the server.
fn may_be_a_servers(sandbox: &Sandbox, dialled: &Dialled) -> bool {
    let path = Path::new(&dialled.host);
    let port = path
        .extension()
        .and_then(|last| last.to_str()?.parse::<u16>().ok());
    path.exists()
        || port.is_some_and(|port| port >= 1024)
        || protocol_in_path(sandbox, dialled).is_some()
}

/// A server's Unix socket is named after it, or is in a folder that is, or ends in its port.
pub(super) fn protocol_in_path(sandbox: &Sandbox, dialled: &Dialled) -> Option<About> {
    let path = dialled.host.to_lowercase();
    let last_two: Vec<&str> = path.rsplit('/').take(2).collect();
    let is_named = |about: &About| {
        let has_port = |port: &u16| path.ends_with(&format!(".{port}"));
        last_two.iter().any(|part| part.starts_with(about.table))
            || about.recognition.ports.iter().any(has_port)
    };
    let all = sandbox
        .automatic
        .registry
        .0
        .iter()
        .map(|protocol| protocol.about());
    all.filter(|about| dialled.port == 0 && about.can_be_recognised())
        .find(is_named)
}
