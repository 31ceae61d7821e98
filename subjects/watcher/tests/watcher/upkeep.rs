//! `watcher status` and `watcher prune`.

use crate::UNKNOWN;
use crate::desk::Desk;

const PRUNED: &str = "{\"format\":1,\"outcome\":\"pruned\",\"run\":1,\"was\":\"answered\"}\n";
const PRUNE: &str = "watcher prune . --older-than 1d";

/// Three answered tasks, of which the last is recent.
fn aged(change: &str) -> Desk {
    let desk = Desk::with_tasks(3);
    desk.run("cat");
    desk.script(&format!(
        "{change}\ntouch -d '2 days ago' results/t0 results/t1"
    ));
    desk
}

#[test]
fn pruning_deletes_old_bodies_and_the_task_still_never_runs_again() {
    let desk = aged("");
    assert_eq!(desk.script(PRUNE), (0, "pruned results: 2\n".into()));
    assert_eq!(
        (
            desk.read("results/t0").as_str(),
            desk.read("taken/t0").as_str()
        ),
        (PRUNED, "")
    );
    assert!(desk.read("results/t2").ends_with("task 2\n") && desk.read("taken/t2") == "task 2\n");
    assert_eq!(
        desk.script("watcher prune . --older-than 0s").1,
        "pruned results: 1\n"
    );
    desk.script("rm results/t0 taken/t1; touch inbox/t0 inbox/t1");
    desk.run("cat");
    assert_eq!((desk.runs(), desk.count("duplicates")), (3, 2));
    desk.assert_tidy();
}

#[test]
fn an_unknown_is_never_pruned() {
    let desk = aged(&format!("printf '{UNKNOWN}' >results/t0"));
    assert_eq!(desk.script(PRUNE).1, "pruned results: 1\n");
    assert_eq!(
        (
            desk.read("results/t0").as_str(),
            desk.read("taken/t0").as_str()
        ),
        (UNKNOWN, "task 0\n")
    );
}

#[test]
fn a_task_whose_claim_is_open_is_not_pruned() {
    let desk = aged(r#"echo '{"hold-stuck":{"error":"why"}}' >claims/t0"#);
    assert_eq!(desk.script(PRUNE).1, "pruned results: 1\n");
    assert_eq!(
        (desk.read("taken/t0").as_str(), desk.status()),
        ("task 0\n", vec!["stuck claims/t0".to_owned()])
    );
}

#[test]
fn a_damaged_file_is_named_and_hides_no_other() {
    let desk = aged(&format!(
        "echo nonsense | tee results/t0 claims/a >receipts/b; printf '{UNKNOWN}' >results/t2"
    ));
    desk.script("mkfifo inbox/pipe; touch duplicates/d");
    let damaged = [
        "damaged claims/a",
        "damaged results/t0",
        "unknown results/t2",
        "damaged receipts/b",
    ];
    assert_eq!(
        desk.status(),
        [
            &["not-a-task inbox/pipe"],
            &damaged[..],
            &["duplicate duplicates/d"]
        ]
        .concat()
    );
    let (code, output) = desk.script(PRUNE);
    assert!(
        code == 1 && output.contains("results/t0") && output.contains("pruned results: 1"),
        "{output}"
    );
    assert!(output.contains("could not be pruned: 1\n"), "{output}");
}

#[test]
fn a_link_or_a_pipe_among_the_results_is_not_read() {
    let desk =
        aged("mv results/t0 kept; ln -s ../kept results/t0; rm results/t1; mkfifo results/t1");
    assert_eq!(desk.script(PRUNE), (0, "pruned results: 0\n".into()));
    assert_eq!(desk.read("taken/t0"), "task 0\n");
}

#[test]
fn a_pruned_result_keeps_its_mode() {
    let desk = aged("chmod 640 results/t0");
    let (_, modes) = desk.script(&format!("{PRUNE}; stat -c %a results/t0 results/t1"));
    assert_eq!(modes, "pruned results: 2\n640\n600\n");
}

#[test]
fn a_mistyped_root_is_an_error_and_is_not_made() {
    let desk = Desk::with_tasks(0);
    for command in [
        "status typo",
        "prune typo --older-than 1d",
        "status archive",
    ] {
        let (code, output) = desk.script(&format!("watcher {command}"));
        assert!(code == 1 && output.contains("has no inbox"), "{output}");
    }
    assert!(!desk.path("typo").exists() && desk.count("archive") == 0);
}
