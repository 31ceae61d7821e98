//! Names that are used again, and entries of the inbox that are no tasks.

use std::fs;

use crate::desk::{Desk, wait_for};
use crate::{ARCHIVE, FAILED};

/// A handler that does `first` on the task that the desk starts with, and answers any other with
/// its text.
fn on_first(first: &str) -> String {
    format!("read -r text; [ \"$text\" = 'task 0' ] || exec echo \"$text\"; {first}")
}

#[test]
fn a_task_that_replaces_another_in_mid_run_gets_a_run_of_its_own() {
    for (away, code) in [(ARCHIVE, 4), (ARCHIVE, 1), ("rm inbox/t0", 4)] {
        let desk = Desk::with_tasks(1);
        desk.run(&on_first(&format!(
            "{away}; echo second >inbox/t0; exit {code}"
        )));
        assert_eq!(
            desk.read("results/t0"),
            "{\"format\":1,\"outcome\":\"answered\",\"run\":2}\nsecond\n"
        );
        assert_eq!(
            (desk.count("receipts/t0"), desk.count("fallthrough")),
            (1, 0)
        );
        desk.assert_tidy();
    }
}

#[test]
fn a_task_that_replaces_one_that_is_then_answered_is_kept_as_a_duplicate() {
    let desk = Desk::with_tasks(1);
    desk.run(&on_first(&format!(
        "{ARCHIVE}; echo second >inbox/t0; echo first"
    )));
    assert!(desk.read("results/t0").ends_with("first\n"));
    assert_eq!(
        (desk.read("duplicates/t0").as_str(), desk.count("taken")),
        ("second\n", 0)
    );
}

#[test]
fn what_is_written_over_a_task_in_mid_run_is_kept_as_a_duplicate() {
    let desk = Desk::with_tasks(1);
    desk.run("echo second >inbox/t0; exit 4");
    assert_eq!((desk.runs(), desk.read("results/t0").as_str()), (1, FAILED));
    assert_eq!(
        (desk.read("duplicates/t0").as_str(), desk.count("taken")),
        ("second\n", 0)
    );
}

#[test]
fn an_unseen_run_bars_its_own_task_even_as_a_copy_and_no_other_of_that_name() {
    let desk = Desk::with_tasks(1);
    let first = desk.start(
        &[],
        "cp inbox/t0 archive; rm inbox/t0; echo second >inbox/t0; touch ready; sleep 100",
    );
    wait_for(|| desk.path("ready").exists());
    drop(first);
    desk.run("cat >ran; rm inbox/t0; exit 4");
    assert_eq!(
        (desk.read("ran").as_str(), desk.count("results")),
        ("second\n", 0)
    );
    desk.put_back();
    desk.run("echo again");
    assert_eq!(desk.runs(), 2);
    assert!(desk.read("results/t0").contains("unknown"));
}

#[test]
fn no_file_is_overwritten_among_the_declined_or_the_duplicates() {
    let long = "n".repeat(255);
    for (folder, handler) in [("fallthrough", "exit 1"), ("duplicates", "true")] {
        let desk = Desk::with_tasks(0);
        for text in ["0", "1", "2", "3"] {
            desk.write("inbox/t", text);
            desk.write(&format!("inbox/{long}"), text);
            desk.run(handler);
        }
        let first = usize::from(folder == "duplicates");
        for (text, name) in (first..).zip(["t", "t.~2~", "t.~3~"]) {
            assert_eq!(desk.read(&format!("{folder}/{name}")), text.to_string());
        }
        let shortened = format!("{folder}/{}.~2~", &long[4..]);
        assert_eq!(desk.read(&shortened), (first + 1).to_string());
        assert_eq!(desk.count(folder), 2 * (4 - first));
    }
}

#[test]
fn a_link_a_folder_and_a_pipe_in_the_inbox_are_each_named_once_and_left_alone() {
    let desk = Desk::with_tasks(3);
    desk.script("cd inbox; ln -s ../gate link; mkdir folder .unfinished; mkfifo pipe");
    let errors = desk.errors_of(&["cat"]);
    for name in ["link", "folder", "pipe"] {
        assert_eq!(
            errors
                .matches(&format!("inbox/{name}\": only a regular file"))
                .count(),
            1,
            "{errors}"
        );
    }
    assert_eq!(
        (
            errors.lines().count(),
            desk.count("results"),
            desk.count("inbox")
        ),
        (4, 3, 4)
    );
}

#[test]
fn a_root_may_have_the_name_of_a_command() {
    let desk = Desk::with_tasks(0);
    fs::create_dir_all(desk.path("status/inbox")).unwrap();
    desk.write("status/inbox/t", "ok");
    assert_eq!(desk.script("watcher status --once -- cat").0, 0);
    assert!(desk.read("status/results/t").ends_with("ok"));
}
