//! Who can read what the watcher stores.

use crate::desk::Desk;

#[test]
fn all_that_the_watcher_makes_is_for_its_owner() {
    let script = "watcher new --once -- true; cd new; touch inbox/answered inbox/yielded; \
                  watcher . --once -- sh -c 'find claims holds -perm /077 >&2; [ $WATCHER_TASK = \
                  answered ] || { rm inbox/yielded; exit 4; }'; find . -perm /077; ls results/* \
                  receipts/*/*";
    // The task file keeps the mode that its writer gave it.
    assert_eq!(
        Desk::with_tasks(0).script(script).1,
        "./taken/answered\nreceipts/yielded/1\nresults/answered\n"
    );
}

#[test]
fn a_shared_result_is_never_more_public_than_its_task() {
    let script = "chmod 600 inbox/t0; chmod 644 inbox/t1; watcher . --once --result-mode 640 -- \
        cat; stat -c %a results/t0 results/t1";
    assert_eq!(Desk::with_tasks(2).script(script).1, "600\n640\n");
}
