//! Whole trials, in a world that has no processes.

mod activity;
mod jobs;
mod services;
mod world;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use atmostonce_model::{Event, Role};
use tokio::time::{Instant, sleep};

use self::world::*;
use crate::{Observers, TrialSpec};

fn count(events: &[Event], is_it: impl Fn(&Event) -> bool) -> usize {
    events.iter().filter(|event| is_it(event)).count()
}
