//! Turns a plan as someone wrote it into the plan that they meant. Pinned plans and cases go
//! through here before they are run; the plans of a search are exact already.

use crate::words::{self, Unreadable};
use crate::{Capabilities, Capability, Fault, Plan, Point, Trace, Visit};

/// The traces of the baseline, as the points that a written plan can mean.
pub(crate) struct Resolver<'a>(pub &'a [Trace; 2]);

impl Resolver<'_> {
    /// An operation that is named by its first words is counted among all that begin so. After a
    /// fault only a trial shows which that is, so `run` is asked for the trace of the plan so far.
    pub fn resolve(
        &self,
        plan: &Plan,
        mut run: impl FnMut(&Plan) -> Option<Trace>,
    ) -> Result<Plan, Unreadable> {
        let mut in_full = |written: &Point, so_far: &Plan| {
            let point = self.resolve_point(written)?;
            let is_known = self.known().any(|visit| visit.point.same_operation(&point));
            if is_known || !self.known().any(|visit| is_short_for(&point, &visit.point)) {
                return Ok(point);
            }
            let trace = if so_far.depth() == 0 {
                None
            } else {
                run(so_far)
            };
            Ok(lengthened(&point, trace.as_ref().unwrap_or(&self.0[0])).unwrap_or(point))
        };
        let mut resolved = Plan::default();
        for written in plan.faults() {
            let mut fault = Fault {
                at: in_full(&written.at, &resolved)?,
                until: None,
                ..written.clone()
            };
            let refuses = |visit: &Visit| visit.point == fault.at && !visit.admits(&fault.kind);
            if self.known().any(refuses) {
                let Fault { kind, at, .. } = fault;
                return Err(Unreadable(format!("`{kind}` does not apply at {at}")));
            }
            if let Some(until) = &written.until {
                fault.until = Some(in_full(until, &resolved.then(fault.clone()))?);
            }
            resolved = resolved.then(fault);
        }
        Ok(resolved)
    }

    /// The baseline's point that is most like this one, if this one is not among them.
    pub fn nearest_point(&self, point: &Point) -> Option<String> {
        let names: Vec<String> = self.known().map(|visit| visit.point.to_string()).collect();
        let wanted = point.to_string();
        words::nearest(&wanted, names.iter().map(String::as_str))
            .filter(|name| *name != wanted)
            .map(str::to_owned)
    }

    fn known(&self) -> impl Iterator<Item = &Visit> {
        self.0
            .iter()
            .flat_map(|trace| trace.visits())
            .map(|(_, visit)| visit)
    }

    fn resolve_point(&self, written: &Point) -> Result<Point, Unreadable> {
        let on_link: Vec<&Visit> = self
            .known()
            .filter(|visit| visit.point.link == written.link)
            .collect();
        let Some(any) = on_link.first() else {
            return Ok(written.clone());
        };
        let operations = || on_link.iter().map(|visit| &visit.point.operation);
        let known = operations().find(|known| **known == written.operation);
        let known = known
            .or_else(|| operations().find(|known| known.eq_ignore_ascii_case(&written.operation)));
        let operation = known
            .cloned()
            .unwrap_or_else(|| capitalised(&written.operation, any.capabilities));

        let is_short = operations().any(|other| words::starts_with(other, &operation));
        let is_meant = |other: &String| match known {
            Some(known) => other == known,
            None => !is_short || words::starts_with(other, &operation),
        };
        let mut callers: Vec<&str> = on_link
            .iter()
            .filter(|visit| is_meant(&visit.point.operation))
            .map(|visit| visit.process.as_str())
            .collect();
        callers.sort_unstable();
        callers.dedup();
        let process = match (&written.process, callers.as_slice()) {
            (Some(name), _) if any.point.process.is_none() && *name == any.process => None,
            (Some(name), _) => Some(name.clone()),
            (None, _) if any.point.process.is_none() => None,
            (None, [only]) => Some((*only).to_owned()),
            (None, several) => {
                let choices = several.iter().map(|name| format!("`{name}:{written}`"));
                let choices = Vec::from_iter(choices).join(" or ");
                return Err(Unreadable(format!("say whose point is meant: {choices}")));
            }
        };
        Ok(Point {
            process,
            operation,
            ..written.clone()
        })
    }
}

fn is_short_for(written: &Point, point: &Point) -> bool {
    written.process == point.process
        && written.link == point.link
        && written.is_a_find() == point.is_a_find()
        && words::starts_with(&point.operation, &written.operation)
}

/// The point that these first words stand for in a trace, unless an operation there has no more
/// words than these.
fn lengthened(written: &Point, trace: &Trace) -> Option<Point> {
    let points = || trace.visits().map(|(_, visit)| &visit.point);
    if points().any(|point| point == written) {
        return None;
    }
    points()
        .filter(|point| is_short_for(written, point))
        .nth(written.occurrence as usize - 1)
        .cloned()
}

/// Methods, statements and commands are named in capitals.
fn capitalised(operation: &str, capabilities: &'static Capabilities) -> String {
    let verb = operation.split(' ').next().unwrap_or_default();
    if capabilities.have(Capability::Capitals) && verb != "connect" {
        verb.to_uppercase() + &operation[verb.len()..]
    } else {
        operation.to_owned()
    }
}
