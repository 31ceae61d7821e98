//! Standard output and error. anstream takes the colour out where it is not wanted.

use std::io::Write;
use std::sync::LazyLock;

use atmostonce_links::redactor;
use atmostonce_report::terminal::{Tone, status};
use indicatif::{MultiProgress, ProgressDrawTarget};

pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// A reader that has gone, as with `| head`, is no reason to lose the reports.
pub fn print(text: &str) {
    let _ = anstream::stdout().write_all(text.as_bytes());
}

/// Writes to standard error, above the progress bar if there is one.
pub fn eprint(text: &str) {
    let _ = BARS.suspend(|| anstream::stderr().write_all(text.as_bytes()));
}

/// For a run whose programs write to the terminal themselves.
pub fn hide_progress() {
    BARS.set_draw_target(ProgressDrawTarget::hidden());
}

pub fn error(message: &str) {
    eprint(&status(Tone::Bad, "ERROR", &redactor().text(message)));
}

/// The verdict does not depend on a CI page, so a failure to write to it is only a note.
pub fn step_summary(markdown: impl FnOnce() -> String) {
    if let Err(error) = atmostonce_report::markdown::append_to_step_summary(markdown) {
        print(&status(
            Tone::Doubtful,
            "Note",
            &format!("cannot write to GITHUB_STEP_SUMMARY: {error}"),
        ));
    }
}
