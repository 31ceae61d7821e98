//! The page that the trial shares with the harness, and its clock's offset.

use core::sync::atomic::Ordering::SeqCst;

use crate::mapping::Mapping;
use crate::page::{self, Page};

pub fn page() -> Option<&'static Page> {
    static PAGE: Mapping<Page> = Mapping::new(page::VARIABLE);
    PAGE.get()
}

pub fn offset() -> i64 {
    page().map_or(0, |page| page.offset.load(SeqCst))
}

/// Stops the trial's clock from jumping, for good.
pub fn overflow() {
    page().inspect(|page| page.overflowed.store(true, SeqCst));
}
