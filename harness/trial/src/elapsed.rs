//! Stretches of a trial's time, and what it cost to get through them.

use std::ops::{Add, Div, Sub};
use std::time::Duration;

/// A process that has slept this long has done what it was about to do.
pub const SETTLED: Duration = Duration::from_millis(50);

/// How long a process that never sleeps is waited for, in real time.
pub const BUSY_AT_MOST: Duration = Duration::from_secs(10);

/// Longer than the first back-offs of most programs. On the real clock, every trial with a service
/// waits this long.
pub(crate) const SHORT_BACK_OFF: Duration = Duration::from_secs(6);
pub(crate) const USUAL_BACK_OFF: Duration = Duration::from_secs(65);
/// Longer than Celery's default of three minutes.
const LONG_BACK_OFF: Duration = Duration::from_secs(200);

/// Idle time is free on the skipping clock only while nothing polls. So a wait there ends at any of
/// these lengths, if it has taken that many turns. Unlike a limit in real time, this means the same
/// under any load.
const SKIPPED_WAITS: [(Duration, u32); 3] = [
    (LONG_BACK_OFF, 0),
    (USUAL_BACK_OFF, 300),
    (SHORT_BACK_OFF, 1000),
];

/// For a program whose sleeps are too short to skip.
const LONGEST_REAL_WAIT: Duration = Duration::from_secs(15);

#[derive(Debug, Default, Clone, Copy)]
pub struct Elapsed {
    /// On the trial's clock.
    pub time: Duration,
    /// The clock's jumps or the links' events, whichever were more.
    pub turns: u32,
    /// Zero in a world that must repeat itself.
    pub real: Duration,
}

impl Elapsed {
    /// Whether a program that had more to do would have done it by now.
    pub(crate) fn outlasts_a_back_off(self, skips: bool) -> bool {
        let is_dear = !skips || self.real >= LONGEST_REAL_WAIT;
        let is_enough =
            |(time, turns): &(Duration, u32)| self.time >= *time && self.turns >= *turns;
        (is_dear && self.time >= SHORT_BACK_OFF) || SKIPPED_WAITS.iter().any(is_enough)
    }
}

/// For how much of a long wait the programs' polls are kept exact. Each costs a jump, so after
/// that the clock moves in strides, and a loop that counts its sleeps runs slow.
#[derive(Debug, Clone, Copy)]
pub struct ExactPolls {
    /// Once both of these have gone by, strides pass over the polls of drivers and event loops.
    pub time: Duration,
    pub turns: u32,
    /// Once this many have, they pass over plain sleeps too.
    pub turns_of_sleeps: u32,
}

impl Add for Elapsed {
    type Output = Elapsed;

    fn add(self, other: Elapsed) -> Elapsed {
        Elapsed {
            time: self.time + other.time,
            turns: self.turns + other.turns,
            real: self.real + other.real,
        }
    }
}

impl Sub for Elapsed {
    type Output = Elapsed;

    fn sub(self, earlier: Elapsed) -> Elapsed {
        Elapsed {
            time: self.time - earlier.time,
            turns: self.turns - earlier.turns,
            real: self.real - earlier.real,
        }
    }
}

impl Div<u32> for Elapsed {
    type Output = Elapsed;

    fn div(self, parts: u32) -> Elapsed {
        Elapsed {
            time: self.time / parts,
            turns: self.turns / parts,
            real: self.real / parts,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_wait_is_enough_only_where_a_longer_one_would_be_dear() {
        let short = |real| Elapsed {
            time: SHORT_BACK_OFF,
            turns: 0,
            real,
        };
        assert!(short(Duration::ZERO).outlasts_a_back_off(false));
        assert!(short(LONGEST_REAL_WAIT).outlasts_a_back_off(true));
        assert!(!short(Duration::ZERO).outlasts_a_back_off(true));
    }
}
