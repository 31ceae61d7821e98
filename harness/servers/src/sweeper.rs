//! Removing, after the harness has been killed, what does not die with it: containers, and an
//! account and its databases on a user's server. A janitor then starts this executable again, which
//! reads its order from a private file.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use atmostonce_sandbox::Janitor;

use crate::endpoint::Endpoint;
use crate::error::{Context, Result};
use crate::private::private_folder;

const FLAG: &str = "--atmostonce-sweeper";

static CAN_SERVE: AtomicBool = AtomicBool::new(false);

/// The order, if this process was started to be a sweeper. If not, it can start itself as one.
pub(crate) fn order_to_serve() -> Option<PathBuf> {
    CAN_SERVE.store(true, Ordering::Relaxed);
    match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [flag, order] if flag == FLAG => Some(order.into()),
        _ => None,
    }
}

/// Its owner cleans up by itself before dropping this, which takes the order back.
pub(crate) struct Sweeper {
    order: PathBuf,
    _janitor: Janitor,
}

impl Sweeper {
    /// A program that cannot be its own sweeper, such as a test, relies on the `docker` command.
    #[cfg(feature = "containers")]
    pub fn of_container(name: &str) -> Result<Sweeper> {
        Sweeper::start(
            &["container", name],
            &["docker", "rm", "--force", "--volumes", name],
        )
    }

    pub fn of_account(endpoint: &Endpoint, name: &str) -> Result<Sweeper> {
        let url = endpoint.url_at(endpoint.address);
        Sweeper::start(&[endpoint.product.name, &url, name], &[])
    }

    fn start(lines: &[&str], otherwise: &[&str]) -> Result<Sweeper> {
        let doing = "cannot arrange to clean up";
        let folder = private_folder(&std::env::temp_dir()).context(doing)?;
        let order = folder.path().join("order");
        let command: Vec<OsString> = match CAN_SERVE.load(Ordering::Relaxed) {
            true => vec!["/proc/self/exe".into(), FLAG.into(), order.clone().into()],
            false => otherwise.iter().map(Into::into).collect(),
        };
        let janitor = Janitor::start(&[folder.path().into()], &command).context(doing)?;
        let _ = folder.keep();
        std::fs::write(&order, lines.join("\n")).context(doing)?;
        Ok(Sweeper {
            order,
            _janitor: janitor,
        })
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.order);
    }
}
