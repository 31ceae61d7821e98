//! What this executable does when a `Sweeper`'s janitor has started it.

use std::path::Path;

use crate::endpoint::Endpoint;
use crate::engines::engine;
use crate::error::{Context, Error, Result};
use crate::sweeper::order_to_serve;

/// Call this early in `main`. In a process that was started to be a sweeper, it never returns.
pub fn serve_if_sweeper() {
    if let Some(order) = order_to_serve() {
        std::process::exit(sweep(&order).is_err().into());
    }
}

/// Sweeps twice, because the harness may have died just after it asked for something to be created.
fn sweep(order: &Path) -> Result<()> {
    let order = std::fs::read_to_string(order).context("no order")?;
    let once = || match order.lines().collect::<Vec<_>>()[..] {
        #[cfg(feature = "containers")]
        ["container", name] => crate::process::remove_container(name),
        [table, url, name] => {
            let engine = engine(table).ok_or(Error::new("no such engine"))?;
            engine.remove_account(&Endpoint::find(engine.product(), url, true)?, name)
        }
        _ => Err(Error::new("the order cannot be read")),
    };
    let _ = once();
    std::thread::sleep(std::time::Duration::from_secs(2));
    once()
}
