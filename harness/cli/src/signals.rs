//! Ctrl-C and SIGTERM.

use std::io;

use atmostonce_live::Halt;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// The signal ends the run in good order, with a partial report. A second Ctrl-C ends it at once; the keepers still
/// clean up. SIGTERM often arrives twice, from a parent and from its group, so a second one changes nothing.
pub fn halt_on_signals() -> io::Result<Halt> {
    let (halt, pressed) = (Halt::default(), Halt::default());
    flag::register_conditional_default(SIGINT, pressed.clone())?;
    for signal in [SIGINT, SIGTERM] {
        flag::register(signal, halt.clone())?;
    }
    // `timeout -s INT` also sends its signal twice in a row, which is not someone pressing again.
    let halted = halt.clone();
    std::thread::Builder::new().spawn(move || {
        use std::sync::atomic::Ordering::Relaxed;
        while !pressed.load(Relaxed) {
            let was_halted = halted.load(Relaxed);
            std::thread::sleep(std::time::Duration::from_millis(500));
            pressed.store(was_halted, Relaxed);
        }
    })?;
    Ok(halt)
}
