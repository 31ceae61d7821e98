//! Fuzzes the target that `FUZZ_TARGET` names. An input is three settings, and then a conversation
//! whose steps are divided by [`SEPARATOR`]. `scripts/fuzz` makes the first ones from `seeds`.

#![no_main]

#[path = "../../harness/links/tests/decoders/driver.rs"]
#[allow(dead_code, reason = "only the tests look at what the peers heard")]
mod driver;
#[path = "../../harness/links/tests/decoders/targets.rs"]
mod targets;

use std::sync::LazyLock;

use atmostonce_model::{Event, Fault, FaultKind, Plan, Point};

use self::driver::{Step, play};
use self::targets::{TARGETS, Target};

/// It is in no UTF-8, and in none of the seeds.
const SEPARATOR: u8 = 0xF5;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let target = TARGETS.iter().find(|target| target.name == name);
    target.expect("FUZZ_TARGET is the name of a folder in fuzz/seeds")
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [cut, kind, point, conversation @ ..] = input {
        let steps = conversation.split(|byte| *byte == SEPARATOR);
        let steps = steps.filter_map(<[u8]>::split_first);
        let steps = Vec::from_iter(steps.map(|(mark, bytes)| (*mark, bytes.to_vec())));
        try_out(&steps, (*cut).into(), (*kind).into(), (*point).into());
    }
});

/// Plays it with no fault, and again with that kind at that point, if there are so many.
fn try_out(steps: &[Step], cut: usize, kind: usize, point: usize) {
    let cuts = match cut {
        0 => Vec::new(),
        _ => vec![cut % 16 + 1, cut],
    };
    let baseline = play(&TARGET, steps, &cuts, &Plan::default());
    let visits = Vec::from_iter(baseline.events.iter().filter_map(Event::visit));
    for visit in &visits {
        let read_back: Option<Point> = visit.point.to_string().parse().ok();
        assert_eq!(
            read_back.as_ref(),
            Some(&visit.point),
            "no plan can name it"
        );
    }
    let visit = visits.get(point % visits.len().max(1));
    if let Some((visit, kind)) = visit.zip(FaultKind::all().nth(kind)) {
        let plan = Plan::default().then(Fault::new(kind, visit.point.clone()));
        play(&TARGET, steps, &cuts, &plan);
    }
}
