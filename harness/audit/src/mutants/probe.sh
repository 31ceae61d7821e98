#!/bin/sh
# Stands in for cargo under cargo-mutants, and notes what it is asked; see probe.rs.
workdir=$(dirname "$0")
unset CARGO
case "$1 $2" in
"test --no-run")
    shift
    printf '%s\0' "$@" >"$workdir/build"
    printf %s "${CARGO_ENCODED_RUSTFLAGS-}" >"$workdir/rustflags"
    ;;
"test "*)
    shift
    printf '%s\0' "$@" >"$workdir/test"
    exit 1
    ;;
*) exec cargo "$@" ;;
esac
