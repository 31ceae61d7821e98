//! Decides what a program gets for the place that it dials. This is the sandbox's whole policy.

use std::path::Path;

use atmostonce_links::{About, Dialled};
use atmostonce_scenario::{HostPattern, Sandbox, THIS_MACHINE};

use super::attached::Attached;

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
}

impl Target {
    pub fn of(attached: &Attached, dialled: &Dialled) -> Target {
        let scenario = attached.scenario();
        let is_in = |hosts: &[HostPattern]| {
            hosts
                .iter()
                .any(|host| host.matches(&dialled.host, dialled.port))
        };
        // A link that names the very host beats one whose glob takes it in.
        let links = || scenario.links.iter().filter(|link| is_in(&link.hosts));
        let exact = links().find(|link| link.hosts.iter().any(|host| host.host == dialled.host));
        if let Some(link) = exact.or_else(|| links().next()) {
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
        } else if is_in(sandbox.allowed()) {
            Target::Allowed
        } else if dialled.port == 0
            && protocol_in_path(sandbox, dialled).is_none()
            && !Path::new(&dialled.host).exists()
        {
            // Most likely, one of the trial's programs has yet to make this socket.
            Target::Closed
        } else {
            Target::Unnamed
        }
    }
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
    all.filter(|_| dialled.port == 0).find(is_named)
}
