//! Ctrl-C and SIGTERM.

use std::sync::atomic::Ordering;
use std::time::Duration;
use std::{io, thread};

use atmostonce_live::Halt;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use signal_hook::iterator::Signals;

/// `timeout -s INT` sends its signal twice in a row, which is not someone pressing again.
const ECHO: Duration = Duration::from_millis(500);

/// The signal ends the run in good order, with a partial report. A second Ctrl-C ends it at once;
/// the supervisors still clean up. SIGTERM often arrives twice, from a parent and from its group,
/// so a second one changes nothing.
pub fn halt_on_signals() -> io::Result<Halt> {
    let halt = Halt::default();
    let impatient = Halt::default();
    flag::register_conditional_default(SIGINT, impatient.clone())?;
    for signal in [SIGINT, SIGTERM] {
        flag::register(signal, halt.clone())?;
    }
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    thread::Builder::new()
        .name("signals".into())
        .spawn(move || {
            signals.forever().next();
            thread::sleep(ECHO);
            impatient.store(true, Ordering::Relaxed);
        })?;
    Ok(halt)
}
