//! Turns a plan as someone wrote it into the plan that they meant.

use crate::words::{self, Unreadable};
use crate::{Baseline, Fault, Medium, Plan, Point, Visit};

impl Baseline {
    /// Corrects the case of operations, adds or drops `PROCESS:`, and refuses a fault that cannot strike there.
    pub fn resolve(&self, plan: &Plan) -> Result<Plan, Unreadable> {
        let resolve = |fault: &Fault| {
            let at = self.resolve_point(&fault.at)?;
            if self.known().any(|visit| visit.point == at && !visit.admits(&fault.kind)) {
                return Err(Unreadable(format!("`{}` does not apply at {at}", fault.kind)));
            }
            let until = fault.until.as_ref().map(|until| self.resolve_point(until)).transpose()?;
            Ok(Fault { at, until, ..fault.clone() })
        };
        plan.faults().map(resolve).collect()
    }

    /// The baseline's point that is most like this one, if this one is not among them.
    pub(crate) fn nearest_point(&self, point: &Point) -> Option<String> {
        let names: Vec<String> = self.known().map(|visit| visit.point.to_string()).collect();
        let wanted = point.to_string();
        words::nearest(&wanted, names.iter().map(String::as_str)).filter(|name| *name != wanted).map(str::to_owned)
    }

    fn known(&self) -> impl Iterator<Item = &Visit> {
        self.traces.iter().flat_map(|trace| trace.visits()).map(|(_, visit)| visit)
    }

    fn resolve_point(&self, written: &Point) -> Result<Point, Unreadable> {
        let on_link: Vec<&Visit> = self.known().filter(|visit| visit.point.link == written.link).collect();
        let Some(any) = on_link.first() else { return Ok(written.clone()) };
        let operations = || on_link.iter().map(|visit| &visit.point.operation);
        let known = operations().find(|known| **known == written.operation);
        let known = known.or_else(|| operations().find(|known| known.eq_ignore_ascii_case(&written.operation)));
        let operation = known.cloned().unwrap_or_else(|| capitalised(&written.operation, any.medium));

        let mut callers: Vec<&str> = on_link
            .iter()
            .filter(|visit| known.is_none() || visit.point.operation == operation)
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
                let choices: Vec<_> = several.iter().map(|name| format!("`{name}:{written}`")).collect();
                return Err(Unreadable(format!("say whose point is meant: {}", choices.join(" or "))));
            }
        };
        Ok(Point { process, operation, ..written.clone() })
    }
}

/// Methods, statements and commands are named in capitals.
fn capitalised(operation: &str, medium: Medium) -> String {
    let verb = operation.split(' ').next().unwrap_or_default();
    if matches!(medium, Medium::Http | Medium::Sql | Medium::Redis) && verb != "connect" {
        verb.to_uppercase() + &operation[verb.len()..]
    } else {
        operation.to_owned()
    }
}
