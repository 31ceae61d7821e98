#!/bin/sh
# Reads the desk for these scenarios' effects, claims and checks. It has one task, `t`, which a sweep can archive.
set -eu
cd "$TRIAL_DIR"

# Sets `result` to the result's whole lines, joined. These run thousands of times, so they start no process.
read_result() {
    result=
    [ -e desk/results/t ] || return 0
    while read -r line; do result=$result$line; done <desk/results/t
}
fail() { echo "$1" >&2; exit 1; }

case $1 in
second-is-kept)
    if grep -qs second desk/taken/t; then grep -q second runs || fail "the second task was taken and never run"; fi
    if [ -e archive/t ]; then grep -q second runs || fail "the second task was not run"; fi
    ;;
claims-whole) if [ -e desk/results/t ]; then printf 'whole result\tdone\n'; fi ;;
effects)
    if [ -e runs ]; then while read -r run; do echo "$run"; done <runs; fi
    if [ -e archive/t ]; then echo "handled by its new owner"; fi
    read_result
    case $result in *'"answered"'*'}answer' | *'"failed"'*'}' | *'"unknown"'*'}' | *'"timed-out"'*'}') echo "whole result" ;; esac
    ;;
claims) # A result says that it is whole, and a failure reply that nobody else will handle the task.
    if [ -e desk/results/t ]; then printf 'whole result\tdone\n'; fi
    read_result
    case $result in *'"failed"'*) printf 'handled by its new owner\tfailed\n' ;; esac
    ;;
settled)
    for left in desk/claims/t desk/holds/t desk/drafts/t desk/inbox/t desk/fallthrough/t; do
        if [ -e $left ]; then fail "$left is left"; fi
    done
    if [ ! -e desk/results/t ]; then
        [ -e archive/t ] || fail "the task is nobody else's, and has no result"
        [ ! -e runs ] || [ -s desk/receipts/t/1 ] || fail "the handler ran, and there is no result and no receipt"
    fi
    ;;
esac
