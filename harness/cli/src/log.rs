//! `-v`: shows what the harness's crates log with `tracing`, on standard error.

use std::io::{self, Write};

use atmostonce_links::redactor;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::printer;

/// `verbosity` is how often `-v` was given.
pub fn start(verbosity: u8) {
    let level = match verbosity {
        0 => return,
        1 => Level::DEBUG,
        _ => Level::TRACE,
    };
    let lines = fmt::layer()
        .with_timer(fmt::time::uptime())
        .with_writer(|| Line);
    // A target matches by its start. Dependencies are left out: they log what requests contain.
    let ours = Targets::new().with_target("atmostonce", level);
    tracing_subscriber::registry().with(lines).with(ours).init();
}

/// Is given each event in one write, so no credential is split between two.
struct Line;

impl Write for Line {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        printer::eprint(&redactor().text(&String::from_utf8_lossy(event)));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
