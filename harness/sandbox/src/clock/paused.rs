//! The clock of [templates](crate::Template). Their copies must not find that time has passed since
//! the start-up, and an offset cannot be negative. So the start-up runs ahead of real time, and the
//! clock stands there until real time has caught up.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use nix::time::ClockId;

use super::memory::SharedPage;
use super::{Clock, nanos, real_time};

pub struct PausedClock {
    page: Arc<SharedPage>,
    /// From when on the start-up's files were stamped, and by how much they are behind.
    stamps: Vec<(i64, i64)>,
    /// On the monotonic clock.
    stands_at: i64,
}

impl Clock {
    /// One that has skipped so much time before it begins.
    pub fn ahead(by: Duration) -> io::Result<Clock> {
        let by = by.as_nanos().try_into().map_err(io::Error::other)?;
        Ok(Clock::new()?.with_head_start(by))
    }

    fn with_head_start(self, head_start: i64) -> Clock {
        self.advance(head_start);
        Clock { head_start, ..self }
    }

    /// Its programs must be held, and have no wait or timer under way.
    pub fn pause(&self) -> PausedClock {
        let jumps = self.page.jumps.used().iter();
        let stamps = jumps.map(|it| (it.since.load(SeqCst), it.offset.load(SeqCst)));
        PausedClock {
            page: self.page.clone(),
            // What is written during the pause is none of its programs' doing.
            stamps: Vec::from_iter(stamps.chain([(real_time(), 0)])),
            stands_at: self.now(),
        }
    }
}

impl PausedClock {
    /// A clock that goes on from the pause, or `None` if it is too late for that. The programs of
    /// the last such clock must have ended.
    pub fn resume(&self) -> io::Result<Option<Clock>> {
        let head_start = self.stands_at - nanos(ClockId::CLOCK_MONOTONIC);
        if head_start <= 0 {
            return Ok(None);
        }
        self.page.clear()?;
        for (since, offset) in &self.stamps {
            self.page.jumps.push(|jump| {
                jump.since.store(*since, SeqCst);
                jump.offset.store(*offset, SeqCst);
            });
        }
        Ok(Some(
            Clock::on(self.page.clone())?.with_head_start(head_start),
        ))
    }
}
