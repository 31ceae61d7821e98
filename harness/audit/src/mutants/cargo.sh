#!/bin/sh
# Stands in for cargo under cargo-mutants; see batch.rs.
workdir=$(dirname "$0")
unset CARGO
case "$1 $2" in
"test --no-run") cd -P "$workdir/root" && exec sh "$workdir/build" ;;
"test "*)
    rm -f "$workdir/answer"
    : >"$workdir/asked"
    # The audit ends this process if it cannot answer.
    until [ -s "$workdir/answer" ]; do sleep 0.1; done
    exit "$(cat "$workdir/answer")"
    ;;
*) exec cargo "$@" ;;
esac
