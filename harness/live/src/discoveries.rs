//! What a scenario's trials have learnt of the places that it does not name: the automatic links
//! that stand in for them, and the ports that are the programs' own. All its trials share this, so
//! a place has the same name in each.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use atmostonce_links::table::Context;
use atmostonce_links::{About, Dialled, Opening, Server};
use atmostonce_model::words;
use atmostonce_scenario::{Automatic, HostPattern, Link, Scenario};

#[derive(Default)]
pub(crate) struct Discoveries {
    links: Mutex<Vec<Link>>,
    ports: Mutex<Ports>,
}

/// Of this machine.
#[derive(Default)]
struct Ports {
    /// A program has listened there, so until it does, the port is closed.
    own: BTreeSet<u16>,
    /// A program has connected there, and no program was listening.
    asked_for: BTreeSet<u16>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Discoveries {
    /// The automatic link for this place, where a client speaks this protocol.
    pub fn link_for(
        &self,
        scenario: &Scenario,
        automatic: &Automatic,
        about: About,
        context: &Context,
    ) -> Result<Link, String> {
        let (dialled, _) = context.stands_in_for.ok_or("nothing was dialled")?;
        let mut links = lock(&self.links);
        let host = HostPattern::exactly(&dialled.host, dialled.port);
        let known = links
            .iter()
            .find(|link| link.about.table == about.table && link.hosts.contains(&host));
        if let Some(link) = known {
            return Ok(link.clone());
        }
        let spec = automatic.spec(about, context);
        let spec = spec.map_err(|flaw| format!("{dialled}: {}", flaw.message))?;
        let mut name = Automatic::name(&about, &dialled.host, dialled.port);
        while scenario.has_name(&name) || links.iter().any(|link| link.name == name) {
            // A stub's usual ports are one link, with TLS and without.
            let is_same = |link: &&mut Link| link.name == name && link.about.table == about.table;
            if let (Server::Stub, Some(link)) = (&spec.server, links.iter_mut().find(is_same)) {
                link.hosts.push(host);
                return Ok(link.clone());
            }
            name = format!("{name}-{}", dialled.port);
        }
        let link = Link {
            name,
            about,
            env: None,
            hosts: vec![host],
            spec,
        };
        tracing::info!(
            link = link.name,
            protocol = about.title,
            "an automatic link"
        );
        links.push(link.clone());
        Ok(link)
    }

    /// The protocol of this place, if a client there has answered its greeting. The next need not
    /// wait for one.
    pub fn greeter(&self, dialled: &Dialled) -> Option<About> {
        let host = HostPattern::exactly(&dialled.host, dialled.port);
        let links = lock(&self.links);
        let here = links.iter().filter(|link| link.hosts.contains(&host));
        here.map(|link| link.about)
            .find(|about| matches!(about.recognition.opening, Opening::Greeting(_)))
    }

    pub fn links(&self) -> Vec<Link> {
        let mut links = lock(&self.links).clone();
        links.retain(|link| !link.hosts.iter().all(|host| self.is_own(host)));
        links
    }

    fn is_own(&self, host: &HostPattern) -> bool {
        host.is_on_this_machine() && host.port.is_some_and(|port| self.is_own_port(port))
    }

    pub fn is_own_port(&self, port: u16) -> bool {
        lock(&self.ports).own.contains(&port)
    }

    /// Whether this is the first time that a program has connected to this port in vain.
    pub fn ask_for(&self, port: u16) -> bool {
        lock(&self.ports).asked_for.insert(port)
    }

    pub fn note_own_ports(&self, ports: Vec<u16>) {
        lock(&self.ports).own.extend(ports);
    }

    /// The number of the programs' own ports that were taken for another server's.
    pub fn mistaken_ports(&self) -> usize {
        let ports = lock(&self.ports);
        ports.own.intersection(&ports.asked_for).count()
    }

    /// What the summary says of them.
    pub fn note(&self) -> Option<String> {
        let describe = |link: &Link| format!("{} ({})", link.name, link.about.title);
        let mut links: Vec<String> = self.links().iter().map(describe).collect();
        links.sort();
        (!links.is_empty())
            .then(|| format!("Automatic links stood in for {}.", words::list(&links)))
    }
}
