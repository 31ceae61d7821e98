//! What a handler may do with its standard streams.

use crate::UNKNOWN;
use crate::desk::{Desk, wait_for};

fn answer(desk: &Desk) -> String {
    desk.read("results/t0")
        .split_once('\n')
        .unwrap()
        .1
        .to_owned()
}

#[test]
fn an_answer_is_whole_when_the_handler_opens_its_stdout_by_name() {
    let desk = Desk::with_tasks(1);
    desk.run(
        "echo 1; echo 2 >/dev/stdout; echo 3 >>/dev/fd/1; seq 4 50000 >/proc/self/fd/1; echo 50001",
    );
    assert!(
        answer(&desk)
            == (1..=50001)
                .map(|line| format!("{line}\n"))
                .collect::<String>()
    );
}

#[test]
fn the_watchers_log_is_whole_when_the_handler_opens_its_stderr_by_name() {
    let handler = "echo 2 >&2; echo 3 >/dev/stderr; echo 4 >&2";
    let logged =
        Desk::with_tasks(1).script(&format!("echo 1; watcher . --once -- sh -c '{handler}'"));
    assert_eq!(logged, (0, "1\n2\n3\n4\n".into()));
}

#[test]
fn a_filter_that_outlasts_the_handler_finishes_the_answer() {
    let desk = Desk::with_tasks(1);
    desk.run("(while [ -e /proc/$$ ]; do sleep 0.01; done; echo late) & echo early");
    assert_eq!(answer(&desk), "early\nlate\n");
}

#[test]
fn a_process_that_left_the_group_with_the_pipes_does_not_hold_the_answer_up() {
    let desk = Desk::with_tasks(1);
    desk.run(
        "setsid sh -c 'touch left; flock gate touch ended' & until [ -e left ]; do sleep \
        0.01; done; echo ok",
    );
    assert_eq!(answer(&desk), "ok\n");
    desk.gate.unlock().unwrap();
    wait_for(|| desk.path("ended").exists());
}

#[test]
fn an_answer_that_cannot_be_kept_is_unknown_and_never_cut_short() {
    let desk = Desk::with_tasks(1);
    // The limit is on the size of files, in KiB.
    desk.script("trap '' XFSZ; ulimit -f 8; watcher . --once -- head -c 100000 /dev/zero");
    assert_eq!(desk.read("results/t0"), UNKNOWN);
}
