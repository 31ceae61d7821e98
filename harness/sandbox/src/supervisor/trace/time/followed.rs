//! Which threads the time handler follows. A filter is inherited by every descendant, so a stop
//! does not tell: the shim may be at work in that program.
//!
//! A program's auxiliary vector does tell. Threads and forks share it, `exec` replaces it, and it
//! has the addresses at which that program was loaded.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::stack::{self, InitialStack};
use crate::supervisor::trace::tracee::Tracee;

#[derive(Default)]
pub(super) struct Followed {
    programs: HashSet<u64>,
    threads: RefCell<HashMap<Tracee, bool>>,
}

impl Followed {
    pub fn add(&mut self, stack: &InitialStack) {
        self.programs.insert(digest(stack.auxiliary_vector()));
    }

    pub fn is_any(&self) -> bool {
        !self.programs.is_empty()
    }

    pub fn has(&self, tracee: Tracee) -> bool {
        let look_up = || {
            stack::auxiliary_vector_of(tracee)
                .is_some_and(|vector| self.programs.contains(&digest(&vector)))
        };
        let mut threads = self.threads.borrow_mut();
        *threads.entry(tracee).or_insert_with(look_up)
    }

    pub fn ended(&mut self, tracee: Tracee) {
        self.threads.get_mut().remove(&tracee);
    }
}

fn digest(vector: &[u64]) -> u64 {
    let mut hasher = DefaultHasher::new();
    vector.hash(&mut hasher);
    hasher.finish()
}
