//! A server started from this machine's programs, with its data in a temporary folder.

use std::path::Path;
use std::sync::Mutex;

use atmostonce_sandbox::{Daemon, Launch, Port};

use super::handle::Process;
use crate::error::{Context, Result};
use crate::folder::Folder;
use crate::product::Product;
use crate::waiting::lock;

/// Fields are dropped in this order: the server is gone before its folder.
struct Native {
    daemon: Mutex<Daemon>,
    launch: Launch,
    port: Port,
    folder: Folder,
}

pub(super) fn start(product: &Product, program: &Path, password: &str) -> Result<Box<dyn Process>> {
    let folder = Folder::new(product.title, &product.native.folder);
    let folder = folder.context(format!("cannot make a folder for {product}"))?;
    let port = Port::reserve().context(format!("cannot find a port for {product}"))?;
    let mut launch = (product.native.prepare)(program, &folder, password)?;
    let on_loopback = (product.on_loopback)(port.number());
    launch.argv.extend(on_loopback.into_iter().map(Into::into));
    Ok(Box::new(Native {
        daemon: Mutex::new(folder.start(&launch)?),
        launch,
        port,
        folder,
    }))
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
        *daemon = self.folder.start(&self.launch)?;
        Ok(())
    }
}
