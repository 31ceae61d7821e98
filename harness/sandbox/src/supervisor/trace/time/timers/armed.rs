//! The timers that one process has armed, and what must be done to each before the kernel's idea of
//! it is the trial's.

use super::timer::{Setting, Timer};
use crate::supervisor::trace::call::Call;
use crate::supervisor::trace::handler::Step;
use crate::supervisor::trace::time::trial_clock::TrialClock;

#[derive(Clone, Copy)]
enum State {
    ToRead,
    ToSet(Setting),
    FiresAt(i64),
}

struct Entry {
    timer: Timer,
    /// The offset that it has been corrected for.
    offset: i64,
    state: State,
}

#[derive(Default)]
pub(super) struct Armed(Vec<Entry>);

impl Armed {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, timer: Timer, clock: TrialClock) {
        self.remove(timer);
        self.0.push(Entry {
            timer,
            offset: clock.offset(),
            state: State::ToRead,
        });
    }

    pub fn remove(&mut self, timer: Timer) {
        self.0.retain(|entry| entry.timer != timer);
    }

    /// Some may have fired.
    pub fn read_again(&mut self) {
        for entry in &mut self.0 {
            if let State::FiresAt(_) = entry.state {
                entry.state = State::ToRead;
            }
        }
    }

    pub fn earliest(&self) -> i64 {
        let deadlines = self.0.iter().filter_map(|entry| match entry.state {
            State::FiresAt(deadline) => Some(deadline),
            State::ToRead | State::ToSet(_) => None,
        });
        deadlines.min().unwrap_or(i64::MAX)
    }

    /// The next call to make, and the timer that it is about. `None` if all are up to date.
    pub fn next(&self, call: &mut Call, clock: TrialClock) -> Option<(Timer, Step)> {
        self.0.iter().find_map(|entry| {
            let step = match entry.state {
                State::FiresAt(_) if entry.offset == clock.offset() => return None,
                State::FiresAt(_) | State::ToRead => entry.timer.ask(call),
                State::ToSet(setting) => entry.timer.set(call, setting),
            };
            Some((entry.timer, step))
        })
    }

    /// Takes the result of the call from [`Armed::next`].
    pub fn advance(&mut self, timer: Timer, call: &Call, clock: TrialClock) {
        let Some(entry) = self.0.iter_mut().find(|entry| entry.timer == timer) else {
            return;
        };
        let fires_in = |length| State::FiresAt(clock.now().saturating_add(length));
        if let State::ToSet(setting) = entry.state {
            entry.state = fires_in(setting.value);
            return;
        }
        let Some(setting) = timer.answer(call) else {
            return self.remove(timer);
        };
        let skipped = clock.offset() - entry.offset;
        entry.offset += skipped;
        entry.state = if setting.value == 0 {
            // A repeating alarm reads as zero until its signal has been taken.
            fires_in(setting.interval)
        } else if skipped == 0 || timer.has_unread_ticks(call.tracee) {
            fires_in(setting.value)
        } else {
            State::ToSet(Setting {
                value: (setting.value - skipped).max(1),
                ..setting
            })
        };
    }
}
