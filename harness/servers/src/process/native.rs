//! A server started from this machine's programs, with its data in a temporary folder.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use atmostonce_sandbox::{Daemon, Launch, Port, ServerClock, Timeouts};

use super::handle::Process;
use crate::error::{Context, Result};
use crate::folder::Folder;
use crate::product::Product;
use crate::waiting::lock;

/// All that it takes to start a server, and more like it.
#[derive(Clone)]
pub(super) struct Recipe {
    pub product: &'static Product,
    pub program: PathBuf,
    pub password: String,
    /// `None` if it is to keep real time.
    pub timeouts: Option<Timeouts>,
}

/// A server's data as a crash would have left it, from which others can start.
pub(crate) struct SavedData {
    pub(super) recipe: Recipe,
    folder: Folder,
}

/// Fields are dropped in this order: the server is gone before its folder.
pub(super) struct Native {
    daemon: Mutex<Daemon>,
    clock: Option<Arc<ServerClock>>,
    launch: Launch,
    recipe: Recipe,
    port: Port,
    folder: Folder,
}

impl Recipe {
    pub fn start(self) -> Result<Native> {
        let folder = self.new_folder()?;
        self.start_in(folder)
    }

    fn new_folder(&self) -> Result<Folder> {
        let product = self.product;
        Folder::new(product.title, &product.native.folder)
            .context(format!("cannot make a folder for {product}"))
    }

    fn start_in(self, folder: Folder) -> Result<Native> {
        let product = self.product;
        let port = Port::reserve().context(format!("cannot find a port for {product}"))?;
        let mut launch = (product.native.prepare)(&self.program, &folder, &self.password)?;
        let on_loopback = (product.on_loopback)(port.number());
        launch.argv.extend(on_loopback.into_iter().map(Into::into));
        let clock = self.timeouts.map(ServerClock::new).transpose();
        let clock = clock.context("cannot make a clock")?.map(Arc::new);
        Ok(Native {
            daemon: Mutex::new(folder.start_on(clock.as_deref(), &launch)?),
            clock,
            launch,
            recipe: self,
            port,
            folder,
        })
    }
}

impl SavedData {
    pub(super) fn start(&self) -> Result<Native> {
        let folder = self.recipe.new_folder()?;
        let copied = folder.copy_data(&self.folder);
        copied.context("cannot copy a server's data")?;
        self.recipe.clone().start_in(folder)
    }
}

impl Native {
    pub fn note_ready(&self) {
        if let Some(clock) = &self.clock {
            clock.note_ready(lock(&self.daemon).probe());
        }
    }

    pub fn clock(&self) -> Option<&Arc<ServerClock>> {
        self.clock.as_ref().filter(|clock| clock.is_followed())
    }

    pub fn save(&self) -> Result<SavedData> {
        let folder = self.recipe.new_folder()?;
        let copied = lock(&self.daemon).while_stopped(|| folder.copy_data(&self.folder));
        copied.context("cannot copy a server's data")?;
        Ok(SavedData {
            recipe: self.recipe.clone(),
            folder,
        })
    }
}

impl Process for Native {
    fn port(&self) -> u16 {
        self.port.number()
    }

    fn has_ended(&self) -> bool {
        lock(&self.daemon).exit().is_some()
    }

    fn log(&self) -> String {
        self.folder.log()
    }

    fn kill_and_start(&self) -> Result<()> {
        let mut daemon = lock(&self.daemon);
        daemon.kill();
        *daemon = self.folder.start_on(self.clock.as_deref(), &self.launch)?;
        Ok(())
    }
}
