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

pub fn is_server() -> bool {
    page().is_some_and(|page| page.is_servers.load(SeqCst))
}

/// A server's date is set back between trials, and its monotonic clocks are not.
pub fn offset_of(clock: i32) -> i64 {
    let tells_the_date = matches!(clock, 0 | 5 | 8 | 11);
    match page() {
        Some(page) if tells_the_date && is_server() => page.date_offset.load(SeqCst),
        _ => offset(),
    }
}

pub fn wake_signal() -> i32 {
    if is_server() {
        page::SERVER_WAKE_SIGNAL
    } else {
        page::WAKE_SIGNAL
    }
}

/// Stops the trial's clock from jumping, for good.
pub fn overflow() {
    page().inspect(|page| page.overflowed.store(true, SeqCst));
}
