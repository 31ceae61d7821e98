//! A folder that an earlier release left, with a task in every state.

use crate::desk::Desk;
use crate::{FAILED, TIMED_OUT, UNKNOWN};

const ARCHIVE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../fixtures/stored/607c7df/watcher/desk.tar.gz"
);

#[test]
fn the_folder_of_607c7df_opens_whole_and_nothing_in_it_runs_again() {
    let desk = Desk::with_tasks(0);
    assert_eq!(desk.script(&format!("tar -xzf '{ARCHIVE}'")).0, 0);
    let unknown = [
        "unknown results/unknown",
        "unknown receipts/yielded-unknown/1",
    ];
    let concerns = [
        &["stuck claims/hold-stuck"],
        &unknown[..],
        &["duplicate duplicates/duplicate"],
    ];
    assert_eq!(desk.status(), concerns.concat());

    desk.script(
        "rmdir holds/hold-stuck; mv archive/* inbox; echo third >inbox/duplicate; touch \
        inbox/answered",
    );
    desk.run("cat");
    let mut runs: Vec<_> = desk.read("runs").lines().map(str::to_owned).collect();
    runs.sort();
    assert_eq!(runs, ["waiting", "yielded"]);
    for task in [
        "answered",
        "duplicate",
        "finished",
        "decided",
        "hold-stuck",
        "waiting",
    ] {
        let answer = format!("{{\"format\":1,\"outcome\":\"answered\",\"run\":1}}\n{task}\n");
        assert_eq!(desk.read(&format!("results/{task}")), answer);
    }
    for (file, text) in [
        ("results/failed", FAILED),
        ("results/timed-out", TIMED_OUT),
        ("results/unknown", UNKNOWN),
        ("results/started", UNKNOWN),
        ("results/yielded-unknown", &UNKNOWN.replace("1}", "2}")),
        ("receipts/yielded/1", FAILED),
        ("fallthrough/declined", "declined\n"),
        ("duplicates/duplicate", "again\n"),
        ("duplicates/duplicate.~2~", "third\n"),
    ] {
        assert_eq!(desk.read(file), text, "{file}");
    }
    desk.assert_tidy();
    assert_eq!(
        desk.script("watcher prune . --older-than 0s").1,
        "pruned results: 9\n"
    );
}
