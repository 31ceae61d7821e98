//! Which file counts as the task that an earlier run began with.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::desk::{Desk, wait_for};

/// What the file in the inbox has in common with the one that is on record.
#[derive(Clone, Copy, Debug)]
struct Same {
    inode: bool,
    created: bool,
    content: bool,
}

impl Same {
    fn every_way() -> impl Iterator<Item = Self> {
        (0..8).map(|bits| Self {
            inode: bits & 1 != 0,
            created: bits & 2 != 0,
            content: bits & 4 != 0,
        })
    }

    fn fingerprint(self, desk: &Desk) -> Value {
        let file = desk.path("inbox/t0").metadata().unwrap();
        let created = file.created().ok();
        let created = created.map(|time| time.duration_since(UNIX_EPOCH).unwrap());
        json!({
            "inode": file.ino() + u64::from(!self.inode),
            "created": if self.created { created } else { Some(Duration::from_secs(1)) },
            "sha256": hex::encode(Sha256::digest(if self.content { "task 0\n" } else { "" })),
            "mode": 0o600,
        })
    }
}

#[test]
fn a_dead_watchers_task_is_the_same_inode_unless_that_was_made_anew_with_other_content() {
    for same in Same::every_way() {
        let desk = Desk::with_tasks(1);
        let started = json!({ "format": 1, "run": 1, "task": same.fingerprint(&desk) });
        desk.leave_journal(&format!("{}\n", json!({ "started": started })));
        desk.run("true");
        let is_its_task = same.inode && (same.created || same.content);
        assert_eq!(desk.count("receipts") == 0, is_its_task, "{same:?}");
    }
}

#[test]
fn an_unseen_run_bars_a_copy_of_its_task_and_the_task_once_edited() {
    for same in Same::every_way() {
        let desk = Desk::with_tasks(1);
        let task = same.fingerprint(&desk);
        let receipt = json!({ "format": 1, "outcome": "unknown", "run": 1, "task": task });
        fs::create_dir_all(desk.path("receipts/t0")).unwrap();
        desk.write("receipts/t0/1", &format!("{receipt}\n"));
        desk.run("true");
        let is_barred = same.content || (same.inode && same.created);
        assert_eq!(desk.runs() == 0, is_barred, "{same:?}");
    }
}

#[test]
fn a_task_that_is_replaced_before_its_handler_starts_is_not_run_in_the_first_ones_name() {
    let desk = Desk::with_tasks(1);
    // The watcher looks at the task, and then waits here until the pipe has a reader.
    desk.script("mkdir holds; mkfifo holds/t0");
    let watcher = desk.start(&["--once"], "cat");
    wait_for(|| desk.path("claims/t0").exists());
    // A watcher that has not looked by then finds the second task at once, with the same result.
    std::thread::sleep(Duration::from_millis(300));
    desk.script("mv inbox/t0 archive; echo second >inbox/t0");
    let mut options = File::options();
    let _reader = options.read(true).write(true).open(desk.path("holds/t0"));
    assert!(watcher.succeeds());
    assert!(desk.read("results/t0").ends_with("second\n"));
    assert_eq!((desk.runs(), desk.read("taken/t0")), (1, "second\n".into()));
    desk.assert_tidy();
}

#[test]
fn a_file_that_was_taken_by_mistake_is_a_duplicate_if_its_name_is_in_use_again() {
    let desk = Desk::with_tasks(1);
    let task = Same::every_way().next().unwrap().fingerprint(&desk);
    let started = json!({ "started": { "format": 1, "run": 1, "task": task } });
    desk.script("mkdir taken; echo mistaken >taken/t0");
    desk.leave_journal(&format!("{started}\n"));
    desk.run("cat");
    assert_eq!(desk.read("duplicates/t0"), "mistaken\n");
    assert!(desk.read("results/t0").ends_with("task 0\n"));
}
