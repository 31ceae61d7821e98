//! A replay at a terminal. The trial that is replayed has the terminal, so that a debugger works in
//! it. In the runs around it, the baselines and the confirmation, breakpoints are turned off.

use std::ffi::OsString;
use std::sync::{Mutex, PoisonError};

use atmostonce_sandbox::{Launch, Terminal};

/// One for a session.
pub(crate) struct Debugging {
    /// Until the baselines are done.
    waiting: Mutex<Option<Terminal>>,
    /// From then until a trial takes it.
    offered: Mutex<Option<Terminal>>,
}

impl Debugging {
    pub fn at_own_terminal() -> Option<Debugging> {
        Some(Debugging {
            waiting: Mutex::new(Some(Terminal::own()?)),
            offered: Mutex::default(),
        })
    }

    pub fn offer_terminal(&self) {
        let terminal = take(&self.waiting);
        *self.offered.lock().unwrap_or_else(PoisonError::into_inner) = terminal;
    }

    /// Only the first trial to ask after the offer gets it.
    pub fn take_terminal(&self) -> Option<Terminal> {
        take(&self.offered)
    }
}

fn take(slot: &Mutex<Option<Terminal>>) -> Option<Terminal> {
    slot.lock().unwrap_or_else(PoisonError::into_inner).take()
}

/// With nobody to answer it, `breakpoint()` would end the program, and Node would wait for ever.
pub(crate) fn pass_over_breakpoints(launch: &mut Launch) {
    let without_waits = |text: &OsString| {
        let text = text.to_str().filter(|text| text.contains("--inspect-"))?;
        let text = text.replace("--inspect-brk", "--inspect");
        Some(OsString::from(text.replace("--inspect-wait", "--inspect")))
    };
    for word in &mut launch.argv {
        *word = without_waits(word).unwrap_or_else(|| word.clone());
    }
    let own = launch.env.iter().rfind(|(name, _)| name == "NODE_OPTIONS");
    let own = own.map(|(_, options)| options.clone());
    let options = own.or_else(|| std::env::var_os("NODE_OPTIONS"));
    if let Some(options) = options.as_ref().and_then(without_waits) {
        launch.env.push(("NODE_OPTIONS".into(), options));
    }
    launch.env.push(("PYTHONBREAKPOINT".into(), "0".into()));
}
