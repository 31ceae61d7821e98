//! A command that has done its start-up once, and of which each run is a fork.
//!
//! The start-up is all that the command does while it is one thread that only computes, and reads
//! and writes the files of its view. The process is held at the end of that, at a moment when it has
//! no file open, no lock and no shared memory, and has not asked for its process id. So a fork
//! lacks nothing, but that a thread's id from `gettid` is still the template's.
//!
//! A copy still has the template's variables, and its mappings of the clock and the view. The caller
//! keeps those true with a [`crate::PausedClock`] and a [`crate::FrozenView`], and runs one copy at a
//! time: the template's supervisor, which is the only parent that a fork can be given, serves each.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::Path;

use crate::message::{Moment, Rehearsal, Start};
use crate::supervisor_handle::State;
use crate::{Launch, Output, Run, tree};

pub struct Template {
    run: Run,
    pid: i32,
    env: Vec<(OsString, OsString)>,
}

impl Template {
    /// Runs the command's start-up, and ends it. `None` if it has no moment that is worth a copy.
    /// The command needs a view, a network and a clock, and its output merged.
    pub async fn rehearse(launch: &Launch) -> io::Result<Option<Moment>> {
        Ok(run(launch, Rehearsal::Whole).await?.1)
    }

    /// `None` if this start-up went otherwise than its rehearsal.
    pub async fn hold(launch: &Launch, at: Moment) -> io::Result<Option<Template>> {
        let (run, moment) = run(launch, Rehearsal::UpTo(at)).await?;
        let pid = run.0.handle.state().first();
        let env = launch.env.clone();
        Ok(moment.and(pid).map(|pid| Template { run, pid, env }))
    }

    /// As [`Run::start`], for the command that is held. The last copy must have been dropped.
    pub async fn copy(&self, launch: &Launch) -> io::Result<(Run, Output)> {
        debug_assert_eq!(launch.env, self.env, "a copy keeps its variables");
        let keeper = (&*self.run.0.handle, self.pid);
        Run::start_under(Some(keeper), launch.into(), launch).await
    }

    pub fn is_alive(&self) -> bool {
        let handle = &self.run.0.handle;
        handle.catch_up();
        !handle.state().closed && tree::live_process(self.pid).is_some()
    }

    pub fn works_in(&self, folder: &Path) -> bool {
        let own = fs::read_link(format!("/proc/{}/cwd", self.pid));
        own.is_ok_and(|own| folder.canonicalize().is_ok_and(|it| own.starts_with(it)))
    }
}

async fn run(launch: &Launch, rehearsal: Rehearsal) -> io::Result<(Run, Option<Moment>)> {
    let start = Start {
        rehearsal: Some(rehearsal),
        ..launch.into()
    };
    let (run, _output) = Run::start_under(None, start, launch).await?;
    let is_over = |state: &mut State| state.rehearsed.or(state.gone.then_some(None));
    let moment = run.0.until(is_over).await;
    Ok((run, moment))
}
