//! Finds the real names behind those that a replay file, a case or `--fault` took from a report.

use std::ops::ControlFlow;

use atmostonce_model::{Baseline, Fault, Plan, Point, Search, Selection, Settings, World};

use super::Redactor;
use super::hiding::{Marks, names_in};

/// The settings, with real names in their plans, globs, cases and accepts.
pub fn reveal(world: &mut dyn World, baseline: &Baseline, settings: &Settings) -> Settings {
    let mut settings = settings.clone();
    if let Search::Pinned(plan) = &mut settings.search {
        *plan = reveal_plan(world, baseline, plan);
    }
    let Selection { only, skip, .. } = &mut settings.selection;
    let globs = Vec::from_iter(only.iter_mut().chain(skip));
    if settings.cases.is_empty() && settings.accepts.is_empty() && globs.is_empty() {
        return settings;
    }
    let marks = Marks::of(baseline);
    for glob in globs {
        if let Ok(revealed) = marks.reveal(&glob.to_string()).parse() {
            *glob = revealed;
        }
    }
    let effects: Vec<&str> = baseline.effects().keys().map(String::as_str).collect();
    let effect = |name: &String| {
        meant(name, &effects, &marks).map_or_else(|| marks.reveal(name), str::to_owned)
    };
    for case in &mut settings.cases {
        case.plan = reveal_plan(world, baseline, &case.plan);
        let effects = case.effects.iter().map(|(name, it)| (effect(name), *it));
        case.effects = effects.collect();
        let claims = case.claims.iter().map(|(name, it)| (effect(name), *it));
        case.claims = claims.collect();
    }
    for glob in settings.accepts.iter_mut().flat_map(|it| &mut it.faults) {
        *glob = marks.reveal(glob);
    }
    settings
}

/// A point that is not found stays as it was written, and its fault never fires.
pub fn reveal_plan(world: &mut dyn World, baseline: &Baseline, written: &Plan) -> Plan {
    let mut plan = Plan::default();
    for fault in written.faults() {
        let at = reveal_point(world, baseline, &plan, &fault.at);
        let begun = Fault {
            at,
            until: None,
            ..fault.clone()
        };
        let reveal = |until| reveal_point(world, baseline, &plan.then(begun.clone()), until);
        let until = fault.until.as_ref().map(reveal);
        plan = plan.then(Fault { until, ..begun });
    }
    plan
}

/// The point may be one that only the faults before it bring about, so those are tried.
fn reveal_point(
    world: &mut dyn World,
    baseline: &Baseline,
    before: &Plan,
    written: &Point,
) -> Point {
    if !has_mark(&written.operation) {
        return written.clone();
    }
    let mut reached = Vec::new();
    if before.depth() > 0 {
        world.run(std::slice::from_ref(before), &mut |_, trace| {
            reached.extend(trace.visits().map(|(_, visit)| visit.point.clone()));
            ControlFlow::Continue(())
        });
    }
    if reached.is_empty() {
        reached = baseline.points();
    }
    let mut names = names_in(baseline);
    names.extend(reached.iter().map(|point| point.operation.clone()));
    let marks = Marks::of_names(names.iter().map(String::as_str));
    let on_link = reached.iter().filter(|point| point.link == written.link);
    let mut operations: Vec<&str> = on_link.map(|point| point.operation.as_str()).collect();
    operations.sort_unstable();
    operations.dedup();
    // What the run hid may be a credential that only another of its trials showed to be one.
    let looks_so = |name: &&str| fits(&written.operation, name);
    let by_looks = || only(operations.iter().copied().filter(looks_so));
    let operation = meant(&written.operation, &operations, &marks).or_else(by_looks);
    Point {
        operation: operation.unwrap_or(&written.operation).to_owned(),
        ..written.clone()
    }
}

fn has_mark(name: &str) -> bool {
    Redactor::marks(name).next().is_some()
}

/// The name that a report gives as `written`, or else the only one with a credential in the same
/// places.
fn meant<'a>(written: &str, names: &[&'a str], marks: &Marks) -> Option<&'a str> {
    if !has_mark(written) {
        return None;
    }
    let hidden: Vec<(&str, String)> = names.iter().map(|name| (*name, marks.hide(name))).collect();
    let same = hidden.iter().find(|(_, hidden)| hidden == written);
    let is_alike = |(_, hidden): &&(&str, String)| has_mark(hidden) && fits(written, hidden);
    let found = same.or_else(|| only(hidden.iter().filter(is_alike)));
    found.map(|(name, _)| *name)
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// Whether the name is `written` with something in place of each mark.
fn fits(written: &str, name: &str) -> bool {
    let mut marks = Redactor::marks(written).peekable();
    let Some(mut rest) = marks
        .peek()
        .and_then(|first| name.strip_prefix(&written[..first.start]))
    else {
        return false;
    };
    while let Some(mark) = marks.next() {
        let Some(next) = marks.peek() else {
            return rest.ends_with(&written[mark.end..]);
        };
        let Some((_, after)) = rest.split_once(&written[mark.end..next.start]) else {
            return false;
        };
        rest = after;
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    use atmostonce_model::{Capabilities, Rules, Stop, Trace};

    use crate::Operation;
    use crate::core::testing::gate;

    const FIRST: &str = "GET /a?token=Qv81mXw4";
    const SECOND: &str = "GET /a?token=Hn27pRt5";

    /// Counts its trials, each of which has this trace.
    struct Always(Trace, usize);

    impl World for Always {
        fn run(
            &mut self,
            _: &[Plan],
            done: &mut dyn FnMut(usize, Trace) -> ControlFlow<()>,
        ) -> Option<Stop> {
            self.1 += 1;
            let _ = done(0, self.0.clone());
            None
        }
    }

    async fn reaching(operations: &[&str]) -> Trace {
        const ANY: Capabilities = Capabilities::new(&[]);
        let gate = gate("api", "");
        for name in operations {
            gate.arrive(&Operation::new(&ANY, name.to_string(), false))
                .await;
        }
        Trace {
            events: gate.injector.take_events(),
            ..Trace::default()
        }
    }

    #[tokio::test]
    async fn a_mark_stands_for_a_point_of_the_baseline_or_of_the_faults_before_it() {
        let trace = reaching(&[FIRST]).await;
        let baseline = Baseline::learn([trace.clone(), trace], &Rules::default()).unwrap();
        let mut world = Always(reaching(&[FIRST, SECOND]).await, 0);
        let crashes = |names: [&str; 2]| {
            Plan::from_iter(names.map(|name| format!("crash at api {name} #1").parse().unwrap()))
        };
        let written = crashes(["GET /a?token=[redacted]", "GET /a?token=[redacted 2]"]);
        assert_eq!(
            reveal_plan(&mut world, &baseline, &written),
            crashes([FIRST, SECOND])
        );
        assert_eq!(world.1, 1);
    }

    #[test]
    fn a_name_fits_if_all_but_the_marks_is_the_same() {
        let written = "a [redacted] b [redacted 2] c";
        assert!(fits(written, "a 1 b 2 c"));
        for other in ["x 1 b 2 c", "a 1 x 2 c", "a 1 b 2 x"] {
            assert!(!fits(written, other), "{other}");
        }
    }
}
