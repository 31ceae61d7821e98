//! Every decoder, through its link: the fuzzer's seeds, split anywhere and met by each fault.

mod driver;
mod targets;

use std::fs;
use std::path::Path;

use atmostonce_links::protocols::registry;
use atmostonce_model::{Event, Fault, FaultKind, Plan};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use self::driver::{Played, Step, play};
use self::targets::{TARGETS, Target};

/// A line of a seed is a step, with `\r`, `\n`, `\\` and `\xNN` for bytes.
fn step(line: &str) -> Step {
    let mut bytes = Vec::new();
    let mut rest = line.as_bytes();
    while let [first, after @ ..] = rest {
        let (byte, length) = match (first, after) {
            (b'\\', [b'r', ..]) => (b'\r', 2),
            (b'\\', [b'n', ..]) => (b'\n', 2),
            (b'\\', [b'\\', ..]) => (b'\\', 2),
            (b'\\', [b'x', digits @ ..]) => {
                let digits = str::from_utf8(&digits[..2]).unwrap();
                (u8::from_str_radix(digits, 16).unwrap(), 4)
            }
            _ => (*first, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    (bytes.remove(0), bytes)
}

/// Each target's conversations, with their files' names.
fn seeds() -> Vec<(&'static Target, String, Vec<Step>)> {
    let all = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/seeds");
    let mut seeds = Vec::new();
    for target in TARGETS {
        for file in all.join(target.name).read_dir().unwrap() {
            let file = file.unwrap();
            let name = format!("{}/{}", target.name, file.file_name().display());
            let text = fs::read_to_string(file.path()).unwrap();
            seeds.push((target, name, text.lines().map(step).collect()));
        }
    }
    seeds
}

/// The points and effects, or what the front found, and the errors.
fn summary(played: &Played, target: &Target) -> Vec<String> {
    let word = |event: &Event| match event {
        Event::Reached(visit) => Some(visit.point.operation.clone()),
        Event::Effect(effect) => Some(format!("effect {}", effect.name)),
        Event::Note(found) if target.link.is_none() => {
            Some(Vec::from_iter(found.split(' ').take(2)).join(" "))
        }
        Event::Error(error) => Some(format!("error {error}")),
        _ => None,
    };
    played.events.iter().filter_map(word).collect()
}

#[test]
fn each_protocol_has_a_target() {
    for protocol in registry().0 {
        let table = protocol.about().table;
        let mut links = TARGETS.iter().filter_map(|target| target.link);
        assert!(links.any(|(own, _)| own == table), "{table}");
    }
}

/// A seed that the link gave up on would lead the other tests and the fuzzer nowhere.
#[test]
fn each_seed_has_the_points_and_effects_that_its_lines_marked_with_an_equals_sign_list() {
    let mut wrong = Vec::new();
    for (target, name, steps) in seeds() {
        let listed = steps.iter().filter(|(mark, _)| *mark == b'=');
        let listed = Vec::from_iter(listed.map(|(_, text)| String::from_utf8_lossy(text)));
        let found = summary(&play(target, &steps, &[], &Plan::default()), target);
        if found != listed || found.is_empty() {
            wrong.push(format!("{name} has:\n={}", found.join("\n=")));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn however_a_seed_is_split_the_trace_and_what_each_peer_hears_are_the_same() {
    let config = ProptestConfig {
        cases: 8,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let sizes = prop::collection::vec(prop_oneof![1..3_usize, 1..40_usize], 1..12);
    for (target, name, steps) in seeds() {
        let play = |cuts: &[usize]| {
            let mut played = play(target, &steps, cuts, &Plan::default());
            for event in &mut played.events {
                // This says which requests arrived together.
                if let Event::Reached(visit) = event {
                    visit.sent_with = None;
                }
            }
            played
        };
        let whole = play(&[]);
        // A login may send the server a nonce.
        let is_steady = whole == play(&[]);
        proptest!(config.clone(), |(cuts in prop_oneof![1 => Just(vec![1]), 5 => sizes.clone()])| {
            let split = play(&cuts);
            prop_assert_eq!(&split.events, &whole.events, "{}", name);
            // In HTTP/2 the frames that keep the connection going come in any order.
            if target.name.starts_with("http2") {
                return Ok(());
            }
            prop_assert_eq!(&split.clients_heard, &whole.clients_heard, "{}", name);
            prop_assert!(!is_steady || split.servers_heard == whole.servers_heard, "{}", name);
        });
    }
}

#[test]
fn after_any_fault_at_a_seeds_last_point_the_link_ends_with_its_peers() {
    for (target, name, steps) in seeds() {
        let baseline = play(target, &steps, &[], &Plan::default());
        let Some(last) = baseline.events.iter().rev().find_map(Event::visit) else {
            continue;
        };
        for kind in FaultKind::all().filter(|kind| last.admits(kind)) {
            let fault = Fault::new(kind, last.point.clone());
            let played = play(target, &steps, &[], &Plan::default().then(fault.clone()));
            let mut visits = played.events.iter().filter_map(Event::visit);
            let has_fired = visits.any(|visit| visit.fired.contains(&fault));
            assert!(has_fired, "{name}: {fault}");
        }
    }
}
