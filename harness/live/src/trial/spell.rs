//! Stretches of a trial's time, and what it cost to get through them.

use std::ops::{Add, Div, Sub};
use std::time::{Duration, Instant};

use super::Trial;

/// Longer than the first back-offs of most programs. On the real clock, every trial with a service
/// waits this long.
pub(super) const SHORT_BACK_OFF: Duration = Duration::from_secs(6);
pub(super) const USUAL_BACK_OFF: Duration = Duration::from_secs(65);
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
pub(super) struct Spell {
    /// On the trial's clock.
    pub time: Duration,
    /// The clock's jumps or the links' events, whichever were more.
    pub turns: u32,
    pub real: Duration,
}

impl Spell {
    /// Whether a program that had more to do would have done it by now.
    pub fn outlasts_a_back_off(self, skips: bool) -> bool {
        let is_dear = !skips || self.real >= LONGEST_REAL_WAIT;
        let is_enough =
            |(time, turns): &(Duration, u32)| self.time >= *time && self.turns >= *turns;
        (is_dear && self.time >= SHORT_BACK_OFF) || SKIPPED_WAITS.iter().any(is_enough)
    }
}

impl Add for Spell {
    type Output = Spell;

    fn add(self, other: Spell) -> Spell {
        Spell {
            time: self.time + other.time,
            turns: self.turns + other.turns,
            real: self.real + other.real,
        }
    }
}

impl Sub for Spell {
    type Output = Spell;

    fn sub(self, earlier: Spell) -> Spell {
        Spell {
            time: self.time - earlier.time,
            turns: self.turns - earlier.turns,
            real: self.real - earlier.real,
        }
    }
}

impl Div<u32> for Spell {
    type Output = Spell;

    fn div(self, parts: u32) -> Spell {
        Spell {
            time: self.time / parts,
            turns: self.turns / parts,
            real: self.real / parts,
        }
    }
}

impl Trial {
    /// One step of a wait that has lasted `so_far`. On the skipping clock steps grow, since each
    /// costs a jump.
    pub(super) async fn step(&self, so_far: Duration) -> Spell {
        const SHORTEST: Duration = Duration::from_millis(25);
        let began = self.clock.now();
        let real = Instant::now();
        let jumps = self.clock.jumps();
        let events = self.injector.events().len();
        self.clock
            .sleep(if self.clock.skips() {
                SHORTEST.max(so_far / 4)
            } else {
                SHORTEST
            })
            .await;
        let turns = (self.clock.jumps() - jumps).max(self.injector.events().len() - events);
        Spell {
            time: self.clock.now() - began,
            turns: turns as u32,
            real: real.elapsed(),
        }
    }
}
