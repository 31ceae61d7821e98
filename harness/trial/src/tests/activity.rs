//! What counts as work, and what as a poll.

use atmostonce_model::{
    Answer, Assumption, Capabilities, Cause, Counting, Effect, Exit, Footprint, Visit,
};

use super::*;
use crate::activity::{Activity, Setting};
use crate::{Elapsed, Heartbeats};

const TRIAL: Setting = Setting {
    is_baseline: false,
    skips: false,
    infers: false,
};

/// It has no answer yet, and is a write unless it is a `GET`.
fn visit(operation: &str, content: u64) -> Visit {
    Visit {
        process: "relay".into(),
        point: format!("api {operation}").parse().unwrap(),
        capabilities: &API,
        write: operation != "GET",
        footprint: Footprint::Lasting,
        sent_with: None,
        declines: &[],
        shape: content,
        values: Vec::new(),
        content,
        unjudged: Vec::new(),
        key: None,
        remnant: false,
        fired: Vec::new(),
        also_hit: None,
        answer: None,
    }
}

fn struck(visit: Visit) -> Visit {
    Visit {
        fired: vec!["crash at api x".parse().unwrap()],
        ..visit
    }
}

fn reached(visit: Visit) -> Event {
    Event::Reached(visit.into())
}

/// Whether each event is work, when they come one by one.
fn work(events: &[Event]) -> Vec<bool> {
    let heartbeats = Heartbeats::default();
    let mut activity = Activity::new(&heartbeats, TRIAL, &[]);
    Vec::from_iter(
        (1..=events.len()).map(|end| activity.any_work(&events[..end], Elapsed::default())),
    )
}

#[test]
fn a_read_is_work_the_first_time_and_when_a_fault_strikes_it() {
    let reads = [visit("GET", 1), visit("GET", 2), struck(visit("GET", 3))];
    assert_eq!(work(&reads.map(reached)), [true, false, true]);
}

#[test]
fn an_effect_is_work_until_it_has_been_repeated_more_than_enough() {
    let counting = Counting::Assumed(Assumption::default());
    let effect = Event::Effect(Effect {
        name: "x".into(),
        visit: 0,
        counting,
    });
    let events = [vec![reached(visit("PUT", 1))], vec![effect; 11]].concat();
    assert_eq!(work(&events), [[true; 11].as_slice(), &[false]].concat());
}

#[test]
fn only_a_new_write_that_nothing_struck_is_awaited_and_only_where_answers_are_prompt() {
    const SILENT: Capabilities = Capabilities::new(&[]);
    let answer = Some(Answer {
        text: "ok".into(),
        success: true,
    });
    let awaited = |visits: &[Visit]| {
        let events = Vec::from_iter(visits.iter().cloned().map(reached));
        Activity::new(&Heartbeats::default(), TRIAL, &events)
            .awaiting(&events)
            .join(" ")
    };
    let write = || visit("PUT", 1);
    assert_eq!(awaited(&[write()]), "relay");
    assert_eq!(awaited(&[Visit { answer, ..write() }, write()]), "");
    assert_eq!(awaited(&[struck(write())]), "");
    assert_eq!(
        awaited(&[Visit {
            capabilities: &SILENT,
            ..write()
        }]),
        ""
    );
}

#[test]
fn reads_after_the_jobs_are_made_alike_and_writes_are_not() {
    let shapes = |operation| {
        let (role, exit, cause) = (Role::Job, Exit::Code(0), Cause::Itself);
        let mut events = vec![Event::Ended {
            process: "job".into(),
            role,
            exit,
            cause,
        }];
        events.extend((0..9).map(|content| reached(visit(operation, content))));
        Heartbeats::default().discount(&mut events, false);
        let shapes = events.iter().filter_map(Event::visit).map(|it| it.shape);
        std::collections::BTreeSet::from_iter(shapes).len()
    };
    assert_eq!(["GET", "PUT"].map(shapes), [3, 9]);
}
