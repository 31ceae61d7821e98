#!/bin/sh
# Stands in for cargo under cargo-mutants, and notes what it is asked; see probe.rs.
desk=$(dirname "$0")
unset CARGO
case "$1 $2" in
"test --no-run")
    shift
    printf '%s\0' "$@" >"$desk/build"
    printf %s "${CARGO_ENCODED_RUSTFLAGS-}" >"$desk/rustflags"
    ;;
"test "*)
    shift
    printf '%s\0' "$@" >"$desk/test"
    exit 1
    ;;
*) exec cargo "$@" ;;
esac
