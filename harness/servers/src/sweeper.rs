//! Removing, after the harness has been killed, what does not die with it: containers, and an
//! account and its databases on a user's server. A janitor then starts this executable again, which
//! reads its order from a private file.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use atmostonce_sandbox::Janitor;

use crate::endpoint::Endpoint;
use crate::error::{Context, Error, Result};
use crate::spec::Kind;

const FLAG: &str = "--atmostonce-sweeper";

static CAN_SERVE: AtomicBool = AtomicBool::new(false);

/// Call this early in `main`. In a process that was started to be a sweeper, it never returns.
pub fn serve_if_sweeper() {
    if let [flag, order] = &std::env::args_os().skip(1).collect::<Vec<_>>()[..]
        && flag == FLAG
    {
        std::process::exit(sweep(Path::new(order)).is_err().into());
    }
    CAN_SERVE.store(true, Ordering::Relaxed);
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
        Sweeper::start(
            &[
                &endpoint.kind.to_string(),
                &endpoint.url_at(endpoint.address),
                name,
            ],
            &[],
        )
    }

    fn start(lines: &[&str], otherwise: &[&str]) -> Result<Sweeper> {
        let doing = "cannot arrange to clean up";
        let folder = crate::process::private_folder(&std::env::temp_dir()).context(doing)?;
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

/// Sweeps twice, because the harness may have died just after it asked for something to be created.
fn sweep(order: &Path) -> Result<()> {
    let order = std::fs::read_to_string(order).context("no order")?;
    let once = || match order.lines().collect::<Vec<_>>()[..] {
        #[cfg(feature = "containers")]
        ["container", name] => crate::process::remove_container(name),
        [kind, url, name] => {
            let kind = Kind::ALL
                .into_iter()
                .find(|known| known.to_string() == kind)
                .ok_or(Error::new("no kind"))?;
            crate::sql::remove_account(&Endpoint::find(kind, url, true)?, name)
        }
        _ => Err(Error::new("the order cannot be read")),
    };
    let _ = once();
    std::thread::sleep(std::time::Duration::from_secs(2));
    once()
}
