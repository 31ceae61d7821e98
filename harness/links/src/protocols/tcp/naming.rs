//! Names a turn. Points are counted by name, so each of the connections that a process has open at
//! once needs its own, or one's turns would shift another's.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::{Rc, Weak};

use crate::Caller;

pub(super) const HEARTBEAT: &str = "send heartbeat";

/// Whether a connection's client has left. It also tells the connection from others.
type HasLeft = Weak<Cell<bool>>;

/// A process, and whether it is the second copy.
type Run = (Option<String>, bool);

/// For each run, the connection that has each number.
#[derive(Default)]
pub(super) struct Numbers(RefCell<HashMap<Run, Vec<HasLeft>>>);

impl Numbers {
    /// The name of a connection's turns, by the lowest number that no open connection has. So a
    /// client that connects again goes on counting where it was.
    pub fn take(&self, caller: &Caller, has_left: &Rc<Cell<bool>>) -> String {
        let mut all = self.0.borrow_mut();
        let holders = all
            .entry((caller.process.clone(), caller.copy))
            .or_default();
        let is_free = |holder: &HasLeft| holder.upgrade().is_none_or(|has_left| has_left.get());
        let index = holders.iter().position(is_free).unwrap_or(holders.len());
        holders.resize(holders.len().max(index + 1), Weak::new());
        holders[index] = Rc::downgrade(has_left);
        match index {
            0 => "send".to_owned(),
            _ => format!("send on connection {}", index + 1),
        }
    }
}
