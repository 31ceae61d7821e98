//! The folder and the ports that a trial's programs are told of.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::Path;

use atmostonce_sandbox::Port;
use tempfile::TempDir;

use crate::config::TrialConfig;

pub(super) struct Site {
    /// `$TRIAL_DIR`.
    dir: TempDir,
    /// Each service's `$PORT`.
    ports: BTreeMap<String, Port>,
}

impl Site {
    pub fn new(config: &TrialConfig) -> io::Result<Site> {
        let services = config.scenario.services.iter();
        let ports = services.map(|service| Ok((service.name.clone(), Port::reserve()?)));
        Ok(Site {
            dir: TempDir::with_prefix_in("trial-", config.session.scratch())?,
            ports: ports.collect::<io::Result<_>>()?,
        })
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn ports(&self) -> BTreeMap<String, u16> {
        let ports = self.ports.iter();
        ports
            .map(|(name, it)| (name.clone(), it.number()))
            .collect()
    }

    /// Makes it as good as new for another trial, if it can be.
    pub fn clear(&self) -> bool {
        self.ports.values().all(Port::can_be_listened_on_again)
            && fs::remove_dir_all(self.dir()).is_ok()
            && fs::create_dir(self.dir()).is_ok()
    }
}
