//! A short wait that keeps the supervisor's core awake.
//!
//! A program that starts is stopped every 100 µs or so. On a virtual machine, waking a core that
//! has gone idle costs more than dealing with the stop.

use std::cell::LazyCell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

const LONGEST: Duration = Duration::from_micros(250);

pub(super) struct Spinner {
    load: LazyCell<Option<(File, usize)>>,
}

impl Spinner {
    pub fn new() -> Spinner {
        let open = || {
            let cores = std::thread::available_parallelism().ok()?;
            Some((File::open("/proc/loadavg").ok()?, cores.get()))
        };
        Spinner {
            load: LazyCell::new(open),
        }
    }

    /// Says whether `is_ready` came true. It gives up as soon as another thread wants the core.
    pub fn spin(&self, mut is_ready: impl FnMut() -> bool) -> bool {
        let began = Instant::now();
        while began.elapsed() < LONGEST && self.has_a_core_to_spare() == Some(true) {
            if is_ready() {
                return true;
            }
        }
        false
    }

    fn has_a_core_to_spare(&self) -> Option<bool> {
        let (file, cores) = self.load.as_ref()?;
        let mut line = [0; 64];
        let length = file.read_at(&mut line, 0).ok()?;
        let (before, _) = str::from_utf8(&line[..length]).ok()?.split_once('/')?;
        let runnable: usize = before.rsplit(' ').next()?.parse().ok()?;
        Some(runnable <= *cores)
    }
}
