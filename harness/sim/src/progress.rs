//! The lines with which a long search shows how far it is.

use std::io::Write;
use std::time::{Duration, Instant};

use atmostonce_model::words;

const EVERY: Duration = Duration::from_secs(15);

pub(crate) struct Progress {
    title: String,
    began: Instant,
    due: Duration,
}

impl Progress {
    pub fn of(name: &str, seed: u64) -> Progress {
        Progress {
            title: format!("{name:?}, seed {seed}"),
            began: Instant::now(),
            due: EVERY,
        }
    }

    pub fn tell(&mut self, done: usize, planned: usize) {
        if let Some(line) = self.line(self.began.elapsed(), done, planned) {
            // The test runner hides what a test prints, but not what it writes to the stream.
            let _ = writeln!(std::io::stderr(), "{line}");
        }
    }

    fn line(&mut self, taken: Duration, done: usize, planned: usize) -> Option<String> {
        if taken < self.due {
            return None;
        }
        self.due = taken + EVERY;
        let left = taken.as_secs() * (planned - done) as u64 / done as u64;
        let left = words::duration(Duration::from_secs(left));
        let title = &self.title;
        Some(format!(
            "{title}: {done} of {planned} trials planned so far, about {left} left"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::{Duration, Progress};

    #[test]
    fn a_line_comes_every_quarter_of_a_minute() {
        let mut progress = Progress::of("pay", 0);
        let lines = [14, 20, 34, 35].map(|it| progress.line(Duration::from_secs(it), 100, 300));
        assert_eq!(
            lines.each_ref().map(Option::is_some),
            [false, true, false, true]
        );
        let line = "\"pay\", seed 0: 100 of 300 trials planned so far, about 40s left";
        assert_eq!(lines[1].as_deref(), Some(line));
    }
}
