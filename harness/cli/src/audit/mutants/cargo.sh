#!/bin/sh
# Stands in for cargo under cargo-mutants; see batch.rs.
desk=$(dirname "$0")
unset CARGO
case "$1 $2" in
"test --no-run") cd -P "$desk/root" && exec sh "$desk/build" ;;
"test "*)
    rm -f "$desk/answer"
    : >"$desk/asked"
    # The audit ends this process if it cannot answer.
    until [ -s "$desk/answer" ]; do sleep 0.1; done
    exit "$(cat "$desk/answer")"
    ;;
*) exec cargo "$@" ;;
esac
