//! Why a plan that could have been made was not. Each trial counts these for the plans that would
//! have followed from it, and the summary adds them up.

use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Omission {
    /// Its command was queued or pipelined, and the same fault is tried at a neighbour.
    Queued,
    /// It is one of several crashes with nothing lasting between them.
    SameCrash,
    /// Its operation leaves nothing behind, so it does not matter whether that was carried out.
    NoFootprint,
    /// `only` or `skip` leaves out its point.
    Unchosen,
    /// Its link's `faults` leaves out its kind.
    NotOnLink,
}

pub type Omissions = BTreeMap<Omission, usize>;

pub(crate) fn add(omissions: &mut Omissions, why: Omission, plans: usize) {
    if plans > 0 {
        *omissions.entry(why).or_default() += plans;
    }
}
