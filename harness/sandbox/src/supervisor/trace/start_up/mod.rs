//! Follows a command's start-up call by call, to find the last moment at which a fork of it would
//! be as good as the process itself. See [`crate::Template`].
//!
//! A moment is just before a call. It cannot be known to be the last until it has passed, so one run
//! finds its number, and a second is held there.

mod calls;
mod copyable;
mod held;

use std::time::Duration;

use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use self::calls::Effect;
pub(in crate::supervisor) use self::held::Held;
use self::held::ThreadRecord;
use super::tracee::{Syscall, Tracee};
use crate::message::{Moment, News, Outbox, Rehearsal, Start};
use crate::tree;
use crate::view::Spec;

/// A start-up that takes less CPU time than this is not worth a copy. A look at a process reads all
/// its memory, so this is also the time between two looks.
const WORTH: Duration = Duration::from_millis(100);
/// Nobody reads its output meanwhile, so this must fit in a pipe.
const MOST_PRINTED: u64 = 4096;

pub(super) struct StartUp {
    rehearsal: Rehearsal,
    view: Spec,
    moments: u32,
    best: Option<Moment>,
    /// Its CPU time at the last look.
    looked_at: Duration,
    /// A copy would have another.
    knows_its_id: bool,
    /// The descriptors that the command was started with, which any process of it would share.
    inherited: Option<Vec<(i32, String)>>,
    thread: ThreadRecord,
    printed: Vec<u8>,
    pub held: Option<Held>,
}

impl StartUp {
    pub fn new(start: &Start) -> Option<StartUp> {
        Some(StartUp {
            rehearsal: start.rehearsal?,
            view: start.view.clone()?,
            moments: 0,
            best: None,
            looked_at: Duration::ZERO,
            knows_its_id: false,
            inherited: None,
            thread: ThreadRecord::default(),
            printed: Vec::new(),
            held: None,
        })
    }

    /// Every shell asks for its id. The program that replaces it knows only what it is given.
    pub fn executed(&mut self, tracee: Tracee) {
        Tracee::stop_at_every_call(true);
        self.knows_its_id = self.knows_its_id && is_given_its_id(tracee);
        (self.inherited).get_or_insert_with(|| tree::descriptors(tracee.0).collect());
        self.thread = ThreadRecord::default();
    }

    /// The thread is about to make a call. If the start-up ends there, it is left stopped.
    pub fn enter(&mut self, tracee: Tracee, outbox: &mut Outbox) {
        let Ok(call) = tracee.syscall() else { return };
        let effect = calls::effect_of(tracee, &call);
        let ends = match effect {
            Effect::Outside => true,
            Effect::Changes | Effect::Prints if self.knows_its_id => true,
            Effect::Prints => self.printed.len() as u64 + call.arguments[2] > MOST_PRINTED,
            _ => false,
        };
        let may_be_last = ends || effect == Effect::TellsItsId;
        if may_be_last || calls::opens(&call) {
            self.moments += 1;
            let is_over = match self.rehearsal {
                Rehearsal::Whole => {
                    self.consider(tracee, may_be_last);
                    ends
                }
                Rehearsal::UpTo(Moment(last)) if ends || self.moments == last => {
                    self.hold(tracee, call);
                    true
                }
                Rehearsal::UpTo(_) => false,
            };
            if is_over {
                Tracee::stop_at_every_call(false);
                return outbox.push(&News::Rehearsed(self.best, call.number));
            }
        }
        self.note(tracee, effect, &call);
        tracee.resume();
    }

    fn note(&mut self, tracee: Tracee, effect: Effect, call: &Syscall) {
        let [first, second, third, ..] = call.arguments;
        match (effect, call.number) {
            (Effect::TellsItsId, _) => self.knows_its_id = true,
            (Effect::Prints, _) => {
                let bytes = tracee.read(second, third as usize);
                self.printed.extend(bytes.unwrap_or_default());
            }
            (_, libc::SYS_set_tid_address) => self.thread.id_at = first,
            (_, libc::SYS_set_robust_list) => self.thread.robust_list = [first, second],
            _ => {}
        }
    }

    fn consider(&mut self, tracee: Tracee, may_be_last: bool) {
        let clock = clock_getcpuclockid(Pid::from_raw(tracee.0));
        let spent = clock.and_then(|clock| clock.now());
        let spent = spent.map_or(Duration::ZERO, Duration::from);
        let is_due = spent >= WORTH && (may_be_last || spent >= self.looked_at + WORTH);
        if is_due && !self.has_open_files(tracee) {
            self.looked_at = spent;
            if self.is_copyable(tracee) {
                self.best = Some(Moment(self.moments));
            }
        }
    }

    fn hold(&mut self, tracee: Tracee, call: Syscall) {
        if !self.has_open_files(tracee) && self.is_copyable(tracee) {
            self.best = Some(Moment(self.moments));
            let printed = std::mem::take(&mut self.printed);
            self.held = Some(Held::new(tracee, call, self.thread, printed));
        }
    }

    fn has_open_files(&self, tracee: Tracee) -> bool {
        let is_inherited = |open| self.inherited.iter().any(|all| all.contains(&open));
        !tree::descriptors(tracee.0).all(is_inherited)
    }

    /// For a process that has no open files.
    fn is_copyable(&self, tracee: Tracee) -> bool {
        !self.knows_its_id && self.thread.is_of(tracee) && copyable::holds(tracee.0, &self.view)
    }
}

fn is_given_its_id(tracee: Tracee) -> bool {
    let id = tracee.0.to_string();
    ["cmdline", "environ"].iter().any(|file| {
        let text = tree::read(&format!("/proc/{id}/{file}"));
        text.is_none_or(|text| text.split(|c: char| !c.is_ascii_digit()).any(|it| it == id))
    })
}
