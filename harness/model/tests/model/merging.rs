//! Merged plans lose nothing: random programs on a toy database end in the same ways with and
//! without the shortcuts.

use std::collections::BTreeSet;

use atmostonce_model::FaultKind::*;
use atmostonce_model::*;
use proptest::prelude::*;

use crate::links::REDIS;
use crate::toy::*;

/// One call of a program's to its database client, or a change to a file of its own.
#[derive(Debug, Clone, Copy)]
enum Call {
    Read,
    /// A read that takes a lock, which is held until the next commit.
    LockingRead,
    Write,
    UncommittedWrite,
    Commit,
    /// MULTI, so many writes and EXEC, sent together.
    Batch(usize),
    /// So many writes, sent together.
    Pipeline(usize),
    WriteFile,
}

impl Call {
    fn requests(self) -> Vec<(Footprint, bool)> {
        match self {
            Call::Read => vec![(Footprint::Nothing, false)],
            Call::LockingRead => vec![(Footprint::Locks, false)],
            Call::Write | Call::Commit => vec![(Footprint::Lasting, true)],
            Call::UncommittedWrite => vec![(Footprint::Session, true)],
            Call::Batch(writes) => {
                let mut all = vec![(Footprint::Queued, false)];
                all.extend(vec![(Footprint::Queued, true); writes]);
                all.push((Footprint::Lasting, true));
                all
            }
            Call::Pipeline(writes) => vec![(Footprint::Lasting, true); writes],
            Call::WriteFile => Vec::new(),
        }
    }
}

/// What a program and its server could tell after a fault.
#[derive(Default)]
struct Witness {
    stored: Vec<String>,
    /// Undone when the connection closes.
    pending: Vec<String>,
    locks: usize,
    felt: Vec<String>,
}

impl Witness {
    fn run(&mut self, call: Call, name: &str, footprint: Footprint) {
        match (call, footprint) {
            (_, Footprint::Nothing) => {}
            (_, Footprint::Locks) => self.locks += 1,
            (_, Footprint::Queued | Footprint::Session) => self.pending.push(name.into()),
            (Call::Commit | Call::Batch(_), _) => {
                self.locks = 0;
                self.stored.append(&mut self.pending);
                self.stored.push(name.into());
            }
            _ => self.stored.push(name.into()),
        }
    }
}

/// Runs until its first fault. The note at its end says all that anybody could tell by then.
fn program(calls: &[Call], plan: &Plan) -> Trace {
    let mut tape = job_under(plan);
    tape.cause("start").on(&REDIS).link = "db";
    tape.trace.self_contained = !calls.iter().any(|call| matches!(call, Call::WriteFile));
    let mut seen = Witness::default();
    let mut is_read_only = false;
    'calls: for (line, call) in calls.iter().enumerate() {
        if let Call::WriteFile = call {
            seen.stored.push(format!("file {line}"));
        }
        let requests = call.requests();
        for (place, &(footprint, write)) in requests.iter().enumerate() {
            let name = format!("DO {line}.{place}");
            let ahead = tape.trace.events.len() - 1;
            let visit = tape.call(&name).last_visit();
            visit.footprint = footprint;
            visit.write = write;
            visit.sent_with = (place > 0).then_some(ahead);
            let fault = tape.fault();
            is_read_only |= fault == Some(ReadOnly);
            if is_read_only && (write || footprint == Footprint::Locks) {
                seen.felt.push(format!("refused at line {line}"));
                break 'calls;
            }
            let Some(kind) = fault.filter(|kind| *kind != ReadOnly) else {
                seen.run(*call, &name, footprint);
                continue;
            };
            let lands = kind.describe().request == RequestFate::DeliveredFirst || kind == DropIdle;
            if lands {
                seen.run(*call, &name, footprint);
            }
            // The replies to a batch's queued commands tell a program nothing.
            let results = |heard: usize| match call {
                Call::Batch(_) => usize::from(heard == requests.len()),
                _ => heard,
            };
            let held = (
                seen.locks,
                seen.pending
                    .iter()
                    .any(|_| matches!(call, Call::UncommittedWrite)),
            );
            let symptom = match kind {
                Crash | CrashAfter => "killed".to_owned(),
                DropRequest | DropReply => format!("closed at {line} after {}", results(place)),
                DropIdle => format!("closed at {line} after {}", results(place + 1)),
                Late if footprint == Footprint::Queued => format!("closed at {line} after 0"),
                Outage | OutageAfter => format!("down at {line} after {}", results(place)),
                StallRequest | StallReply => {
                    format!("silent at {line} after {}, {held:?}", results(place))
                }
                Cancel | CancelAfter => {
                    format!("signal at {line} after {}, {held:?}", results(place))
                }
                _ => format!("{kind} at {line} after {}", results(place)),
            };
            seen.felt.push(symptom);
            break 'calls;
        }
    }
    let Witness { stored, felt, .. } = seen;
    tape.add(Event::Note(format!("{stored:?} {felt:?}")))
        .succeed()
}

fn call() -> impl Strategy<Value = Call> {
    prop_oneof![
        4 => Just(Call::Read),
        2 => Just(Call::LockingRead),
        2 => Just(Call::Write),
        3 => Just(Call::UncommittedWrite),
        2 => Just(Call::Commit),
        2 => (1..4_usize).prop_map(Call::Batch),
        1 => (2..4_usize).prop_map(Call::Pipeline),
        2 => Just(Call::WriteFile),
    ]
}

fn search(calls: &[Call], settings: &Settings) -> Outcome {
    run(|plan| program(calls, plan), settings)
}

fn on_db(outcome: &Outcome) -> Vec<String> {
    let mut tried = texts(outcome);
    tried.retain(|plan| plan.contains(" at db "));
    Vec::from_iter(
        tried
            .iter()
            .map(|plan| plan.replace(" at db DO", "").replace(" #1", "")),
    )
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn merging_loses_no_way_for_a_trial_to_end_whatever_else_is_left_out(
        calls in prop::collection::vec(call(), 1..8),
        kinds in prop::sample::subsequence(FaultKind::defaults(&[]), 12..25),
        skipped in prop::option::of((0..4_usize, 0..3_usize)),
    ) {
        let mut settings = settings(1, &kinds);
        let glob = skipped.filter(|(line, place)| {
            calls.get(*line).is_some_and(|call| *place < call.requests().len())
        });
        let glob = glob.map(|(line, place)| format!("db DO {line}.{place}").parse().unwrap());
        settings.selection.skip.extend(glob);
        let merged = search(&calls, &settings);
        let whole = search(&calls, &settings.with(|it| it.prune = false));
        let endings = |outcome: &Outcome| {
            BTreeSet::from_iter(outcome.trial_notes().into_keys().map(str::to_owned))
        };
        prop_assert_eq!(endings(&merged), endings(&whole));
        let planned = |outcome: &Outcome| {
            outcome.trials.len() + outcome.omitted().values().sum::<usize>()
        };
        // A `late` that was merged has no landings to count.
        prop_assert!(planned(&merged) <= planned(&whole));
        prop_assert!(kinds.contains(&Late) || planned(&merged) == planned(&whole));
    }
}

#[test]
fn a_batch_gets_its_faults_at_its_last_command() {
    let kinds = [
        DropRequest,
        DropReply,
        SlowReply,
        ReadOnly,
        Crash,
        CrashAfter,
    ];
    let outcome = search(&[Call::Batch(3)], &settings(1, &kinds));
    assert_eq!(
        on_db(&outcome).join(", "),
        "read-only 0.0, drop-request 0.1, drop-request 0.3, slow-reply 0.3, drop-request 0.4, \
         drop-reply 0.4, slow-reply 0.4, read-only 0.4, crash 0.4, crash-after 0.4"
    );
    assert_eq!(outcome.omitted(), [(Omission::Queued, 20)].into());
}

#[test]
fn crashes_between_two_lasting_changes_are_merged_unless_the_program_writes_files() {
    use Call::*;
    let crashes = |calls: &[Call]| on_db(&search(calls, &settings(1, &[Crash, CrashAfter])));
    let calls = [Read, Read, UncommittedWrite, UncommittedWrite, Commit];
    assert_eq!(
        crashes(&calls),
        ["crash 2.0", "crash 4.0", "crash-after 4.0"]
    );
    assert_eq!(
        crashes(&[Read, WriteFile, Read, Write]),
        [
            "crash-after 0.0",
            "crash-after 2.0",
            "crash 3.0",
            "crash-after 3.0"
        ]
    );
}

#[test]
fn a_plan_that_was_merged_can_still_be_pinned() {
    let merged = "crash at db DO 0.2 #1";
    let outcome = search(&[Call::Batch(3)], &pinning(merged));
    assert_eq!(texts(&outcome), [merged]);
    assert_eq!(outcome.verdict(), Verdict::Holds);
}

#[test]
fn nothing_is_merged_that_the_two_baselines_disagree_on() {
    let mut baselines = 0;
    let sometimes_waits = |plan: &Plan| {
        let mut trace = program(&[Call::Pipeline(2)], plan);
        baselines += 1;
        for event in trace.events.iter_mut().filter(|_| baselines == 2) {
            if let Event::Reached(visit) = event {
                visit.sent_with = None;
            }
        }
        trace
    };
    let settings = settings(1, &[DropRequest, DropIdle]);
    assert!(run(sometimes_waits, &settings).omitted().is_empty());
    assert!(!search(&[Call::Pipeline(2)], &settings).omitted().is_empty());
}

#[test]
fn at_a_read_a_fault_before_it_and_its_twin_after_it_are_one() {
    let kinds = [
        StallRequest,
        StallReply,
        Outage,
        OutageAfter,
        Cancel,
        CancelAfter,
    ];
    let outcome = search(&[Call::Read], &settings(1, &kinds));
    assert_eq!(
        on_db(&outcome),
        ["stall-reply 0.0", "outage-after 0.0", "cancel-after 0.0"]
    );
    assert_eq!(outcome.omitted(), [(Omission::NoFootprint, 3)].into());
}

#[test]
fn each_merged_fault_is_counted_under_its_own_reason() {
    let omitted = |call, kinds: &[FaultKind]| search(&[call], &settings(1, kinds)).omitted();
    let crashes = search(&[Call::Read; 2], &settings(1, &[Crash, CrashAfter]));
    assert_eq!(crashes.omitted(), [(Omission::SameCrash, 3)].into());
    let queued = [(Omission::Queued, 1)].into();
    assert_eq!(omitted(Call::Pipeline(2), &[DropRequest, DropIdle]), queued);
}

#[test]
fn a_batch_is_raced_once_and_is_late_only_at_its_last_command() {
    let mut settings = settings(1, &[DropReply, Late, Race]);
    settings.offers.race = vec!["job".into()];
    assert_eq!(
        on_db(&search(&[Call::Batch(2)], &settings)).join(", "),
        "drop-reply 0.1, drop-reply 0.2, drop-reply 0.3, late 0.3, race 0.3"
    );
}

/// The faults of this kind that are tried at the job's three reads, with this between the first two.
fn at_reads(kind: FaultKind, between: impl Fn(&mut Tape)) -> String {
    let program = |plan: &Plan| {
        let mut tape = job_under(plan);
        tape.named().cause("x").on(&REDIS).trace.self_contained = true;
        for read in ["GET a", "GET b", "GET c"] {
            tape.process = "job".into();
            tape.call(read).last_visit().footprint = Footprint::Nothing;
            if read == "GET a" {
                between(&mut tape);
            }
        }
        tape.done()
    };
    let tried = texts(&run(program, &settings(1, &[kind])));
    String::from_iter(
        tried
            .iter()
            .filter_map(|it| it.split_once("job:api GET ")?.1.get(..1)),
    )
}

#[test]
fn crashes_are_not_merged_across_a_claim_a_landing_or_another_processs_write() {
    let claim = |tape: &mut Tape| {
        let (process, effect) = (tape.process.clone(), "x".into());
        tape.add(Event::Claimed {
            process,
            effect,
            claim: Claim::Done,
        });
    };
    let lands = |tape: &mut Tape| _ = tape.add_all([Event::Landing { visit: 1 }, Event::Landed]);
    let other = |footprint| {
        move |tape: &mut Tape| {
            tape.start("relay", Role::Service)
                .call("DO")
                .last_visit()
                .footprint = footprint
        }
    };
    assert_eq!(at_reads(Crash, other(Footprint::Nothing)), "ac");
    assert_eq!(at_reads(Crash, other(Footprint::Lasting)), "abc");
    assert_eq!(at_reads(Crash, claim), "abc");
    assert_eq!(at_reads(Crash, lands), "abc");
    assert_eq!(at_reads(ReadOnly, other(Footprint::Lasting)), "c");
    assert_eq!(at_reads(ReadOnly, claim), "ac");
}

#[test]
fn a_slow_reply_to_a_batchs_last_command_is_its_own_though_more_was_sent_behind_it() {
    let program = |plan: &Plan| {
        let mut trace = program(&[Call::Batch(1), Call::Write], plan);
        let at = Vec::from_iter(trace.visits().map(|(at, _)| at));
        if let Event::Reached(write) = &mut trace.events[at[at.len() - 1]] {
            write.sent_with = at.get(3).copied().filter(|_| at.len() == 5);
        }
        trace
    };
    let tried = on_db(&run(program, &settings(1, &[SlowReply])));
    assert_eq!(
        tried,
        ["slow-reply 0.1", "slow-reply 0.2", "slow-reply 1.0"]
    );
}

#[test]
fn no_other_command_stands_in_for_a_batchs_first_if_that_is_skipped() {
    let mut settings = settings(1, &[DropRequest]);
    settings.selection.skip = vec!["db DO 0.1".parse().unwrap()];
    assert_eq!(
        on_db(&search(&[Call::Batch(3)], &settings)),
        ["drop-request 0.3", "drop-request 0.4"]
    );
}

#[test]
fn faults_are_merged_in_a_program_that_leaves_nothing_at_any_point() {
    let program = |plan: &Plan| {
        let mut tape = job_under(plan);
        tape.call("GET a").last_visit().footprint = Footprint::Nothing;
        tape.exit(0).rows(&[("x", 1)]).done()
    };
    let tried = texts(&run(program, &settings(1, &[DropRequest, DropReply])));
    assert_eq!(tried, ["drop-reply at api GET a #1"]);
}
