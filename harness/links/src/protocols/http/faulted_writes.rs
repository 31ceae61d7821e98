//! The writes that a fault hit, to compare their repeats with.

use super::body::Outline;
use super::head::RequestHead;
use crate::{Gate, fingerprint};

/// An outage can hit any number of writes, and the earliest are the first to be repeated.
const MOST: usize = 200;

/// With another value of one of these, a request to the same address is another write: the rest of
/// a resumable upload, or another AWS action.
const HEADERS: [&str; 3] = ["content-range", "upload-offset", "x-amz-target"];

/// Who sends a write, and where to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Write(u64);

impl Write {
    pub fn of(gate: &Gate, head: &RequestHead) -> Write {
        let [range, offset, action] =
            HEADERS.map(|name| head.headers.get(name).unwrap_or_default());
        let process = gate.caller.process.as_deref().unwrap_or_default();
        let parts = [
            process,
            &head.method,
            &head.target,
            &range,
            &offset,
            &action,
        ];
        Write(fingerprint(&parts.map(str::as_bytes)))
    }
}

#[derive(Default)]
pub(super) struct FaultedWrites(Vec<(Write, Outline)>);

impl FaultedWrites {
    pub fn has(&self, write: Write) -> bool {
        self.0.iter().any(|(other, _)| *other == write)
    }

    pub fn add(&mut self, write: Write, body: &Outline) {
        if self.0.len() < MOST {
            self.0.push((write, body.clone()));
        }
    }

    /// Takes note of a write, and says whether it is only a remnant of one that was hit.
    pub fn compare(&mut self, write: Write, body: &Outline) -> bool {
        // A write that has been repeated whole is settled. What comes after it is a new one.
        self.0
            .retain(|(other, whole)| *other != write || whole.hash() != body.hash());
        self.0
            .iter()
            .any(|(other, whole)| *other == write && body.is_part_of(whole))
    }
}
