//! The watcher as a real process, on real folders. Faults at every point are in
//! `scenarios/watcher`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

mod desk;
mod identity;
mod names;
mod privacy;
mod setbacks;
mod stored;
mod streams;
mod upkeep;
use desk::{AWAIT_GO, Desk, is_alive, wait_for};

const FAILED: &str = "{\"format\":1,\"outcome\":\"failed\",\"run\":1}\n";
const UNKNOWN: &str = "{\"format\":1,\"outcome\":\"unknown\",\"run\":1}\n";
const TIMED_OUT: &str = "{\"format\":1,\"outcome\":\"timed-out\",\"run\":1}\n";
const ARCHIVE: &str = "mv \"inbox/$WATCHER_TASK\" archive/";

#[test]
fn an_answer_is_published_byte_for_byte_whatever_the_task_is_called() {
    let desk = Desk::with_tasks(0);
    let name = OsStr::from_bytes(b"-r $(x) \xd0\xb6\xff\n");
    fs::write(desk.path("inbox").join(name), b"\xef\xbb\xbfa\r\n\xff").unwrap();
    fs::write(desk.path("inbox/.still-being-written"), "").unwrap();
    desk.run("cat");
    let result = fs::read(desk.path("results").join(name)).unwrap();
    assert_eq!(
        result,
        b"{\"format\":1,\"outcome\":\"answered\",\"run\":1}\n\xef\xbb\xbfa\r\n\xff"
    );
    assert_eq!(desk.count("results"), 1);
    desk.assert_tidy();
}

#[test]
fn four_watchers_run_each_task_once() {
    let desk = Desk::with_tasks(40);
    let watchers: Vec<_> = (0..4).map(|_| desk.start(&["--once"], "echo ok")).collect();
    watchers
        .into_iter()
        .for_each(|watcher| assert!(watcher.succeeds()));
    desk.run("echo ok");
    assert_eq!((desk.runs(), desk.count("results")), (40, 40));
    desk.assert_tidy();
}

#[test]
fn a_living_watchers_claim_is_left_alone() {
    let desk = Desk::with_tasks(1);
    let first = desk.start(&["--once"], &format!("{AWAIT_GO}; echo first"));
    wait_for(|| desk.runs() == 1);
    desk.run("echo second");
    assert_eq!(
        (desk.runs(), desk.count("results"), desk.count("holds")),
        (1, 0, 1)
    );
    desk.write("go", "");
    assert!(first.succeeds());
    assert!(desk.read("results/t0").ends_with("first\n"));
}

#[test]
fn a_dead_watchers_handler_dies_with_it_and_is_not_run_again() {
    let desk = Desk::with_tasks(1);
    let first = desk.start(&[], "sleep 100 & echo $! >child; wait");
    wait_for(|| desk.read("child").ends_with('\n'));
    drop(first);
    wait_for(|| !is_alive(&desk.read("child")));
    desk.run("echo again");
    assert_eq!(
        (desk.runs(), desk.read("results/t0").as_str()),
        (1, UNKNOWN)
    );
    desk.assert_tidy();
}

#[test]
fn a_task_that_comes_back_after_an_unseen_run_is_not_run_again() {
    let desk = Desk::with_tasks(1);
    let first = desk.start(&[], &format!("{ARCHIVE}; sleep 100"));
    wait_for(|| desk.count("archive") == 1);
    drop(first);
    desk.run("echo again");
    assert!(
        desk.read("receipts/t0/1")
            .starts_with(UNKNOWN.trim_end_matches("}\n"))
    );
    assert_eq!(desk.count("results"), 0);
    desk.put_back();
    desk.run("echo again");
    assert_eq!(desk.runs(), 1);
    assert!(desk.read("results/t0").contains("unknown"));
}

#[test]
fn a_failure_with_the_file_gone_leaves_only_a_receipt() {
    let desk = Desk::with_tasks(1);
    desk.run(&format!("{ARCHIVE}; exit 4"));
    assert_eq!((desk.count("results"), desk.count("fallthrough")), (0, 0));
    assert_eq!(desk.read("receipts/t0/1"), FAILED);
    desk.assert_tidy();
}

#[test]
fn a_failure_with_the_file_in_place_is_published_once() {
    for handler in ["echo half an answer; exit 4", "kill -KILL $$"] {
        let desk = Desk::with_tasks(1);
        desk.run(handler);
        desk.run(handler);
        assert_eq!(
            (
                desk.runs(),
                desk.read("results/t0").as_str(),
                desk.count("fallthrough")
            ),
            (1, FAILED, 0)
        );
        desk.assert_tidy();
    }
}

#[test]
fn any_other_exit_code_lets_the_task_fall_through() {
    let desk = Desk::with_tasks(1);
    desk.run("exit 3");
    assert_eq!(
        (desk.read("fallthrough/t0").as_str(), desk.count("results")),
        ("task 0\n", 0)
    );
    desk.assert_tidy();
}

#[test]
fn a_timeout_kills_the_handler_and_is_published_wherever_the_file_is() {
    for first in ["true", ARCHIVE] {
        let desk = Desk::with_tasks(1);
        let handler = format!("{first}; sleep 100 & echo $! >child; wait");
        assert!(
            desk.start(&["--once", "--timeout", "2s"], &handler)
                .succeeds()
        );
        assert_eq!(desk.read("results/t0"), TIMED_OUT);
        wait_for(|| !is_alive(&desk.read("child")));
        desk.assert_tidy();
    }
}

#[test]
fn a_timeout_of_zero_is_refused_before_any_task_is_taken() {
    let desk = Desk::with_tasks(1);
    assert!(
        !desk
            .start(&["--once", "--timeout", "0s"], "true")
            .succeeds()
    );
    assert_eq!((desk.count("inbox"), desk.runs()), (1, 0));
}

#[test]
fn a_task_that_is_put_back_gets_one_fresh_run_and_one_answer() {
    let desk = Desk::with_tasks(1);
    desk.run(&format!("{ARCHIVE}; exit 4"));
    desk.put_back();
    desk.run(&format!("{ARCHIVE}; echo fresh"));
    desk.put_back();
    desk.run("echo once more");
    assert_eq!(
        desk.read("results/t0"),
        "{\"format\":1,\"outcome\":\"answered\",\"run\":2}\nfresh\n"
    );
    assert_eq!((desk.runs(), desk.count("duplicates")), (2, 1));
    desk.assert_tidy();
}

#[test]
fn a_stuck_hold_is_recorded_and_keeps_the_claim_until_it_is_withdrawn() {
    let desk = Desk::with_tasks(1);
    let jam = format!("rm holds/t0; mkdir holds/t0; {ARCHIVE}; exit 4");
    assert!(!desk.start(&["--once"], &jam).succeeds());
    assert_eq!(
        desk.journal(),
        ["started", "finished", "decided", "hold-stuck"]
    );
    desk.put_back();
    assert!(!desk.start(&["--once"], "echo too soon").succeeds());
    assert_eq!((desk.runs(), desk.count("results")), (1, 0));
    fs::remove_dir(desk.path("holds/t0")).unwrap();
    desk.write("holds/t0", "");
    desk.run("echo fresh");
    assert!(desk.read("results/t0").ends_with("fresh\n"));
    desk.assert_tidy();
}

#[test]
fn a_burst_of_100_tasks_archived_in_mid_run_yields_no_failure_reply() {
    let desk = Desk::with_tasks(100);
    let watcher = desk.start(
        &["--once", "--jobs", "100"],
        "flock --shared gate true; exit 4",
    );
    wait_for(|| desk.runs() == 100);
    for task in 0..100 {
        fs::rename(
            desk.path(&format!("inbox/t{task}")),
            desk.path(&format!("archive/t{task}")),
        )
        .unwrap();
    }
    desk.gate.unlock().unwrap();
    assert!(watcher.succeeds());
    assert_eq!(
        (
            desk.count("results"),
            desk.count("fallthrough"),
            desk.count("receipts")
        ),
        (0, 0, 100)
    );
    desk.assert_tidy();
}

#[test]
fn sigterm_finishes_the_running_task_and_takes_no_other() {
    let desk = Desk::with_tasks(2);
    assert!(
        desk.start(&["--jobs", "1"], "kill -TERM $PPID; echo ok")
            .succeeds()
    );
    assert_eq!((desk.count("results"), desk.count("inbox")), (1, 1));
    desk.assert_tidy();
}

#[test]
fn a_missing_handler_is_an_error_that_leaves_the_task_waiting() {
    let desk = Desk::with_tasks(1);
    assert!(
        desk.errors_of(&["./no-such-handler"])
            .contains("cannot start the handler \"./no-such-handler\"")
    );
    desk.run("echo ok");
    assert!(desk.read("results/t0").ends_with("ok\n"));
}

#[test]
fn a_journal_that_cannot_be_understood_stops_its_task_only() {
    for journal in ["nonsense\n", "{\"started\":{\"format\":2,\"run\":1}}\n"] {
        let desk = Desk::with_tasks(2);
        desk.leave_journal(journal);
        assert!(!desk.start(&["--once"], "echo ok").succeeds());
        assert_eq!(
            (desk.read("runs").as_str(), desk.count("results")),
            ("t1\n", 1)
        );
    }
}

#[test]
fn a_watcher_that_stays_takes_later_tasks_and_leaves_no_process_of_a_settled_one() {
    let desk = Desk::with_tasks(1);
    let _watcher = desk.start(&[], "cut -d ' ' -f 5 /proc/$$/stat >group");
    wait_for(|| !desk.read("results/t0").is_empty());
    let leader = format!("/proc/{}", desk.read("group").trim());
    assert!(!fs::exists(leader).unwrap());
    desk.write("inbox/later", "");
    wait_for(|| desk.count("results") == 2);
}
