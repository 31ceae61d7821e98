//! What a scenario says about all that its links do not name. The live world asks it for each
//! connection that the sandbox captures.

use std::path::PathBuf;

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

    /// The one way in, so that no other machine is allowed without `--allow-remote`.
    pub fn allow(&mut self, hosts: &[HostPattern], allow_remote: bool) -> Result<(), Unreadable> {
        let remote = hosts.iter().find(|host| !host.is_on_this_machine());
        if let Some(host) = remote.filter(|_| !allow_remote) {
            return Err(Unreadable(format!(
                "{host} is not this machine, and a fault run repeats writes on purpose. Pass \
                 --allow-remote if that is safe"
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

    /// The link that stands in for a server of this protocol. `keys` are further lines of its table.
    pub fn spec(
        &self,
        protocol: &dyn Protocol,
        keys: toml::Table,
        context: &Context,
    ) -> Result<LinkSpec, Flaw> {
        let mut table = keys;
        let harmless = harmless_for(protocol, &self.harmless, &self.registry);
        if !harmless.is_empty() {
            table.insert("harmless".to_owned(), harmless.into());
        }
        let text = Value::Table(table).to_string();
        let mut spec = protocol.read(ValueDeserializer::parse(&text)?, context)?;
        if let Server::Managed(server) = &mut spec.server
            && protocol.about().takes_sql
        {
            server.schema = self.schema.clone();
            server.migrate = self.migrate.clone();
        }
        Ok(spec)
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
