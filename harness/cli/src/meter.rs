//! Progress: a bar on a terminal, and a plain line now and then anywhere else. It says what is
//! running, what has been found and how long the rest will take, all on standard error.

use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use atmostonce_links::hide_early;
use atmostonce_live::Progress;
use atmostonce_model::words::count;
use atmostonce_model::{Check, Plan};
use atmostonce_report::terminal::{Tone, status};
use atmostonce_report::text;
use indicatif::{ProgressBar, ProgressStyle};

use crate::printer::{BARS, eprint};

/// Often enough that a CI job is not taken for hung.
const LINE_EVERY: Duration = Duration::from_secs(30);

const TICK: Duration = Duration::from_millis(250);

/// A run that is over sooner than this prints its findings once, in full.
const QUICK_RUN: Duration = Duration::from_secs(1);

/// Beyond this many, findings are only counted until the run is over.
const MOST_ANNOUNCED: usize = 20;

enum News {
    Planned(usize),
    Running(Plan),
    Finished,
    Found(Plan, Check),
}

/// Shows how a scenario's trials are going, until it is dropped. A thread does the showing, since a
/// trial may take a minute.
pub struct Meter {
    showing: Option<(mpsc::Sender<News>, JoinHandle<()>)>,
    announces: bool,
}

impl Meter {
    /// One that prints each finding as it comes.
    pub fn announcing() -> Meter {
        let mut meter = Meter::new();
        meter.announces = true;
        meter
    }

    pub fn new() -> Meter {
        let (sender, news) = mpsc::channel();
        let thread = thread::Builder::new().name("progress".into());
        let thread = thread.spawn(move || show(&news)).ok();
        Meter {
            showing: thread.map(|thread| (sender, thread)),
            announces: false,
        }
    }

    fn tell(&self, news: News) {
        if let Some((sender, _)) = &self.showing {
            let _ = sender.send(news);
        }
    }
}

impl Progress for Meter {
    fn planned(&mut self, trials: usize) {
        self.tell(News::Planned(trials));
    }

    fn running(&mut self, plan: &Plan) {
        self.tell(News::Running(plan.clone()));
    }

    fn finished(&mut self) {
        self.tell(News::Finished);
    }

    fn found(&mut self, plan: &Plan, check: Check) {
        if self.announces {
            self.tell(News::Found(plan.clone(), check));
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.showing.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

#[derive(Default)]
struct Tally {
    planned: usize,
    finished: usize,
    findings: usize,
    running: Option<Plan>,
    unannounced: Vec<(Plan, Check)>,
}

impl Tally {
    fn add(&mut self, news: News) {
        match news {
            // What an earlier wave left untried is planned again, or never run.
            News::Planned(trials) => self.planned = self.finished + trials,
            News::Running(plan) => self.running = Some(plan),
            News::Finished => self.finished += 1,
            News::Found(plan, check) => {
                self.findings += 1;
                let has_room = self.findings <= MOST_ANNOUNCED;
                self.unannounced.extend(has_room.then_some((plan, check)));
            }
        }
    }

    /// `40 of 412 trials, 1 finding, about 6 min left: crash at db UPDATE orders #1`
    fn line(&self, elapsed: Duration) -> String {
        let mut line = format!("{} of {} trials", self.finished, self.planned);
        if self.findings > 0 {
            line += &format!(", {}", count(self.findings, "finding"));
        }
        if self.finished > 0 {
            let due = self.planned.saturating_sub(self.finished);
            let left = elapsed.as_secs_f64() * due as f64 / self.finished as f64;
            line += &format!(", about {} left", roughly(left));
        }
        if let Some(plan) = &self.running {
            line += &format!(": {}", text::line(&hide_early(plan)));
        }
        line
    }
}

fn roughly(seconds: f64) -> String {
    match seconds {
        ..90.0 => format!("{:.0} s", seconds.ceil()),
        ..5400.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

fn show(news: &mpsc::Receiver<News>) {
    // The baseline's time says little of the trials', so the clock starts with the first wave.
    let Ok(first) = news.recv() else {
        return;
    };
    let started = Instant::now();
    let mut tally = Tally::default();
    tally.add(first);
    let bar = bar();
    let mut last_tick = started;
    let mut last_line = started;
    loop {
        match news.recv_timeout(TICK) {
            Ok(more) => tally.add(more),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        if last_tick.elapsed() < TICK {
            continue;
        }
        last_tick = Instant::now();
        if started.elapsed() >= QUICK_RUN {
            for (plan, check) in tally.unannounced.drain(..) {
                let message = format!("{check} with {}", hide_early(&plan));
                eprint(&status(Tone::Bad, "Found", &message));
            }
        }
        if let Some(bar) = &bar {
            bar.set_length(tally.planned as u64);
            bar.set_position(tally.finished as u64);
            bar.set_message(tally.line(started.elapsed()));
        } else if last_line.elapsed() >= LINE_EVERY {
            last_line = Instant::now();
            let line = tally.line(started.elapsed());
            eprint(&status(Tone::Plain, "Running", &line));
        }
    }
    bar.iter().for_each(ProgressBar::finish_and_clear);
}

fn bar() -> Option<ProgressBar> {
    if !std::io::stderr().is_terminal() || std::env::var_os("CI").is_some() {
        return None;
    }
    let style = ProgressStyle::with_template("     Running  [{bar:10}] {wide_msg}").ok()?;
    Some(BARS.add(ProgressBar::no_length().with_style(style.progress_chars("=> "))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_says_what_is_running_what_was_found_and_how_long_the_rest_will_take() {
        let plan = Plan::from_iter(["crash at db UPDATE orders #1".parse().unwrap()]);
        let mut tally = Tally::default();
        tally.add(News::Planned(100));
        assert_eq!(tally.line(Duration::ZERO), "0 of 100 trials");
        (0..20).for_each(|_| tally.add(News::Finished));
        tally.add(News::Found(plan.clone(), Check::AtMostOnce));
        tally.add(News::Running(plan));
        assert_eq!(
            tally.line(Duration::from_secs(60)),
            "20 of 100 trials, 1 finding, about 4 min left: crash at db UPDATE orders #1"
        );
    }
}
