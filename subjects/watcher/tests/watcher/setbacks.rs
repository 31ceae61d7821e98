//! Errors after which a task keeps its claim, so that a later pass goes on with it.

use std::fs;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use subject_watcher::{Handler, Until, Watcher};

use crate::UNKNOWN;
use crate::desk::Desk;

fn with_journal(journal: &str) -> Desk {
    let desk = Desk::with_tasks(1);
    desk.leave_journal(journal);
    desk
}

#[test]
fn an_answer_that_cannot_be_published_is_kept_for_the_next_pass() {
    let desk = Desk::with_tasks(1);
    let errors = desk.errors_of(&["sh", "-c", "rmdir results; echo kept"]);
    assert!(
        errors.contains("results") && errors.contains("unsettled tasks: 1"),
        "{errors}"
    );
    desk.run("echo again");
    assert!(desk.read("results/t0").ends_with("kept\n") && desk.runs() == 0);
    desk.assert_tidy();
}

#[test]
fn a_journal_that_is_taken_over_keeps_its_entries_and_loses_only_a_torn_line() {
    let desk = with_journal("{\"started\":{\"format\":1,\"run\":1}}\n{\"finis");
    // A hold that cannot be withdrawn keeps the journal from being removed.
    fs::create_dir_all(desk.path("holds/t0")).unwrap();
    assert!(
        desk.errors_of(&["true"])
            .contains("cannot withdraw the hold")
    );
    assert_eq!(
        desk.journal(),
        ["started", "finished", "decided", "hold-stuck"]
    );
    assert_eq!(desk.read("results/t0"), UNKNOWN);
}

#[test]
fn an_entry_that_names_the_longest_path_is_read_whole() {
    let desk = with_journal(&format!(
        "{{\"hold-stuck\":{{\"error\":\"{}\"}}}}\n",
        "x".repeat(4096)
    ));
    fs::create_dir_all(desk.path("holds/t0")).unwrap();
    assert!(
        desk.errors_of(&["true"])
            .contains("cannot withdraw the hold")
    );
}

#[test]
fn a_watcher_that_stays_tries_a_failed_task_again_but_only_after_two_seconds() {
    static STOP: AtomicBool = AtomicBool::new(false);
    let desk = with_journal("nonsense\n");
    let (report, errors) = mpsc::channel();
    let handler = Handler {
        program: "true".into(),
        arguments: Vec::new(),
        timeout: Duration::MAX,
    };
    let watcher = Watcher::open(&desk.path(""), handler, NonZeroUsize::MIN).unwrap();
    std::thread::spawn(move || {
        watcher.run(Until::Stopped, &STOP, |_| {
            report.send(Instant::now()).unwrap_or(())
        })
    });
    let [first, second] = [(); 2].map(|()| errors.recv_timeout(Duration::from_secs(30)));
    STOP.store(true, Ordering::Relaxed);
    assert!(second.unwrap() - first.unwrap() >= Duration::from_secs(2));
}
