//! The page that the trial shares with the harness: its clock's offset, and notes to the harness.

use core::sync::atomic::Ordering::SeqCst;

use crate::mapping::Mapping;
use crate::page::{self, NOTE_TEXT, Note, Page};

pub fn page() -> Option<&'static Page> {
    static PAGE: Mapping<Page> = Mapping::new(page::VARIABLE);
    PAGE.get()
}

pub fn offset() -> i64 {
    page().map_or(0, |page| page.offset.load(SeqCst))
}

/// Tells the harness, unless it has been told. Returns false if there is no room.
pub fn note(kind: u32, number: u32, text: &[u8]) -> bool {
    let Some(page) = page() else { return true };
    let text = &text[..text.len().min(NOTE_TEXT)];
    let same = |note: &Note| {
        (note.kind.load(SeqCst), note.number.load(SeqCst)) == (kind, number)
            && note.text().eq(text.iter().copied())
    };
    if page.notes.used().iter().any(same) {
        return true;
    }
    let Some(note) = page.notes.grow() else {
        return false;
    };
    note.text
        .iter()
        .zip(text)
        .for_each(|(cell, byte)| cell.store(*byte, SeqCst));
    note.length.store(text.len(), SeqCst);
    note.number.store(number, SeqCst);
    note.kind.store(kind, SeqCst);
    true
}

/// Stops the trial's clock from jumping, for good.
pub fn overflow() {
    page().inspect(|page| page.overflowed.store(true, SeqCst));
}
