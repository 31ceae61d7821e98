//! What a scenario says about all that its links do not name. The live world asks it for each
//! connection that the sandbox captures.

use std::path::{Path, PathBuf};

use atmostonce_links::table::{Command, Context, Flaw};
use atmostonce_links::{About, LinkSpec, Protocol, Registry, Server};
use atmostonce_model::Unreadable;
use toml::Value;
use toml::de::ValueDeserializer;

use crate::hosts::{HostPattern, THIS_MACHINE};

#[derive(Clone)]
pub struct Sandbox {
    pub ignore: Vec<HostPattern>,
    allow: Vec<HostPattern>,
    pub automatic: Automatic,
}

/// What holds for every automatic link.
#[derive(Clone)]
pub struct Automatic {
    pub registry: Registry,
    pub schema: Option<PathBuf>,
    pub migrate: Option<Command>,
    pub harmless: Vec<String>,
}

impl Sandbox {
    pub(super) fn new(automatic: Automatic) -> Sandbox {
        Sandbox {
            ignore: Vec::new(),
            allow: Vec::new(),
            automatic,
        }
    }

    pub fn allowed(&self) -> &[HostPattern] {
        &self.allow
    }

    pub(super) fn hosts_mut(&mut self) -> impl Iterator<Item = &mut HostPattern> {
        self.ignore.iter_mut().chain(&mut self.allow)
    }

    /// The one way in, so that no other machine is allowed without `--allow-remote`.
    pub fn allow(&mut self, hosts: &[HostPattern], allow_remote: bool) -> Result<(), Unreadable> {
        let remote = hosts.iter().find(|host| !host.is_on_this_machine());
        if let Some(host) = remote.filter(|_| !allow_remote) {
            return Err(Unreadable(format!(
                "{host} is not this machine, and a fault run repeats writes on purpose. Pass \
                 --allow-remote if that is safe. A port of this machine is written localhost:PORT, \
                 and a folder by its full path"
            )));
        }
        self.allow.extend_from_slice(hosts);
        Ok(())
    }
}

impl Automatic {
    /// The name of the link that stands in for this place. It goes into points, so it has no colon.
    pub fn name(about: &About, host: &str, port: u16) -> String {
        let host = host
            .rsplit('/')
            .next()
            .unwrap_or(host)
            .trim_matches(['.', '@']);
        let is_plain = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        let name = host.replace(|c| !is_plain(c), "-");
        let is_usual = name != THIS_MACHINE && about.recognition.ports.contains(&port);
        if is_usual || port == 0 {
            name
        } else {
            format!("{name}-{port}")
        }
    }

    /// The link that stands in for a server of this protocol.
    pub fn spec(&self, about: About, context: &Context) -> Result<LinkSpec, Flaw> {
        let protocol = self.registry.named(about.table);
        let protocol = protocol.ok_or_else(|| Flaw::general("its protocol is not known"))?;
        let harmless = harmless_for(protocol, &self.harmless, &self.registry);
        let mut table = "{}".to_owned();
        if !harmless.is_empty() {
            table = format!("{{ harmless = {} }}", Value::from(harmless));
        }
        let mut spec = protocol.read(ValueDeserializer::parse(&table)?, context)?;
        if let Server::Managed(server) = &mut spec.server
            && about.takes_sql
        {
            server.schema = self.schema.clone();
            server.migrate = self.migrate.clone();
        }
        Ok(spec)
    }

    /// What answers for an ignored host, if its protocol needs no server.
    pub fn stub(&self, about: About, dir: &Path) -> Option<LinkSpec> {
        let context = Context {
            dir,
            services: Vec::new(),
            allow_remote: false,
            stands_in_for: None,
        };
        let spec = self.spec(about, &context).ok();
        spec.filter(|spec| matches!(spec.server, Server::Stub))
    }
}

/// Of these operations, those that may be this protocol's.
pub(super) fn harmless_for(
    protocol: &dyn Protocol,
    operations: &[String],
    registry: &Registry,
) -> Vec<String> {
    let is_its_own = |operation: &&String| {
        let is_anothers = || {
            registry
                .0
                .iter()
                .any(|other| other.is_own_operation(operation) == Some(true))
        };
        protocol
            .is_own_operation(operation)
            .unwrap_or_else(|| !is_anothers())
    };
    operations.iter().filter(is_its_own).cloned().collect()
}
