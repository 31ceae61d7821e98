//! Makes one trial of the faults that no program or server could tell apart.
//!
//! Each fault gets a [`Class`] from the trace that it was planned from, and of each class a few are
//! kept. This comes after all else that leaves faults out, so what stands for a class is sure to be
//! in the plan. A wrong merge is a false pass: every rule has its argument in [`Place::class`].
//!
//! The arguments take one thing for granted. How fast a program runs beside the others is not under
//! the harness's control, so two trials that differ only in that are the same trial.

use std::collections::HashMap;

use crate::omission::{self, Omission, Omissions};
use crate::{Event, Fault, FaultKind, Footprint, Point, Trace, Visit};

/// Equal for the faults that do the same. Each holds the index of an event in the trace.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Class {
    Crash(usize),
    Drop(usize),
    Stall(usize),
    Outage(usize),
    Cancel(usize),
    SlowReply(usize),
    ReadOnly(usize),
    Race(usize),
}

/// Where a visit stands among its neighbours.
#[derive(Clone, Copy)]
struct Place {
    footprint: Footprint,
    write: bool,
    /// Its own index, or that of the first command of its batch. A batch is queued commands and the
    /// one that runs them, all sent without waiting for a reply.
    batch: usize,
    /// Whether it is the first command after the one that opens its batch.
    is_first_queued: bool,
    /// The `batch` of the request that was sent along behind it.
    next: Option<usize>,
    /// The stretches of its process's life that end at it, and that begin with its reply.
    stretches: [usize; 2],
    /// The first of the operations in a row, up to this one, that a replica would have run.
    replica_run: usize,
}

impl Place {
    fn class(&self, kind: &FaultKind) -> Option<Class> {
        use FaultKind::*;
        let is_queued = self.footprint == Footprint::Queued;
        let holds_nothing = self.footprint <= Footprint::Queued;
        let changes_nothing = self.footprint <= Footprint::Locks;
        Some(match kind {
            // A killed process remembers nothing, and its connections close, which undoes all that
            // is not lasting. So within a stretch, each crash leaves the same world behind.
            Crash => Class::Crash(self.stretches[0]),
            CrashAfter => Class::Crash(self.stretches[1]),

            // In a batch, the caller has sent everything before it hears anything, and the server
            // runs nothing before the last command. Wherever a fault cuts in before that one,
            // nothing is run and the caller has no result.
            DropRequest => Class::Drop(self.batch),
            Outage => Class::Outage(self.batch),
            StallRequest => Class::Stall(self.batch),
            Cancel => Class::Cancel(self.batch),
            Race => Class::Race(self.batch),

            // The connection closes at once, so any lock goes too. The caller sees no reply either
            // way, and the server has no sign of whether it ran the operation.
            DropReply if changes_nothing => Class::Drop(self.batch),
            // That holds for an uncommitted write too, though its drops are kept for people to name.
            OutageAfter if self.footprint <= Footprint::Session => Class::Outage(self.batch),
            // Here the connection stays open for a while, so others could feel a lock.
            StallReply if holds_nothing => Class::Stall(self.batch),
            // A caller that lives on hears the reply in both cases, after the signal.
            CancelAfter if holds_nothing => Class::Cancel(self.batch),

            // The command lands in a queue that nobody is left to run.
            Late if is_queued => Class::Drop(self.batch),
            // The caller gets this reply and then a close, with its next request sent and lost.
            DropIdle => Class::Drop(self.next?),
            // The caller gives up on the batch, and all of it runs afterwards.
            SlowReply if is_queued && self.next.is_some() => Class::SlowReply(self.batch),

            // Nothing shows that the server is read-only until it refuses something. Starting at
            // that operation only makes the refusals last longer.
            ReadOnly => Class::ReadOnly(self.replica_run),
            _ => return None,
        })
    }

    fn reason(&self, class: Class, kind: &FaultKind) -> Omission {
        match class {
            _ if self.footprint == Footprint::Queued => Omission::Queued,
            Class::Crash(_) => Omission::SameCrash,
            _ if *kind == FaultKind::DropIdle => Omission::Queued,
            _ => Omission::NoFootprint,
        }
    }
}

/// Walks a trace, and gives each visit its place.
#[derive(Default)]
struct Walker<'a> {
    places: HashMap<&'a Point, Place>,
    /// By process, the stretch that it is in. A stretch is a part of a run in which no process did
    /// anything that would outlive it.
    stretches: HashMap<&'a str, usize>,
    /// By process and link, the run of operations so far that a replica would not refuse.
    replica_runs: HashMap<(&'a str, &'a str), usize>,
}

impl<'a> Walker<'a> {
    fn places(trace: &'a Trace) -> HashMap<&'a Point, Place> {
        let mut walker = Walker::default();
        for (at, event) in trace.events.iter().enumerate() {
            match event {
                Event::Reached(visit) => walker.visit(trace, at, visit),
                Event::Started { process, .. }
                | Event::Ended { process, .. }
                | Event::Claimed { process, .. }
                | Event::Refused { process, .. } => {
                    walker.stretches.remove(process.as_str());
                    walker.replica_runs.retain(|(other, _), _| other != process);
                }
                Event::Landing { .. } => {
                    walker.stretches.clear();
                    walker.replica_runs.clear();
                }
                _ => {}
            }
        }
        walker.places
    }

    fn visit(&mut self, trace: &'a Trace, at: usize, visit: &'a Visit) {
        let is_disturbed = visit.kinds().next().is_some();
        let footprint = if is_disturbed {
            Footprint::Lasting
        } else {
            visit.footprint
        };
        let leader = visit.sent_with.and_then(|at| trace.visit(at));
        let leader = leader.and_then(|leader| self.places.get_mut(&leader.point));
        let queued = leader.as_deref().copied();
        let queued = queued.filter(|leader| leader.footprint == Footprint::Queued);
        let batch = queued.map_or(at, |leader| leader.batch);

        // Between two requests a program may write a file, unless the world saw that it wrote none.
        // It cannot be told to have done so between two that it sent together.
        let goes_on = trace.self_contained || leader.is_some();
        let ongoing = self.stretches.get(&*visit.process).filter(|_| goes_on);
        let before = ongoing.copied().unwrap_or(2 * at);
        let after = match footprint {
            Footprint::Lasting => 2 * at + 1,
            _ => before,
        };
        if let Some(leader) = leader {
            leader.next = Some(batch);
        }
        if footprint == Footprint::Lasting {
            // The others may have answered this process, or be about to.
            (self.stretches).retain(|process, _| *process == visit.process);
        }
        self.stretches.insert(&visit.process, after);

        let link = (&*visit.process, &*visit.point.link);
        let earlier = self.replica_runs.remove(&link).unwrap_or(at);
        let replica_run = match queued {
            Some(leader) if footprint == Footprint::Queued => leader.replica_run,
            Some(_) => at,
            None => earlier,
        };
        if footprint == Footprint::Nothing {
            self.replica_runs.insert(link, replica_run);
        }
        let place = Place {
            footprint,
            write: visit.write,
            batch,
            is_first_queued: queued.is_some() && visit.sent_with == Some(batch),
            next: None,
            stretches: [before, after],
            replica_run,
        };
        self.places.insert(&visit.point, place);
    }
}

/// One fault of a class.
struct Member<'a> {
    /// Its index among all the faults.
    index: usize,
    kind: &'a FaultKind,
    place: Place,
}

/// The members that are tried. The last is the one that people name: the fault at the `COMMIT` or
/// the `EXEC`, or the lost reply. Some classes keep more, where the argument for them is thinnest.
fn representatives(class: Class, members: &[Member], self_contained: bool) -> Vec<usize> {
    let first = |wanted: fn(&Member) -> bool| members.iter().find(|member| wanted(member));
    let is_plain = |member: &&Member| *member.kind != FaultKind::Late;
    let last = members.iter().rfind(is_plain).or(members.last());
    let kept = match class {
        // Within a stretch a service may have answered its own caller, and a lease may have run
        // out. Its two ends have both sides of that. Its first write is the other point that people
        // name.
        Class::Crash(_) => [
            members.first().filter(|_| self_contained),
            first(|it| it.place.write && it.place.footprint == Footprint::Session),
            last,
        ],
        // A client may connect again and send what had no answer. After the reply to `MULTI`, that
        // is every command, outside any transaction. Later, it is only some of them.
        Class::Drop(_) => {
            let tears = |it: &&Member| {
                let is_queued_write = it.place.write && it.place.footprint == Footprint::Queued;
                is_queued_write && *it.kind == FaultKind::DropRequest
            };
            let torn = members.iter().rfind(tears);
            [first(|it| it.place.is_first_queued), torn, last]
        }
        Class::ReadOnly(_) => {
            let refused = first(|it| it.place.footprint != Footprint::Nothing);
            [refused.or(last), None, None]
        }
        _ => [last, None, None],
    };
    kept.into_iter().flatten().map(|it| it.index).collect()
}

/// Takes out the faults that others stand for, and counts them. Each process's faults are in the
/// order of its visits. With two traces, two faults are merged only if both traces say so.
pub(crate) fn merge(faults: &mut Vec<Fault>, traces: &[Trace], omitted: &mut Omissions) {
    let may_merge =
        |visit: &Visit| visit.footprint != Footprint::Lasting || visit.sent_with.is_some();
    let mut visits = traces.iter().flat_map(Trace::visits);
    if !visits.any(|(_, visit)| may_merge(visit)) {
        return;
    }
    let places = Vec::from_iter(traces.iter().map(Walker::places));
    let mut classes: HashMap<Vec<Class>, Vec<Member>> = HashMap::new();
    for (index, Fault { kind, at, .. }) in faults.iter().enumerate() {
        let class = |places: &HashMap<&Point, Place>| places.get(at)?.class(kind);
        if let Some(class) = places.iter().map(class).collect() {
            let place = places[0][at];
            let member = Member { index, kind, place };
            classes.entry(class).or_default().push(member);
        }
    }
    let self_contained = traces.iter().all(|trace| trace.self_contained);
    let mut is_kept = vec![true; faults.len()];
    for (class, members) in classes {
        let kept = representatives(class[0], &members, self_contained);
        for member in members.iter().filter(|it| !kept.contains(&it.index)) {
            is_kept[member.index] = false;
            omission::add(omitted, member.place.reason(class[0], member.kind), 1);
        }
    }
    let mut is_kept = is_kept.into_iter();
    faults.retain(|_| is_kept.next() == Some(true));
}

/// Whether a late request that lands just before this visit does the same as one that lands before
/// the command ahead of it. That one was only queued, so nothing has looked at the data in between.
pub(crate) fn lands_as_before(visit: &Visit, trace: &Trace) -> bool {
    let leader = visit.sent_with.and_then(|at| trace.visit(at));
    leader.is_some_and(|leader| leader.footprint == Footprint::Queued)
}
