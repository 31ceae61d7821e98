//! The things outside a link's table that its keys may name: files, services and other machines.

use std::path::{Path, PathBuf};

use url::{Host, Url};

use super::flaw::Flaw;
use super::values::At;
use crate::core::dialled::Dialled;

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
