//! The things outside a link's table that its keys may name: files, services and other machines.

use std::path::{Path, PathBuf};

use atmostonce_model::words;
use url::{Host, Url};

use super::flaw::Flaw;
use super::values::At;
use crate::core::dialled::Dialled;
use crate::core::protocol::Server;

/// A scheme that the URL of an upstream may have.
#[derive(Debug, Clone, Copy)]
pub struct Scheme {
    pub name: &'static str,
    pub usual_port: Option<u16>,
    pub tls: bool,
}

pub struct Context<'a> {
    /// The scenario's folder.
    pub dir: &'a Path,
    pub services: Vec<&'a str>,
    pub allow_remote: bool,
    /// For an automatic link: where its client connected, and whether with TLS.
    pub stands_in_for: Option<(&'a Dialled, bool)>,
}

impl Context<'_> {
    pub fn existing_file(&self, written: &At<String>) -> Result<PathBuf, Flaw> {
        let path = self.dir.join(&**written);
        if !path.is_file() {
            let name = &**written;
            return Err(written.flaw(format!(
                "there is no file {name}; paths start at the scenario's folder"
            )));
        }
        Ok(path)
    }

    /// Refuses another machine from its name alone: a fault run repeats writes on purpose.
    pub fn server_url(&self, written: &At<String>) -> Result<(Url, Host), Flaw> {
        let url = Url::parse(written.trim())
            .map_err(|error| written.flaw(format!("this is not a URL: {error}")))?;
        let host = url.host_str().and_then(|host| Host::parse(host).ok());
        let host = host.ok_or_else(|| written.flaw("this URL needs a host, such as localhost"))?;
        if !Context::is_this_machine(&host) && !self.allow_remote {
            return Err(written.flaw(format!(
                "{host} is not this machine, and a fault run repeats writes on purpose. Pass \
                 --allow-remote if that is safe"
            )));
        }
        Ok((url, host))
    }

    /// An `upstream` that is a service's name, or a URL with only a host and a port.
    pub fn upstream(&self, written: &At<String>, schemes: &[Scheme]) -> Result<Server, Flaw> {
        let text = written.as_str();
        if self.services.contains(&text) {
            return Ok(Server::Service(text.to_owned()));
        }
        let forms = schemes.iter().map(|it| format!("{}://HOST:PORT", it.name));
        let forms = Vec::from_iter(forms).join(" or ");
        if !text.contains("://") {
            let services = words::suggest(text, &self.services);
            let why = format!("`{text}` is no service and no {forms}; of services, {services}");
            return Err(written.flaw(why));
        }
        let (url, host) = self.server_url(written)?;
        let has_more = !url.username().is_empty()
            || url.password().is_some()
            || url.query().is_some()
            || url.path().len() > 1;
        let scheme = schemes.iter().find(|it| it.name == url.scheme());
        let server = scheme.filter(|_| !has_more).and_then(|scheme| {
            let port = url.port().or(scheme.usual_port)?;
            let tls = scheme.tls;
            Some(Server::Outside { host, port, tls })
        });
        server.ok_or_else(|| written.flaw(format!("write this upstream as {forms}, with no more")))
    }

    /// The URL as it was written, if there is one and it may be used.
    pub fn users_server(&self, written: Option<&At<String>>) -> Result<Option<String>, Flaw> {
        written
            .map(|url| self.server_url(url).map(|_| url.trim().to_owned()))
            .transpose()
    }

    pub fn is_this_machine(host: &Host) -> bool {
        match host {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        }
    }
}
