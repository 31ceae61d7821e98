//! Notices that a command has set a timer which `/proc` does not show. A thread that seems to wait
//! for ever may then be woken by it.

use libc::c_long;

use super::call::Call;
use super::filter::When;
use super::handler::{Handler, Step};
use crate::message::{News, Outbox};

#[derive(Default)]
pub(super) struct HiddenTimers {
    has_told: bool,
}

impl Handler for HiddenTimers {
    fn wanted(&self) -> Vec<(c_long, When)> {
        let timeouts = [libc::SO_RCVTIMEO, libc::SO_SNDTIMEO];
        let timeouts = timeouts.map(|option| (libc::SYS_setsockopt, When::Equals(2, option as _)));
        let timers = [
            #[cfg(target_arch = "x86_64")]
            libc::SYS_alarm,
            libc::SYS_setitimer,
            libc::SYS_timer_create,
            libc::SYS_timerfd_create,
        ];
        let timers = timers.map(|number| (number, When::Always));
        timeouts.into_iter().chain(timers).collect()
    }

    fn enter(&mut self, _: &mut Call, outbox: &mut Outbox) -> Step {
        if !std::mem::replace(&mut self.has_told, true) {
            outbox.push(&News::SetsTimers);
        }
        Step::Continue
    }
}
