//! Standard output and error, and progress: a bar on a terminal, and a plain line now and then
//! anywhere else. anstream takes the colour out where it is not wanted.

use std::io::{IsTerminal, Write};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use atmostonce_links::redactor;
use atmostonce_live::Progress;
use atmostonce_report::terminal::{Tone, status};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Often enough that a CI job is not taken for hung.
const LINE_EVERY: Duration = Duration::from_secs(30);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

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

/// Shows how many of a scenario's trials are done, until it is dropped.
pub struct Meter {
    bar: Option<ProgressBar>,
    planned: usize,
    finished: usize,
    last_line: Instant,
}

impl Meter {
    pub fn new() -> Meter {
        Meter {
            bar: None,
            planned: 0,
            finished: 0,
            last_line: Instant::now(),
        }
    }
}

impl Progress for Meter {
    fn planned(&mut self, trials: usize) {
        self.planned += trials;
        if std::io::stderr().is_terminal() && std::env::var_os("CI").is_none() {
            let bar = self.bar.get_or_insert_with(|| {
                let style = ProgressStyle::with_template(
                    "     Running  [{bar:30}] {pos}/{len} trials, {elapsed}",
                );
                let bar = ProgressBar::no_length()
                    .with_style(style.expect("a valid template").progress_chars("=> "));
                let bar = BARS.add(bar);
                bar.enable_steady_tick(Duration::from_millis(500));
                bar
            });
            bar.set_length(self.planned as u64);
        }
    }

    fn finished(&mut self) {
        self.finished += 1;
        if let Some(bar) = &self.bar {
            bar.inc(1);
        } else if self.last_line.elapsed() >= LINE_EVERY {
            self.last_line = Instant::now();
            let line = status(
                Tone::Plain,
                "Running",
                &format!("{} of {} trials so far", self.finished, self.planned),
            );
            eprint(&line);
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
